//! One lane of a queue: which messages it has, and which of them are in memory.
//!
//! A message is *ready*, *taken* or *parked* until it is removed. A message in the log is *live* until its
//! removal is logged too, and has a claim on its file until that is *released*. Removing a message
//! that has a slot releases it at once. A purge knows only sequence numbers, so it leaves them
//! *unreleased*, and a background job looks them up.

use super::arena::Arena;
use super::cache::{Cache, Slot, State};
use super::deadlines::{Deadlines, key_of};
use super::marks::Marks;
use super::spilled::Spilled;
use crate::index::page::Entry;
use crate::index::{Held, Index};
use crate::log::control::{Control, LaneState};
use crate::sequence_set::SequenceSet;
use crate::{LaneId, Paging, QueueId};
use std::borrow::Cow;
use std::ops::Range;

/// What a caller asked for and did not find in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The entries of ready messages from this one on.
    Entries(u64),
    /// A scan for the next deadlines.
    Deadlines,
    /// The payloads of the messages that are due by this time.
    Due(u64),
    /// The payloads of ready messages from this one on.
    Ready(u64),
    /// The payloads of taken messages from this one on.
    Taken(u64),
    /// The payloads of the next ready messages, before anyone waits for them.
    Ahead,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Load {
    #[default]
    Idle,
    Wanted(Want),
    /// A read is under way, or waits for its turn.
    Busy,
}

pub struct Lane {
    pub id: LaneId,
    pub next_sequence: u64,
    /// Messages below this have been taken at least once.
    pub taken_below: u64,
    /// The size of all its bodies.
    pub body_bytes: u64,
    ready: SequenceSet,
    ready_count: u64,
    pub live: SequenceSet,
    pub unreleased: SequenceSet,
    /// Removed, but still in `live` because the log has not been told.
    removed: Vec<Range<u64>>,
    pub marks: Marks,
    /// The messages whose marks have changed, and the log has not been told.
    marked: SequenceSet,
    pub index: Index,
    pub deadlines: Option<Box<Deadlines>>,
    /// The sequence and enqueue time of the first ready message, when that was last seen.
    pub oldest: (u64, u64),
    /// Transient messages from here on are in memory only.
    pub paged_below: u64,

    pub cache: Cache,
    pub spilled: Spilled,
    pub arena: Arena,
    pub load: Load,
    /// Taking this message, or a later one, starts a read ahead.
    pub read_ahead_at: u64,
    /// Taken messages in this range will have been out for a whole sweep at the next one.
    pub aging: Range<u64>,
}

impl Lane {
    pub fn new(id: LaneId) -> Self {
        Self {
            id,
            next_sequence: 0,
            taken_below: 0,
            body_bytes: 0,
            ready: SequenceSet::default(),
            ready_count: 0,
            live: SequenceSet::default(),
            unreleased: SequenceSet::default(),
            removed: Vec::new(),
            marks: Marks::default(),
            marked: SequenceSet::default(),
            index: Index::default(),
            deadlines: None,
            oldest: (u64::MAX, 0),
            paged_below: 0,
            cache: Cache::default(),
            spilled: Spilled::default(),
            arena: Arena::default(),
            load: Load::Idle,
            read_ahead_at: 0,
            aging: 0..0,
        }
    }

    #[inline]
    pub fn ready(&self) -> &SequenceSet {
        &self.ready
    }

    #[inline]
    pub fn ready_count(&self) -> u64 {
        self.ready_count
    }

    #[inline]
    pub fn taken_count(&self) -> u64 {
        self.cache.totals().taken + self.spilled.count
    }

    #[inline]
    pub fn taken_body_bytes(&self) -> u64 {
        self.cache.totals().taken_body_bytes + self.spilled.body_bytes
    }

    /// This includes the parked messages.
    #[inline]
    pub fn ready_body_bytes(&self) -> u64 {
        self.body_bytes.saturating_sub(self.taken_body_bytes())
    }

