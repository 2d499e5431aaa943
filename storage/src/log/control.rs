//! The records that are not messages.
//!
//! `Removed`, `Marked` and `Deleted` say what changed. The others say how something stands, and the latest of
//! them for each queue, each definition and the roster is its *anchor*. Every checkpoint restates
//! whatever has changed since its anchor, so that behind a checkpoint only anchors matter, and a
//! segment can go without reviving what its records removed.

use super::Location;
use crate::queue::marks::Marks;
use crate::sequence_set::SequenceSet;
use crate::{DefinitionId, LaneId, QueueId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;

/// No store counts this far, so a larger number from a file is damage and cannot overflow a sum.
pub const NUMBER_MAX: u64 = 1 << 56;

#[derive(Debug, Serialize, Deserialize)]
pub enum Control<'a> {
    /// A durable queue as it stands.
    Queue {
        id: QueueId,
        metadata: Cow<'a, [u8]>,
        lanes: Vec<LaneState<'a>>,
    },
    /// Messages that have left a lane.
    Removed {
        queue: QueueId,
        lane: LaneId,
        ranges: Cow<'a, [Range<u64>]>,
        /// The size of the bodies that remain.
        body_bytes: u64,
    },
    /// The marks that some messages of a lane now have.
    Marked {
        queue: QueueId,
        lane: LaneId,
        sequences: SequenceSet,
        marks: Marks,
    },
    /// A definition as it stands.
    Definition {
        id: DefinitionId,
        bytes: Cow<'a, [u8]>,
    },
    /// A queue or a definition has gone.
    Deleted { id: u64 },
    /// Which queues and definitions exist.
    Roster(Cow<'a, Roster>),
    /// If nothing follows this, the store stopped cleanly.
    Stopped,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LaneState<'a> {
    pub lane: LaneId,
    pub next_sequence: u64,
    /// Messages below this have been taken at least once.
    pub taken_below: u64,
    pub body_bytes: u64,
    pub live: Cow<'a, SequenceSet>,
    pub marks: Cow<'a, Marks>,
}

impl LaneState<'_> {
    pub fn is_valid(&self) -> bool {
        self.lane.is_durable()
            && self.next_sequence.max(self.body_bytes) < NUMBER_MAX
            && self.live.is_valid_below(self.next_sequence)
            && self.marks.is_valid_below(self.next_sequence)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    pub next_id: u64,
    /// The durable queues and the definitions.
    pub ids: SequenceSet,
    /// The end of the log at the last crash. Any message before it may have been delivered.
    pub crashed_at: Location,
}

impl Roster {
    pub fn is_valid(&self) -> bool {
        self.next_id < NUMBER_MAX && self.ids.is_valid_below(self.next_id)
    }
}

impl Control<'_> {
    pub fn decode(content: &[u8]) -> Option<Self> {
        postcard::from_bytes(content).ok().filter(Self::is_valid)
    }

    fn is_valid(&self) -> bool {
        match self {
            Self::Queue { id, lanes, .. } => {
                id.0 < NUMBER_MAX && lanes.iter().all(LaneState::is_valid)
            }
            Self::Removed {
                queue,
                lane,
                ranges,
                body_bytes,
            } => {
                queue.0.max(*body_bytes) < NUMBER_MAX
                    && lane.is_durable()
                    && (ranges.iter()).all(|range| !range.is_empty() && range.end < NUMBER_MAX)
            }
            Self::Marked {
                queue,
                lane,
                sequences,
                marks,
            } => {
                queue.0 < NUMBER_MAX
                    && lane.is_durable()
                    && sequences.is_valid_below(NUMBER_MAX)
                    && marks.is_valid_below(NUMBER_MAX)
            }
            Self::Definition { id, .. } => id.0 < NUMBER_MAX,
            Self::Deleted { id } => *id < NUMBER_MAX,
            Self::Roster(roster) => roster.is_valid(),
            Self::Stopped => true,
        }
    }
}

/// Appends the postcard encoding of `value` to `bytes`.
pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("our types serialize, and a vector takes any write");
}
