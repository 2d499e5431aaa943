//! Queues and consumers, as operators see them.

use std::task::Poll;

use warren_routing::Table;
use warren_storage::{Fetch, Paging, Portion, Store};

use super::consumers::Standing;
use super::{ConsumerId, Queue, QueueCounters, QueueKey};
use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;
use crate::definitions::QueueDefinition;
use crate::error::BrokerError;
use crate::message::{Payload, Property};
use crate::operator::Operator;
use crate::policy::AppliedPolicies;
use crate::statistics::{Backlog, Flow, Traffic, Trend};

/// A queue at one moment. What takes time to work out is a method.
#[derive(Clone, Copy)]
pub struct QueueView<'a> {
    broker: &'a Broker,
    queue: &'a Queue,
    /// How it was declared.
    pub definition: &'a QueueDefinition,
    /// The policies in force on it.
    pub policies: &'a AppliedPolicies,
    /// Its totals.
    pub counters: &'a QueueCounters,
}

impl<'a> QueueView<'a> {
    /// What it holds, and what has passed through it.
    pub fn traffic(self) -> Trend<'a, Traffic> {
        let current = self.queue.traffic(&self.broker.store);
        self.broker.statistics.trend(current, &self.queue.tally)
    }

    /// The same, which may lack what the queue has yet to be tended for. For one at rest this is
    /// much quicker, because it does not ask the store.
    pub fn traffic_when_tended(self) -> Trend<'a, Traffic> {
        match self.queue.is_stale {
            true => self.traffic(),
            false => self.broker.statistics.accounted(&self.queue.tally),
        }
    }

    /// Where its ready messages are.
    pub fn paging(self) -> Paging {
        self.broker.store.paging(self.queue.id)
    }

    /// The memory that its cached messages take.
    pub fn cached_bytes(self) -> u64 {
        self.broker.store.cached_bytes(self.queue.id)
    }

    /// Its messages that would survive a restart.
    pub fn persistent(self) -> Portion {
        self.broker.store.durable_portion(self.queue.id)
    }

    /// Its ready and its unacknowledged messages whose bodies are in memory.
    pub fn resident(self) -> [Portion; 2] {
        self.broker.store.cached_portions(self.queue.id)
    }

    /// The share of the last few seconds in which a consumer could take a message at once.
    pub fn consumer_capacity(self) -> f32 {
        match self.queue.consumers.is_empty() {
            true => 0.0,
            false => self.queue.capacity.share(self.broker.clock.monotonic),
        }
    }

    /// Its consumers, in the order in which they subscribed.
    pub fn consumers(self) -> impl ExactSizeIterator<Item = ConsumerId> + 'a {
        self.queue.consumers.values().copied()
    }

    /// The connection that it belongs to, if it is exclusive.
    pub fn owner(self) -> Option<ConnectionId> {
        self.queue.owner
    }
}

/// A consumer at one moment.
#[derive(Clone, Copy)]
pub struct ConsumerView<'a> {
    /// Its name within its channel.
    pub tag: &'a str,
    /// Its channel.
    pub channel: ChannelId,
    /// Its queue.
    pub queue: &'a QueueDefinition,
    /// Its optional arguments.
    pub arguments: &'a Table,
    /// Whether each message is settled as it is sent.
    pub auto_ack: bool,
    /// Whether the queue may have no other consumer.
    pub exclusive: bool,
    /// The most unsettled deliveries that it may have, or 0.
    pub prefetch: u16,
    /// How long it may leave a delivery unsettled.
    pub timeout_ms: Option<u64>,
    /// `None` unless the queue has a single active consumer, and then whether this is the one.
    pub is_the_active_one: Option<bool>,
}

impl Queue {
    pub(crate) fn traffic(&self, store: &Store) -> Traffic {
        let (depth, returning) = (store.depth(self.id), self.returning.len());
        Traffic {
            backlog: Backlog {
                ready: depth.ready + returning,
                unacknowledged: depth
                    .taken
                    .saturating_sub(returning + self.acknowledged.len()),
                parked: depth.parked,
                ready_bytes: depth.ready_body_bytes,
                unacknowledged_bytes: depth.taken_body_bytes,
            },
            flow: Flow {
                published: self.counters.published,
                deliveries: self.counters.deliveries,
                acknowledged: self.counters.acknowledged,
                ..Flow::default()
            },
        }
    }
}

impl Broker {
    /// Finds a queue, and keeps its history from now on.
    pub fn find_queue(
        &mut self,
        operator: &Operator,
        vhost: &str,
        name: &str,
    ) -> Result<QueueKey, BrokerError> {
        let key = self.definitions.vhosts[self.open_vhost(operator, vhost)?].queue(name)?;
        self.statistics.keep_history(&mut self.queues[key].tally);
        Ok(key)
    }

    /// A queue, unless it has been deleted.
    pub fn queue_view(&self, key: QueueKey) -> Option<QueueView<'_>> {
        let queue = self.queues.get(key)?;
        Some(QueueView {
            broker: self,
            queue,
            definition: &queue.definition,
            policies: &queue.policies,
            counters: &queue.counters,
        })
    }

    /// How long a queue's oldest ready message has been in it.
    pub fn oldest_message_age_ms(&mut self, key: QueueKey) -> Option<u64> {
        let enqueued_ms = self.store.oldest_enqueued_ms(self.queues.get(key)?.id)?;
        Some(self.clock.wall_ms.saturating_sub(enqueued_ms))
    }

    /// The `timestamp` property of the message that a queue would deliver next. It is pending while
    /// that is read from the disk: ask again.
    pub fn head_timestamp(&mut self, key: QueueKey) -> Poll<Option<u64>> {
        let Some(id) = self.queues.get(key).map(|queue| queue.id) else {
            return Poll::Ready(None);
        };
        let fetched = match self.store.head(id) {
            Fetch::Ready(head) => self.store.read(id, head.id),
            Fetch::Loading => Fetch::Loading,
            Fetch::Empty => Fetch::Empty,
        };
        match fetched {
            Fetch::Ready(message) => Poll::Ready(Payload::stored(&message).parse().and_then(
                |(_, properties)| {
                    let bytes = properties.get(Property::Timestamp)?.first_chunk()?;
                    Some(u64::from_be_bytes(*bytes))
                },
            )),
            Fetch::Empty => Poll::Ready(None),
            Fetch::Loading => {
                self.pump_bell.ring();
                Poll::Pending
            }
        }
    }

    /// A consumer, unless it has ended.
    pub fn consumer_view(&self, id: ConsumerId) -> Option<ConsumerView<'_>> {
        let consumer = self.consumers.get(id)?;
        let queue = &self.queues[consumer.queue];
        let is_active = consumer.standing != Standing::Standby;
        Some(ConsumerView {
            tag: &consumer.tag,
            channel: consumer.channel,
            queue: &queue.definition,
            arguments: &consumer.arguments,
            auto_ack: consumer.auto_ack,
            exclusive: consumer.exclusive,
            prefetch: consumer.prefetch.limit,
            timeout_ms: (consumer.timeout_ms)
                .or(queue.settings.consumer_timeout_ms)
                .or(self.timeouts.default_ms),
            is_the_active_one: queue.settings.single_active_consumer.then_some(is_active),
        })
    }
}
