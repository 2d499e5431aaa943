//! The keys of a policy: the values that each takes, and who wins when several give one.

use std::fmt::Display;

use warren_access::Pattern;
use warren_routing::{Table, Value};

use super::PolicyKind;
use crate::definitions::NAME_BYTES_MAX;
use crate::error::BrokerError;
use crate::message::TTL_MS_MAX;

#[derive(Clone, Copy)]
enum Shape {
    Name,
    Integer {
        min: i64,
        max: i64,
    },
    OneOf(&'static [&'static str]),
    /// A number of replicas, or a list of nodes.
    Replicas,
    Pattern,
}

const COUNT: Shape = integer(0, i64::MAX);
const DURATION: Shape = integer(0, TTL_MS_MAX);
const POSITIVE_DURATION: Shape = integer(1, TTL_MS_MAX);
const PROMOTION: Shape = Shape::OneOf(&["always", "when-synced"]);
const LOCATOR: Shape = Shape::OneOf(&[
    "balanced",
    "client-local",
    "least-leaders",
    "min-masters",
    "random",
]);

const fn integer(min: i64, max: i64) -> Shape {
    Shape::Integer { min, max }
}

/// What counts when a queue's argument and its policy both give a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Winner {
    Argument,
    /// A negative number means no limit, so it is the highest.
    Lower,
    /// The policy on a quorum queue, and the argument on a classic one.
    PolicyIfQuorum,
    /// The argument, and the key means nothing to a classic queue.
    ArgumentIfQuorum,
    /// The key is about exchanges, links or replicas, and no queue on one node acts on it.
    Nobody,
}

struct Key {
    name: &'static str,
    /// What a refusal calls its value.
    noun: &'static str,
    shape: Shape,
    winner: Winner,
    is_for_operators: bool,
}

const fn key(name: &'static str, noun: &'static str, shape: Shape, winner: Winner) -> Key {
    Key {
        name,
        noun,
        shape,
        winner,
        is_for_operators: false,
    }
}

const fn cap(name: &'static str, noun: &'static str, shape: Shape, winner: Winner) -> Key {
    Key {
        is_for_operators: true,
        ..key(name, noun, shape, winner)
    }
}

/// The keys that federate: by one upstream's name, by a set's, or by a pattern of upstreams' names.
pub const FEDERATION_KEYS: [&str; 3] = [
    "federation-upstream",
    "federation-upstream-set",
    "federation-upstream-pattern",
];

#[rustfmt::skip]
const KEYS: &[Key] = {
    use Shape::{Name, OneOf, Pattern, Replicas};
    use Winner::{Argument, ArgumentIfQuorum, Lower, Nobody, PolicyIfQuorum};
    &[
        cap("message-ttl", "message TTL", DURATION, Lower),
        cap("expires", "queue expiry", POSITIVE_DURATION, Lower),
        cap("max-length", "maximum length", COUNT, Lower),
        cap("max-length-bytes", "maximum length in bytes", COUNT, Lower),
        cap("overflow", "overflow value", OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]), PolicyIfQuorum),
        cap("delivery-limit", "delivery limit", integer(i64::MIN, i64::MAX), Lower),
        key("dead-letter-exchange", "dead letter exchange name", Name, Argument),
        key("dead-letter-routing-key", "dead letter routing key", Name, Argument),
        key("dead-letter-strategy", "dead letter strategy", OneOf(&["at-most-once", "at-least-once"]), ArgumentIfQuorum),
        key("queue-mode", "queue-mode value", OneOf(&["default", "lazy"]), Argument),
        key("consumer-timeout", "consumer timeout", COUNT, Lower),
        key("delayed-retry-type", "delayed retry type", OneOf(&["disabled", "all", "failed", "returned"]), Argument),
        key("delayed-retry-min", "minimum retry delay", DURATION, Argument),
        key("delayed-retry-max", "maximum retry delay", DURATION, Argument),
        key("alternate-exchange", "alternate exchange name", Name, Nobody),
        key(FEDERATION_KEYS[0], "upstream name", Name, Nobody),
        key(FEDERATION_KEYS[1], "upstream set name", Name, Nobody),
        key(FEDERATION_KEYS[2], "regular expression", Pattern, Nobody),
        cap("max-in-memory-length", "maximum length in memory", COUNT, Lower),
        cap("max-in-memory-bytes", "maximum memory in bytes", COUNT, Lower),
        cap("queue-version", "queue-version value", integer(1, 2), Nobody),
        cap("target-group-size", "target group size", integer(1, i64::MAX), Nobody),
        key("queue-leader-locator", "queue leader locator value", LOCATOR, Nobody),
        key("queue-master-locator", "queue master locator value", LOCATOR, Nobody),
        cap("ha-mode", "ha-mode value", OneOf(&["all", "exactly", "nodes"]), Nobody),
        cap("ha-params", "ha-params value", Replicas, Nobody),
        cap("ha-sync-mode", "ha-sync-mode value", OneOf(&["automatic", "manual"]), Nobody),
        key("ha-sync-batch-size", "ha-sync-batch-size value", integer(1, i64::MAX), Nobody),
        key("ha-promote-on-shutdown", "ha-promote-on-shutdown value", PROMOTION, Nobody),
        key("ha-promote-on-failure", "ha-promote-on-failure value", PROMOTION, Nobody),
    ]
};

