//! Where the messages of a channel, an exchange or a queue come from and go to. As in RabbitMQ, the
//! lists are empty unless `management.rates_mode` is `detailed`.

use warren_core::{Broker, Flow, Station, Trend};

use super::clients::channel_details;
use crate::fields::{Fields, fields};
use crate::listing::Style;
use crate::trends::Flowing;

/// Puts the list of what arrives at `station` and the list of what leaves it, under these names.
pub(super) fn describe(
    station: Station,
    [arriving, leaving]: [&str; 2],
    broker: &Broker,
    style: &Style,
    out: &mut Fields<'_>,
) {
    let describe = |(other, flow): (Station, Trend<'_, Flow>), out: &mut Fields<'_>| {
        refer_to(other, broker, style, out)?;
        out.nest("stats", |out| out.put_counts(&flow, Flow::DELIVERED, None));
        Some(())
    };
    out.list(arriving, || broker.flows_to(station), describe);
    out.list(leaving, || broker.flows_from(station), describe);
}

fn refer_to(station: Station, broker: &Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
    let (kind, vhost, name) = match station {
        Station::Channel(id) => {
            channel_details(broker.channel_view(id)?, style, out);
            return Some(());
        }
        Station::Exchange(key) => {
            let exchange = broker.exchange_view(key)?.definition;
            ("exchange", &exchange.vhost, &exchange.name)
        }
        Station::Queue(key) => {
            let queue = broker.queue_view(key)?.definition;
            ("queue", &queue.vhost, &queue.name)
        }
    };
    out.nest(kind, |out| fields!(out, {"vhost": vhost, "name": name}));
    Some(())
}
