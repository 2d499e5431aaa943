//! Queues. The store holds their messages; this is everything else about them.

mod consumers;
mod dead_letter;
mod death;
mod dispatch;
mod limits;
mod reply;
mod returns;
mod rotation;
mod schedule;
mod settings;
mod stalled;
mod view;

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashSet;
use slotmap::SlotMap;
use warren_storage::{Head, QueueId, Store};

pub(crate) use consumers::Consumer;
pub use consumers::{ConsumerId, Subscription};
use dead_letter::Condemned;
pub(crate) use death::Reason;
pub use dispatch::Fetched;
pub(crate) use reply::{REPLY_QUEUE, ReplyConsumer, is_reply_name};
pub(crate) use returns::Return;
use rotation::Rotation;
use schedule::Slot;
pub(crate) use schedule::{BYTES_PER_UNIT, MOVE_UNITS, Schedule, Step};
pub(crate) use settings::{Overflow, Settings};
pub(crate) use stalled::{Room, Stalled};
pub use view::{ConsumerView, QueueView};

use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::definitions::{ExchangeKey, QueueDefinition, VhostKey};
use crate::policy::AppliedPolicies;
use crate::span::SpanQueue;
use crate::statistics::{Capacity, Deliveries, Tally, Traffic};

slotmap::new_key_type! {
    /// One queue, for as long as it exists.
    pub struct QueueKey;
}

/// What has happened in one queue since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounters {
    /// Messages routed to it.
    pub published: u64,
    /// Deliveries, repeated ones too.
    pub deliveries: Deliveries,
    /// Deliveries that a client acknowledged.
    pub acknowledged: u64,
    /// Messages passed to its dead-letter exchange.
    pub dead_lettered: u64,
    /// Messages that were rejected, expired or overflowed with no exchange to go to.
    pub dropped: u64,
}

/// A queue at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueStatus {
    /// Its name.
    pub name: String,
    /// The messages that wait for a consumer.
    pub ready: u64,
    /// Its consumers, active or not.
    pub consumers: usize,
    /// Its totals.
    pub counters: QueueCounters,
}

pub(crate) struct Queue {
    pub id: QueueId,
    pub vhost: VhostKey,
    pub definition: QueueDefinition,
    pub settings: Settings,
    pub policies: AppliedPolicies,
    pub counters: QueueCounters,
    pub tally: Tally<Traffic>,
    /// Whether it may have changed since `tally` was updated.
    pub is_stale: bool,
    pub owner: Option<ConnectionId>,
    /// The exchanges that have bindings to this queue.
    pub sources: FxHashSet<ExchangeKey>,
    pub last_used: Duration,
    pub slot: Slot,

    /// By a number that gives the order in which they subscribed.
    consumers: BTreeMap<u64, ConsumerId>,
    /// The consumers that may be able to take a message.
    rotation: Rotation,
    capacity: Capacity,
    /// Connections whose fetch could not be answered at once.
    fetchers: Vec<ConnectionId>,

    /// Deliveries on their way back. Nothing is delivered until they are in place, to keep order.
    pub returning: SpanQueue<Return>,
    /// Deliveries that were acknowledged in bulk or purged, and are still to be removed.
    pub acknowledged: SpanQueue<()>,
    /// The timers of the messages that are parked for a retry.
    pub retry_line: Option<QueueId>,
    condemned: Condemned,
    /// False only when no message in the queue has an expiration of its own.
    may_hold_expirations: bool,
    /// Messages since the queue was last tended.
    arrivals: usize,
}

impl Queue {
    pub fn new(
        id: QueueId,
        vhost: VhostKey,
        definition: QueueDefinition,
        settings: Settings,
        now: Duration,
    ) -> Self {
        Self {
            id,
            vhost,
            definition,
            settings,
            policies: AppliedPolicies::default(),
            counters: QueueCounters::default(),
            tally: Tally::default(),
            is_stale: false,
            owner: None,
            sources: FxHashSet::default(),
            last_used: now,
            slot: Slot::default(),
            consumers: BTreeMap::new(),
            rotation: Rotation::default(),
            capacity: Capacity::default(),
            fetchers: Vec::new(),
            returning: SpanQueue::default(),
            acknowledged: SpanQueue::default(),
            retry_line: None,
            condemned: Condemned::default(),
            may_hold_expirations: true,
            arrivals: 0,
        }
    }

    #[inline]
    pub fn note_arrival(&mut self, has_expiration: bool) {
        self.counters.published += 1;
        self.arrivals += 1;
        self.may_hold_expirations |= has_expiration;
    }

    /// The priority of the consumer that would get the next message, if any has room for one.
    pub fn next_consumer_priority(&self, consumers: &SlotMap<ConsumerId, Consumer>) -> Option<i64> {
        Some(consumers.get(self.rotation.current()?.0)?.priority)
    }

    pub fn purge(&mut self, store: &mut Store) -> u64 {
        let returning = self.returning.len();
        for messages in mem::take(&mut self.returning).into_spans() {
            self.acknowledged.push(messages, ());
        }
        if let Some(line) = self.retry_line {
            store.purge(line);
        }
        returning + store.purge(self.id)
    }

    /// When a message expires: by its own time to live or the queue's, whichever is sooner.
    #[inline]
    fn expiry_ms(&self, head: &Head) -> u64 {
        let by_queue = self
            .settings
            .message_ttl_ms
            .map(|ttl_ms| head.enqueued_ms + ttl_ms);
        by_queue
            .unwrap_or(u64::MAX)
            .min(head.expires_ms.unwrap_or(u64::MAX))
    }
}

impl Broker {
    pub(crate) fn queue_status(&self, key: QueueKey) -> QueueStatus {
        let queue = &self.queues[key];
        QueueStatus {
            name: queue.definition.name.clone(),
            ready: self.store.depth(queue.id).ready + queue.returning.len(),
            consumers: queue.consumers.len(),
            counters: queue.counters,
        }
    }
}