/// RabbitMQ's keys for features that this version lacks.
const LACKING: [(&str, &str); 4] = [
    ("max-age", "streams"),
    ("stream-max-segment-size-bytes", "streams"),
    ("stream-filter-size-bytes", "streams"),
    ("initial-cluster-size", "streams"),
];

/// A refused policy, parameter or limit.
pub fn invalid(cause: impl Display) -> BrokerError {
    BrokerError::PreconditionFailed(format!("Validation failed\n\n{cause}\n"))
}

impl Shape {
    fn admits(self, value: &Value) -> bool {
        match self {
            Self::Name => value
                .as_str()
                .is_some_and(|name| name.len() <= NAME_BYTES_MAX),
            Self::Integer { min, max } => value.as_int().is_some_and(|n| (min..=max).contains(&n)),
            Self::OneOf(names) => value.as_str().is_some_and(|name| names.contains(&name)),
            Self::Pattern => value.as_str().is_some_and(|it| Pattern::new(it).is_ok()),
            Self::Replicas => match value.as_array() {
                Some(nodes) => !nodes.is_empty() && nodes.iter().all(|n| Self::Name.admits(n)),
                None => value.as_int().is_some_and(|count| count > 0),
            },
        }
    }
}

fn find(name: &[u8]) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name.as_bytes() == name)
}

pub(super) fn check(kind: PolicyKind, definition: &Table) -> Result<(), BrokerError> {
    if definition.is_empty() {
        return Err(invalid("no policy provided"));
    }
    for (name, value) in definition.iter() {
        let key = find(name).filter(|key| kind == PolicyKind::Regular || key.is_for_operators);
        let name = String::from_utf8_lossy(name);
        let cause = match (key, LACKING.iter().find(|lacking| lacking.0 == name)) {
            (Some(key), _) if key.shape.admits(value) => continue,
            // "5" and 5.0 are shown much like 5, so their type is named.
            (Some(key), _) => {
                let kind = value.type_name();
                format!(
                    "{name}: {value} is not a valid {} (its type is {kind})",
                    key.noun
                )
            }
            (None, Some((_, feature))) => {
                format!("{name}: this version does not support {feature}")
            }
            (None, None) => {
                format!("[{{<<\"{name}\">>,{value}}}] are not recognised policy settings")
            }
        };
        return Err(invalid(cause));
    }
    let mut federating = FEDERATION_KEYS
        .iter()
        .filter(|key| definition.get(key).is_some());
    if let (Some(one), Some(other)) = (federating.next(), federating.next()) {
        return Err(invalid(format!(
            "cannot specify {one} and {other} together"
        )));
    }
    check_mirroring(definition).map_err(invalid)
}

fn check_mirroring(definition: &Table) -> Result<(), &'static str> {
    let mode = definition.get("ha-mode").and_then(Value::as_str);
    match (mode, definition.get("ha-params")) {
        (None, _) if definition.iter().any(|(name, _)| name.starts_with(b"ha-")) => {
            Err("ha-mode must be specified to specify any other ha- key")
        }
        (Some("all"), Some(_)) => Err("ha-mode=\"all\" does not take parameters"),
        (Some("exactly"), replicas) if replicas.and_then(Value::as_int).is_none() => {
            Err("ha-mode=\"exactly\" takes an integer as ha-params")
        }
        (Some("nodes"), replicas) if replicas.and_then(Value::as_array).is_none() => {
            Err("ha-mode=\"nodes\" takes a list as ha-params")
        }
        _ => Ok(()),
    }
}

fn is_lower(value: &Value, other: &Value) -> bool {
    let limit = |value: &Value| value.as_int().map(i64::cast_unsigned);
    limit(value) < limit(other)
}

/// An operator policy can only tighten a limit. For any other key it has the last word.
pub(super) fn overlay_operator_policy(definition: &mut Table, operator: &Table) {
    for (name, value) in operator.iter() {
        let is_limit = find(name).is_some_and(|key| key.winner == Winner::Lower);
        if !is_limit || definition.get(name).is_none_or(|own| is_lower(value, own)) {
            definition.insert(name, value.clone());
        }
    }
}

/// Changes a queue's `arguments` to those that it would need to behave as it does under a policy.
pub(crate) fn overlay_arguments(arguments: &mut Table, definition: &Table, is_quorum: bool) {
    for (key, value) in definition
        .iter()
        .filter_map(|(name, value)| Some((find(name)?, value)))
    {
        let name = format!("x-{}", key.name);
        let argument = arguments.get(&name);
        let policy_wins = match key.winner {
            Winner::Argument => argument.is_none(),
            Winner::Lower => argument.is_none_or(|argument| is_lower(value, argument)),
            Winner::PolicyIfQuorum => is_quorum || argument.is_none(),
            Winner::ArgumentIfQuorum => is_quorum && argument.is_none(),
            Winner::Nobody => false,
        };
        if policy_wins {
            arguments.insert(name, value.clone());
        }
    }
}
