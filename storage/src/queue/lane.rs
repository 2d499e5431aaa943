//! One lane of a queue: which messages it has, and which of them are in memory.
//!
//! A message is *ready* or *taken* until it is removed. A message in the log is *live* until its
//! removal is logged too, and has a claim on its file until that is *released*. Removing a message
//! that has a slot releases it at once. A purge knows only sequence numbers, so it leaves them
//! *unreleased*, and a background job looks them up.

use super::arena::Arena;
use super::cache::{Cache, State};
use crate::index::page::Entry;
use crate::index::{Held, Index};
use crate::log::control::LaneState;
use crate::sequence_set::SequenceSet;
use crate::{LaneId, Paging};
use std::borrow::Cow;
use std::ops::Range;

/// What a caller asked for and did not find in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The entries of the first ready messages.
    Entries,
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
    /// The size of the ready and taken bodies.
    pub body_bytes: u64,
    ready: SequenceSet,
    ready_count: u64,
    pub live: SequenceSet,
    pub unreleased: SequenceSet,
    /// Removed, but still in `live` because the log has not been told.
    removed: Vec<Range<u64>>,
    pub index: Index,
    /// Transient messages from here on are in memory only.
    pub paged_below: u64,

    pub cache: Cache,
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
            index: Index::default(),
            paged_below: 0,
            cache: Cache::default(),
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
    pub fn ready_body_bytes(&self) -> u64 {
        (self.body_bytes).saturating_sub(self.cache.totals().taken_body_bytes)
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
        }
    }

    /// Adds the newest message.
    #[inline]
    pub fn enqueue(&mut self, entry: &Entry, page_entries_max: u32) {
        self.make_ready(entry.sequence);
        self.body_bytes += u64::from(entry.body_bytes);
        if entry.is_logged() {
            self.note_logged(entry, page_entries_max);
        }
    }

    #[inline]
    pub fn note_logged(&mut self, entry: &Entry, page_entries_max: u32) {
        self.live.insert(entry.sequence);
        self.index.push(entry, page_entries_max);
        self.paged_below = entry.sequence + 1;
    }

    #[inline]
    pub fn make_ready(&mut self, sequence: u64) {
        self.ready.insert(sequence);
        self.ready_count += 1;
    }

    #[inline]
    pub fn make_unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
        self.ready_count -= 1;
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
        self.forget_body(entry.body_bytes);
        if entry.is_logged() {
            self.note_removed(sequence);
        }
        Some(entry)
    }

    /// Removes a ready message that neither the index nor the log knows any more.
    pub fn remove_lost(&mut self, sequence: u64) {
        self.make_unready(sequence);
        self.forget_body(0);
        self.note_removed(sequence);
    }

    #[inline]
    fn forget_body(&mut self, body_bytes: u32) {
        // Damage can hide the size of a lost message. The count is exact again once it is zero.
        self.body_bytes = match self.ready_count + self.cache.totals().taken {
            0 => 0,
            _ => self.body_bytes.saturating_sub(body_bytes.into()),
        };
    }

    #[inline]
    fn note_removed(&mut self, sequence: u64) {
        match self.removed.last_mut() {
            Some(last) if last.end == sequence => last.end += 1,
            _ => self.removed.push(sequence..sequence + 1),
        }
    }

    /// Takes the removals since the last call out of `live`, and shows them to `log` in order.
    pub fn settle_removals(&mut self, log: impl FnOnce(&[Range<u64>], u64)) {
        if self.removed.is_empty() {
            return;
        }
        self.removed.sort_unstable_by_key(|range| range.start);
        self.removed.dedup_by(|next, kept| {
            let touches = kept.end == next.start;
            kept.end = if touches { next.end } else { kept.end };
            touches
        });
        log(&self.removed, self.body_bytes);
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

    /// Removes the ready messages, and returns how many there were.
    pub fn purge(&mut self) -> u64 {
        let ready = std::mem::take(&mut self.ready);
        self.retire(&ready);
        for at in 0..self.cache.slots().len() {
            if self.cache.slots()[at].state == State::Ready {
                self.cache.update(at, |slot| slot.clear());
            }
        }
        self.cache.shrink();
        self.body_bytes = self.cache.totals().taken_body_bytes;
        std::mem::take(&mut self.ready_count)
    }

    /// Removes every message, taken ones too.
    pub fn clear(&mut self) {
        self.settle_removals(|_, _| {});
        self.unreleased.insert_all(&std::mem::take(&mut self.live));
        (self.cache, self.arena) = Default::default();
        self.purge();
    }

    /// Ends a recovery: whatever is live is ready.
    pub fn make_live_ready(&mut self) {
        self.ready = self.live.clone();
        self.ready_count = self.live.len();
        self.paged_below = self.next_sequence;
        self.forget_body(0);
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
