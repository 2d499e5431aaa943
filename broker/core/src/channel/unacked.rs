//! A channel's unsettled deliveries, in the order of their tags.
//!
//! They are kept in runs of up to 64, so five million take a few megabytes, and settling them all
//! takes as many steps as there are runs.

use std::collections::VecDeque;

use warren_storage::MessageId;

use super::Deadline;
use crate::queue::{ConsumerId, QueueKey};
use crate::span::Span;

/// An empty deque keeps room for this many runs, so that steady flow does not allocate.
const IDLE_CAPACITY_MAX: usize = 64;

/// Where a delivery came from, and when it must be settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub queue: QueueKey,
    /// `None` if the client fetched it.
    pub consumer: Option<ConsumerId>,
    pub deadline: Deadline,
}

/// A run of deliveries that the client has yet to settle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    pub source: Source,
    /// The message in place `n` has the tag `base_tag + n`.
    pub messages: Span,
    base_tag: u64,
}

impl Held {
    pub fn first_tag(&self) -> u64 {
        self.base_tag + self.messages.first_place()
    }

    /// Splits off the deliveries up to `tag_max`, if there are any.
    #[inline]
    fn take_through(&mut self, tag_max: u64) -> Option<Self> {
        let last_place = tag_max.checked_sub(self.base_tag)?.min(Span::PLACES - 1);
        self.take(u64::MAX >> (Span::PLACES - 1 - last_place))
    }

    /// Each delivery by itself, in order.
    pub fn singles(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || self.take_through(self.first_tag()))
    }

    #[inline]
    fn take(&mut self, mask: u64) -> Option<Self> {
        let messages = self.messages.take(mask);
        (!messages.is_empty()).then_some(Self { messages, ..*self })
    }
}

/// Settling out of order leaves empty runs. They are swept out when they are the majority, so one
/// delivery held for ever does not keep a run for each that came after it.
#[derive(Default)]
pub(crate) struct Unacked {
    /// The first run is never empty.
    runs: VecDeque<Held>,
    empty_runs: usize,
    /// Only the newest run may grow, or a rollback could bring one back into the middle of another.
    newest_base_tag: u64,
    length: u64,
}

