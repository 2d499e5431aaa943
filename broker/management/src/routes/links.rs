//! The status of shovels and federation links, at the paths of RabbitMQ's plugins.

use axum::Router;
use axum::routing::{delete, get};
use serde_json::{Value as Json, json};
use warren_core::{Command, LinkComponent, LinkParameterName, Monitor, Operator, Policymaker};
use warren_links::{Kind, State, Status};

use super::Routes;
use crate::api::Api;
use crate::call::Call;
use crate::error::{ApiError, Outcome, no_content};

#[rustfmt::skip]
pub(super) fn routes() -> Routes {
    Router::new()
        .route("/shovels", get(shovels))
        .route("/shovels/{vhost}", get(shovels))
        .route("/shovels/vhost/{vhost}/{name}", get(shovel).delete(delete_shovel))
        .route("/shovels/vhost/{vhost}/{name}/restart", delete(restart))
        .route("/federation-links", get(federation))
        .route("/federation-links/{vhost}", get(federation))
        .route("/federation-links/state/down", get(federation_down))
        .route("/federation-links/{vhost}/state/down", get(federation_down))
        .route("/federation-links/vhost/{vhost}/{id}/{node}/restart", delete(restart))
}

/// The links in the path's vhost, or in all that the operator sees.
fn seen(call: &Call, are_shovels: bool) -> Outcome<Vec<Status>> {
    if Policymaker::try_from(call.by.clone()).is_err() {
        Monitor::try_from(call.by.clone())?;
    }
    let mut vhosts =
        (call.api).with(|broker| broker.vhosts_for(&call.by, call.optional("vhost")))?;
    vhosts.sort_unstable();
    let mut statuses = call.api.links.statuses();
    statuses.retain(|Status { name, .. }| {
        (name.kind == Kind::Shovel) == are_shovels && vhosts.binary_search(&name.vhost).is_ok()
    });
    Ok(statuses)
}

/// The shovel whose name is in the path, or the federation link whose id is.
fn named(call: &Call) -> Outcome<Status> {
    let is_named = |status: &Status| match call.optional("id") {
        Some(id) => status.name.id() == id && call.name("node") == call.api.node,
        None => status.name.name == call.name("name"),
    };
    let found = seen(call, call.optional("id").is_none())?
        .into_iter()
        .find(is_named);
    found.ok_or_else(|| ApiError::not_found("Not Found"))
}

fn describe(api: &Api, status: &Status) -> Json {
    let (name, is_stalled) = (&status.name, matches!(status.state, State::Stalled(_)));
    let timestamp = humantime::format_rfc3339_seconds(status.changed_at).to_string();
    let mut json = json!({
        "node": api.node,
        "vhost": name.vhost,
        "timestamp": timestamp.replace('T', " ").trim_end_matches('Z'),
        "blocked_status": if is_stalled { "blocked" } else { "running" },
        "forwarded": status.forwarded,
        "pending": status.pending,
    });
    let mut put = |key: &str, value: &str| json[key] = value.into();
    // Each of RabbitMQ's two plugins has its own words for the same things.
    let [state_key, reason_key, failed] = match name.kind {
        Kind::Shovel => ["state", "reason", "terminated"],
        Kind::Exchange | Kind::Queue => ["status", "error", "error"],
    };
    put(
        state_key,
        match status.state {
            State::Starting => "starting",
            State::Running | State::Stalled(_) => "running",
            State::Failed(_) => failed,
        },
    );
    if let Some(reason) = status.state.reason() {
        put(reason_key, reason);
    }
    if name.kind == Kind::Shovel {
        put("name", &name.name);
        put("type", "dynamic");
        for (side, uri) in [
            ("src", &status.source_uri),
            ("dest", &status.destination_uri),
        ] {
            put(&format!("{side}_uri"), uri);
            put(&format!("{side}_protocol"), "amqp091");
        }
        for (key, value) in &status.terminals {
            put(&key.replace('-', "_"), value);
        }
        json["remaining"] = status.remaining.map_or("unlimited".into(), Json::from);
    } else {
        let kind = name.kind.name();
        put("id", &name.id());
        put("type", kind);
        put(kind, &name.name);
        put("upstream", &name.upstream);
        put(&format!("upstream_{kind}"), &name.origin);
        put("uri", &status.source_uri);
        put("consumer_tag", &status.consumer_tag);
    }
    json
}

async fn list(call: &Call, statuses: Vec<Status>) -> Outcome {
    let described = statuses.iter().map(|status| describe(&call.api, status));
    call.list(Vec::from_iter(described)).await
}

async fn shovels(call: Call) -> Outcome {
    list(&call, seen(&call, true)?).await
}

async fn shovel(call: Call) -> Outcome {
    call.show(|_| Ok(describe(&call.api, &named(&call)?)))
}

async fn federation(call: Call) -> Outcome {
    list(&call, seen(&call, false)?).await
}

async fn federation_down(call: Call) -> Outcome {
    let mut statuses = seen(&call, false)?;
    statuses.retain(|status| status.state.reason().is_some());
    list(&call, statuses).await
}

async fn restart(call: Call) -> Outcome {
    let by = Policymaker::try_from(Operator::clone(&call.by))?;
    (call.api).with(|broker| broker.check_link_control(&by, call.vhost()))?;
    call.api.links.restart(named(&call)?.name);
    Ok(no_content())
}

async fn delete_shovel(call: Call<Policymaker>) -> Outcome {
    let id = LinkParameterName {
        vhost: call.vhost().to_owned(),
        component: LinkComponent::Shovel,
        name: call.name("name").to_owned(),
    };
    (call.api.delete(&call.by, Command::DeleteLinkParameter(id))).await
}
