//! Exchanges.

use std::borrow::Cow;

use warren_config::definitions;
use warren_core::{Broker, ExchangeKey, Routing, Station};

use super::breakdown;
use crate::call::{Call, Input};
use crate::error::{Outcome, created_unless, no_content};
use crate::fields::{Fields, fields, table_json};
use crate::import;
use crate::listing::{Item, Style};
use crate::trends::{Figure, figures};

const ROUTING: &[Figure<Routing>] = figures!(|it| {
    "publish_in": it.received,
    "publish_out": it.routed,
});

impl Item for ExchangeKey {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let definition = broker.exchange_view(*self)?.definition;
        Some((&definition.vhost, Cow::from(&definition.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let exchange = broker.exchange_view(*self)?;
        let definition = exchange.definition;
        fields!(out, {
            "name": &definition.name[..],
            "vhost": &definition.vhost[..],
            "type": definition.kind.name(),
            "durable": definition.durable,
            "auto_delete": definition.auto_delete,
            "internal": definition.internal,
            "arguments": table_json(&definition.arguments),
        });
        if let Some(policy) = &exchange.policies.policy {
            out.put("policy", || &policy.name[..]);
        }
        if let Some(count) = exchange.delayed {
            out.put("messages_delayed", || count);
        }
        out.nest("message_stats", |out| {
            out.put_counts(&exchange.routing, ROUTING, style.message_rates);
        });
        if style.is_alone {
            let station = Station::Exchange(*self);
            breakdown::describe(station, ["incoming", "outgoing"], broker, style, out);
        }
        Some(())
    }
}

pub(super) async fn list(call: Call) -> Outcome {
    let keys = (call.api).census(|broker| broker.exchanges_for(&call.by, call.optional("vhost")));
    call.list(keys.await?).await
}

pub(super) async fn show(call: Call) -> Outcome {
    call.show(|broker| Ok(broker.find_exchange(&call.by, call.vhost(), call.exchange("name"))?))
}

pub(super) async fn declare(call: Call, input: Input) -> Outcome {
    let input = input.or("type", "direct")?.transient_unless_said()?;
    let entry = definitions::exchange(&call.complete(input))?;
    let mut exchange = import::exchange(entry);
    exchange.name = call.exchange("name").to_owned();
    let existed = call
        .api
        .change_in(&call.by, call.vhost(), |broker, session| {
            let existed = broker.inspect_exchange(session, &exchange.name).is_ok();
            broker.declare_exchange(session, exchange)?;
            Ok(existed)
        });
    existed.await.map(created_unless)
}

pub(super) async fn delete(call: Call) -> Outcome {
    let (name, if_unused) = (call.exchange("name"), call.query.flag("if-unused")?);
    let deleted = call
        .api
        .change_in(&call.by, call.vhost(), |broker, session| {
            broker.inspect_exchange(session, name)?;
            Ok(broker.delete_exchange(session, name, if_unused)?)
        });
    deleted.await.map(|()| no_content())
}
