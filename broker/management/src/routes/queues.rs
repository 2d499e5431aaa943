//! Queues.

use std::borrow::Cow;

use serde_json::json;
use warren_config::definitions;
use warren_core::{AppliedPolicies, Broker, QueueKey, QueueView, Traffic};

use super::clients::{connection_details, consumer_details};
use crate::call::{Call, Input};
use crate::error::{Outcome, created_unless, no_content};
use crate::fields::{Fields, fields, table_json};
use crate::import;
use crate::listing::{Item, Style};
use crate::trends::{Flowing, LENGTHS};

/// The fields that need a walk over the queue's cached messages.
const PAGING_FIELDS: [&str; 4] = [
    "paging",
    "messages_ram",
    "messages_ready_ram",
    "messages_paged_out",
];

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
        let backlog = || queue.traffic().current.backlog;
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
            "single_active_consumer_tag":
                first().filter(|it| it.is_the_active_one == Some(true)).map(|it| it.tag),
            "memory": queue.cached_bytes(),
            "message_bytes": backlog().total_bytes(),
            "message_bytes_ready": backlog().ready_bytes,
            "message_bytes_unacknowledged": backlog().unacknowledged_bytes,
            "messages_dead_lettered": queue.counters.dead_lettered,
            "messages_dropped": queue.counters.dropped,
        });
        policies(out, queue.policies);
        out.counts(|| queue.traffic(), LENGTHS, style.lengths);
        out.nest("message_stats", |out| {
            out.put_counts(&queue.traffic(), Traffic::DELIVERED, style.message_rates);
        });
        if PAGING_FIELDS.iter().any(|name| out.wants(name)) {
            paging(out, queue);
        }
        if let Some(owner) = queue.owner().and_then(|id| broker.connection_view(id)) {
            out.put("owner_pid_details", || connection_details(owner));
        }
        if style.is_alone {
            let consumers = queue.consumers();
            out.put("consumer_details", || {
                consumer_details(consumers, broker, style)
            });
        }
        Some(())
    }
}

fn paging(out: &mut Fields<'_>, queue: QueueView<'_>) {
    let it = queue.paging();
    fields!(out, {
        "paging": json!({"alpha": it.alpha, "beta": it.beta, "gamma": it.gamma, "delta": it.delta}),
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
    let mut keys = (call.api).with(|broker| broker.queues_for(&call.by, call.optional("vhost")))?;
    // This is their order in memory.
    keys.sort_unstable();
    call.list(keys).await
}

pub(super) async fn show(call: Call) -> Outcome {
    call.show(|broker| Ok(broker.find_queue(&call.by, call.vhost(), call.name("name"))?))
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
