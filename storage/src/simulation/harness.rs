//! Applies each operation to both the engine and the model, and moves time and the disk along.

use super::backup::Backup;
use super::coverage::{Coverage, Reached};
use super::model::{Ending, Model, Sent};
use super::operation::{Operation, Stop, Tamper};
use super::tamper::Harm;
use crate::disk::{BLOCK_BYTES, Crash, Faults, SimDisk, Worker};
use crate::{DefinitionId, Event, MessageId, Mode, Options, QueueId, Store, Watermark};
use fastrand::Rng;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub const SEGMENT_BYTES: u64 = 32 << 10;
pub const ROOMY_DISK_BYTES: u64 = 1 << 30;
/// A disk that the engine can fill by itself.
const SMALL_DISK_BYTES: u64 = 48 * SEGMENT_BYTES;
const MEMORY_BYTES_MAX: u64 = 1 << 30;
const QUEUES_MAX: usize = 6;
const DEFINITIONS_MAX: usize = 8;

/// The longest that a removal may stay unsynced, given a disk that answers at once.
const REMOVAL_DELAY_MAX: Duration = Duration::from_millis(100);
/// A healthy engine runs out of work long before this many rounds.
pub const ROUNDS_MAX: u32 = 5000;
const SETTLE_SECONDS_MAX: u32 = 100;

thread_local! {
    static MEMORY_BYTES: Cell<u64> = const { Cell::new(0) };
}

pub struct Harness {
    pub rng: Rng,
    pub disk: Arc<SimDisk>,
    pub options: Options,
    /// `None` while it is stopped, and for good once the model can no longer follow it.
    pub store: Option<Store>,
    pub model: Model,
    pub coverage: Coverage,
    pub now: Duration,
    pub serial_next: u32,
    /// Every message that the store has accepted, by serial.
    pub sent: BTreeMap<u32, Rc<Sent>>,

    pub faults: Faults,
    pub stalled: Option<Worker>,
    pub is_filled: bool,
    pub is_small: bool,
    /// The crash that ends the disk's countdown.
    pub coming_crash: Option<Crash>,
    pub backup: Option<Backup>,
    pub harm: Option<Harm>,
    /// An index has been tampered with or could not be read, so a rebuild is no surprise.
    pub may_rebuild: bool,
    pub has_checkpoint: bool,
    pub has_damaged_index: bool,
    /// How many calls had failed when the last store stopped.
    pub errors_before: u64,

    /// The queues that said `Loading`, and so owe an event.
    pub loading: BTreeSet<QueueId>,
    pub deleted_queue: Option<QueueId>,
    pub removed_message: Option<(QueueId, MessageId)>,
}

impl Harness {
    pub fn new(seed: u64) -> Self {
        MEMORY_BYTES.set(0);
        // The plain seed makes the operations.
        let mut rng = Rng::with_seed(!seed);
        let is_small = rng.u8(..8) == 0;
        let capacity_bytes = if is_small {
            SMALL_DISK_BYTES
        } else {
            ROOMY_DISK_BYTES
        };
        let disk = SimDisk::new(rng.u64(..), capacity_bytes);
        let mut harness = Self::stopped(rng, disk, is_small);
        harness.start(Ending::Crashed);
        harness
    }

    pub fn stopped(mut rng: Rng, disk: Arc<SimDisk>, is_small: bool) -> Self {
        Self {
            disk,
            options: choose_options(&mut rng, is_small),
            rng,
            store: None,
            model: Model::default(),
            coverage: Coverage::default(),
            now: Duration::ZERO,
            serial_next: 0,
            sent: BTreeMap::new(),
            faults: Faults::default(),
            stalled: None,
            is_filled: false,
            is_small,
            coming_crash: None,
            backup: None,
            harm: None,
            may_rebuild: false,
            has_checkpoint: false,
            has_damaged_index: false,
            errors_before: 0,
            loading: BTreeSet::new(),
            deleted_queue: None,
            removed_message: None,
        }
    }

    pub fn store(&mut self) -> &mut Store {
        self.store.as_mut().expect("the store is open")
    }

    pub fn count(&mut self, reached: Reached) {
        self.coverage.count(reached, 1u8);
    }

