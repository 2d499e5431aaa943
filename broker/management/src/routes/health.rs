//! Health checks, which answer 200 or 503.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use crate::call::Call;
use crate::error::{ApiError, Outcome, reply};

/// In seconds, and as long as RabbitMQ takes them to be.
const DAY: u64 = 86_400;
const TIME_UNITS: [(&str, u64); 4] = [
    ("days", DAY),
    ("weeks", 7 * DAY),
    ("months", 30 * DAY),
    ("years", 365 * DAY),
];

fn verdict(failure: Option<&str>, mut details: Json) -> Outcome {
    let Some(reason) = failure else {
        details["status"] = "ok".into();
        return Ok(reply(&details));
    };
    (details["status"], details["reason"]) = ("failed".into(), reason.into());
    Ok((StatusCode::SERVICE_UNAVAILABLE, reply(&details)).into_response())
}

/// The port opens only once every vhost is served, and they stay so until the broker stops.
pub(super) async fn serving(call: Call) -> Outcome {
    call.api.check_node(call.optional("node"))?;
    let is_stopping = call.api.with(|broker| {
        broker.vhosts_for(&call.by, call.optional("vhost"))?;
        Outcome::Ok(broker.stop().is_some())
    })?;
    verdict(is_stopping.then_some("the broker is stopping"), json!({}))
}

pub(super) async fn alarms(call: Call) -> Outcome {
    let alarms = call.api.with(|broker| broker.alarms());
    if !alarms.any() {
        return verdict(None, json!({}));
    }
    let raised = [("memory", alarms.memory), ("disk", alarms.disk)].into_iter();
    let raised =
        (raised.filter(|it| it.1)).map(|it| json!({"node": call.api.node, "resource": it.0}));
    let details = json!({"alarms": raised.collect::<Json>()});
    verdict(Some("There are alarms in effect in the cluster"), details)
}

pub(super) async fn connection_limit(call: Call) -> Outcome {
    let limit = call.api.with(|broker| broker.reached_connection_limit());
    verdict(limit.map(|_| "node connection limit is reached"), json!({}))
}

pub(super) async fn port(call: Call) -> Outcome {
    let port: u16 =
        (call.name("port").parse()).map_err(|_| ApiError::bad_request("Invalid port"))?;
    let ports = BTreeSet::from_iter(call.api.endpoints.iter().map(|it| it.address.port()));
    if ports.contains(&port) {
        return verdict(None, json!({"port": port}));
    }
    let details = json!({"missing": port, "ports": Json::from_iter(ports)});
    verdict(Some("No active listener"), details)
}

pub(super) async fn protocols(call: Call) -> Outcome {
    let served = BTreeSet::from_iter(call.api.endpoints.iter().map(|it| it.protocol));
    let wanted = call.name("protocols").to_ascii_lowercase();
    let wanted = wanted.split(',').map(|name| match name {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1" => "amqp",
        "amqps" => "amqp/ssl",
        "management" | "management_ui" | "ui" | "http_api" => "http",
        "prometheus" => "http/prometheus",
        name => name,
    });
    let missing = Vec::from_iter(wanted.filter(|name| !served.contains(name)));
    let mut details = json!({"protocols": Json::from_iter(served)});
    let failure = (!missing.is_empty()).then(|| {
        details["missing"] = missing.into();
        "No active listener"
    });
    verdict(failure, details)
}

/// Fails if a certificate that a listener loaded at the start expires within the time in the path.
pub(super) async fn certificates(call: Call) -> Outcome {
    let count: u32 = (call.name("count").parse())
        .map_err(|_| ApiError::bad_request("Invalid expiration value."))?;
    let Some((_, unit_seconds)) = TIME_UNITS.iter().find(|it| it.0 == call.name("unit")) else {
        let reason = "Time unit not recognised. Supported units: days, weeks, months, years.";
        return Err(ApiError::bad_request(reason));
    };
    let horizon = SystemTime::now() + Duration::from_secs(u64::from(count) * unit_seconds);
    let mut expiring = Vec::new();
    for endpoint in &call.api.endpoints {
        if (endpoint.certificates.iter().flat_map(|it| &it.expiries)).any(|&it| it < horizon) {
            let mut json = json!({
                "node": call.api.node, "protocol": endpoint.protocol,
                "interface": endpoint.address.ip(), "port": endpoint.address.port(),
            });
            for file in &endpoint.certificates {
                let times = file.expiries.iter().filter(|&&it| it < horizon);
                json[file.key] = file.path.to_string_lossy().into();
                json[format!("{}_expires_on", file.key)] = times
                    .map(|&it| humantime::format_rfc3339_seconds(it).to_string())
                    .collect();
            }
            expiring.push(json);
        }
    }
    match expiring.is_empty() {
        true => verdict(None, json!({})),
        false => verdict(Some("Certificates expiring"), json!({"expired": expiring})),
    }
}
