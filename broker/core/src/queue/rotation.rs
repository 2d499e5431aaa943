//! Whose turn it is to get a message.

use std::collections::VecDeque;

use super::ConsumerId;

/// Consumers take turns within the highest priority that has any.
#[derive(Default)]
pub(super) struct Rotation {
    /// Lowest priority first. No level is empty.
    levels: Vec<(i64, VecDeque<ConsumerId>)>,
    /// The last level to empty, kept because a consumer at its prefetch leaves and joins often.
    spare: VecDeque<ConsumerId>,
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

    pub fn leave(&mut self, priority: i64, consumer: ConsumerId) {
        let Ok(at) = self.position(priority) else {
            return;
        };
        let level = &mut self.levels[at].1;
        if let Some(place) = level.iter().position(|&member| member == consumer) {
            level.remove(place);
        }
        if level.is_empty() {
            self.spare = self.levels.remove(at).1;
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
