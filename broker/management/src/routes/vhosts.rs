//! Vhosts.

use std::borrow::Cow;

use axum::http::{Method, StatusCode};
use serde_json::{Value as Json, json};
use warren_config::definitions;
use warren_core::{Administrator, Broker, BrokerError, Command, Operator, VhostDetails};

use crate::api::Api;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless, no_content};
use crate::fields::{Fields, fields};
use crate::import;
use crate::listing::{Item, Style};
use crate::trends::LENGTHS;

const PROTECTED: &str = "protected_from_deletion";

struct Vhost {
    name: String,
    by: Operator,
}

pub(super) fn metadata(api: &Api, details: &VhostDetails) -> Json {
    let queue_type = details.default_queue_type.as_deref();
    let mut json = json!({
        "description": details.description.as_deref().unwrap_or_default(),
        "tags": details.tags.clone().unwrap_or_default(),
        "default_queue_type": queue_type.unwrap_or(api.config.default_queue_type),
    });
    if let Some(is_protected) = details.is_protected {
        json[PROTECTED] = is_protected.into();
    }
    json
}

impl Item for Vhost {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        Some(("", Cow::from(&self.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let vhost = broker.vhost_view(&self.by, &self.name).ok()?;
        let metadata = metadata(&style.api, vhost.details);
        out.put_all(metadata.as_object()?);
        if vhost.details.is_protected.is_none() {
            out.put(PROTECTED, || false);
        }
        fields!(out, {
            "name": &self.name[..],
            "metadata": metadata,
            "tracing": false,
            "cluster_state": json!({&style.api.node: "running"}),
        });
        out.put_counts(&vhost.traffic, LENGTHS, style.lengths);
        out.message_stats(&vhost.traffic, style.message_rates);
        Some(())
    }
}

pub(super) async fn list(call: Call) -> Outcome {
    call.api.survey().await;
    let names = call.api.with(|broker| broker.vhosts_for(&call.by, None))?;
    let vhost = |name| {
        let by = call.by.clone();
        Vhost { name, by }
    };
    call.list(names.into_iter().map(vhost).collect()).await
}

pub(super) async fn show(call: Call<Administrator>) -> Outcome {
    call.api.survey().await;
    let (name, by) = (call.name("name").to_owned(), Operator::clone(&call.by));
    call.show(|_| Ok(Vhost { name, by }))
}

pub(super) async fn put(call: Call<Administrator>, input: Input) -> Outcome {
    if input.entry(&["tracing"])?.flag("tracing", false)? {
        return Err(ApiError::bad_request("Warren does not support tracing"));
    }
    let commands = import::vhost(definitions::vhost(&call.complete(input))?)?;
    let existed = call.api.change(|broker| {
        let outcomes = commands.iter().map(|it| broker.operate(&call.by, it));
        Ok(outcomes.collect::<Result<Vec<_>, _>>()?[0])
    });
    existed.await.map(created_unless)
}

pub(super) async fn delete(call: Call<Administrator>) -> Outcome {
    let name = call.name("name").to_owned();
    let command = Command::DeleteVhost { name };
    let deleted = call
        .api
        .change(|broker| match broker.operate(&call.by, &command) {
            Ok(true) => Ok(()),
            Ok(false) => Err(ApiError::not_found("Not Found")),
            Err(BrokerError::PreconditionFailed(reason)) => {
                let status = StatusCode::PRECONDITION_FAILED;
                Err(ApiError::new(status, "precondition_failed", reason))
            }
            Err(other) => Err(other.into()),
        });
    deleted.await.map(|()| no_content())
}

/// A POST protects a vhost from deletion, and a DELETE lifts that.
pub(super) async fn protect(method: Method, call: Call<Administrator>) -> Outcome {
    let command = Command::DescribeVhost {
        name: call.name("name").to_owned(),
        details: VhostDetails {
            is_protected: Some(method == Method::POST),
            ..VhostDetails::default()
        },
    };
    call.api.put(&call.by, command).await
}
