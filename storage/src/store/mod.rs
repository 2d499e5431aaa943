//! The store: one state machine that callers change through `&mut`, and that hands all of its I/O
//! to the disk's workers. Each file here adds the methods for one concern.

mod append;
mod background;
mod backup;
mod browse;
mod capture;
mod checkpoints;
mod compaction;
mod consume;
mod definitions;
mod due;
mod lifecycle;
mod load;
mod paging;
mod portions;
mod reindex;
mod release;
mod returns;
mod scarcity;
mod supply;
mod watermarks;

pub use backup::BackupProgress;
pub use browse::Cursor;
pub use portions::Portion;

use crate::catalog::Catalog;
use crate::disk::Disk;
use crate::log::Location;
use crate::log::writer::Writer;
use crate::queue::{Chore, Queue};
use crate::{Damage, Event, Statistics, StoreError, Ticket};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// How long removals wait for a write to ride on, and a lone write for one that vouches for it.
const LINGER: Duration = Duration::from_millis(20);

/// A set of durable queues on one disk.
///
/// Changes take effect in memory at once. All changes between two calls of [`Store::commit`] are one
/// atomic batch: after a crash, the store holds exactly what it held at some commit, no earlier
/// than the last durable [`Ticket`]. Taken messages are then ready again and transient ones are gone.
///
/// Only `open`, `wait`, `sync` and `close` block. A call that names a queue or a message that does
/// not exist does nothing. Dropping a store is as safe as a crash.
pub struct Store {
    disk: Arc<dyn Disk>,
    catalog: Catalog,
    writer: Writer,
    segment_bytes: u64,
    step_queues_max: usize,
    /// Transient messages before this belong to an earlier run.
    opened_at: Location,
    /// The time of the last commit.
    now: Duration,

    removals_due: Option<Duration>,
    vouch_due: Option<Duration>,
    /// The weight of the messages logged since a commit last found nothing lagging.
    lagging_bytes: u64,
    failure: Option<Arc<StoreError>>,
    events: VecDeque<Event>,
    reported: Ticket,
    counters: Statistics,

    scratch: append::Scratch,
    background: background::Background,
    backup: Option<backup::Backup>,
    checkpoints: checkpoints::Checkpoints,
    compaction: compaction::Compaction,
    loads: load::Loads,
    paging: paging::Budget,
    reindexing: reindex::Reindexing,
    releases: release::Releases,
    supply: supply::Supply,
    watermarks: watermarks::Watermarks,
}

impl Store {
    /// Returns a ticket that covers every change so far, and asks for them to be synced now.
    pub fn ticket(&mut self) -> Ticket {
        self.log_removals();
        if self.writer.has_open_write() {
            self.writer.issued().next()
        } else {
            self.writer.issued()
        }
    }

    /// The latest ticket that is on the device.
    pub fn durable(&self) -> Ticket {
        self.writer.durable()
    }

    /// Ends the batch, takes in finished I/O, starts new I/O and runs what is due.
    ///
    /// Call it after each round of changes, when the disk's doorbell rings, and at
    /// [`Store::deadline`]. Then drain [`Store::next_event`]. `now` is monotonic, from any origin.
    pub fn commit(&mut self, now: Duration) {
        self.now = self.now.max(now);
        self.writer.now = self.now;
        self.collect_writes();
        // The device is the slowest part, so it gets its work before anything else is done.
        self.write_log();
        // Before reads are taken in, so that no sweep comes between one and its caller's turn.
        self.sweep_if_due();
        self.finish_jobs();
        self.measure_if_due();
        self.start_loads();
        if self.failure.is_none() {
            self.release_claims();
            self.advance_checkpoints();
            self.write_log();
            self.supply_segments();
            self.advance_backup();
        }
        if !self.is_lagging() {
            self.lagging_bytes = 0;
        }
    }

    /// The next thing that the caller should know.
    pub fn next_event(&mut self) -> Option<Event> {
        if self.reported < self.durable() {
            self.reported = self.durable();
            return Some(Event::Durable(self.reported));
        }
        self.events.pop_front()
    }

    /// When [`Store::commit`] must be called next, even if nothing happens. It is never more than a
    /// second away.
    pub fn deadline(&self) -> Option<Duration> {
        let writing = [
            // While the device is busy, its doorbell comes first.
            self.removals_due.filter(|_| self.is_ready_for_batch()),
            self.vouch_due,
            self.checkpoint_deadline(),
            self.has_claims_to_release().then_some(self.now),
            self.supply.deadline(),
        ];
        (writing.into_iter().filter(|_| self.failure.is_none()))
            .chain([self.sweep_deadline(), Some(self.watermarks.due)])
            .flatten()
            .min()
    }