    pub fn apply(&mut self, operation: Operation) {
        if self.store.is_none() {
            return;
        }
        tracing::debug!("{operation:?}");
        self.count(Reached::Operation);
        self.perform(operation);
        if self.store.is_some() && self.is_down() {
            let crash = self.coming_crash.unwrap_or(Crash::Kill);
            let tamper = (self.rng.u8(..10) == 0).then_some(Tamper::DeleteIndexes);
            self.restart(Stop::Crash(crash), tamper);
        }
    }

    fn perform(&mut self, operation: Operation) {
        match operation {
            Operation::CreateQueue { durable } => self.create_queue(durable),
            Operation::SetMetadata { queue } => self.on_queue(queue, Self::set_metadata),
            Operation::SetMode { queue, lazy } => self.on_queue(queue, |harness, queue| {
                let mode = if lazy { Mode::Lazy } else { Mode::Default };
                harness.store().set_mode(queue, mode);
            }),
            Operation::Purge { queue } => self.on_queue(queue, Self::purge),
            Operation::DeleteQueue { queue, redeclare } => {
                if let Some(queue) = self.pick_queue(queue) {
                    self.delete_queue(queue, redeclare);
                }
            }
            Operation::Define => self.define(),
            Operation::Redefine { definition } => self.redefine(definition),
            Operation::Undefine { definition } => self.undefine(definition),
            Operation::Publish {
                queue,
                fanout,
                count,
                size,
                mixed,
            } => {
                self.publish(queue, fanout, count, size, mixed);
            }
            Operation::Take {
                queue,
                count,
                afterwards,
            } => {
                self.on_queue(queue, |harness, queue| {
                    harness.take_some(queue, count, afterwards)
                });
            }
            Operation::Release {
                queue,
                count,
                afterwards,
            } => {
                self.on_queue(queue, |harness, queue| {
                    harness.release_some(queue, count, afterwards)
                });
            }
            Operation::DropHeads {
                queue,
                count,
                lowest_priority,
            } => {
                self.on_queue(queue, |harness, queue| {
                    harness.drop_heads(queue, count, lowest_priority)
                });
            }
            Operation::Read { queue, nth } => {
                self.on_queue(queue, |harness, queue| harness.read(queue, nth));
            }
            Operation::Resume { queue, count } => {
                self.on_queue(queue, |harness, queue| harness.resume_some(queue, count));
            }
            Operation::Expire {
                queue,
                count,
                clock_ms,
                with_body,
            } => {
                self.on_queue(queue, |harness, queue| {
                    harness.expire(queue, count, clock_ms, with_body)
                });
            }
            Operation::Browse { queue, skip, count } => {
                self.on_queue(queue, |harness, queue| harness.browse(queue, skip, count));
            }
            Operation::Backup => self.start_backup(),
            Operation::CallStale => self.call_stale(),
            Operation::Commit { elapsed_ms, steps } => {
                self.commit(Duration::from_millis(elapsed_ms.into()));
                for _ in 0..steps {
                    self.step();
                }
            }
            Operation::Ticket => self.ask_for_ticket(),
            Operation::Checkpoint => self.store().request_checkpoint(),
            Operation::Idle => self.idle(),
            Operation::Settle => {
                if self.settle() {
                    self.check_settled();
                }
            }
            Operation::Stall(worker) => self.stall(worker),
            Operation::SetFaults(faults) => self.set_faults(faults),
            Operation::Fill { left_blocks } => self.fill(left_blocks),
            Operation::UseMemory { percent } => {
                MEMORY_BYTES.set(MEMORY_BYTES_MAX / 100 * u64::from(percent));
            }
            Operation::CrashAfter { calls, crash } => {
                if self.coming_crash.is_none() {
                    self.coming_crash = Some(crash);
                    self.disk.halt_after(calls.into());
                }
            }
            Operation::CrashMidWrite { times, size } => self.crash_mid_write(times, size),
            Operation::Restart { stop, tamper } => self.restart(stop, tamper),
        }
    }

    pub fn pick_queue(&self, nth: u8) -> Option<QueueId> {
        pick(self.model.queues.keys(), nth)
    }

    fn on_queue(&mut self, nth: u8, action: impl FnOnce(&mut Self, QueueId)) {
        if let Some(queue) = self.pick_queue(nth) {
            action(self, queue);
            self.check_queue(queue);
        }
    }

    /// Metadata or a definition: mostly short, now and then longer than a block, never empty.
    fn blob(&mut self) -> Vec<u8> {
        let length_bytes_max = if self.rng.u8(..16) == 0 {
            2 * BLOCK_BYTES
        } else {
            40
        };
        let mut bytes = vec![0; self.rng.usize(4..length_bytes_max)];
        self.rng.fill(&mut bytes);
        bytes
    }

