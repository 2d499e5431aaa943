//! The checkpoint cycle, which bounds recovery and lets space be reclaimed.
//!
//! The order is what makes it safe:
//!
//! 1. *Capture*, up to the end of a batch. Restate in the log whatever has changed since its anchor,
//!    and note which files are dead or sparse.
//! 2. Wait until the log is synced that far. From then on a rebuild needs nothing in the dead files.
//! 3. Write and sync the index pages, and only then the increment that names them.
//! 4. Remove the dead files and compact the sparse ones.
//!
//! Step 4 follows even if step 3 fails, or a full disk could never be emptied. A start notices that
//! an old checkpoint no longer fits the log, and rebuilds.

use super::Store;
use super::capture::{Capture, Plan};
use super::reindex::Destination;
use crate::Ticket;
use crate::checkpoint::journal::Journal;
use crate::disk::{Disk, Folder, Worker};
use crate::error::Result;
use crate::index::file::IndexFile;
use crate::index::flush::Flush;
use crate::log::Extent;
use crate::queue::Chore;
use std::time::Duration;

/// A checkpoint is due after this many segments' worth of log.
const INTERVAL_SEGMENTS: u64 = 2;
/// With many busy queues a checkpoint is large, and waits for this many times its size in log.
const LOG_PER_CHECKPOINT: u64 = 8;
/// Publishers wait once the tail is this many intervals long.
const LAG_INTERVALS_MAX: u64 = 4;
/// Changes too small to make a checkpoint due get one after this.
const DELAY_MIN: Duration = Duration::from_secs(1);
/// Replaying a message costs about as much as reading this much more log.
const MESSAGE_COST_BYTES: u64 = 32;
/// Syncing an index file costs about as much as writing this much checkpoint.
const INDEX_FILE_COST_BYTES: u64 = 16 << 10;

/// What a message adds to the time that a recovery takes.
#[inline]
pub(super) fn replay_cost(extent: Extent, holders: u32) -> u64 {
    u64::from(extent.record_bytes) + MESSAGE_COST_BYTES * u64::from(holders)
}

enum Phase {
    Idle,
    Capturing(Box<Capture>),
    AwaitingLog(Ticket, Box<Plan>),
    /// The worker has a checkpoint, or an index file to rebuild.
    Working,
}

pub struct Checkpoints {
    /// The log since the last capture, weighted by what it costs to replay.
    pub tail_bytes: u64,
    /// The records removed since then. Enough of them are worth a checkpoint too.
    freed_bytes: u64,
    interval_bytes: u64,
    /// The segment that the log had reached at the last capture, or zero.
    pub segment: u32,
    journal: Option<Journal>,
    phase: Phase,
    requested: bool,
    /// Something has changed that no list of chores shows.
    pub stale: bool,
    delay: Duration,
    due: Option<Duration>,
    closing: bool,
}

impl Checkpoints {
    pub fn new(journal: Option<Journal>, segment_bytes: u32) -> Self {
        Self {
            tail_bytes: 0,
            freed_bytes: 0,
            interval_bytes: INTERVAL_SEGMENTS * u64::from(segment_bytes),
            segment: 0,
            journal,
            phase: Phase::Idle,
            requested: false,
            stale: true,
            delay: DELAY_MIN,
            due: None,
            closing: false,
        }
    }

    #[inline]
    pub fn note_freed(&mut self, record_bytes: u32) {
        self.freed_bytes += u64::from(record_bytes);
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.phase, Phase::Idle)
    }

    #[inline]
    pub fn is_lagging(&self) -> bool {
        self.tail_bytes > LAG_INTERVALS_MAX * self.interval_bytes
    }
}

impl Store {
    /// Starts a checkpoint at the next commit, instead of when one is due.
    pub fn request_checkpoint(&mut self) {
        self.checkpoints.requested = true;
    }

    fn has_changes(&self) -> bool {
        self.checkpoints.stale
            || self.catalog.chores.has(Chore::Checkpoint)
            || !self.catalog.changed_definitions.is_empty()
    }

    pub(super) fn checkpoint_deadline(&self) -> Option<Duration> {
        match self.checkpoints.phase {
            Phase::Idle => self.checkpoints.due.filter(|_| !self.awaits_space()),
            Phase::Capturing(_) => Some(self.now),
            Phase::AwaitingLog(..) | Phase::Working => None,
        }
    }

    pub(super) fn is_capturing(&self) -> bool {
        matches!(self.checkpoints.phase, Phase::Capturing(_))
    }

    pub(super) fn checkpoint_is_pending(&self) -> bool {
        self.checkpoints.requested || self.checkpoints.is_running()
    }

    pub(super) fn checkpoints_are_settled(&self) -> bool {
        !self.checkpoint_is_pending()
            && !self.has_changes()
            && self.reindexing.is_settled()
            && self.releases_are_settled()
    }

    /// Takes one last checkpoint, and starts no more background work.
    pub(super) fn checkpoint_for_close(&mut self) -> Result<()> {
        let is_idle = |store: &Self| !store.checkpoints.is_running();
        self.checkpoints.closing = true;
        self.block_until(is_idle)?;
        self.begin_capture();
        self.block_until(is_idle)
    }

