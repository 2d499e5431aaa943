//! Shovels and federation.

mod access;
mod cable;
mod failures;
mod federation;
mod hostile;
mod operators;
mod peer;
mod shovel;

use crate::support::*;

const PASSWORD: &str = "s3cret-word";

fn uri(port: u16) -> String {
    format!("amqp://guest:guest@127.0.0.1:{port}")
}

/// The keys of `base`, and then those of `more`. Null takes one away.
fn merged(mut base: Json, more: Json) -> Json {
    let keys = base.as_object_mut().unwrap();
    keys.extend(more.as_object().cloned().unwrap_or_default());
    keys.retain(|_, value| !value.is_null());
    base
}

/// A shovel from the queue `from` to the queue `to` on one broker, unless `keys` say otherwise.
fn local_shovel(keys: Json) -> Json {
    let base = json!({
        "src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to",
        "reconnect-delay": 0.1,
    });
    json!({"value": merged(base, keys)})
}

#[track_caller]
fn put(http: &Http, path: &str, body: Json) {
    let answer = http.put(path, body);
    assert!(matches!(answer.status, 201 | 204), "{}", answer.body);
}

/// Sets the shovel `s`.
#[track_caller]
fn set_shovel(broker: &Broker, keys: Json) {
    put(
        &broker.http(),
        "/parameters/shovel/%2F/s",
        local_shovel(keys),
    );
}

/// Waits until a listing has `count` links, of which `holds` is true, and returns the first.
#[track_caller]
fn await_links(http: &Http, path: &str, count: usize, holds: impl Fn(&Json) -> bool) -> Json {
    let mut links = Json::Null;
    wait_until(&format!("{path} has {count} links as expected"), || {
        let listed = http.get(path);
        if listed != links {
            println!("{listed}");
        }
        links = listed;
        let links = links.as_array().unwrap();
        links.len() == count && links.iter().all(&holds)
    });
    links[0].clone()
}

fn is_running(link: &Json) -> bool {
    link["state"] == "running" || link["status"] == "running"
}

/// Waits until the broker's one shovel gives a reason that contains `part`.
#[track_caller]
fn await_reason(broker: &Broker, part: &str) -> Json {
    await_links(&broker.http(), "/shovels", 1, |shovel| {
        shovel["reason"]
            .as_str()
            .is_some_and(|it| it.contains(part))
    })
}

/// Waits until the bindings from an exchange to others have exactly these keys, in sorted order.
#[track_caller]
fn await_mirrored(http: &Http, vhost: &str, exchange: &str, keys: &[&str]) {
    wait_until(&format!("{exchange} has the bindings {keys:?}"), || {
        let bindings = http.get(&format!("/bindings/{vhost}"));
        let all = bindings.as_array().unwrap().iter();
        let mirrored =
            all.filter(|it| it["source"] == exchange && it["destination_type"] == "exchange");
        let mut found = Vec::from_iter(mirrored.map(|it| it["routing_key"].as_str().unwrap()));
        found.sort_unstable();
        found == keys
    });
}

fn bodies(numbers: std::ops::Range<u64>) -> Vec<String> {
    numbers.map(|number| numbered(number, 12)).collect()
}

fn take_bodies(channel: &Channel, queue: &str) -> Outcome<Vec<String>> {
    Ok(Vec::from_iter(
        channel.consume_all(queue)?.into_iter().map(|it| it.body),
    ))
}

fn limit_length(broker: &Broker, queue: &str, length: u64) {
    let definition = json!({"max-length": length, "overflow": "reject-publish"});
    let policy = json!({"pattern": format!("^{queue}$"), "definition": definition});
    put(&broker.http(), "/policies/%2F/limit", policy);
}