impl Unacked {
    pub fn len(&self) -> usize {
        self.length as usize
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    pub fn push(&mut self, tag: u64, message: MessageId, source: Source) {
        self.length += 1;
        if let Some(last) = self.runs.back_mut()
            && last.base_tag == self.newest_base_tag
            && last.source == source
            && !last.messages.is_empty()
            && last.messages.add(tag - last.base_tag, message)
        {
            return;
        }
        self.newest_base_tag = tag;
        self.runs.push_back(Held {
            source,
            messages: Span::of(message),
            base_tag: tag,
        });
    }

    pub fn contains(&self, tag: u64) -> bool {
        self.position(tag).is_some()
    }

    #[inline]
    pub fn remove(&mut self, tag: u64) -> Option<Held> {
        let at = self.position(tag)?;
        let run = &mut self.runs[at];
        let taken = run.take(1 << (tag - run.base_tag))?;
        self.note_taken(at, &taken);
        Some(taken)
    }

    /// Removes what the oldest run has up to `tag_max`.
    #[inline]
    pub fn remove_oldest(&mut self, tag_max: u64) -> Option<Held> {
        let taken = self.runs.front_mut()?.take_through(tag_max)?;
        self.note_taken(0, &taken);
        Some(taken)
    }

    /// Puts back deliveries that were removed.
    pub fn restore(&mut self, parts: impl ExactSizeIterator<Item = Held>) {
        if parts.len() == 0 {
            return;
        }
        self.sweep();
        let mut runs = Vec::from(std::mem::take(&mut self.runs));
        runs.extend(parts.inspect(|part| self.length += part.messages.len()));
        runs.sort_by_key(|run| run.base_tag);
        runs.dedup_by(|part, run| {
            let is_same_run = part.base_tag == run.base_tag;
            if is_same_run {
                run.messages.rejoin(part.messages);
            }
            is_same_run
        });
        self.runs = runs.into();
    }

    /// The source of the delivery that must be settled first.
    pub fn most_urgent(&self) -> Option<Source> {
        let runs = self.runs.iter().filter(|run| !run.messages.is_empty());
        runs.map(|run| run.source)
            .min_by_key(|source| source.deadline)
    }

    #[inline]
    fn note_taken(&mut self, at: usize, taken: &Held) {
        self.length -= taken.messages.len();
        if !self.runs[at].messages.is_empty() {
            return;
        }
        self.empty_runs += 1;
        while self
            .runs
            .pop_front_if(|run| run.messages.is_empty())
            .is_some()
        {
            self.empty_runs -= 1;
        }
        if self.empty_runs * 2 > self.runs.len() {
            self.sweep();
        }
        if self.runs.is_empty() {
            self.runs.shrink_to(IDLE_CAPACITY_MAX);
        }
    }

    fn sweep(&mut self) {
        self.runs.retain(|run| !run.messages.is_empty());
        self.empty_runs = 0;
    }

    #[inline]
    fn position(&self, tag: u64) -> Option<usize> {
        let has_tag = |&at: &usize| {
            let run = self.runs.get(at);
            run.is_some_and(|run| run.messages.has_place(tag.wrapping_sub(run.base_tag)))
        };
        Some(0).filter(has_tag).or_else(|| {
            let after = self.runs.partition_point(|run| run.base_tag <= tag);
            after.checked_sub(1).filter(has_tag)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::iter;

    use super::*;

    const SOURCE: fn() -> Source = || Source {
        queue: QueueKey::default(),
        consumer: None,
        deadline: Deadline::NEVER,
    };

    fn message(lane: u8, sequence: u64) -> MessageId {
        format!("{lane}-{sequence}").parse().unwrap()
    }

    fn deliveries(mut held: Held) -> impl Iterator<Item = (u64, MessageId)> {
        iter::from_fn(move || Some((held.first_tag(), held.messages.pop()?)))
    }

    #[test]
    fn every_third_message_of_a_queue_takes_under_a_byte() {
        let mut unacked = Unacked::default();
        for tag in 1..=64_000 {
            unacked.push(tag, message(1, 3 * tag), SOURCE());
        }
        assert!(unacked.runs.len() * size_of::<Held>() < 64_000);
    }

    #[test]
    fn each_tag_gives_back_its_own_message_whatever_the_order_of_acks_and_rollbacks() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut unacked, mut model) = (Unacked::default(), BTreeMap::new());
            let (mut uncommitted, mut last_tag, mut sequence) = (Vec::new(), 0, 0);
            for _ in 0..400 {
                let tag = last_tag - random.u64(0..=last_tag.min(80));
                let (taken, expected): (Vec<_>, Vec<_>) = match random.u8(0..40) {
                    0 => {
                        model.extend(uncommitted.iter().copied().flat_map(deliveries));
                        unacked.restore(uncommitted.drain(..));
                        continue;
                    }
                    1 => (
                        iter::from_fn(|| unacked.remove_oldest(tag)).collect(),
                        model.extract_if(..=tag, |_, _| true).collect(),
                    ),
                    2..16 => (
                        Vec::from_iter(unacked.remove(tag)),
                        Vec::from_iter(model.remove_entry(&tag)),
                    ),
                    choice => {
                        last_tag += 1 + u64::from(choice == 16);
                        sequence = if choice == 17 {
                            random.u64(0..100)
                        } else {
                            sequence + 1 + seed % 3
                        };
                        let message = message((choice == 18).into(), sequence);
                        unacked.push(last_tag, message, SOURCE());
                        model.insert(last_tag, message);
                        continue;
                    }
                };
                let found: Vec<_> = taken.iter().copied().flat_map(deliveries).collect();
                assert_eq!(
                    (found, unacked.length),
                    (expected, model.len() as u64),
                    "seed {seed}"
                );
                uncommitted.extend(taken.into_iter().filter(|_| random.bool()));
            }
        }
    }
}
