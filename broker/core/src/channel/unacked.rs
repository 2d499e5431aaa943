//! A channel's unsettled deliveries, in the order of their tags.

use std::collections::VecDeque;

use warren_storage::MessageId;

use crate::queue::{ConsumerId, QueueKey};

/// An empty deque keeps room for this many, so that steady flow does not allocate.
const IDLE_CAPACITY_MAX: usize = 1024;

/// A delivery that the client has yet to settle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    pub queue: QueueKey,
    pub message: MessageId,
    /// `None` if the client fetched it.
    pub consumer: Option<ConsumerId>,
}

/// Settling out of order leaves holes. They are swept out when they are the majority, so one
/// delivery held for ever does not keep a slot for each that came after it.
#[derive(Default)]
pub(crate) struct Unacked {
    /// The first slot is never a hole.
    slots: VecDeque<(u64, Option<Held>)>,
    holes: usize,
}

impl Unacked {
    pub fn len(&self) -> usize {
        self.slots.len() - self.holes
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub fn push(&mut self, tag: u64, held: Held) {
        self.slots.push_back((tag, Some(held)));
    }

    pub fn contains(&self, tag: u64) -> bool {
        self.position(tag)
            .is_some_and(|at| self.slots[at].1.is_some())
    }

    #[inline]
    pub fn remove(&mut self, tag: u64) -> Option<Held> {
        let at = self.position(tag)?;
        let held = self.slots[at].1.take()?;
        self.holes += 1;
        while self.slots.pop_front_if(|slot| slot.1.is_none()).is_some() {
            self.holes -= 1;
        }
        if self.holes * 2 > self.slots.len() {
            self.sweep();
        }
        if self.slots.is_empty() {
            self.slots.shrink_to(IDLE_CAPACITY_MAX);
        }
        Some(held)
    }

    /// Removes the oldest delivery, unless its tag is above `tag_max`.
    #[inline]
    pub fn remove_oldest(&mut self, tag_max: u64) -> Option<(u64, Held)> {
        let tag = self.slots.front().filter(|slot| slot.0 <= tag_max)?.0;
        Some((tag, self.remove(tag)?))
    }

    /// Puts back deliveries that were removed.
    pub fn restore(&mut self, deliveries: impl ExactSizeIterator<Item = (u64, Held)>) {
        if deliveries.len() > 0 {
            self.sweep();
            self.slots
                .extend(deliveries.map(|(tag, held)| (tag, Some(held))));
            self.slots.make_contiguous().sort_by_key(|slot| slot.0);
        }
    }

    fn sweep(&mut self) {
        self.slots.retain(|slot| slot.1.is_some());
        self.holes = 0;
    }

    #[inline]
    fn position(&self, tag: u64) -> Option<usize> {
        // Tags are consecutive unless holes were swept or some deliveries needed no ack.
        let guess = usize::try_from(tag.checked_sub(self.slots.front()?.0)?).ok()?;
        if self.slots.get(guess).is_some_and(|slot| slot.0 == tag) {
            return Some(guess);
        }
        self.slots.binary_search_by_key(&tag, |slot| slot.0).ok()
    }
}
