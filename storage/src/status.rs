//! What the store reports about itself.

use crate::{Latencies, QueueId, StoreError, Ticket};
use std::path::PathBuf;
use std::sync::Arc;

/// Something that happened in the background.
#[derive(Clone, Debug)]
pub enum Event {
    /// A request that answered [`Fetch::Loading`](crate::Fetch::Loading) is worth making again.
    Readable(QueueId),
    /// This ticket and all earlier ones are on the device.
    Durable(Ticket),
    /// An alarm was raised or cleared.
    Alarms(Alarms),
    /// Damaged bytes were found, logged and kept aside.
    Damage(Damage),
    /// The backup is whole and durable, or has failed.
    BackedUp(Result<(), Arc<StoreError>>),
    /// A log write failed. Nothing more becomes durable until the store is opened again.
    Failed(Arc<StoreError>),
}

/// The reasons to stop publishers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alarms {
    /// Memory use is over the high watermark.
    pub memory: bool,
    /// Free disk space is under the limit.
    pub disk: bool,
}

impl Alarms {
    /// Whether either alarm is raised.
    pub fn any(self) -> bool {
        self.memory || self.disk
    }
}

/// A stretch of the log that fails its checksums, or is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The file, from the data directory, or the log's folder if the file is not known.
    pub path: PathBuf,
    /// Where the stretch starts.
    pub offset_bytes: u64,
    /// Its length, or zero if the bytes are gone.
    pub length_bytes: u64,
    /// The queues that lost messages, as far as can be told.
    pub queues: Vec<QueueId>,
}

/// How much a queue holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// Messages waiting to be taken.
    pub ready: u64,
    /// Messages taken, and neither removed nor requeued.
    pub taken: u64,
    /// Messages set aside until they are resumed.
    pub parked: u64,
    /// The size of the ready and the parked messages' bodies.
    pub ready_body_bytes: u64,
    /// The size of the taken messages' bodies.
    pub taken_body_bytes: u64,
}

/// Where a queue's ready messages are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paging {
    /// Body and index entry in memory.
    pub alpha: u64,
    /// Body in the log, entry in memory only.
    pub beta: u64,
    /// Body in the log, entry both in memory and in an index file.
    pub gamma: u64,
    /// Body in the log, entry in an index file only.
    pub delta: u64,
}

/// Gauges, and counters since the store was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The size of a segment.
    pub segment_bytes: u64,
    /// The size of the log, without the segments held ready for it.
    pub log_bytes: u64,
    /// The number of files that make it up.
    pub log_files: u64,
    /// The size of the records still needed. With fanout this is a lower bound.
    pub live_bytes: u64,
    /// The memory taken by cached messages.
    pub cached_bytes: u64,
    /// The memory in use, when last measured.
    pub memory_bytes: u64,
    /// The memory use that raises the alarm.
    pub memory_bytes_max: u64,
    /// The free disk space, when last measured.
    pub disk_free_bytes: u64,
    /// The free space below which the alarm is raised.
    pub disk_free_bytes_min: u64,
    /// Envelopes and bodies appended.
    pub appended_bytes: u64,
    /// Everything written: log, indexes, checkpoints, compaction and zeroed segments.
    pub written_bytes: u64,
    /// Synced writes to the log.
    pub writes: u64,
    /// How long each took, from the commit that started it to the one that found it done.
    pub sync_latencies: Latencies,
    /// Checkpoints written.
    pub checkpoints: u64,
    /// Packs written by compaction.
    pub compactions: u64,
    /// Segments made from dead ones.
    pub recycled_segments: u64,
    /// Damaged stretches of the log met.
    pub damaged_records: u64,
    /// Rebuilds from the log: of one index file, or of all of them at the start.
    pub rebuilds: u64,
    /// How much of the log the start replayed.
    pub replayed_bytes: u64,
}
