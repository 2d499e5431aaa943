//! Channels, as operators see them.

use super::{Channel, ChannelId, Mode};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::operator::{ConnectionView, Operator};
use crate::queue::ConsumerId;
use crate::statistics::{Flow, Trend};

/// A client's channel at one moment.
#[derive(Clone, Copy)]
pub struct ChannelView<'a> {
    broker: &'a Broker,
    channel: &'a Channel,
    /// Its connection.
    pub connection: ConnectionView<'a>,
    /// Its number there.
    pub number: u16,
    /// The deliveries that it has yet to settle.
    pub unacknowledged: usize,
    /// In confirm mode, the publishes that wait for theirs.
    pub unconfirmed: Option<u64>,
    /// In a transaction, the publishes and the settlements that wait for the commit.
    pub uncommitted: Option<(usize, usize)>,
    /// The limit that each new consumer starts with, or 0.
    pub consumer_prefetch: u16,
    /// The limit that its consumers share, or 0.
    pub shared_prefetch: u16,
}

impl<'a> ChannelView<'a> {
    /// Its connection's name, and then its number in brackets.
    pub fn name(self) -> String {
        format!("{} ({})", self.connection.name, self.number)
    }

    /// Its consumers.
    pub fn consumers(self) -> impl ExactSizeIterator<Item = ConsumerId> + 'a {
        self.channel.consumers.values().copied()
    }

    /// What has passed through it.
    pub fn flow(self) -> Trend<'a, Flow> {
        (self.broker.statistics).trend(self.channel.flow(), &self.channel.tally)
    }
}

impl Channel {
    pub(crate) fn flow(&self) -> Flow {
        match &self.mode {
            Mode::Confirming(confirms) => Flow {
                confirmed: confirms.confirmed,
                ..self.counters
            },
            _ => self.counters,
        }
    }
}

impl Broker {
    /// Finds a channel by its name, and keeps its history from now on.
    pub fn find_channel(
        &mut self,
        operator: &Operator,
        name: &str,
    ) -> Result<ChannelId, BrokerError> {
        let (connection, _) = name.rsplit_once(" (").unwrap_or_default();
        let connection = self.find_connection(operator, connection)?;
        let is_named = |&&id: &&_| self.channel_view(id).is_some_and(|it| it.name() == name);
        let Some(&id) = self.connections[connection].channels.iter().find(is_named) else {
            refuse!(NotFound, "no channel '{name}'");
        };
        self.statistics.keep_history(&mut self.channels[id].tally);
        Ok(id)
    }

    /// A channel, unless it has been closed.
    pub fn channel_view(&self, id: ChannelId) -> Option<ChannelView<'_>> {
        let channel = self.channels.get(id)?;
        let (unconfirmed, uncommitted) = match &channel.mode {
            Mode::Plain => (None, None),
            Mode::Confirming(confirms) => (Some(confirms.published - confirms.confirmed), None),
            Mode::Transactional(transaction) => (None, Some(transaction.sizes())),
        };
        Some(ChannelView {
            broker: self,
            channel,
            connection: self.connection_view(channel.session.connection)?,
            number: channel.encoder.channel_number(),
            unacknowledged: channel.unacked.len(),
            unconfirmed,
            uncommitted,
            consumer_prefetch: channel.consumer_prefetch,
            shared_prefetch: channel.shared_prefetch.limit,
        })
    }
}
