//! Policies: settings that an operator gives to every queue or exchange whose name matches.

mod keys;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_access::Pattern;
use warren_routing::{Table, Value};

pub(crate) use keys::overlay_arguments;
pub use keys::{FEDERATION_KEYS, invalid};

use crate::definitions::check_name_length;
use crate::error::BrokerError;

/// Whose policy it is. One of each kind can apply to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyKind {
    /// One that a vhost's policymakers may change.
    Regular,
    /// One that caps what policies and arguments may ask for.
    Operator,
}

impl PolicyKind {
    /// The component under which RabbitMQ keeps such policies as parameters.
    pub fn component(self) -> &'static str {
        match self {
            Self::Regular => "policy",
            Self::Operator => "operator_policy",
        }
    }
}

/// What a policy is for. Stored by position, so new variants go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    /// Queues and exchanges.
    All,
    /// Exchanges.
    Exchanges,
    /// Queues of any type.
    Queues,
    /// Classic queues.
    ClassicQueues,
    /// Quorum queues.
    QuorumQueues,
}

impl ApplyTo {
    const NAMES: [(Self, &'static str); 5] = [
        (Self::All, "all"),
        (Self::Exchanges, "exchanges"),
        (Self::Queues, "queues"),
        (Self::ClassicQueues, "classic_queues"),
        (Self::QuorumQueues, "quorum_queues"),
    ];

    /// Reads a value of `apply-to`.
    pub fn from_name(name: &str) -> Result<Self, BrokerError> {
        match Self::NAMES.iter().find(|known| known.1 == name) {
            Some(known) => Ok(known.0),
            None if name == "streams" => Err(invalid("this version does not support streams")),
            None => Err(invalid(format_args!(
                "apply-to '{name}' unrecognised; should be one of: 'queues', 'classic_queues', \
                 'quorum_queues', 'exchanges', or 'all'"
            ))),
        }
    }

    /// The value of `apply-to`.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// `subject` is the narrowest variant that describes a queue or an exchange.
    fn covers(self, subject: Self) -> bool {
        self == subject || self == Self::All || (self == Self::Queues && subject != Self::Exchanges)
    }
}

/// A policy as it was set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// The vhost's name.
    pub vhost: String,
    /// Its name, among the vhost's policies of its kind.
    pub name: String,
    /// Whose it is.
    pub kind: PolicyKind,
    /// The names that it applies to.
    pub pattern: Pattern,
    /// The things that it applies to.
    pub apply_to: ApplyTo,
    /// Of the policies that match, only the one with the highest priority applies.
    pub priority: i64,
    /// Its keys, such as `max-length`.
    pub definition: Table,
    /// The user who set it. The links that it starts reach only vhosts that this user may.
    pub author: Option<String>,
}

impl Policy {
    /// Reads and checks RabbitMQ's form of a policy: a table of `pattern`, `definition`, and
    /// optionally `apply-to` and `priority`.
    pub fn from_fields(
        kind: PolicyKind,
        vhost: &str,
        name: &str,
        fields: &Table,
    ) -> Result<Self, BrokerError> {
        fn field<'a, T>(
            (fields, name): (&'a Table, &str),
            expected: &str,
            read: fn(&'a Value) -> Option<T>,
        ) -> Result<Option<T>, BrokerError> {
            let wrong = |value| invalid(format_args!("{name} should be {expected}, not {value}"));
            let value = fields.get(name).filter(|value| **value != Value::Void);
            value
                .map(|value| read(value).ok_or_else(|| wrong(value)))
                .transpose()
        }
        let missing = |name| invalid(format_args!("Key \"{name}\" not found in policy"));

        let pattern = field((fields, "pattern"), "a string", Value::as_str)?;
        let definition = field((fields, "definition"), "an object", Value::as_table)?;
        let apply_to = field((fields, "apply-to"), "a string", Value::as_str)?;
        let policy = Self {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            kind,
            pattern: Pattern::new(pattern.ok_or_else(|| missing("pattern"))?).map_err(invalid)?,
            apply_to: apply_to.map_or(Ok(ApplyTo::All), ApplyTo::from_name)?,
            priority: field((fields, "priority"), "an integer", Value::as_int)?.unwrap_or(0),
            definition: definition.ok_or_else(|| missing("definition"))?.clone(),
            author: None,
        };
        policy.check()?;
        Ok(policy)
    }

    /// The form that [`Self::from_fields`] reads.
    pub fn to_fields(&self) -> Table {
        Table::from_iter([
            ("pattern", Value::from(self.pattern.as_str())),
            ("apply-to", self.apply_to.name().into()),
            ("definition", self.definition.clone().into()),
            ("priority", self.priority.into()),
        ])
    }

    /// Checks the name, the keys and their values.
    pub fn check(&self) -> Result<(), BrokerError> {
        check_name_length("policy name", &self.name)?;
        keys::check(self.kind, &self.definition)
    }

    fn matches(&self, subject: ApplyTo, name: &str) -> bool {
        // In a permission an empty pattern matches nothing, and here it matches everything.
        self.apply_to.covers(subject)
            && (self.pattern.as_str().is_empty() || self.pattern.matches(name))
    }
}

/// The policies in force on one queue or exchange.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppliedPolicies {
    /// The regular one.
    pub policy: Option<Arc<Policy>>,
    /// The operator's.
    pub operator_policy: Option<Arc<Policy>>,
}

impl AppliedPolicies {
    /// Picks from `candidates`, which come highest priority first.
    pub(crate) fn choose<'a>(
        candidates: impl Iterator<Item = &'a Arc<Policy>>,
        subject: ApplyTo,
        name: &str,
    ) -> Self {
        let mut chosen = Self::default();
        for candidate in candidates {
            let place = match candidate.kind {
                PolicyKind::Regular => &mut chosen.policy,
                PolicyKind::Operator if subject == ApplyTo::Exchanges => continue,
                PolicyKind::Operator => &mut chosen.operator_policy,
            };
            if place.is_none() && candidate.matches(subject, name) {
                *place = Some(Arc::clone(candidate));
            }
        }
        chosen
    }

    /// The keys of both policies together.
    pub fn effective_definition(&self) -> Table {
        let regular = self.policy.as_ref();
        let mut merged = regular.map_or_else(Table::new, |policy| policy.definition.clone());
        if let Some(operator) = &self.operator_policy {
            keys::overlay_operator_policy(&mut merged, &operator.definition);
        }
        merged
    }
}