    pub fn held(&self) -> Held<'_> {
        Held([&self.live, &self.unreleased])
    }

    /// The index, with what it must keep.
    pub fn index_and_held(&mut self) -> (&mut Index, Held<'_>) {
        (&mut self.index, Held([&self.live, &self.unreleased]))
    }

    pub fn state(&self) -> LaneState<'_> {
        LaneState {
            lane: self.id,
            next_sequence: self.next_sequence,
            taken_below: self.taken_below,
            body_bytes: self.body_bytes,
            live: Cow::Borrowed(&self.live),
            marks: Cow::Borrowed(&self.marks),
        }
    }

    /// Adds the newest message.
    #[inline]
    pub fn enqueue(&mut self, entry: &Entry, page_entries_max: u32) {
        self.note_new(entry, self.ready_count == 0, page_entries_max);
        self.make_ready(entry.sequence);
        if entry.is_logged() {
            self.note_logged(entry, page_entries_max);
        }
    }

    #[inline]
    pub fn note_new(&mut self, entry: &Entry, is_first: bool, page_entries_max: u32) {
        self.body_bytes += u64::from(entry.body_bytes);
        if is_first {
            self.oldest = (entry.sequence, entry.enqueued_ms);
        }
        if let Some(key) = key_of(entry) {
            let new = || Box::new(Deadlines::new(page_entries_max));
            self.deadlines.get_or_insert_with(new).note(key, entry);
        }
    }

    /// Brings `oldest` up to date, if the first ready message has a slot.
    pub fn note_oldest(&mut self) {
        if let Some((_, slot)) = self.ready.first().and_then(|first| self.cache.find(first)) {
            self.oldest = (slot.entry.sequence, slot.entry.enqueued_ms);
        }
    }

    pub fn prune_deadlines(&mut self) {
        if let Some(deadlines) = &mut self.deadlines {
            // A checkpoint must keep the blocks of taken messages, which a crash makes ready again.
            let messages = if self.id.is_durable() {
                &self.live
            } else {
                &self.ready
            };
            deadlines.prune(|block| messages.count_in(block) > 0);
        }
    }

    #[inline]
    pub fn note_logged(&mut self, entry: &Entry, page_entries_max: u32) {
        self.live.insert(entry.sequence);
        self.index.push(entry, page_entries_max);
        self.paged_below = entry.sequence + 1;
    }

    #[inline]
    fn make_ready(&mut self, sequence: u64) {
        self.ready.insert(sequence);
        self.ready_count += 1;
    }

    #[inline]
    fn make_unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
        self.ready_count -= 1;
    }

    /// Has `change` make a ready slot taken or gone. If gone, this also returns its entry, as
    /// [`Lane::remove`] does.
    #[inline]
    pub fn take<T>(
        &mut self,
        at: usize,
        change: impl FnOnce(&mut Slot) -> T,
    ) -> (T, Option<Entry>) {
        let (result, entry, state) = self
            .cache
            .update(at, |slot| (change(slot), slot.entry, slot.state));
        self.make_unready(entry.sequence);
        if state == State::Taken {
            self.aging.start = self.aging.start.min(entry.sequence);
            return (result, None);
        }
        self.cache.tidy();
        self.note_removed(entry.sequence, entry.body_bytes, entry.is_logged());
        (result, Some(entry))
    }

    /// Ends a message's being taken, and returns its slot's place if it has one.
    fn end_taking(&mut self, sequence: u64) -> Option<Option<usize>> {
        match self.cache.find(sequence) {
            Some((at, slot)) => (slot.state == State::Taken).then_some(Some(at)),
            None => self.spilled.remove(sequence).map(|_| None),
        }
    }

    pub fn requeue(&mut self, sequence: u64) {
        if let Some(at) = self.end_taking(sequence) {
            let entry = at.map(|at| {
                self.cache.update(at, |slot| {
                    slot.state = State::Ready;
                    slot.entry
                })
            });
            self.make_ready_again(sequence, entry);
        }
    }

    fn make_ready_again(&mut self, sequence: u64, entry: Option<Entry>) {
        self.make_ready(sequence);
        self.read_ahead_at = 0;
        match (&mut self.deadlines, entry) {
            (Some(deadlines), Some(entry)) => key_of(&entry)
                .into_iter()
                .for_each(|key| deadlines.note(key, &entry)),
            (Some(deadlines), None) => deadlines.note_unknown(sequence),
            (None, _) => {}
        }
    }

    pub fn count_return(&mut self, sequence: u64) -> Option<u32> {
        let slot = self.cache.find(sequence);
        let is_taken = slot.map_or(self.spilled.contains(sequence), |(_, slot)| {
            slot.state == State::Taken
        });
        is_taken.then(|| {
            self.marks.increment(sequence);
            self.marked.insert(sequence);
            self.marks.count(sequence)
        })
    }

    /// Parks a taken message, which must be in the log.
    pub fn park(&mut self, sequence: u64) {
        if let Some(at) = self.end_taking(sequence) {
            if let Some(at) = at {
                self.cache.update(at, |slot| slot.clear());
                self.cache.tidy();
            }
            self.marks.parked.insert(sequence);
            self.marked.insert(sequence);
        }
    }

    pub fn resume(&mut self, sequence: u64) {
        if self.marks.parked.contains(sequence) {
            self.marks.parked.remove(sequence);
            self.marked.insert(sequence);
            self.make_ready_again(sequence, None);
        }
    }

    /// Removes a message that has a slot. The caller releases its claim, if it is logged.
    #[inline]
    pub fn remove(&mut self, sequence: u64) -> Option<Entry> {
        let (at, slot) = self.cache.find(sequence)?;
        let (entry, state) = (slot.entry, slot.state);
        self.cache.update(at, |slot| slot.clear());
        self.cache.tidy();
        if state == State::Ready {
            self.make_unready(sequence);
        }
        self.note_removed(sequence, entry.body_bytes, entry.is_logged());
        Some(entry)
    }

    /// Removes a spilled message, and leaves its claim for later. False if there is none.
    pub fn remove_spilled(&mut self, sequence: u64) -> bool {
        let body_bytes = self.spilled.remove(sequence);
        if let Some(body_bytes) = body_bytes {
            self.unreleased.insert(sequence);
            self.note_removed(sequence, body_bytes, true);
        }
        body_bytes.is_some()
    }

    /// Removes a message that neither the index nor the log knows any more.
    pub fn remove_lost(&mut self, sequence: u64) {
        if let Some(body_bytes) = self.spilled.remove(sequence) {
            self.note_removed(sequence, body_bytes, true);
        } else if self.ready.contains(sequence) && self.cache.find(sequence).is_none() {
            self.make_unready(sequence);
            self.note_removed(sequence, 0, true);
        }
    }

    #[inline]
    fn note_removed(&mut self, sequence: u64, body_bytes: u32, logged: bool) {
        self.forget_bodies(body_bytes);
        self.marks.forget(sequence);
        match self.removed.last_mut() {
            _ if !logged => {}
            Some(last) if last.end == sequence => last.end += 1,
            _ => self.removed.push(sequence..sequence + 1),
        }
    }

    #[inline]
    fn forget_bodies(&mut self, body_bytes: u32) {
        // Damage can hide the size of a lost message. The count is exact again once it is zero.
        let is_empty = self.ready_count + self.taken_count() == 0 && self.marks.parked.is_empty();
        self.body_bytes = if is_empty {
            0
        } else {
            self.body_bytes.saturating_sub(body_bytes.into())
        };
    }

    /// Takes the removals since the last call out of `live`. If the lane is durable, `log` gets the
    /// records for them and for the marks that have changed.
    pub fn settle(&mut self, queue: QueueId, mut log: impl FnMut(&Control<'_>)) {
        let lane = self.id;
        if !self.marked.is_empty() {
            let sequences = std::mem::take(&mut self.marked);
            if lane.is_durable() {
                let marks = self.marks.of(&sequences);
                log(&Control::Marked {
                    queue,
                    lane,
                    sequences,
                    marks,
                });
            }
        }
        if self.removed.is_empty() {
            return;
        }
        self.removed.sort_unstable_by_key(|range| range.start);
        self.removed.dedup_by(|next, kept| {
            let touches = kept.end == next.start;
            kept.end = if touches { next.end } else { kept.end };
            touches
        });
        if lane.is_durable() {
            let (ranges, body_bytes) = (Cow::Borrowed(&*self.removed), self.body_bytes);
            log(&Control::Removed {
                queue,
                lane,
                ranges,
                body_bytes,
            });
        }
        for range in self.removed.drain(..) {
            self.live.remove_range(range);
        }
        self.removed.shrink_to(16);
    }

    /// Takes `gone` out of the live messages, and leaves their claims for later.
    pub fn retire(&mut self, gone: &SequenceSet) {
        let kept = self.live.without(gone);
        self.unreleased.insert_all(&self.live.without(&kept));
        self.live = kept;
    }

    /// Removes the ready and the parked messages, and returns how many there were.
    pub fn purge(&mut self) -> u64 {
        let mut gone = std::mem::take(&mut self.ready);
        gone.insert_all(&self.marks.parked);
        self.retire(&gone);
        self.marks.change(|set| set.remove_all(&gone));
        for at in 0..self.cache.slots().len() {
            if self.cache.slots()[at].state == State::Ready {
                self.cache.update(at, |slot| slot.clear());
            }
        }
        self.cache.shrink();
        (self.ready_count, self.body_bytes) = (0, self.taken_body_bytes());
        gone.len()
    }

    /// Removes every message, taken ones too.
    pub fn clear(&mut self, queue: QueueId) {
        self.settle(queue, |_| {});
        self.unreleased.insert_all(&std::mem::take(&mut self.live));
        (
            self.cache,
            self.spilled,
            self.arena,
            self.marks,
            self.deadlines,
        ) = Default::default();
        self.purge();
    }

    /// Ends a recovery: whatever is live and not parked is ready.
    pub fn make_live_ready(&mut self) {
        self.marks = self.marks.of(&self.live);
        self.marks.change(SequenceSet::shrink);
        self.ready = self.live.without(&self.marks.parked);
        self.ready_count = self.ready.len();
        self.paged_below = self.next_sequence;
        self.forget_bodies(0);
    }

    pub fn add_paging(&self, paging: &mut Paging) {
        let filed_below = self.index.filed_below();
        let mut filed = self.ready.count_in(0..filed_below);
        let mut unfiled = self.ready_count - filed;
        for slot in (self.cache.slots().iter()).filter(|slot| slot.state == State::Ready) {
            let is_filed = slot.entry.sequence < filed_below;
            match (slot.payload.is_some(), is_filed) {
                (true, _) => paging.alpha += 1,
                (false, true) => paging.gamma += 1,
                (false, false) => continue,
            }
            *(if is_filed { &mut filed } else { &mut unfiled }) -= 1;
        }
        paging.beta += unfiled;
        paging.delta += filed;
    }
}
