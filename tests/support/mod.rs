//! The broker under test, and two clients for it.

mod broker;
mod client;
mod http;
mod methods;
mod raw;

use std::fmt::Debug;
use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

pub use amqprs::BasicProperties as Properties;
pub use serde_json::{Value as Json, json};

pub use broker::Broker;
pub use client::{Channel, Connection, Event};
pub use http::{Answer, Http};
pub(crate) use methods::method;
pub use methods::{Method, show};
pub use raw::{
    Frame, Login, NO_PROPERTIES, PERSISTENT, RawClient, encode_content_header, encode_frame,
};

/// An error is the broker's reply code and text, as in `404 NOT_FOUND - no queue 'q' in vhost '/'`.
pub type Outcome<T = ()> = Result<T, String>;

/// How long anything may take before a test gives up. It is generous, and no test relies on it.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// No arguments.
pub const NONE: Json = Json::Null;

/// A broker with default settings, and a channel to it.
pub fn start() -> (Broker, Channel) {
    start_with("")
}

/// A broker with these lines in its configuration, and a channel to it.
pub fn start_with(config: &str) -> (Broker, Channel) {
    let broker = Broker::start(config);
    let channel = broker.channel();
    (broker, channel)
}

pub fn persistent() -> Properties {
    Properties::default().with_persistence(true).finish()
}

pub fn with_headers(headers: Json) -> Properties {
    persistent()
        .with_headers(client::to_table(&headers))
        .finish()
}

/// A body of `size_bytes` that starts with `number`, and whose every byte depends on it.
pub fn numbered(number: u64, size_bytes: usize) -> String {
    let mut body = format!("<{number:010}>").repeat(size_bytes.div_ceil(12));
    body.truncate(size_bytes.max(12));
    body
}

/// The number in a [`numbered`] body, which must be intact.
pub fn number_of(body: &str) -> u64 {
    let number = body[1..11].parse().expect("a numbered body");
    assert!(
        body == numbered(number, body.len()),
        "body {number} was altered"
    );
    number
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Outcome<T>, start_of_reply: &str) {
    match outcome {
        Err(reply) if reply.starts_with(start_of_reply) => {}
        other => panic!("expected {start_of_reply:?}, got {other:?}"),
    }
}

/// Ends a test that this machine cannot run, and says so past the test runner's capture.
pub fn skip(reason: &str) -> Outcome {
    let test = thread::current().name().unwrap_or_default().to_owned();
    writeln!(io::stderr(), "skipped {test}: {reason}").map_err(|cause| cause.to_string())
}
