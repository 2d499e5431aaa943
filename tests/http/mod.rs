//! The HTTP API and the metrics.

mod accounts;
mod definitions;
mod guards;
mod messages;
mod metrics;
mod objects;
mod statistics;
mod tags;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::support::*;

fn segment(name: &Json) -> String {
    utf8_percent_encode(name.as_str().unwrap(), NON_ALPHANUMERIC).to_string()
}

fn grant(http: &Http, vhost: &str, user: &str, pattern: &str) {
    let permissions = json!({"configure": pattern, "write": pattern, "read": pattern});
    let granted = http.put(&format!("/permissions/{vhost}/{user}"), permissions);
    granted.expect(201);
}

/// Adds a user who has every permission in the default vhost, and whose password is its name.
fn add_user(broker: &Broker, name: &str, tags: &str) -> Http {
    let (http, user) = (broker.http(), json!({"password": name, "tags": tags}));
    http.put(&format!("/users/{name}"), user).expect(201);
    grant(&http, "%2F", name, ".*");
    broker.http_as(name, name)
}

/// Checks the fields of `actual` that `expected` has, at any depth.
#[track_caller]
fn assert_has(actual: &Json, expected: Json) {
    fn has(actual: &Json, expected: &Json) -> bool {
        match (actual.as_array(), expected) {
            (_, Json::Object(fields)) => fields.iter().all(|(name, it)| has(&actual[name], it)),
            (Some(list), Json::Array(items)) => {
                list.len() == items.len() && list.iter().zip(items).all(|(a, b)| has(a, b))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "{actual:#}\nlacks {expected:#}");
}
