//! Queues.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::task::Poll;
use std::time::{Duration, Instant};

use warren_config::definitions;
use warren_core::{AppliedPolicies, Broker, QueueKey, QueueView, Station, Traffic};

use super::breakdown;
use super::clients::{connection_details, consumer_details};
use crate::api::Api;
use crate::call::{Call, Input};
use crate::error::{Outcome, created_unless, no_content};
use crate::fields::{Fields, fields, table_json};
use crate::import;
use crate::listing::{Item, Style};
use crate::trends::{Flowing, LENGTHS};

/// It may need a read from the disk, so a listing has it only if it is asked for by name.
const HEAD_TIMESTAMP: &str = "head_message_timestamp";
/// How long to wait for a read, and how often to look whether it has ended.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const READ_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How many queues read at once. What they read must stay in the cache until it is looked at.
const READING_QUEUES_MAX: usize = 64;

/// The fields that need a walk over the queue's cached messages.
const PAGING_FIELDS: [&str; 4] = [
    "paging",
    "messages_ram",
    "messages_ready_ram",
    "messages_paged_out",
];

/// These need another, so a listing has them only if they are asked for by name.
const RESIDENT_FIELDS: [&str; 2] = ["message_bytes_ram", "messages_unacknowledged_ram"];
/// Only a quorum queue has these.
const REPLICA_FIELDS: [&str; 3] = ["leader", "members", "online"];

