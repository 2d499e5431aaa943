//! Decides what stays in memory. Paging is only cache eviction: it never changes what a queue holds.
//!
//! A queue earns a window by being consumed, out of one budget for the whole store. A new message is
//! cached only if all that is ahead of it fits in that window, so a long queue is read back in order.

use super::Store;
use super::checkpoints::replay_cost;
use crate::catalog::visible;
use crate::index::page::Entry;
use crate::log::files::FileTable;
use crate::log::record::{MessageRecord, Place};
use crate::log::writer::Writer;
use crate::message::split_payload;
use crate::queue::arena::Arena;
use crate::queue::cache::{SLOT_BYTES, Slot, State};
use crate::queue::lane::Lane;
use crate::queue::{Chore, Queue};
use crate::{Mode, QueueId};
use bytes::Bytes;
use std::time::Duration;

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub struct Budget {
    /// The sum of every lane's cache.
    pub cached_bytes: u64,
    /// What was configured.
    bytes_max: u64,
    /// What may be used now: less under a low watermark, and nothing past the paging ratio.
    allowed_bytes: u64,
    due: Duration,
    /// How many queues the present sweep has yet to look at.
    unswept: usize,
}

impl Budget {
    pub fn new(bytes_max: u64) -> Self {
        Self {
            cached_bytes: 0,
            bytes_max,
            allowed_bytes: bytes_max,
            due: Duration::ZERO,
            unswept: 0,
        }
    }

    /// Changes a lane's cache, and counts the difference.
    #[inline]
    pub fn track<T>(&mut self, lane: &mut Lane, change: impl FnOnce(&mut Lane) -> T) -> T {
        let before = lane.cache.totals().bytes;
        let result = change(lane);
        self.cached_bytes = self.cached_bytes + lane.cache.totals().bytes - before;
        result
    }

    /// Sets a limit beside the configured one, and says whether that lowered the budget.
    pub fn limit(&mut self, bytes: u64) -> bool {
        let before = std::mem::replace(&mut self.allowed_bytes, self.bytes_max.min(bytes));
        self.allowed_bytes < before
    }

    /// What a queue gets without being consumed. Such queues share an eighth of the budget.
    #[inline]
    fn idle_window_bytes(&self, queue: &Queue) -> u64 {
        let has_room = self.cached_bytes <= self.allowed_bytes / 8;
        match queue.mode {
            Mode::Default if has_room => self.allowed_bytes / 512,
            _ => 0,
        }
    }

    #[inline]
    fn window_bytes(&self, queue: &Queue) -> u64 {
        let earned_bytes = if queue.awaited {
            u64::MAX
        } else {
            2 * queue.consumed_bytes
        };
        (earned_bytes.min(self.allowed_bytes / 2)).max(self.idle_window_bytes(queue))
    }

    /// Whether to cache a new message. One that overtakes a backlog would otherwise hold the whole
    /// queue up while it is read back, and a consumer that fell behind would never catch up.
    #[inline]
    pub fn admits(&self, queue: &Queue, priority: u8, payload_bytes: u64) -> bool {
        let cost_bytes = payload_bytes + SLOT_BYTES;
        let backlog = |lane: &Lane| lane.ready_body_bytes() + lane.ready_count() * SLOT_BYTES;
        let ahead = (queue.lanes.iter()).take_while(|lane| lane.id.priority() >= priority);
        let backlog_bytes: u64 = ahead.map(backlog).sum();
        let window_bytes = match queue.mode {
            _ if queue.awaited && backlog_bytes == 0 => u64::MAX,
            Mode::Default => self.window_bytes(queue),
            Mode::Lazy if queue.awaited => self.allowed_bytes / 32,
            Mode::Lazy => 0,
        };
        backlog_bytes + cost_bytes <= window_bytes
            && self.cached_bytes + cost_bytes <= self.allowed_bytes
    }

    #[inline]
    pub fn has_room_for_taken(&self) -> bool {
        self.cached_bytes < self.allowed_bytes / 8
    }

    /// How much to read at a time. At least one message is read, whatever the budget.
    pub fn read_ahead_bytes(&self, queue: &Queue) -> u64 {
        let most = if self.cached_bytes < self.allowed_bytes {
            self.allowed_bytes / 8
        } else {
            0
        };
        (2 * queue.consumed_bytes)
            .min(most)
            .max(self.bytes_max / 1024)
            .max(1)
    }
}

impl Store {
    /// Sets how much of a queue is kept in memory. The mode is not stored.
    pub fn set_mode(&mut self, id: QueueId, mode: Mode) {
        if let Some(queue) = visible(&mut self.catalog.queues, id) {
            queue.mode = mode;
            self.catalog.chores.add(Chore::Sweep, queue);
        }
    }

    pub(super) fn sweep_deadline(&self) -> Option<Duration> {
        match self.paging.unswept {
            0 => (self.catalog.chores.has(Chore::Sweep)).then_some(self.paging.due),
            _ => Some(self.now),
        }
    }

    /// Has every queue that caches anything looked at again.
    pub(super) fn sweep_all(&mut self) {
        for queue in self
            .catalog
            .queues
            .values_mut()
            .filter(|queue| queue.cached_bytes() > 0)
        {
            self.catalog.chores.add(Chore::Sweep, queue);
        }
    }

    pub(super) fn sweep_if_due(&mut self) {
        if self.paging.due <= self.now {
            self.paging.due = self.now + SWEEP_INTERVAL;
            self.measure_memory();
            self.paging.unswept = self.catalog.chores.count(Chore::Sweep);
        }
        let count = self.paging.unswept.min(self.step_queues_max);
        self.paging.unswept -= count;
        for id in self.catalog.chores.take_oldest(Chore::Sweep, count) {
            self.sweep(id);
        }
    }

