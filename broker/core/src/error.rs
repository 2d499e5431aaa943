//! Why the broker refuses something.

use std::fmt;

/// A refused operation. Each variant holds RabbitMQ's text for the case, because clients match on
/// those texts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokerError {
    /// The user may not do this, or nobody may.
    #[error("{0}")]
    AccessRefused(String),
    /// Something that the operation names does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The queue belongs to another connection.
    #[error("{0}")]
    ResourceLocked(String),
    /// An argument or the present state rules the operation out.
    #[error("{0}")]
    PreconditionFailed(String),
    /// A declaration differs from the queue or exchange that exists under its name.
    #[error("{0}")]
    Inequivalent(String),
    /// A message cannot be read.
    #[error("{0}")]
    Malformed(String),
    /// The connection may not go on.
    #[error("{0}")]
    NotAllowed(String),
    /// The store did not take what had to be stored.
    #[error("{0}")]
    Internal(String),
}

/// Returns early with a [`BrokerError`] of the given variant and formatted text.
macro_rules! refuse {
    ($variant:ident, $($text:tt)+) => {
        return Err($crate::error::BrokerError::$variant(format!($($text)+)))
    };
}
pub(crate) use refuse;

impl From<warren_routing::RoutingError> for BrokerError {
    fn from(error: warren_routing::RoutingError) -> Self {
        Self::PreconditionFailed(error.to_string())
    }
}

/// A refused login. It is for the log: clients are not told which case it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    /// The user is unknown or the password is wrong.
    #[error("invalid credentials for user {0:?}")]
    InvalidCredentials(String),
    /// The user may connect only from this machine.
    #[error("user {0:?} can only connect from loopback")]
    LoopbackOnly(String),
    /// The user has none of the management tags.
    #[error("user {0:?} has no management tag")]
    NotOperator(String),
}

/// Stored definitions that this version cannot use.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// A later version wrote them.
    #[error(
        "the data directory holds definitions in format {found}, and this version of Warren reads up to {supported}"
    )]
    NewerFormat {
        /// The format of the stored definition.
        found: u8,
        /// The newest format that this version reads.
        supported: u8,
    },
    /// They passed their checksum and still make no sense.
    #[error("a stored definition cannot be decoded: {0}")]
    Undecodable(#[from] postcard::Error),
    /// A stored queue cannot be served as it was declared.
    #[error("a stored queue cannot be restored: {}", .0.to_string().escape_debug())]
    Queue(BrokerError),
}

/// A queue or exchange, displayed as reply texts name it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource<'a> {
    kind: &'static str,
    pub name: &'a str,
    vhost: &'a str,
}

impl<'a> Resource<'a> {
    pub fn queue(vhost: &'a str, name: &'a str) -> Self {
        let kind = "queue";
        Self { kind, name, vhost }
    }

    pub fn exchange(vhost: &'a str, name: &'a str) -> Self {
        let kind = "exchange";
        let name = if name.is_empty() { "amq.default" } else { name };
        Self { kind, name, vhost }
    }

    pub fn not_found(self) -> BrokerError {
        BrokerError::NotFound(format!("no {self}"))
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, vhost } = self;
        write!(formatter, "{kind} '{name}' in vhost '{vhost}'")
    }
}
