//! The messages of a lane that are in memory, in order of sequence.
//!
//! Every change goes through [`Cache::update`], which keeps the totals right.

use crate::index::page::Entry;
use bytes::Bytes;
use std::collections::VecDeque;

/// What a ready message costs in memory, apart from its payload.
pub const SLOT_BYTES: u64 = size_of::<Slot>() as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// A taken message keeps its slot until it is removed or requeued.
    Taken,
    /// Removed or evicted, and waiting to be tidied away.
    Gone,
}

#[derive(Debug)]
pub struct Slot {
    pub entry: Entry,
    pub payload: Option<Bytes>,
    pub state: State,
}

impl Slot {
    #[inline]
    pub fn clear(&mut self) {
        (self.state, self.payload) = (State::Gone, None);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// What eviction could free: payloads, and the slots of ready messages.
    pub bytes: u64,
    pub ready_payloads: u64,
    pub taken: u64,
    pub taken_body_bytes: u64,
    gone: u64,
}

impl Totals {
    #[inline]
    fn count(&mut self, slot: &Slot, change: impl Fn(u64, u64) -> u64) {
        let add = |total: &mut u64, amount: u64| *total = change(*total, amount);
        add(
            &mut self.bytes,
            slot.payload.as_ref().map_or(0, Bytes::len) as u64,
        );
        match slot.state {
            State::Ready => {
                add(&mut self.bytes, SLOT_BYTES);
                add(&mut self.ready_payloads, slot.payload.is_some().into());
            }
            State::Taken => {
                add(&mut self.taken, 1);
                add(&mut self.taken_body_bytes, slot.entry.body_bytes.into());
            }
            State::Gone => add(&mut self.gone, 1),
        }
    }
}

#[derive(Default)]
pub struct Cache {
    slots: VecDeque<Slot>,
    totals: Totals,
}

impl Cache {
    #[inline]
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    #[inline]
    pub fn slots(&self) -> &VecDeque<Slot> {
        &self.slots
    }

    /// The place of the first slot from `sequence` on.
    #[inline]
    pub fn position_from(&self, sequence: u64) -> usize {
        let (Some(front), Some(back)) = (self.slots.front(), self.slots.back()) else {
            return 0;
        };
        // Slots are nearly always consecutive, counted from one end or the other.
        let is_at = |at: usize| {
            self.slots
                .get(at)
                .is_some_and(|slot| slot.entry.sequence == sequence)
        };
        let from_front = sequence.wrapping_sub(front.entry.sequence) as usize;
        if is_at(from_front) {
            return from_front;
        }
        let before_back = back.entry.sequence.wrapping_sub(sequence) as usize;
        let from_back = (self.slots.len() - 1).wrapping_sub(before_back);
        if is_at(from_back) {
            return from_back;
        }
        self.slots
            .partition_point(|slot| slot.entry.sequence < sequence)
    }

    #[inline]
    pub fn find(&self, sequence: u64) -> Option<(usize, &Slot)> {
        let at = self.position_from(sequence);
        let slot = self.slots.get(at)?;
        (slot.entry.sequence == sequence && slot.state != State::Gone).then_some((at, slot))
    }

    /// Changes a slot. Positions stay valid until [`Cache::tidy`].
    #[inline]
    pub fn update<T>(&mut self, at: usize, change: impl FnOnce(&mut Slot) -> T) -> T {
        let slot = &mut self.slots[at];
        self.totals.count(slot, u64::wrapping_sub);
        let result = change(slot);
        self.totals.count(slot, u64::wrapping_add);
        result
    }

    /// Adds the newest message.
    #[inline]
    pub fn push(&mut self, entry: Entry, payload: Option<Bytes>) {
        let state = State::Ready;
        self.push_slot(Slot {
            entry,
            payload,
            state,
        });
    }

    #[inline]
    fn push_slot(&mut self, slot: Slot) {
        self.totals.count(&slot, u64::wrapping_add);
        self.slots.push_back(slot);
    }

    /// Adds messages, given in order, unless they have slots.
    pub fn merge(&mut self, entries: impl Iterator<Item = (Entry, State)>) {
        let mut new = entries
            .map(|(entry, state)| Slot {
                entry,
                payload: None,
                state,
            })
            .peekable();
        let Some(first) = new.peek() else {
            return;
        };
        for old in self
            .slots
            .split_off(self.position_from(first.entry.sequence))
        {
            self.totals.count(&old, u64::wrapping_sub);
            if old.state == State::Gone {
                continue;
            }
            while let Some(slot) = new.next_if(|slot| slot.entry.sequence <= old.entry.sequence) {
                if slot.entry.sequence < old.entry.sequence {
                    self.push_slot(slot);
                }
            }
            self.push_slot(old);
        }
        new.for_each(|slot| self.push_slot(slot));
    }

    /// Drops gone slots: at once from the front, and elsewhere when they are the majority.
    #[inline]
    pub fn tidy(&mut self) {
        while (self.slots.pop_front_if(|slot| slot.state == State::Gone)).is_some() {
            self.totals.gone -= 1;
        }
        if self.totals.gone > 32 + self.slots.len() as u64 / 2 {
            self.drop_gone();
        }
    }

    #[cold]
    fn drop_gone(&mut self) {
        self.slots.retain(|slot| slot.state != State::Gone);
        self.totals.gone = 0;
    }

    /// Gives back the memory of a busier time.
    pub fn shrink(&mut self) {
        if self.totals.gone > self.slots.len() as u64 / 8 {
            self.drop_gone();
        }
        if self.slots.capacity() > 2 * self.slots.len() {
            self.slots.shrink_to_fit();
        }
    }
}
