//! Bindings. One has no name, so its path ends in a key made from its routing key and arguments.

use std::borrow::Cow;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use warren_core::{BindingDefinition, BindingEnds, Broker, DestinationName, ExchangeKey};

use crate::api::aside;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, no_content};
use crate::fields::{Fields, fields, table_json};
use crate::listing::{Item, Style};
use crate::pace;

fn encode(text: &str) -> String {
    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())).replace('*', "%2A")
}

/// Without arguments it is the same as RabbitMQ's, so a client can work it out.
fn properties_key(binding: &BindingDefinition) -> String {
    let key = encode(&binding.routing_key);
    if binding.arguments.is_empty() {
        return if key.is_empty() { "~".to_owned() } else { key };
    }
    let mut arguments = Vec::new();
    (binding.arguments.clone().sorted()).encode_fields(&mut arguments);
    let hash = crc32fast::hash(&arguments).to_be_bytes();
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(hash))
}

/// Its kind and its name.
fn destination(binding: &BindingDefinition) -> (&'static str, &str) {
    match &binding.destination {
        DestinationName::Queue(name) => ("queue", name),
        DestinationName::Exchange(name) => ("exchange", name),
    }
}

/// Those fields that the export of one vhost has too.
pub(super) fn describe(binding: &BindingDefinition, out: &mut Fields<'_>) {
    fields!(out, {
        "source": &binding.source[..],
        "destination": destination(binding).1,
        "destination_type": destination(binding).0,
        "routing_key": &binding.routing_key[..],
        "arguments": table_json(&binding.arguments),
    });
}

impl Item for BindingDefinition {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        Some((&self.vhost, Cow::from(&self.source)))
    }

    fn describe(&self, _: &mut Broker, _: &Style, out: &mut Fields<'_>) -> Option<()> {
        out.put("vhost", || &self.vhost);
        describe(self, out);
        out.put("properties_key", || properties_key(self));
        Some(())
    }
}

/// Puts bindings in an order that stays the same.
pub(super) fn sort(bindings: &mut [BindingDefinition]) {
    bindings.sort_unstable_by(|left, right| {
        pace::step();
        let [left, right] =
            [left, right].map(|it| (&it.vhost, &it.source, destination(it), &it.routing_key));
        left.cmp(&right)
    });
}

async fn list_between(call: &Call, ends: &[BindingEnds]) -> Outcome {
    let mut bindings = Vec::with_capacity(ends.len());
    let visit = |broker: &mut Broker, &ends: &_| bindings.extend(broker.bindings_between(ends));
    call.api.for_each(ends, visit).await;
    let sorted = aside(move || {
        sort(&mut bindings);
        bindings
    });
    call.list(sorted.await).await
}

async fn list_at(
    call: &Call,
    find: impl FnOnce(&mut Broker) -> Outcome<Vec<BindingEnds>>,
) -> Outcome {
    list_between(call, &call.api.with(find)?).await
}

/// Goes by destination, because one exchange may have most of the bindings.
pub(super) async fn list(call: Call) -> Outcome {
    let (api, by, vhost) = (&call.api, &call.by, call.optional("vhost"));
    let queues = api.census(|broker| broker.queues_for(by, vhost)).await?;
    let exchanges = api.census(|broker| broker.exchanges_for(by, vhost)).await?;
    let mut ends = Vec::new();
    (api.for_each(&queues, |broker, &key| {
        ends.extend(broker.ends_at_queue(key))
    }))
    .await;
    (api.for_each(&exchanges, |broker, &key| {
        ends.extend(broker.ends_at_exchange(key))
    }))
    .await;
    list_between(&call, &ends).await
}

pub(super) async fn from_exchange(call: Call) -> Outcome {
    let listed = list_at(&call, |broker| {
        let source = find_source(&call, broker, "name")?;
        Ok(source.map_or_else(Vec::new, |key| broker.ends_from(key)))
    });
    listed.await
}

pub(super) async fn to_exchange(call: Call) -> Outcome {
    let destination = DestinationName::Exchange(call.exchange("name").to_owned());
    list_at(&call, |broker| ends_at(&call, broker, &destination)).await
}

