//! Whose turn it is to get a message.
//!
//! Finding a consumer in these lists takes time in proportion to their length, and a connection may
//! end a great many at once. So one that has ended stays listed until its turn comes, or until the
//! ended are the majority and are swept out together.

use std::collections::VecDeque;

use slotmap::SlotMap;

use super::{Consumer, ConsumerId};

pub(super) type Consumers = SlotMap<ConsumerId, Consumer>;

/// Consumers take turns within the highest priority that has any.
#[derive(Default)]
pub(super) struct Rotation {
    /// Lowest priority first. No level is empty.
    levels: Vec<(i64, VecDeque<ConsumerId>)>,
    /// The last level to empty, kept because a consumer at its prefetch leaves and joins often.
    spare: VecDeque<ConsumerId>,
    ended_count: usize,
}

impl Rotation {
    pub fn join(&mut self, priority: i64, consumer: ConsumerId) {
        let at = self.position(priority).unwrap_or_else(|at| {
            self.levels
                .insert(at, (priority, std::mem::take(&mut self.spare)));
            at
        });
        self.levels[at].1.push_back(consumer);
    }

    /// Takes out the consumer whose turn it is.
    pub fn leave(&mut self) {
        if let Some((_, level)) = self.levels.last_mut() {
            level.pop_front();
        }
        if let Some((_, level)) = self.levels.pop_if(|(_, level)| level.is_empty()) {
            self.spare = level;
        }
    }

    /// Notes that a consumer has ended, and that `live_count` of the queue's remain.
    pub fn note_end(&mut self, live_count: usize, consumers: &Consumers) {
        self.ended_count += 1;
        if self.ended_count > live_count {
            self.levels.retain_mut(|(_, level)| {
                level.retain(|&id| consumers.contains_key(id));
                !level.is_empty()
            });
            self.ended_count = 0;
        }
    }

    /// The consumer whose turn it is, and whether the next turn would be its own too.
    #[inline]
    pub fn current(&self) -> Option<(ConsumerId, bool)> {
        let (_, level) = self.levels.last()?;
        Some((*level.front()?, level.len() == 1))
    }

    #[inline]
    pub fn advance(&mut self) {
        if let Some((_, level)) = self.levels.last_mut() {
            level.rotate_left(1);
        }
    }

    fn position(&self, priority: i64) -> Result<usize, usize> {
        self.levels.binary_search_by_key(&priority, |level| level.0)
    }
}
