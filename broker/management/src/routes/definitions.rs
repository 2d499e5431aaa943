//! Exporting and importing definitions, of the whole node or of one vhost.

use axum::body::Body;
use serde_json::{Value as Json, json};
use warren_config::Definitions;
use warren_core::{
    Administrator, BindingDefinition, Broker, COMPATIBLE_VERSION, ExchangeDefinition, PolicyKind,
    Policymaker, QueueDefinition,
};

use super::{bindings, overview, permissions, policies, users, vhosts};
use crate::api::aside;
use crate::call::{BULK_BODY_BYTES_MAX, Call, read_body};
use crate::error::{ApiError, Outcome, encoded_reply, no_content};
use crate::fields::{Columns, Fields, table_json};
use crate::import::Import;
use crate::listing::append;

fn queue_json(it: QueueDefinition) -> Json {
    json!({
        "vhost": it.vhost, "name": it.name, "durable": it.durable, "auto_delete": it.auto_delete,
        "arguments": table_json(&it.arguments),
    })
}

fn exchange_json(it: ExchangeDefinition) -> Json {
    json!({
        "vhost": it.vhost, "name": it.name, "type": it.kind.name(), "durable": it.durable,
        "auto_delete": it.auto_delete, "internal": it.internal,
        "arguments": table_json(&it.arguments),
    })
}

fn binding_json(binding: BindingDefinition) -> Json {
    let json = Fields::object(Columns::EVERYTHING, |out| {
        bindings::describe(&binding, out);
        Some(())
    });
    json.unwrap_or_default()
}

/// An export, encoded an entry at a time. That of one vhost does not name it.
struct Export {
    json: Vec<u8>,
    is_whole: bool,
}

impl Export {
    fn new(is_whole: bool) -> Self {
        let mut json = Vec::new();
        let head = json!({
            "rabbit_version": COMPATIBLE_VERSION, "rabbitmq_version": COMPATIBLE_VERSION,
            "product_name": "Warren", "product_version": overview::VERSION,
            "rabbitmq_definition_format": if is_whole { "cluster" } else { "single_virtual_host" },
        });
        append(&mut json, &head);
        json.pop();
        Self { json, is_whole }
    }

    fn add(&mut self, section: &str, entries: impl IntoIterator<Item = Json>) {
        self.json.extend(format!(",\"{section}\":[").bytes());
        for mut entry in entries {
            if let Some(fields) = entry.as_object_mut().filter(|_| !self.is_whole) {
                fields.remove("vhost");
            }
            append(&mut self.json, &entry);
            self.json.push(b',');
        }
        self.json.pop_if(|last| *last == b',');
        self.json.push(b']');
    }

    fn finish(mut self) -> Vec<u8> {
        self.json.push(b'}');
        self.json
    }
}

async fn add_accounts(export: &mut Export, call: &Call<Administrator>) -> Outcome<()> {
    let (api, by) = (&call.api, &call.by);
    let users = users::described(call, api.with(|broker| broker.user_names(by))).await;
    export.add("users", users);
    let (mut names, mut described) = (api.with(|broker| broker.vhosts_for(by, None))?, Vec::new());
    names.sort_unstable();
    let visited = api.for_each(&names, |broker, name| {
        described.extend(broker.vhost_view(by, name).map(|vhost| {
            let mut json = vhosts::metadata(api, vhost.details);
            (json["metadata"], json["name"]) = (json.clone(), name[..].into());
            json
        }));
    });
    visited.await;
    export.add("vhosts", described);
    export.add("permissions", permissions::grants(call)?);
    export.add("topic_permissions", permissions::topic_grants(call)?);
    export.add(
        "global_parameters",
        api.with(|broker| policies::globals_json(broker)),
    );
    Ok(())
}

fn check_vhost(call: &Call<Administrator>) -> Outcome<()> {
    let found = (call.api).with(|broker| broker.vhosts_for(&call.by, call.optional("vhost")));
    found.map(drop).map_err(ApiError::about_request)
}

pub(super) async fn export(call: Call<Administrator>) -> Outcome {
    let (api, by, vhost) = (&call.api, &call.by, call.optional("vhost"));
    check_vhost(&call)?;
    // All at one moment, so that no binding is listed without its ends.
    let (queue_keys, exchange_keys, ends) = api.with(|broker| {
        let exchanges = broker.exchanges_for(by, vhost)?;
        let ends = broker.ends_from(&exchanges);
        Outcome::Ok((broker.queues_for(by, vhost)?, exchanges, ends))
    })?;
    let (mut queues, mut exchanges) = (Vec::new(), Vec::new());
    let visited = api.for_each(&queue_keys, |broker, &key| {
        let queue = broker.queue_view(key).map(|it| it.definition);
        queues.extend(queue.filter(|it| !it.exclusive).cloned());
    });
    visited.await;
    let visited = api.for_each(&exchange_keys, |broker, &key| {
        let exchange = broker.exchange_view(key).map(|it| it.definition);
        exchanges.extend(exchange.filter(|it| !it.is_built_in()).cloned());
    });
    visited.await;
    let bindings = api.bindings(&ends, Broker::are_lasting).await;

    let mut export = Export::new(vhost.is_none());
    if vhost.is_none() {
        add_accounts(&mut export, &call).await?;
    }
    let policymaker = Policymaker::try_from((**by).clone())?;
    let (parameters, policies) = api.with(|broker| {
        let policies = broker.policies_for(by, PolicyKind::Regular, vhost)?;
        let policies = Vec::from_iter(policies.map(policies::policy_json));
        Outcome::Ok((broker.parameters_for(&policymaker, vhost)?, policies))
    })?;
    export.add(
        "parameters",
        parameters.iter().map(policies::parameter_json),
    );
    export.add("policies", policies);
    let encoded = aside(move || {
        queues.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
        exchanges.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
        export.add("queues", queues.into_iter().map(queue_json));
        export.add("exchanges", exchanges.into_iter().map(exchange_json));
        export.add("bindings", bindings.into_iter().map(binding_json));
        export.finish()
    });
    Ok(encoded_reply(encoded.await))
}

pub(super) async fn import(call: Call<Administrator>, body: Body) -> Outcome {
    check_vhost(&call)?;
    let vhost = call.optional("vhost");
    let (file, vhost) = (
        read_body(body, BULK_BODY_BYTES_MAX).await?,
        vhost.map(str::to_owned),
    );
    let prepared = aside(move || {
        let text =
            str::from_utf8(&file).map_err(|cause| format!("the file is not UTF-8: {cause}"))?;
        Import::new(Definitions::from_text(text, vhost.as_deref())?).map_err(ApiError::bad_request)
    });
    let import = prepared.await?;
    let applied = (call.api).change(|it| import.apply(it, &call.by).map_err(ApiError::bad_request));
    applied.await.map(|()| no_content())
}
