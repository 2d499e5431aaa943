//! What a caller may set, and the bounds that follow from it.

use crate::error::{Result, StoreError};
use crate::memory;

const SEGMENT_BYTES_MIN: u32 = 32 << 10;
const SEGMENT_BYTES_MAX: u32 = 1 << 30;
const SEGMENT_BYTES_USUAL: u64 = 16 << 20;
/// On a small file system, a segment is at most this fraction of it.
const SEGMENTS_PER_DISK_MIN: u64 = 128;

/// A limit on memory or on free disk space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watermark {
    /// A multiple of the memory that the process may use: its cgroup's limit, or else the machine's.
    Relative(f64),
    /// A number of bytes.
    Absolute(u64),
}

impl Watermark {
    /// The limit in bytes.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Relative(factor) => (memory::total_bytes() as f64 * factor) as u64,
            Self::Absolute(bytes) => bytes,
        }
    }
}

/// The settings of a store. None of them is stored, so each may differ at the next start.
#[derive(Clone, Debug)]
pub struct Options {
    /// The size of a log segment, from 32 KiB to 1 GiB. Write sizes, the replayed tail and the disk
    /// allowance scale with it. `None` means 16 MiB, or less on a small file system.
    pub segment_bytes: Option<u32>,
    /// The most entries in an index page.
    pub index_page_entries_max: u32,
    /// The most pages in an index file.
    pub index_file_pages_max: u32,
    /// How many queues one commit visits for each kind of upkeep, so that it stays short.
    pub step_queues_max: usize,
    /// The memory that all queues share for cached messages.
    pub cache_bytes: u64,
    /// The memory use that raises the memory alarm.
    pub memory_high_watermark: Watermark,
    /// The share of that watermark past which nothing is cached.
    pub memory_paging_ratio: f64,
    /// The free space below which the disk alarm is raised.
    pub disk_free_limit: Watermark,
    /// Measures the memory in use.
    pub memory_gauge: fn() -> u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: None,
            index_page_entries_max: 1024,
            index_file_pages_max: 1024,
            step_queues_max: 1024,
            cache_bytes: 32 << 20,
            memory_high_watermark: Watermark::Relative(0.4),
            memory_paging_ratio: 0.5,
            disk_free_limit: Watermark::Absolute(50_000_000),
            memory_gauge: memory::anonymous_bytes,
        }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let require = |holds: bool, option, requirement| {
            holds.then_some(()).ok_or(StoreError::BadOption {
                option,
                requirement,
            })
        };
        let segment_sizes = SEGMENT_BYTES_MIN..=SEGMENT_BYTES_MAX;
        require(
            self.segment_bytes
                .is_none_or(|bytes| segment_sizes.contains(&bytes) && bytes % 4096 == 0),
            "segment_bytes",
            "a multiple of 4 KiB from 32 KiB to 1 GiB",
        )?;
        require(
            self.index_page_entries_max >= 2,
            "index_page_entries_max",
            "2 or more",
        )?;
        require(
            self.index_file_pages_max >= 1,
            "index_file_pages_max",
            "1 or more",
        )?;
        require(self.step_queues_max >= 1, "step_queues_max", "1 or more")?;
        require(
            self.memory_paging_ratio >= 0.0,
            "memory_paging_ratio",
            "0 or more",
        )
    }

    pub(crate) fn segment_bytes_on(&self, disk_bytes: u64) -> u32 {
        self.segment_bytes.unwrap_or_else(|| {
            let share = (disk_bytes / SEGMENTS_PER_DISK_MIN).clamp(256 << 10, SEGMENT_BYTES_USUAL);
            1 << share.ilog2()
        })
    }
}
