//! The overview, and the small resources beside it.

use serde_json::{Value as Json, json};
use warren_core::{Administrator, COMPATIBLE_VERSION, Monitor, NodeFigures};
use warren_routing::ExchangeKind;

use crate::api::Api;
use crate::call::{Call, Input};
use crate::error::{Outcome, no_content, reply};
use crate::fields::{Fields, fields};
use crate::trends::{Figure, LENGTHS, figures};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) const CHURN: &[Figure<NodeFigures>] = figures!(|it| {
    "connection_created": it.churn.connections_opened,
    "connection_closed": it.churn.connections_closed,
    "channel_created": it.churn.channels_opened,
    "channel_closed": it.churn.channels_closed,
    "queue_declared": it.churn.queues_declared,
    "queue_created": it.churn.queues_created,
    "queue_deleted": it.churn.queues_deleted,
});

pub(super) async fn show(call: Call) -> Outcome {
    let (api, style) = (&call.api, call.style(true)?);
    api.survey().await;
    api.with(|broker| {
        let (traffic, counts) = (broker.traffic_for(&call.by)?, broker.count_objects(&call.by)?);
        Fields::answer(&style.columns, |out| {
            versions(out);
            fields!(out, {
                "management_version": COMPATIBLE_VERSION,
                "cluster_name": api.cluster_name(broker),
                "node": &api.node[..],
                "rates_mode": api.rates_mode(),
                "default_queue_type": api.config.default_queue_type,
                "disable_stats": false,
                "statistics_db_event_queue": 0,
                "sample_retention_policies": json!({"global": [600, 3600, 86_400], "basic": [60, 3600]}),
                "exchange_types": exchange_types(),
                "object_totals": json!({
                    "connections": counts.connections,
                    "channels": counts.channels,
                    "consumers": counts.consumers,
                    "exchanges": counts.exchanges,
                    "queues": counts.queues,
                }),
            });
            out.nest("queue_totals", |out| out.put_counts(&traffic, LENGTHS, style.lengths));
            out.message_stats(&traffic, style.message_rates);
            if let Ok(monitor) = Monitor::try_from(call.by.clone()) {
                let figures = broker.node_view(&monitor).figures;
                out.nest("churn_rates", |out| out.put_counts(&figures, CHURN, style.node_figures));
                fields!(out, {"listeners": listeners(api), "contexts": contexts(api)});
            }
            Some(())
        })
    })
}

/// Clients choose features by RabbitMQ's version, and some insist on the fields for Erlang's.
pub(super) fn versions(out: &mut Fields<'_>) {
    fields!(out, {
        "product_name": "Warren",
        "product_version": VERSION,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "erlang_version": "none",
        "erlang_full_version": "none",
    });
}

pub(super) fn exchange_types() -> Json {
    let kinds = ExchangeKind::ALL.into_iter();
    // Only federation links have a use for this one.
    let kinds = kinds.filter(|&kind| kind != ExchangeKind::FederationUpstream);
    kinds
        .map(|kind| json!({"name": kind.name(), "enabled": true}))
        .collect()
}

fn listeners(api: &Api) -> Json {
    let listeners = api.endpoints.iter().map(|endpoint| {
        json!({
            "node": api.node,
            "protocol": endpoint.protocol,
            "ip_address": endpoint.address.ip().to_string(),
            "port": endpoint.address.port(),
            "tls": endpoint.is_tls,
        })
    });
    listeners.collect()
}

fn contexts(api: &Api) -> Json {
    let served = api
        .endpoints
        .iter()
        .filter(|it| it.protocol.starts_with("http"));
    let contexts = served.map(|endpoint| {
        json!({
            "node": api.node,
            "description": endpoint.protocol,
            "path": "/",
            "ip": endpoint.address.ip().to_string(),
            "port": endpoint.address.port().to_string(),
        })
    });
    contexts.collect()
}

pub(super) async fn whoami(call: Call) -> Outcome {
    let tags = Json::from_iter(call.by.tags().iter());
    Ok(reply(
        &json!({"name": call.by.user(), "tags": tags, "is_internal_user": true}),
    ))
}

pub(super) async fn version(_: Call) -> Outcome {
    Ok(reply(&COMPATIBLE_VERSION.into()))
}

pub(super) async fn cluster_name(call: Call) -> Outcome {
    let name = call.api.with(|broker| call.api.cluster_name(broker));
    Ok(reply(&json!({"name": name})))
}

pub(super) async fn name_cluster(call: Call<Administrator>, input: Input) -> Outcome {
    let name = input.entry(&["name"])?.name("name")?;
    let named = (call.api).change(|broker| Ok(broker.name_cluster(&call.by, &name)?));
    named.await.map(|()| no_content())
}

/// Warren has no extensions, no feature flags and no deprecated features.
pub(super) async fn nothing(_: Call) -> Outcome {
    Ok(reply(&json!([])))
}