impl Item for QueueKey {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let definition = broker.queue_view(*self)?.definition;
        Some((&definition.vhost, Cow::from(&definition.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        out.put("oldest_message_age_ms", || {
            broker.oldest_message_age_ms(*self)
        });
        let queue = broker.queue_view(*self)?;
        let definition = queue.definition;
        let is_sorting = out.is_picking();
        let traffic = LazyCell::new(|| match is_sorting {
            true => queue.traffic_when_tended(),
            false => queue.traffic(),
        });
        out.counts(|| &*traffic, LENGTHS, style.lengths);
        // These are what long lists are mostly sorted by.
        if out.has_picked() {
            return Some(());
        }
        let backlog = || traffic.current.backlog;
        let first = || broker.consumer_view(queue.consumers().next()?);
        fields!(out, {
            "name": &definition.name[..],
            "vhost": &definition.vhost[..],
            "type": definition.type_name(),
            "durable": definition.durable,
            "auto_delete": definition.auto_delete,
            "exclusive": definition.exclusive,
            "arguments": table_json(&definition.arguments),
            "node": &style.api.node[..],
            "state": "running",
            "consumers": queue.consumers().len(),
            "exclusive_consumer_tag": first().filter(|it| it.exclusive).map(|it| it.tag),
            "exclusive_consumer_channel": first()
                .filter(|it| it.exclusive)
                .and_then(|it| Some(broker.channel_view(it.channel)?.name())),
            "single_active_consumer_tag":
                first().filter(|it| it.is_the_active_one == Some(true)).map(|it| it.tag),
            "consumer_capacity": queue.consumer_capacity(),
            "consumer_utilisation": queue.consumer_capacity(),
            "messages_persistent": queue.persistent().count,
            "message_bytes_persistent": queue.persistent().body_bytes,
            "memory": queue.cached_bytes(),
            "message_bytes": backlog().total_bytes(),
            "message_bytes_ready": backlog().ready_bytes,
            "message_bytes_unacknowledged": backlog().unacknowledged_bytes,
            "messages_dead_lettered": queue.counters.dead_lettered,
            "messages_dropped": queue.counters.dropped,
        });
        policies(out, queue.policies);
        out.nest("message_stats", |out| {
            out.put_counts(&traffic, Traffic::DELIVERED, style.message_rates);
        });
        if PAGING_FIELDS.iter().any(|name| out.wants(name)) {
            paging(out, queue);
        }
        if style.is_alone || RESIDENT_FIELDS.iter().any(|name| out.names(name)) {
            let [ready, unacknowledged] = queue.resident();
            fields!(out, {
                "message_bytes_ram": ready.body_bytes + unacknowledged.body_bytes,
                "messages_unacknowledged_ram": unacknowledged.count,
            });
        }
        if REPLICA_FIELDS.iter().any(|name| out.wants(name)) && definition.type_name() == "quorum" {
            let node = &style.api.node;
            fields!(out, {"leader": node, "members": [node], "online": [node]});
        }
        if let Some(owner) = queue.owner().and_then(|id| broker.connection_view(id)) {
            out.nest("owner_pid_details", |out| connection_details(owner, out));
        }
        if style.is_alone {
            consumer_details(queue.consumers(), broker, style, out);
            let station = Station::Queue(*self);
            breakdown::describe(station, ["incoming", "deliveries"], broker, style, out);
        }
        Some(())
    }
}

/// A queue, with the timestamp of its first message.
struct WithHead(QueueKey, Option<u64>);

impl Item for WithHead {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        self.0.names(broker)
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        out.put(HEAD_TIMESTAMP, || self.1);
        self.0.describe(broker, style, out)
    }
}

async fn with_heads(api: &Api, keys: &[QueueKey]) -> Vec<WithHead> {
    let mut queues = Vec::with_capacity(keys.len());
    for keys in keys.chunks(READING_QUEUES_MAX) {
        let (mut reading, began) = (keys.to_vec(), Instant::now());
        while !reading.is_empty() {
            let asked = std::mem::take(&mut reading);
            let visited = api.for_each(&asked, |broker, &key| match broker.head_timestamp(key) {
                Poll::Ready(timestamp) => queues.push(WithHead(key, timestamp)),
                Poll::Pending if began.elapsed() < READ_TIMEOUT => reading.push(key),
                Poll::Pending => queues.push(WithHead(key, None)),
            });
            visited.await;
            match reading.is_empty() {
                true => tokio::task::yield_now().await,
                false => tokio::time::sleep(READ_POLL_INTERVAL).await,
            }
        }
    }
    queues
}

fn paging(out: &mut Fields<'_>, queue: QueueView<'_>) {
    let it = queue.paging();
    out.nest("paging", |out| {
        fields!(out, {"alpha": it.alpha, "beta": it.beta, "gamma": it.gamma, "delta": it.delta});
    });
    fields!(out, {
        "messages_ram": it.alpha,
        "messages_ready_ram": it.alpha,
        "messages_paged_out": it.beta + it.gamma + it.delta,
    });
}

fn policies(out: &mut Fields<'_>, applied: &AppliedPolicies) {
    fields!(out, {
        "policy": applied.policy.as_ref().map(|it| &it.name[..]),
        "operator_policy": applied.operator_policy.as_ref().map(|it| &it.name[..]),
        "effective_policy_definition": table_json(&applied.effective_definition()),
    });
}

pub(super) async fn list(call: Call) -> Outcome {
    let keys = (call.api).census(|broker| broker.queues_for(&call.by, call.optional("vhost")));
    let keys = keys.await?;
    if call.style(false)?.columns.names(HEAD_TIMESTAMP) {
        return call.list(with_heads(&call.api, &keys).await).await;
    }
    call.list(keys).await
}

pub(super) async fn show(call: Call) -> Outcome {
    let key = (call.api).with(|it| it.find_queue(&call.by, call.vhost(), call.name("name")))?;
    let queue = with_heads(&call.api, &[key]).await.remove(0);
    call.show(|_| Ok(queue))
}

pub(super) async fn declare(call: Call, input: Input) -> Outcome {
    let queue = import::queue(definitions::queue(
        &call.complete(input.transient_unless_said()?),
    )?);
    let existed = call
        .api
        .change_in(&call.by, call.vhost(), |broker, session| {
            let existed = broker
                .find_queue(&call.by, &queue.vhost, &queue.name)
                .is_ok();
            broker.declare_queue(session, queue)?;
            Ok(existed)
        });
    existed.await.map(created_unless)
}

pub(super) async fn delete(call: Call) -> Outcome {
    let (if_unused, if_empty) = (call.query.flag("if-unused")?, call.query.flag("if-empty")?);
    let name = call.name("name");
    let deleted = call
        .api
        .change_in(&call.by, call.vhost(), |broker, session| {
            broker.find_queue(&call.by, call.vhost(), name)?;
            Ok(broker.delete_queue(session, name, if_unused, if_empty)?)
        });
    deleted.await.map(|_| no_content())
}

pub(super) async fn purge(call: Call) -> Outcome {
    let purged = call
        .api
        .change_in(&call.by, call.vhost(), |broker, session| {
            Ok(broker.purge_queue(session, call.name("name"))?)
        });
    purged.await.map(|_| no_content())
}
