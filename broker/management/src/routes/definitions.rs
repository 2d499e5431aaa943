//! Exporting and importing definitions, of the whole node or of one vhost.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value as Json, json};
use warren_config::Definitions;
use warren_core::{
    Administrator, BindingDefinition, BindingEnds, Broker, COMPATIBLE_VERSION, ExchangeDefinition,
    PolicyKind, Policymaker, QueueDefinition,
};

use super::{bindings, overview, permissions, policies, users, vhosts};
use crate::api::aside;
use crate::call::{BULK_BODY_BYTES_MAX, Call, read_body};
use crate::error::{ApiError, Outcome, encoded_reply, no_content};
use crate::fields::{Columns, Fields, append, close, fields, table_json};
use crate::import::Import;
use crate::link::Link;
use crate::pace;

/// Without its author, a link would come back from an import with every permission.
fn signed(mut entry: Json, author: Option<&str>) -> Json {
    if let Some(author) = author {
        entry["author"] = author.into();
    }
    entry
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
        append(&mut json, head);
        json.pop();
        Self { json, is_whole }
    }

    /// `describe` puts an entry's fields but for its vhost, and returns that.
    fn add_with<T>(
        &mut self,
        section: &str,
        entries: &[T],
        describe: impl for<'a> Fn(&'a T, &mut Fields<'_>) -> Option<&'a str>,
    ) {
        self.json.extend(format!(",\"{section}\":[").bytes());
        for entry in entries {
            pace::step();
            Fields::write(Columns::EVERYTHING, &mut self.json, |out| {
                if let Some(vhost) = describe(entry, out).filter(|_| self.is_whole) {
                    out.put("vhost", || vhost);
                }
                Some(())
            });
        }
        close(&mut self.json, b']');
    }

    fn add(&mut self, section: &str, entries: impl IntoIterator<Item = Json>) {
        self.add_with(section, &Vec::from_iter(entries), |entry, out| {
            for (name, value) in entry.as_object()?.iter().filter(|it| it.0 != "vhost") {
                out.put(name, || value);
            }
            entry["vhost"].as_str()
        });
    }

    fn finish(mut self) -> Vec<u8> {
        self.json.push(b'}');
        self.json
    }
}

/// The exchanges, queues and bindings that outlast their connections.
#[derive(Default)]
struct Topology {
    exchanges: Vec<ExchangeDefinition>,
    queues: Vec<QueueDefinition>,
    bindings: Vec<BindingDefinition>,
}

impl Topology {
    /// Objects may come and go meanwhile, and still no binding is listed without both of its ends.
    async fn gather(call: &Call<Administrator>) -> Outcome<Self> {
        let (api, by, vhost) = (&call.api, &call.by, call.optional("vhost"));
        let exchanges = api.census(|broker| broker.exchanges_for(by, vhost)).await?;
        let (mut all, mut listed) = (Self::default(), HashSet::with_capacity(exchanges.len()));
        let visited = api.for_each(&exchanges, |broker, &key| {
            let exchange = broker.exchange_view(key).map(|it| it.definition);
            // The bindings of the default exchange are not declared.
            if let Some(exchange) = exchange.filter(|it| !it.name.is_empty()) {
                listed.insert(key);
                (all.exchanges).extend((!exchange.is_built_in()).then(|| exchange.clone()));
            }
        });
        visited.await;

        let mut add_bindings = |broker: &Broker, ends: Vec<BindingEnds>| {
            for ends in ends.into_iter().filter(|it| listed.contains(&it.source())) {
                all.bindings.extend(broker.bindings_between(ends));
            }
        };
        let visited = api.for_each(&exchanges, |broker, &key| {
            add_bindings(broker, broker.ends_at_exchange(key));
        });
        visited.await;
        let queues = api.census(|broker| broker.queues_for(by, vhost)).await?;
        let visited = api.for_each(&queues, |broker, &key| {
            if let Some(queue) = broker.queue_view(key).filter(|it| !it.definition.exclusive) {
                all.queues.push(queue.definition.clone());
                add_bindings(broker, broker.ends_at_queue(key));
            }
        });
        visited.await;
        Ok(all)
    }

