//! Queues and consumers, as operators see them.

use warren_routing::Table;
use warren_storage::{Paging, Store};

use super::consumers::Standing;
use super::{ConsumerId, Queue, QueueCounters, QueueKey};
use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;
use crate::definitions::QueueDefinition;
use crate::error::BrokerError;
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

    /// Where its ready messages are.
    pub fn paging(self) -> Paging {
        self.broker.store.paging(self.queue.id)
    }

    /// The memory that its cached messages take.
    pub fn cached_bytes(self) -> u64 {
        self.broker.store.cached_bytes(self.queue.id)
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
    /// The queues in the vhosts that the operator sees, or in one of them.
    pub fn queues_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<QueueKey>, BrokerError> {
        let vhosts = self.vhosts_in(self.scope(operator, vhost)?);
        Ok(vhosts.flat_map(|it| it.queues.values()).copied().collect())
    }

    /// Finds a queue, and keeps its history from now on.
    pub fn find_queue(
        &mut self,
        operator: &Operator,
        vhost: &str,
        name: &str,
    ) -> Result<QueueKey, BrokerError> {
        let key = self.definitions.vhosts[self.visible_vhost(operator, vhost)?].queue(name)?;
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
