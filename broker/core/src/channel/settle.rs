//! Acks, rejects and requeues.

use super::{ChannelId, Held, Mode};
use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::error::{BrokerError, refuse};
use crate::queue::{Reason, Return};

/// One ack removes this many messages at once, which no prefetch limit exceeds. The pump does the
/// rest in steps.
const REMOVALS_MAX: u64 = 1 << 16;

/// What a client decides about a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is done with.
    Acknowledge,
    /// It goes back to its place in the queue.
    Requeue,
    /// The same, and the attempt counts as failed where a queue delays only those.
    RequeueFailed,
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
            self.settle_or_defer(id, held, outcome, false);
        } else if multiple && (tag == 0 || unacked.contains(tag)) {
            let (tag_max, mut count) = (if tag == 0 { u64::MAX } else { tag }, 0);
            while let Some(held) = self.channels[id].unacked.remove_oldest(tag_max) {
                count += held.messages.len();
                self.settle_or_defer(id, held, outcome, count > REMOVALS_MAX);
            }
        } else {
            refuse!(PreconditionFailed, "unknown delivery tag {tag}");
        }
        Ok(())
    }

    /// Whether the pump is still carrying out an ack or a purge of the connection's, so that a sync
    /// would not cover it. If so, the connection will be woken, and should then ask again.
    pub fn is_acknowledging(&mut self, id: ConnectionId) -> bool {
        let queues = &mut self.connections[id].acknowledging;
        queues.retain(|&key| (self.queues.get(key)).is_some_and(|it| !it.acknowledged.is_empty()));
        if let Some(&key) = queues.iter().next() {
            self.queues[key].add_fetcher(id);
        }
        !queues.is_empty()
    }

    /// Requeues every unsettled delivery at once, in a transaction too.
    pub fn recover(&mut self, id: ChannelId) {
        self.settle_all(id, Outcome::Requeue);
    }

    pub(super) fn settle_all(&mut self, id: ChannelId, outcome: Outcome) {
        while let Some(held) = self.channels[id].unacked.remove_oldest(u64::MAX) {
            self.settle_now(id, held, outcome, true);
        }
    }

    #[inline]
    fn settle_or_defer(&mut self, id: ChannelId, held: Held, outcome: Outcome, is_bulk: bool) {
        match &mut self.channels[id].mode {
            Mode::Transactional(transaction) => transaction.add_settlement(held, outcome),
            _ => self.settle_now(id, held, outcome, is_bulk),
        }
    }

    /// With `is_bulk` the messages are only listed, and the queue deals with them in steps.
    #[inline]
    pub(super) fn settle_now(
        &mut self,
        id: ChannelId,
        held: Held,
        outcome: Outcome,
        is_bulk: bool,
    ) {
        let (key, mut messages) = (held.source.queue, held.messages);
        if let Some(queue) = self.queues.get_mut(key) {
            if outcome == Outcome::Acknowledge {
                queue.counters.acknowledged += messages.len();
                self.channels[id].counters.acknowledged += messages.len();
                self.statistics.note_change(key, &mut queue.is_stale);
                let breakdown = &mut self.statistics.breakdown;
                breakdown.count_delivery(key, id, |flow| flow.acknowledged += messages.len());
            }
            match outcome {
                Outcome::Acknowledge if is_bulk => {
                    queue.acknowledged.push(messages, ());
                    let connection = self.channels[id].session.connection;
                    self.connections[connection].acknowledging.insert(key);
                }
                Outcome::Acknowledge => {
                    while let Some(message) = messages.pop() {
                        self.store.remove(queue.id, message);
                    }
                }
                Outcome::Requeue => queue.returning.push(messages, Return::Released),
                Outcome::RequeueFailed => queue.returning.push(messages, Return::Failed),
                Outcome::Reject if is_bulk => queue.condemn_later(messages, Reason::Rejected),
                Outcome::Reject => {
                    while let Some(message) = messages.pop() {
                        queue.condemn(&mut self.store, message, Reason::Rejected);
                    }
                }
            }
            if is_bulk || outcome != Outcome::Acknowledge {
                self.schedule.touch(key, &mut queue.slot);
            }
        }
        self.release_prefetch(id, held);
    }

    #[inline]
    pub(super) fn release_prefetch(&mut self, id: ChannelId, held: Held) {
        if let Some(consumer) = held.source.consumer {
            let count = held.messages.len();
            self.channels[id].shared_prefetch.outstanding -= count;
            self.resume_channel(id);
            self.credit_consumer(consumer, count);
        }
    }
}