pub(super) async fn to_queue(call: Call) -> Outcome {
    let destination = DestinationName::Queue(call.name("name").to_owned());
    list_at(&call, |broker| ends_at(&call, broker, &destination)).await
}

/// As in RabbitMQ, only the vhost must exist. A queue or an exchange that does not has no bindings.
fn find_source(call: &Call, broker: &mut Broker, key: &str) -> Outcome<Option<ExchangeKey>> {
    broker.check_vhost_access(&call.by, call.vhost())?;
    Ok(broker
        .find_exchange(&call.by, call.vhost(), call.exchange(key))
        .ok())
}

fn ends_at(call: &Call, broker: &mut Broker, name: &DestinationName) -> Outcome<Vec<BindingEnds>> {
    let (by, vhost) = (&call.by, call.vhost());
    broker.check_vhost_access(by, vhost)?;
    let ends = match name {
        DestinationName::Queue(name) => {
            (broker.find_queue(by, vhost, name)).map(|key| broker.ends_at_queue(key))
        }
        DestinationName::Exchange(name) => {
            (broker.find_exchange(by, vhost, name)).map(|key| broker.ends_at_exchange(key))
        }
    };
    Ok(ends.unwrap_or_default())
}

fn destination_in_path(call: &Call) -> Outcome<DestinationName> {
    match call.name("kind") {
        "q" => Ok(DestinationName::Queue(call.name("destination").to_owned())),
        "e" => Ok(DestinationName::Exchange(
            call.exchange("destination").to_owned(),
        )),
        _ => Err(ApiError::not_found("Not Found")),
    }
}

fn in_path(call: &Call, broker: &mut Broker) -> Outcome<Vec<BindingDefinition>> {
    let source = find_source(call, broker, "source")?;
    let ends = ends_at(call, broker, &destination_in_path(call)?)?;
    let ends = ends.into_iter().find(|ends| Some(ends.source()) == source);
    Ok(ends.map_or_else(Vec::new, |ends| broker.bindings_between(ends)))
}

/// Clients differ in whether they encode the key once more for the path.
fn one_in_path(call: &Call, broker: &mut Broker) -> Outcome<BindingDefinition> {
    let (key, bindings) = (call.name("key"), in_path(call, broker)?);
    let by_routing_key = |it: &&BindingDefinition| it.routing_key == key && it.arguments.is_empty();
    let found = bindings.iter().find(|it| properties_key(it) == key);
    let found = found.or_else(|| bindings.iter().find(by_routing_key));
    found
        .cloned()
        .ok_or_else(|| ApiError::not_found("no such binding"))
}

pub(super) async fn between(call: Call) -> Outcome {
    let mut bindings = call.api.with(|broker| in_path(&call, broker))?;
    bindings.sort_by_cached_key(properties_key);
    call.list(bindings).await
}

pub(super) async fn show(call: Call) -> Outcome {
    call.show(|broker| one_in_path(&call, broker))
}

pub(super) async fn bind(call: Call, input: Input) -> Outcome {
    let entry = input.entry(&["routing_key", "arguments"])?;
    let binding = BindingDefinition {
        vhost: call.vhost().to_owned(),
        source: call.exchange("source").to_owned(),
        destination: destination_in_path(&call)?,
        routing_key: entry
            .optional_text("routing_key")?
            .unwrap_or_default()
            .to_owned(),
        arguments: entry.table("arguments")?,
    };
    let segments = [destination(&binding).1, &properties_key(&binding)];
    let location = segments
        .map(|it| encode(it).replace('+', "%20").replace("%7E", "~"))
        .join("/");
    let bound = (call.api).change_in(&call.by, call.vhost(), |broker, session| {
        Ok(broker.bind(session, binding)?)
    });
    bound.await?;
    Ok((StatusCode::CREATED, [(LOCATION, location)]).into_response())
}

pub(super) async fn unbind(call: Call) -> Outcome {
    let unbound = (call.api).change_in(&call.by, call.vhost(), |broker, session| {
        let binding = one_in_path(&call, broker)?;
        Ok(broker.unbind(session, binding)?)
    });
    unbound.await.map(|()| no_content())
}