    pub(super) fn advance_checkpoints(&mut self) {
        let changed = self.has_changes();
        let state = &mut self.checkpoints;
        if matches!(state.phase, Phase::Idle) && !state.closing {
            state.due = changed.then(|| state.due.unwrap_or(self.now + state.delay));
            let is_due = state.requested
                || state.tail_bytes >= state.interval_bytes
                || state.freed_bytes >= LAG_INTERVALS_MAX * state.interval_bytes
                || state.due.is_some_and(|due| due <= self.now);
            // A rebuild goes first, since a consumer may be waiting for it.
            if self.start_reindexing(Destination::File) {
                self.checkpoints.phase = Phase::Working;
            } else if (is_due || self.must_reclaim()) && !self.awaits_space() {
                self.begin_capture();
            }
        }
        if self.is_capturing()
            && let Phase::Capturing(capture) =
                std::mem::replace(&mut self.checkpoints.phase, Phase::Working)
        {
            self.advance_capture(capture);
        }
        if matches!(self.checkpoints.phase, Phase::AwaitingLog(..)) && self.supply.is_starved() {
            // The checkpoint may wait for as long as the disk is full, and a consumer must not.
            self.start_reindexing(Destination::Memory);
        }
        let (phase, durable) = (&mut self.checkpoints.phase, self.writer.durable());
        if matches!(phase, Phase::AwaitingLog(ticket, _) if *ticket <= durable)
            && let Phase::AwaitingLog(_, mut plan) = std::mem::replace(phase, Phase::Working)
        {
            self.spawn(
                Worker::Checkpoints,
                move |disk| {
                    let outcome = write(disk, &mut plan);
                    (plan, outcome)
                },
                |store, (plan, outcome)| store.checkpoint_written(*plan, outcome),
            );
        }
    }

    pub(super) fn end_index_work(&mut self) {
        self.checkpoints.phase = Phase::Idle;
    }

    fn begin_capture(&mut self) {
        let slack_bytes = self.segment_bytes / 16;
        let base = (self.checkpoints.journal).filter(|journal| !journal.is_bloated(slack_bytes));
        if base.is_none() {
            self.catalog.mark_all_changed();
        }
        self.checkpoints.phase = Phase::Capturing(Box::new(Capture::onto(base)));
    }

    /// Takes one step of the capture, and after the last one starts to wait for the log.
    fn advance_capture(&mut self, mut capture: Box<Capture>) {
        if !self.capture_step(&mut capture) {
            self.checkpoints.phase = Phase::Capturing(capture);
            return;
        }
        let plan = self.end_capture(*capture, !self.checkpoints.closing);
        let increment_bytes = plan.increment.record.length_bytes();
        let cost_bytes = increment_bytes + INDEX_FILE_COST_BYTES * plan.flushes.len() as u64;
        let state = &mut self.checkpoints;
        state.interval_bytes =
            (INTERVAL_SEGMENTS * self.segment_bytes).max(LOG_PER_CHECKPOINT * cost_bytes);
        state.delay = DELAY_MIN.max(Duration::from_micros(increment_bytes));
        (state.tail_bytes, state.freed_bytes, state.due) = (0, 0, None);
        (state.requested, state.stale) = (false, false);
        state.segment = self.writer.position().0.segment;
        state.phase = Phase::AwaitingLog(self.writer.issued(), Box::new(plan));
    }

    fn checkpoint_written(&mut self, plan: Plan, outcome: Outcome) {
        self.checkpoints.phase = Phase::Idle;
        let journal = outcome.and_then(|(index_bytes, journal)| {
            self.catalog.apply_flushes(&plan.flushes);
            self.counters.written_bytes += index_bytes;
            journal
        });
        match journal {
            Ok((journal, written_bytes)) => {
                self.checkpoints.journal = Some(journal);
                self.counters.checkpoints += 1;
                self.counters.written_bytes += written_bytes;
            }
            Err(error) => {
                if self.checkpoints.journal.take().is_some() {
                    tracing::warn!("{error}; until a checkpoint succeeds, a restart takes longer");
                }
                self.checkpoints.stale = true;
            }
        }
        self.retire(plan.dead_files);
        if let Some(round) = plan.round {
            self.start_compaction(round);
        }
    }
}

/// The size of the index pages written, and then how the increment fared.
type Outcome = Result<(u64, Result<(Journal, u64)>)>;

fn write(disk: &dyn Disk, plan: &mut Plan) -> Outcome {
    let outcome = Flush::write_all(disk, &plan.flushes).map(|index_bytes| {
        let journal = match plan.base {
            Some(journal) => journal.add(disk, &mut plan.increment),
            None => Journal::create(disk, &mut plan.increment),
        };
        (index_bytes, journal)
    });
    for name in plan.dead_indexes.iter().map(IndexFile::name) {
        if let Err(error) = disk.remove(Folder::Index, &name) {
            tracing::warn!("cannot remove {name}, and the next start will: {error}");
        }
    }
    outcome
}
