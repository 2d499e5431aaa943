//! Acks, rejects and requeues.

use super::{ChannelId, Held, Mode};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::queue::Reason;

/// What a client decides about a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is done with.
    Acknowledge,
    /// It goes back to its place in the queue.
    Requeue,
    /// It is dead-lettered, or else dropped.
    Reject,
}

impl Broker {
    /// Settles the delivery `tag`, and with `multiple` all before it. Tag 0 with `multiple` means
    /// every delivery.
    #[inline]
    pub fn settle(
        &mut self,
        id: ChannelId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result<(), BrokerError> {
        let unacked = &mut self.channels[id].unacked;
        if !multiple && let Some(held) = unacked.remove(tag) {
            self.settle_or_defer(id, tag, held, outcome);
        } else if multiple && (tag == 0 || unacked.contains(tag)) {
            let tag_max = if tag == 0 { u64::MAX } else { tag };
            while let Some((tag, held)) = self.channels[id].unacked.remove_oldest(tag_max) {
                self.settle_or_defer(id, tag, held, outcome);
            }
        } else {
            refuse!(PreconditionFailed, "unknown delivery tag {tag}");
        }
        Ok(())
    }

    /// Requeues every unsettled delivery at once, in a transaction too.
    pub fn recover(&mut self, id: ChannelId) {
        while let Some((_, held)) = self.channels[id].unacked.remove_oldest(u64::MAX) {
            self.settle_now(id, held, Outcome::Requeue);
        }
    }

    #[inline]
    fn settle_or_defer(&mut self, id: ChannelId, tag: u64, held: Held, outcome: Outcome) {
        match &mut self.channels[id].mode {
            Mode::Transactional(transaction) => transaction.settlements.push((tag, held, outcome)),
            _ => self.settle_now(id, held, outcome),
        }
    }

    #[inline]
    pub(super) fn settle_now(&mut self, id: ChannelId, held: Held, outcome: Outcome) {
        if let Some(queue) = self.queues.get_mut(held.queue) {
            match outcome {
                Outcome::Acknowledge => {
                    self.store.remove(queue.id, held.message);
                    queue.counters.acknowledged += 1;
                    self.channels[id].counters.acknowledged += 1;
                    self.statistics.note_change(held.queue, &mut queue.is_stale);
                }
                Outcome::Requeue => {
                    queue.returning.push_back(held.message);
                    self.schedule.touch(held.queue, &mut queue.slot);
                }
                Outcome::Reject => self.condemn(held.queue, held.message, Reason::Rejected),
            }
        }
        self.release_prefetch(id, held);
    }

    #[inline]
    pub(super) fn release_prefetch(&mut self, id: ChannelId, held: Held) {
        if let Some(consumer) = held.consumer {
            self.channels[id].shared_prefetch.outstanding -= 1;
            self.resume_channel(id);
            self.credit_consumer(consumer);
        }
    }
}