    /// Shrinks a queue's cache to its window, and lets the window fade.
    fn sweep(&mut self, id: QueueId) {
        // Paging out needs the log, and the disk's last space is for removals.
        let may_page_out = !self.alarms().disk && self.failure.is_none();
        let catalog = &mut self.catalog;
        let Some(queue) = visible(&mut catalog.queues, id) else {
            return;
        };
        queue.start(Chore::Sweep);
        let mut keep_bytes = self.paging.window_bytes(queue);
        if let Some(largest_bytes) = queue.freshly_loaded.take() {
            let most_bytes = self.paging.bytes_max / 2 + largest_bytes;
            keep_bytes = keep_bytes.max(2 * self.paging.read_ahead_bytes(queue));
            keep_bytes = keep_bytes.max(queue.cached_bytes().min(most_bytes));
        }
        let mut stuck = false;
        for at in 0..queue.lanes.len() {
            let totals = *queue.lanes[at].cache.totals();
            let spills = totals.taken * SLOT_BYTES > self.paging.bytes_max / 8;
            if (spills || totals.bytes > keep_bytes) && !queue.lanes[at].id.is_durable() {
                stuck |= !may_page_out;
                if may_page_out {
                    let (files, entries_max) = (&mut catalog.files, catalog.page_entries_max);
                    self.checkpoints.tail_bytes +=
                        page_out(queue, at, &mut self.writer, files, entries_max);
                    catalog.chores.add(Chore::Checkpoint, queue);
                }
            }
            let lane = &mut queue.lanes[at];
            self.paging.track(lane, |lane| {
                lane.note_oldest();
                if spills {
                    spill_taken(lane);
                }
                age_taken(lane);
                evict(lane, keep_bytes);
            });
            if !lane.id.is_durable() {
                lane.prune_deadlines();
            }
            keep_bytes = keep_bytes.saturating_sub(lane.cache.totals().bytes);
        }

        let was_busy =
            queue.consumed_bytes > 0 || queue.cached_bytes() > self.paging.idle_window_bytes(queue);
        queue.consumed_bytes = if queue.consumed_bytes < 256 {
            0
        } else {
            queue.consumed_bytes / 2
        };
        // A consumer that was waiting would have taken these by now.
        let ignored = queue.awaited && queue.lanes.iter().any(|lane| lane.ready_count() > 0);
        queue.awaited &= !ignored;
        if was_busy || ignored || stuck {
            catalog.chores.add(Chore::Sweep, queue);
        }
        if queue.consumed_bytes == 0 {
            for lane in &mut queue.lanes {
                lane.arena = Arena::default();
                lane.cache.shrink();
            }
        }
    }
}

/// Writes a transient lane's unlogged messages to the log, and returns their weight in its tail.
#[inline]
pub(super) fn page_out(
    queue: &mut Queue,
    lane_at: usize,
    writer: &mut Writer,
    files: &mut FileTable,
    page_entries_max: u32,
) -> u64 {
    let (lane, mut cost_bytes) = (&mut queue.lanes[lane_at], 0);
    for at in lane.cache.position_from(lane.paged_below)..lane.cache.slots().len() {
        let Slot { entry, payload, .. } = &lane.cache.slots()[at];
        let Some(payload) = payload else {
            continue;
        };
        let place = Place {
            queue: queue.id,
            lane: lane.id,
            sequence: entry.sequence,
            precedes: entry.precedes,
        };
        let (envelope, body) = split_payload(payload, entry.body_bytes);
        let record = MessageRecord {
            enqueued_ms: entry.enqueued_ms,
            expires_ms: entry.expires_ms(),
            envelope,
            body,
        };
        let extent = writer.append_message(&record, &[place]);
        let entry = Entry::new(&place, &record, extent, 1);
        files.claim(extent, 1, 0, 1);
        lane.note_logged(&entry, page_entries_max);
        lane.cache.update(at, |slot| slot.entry = entry);
        cost_bytes += replay_cost(extent, 1);
    }
    cost_bytes
}

/// Lets go of the payloads of messages that have been out for a whole sweep. Each could otherwise
/// keep a chunk of its dead neighbours alive for as long as its consumer sits on it.
fn age_taken(lane: &mut Lane) {
    let end = lane.aging.end;
    let aged = std::mem::replace(&mut lane.aging, end..lane.taken_below);
    for at in lane.cache.position_from(aged.start)..lane.cache.position_from(aged.end) {
        lane.cache.update(at, |slot| {
            if slot.state == State::Taken {
                let only_copy = slot.payload.take().filter(|_| !slot.entry.is_logged());
                slot.payload = only_copy.map(|payload| Bytes::copy_from_slice(&payload));
            }
        });
    }
}

/// Takes away the slots of the messages that have been out for a whole sweep.
fn spill_taken(lane: &mut Lane) {
    for at in 0..lane.cache.position_from(lane.aging.end) {
        lane.cache.update(at, |slot| {
            if slot.state == State::Taken && slot.entry.is_logged() {
                lane.spilled
                    .insert(slot.entry.sequence, slot.entry.body_bytes);
                slot.clear();
            }
        });
    }
    lane.cache.tidy();
}

/// Drops what is furthest from the head, until the lane's cache fits in `keep_bytes`.
fn evict(lane: &mut Lane, keep_bytes: u64) {
    for at in (0..lane.cache.slots().len()).rev() {
        if lane.cache.totals().bytes <= keep_bytes {
            break;
        }
        lane.read_ahead_at = 0;
        lane.cache.update(at, |slot| match slot.state {
            _ if !slot.entry.is_logged() => {}
            State::Taken => slot.payload = None,
            State::Ready | State::Gone => slot.clear(),
        });
    }
    lane.cache.tidy();
}
