//! The exchange types and their names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How an exchange picks destinations. Stored by position, so new kinds go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExchangeKind {
    /// The routing key equals the binding key.
    Direct,
    /// Every binding matches.
    Fanout,
    /// The routing key matches a pattern of words, `*` and `#`.
    Topic,
    /// The message's headers match the binding's arguments.
    Headers,
    /// One destination, picked by a hash. The binding key is a weight.
    ConsistentHash,
    /// As the kind that its `x-delayed-type` names. The broker holds messages back first.
    DelayedMessage,
    /// Every binding matches, unless a [`HopLimit`](crate::HopLimit) stops the message.
    FederationUpstream,
}

impl ExchangeKind {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Direct,
        Self::Fanout,
        Self::Topic,
        Self::Headers,
        Self::ConsistentHash,
        Self::DelayedMessage,
        Self::FederationUpstream,
    ];

    /// The kind that clients call `name`.
    pub fn from_name(name: impl AsRef<[u8]>) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.name().as_bytes() == name.as_ref())
    }

    /// The name that clients use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
            Self::DelayedMessage => "x-delayed-message",
            Self::FederationUpstream => "x-federation-upstream",
        }
    }
}

impl fmt::Display for ExchangeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