    fn add_to(mut self, export: &mut Export) {
        let order = |left: [&str; 2], right: [&str; 2]| {
            pace::step();
            left.cmp(&right)
        };
        (self.queues).sort_unstable_by(|a, b| order([&a.vhost, &a.name], [&b.vhost, &b.name]));
        (self.exchanges).sort_unstable_by(|a, b| order([&a.vhost, &a.name], [&b.vhost, &b.name]));
        bindings::sort(&mut self.bindings);
        export.add_with("queues", &self.queues, |it, out| {
            fields!(out, {
                "name": &it.name, "durable": it.durable, "auto_delete": it.auto_delete,
                "arguments": table_json(&it.arguments),
            });
            Some(&it.vhost)
        });
        export.add_with("exchanges", &self.exchanges, |it, out| {
            fields!(out, {
                "name": &it.name, "type": it.kind.name(), "durable": it.durable,
                "auto_delete": it.auto_delete, "internal": it.internal,
                "arguments": table_json(&it.arguments),
            });
            Some(&it.vhost)
        });
        export.add_with("bindings", &self.bindings, |it, out| {
            bindings::describe(it, out);
            Some(&it.vhost)
        });
        pace::discard(self.queues);
        pace::discard(self.exchanges);
        pace::discard(self.bindings);
    }
}

async fn add_accounts(export: &mut Export, call: &Call<Administrator>) -> Outcome<()> {
    let (api, by) = (&call.api, &call.by);
    let mut names = api.with(|broker| broker.user_names(by));
    names.sort_unstable();
    export.json.extend(br#","users":["#);
    let visited = api.for_each(&names, |broker, name| {
        let describe = |out: &mut Fields<'_>| users::describe(broker, by, name, out);
        Fields::write(Columns::EVERYTHING, &mut export.json, describe);
    });
    visited.await;
    close(&mut export.json, b']');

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
    export.add("permissions", permissions::grants(call).await?);
    export.add("topic_permissions", permissions::topic_grants(call).await?);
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
    let topology = Topology::gather(&call).await?;
    let mut export = Export::new(vhost.is_none());
    if vhost.is_none() {
        add_accounts(&mut export, &call).await?;
    }
    let policymaker = Policymaker::try_from((**by).clone())?;
    let (parameters, policies) = api.with(|broker| {
        let policies = broker.policies_for(by, PolicyKind::Regular, vhost)?;
        let policies =
            policies.map(|it| signed(policies::policy_json(it), broker.policy_bound(it)));
        let parameters = broker.parameters_for(&policymaker, vhost)?;
        let parameters = (parameters.iter())
            .map(|it| signed(policies::parameter_json(it), broker.parameter_bound(it)));
        Outcome::Ok((Vec::from_iter(parameters), Vec::from_iter(policies)))
    })?;
    export.add("parameters", parameters);
    export.add("policies", policies);
    let encoded = aside(move || {
        topology.add_to(&mut export);
        export.finish()
    });
    let disposition = call.query.get("download").map(|name| {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-.@".contains(letter);
        let name = name.replace(|letter| !is_plain(letter), "_");
        [(
            CONTENT_DISPOSITION,
            format!("attachment; filename=\"{name}\""),
        )]
    });
    Ok((disposition, encoded_reply(encoded.await)).into_response())
}

/// The field `file` of a form, as `curl -F file=@definitions.json` sends it.
async fn file_in_form(form: Bytes, boundary: String) -> Outcome<Bytes> {
    let pieces = stream::iter([Ok::<_, Infallible>(form)]);
    let (mut form, mut file) = (multer::Multipart::new(pieces, boundary), None);
    let wrong_fields = || ApiError::bad_request("the form must have one field, called file");
    while let Some(field) = form.next_field().await.map_err(ApiError::bad_request)? {
        if field.name() != Some("file") || file.is_some() {
            return Err(wrong_fields());
        }
        file = Some(field.bytes().await.map_err(ApiError::bad_request)?);
    }
    file.ok_or_else(wrong_fields)
}

pub(super) async fn import(call: Call<Administrator>, headers: HeaderMap, body: Body) -> Outcome {
    check_vhost(&call)?;
    let vhost = call.optional("vhost").map(str::to_owned);
    let mut file = read_body(body, BULK_BODY_BYTES_MAX).await?;
    let media_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    if let Some(Ok(boundary)) = media_type.map(multer::parse_boundary) {
        file = file_in_form(file, boundary).await?;
    }
    let prepared = aside(move || {
        let text =
            str::from_utf8(&file).map_err(|cause| format!("the file is not UTF-8: {cause}"))?;
        Import::new(Definitions::from_text(text, vhost.as_deref())?).map_err(ApiError::bad_request)
    });
    let applied = (prepared.await?).apply_in_slices(Arc::clone(&call.api), call.by);
    applied.await.map_err(ApiError::bad_request)?;
    Link::open(&call.api).settled().await.map(|()| no_content())
}
