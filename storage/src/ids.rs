//! The numbers that name things, each with a type of its own.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

/// A queue. The id of a durable queue is the same after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub(crate) u64);

/// A stored definition. Queues and definitions draw their ids from one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DefinitionId(pub(crate) u64);

/// The part of a queue that holds one priority's durable messages, or its transient ones.
///
/// Keeping the two apart is what lets a restart drop transient messages without a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaneId(pub(crate) u16);

impl LaneId {
    #[inline]
    pub(crate) fn new(priority: u8, durable: bool) -> Self {
        Self(u16::from(priority) << 1 | u16::from(durable))
    }

    /// The priority of the lane's messages.
    #[inline]
    pub fn priority(self) -> u8 {
        (self.0 >> 1) as u8
    }

    /// Whether the lane's messages outlive a restart.
    #[inline]
    pub fn is_durable(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A message within its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId {
    /// The lane that holds it.
    pub lane: LaneId,
    /// Its place in that lane.
    pub sequence: u64,
}

/// The lane and the sequence, as in `1-17`.
impl fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.lane.0, self.sequence)
    }
}

impl FromStr for MessageId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (lane, sequence) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self {
            lane: LaneId(lane.parse()?),
            sequence: sequence.parse()?,
        })
    }
}

/// A point in the store's history. It is durable once [`Store::durable`](crate::Store::durable)
/// has reached it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(crate) u64);

impl Ticket {
    /// The ticket of a change that needs no sync. It is always durable.
    pub const NONE: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl From<QueueId> for u64 {
    fn from(id: QueueId) -> Self {
        id.0
    }
}

impl From<DefinitionId> for u64 {
    fn from(id: DefinitionId) -> Self {
        id.0
    }
}

impl fmt::Display for QueueId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for DefinitionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
