//! Operators: who may manage the broker, and how much of it each one sees.
//!
//! An operation that needs a tag takes the proof of it, such as an [`Administrator`]. The keys that
//! a listing returns are those that the operator may see, and views are opened by key.

mod changes;
mod clients;
mod jobs;
mod node;

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use warren_access::Tags;

pub(crate) use clients::Introduction;
pub use clients::{Client, ConnectionState, ConnectionView};
pub use jobs::{JobKind, JobOrder};
pub use node::{NodeView, ObjectCounts};

use crate::broker::Broker;
use crate::definitions::VhostKey;
use crate::error::{BrokerError, LoginError, refuse};
use crate::session::Credentials;

pub(crate) const ADMINISTRATOR: &str = "administrator";
const MONITORING: &str = "monitoring";
const POLICYMAKER: &str = "policymaker";
const MANAGEMENT: &str = "management";

/// A user who has logged in and has one of the management tags, or the owner of the data directory.
#[derive(Clone, Debug)]
pub struct Operator {
    user: Option<Arc<str>>,
    tags: Tags,
}

impl Operator {
    /// Whoever can reach the data directory: an administrator with every permission in every vhost.
    pub fn owner() -> Self {
        Self {
            user: None,
            tags: Tags::from_iter([ADMINISTRATOR]),
        }
    }

    /// The user's name. The owner has none.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The user's tags.
    pub fn tags(&self) -> &Tags {
        &self.tags
    }

    fn has(&self, tag: &str) -> bool {
        self.tags.contains(tag) || self.tags.contains(ADMINISTRATOR)
    }

    fn require(&self, tag: &str, title: &str) -> Result<(), BrokerError> {
        if !self.has(tag) {
            refuse!(AccessRefused, "Not {title} user");
        }
        Ok(())
    }

    /// Whether the operator is `user`, or has `tag` and so may deal with anyone.
    fn is_or_has(&self, user: Option<&str>, tag: &str) -> bool {
        self.user() == user || self.has(tag)
    }
}

macro_rules! roles {
    ($($(#[$about:meta])* $name:ident: $tag:expr, $title:literal;)*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug)]
        pub struct $name(Operator);

        impl TryFrom<Operator> for $name {
            type Error = BrokerError;

            fn try_from(operator: Operator) -> Result<Self, BrokerError> {
                operator.require($tag, $title).map(|()| Self(operator))
            }
        }

        impl Deref for $name {
            type Target = Operator;

            fn deref(&self) -> &Operator {
                &self.0
            }
        }
    )*};
}

roles! {
    /// An operator who may set policies and parameters.
    Policymaker: POLICYMAKER, "policymaker";
    /// An operator who sees the node, and everybody's vhosts and connections.
    Monitor: MONITORING, "monitor";
    /// An operator who may manage everything.
    Administrator: ADMINISTRATOR, "administrator";
}

/// The vhosts that a listing covers. `None` is all of them.
pub(crate) struct Scope(pub Option<FxHashSet<VhostKey>>);

impl Scope {
    pub fn contains(&self, vhost: VhostKey) -> bool {
        self.0.as_ref().is_none_or(|keys| keys.contains(&vhost))
    }
}

impl Broker {
    /// Checks who an operator is.
    pub fn log_in_operator(
        &self,
        claim: Credentials<'_>,
        is_loopback: bool,
    ) -> Result<Operator, LoginError> {
        let user = self.log_in(claim, is_loopback)?.user;
        let operator = Operator {
            tags: self.definitions.users[&*user].tags.clone(),
            user: Some(Arc::clone(&user)),
        };
        let tags = [MANAGEMENT, POLICYMAKER, MONITORING];
        if !tags.into_iter().any(|tag| operator.has(tag)) {
            return Err(LoginError::NotOperator(user.to_string()));
        }
        Ok(operator)
    }

    /// The vhosts whose totals and connections the operator may see, or the one that is named.
    pub(crate) fn scope(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Scope, BrokerError> {
        self.admitting_scope(operator, vhost, operator.has(MONITORING))
    }

    /// The same for what is inside them, which as in RabbitMQ `monitoring` alone does not open.
    pub(crate) fn inner_scope(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Scope, BrokerError> {
        self.admitting_scope(operator, vhost, operator.has(ADMINISTRATOR))
    }

    pub(crate) fn visible_vhost(
        &self,
        operator: &Operator,
        name: &str,
    ) -> Result<VhostKey, BrokerError> {
        self.admitting_vhost(operator, name, operator.has(MONITORING))
    }

    /// Finds a vhost that the operator may look inside.
    pub(crate) fn open_vhost(
        &self,
        operator: &Operator,
        name: &str,
    ) -> Result<VhostKey, BrokerError> {
        self.admitting_vhost(operator, name, operator.has(ADMINISTRATOR))
    }

    /// Checks that the operator may look inside a vhost.
    pub fn check_vhost_access(&self, operator: &Operator, name: &str) -> Result<(), BrokerError> {
        self.open_vhost(operator, name).map(drop)
    }

    fn admitting_scope(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
        is_exempt: bool,
    ) -> Result<Scope, BrokerError> {
        let keys = match vhost {
            Some(name) => FxHashSet::from_iter([self.admitting_vhost(operator, name, is_exempt)?]),
            None if is_exempt => return Ok(Scope(None)),
            None => {
                let all = self.definitions.vhost_keys.values().copied();
                all.filter(|&key| self.admits(key, operator)).collect()
            }
        };
        Ok(Scope(Some(keys)))
    }

    /// Finds a vhost in which the operator has permissions, or is exempt from needing them.
    fn admitting_vhost(
        &self,
        operator: &Operator,
        name: &str,
        is_exempt: bool,
    ) -> Result<VhostKey, BrokerError> {
        let key = self.definitions.vhost_key(name)?;
        if !is_exempt && !self.admits(key, operator) {
            let user = operator.user().unwrap_or_default();
            refuse!(
                AccessRefused,
                "access to vhost '{name}' refused for user '{user}'"
            );
        }
        Ok(key)
    }

    fn admits(&self, vhost: VhostKey, operator: &Operator) -> bool {
        let permissions = &self.definitions.vhosts[vhost].permissions;
        (operator.user()).is_none_or(|user| permissions.contains_key(user))
    }
}
