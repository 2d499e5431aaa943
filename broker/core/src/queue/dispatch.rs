//! Handing messages to consumers, and to clients that fetch them one by one.

use warren_access::Access;
use warren_storage::{Fetch, Message, Store};

use super::consumers::Standing;
use super::returns::with_delivery_count;
use super::schedule::Step;
use super::{ConsumerId, Queue, QueueKey, Reason};
use crate::broker::Broker;
use crate::channel::{Channel, ChannelId, Source};
use crate::connection::ConnectionId;
use crate::encoder::{Delivery, Notice};
use crate::error::BrokerError;
use crate::message::Payload;

/// What came of [`Broker::get`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetched {
    /// The channel's encoder has written a message.
    Message,
    /// The queue has none ready.
    Empty,
    /// The answer is not known yet. The connection will be woken, and should then ask again.
    Pending,
}

/// How a consumer's turn ended.
#[derive(PartialEq, Eq)]
enum Served {
    NextConsumer,
    NoMoreMessages,
}

impl Queue {
    /// Has `connection` woken when the queue is next tended.
    pub fn add_fetcher(&mut self, connection: ConnectionId) {
        if !self.fetchers.contains(&connection) {
            self.fetchers.push(connection);
        }
    }

    /// Takes the next message that does not expire before `cutoff_ms`. Gives `Loading` if the step
    /// runs out first. With `auto_ack` the message is removed as well, if it can be delivered.
    #[inline]
    fn take_live(
        &mut self,
        store: &mut Store,
        cutoff_ms: u64,
        auto_ack: bool,
        step: &mut Step,
    ) -> Fetch<Message> {
        while !step.is_spent() {
            // Or a consumer would turn a whole expired backlog into taken messages.
            if self.has_moves_pending()
                && matches!(store.head(self.id), Fetch::Ready(head) if self.expiry_ms(&head) < cutoff_ms)
            {
                break;
            }
            step.spend(1);
            let is_done = |message: &Message| {
                auto_ack
                    && self.expiry_ms(&message.head) >= cutoff_ms
                    && Payload::stored(message).envelope().is_some()
            };
            match store.take_and_remove_if(self.id, is_done) {
                Fetch::Ready(message) if self.expiry_ms(&message.head) < cutoff_ms => {
                    self.condemn(store, message.head.id, Reason::Expired);
                }
                Fetch::Ready(message) if message.head.returns > 0 => {
                    return Fetch::Ready(with_delivery_count(message));
                }
                other => return other,
            }
        }
        Fetch::Loading
    }

    /// Numbers a taken message for `channel`. One in a format from a later version is left taken,
    /// where it harms nobody and comes back at the next start.
    #[inline(always)]
    fn delivery<'a>(
        &mut self,
        channel: &mut Channel,
        message: &'a Message,
        is_fetch: bool,
        auto_ack: bool,
    ) -> Option<Delivery<'a>> {
        let payload = Payload::stored(message);
        let Some(envelope) = payload.envelope() else {
            tracing::error!(queue = ?self.definition.name, "skipping a message in a newer format");
            return None;
        };
        let redelivered = message.head.redelivered;
        (self.counters.deliveries).count(is_fetch, auto_ack, redelivered);
        (channel.counters.deliveries).count(is_fetch, auto_ack, redelivered);
        Some(Delivery {
            tag: channel.next_delivery_tag(),
            redelivered,
            envelope,
            payload,
        })
    }
}

