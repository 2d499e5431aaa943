//! The msg_store: one segmented, append-only log that every queue shares.

pub mod compact;
pub mod control;
pub mod damage;
pub mod fetch;
pub mod files;
pub mod frame;
pub mod name;
pub mod pack;
pub mod reader;
pub mod record;
mod salt;
pub mod segments;
pub mod writer;

use crate::disk::BLOCK_BYTES;
use crate::header::HEADER_BYTES;
use serde::{Deserialize, Serialize};

/// Where a record was first written. It keeps this address when compaction moves it, so no index
/// is ever rewritten for that. Locations order records by age.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Location {
    pub segment: u32,
    pub offset_bytes: u32,
}

impl Location {
    /// Before every record: segments are numbered from 1.
    pub const NONE: Self = Self {
        segment: 0,
        offset_bytes: 0,
    };

    /// Where the first write of `segment` goes.
    pub fn start_of(segment: u32) -> Self {
        Self {
            segment,
            offset_bytes: HEADER_BYTES,
        }
    }

    /// Whether a location from a file is one at which a write can start.
    pub fn may_start_write(self) -> bool {
        self.offset_bytes >= HEADER_BYTES && self.offset_bytes.is_multiple_of(BLOCK_BYTES as u32)
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.offset_bytes)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self {
            segment: (bits >> 32) as u32,
            offset_bytes: bits as u32,
        }
    }
}

/// A record's location and its size there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub location: Location,
    pub record_bytes: u32,
}
