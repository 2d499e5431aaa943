//! The names of the files in the log's folder.

use crate::header::{FileKind, Identity};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::RangeInclusive;

/// Space kept for compaction, which writes its next pack here.
pub const RESERVE: &str = "reserve";

/// An empty file that marks a backup until all of it is there.
pub const UNFINISHED: &str = "unfinished-backup";

/// Lists the segments that a rebuild found absent.
pub const GAPS: &str = "gaps";

/// No segment has a number this high, which leaves room to count on from any that is found.
pub const SEGMENT_MAX: u32 = u32::MAX - u16::MAX as u32;

const SPARE_SUFFIX: &str = ".spare";

/// A segment, or a pack that stands for a range of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileName {
    pub first_segment: u32,
    pub last_segment: u32,
    pub packed: bool,
}

impl FileName {
    pub fn segment(segment: u32) -> Self {
        Self {
            first_segment: segment,
            last_segment: segment,
            packed: false,
        }
    }

    pub fn pack(first_segment: u32, last_segment: u32) -> Self {
        Self {
            first_segment,
            last_segment,
            packed: true,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let name = match text.strip_suffix(".segment") {
            Some(segment) => Self::segment(segment.parse().ok()?),
            None => {
                let (first, last) = text.strip_suffix(".pack")?.split_once('-')?;
                Self::pack(first.parse().ok()?, last.parse().ok()?)
            }
        };
        let possible = (1..=name.last_segment).contains(&name.first_segment)
            && name.last_segment < SEGMENT_MAX;
        (possible && name.to_string() == text).then_some(name)
    }

    pub fn segments(self) -> RangeInclusive<u32> {
        self.first_segment..=self.last_segment
    }

    pub fn covers(self, other: Self) -> bool {
        self.first_segment <= other.first_segment && other.last_segment <= self.last_segment
    }

    pub fn identity(self) -> Identity {
        Identity {
            kind: if self.packed {
                FileKind::Pack
            } else {
                FileKind::Segment
            },
            first_segment: self.first_segment,
            last_segment: self.last_segment,
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.first_segment, self.last_segment);
        if self.packed {
            write!(formatter, "{first:010}-{last:010}.pack")
        } else {
            write!(formatter, "{first:010}.segment")
        }
    }
}

/// The name of a file that holds no data and waits to become a segment.
pub fn spare(number: u32) -> String {
    format!("{number:010}{SPARE_SUFFIX}")
}

pub fn parse_spare(text: &str) -> Option<u32> {
    let number = text.strip_suffix(SPARE_SUFFIX)?.parse().ok()?;
    (spare(number) == text).then_some(number)
}