impl Broker {
    /// Sends the channel the next message of a queue, outside any prefetch limit.
    pub fn get(
        &mut self,
        id: ChannelId,
        name: &str,
        auto_ack: bool,
    ) -> Result<Fetched, BrokerError> {
        let key = self.accessible_queue(&self.channels[id].session, Access::Read, name)?;
        let (now_ms, mut step) = (self.clock.wall_ms, Step::new());
        self.expire(key, now_ms, &mut step);
        let (queue, channel) = (&mut self.queues[key], &mut self.channels[id]);
        queue.last_used = self.clock.monotonic;
        while queue.returning.is_empty() {
            let message = match queue.take_live(&mut self.store, now_ms + 1, auto_ack, &mut step) {
                Fetch::Ready(message) => message,
                Fetch::Loading => break,
                Fetch::Empty => {
                    queue.counters.deliveries.fetched_nothing += 1;
                    channel.counters.deliveries.fetched_nothing += 1;
                    self.touch(key);
                    return Ok(Fetched::Empty);
                }
            };
            let Some(delivery) = &queue.delivery(channel, &message, true, auto_ack) else {
                continue;
            };
            self.statistics.breakdown.count_delivery(key, id, |flow| {
                flow.deliveries.count(true, auto_ack, delivery.redelivered);
            });
            if !auto_ack {
                let timeout_ms = queue.settings.consumer_timeout_ms;
                let source = Source {
                    queue: key,
                    consumer: None,
                    deadline: self
                        .timeouts
                        .arm(id, channel, timeout_ms, self.clock.monotonic),
                };
                channel.unacked.push(delivery.tag, message.head.id, source);
            }
            let remaining = self.store.depth(queue.id).ready;
            self.notify(
                id,
                Notice::Fetched {
                    delivery,
                    remaining,
                },
            );
            // The new head may be due sooner than the old one was.
            self.touch(key);
            return Ok(Fetched::Message);
        }
        queue.add_fetcher(channel.session.connection);
        if step.is_spent() {
            self.touch(key);
        }
        Ok(Fetched::Pending)
    }

    pub(super) fn wake_fetchers(&mut self, key: QueueKey) {
        for id in self.queues[key].fetchers.drain(..) {
            if let Some(connection) = self.connections.get(id) {
                connection.bell.ring_anyway();
            }
        }
    }

    pub(super) fn dispatch(&mut self, key: QueueKey, step: &mut Step) {
        while let Some((consumer, is_alone)) = self.queues[key].rotation.current()
            && self.serve(key, consumer, is_alone, step) == Served::NextConsumer
        {}
        let queue = &mut self.queues[key];
        (queue.capacity).note(queue.rotation.current().is_some(), self.clock.monotonic);
    }

    /// Gives a consumer one message, or as many as it can take if it has no rival.
    fn serve(&mut self, key: QueueKey, id: ConsumerId, is_alone: bool, step: &mut Step) -> Served {
        let queue = &mut self.queues[key];
        let Some(consumer) = self.consumers.get_mut(id) else {
            queue.rotation.leave();
            return Served::NextConsumer;
        };
        let channel = &mut self.channels[consumer.channel];
        let connection = &mut self.connections[channel.session.connection];
        let timeout_ms = consumer.timeout_ms.or(queue.settings.consumer_timeout_ms);
        let source = Source {
            queue: key,
            consumer: Some(id),
            deadline: self.timeouts.arm(
                consumer.channel,
                channel,
                timeout_ms,
                self.clock.monotonic,
            ),
        };
        consumer.standing = loop {
            if !consumer.auto_ack && consumer.prefetch.is_full() {
                break Standing::AtPrefetch;
            }
            if !consumer.auto_ack && channel.shared_prefetch.is_full() {
                channel.stalled.push(id);
                break Standing::Stalled;
            }
            if !connection.output.has_room_for_delivery() {
                connection.stalled.push(id);
                break Standing::Stalled;
            }
            let Fetch::Ready(message) =
                queue.take_live(&mut self.store, self.clock.wall_ms, consumer.auto_ack, step)
            else {
                return Served::NoMoreMessages;
            };
            let Some(delivery) = queue.delivery(channel, &message, false, consumer.auto_ack) else {
                continue;
            };
            connection.output.write_delivery(|output| {
                channel.encoder.deliver(output, &consumer.tag, &delivery);
            });
            connection.bell.ring();
            (self.statistics.breakdown).count_delivery(key, consumer.channel, |flow| {
                (flow.deliveries).count(false, consumer.auto_ack, delivery.redelivered);
            });
            if !consumer.auto_ack {
                channel.unacked.push(delivery.tag, message.head.id, source);
                channel.shared_prefetch.outstanding += 1;
                consumer.prefetch.outstanding += 1;
            }
            if !is_alone {
                queue.rotation.advance();
                return Served::NextConsumer;
            }
        };
        queue.rotation.leave();
        Served::NextConsumer
    }
}
