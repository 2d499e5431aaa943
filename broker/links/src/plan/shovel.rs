//! The plan of a shovel.

use warren_core::LinkParameter;

use super::{
    DestinationPlan, Kind, LinkName, Plan, QueueSpec, Snapshot, SourcePlan, Supply, fit, readable,
};
use crate::relay::{AckMode, Rules, Stamp};
use crate::settings::{DeleteAfter, Shovel, Terminal};

pub(super) fn plan(snapshot: &Snapshot, parameter: &LinkParameter, revision: u64) -> Option<Plan> {
    let shovel = readable(parameter, Shovel::parse(&parameter.value))?;
    let (vhost, name, cluster) = (&parameter.id.vhost, &parameter.id.name, &snapshot.cluster);
    let (queue, supply) = match queue_of(&shovel.from) {
        Some(queue) => (queue, Supply::Queue),
        None => {
            let (exchange, key) = (shovel.from.exchange.clone()?, shovel.from.key.clone());
            let key = key.unwrap_or_default();
            let name = format!("shovel: {exchange} ({key}) -> {cluster}:{vhost}:{name}");
            let buffer = QueueSpec::buffer("shovel", name, &shovel.from.queue_arguments);
            (buffer, Supply::Binding { exchange, key })
        }
    };
    let (exchange, key) = match &shovel.to.queue {
        Some(queue) => (Some(String::new()), Some(queue.clone())),
        None => (shovel.to.exchange.clone(), shovel.to.key.clone()),
    };
    let ack_mode = match shovel.pace.ack_mode {
        // What the source sends past the count must go back to it.
        AckMode::NoAck if shovel.delete_after != DeleteAfter::Never => AckMode::OnPublish,
        mode => mode,
    };
    let prefetch = match (shovel.pace.prefetch, shovel.delete_after) {
        // Whatever comes past the count goes back marked as redelivered, so ask for little of it.
        (asked, DeleteAfter::Count(count)) if asked == 0 || count < asked.into() => {
            count.clamp(1, u16::MAX.into()) as u16
        }
        (asked, _) => asked,
    };
    Some(Plan {
        name: LinkName {
            vhost: vhost.clone(),
            kind: Kind::Shovel,
            name: name.clone(),
            upstream: String::new(),
            origin: String::new(),
        },
        revision,
        cluster: cluster.clone(),
        author: parameter.author.clone(),
        coauthors: Vec::new(),
        terminals: [describe("src", &shovel.from), describe("dest", &shovel.to)].concat(),
        source: SourcePlan {
            addresses: shovel.sources,
            queue,
            supply,
            prefetch,
            consumer_tag: (shovel.consumer_tag).unwrap_or_else(|| fit(format!("shovel-{name}"))),
            consumer_arguments: shovel.consumer_arguments,
        },
        destination: DestinationPlan {
            addresses: shovel.destinations,
            queue: queue_of(&shovel.to),
        },
        rules: Rules {
            ack_mode,
            exchange,
            key,
            needs_route: true,
            message_bytes_max: snapshot.message_bytes_max,
            stamp: Stamp {
                edit: shovel.edit,
                adds_timestamp: shovel.adds_timestamp,
                trail: None,
            },
        },
        leaves_trail: shovel.adds_forward_headers,
        reconnect_delay: Some(shovel.pace.reconnect_delay).filter(|delay| !delay.is_zero()),
        delete_after: shovel.delete_after,
        lifetime: shovel.lifetime,
    })
}

fn queue_of(terminal: &Terminal) -> Option<QueueSpec> {
    Some(QueueSpec {
        is_predeclared: terminal.is_predeclared,
        ..QueueSpec::durable(terminal.queue.as_ref()?, &terminal.queue_arguments)
    })
}

fn describe(side: &str, terminal: &Terminal) -> Vec<(String, String)> {
    let given = [
        ("queue", &terminal.queue),
        ("exchange", &terminal.exchange),
        ("exchange-key", &terminal.key),
    ];
    let named = given.map(|(key, value)| Some((format!("{side}-{key}"), value.clone()?)));
    named.into_iter().flatten().collect()
}