    /// The disk, whose doorbell an event loop can poll.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Whether publishers may go on. It is false while the log, the checkpoints or compaction lag.
    /// An append without credit succeeds, but the caller then bounds the memory it takes.
    #[inline]
    pub fn has_credit(&self) -> bool {
        self.writer.has_credit() && !self.is_lagging() && self.failure.is_none()
    }

    /// Whether publishers that add little may go on. While checkpoints or compaction lag, they
    /// share a segment's worth of log, so that they need not wait for what others have caused.
    pub fn has_spare_credit(&self) -> bool {
        self.writer.has_credit()
            && (!self.is_lagging() || self.lagging_bytes < self.segment_bytes)
            && self.failure.is_none()
    }

    #[inline]
    fn is_lagging(&self) -> bool {
        self.checkpoints.is_lagging() || self.compaction.lagging
    }

    /// Why the log can no longer be written. Opening the store again recovers it.
    pub fn failure(&self) -> Option<&Arc<StoreError>> {
        self.failure.as_ref()
    }

    /// Whether no I/O is under way, and none will be until something changes.
    pub fn is_settled(&self) -> bool {
        let chores = [Chore::Removals, Chore::Release, Chore::Load];
        self.background.is_idle()
            && self.writer.is_idle()
            && !self.writer.needs_vouching()
            && !chores.iter().any(|&chore| self.catalog.chores.has(chore))
            && self.checkpoints_are_settled()
            && self.compaction.is_settled()
            && self.supply.is_settled()
            && self.backup.is_none()
    }

    /// Gauges and counters. This takes time in proportion to the number of log files.
    pub fn statistics(&self) -> Statistics {
        let files = self.catalog.files.all();
        Statistics {
            segment_bytes: self.segment_bytes,
            log_bytes: files.iter().map(|file| file.usage.length_bytes).sum(),
            log_files: files.len() as u64,
            live_bytes: files.iter().map(|file| file.live_bytes()).sum(),
            cached_bytes: self.paging.cached_bytes,
            memory_bytes: self.watermarks.memory_bytes,
            memory_bytes_max: self.watermarks.memory_bytes_max,
            disk_free_bytes: self.disk_free_bytes(),
            disk_free_bytes_min: self.watermarks.disk_free_bytes_min,
            written_bytes: self.counters.written_bytes + self.writer.written_bytes,
            writes: self.writer.writes,
            sync_latencies: self.writer.latencies,
            ..self.counters
        }
    }

    fn collect_writes(&mut self) {
        let written = self.writer.written();
        if self.failure.is_none()
            && let Err(error) = self.writer.collect_writes()
        {
            let error = Arc::new(error);
            self.events.push_back(Event::Failed(error.clone()));
            self.failure = Some(error);
        }
        if self.writer.written() != written {
            self.wake_log_readers();
        }
    }

    /// Group commit has no timer: a batch ends as soon as the device can take it.
    fn write_log(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let now = self.now;
        let removals_due = is_due(
            &mut self.removals_due,
            self.catalog.chores.has(Chore::Removals),
            now,
        );
        if (self.writer.has_open_write() || removals_due) && self.is_ready_for_batch() {
            self.end_batch();
        }
        if is_due(&mut self.vouch_due, self.writer.needs_vouching(), now) {
            self.vouch_due = None;
            self.writer.vouch();
        }
        self.writer.start_writes();
    }

    fn is_ready_for_batch(&self) -> bool {
        self.writer.is_ready_for_batch() && !self.must_gather()
    }

    /// A batch carries all removals so far, so that a move is never half in one.
    fn end_batch(&mut self) {
        self.log_removals();
        self.writer.end_batch();
    }

    fn log_removals(&mut self) {
        self.removals_due = None;
        while let Some(id) = self.catalog.chores.pop(Chore::Removals) {
            if let Some(queue) = self.catalog.queues.get_mut(&id) {
                queue.start(Chore::Removals);
                self.checkpoints.tail_bytes += log_removals_of(queue, &mut self.writer);
            }
        }
    }

    fn note_damage(&mut self, damage: impl IntoIterator<Item = Damage>) {
        for damage in damage {
            self.counters.damaged_records += 1;
            self.events.push_back(Event::Damage(damage));
        }
    }
}

/// Logs a queue's removals and changed marks, and returns the size of the records.
fn log_removals_of(queue: &mut Queue, writer: &mut Writer) -> u64 {
    let mut logged_bytes = 0;
    for lane in &mut queue.lanes {
        lane.settle(queue.id, |record| {
            logged_bytes += u64::from(writer.append_control(record).record_bytes)
        });
    }
    queue.needs_restating |= logged_bytes > 0;
    logged_bytes
}

/// Runs a timer of [`LINGER`] while `pending` holds, and says whether it is up.
fn is_due(due: &mut Option<Duration>, pending: bool, now: Duration) -> bool {
    *due = pending.then(|| due.unwrap_or(now + LINGER));
    due.is_some_and(|due| due <= now)
}