    fn may_define(&mut self) -> bool {
        let has_room = self.store().has_room_for_definitions();
        self.coverage.count(Reached::Refused, !has_room);
        has_room
    }

    pub fn create_queue(&mut self, durable: bool) {
        if self.model.queues.len() < QUEUES_MAX && self.may_define() {
            let metadata = self.blob();
            let queue = self.store().create_queue(durable, &metadata);
            self.model.create_queue(queue, durable, metadata);
        }
    }

    fn set_metadata(&mut self, queue: QueueId) {
        if self.may_define() {
            let metadata = self.blob();
            self.store().set_metadata(queue, &metadata);
            self.model.set_metadata(queue, metadata);
        }
    }

    pub fn delete_queue(&mut self, queue: QueueId, redeclare: bool) {
        let old = self.model.queue(queue);
        let (durable, metadata) = (old.is_durable, old.metadata.clone());
        self.store().delete_queue(queue);
        self.model.delete_queue(queue);
        self.loading.remove(&queue);
        self.deleted_queue = Some(queue);
        self.count(Reached::Delete);
        if redeclare && self.may_define() {
            let queue = self.store().create_queue(durable, &metadata);
            self.model.create_queue(queue, durable, metadata);
        }
    }

    fn pick_definition(&self, nth: u8) -> Option<DefinitionId> {
        pick(self.model.definitions.keys(), nth)
    }

    fn define(&mut self) {
        if self.model.definitions.len() < DEFINITIONS_MAX && self.may_define() {
            let bytes = self.blob();
            let id = self.store().define(&bytes);
            self.model.set_definition(id, Some(bytes));
        }
    }

    fn redefine(&mut self, nth: u8) {
        if let Some(id) = self.pick_definition(nth)
            && self.may_define()
        {
            let bytes = self.blob();
            self.store().redefine(id, &bytes);
            self.model.set_definition(id, Some(bytes));
        }
    }

    fn undefine(&mut self, nth: u8) {
        if let Some(id) = self.pick_definition(nth) {
            self.store().undefine(id);
            self.model.set_definition(id, None);
        }
    }

    pub fn ask_for_ticket(&mut self) {
        let ticket = self.store().ticket();
        self.model.promise(ticket);
    }

