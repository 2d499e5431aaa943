//! Vhosts.

use std::borrow::Cow;

use serde_json::{Value as Json, json};
use warren_config::definitions;
use warren_core::{Administrator, Broker, Command, Operator, VhostDetails};

use crate::api::Api;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless};
use crate::fields::{Fields, fields};
use crate::import;
use crate::listing::{Item, Style};
use crate::trends::LENGTHS;

struct Vhost {
    name: String,
    by: Operator,
}

pub(super) fn metadata(api: &Api, details: &VhostDetails) -> Json {
    let queue_type = details.default_queue_type.as_deref();
    json!({
        "description": details.description,
        "tags": Json::from_iter(details.tags.iter()),
        "default_queue_type": queue_type.unwrap_or(api.config.default_queue_type),
    })
}

impl Item for Vhost {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        Some(("", Cow::from(&self.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let vhost = broker.vhost_view(&self.by, &self.name).ok()?;
        let metadata = metadata(&style.api, vhost.details);
        out.put_all(metadata.as_object()?);
        fields!(out, {
            "name": &self.name[..],
            "metadata": metadata,
            "tracing": false,
            "protected_from_deletion": false,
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
    for lacking in ["tracing", "protected_from_deletion"] {
        if input.entry(&[lacking])?.flag(lacking, false)? {
            return Err(ApiError::bad_request(format!(
                "Warren does not support {lacking}"
            )));
        }
    }
    let entry = definitions::vhost(&call.complete(input))?;
    let existed = call.api.change(|broker| {
        let name = entry.name.clone();
        let current = broker
            .vhost_view(&call.by, &name)
            .map(|it| it.details.clone());
        let described = import::describe_vhost(entry, current.unwrap_or_default());
        if let Some(Command::DescribeVhost { details, .. }) = &described {
            details.check()?;
        }
        let existed = broker.operate(&call.by, &Command::PutVhost { name })?;
        (described.map(|command| broker.operate(&call.by, &command))).transpose()?;
        Ok(existed)
    });
    existed.await.map(created_unless)
}

pub(super) async fn delete(call: Call<Administrator>) -> Outcome {
    let name = call.name("name").to_owned();
    (call.api.delete(&call.by, Command::DeleteVhost { name })).await
}
