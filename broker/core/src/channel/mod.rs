//! A channel: one ordered stream of publishes and deliveries within a connection.

mod confirms;
mod pace;
mod settle;
mod timeout;
mod transaction;
mod unacked;
mod view;

use std::collections::HashMap;
use std::mem;

use confirms::Confirms;
pub use pace::Pace;
pub use settle::Outcome;
pub(crate) use timeout::{Deadline, Timeouts};
use transaction::Transaction;
pub(crate) use unacked::Source;
use unacked::{Held, Unacked};
pub use view::ChannelView;

use crate::broker::Broker;
use crate::encoder::{Encoder, Notice};
use crate::error::{BrokerError, refuse};
use crate::publish::LastRoute;
use crate::queue::{ConsumerId, ReplyConsumer, Room, Stalled};
use crate::session::Session;
use crate::statistics::{Flow, Tally};

slotmap::new_key_type! {
    /// One channel, from [`Broker::open_channel`] until it or its connection's session is closed.
    pub struct ChannelId;
}

/// How a publisher learns that its messages are safe.
enum Mode {
    Plain,
    Confirming(Confirms),
    Transactional(Transaction),
}

/// A count of unsettled deliveries, and its limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prefetch {
    /// 0 for no limit.
    pub limit: u16,
    pub outstanding: u64,
}

impl Prefetch {
    #[inline]
    pub fn is_full(self) -> bool {
        self.limit != 0 && self.outstanding >= self.limit.into()
    }
}

pub(crate) struct Channel {
    pub session: Session,
    pub encoder: Box<dyn Encoder>,
    mode: Mode,
    pub last_route: Option<Box<LastRoute>>,
    /// Without the confirms, which `mode` counts.
    pub counters: Flow,
    pub tally: Tally<Flow>,

    pub consumers: HashMap<String, ConsumerId>,
    pub reply_consumer: Option<ReplyConsumer>,
    pub last_delivery_tag: u64,
    pub unacked: Unacked,
    /// When `unacked` is next checked for the consumer timeout.
    next_check: Deadline,
    /// The limit that each new consumer starts with.
    pub consumer_prefetch: u16,
    pub shared_prefetch: Prefetch,
    /// Consumers that wait for room in `shared_prefetch`.
    pub stalled: Stalled,
}

impl Channel {
    #[inline]
    pub fn is_transactional(&self) -> bool {
        matches!(self.mode, Mode::Transactional(_))
    }

    pub fn is_consuming(&self) -> bool {
        !self.consumers.is_empty() || !self.unacked.is_empty()
    }

    #[inline]
    pub fn next_delivery_tag(&mut self) -> u64 {
        self.last_delivery_tag += 1;
        self.last_delivery_tag
    }
}

impl Broker {
    /// Opens a channel whose traffic `encoder` writes.
    pub fn open_channel(
        &mut self,
        session: &Session,
        encoder: Box<dyn Encoder>,
    ) -> Result<ChannelId, BrokerError> {
        if let Some(limit) = (self.limits.channels_max).filter(|&it| self.channels.len() >= it) {
            refuse!(
                NotAllowed,
                "number of channels opened on this node has reached the maximum allowed limit of \
                 {limit}"
            );
        }
        self.definitions.quotas.add_channel(session.connection)?;
        let id = self.channels.insert(Channel {
            session: session.clone(),
            encoder,
            mode: Mode::Plain,
            last_route: None,
            counters: Flow::default(),
            tally: Tally::default(),
            consumers: HashMap::new(),
            reply_consumer: None,
            last_delivery_tag: 0,
            unacked: Unacked::default(),
            next_check: Deadline::NEVER,
            consumer_prefetch: 0,
            shared_prefetch: Prefetch::default(),
            stalled: Stalled::default(),
        });
        let connection = &mut self.connections[session.connection];
        connection.channels.insert(id);
        self.statistics.churn.channels_opened += u64::from(connection.has_session);
        Ok(id)
    }

    /// Ends the channel's consumers, rolls back its transaction and requeues what it has not settled.
    pub fn close_channel(&mut self, id: ChannelId) {
        self.abandon_transaction(id);
        self.settle_all(id, Outcome::RequeueFailed);
        self.end_reply_consumer(id);
        for consumer in mem::take(&mut self.channels[id].consumers).into_values() {
            self.end_consumer(consumer);
        }
        self.account_for_channel(id);
        let channel = self.channels.remove(id).expect("used above");
        self.timeouts.forget(id, &channel);
        self.definitions
            .quotas
            .remove_channel(channel.session.connection);
        let connection = &mut self.connections[channel.session.connection];
        connection.channels.remove(&id);
        self.statistics.churn.channels_closed += u64::from(connection.has_session);
    }

    /// Limits the unsettled deliveries of each consumer that starts from now on, and lifts any
    /// shared limit, as RabbitMQ does. 0 means no limit.
    pub fn set_consumer_prefetch(&mut self, id: ChannelId, limit: u16) {
        self.channels[id].consumer_prefetch = limit;
        self.set_shared_prefetch(id, 0);
    }

    /// Limits the unsettled deliveries of all the channel's consumers together. 0 means no limit.
    pub fn set_shared_prefetch(&mut self, id: ChannelId, limit: u16) {
        self.channels[id].shared_prefetch.limit = limit;
        self.resume_channel(id);
    }

    /// Whether the channel's publishes and acks wait for a commit.
    pub fn is_transactional(&self, id: ChannelId) -> bool {
        self.channels[id].is_transactional()
    }

    pub(crate) fn notify(&mut self, id: ChannelId, notice: Notice<'_>) {
        let channel = &self.channels[id];
        let connection = &mut self.connections[channel.session.connection];
        channel.encoder.notify(&mut connection.output, notice);
        connection.bell.ring();
    }

    #[inline]
    fn resume_channel(&mut self, id: ChannelId) {
        if !self.channels[id].stalled.is_empty() {
            self.offer_room(Room::Prefetch(id));
        }
    }
}