    pub fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        self.may_rebuild |= faults.read > 0.0;
        self.disk.set_faults(faults);
    }

    pub fn stall(&mut self, worker: Option<Worker>) {
        for (worker, stalled) in [(self.stalled, false), (worker, true)] {
            worker.inspect(|worker| self.disk.set_stalled(*worker, stalled));
        }
        self.stalled = worker;
    }

    pub fn fill(&mut self, left_blocks: Option<u8>) {
        self.is_filled = left_blocks.is_some();
        match left_blocks {
            Some(blocks) => self.disk.fill(u64::from(blocks) * BLOCK_BYTES as u64),
            None => self.disk.unfill(),
        }
    }

    /// Whether nothing but a restart can help.
    pub fn is_down(&mut self) -> bool {
        self.disk.is_halted() || self.store().failure().is_some()
    }

    pub fn commit(&mut self, elapsed: Duration) {
        self.now += elapsed;
        let now = self.now;
        self.store().commit(now);
        self.model.commit();
        while let Some(event) = self.store().next_event() {
            self.handle(event);
        }
        let durable = self.store().durable();
        self.model.confirm(durable);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Readable(queue) => _ = self.loading.remove(&queue),
            Event::Durable(ticket) => self.model.confirm(ticket),
            Event::Alarms(alarms) => {
                self.coverage.count(Reached::DiskAlarm, alarms.disk);
                self.coverage.count(Reached::MemoryAlarm, alarms.memory);
            }
            Event::Damage(damage) => {
                assert!(
                    self.harm.is_some(),
                    "an unharmed log was reported as {damage:?}"
                );
                self.count(Reached::DamageReport);
            }
            Event::BackedUp(outcome) => self.check_backup(outcome),
            Event::Failed(error) => {
                let has_cause = self.disk.is_halted() || self.disk.counts().io_errors > 0;
                assert!(has_cause, "the log failed on a sound disk: {error}");
                self.coverage
                    .count(Reached::LogFailure, !self.disk.is_halted());
            }
        }
    }

    /// Lets the disk do one thing, which the engine may or may not hear of before the next.
    pub fn step(&mut self) -> bool {
        let stepped = self.disk.step();
        if stepped && self.rng.bool() {
            self.commit(Duration::ZERO);
        }
        stepped
    }

    /// Runs until the engine can do no more without time passing. Returns false if it went down.
    pub fn run_dry(&mut self) -> bool {
        for _ in 0..ROUNDS_MAX {
            self.commit(Duration::ZERO);
            let is_due = self.store().deadline() <= Some(self.now);
            if self.is_down() || !(self.step() || is_due) {
                return !self.is_down();
            }
        }
        panic!("the engine keeps the disk busy for ever, with no time passing");
    }

    fn idle(&mut self) {
        let is_calm = self.faults == Faults::default() && self.stalled.is_none();
        if !self.run_dry() || !is_calm {
            return;
        }
        self.now += REMOVAL_DELAY_MAX;
        // Credit means that the log is not held up by an earlier fault or by a lack of space.
        let flows = self.run_dry() && self.store().is_settled();
        if flows {
            self.model.confirm_commits();
        }
    }

    /// Stops every fault and waits for the engine to catch up. Returns false if it went down.
    pub fn settle(&mut self) -> bool {
        self.set_faults(Faults::default());
        self.stall(None);
        self.fill(None);
        MEMORY_BYTES.set(0);
        // Twice in a row, because finished work can start a timer for more.
        let mut quiet_rounds = 0;
        for second in 0..SETTLE_SECONDS_MAX {
            // A disk full of live messages is a fault that has not stopped: it may have no room for
            // a checkpoint. The log must be flowing all the same, or consumers could not empty it.
            let store = self.store();
            if second == SETTLE_SECONDS_MAX / 2
                && store.alarms().disk
                && store.ticket() <= store.durable()
            {
                self.disk.enlarge(SMALL_DISK_BYTES);
            }
            self.now += Duration::from_secs(1);
            if !self.run_dry() {
                return false;
            }
            quiet_rounds = if self.store().is_settled() {
                quiet_rounds + 1
            } else {
                0
            };
            if quiet_rounds == 2 {
                self.model.confirm_commits();
                return true;
            }
        }
        panic!("the engine does not settle once the faults have stopped");
    }

    pub fn finish(mut self) -> Coverage {
        if self.store.is_some() {
            self.check_ending();
        }
        let counts = self.disk.counts();
        for (reached, times) in [
            (Reached::DiskCall, counts.calls),
            (Reached::TornBlock, counts.torn_blocks),
            (Reached::LostName, counts.lost_names),
            (Reached::ReorderedWrite, counts.reordered_writes),
            (Reached::ShortWrite, counts.short_writes),
            (Reached::SpaceError, counts.space_errors),
            (Reached::IoError, counts.io_errors),
            (Reached::FailedSync, counts.failed_syncs),
        ] {
            self.coverage.count(reached, times);
        }
        self.coverage
    }
}

pub fn pick<'a, T: Copy + 'a>(
    mut items: impl ExactSizeIterator<Item = &'a T>,
    nth: u8,
) -> Option<T> {
    let nth = usize::from(nth).checked_rem(items.len())?;
    items.nth(nth).copied()
}

/// Bounds small enough that a short run fills pages, files and the cache.
pub fn choose_options(rng: &mut Rng, is_small: bool) -> Options {
    // A block for every few entries would fill a small disk with indexes.
    let least = if is_small { 2 } else { 0 };
    let options = Options {
        segment_bytes: Some(
            SEGMENT_BYTES as u32
                * [1, 1, 1, 1, 1, 2, 2, 4][rng.usize(..if is_small { 7 } else { 8 })],
        ),
        index_page_entries_max: [2, 5, 24, 64][rng.usize(least..4)],
        index_file_pages_max: [1, 3, 8, 64][rng.usize(least..4)],
        cache_bytes: [0, 2 << 10, 16 << 10, 1 << 20][rng.usize(..4)],
        memory_high_watermark: Watermark::Absolute(MEMORY_BYTES_MAX),
        memory_paging_ratio: 0.5,
        disk_free_limit: Watermark::Absolute(8 * SEGMENT_BYTES),
        memory_gauge: || MEMORY_BYTES.get(),
        ..Options::default()
    };
    Options {
        step_queues_max: options.index_file_pages_max.div_ceil(4) as usize,
        ..options
    }
}
