//! Clients' connections, as operators see and close them.

use std::net::SocketAddr;

use warren_routing::Table;

use super::{ADMINISTRATOR, MONITORING, Operator};
use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;
use crate::error::{BrokerError, refuse};
use crate::queue::ConsumerId;
use crate::session::Session;
use crate::statistics::{Trend, Wire};

/// What a front end knows about a client.
#[derive(Clone, Debug)]
pub struct Client {
    /// The protocol's name and version.
    pub protocol: &'static str,
    /// The client's end.
    pub address: SocketAddr,
    /// The broker's end.
    pub local_address: SocketAddr,
    /// Whether it uses TLS.
    pub is_tls: bool,
    /// How it logged in.
    pub mechanism: String,
    /// The largest frame agreed on.
    pub frame_bytes_max: usize,
    /// The highest channel number agreed on.
    pub channel_max: u16,
    /// The heartbeat timeout agreed on, or 0.
    pub heartbeat_seconds: u16,
    /// What it says about itself.
    pub properties: Table,
}

pub(crate) struct Introduction {
    client: Client,
    name: String,
    connected_ms: u64,
}

/// Whether a connection may publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionState {
    /// It may.
    Running,
    /// It waits for the store to keep up.
    Flow,
    /// An alarm would stop it.
    Blocking,
    /// An alarm has stopped it.
    Blocked,
}

/// A client's connection at one moment.
#[derive(Clone, Copy)]
pub struct ConnectionView<'a> {
    broker: &'a Broker,
    id: ConnectionId,
    /// Its two ends, as in `127.0.0.1:50000 -> 127.0.0.1:5672`.
    pub name: &'a str,
    /// Its user and vhost.
    pub session: &'a Session,
    /// Its client.
    pub client: &'a Client,
    /// When it was opened, in milliseconds since the Unix epoch.
    pub connected_ms: u64,
}

impl<'a> ConnectionView<'a> {
    /// Whether it may publish.
    pub fn state(self) -> ConnectionState {
        let is_waiting = self.broker.admission.is_waiting(self.id);
        match (self.broker.alarms().any(), is_waiting) {
            (false, false) => ConnectionState::Running,
            (false, true) => ConnectionState::Flow,
            (true, false) => ConnectionState::Blocking,
            (true, true) => ConnectionState::Blocked,
        }
    }

    /// Its channels.
    pub fn channels(self) -> impl ExactSizeIterator<Item = ChannelId> + 'a {
        self.broker.connections[self.id].channels.iter().copied()
    }

    /// The bytes that have crossed it.
    pub fn wire(self) -> Trend<'a, Wire> {
        let connection = &self.broker.connections[self.id];
        (self.broker.statistics).trend(connection.wire, &connection.tally)
    }
}

impl Broker {
    /// Has a connection listed for operators for as long as its session lasts.
    pub fn introduce(&mut self, id: ConnectionId, client: Client) {
        self.statistics.churn.connections_opened += 1;
        self.connections[id].introduction = Some(Box::new(Introduction {
            name: format!("{} -> {}", client.address, client.local_address),
            connected_ms: self.clock.wall_ms,
            client,
        }));
    }

    /// Counts bytes that have crossed a connection.
    #[inline]
    pub fn count_bytes(&mut self, id: ConnectionId, received_bytes: usize, sent_bytes: usize) {
        let wire = &mut self.connections[id].wire;
        wire.received_bytes += received_bytes as u64;
        wire.sent_bytes += sent_bytes as u64;
    }

    /// Why the broker has ended the connection's session, if it has. A front end asks at the start
    /// of each turn, because the session and its channels must not be used after that.
    #[inline]
    pub fn eviction(&self, id: ConnectionId) -> Option<&str> {
        self.connections[id].eviction.as_deref()
    }

    /// Ends the sessions that `is_doomed` picks.
    pub(crate) fn evict_where(&mut self, reason: &str, is_doomed: impl Fn(&Session) -> bool) {
        let sessions = self.connections.values();
        let doomed = sessions.filter_map(|it| it.session.as_ref().filter(|it| is_doomed(it)));
        for id in Vec::from_iter(doomed.map(|session| session.connection)) {
            self.evict(id, reason);
        }
    }

    fn evict(&mut self, id: ConnectionId, reason: &str) {
        self.end_session(id);
        let connection = &mut self.connections[id];
        connection.eviction = Some(reason.into());
        connection.bell.ring_anyway();
    }

    /// Closes a client's connection. Only an administrator may close another user's.
    pub fn close_connection(
        &mut self,
        operator: &Operator,
        id: ConnectionId,
        reason: &str,
    ) -> Result<(), BrokerError> {
        if let Some(connection) = self.connection_view(id) {
            if !operator.is_or_has(Some(connection.session.user()), ADMINISTRATOR) {
                refuse!(AccessRefused, "Not administrator user");
            }
            self.evict(id, reason);
        }
        Ok(())
    }

    /// The connections that the operator sees: everyone's for a monitor, and otherwise its own.
    pub fn connections_for<'a>(
        &'a self,
        operator: &'a Operator,
        vhost: Option<&str>,
    ) -> Result<impl Iterator<Item = ConnectionId> + use<'a>, BrokerError> {
        let scope = self.scope(operator, vhost)?;
        let sees_all = operator.has(MONITORING);
        let listed = (self.connections.values()).filter(|it| it.introduction.is_some());
        let seen = listed
            .filter_map(|connection| connection.session.as_ref())
            .filter(move |it| sees_all || operator.user() == Some(it.user()))
            .filter(move |it| scope.contains(it.vhost_key));
        Ok(seen.map(|session| session.connection))
    }

    /// The connections of one user.
    pub fn connections_of(
        &self,
        operator: &Operator,
        user: &str,
    ) -> Result<Vec<ConnectionId>, BrokerError> {
        if !operator.is_or_has(Some(user), MONITORING) {
            refuse!(AccessRefused, "Not monitor user");
        }
        let is_theirs =
            |&id: &_| (self.connection_view(id)).is_some_and(|it| it.session.user() == user);
        let seen = self.connections_for(operator, None)?;
        Ok(seen.filter(is_theirs).collect())
    }

    /// Finds a connection by its name, and keeps its history from now on.
    pub fn find_connection(
        &mut self,
        operator: &Operator,
        name: &str,
    ) -> Result<ConnectionId, BrokerError> {
        let mut views = (self.connections.keys()).filter_map(|id| self.connection_view(id));
        let Some(ConnectionView { id, session, .. }) = views.find(|view| view.name == name) else {
            refuse!(NotFound, "no connection '{name}'");
        };
        if !operator.is_or_has(Some(session.user()), MONITORING) {
            refuse!(AccessRefused, "Not monitor user");
        }
        (self.statistics).keep_history(&mut self.connections[id].tally);
        Ok(id)
    }

    /// The channels of the connections that the operator sees.
    pub fn channels_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<ChannelId>, BrokerError> {
        let seen = self.connections_for(operator, vhost)?;
        let channels = seen.flat_map(|id| &self.connections[id].channels);
        Ok(channels.copied().collect())
    }

    /// The consumers in the vhosts that the operator sees.
    pub fn consumers_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<ConsumerId>, BrokerError> {
        let scope = self.inner_scope(operator, vhost)?;
        let seen = (self.channels.values()).filter(|it| scope.contains(it.session.vhost_key));
        Ok(seen.flat_map(|it| it.consumers.values()).copied().collect())
    }

    /// A connection, unless it has ended.
    pub fn connection_view(&self, id: ConnectionId) -> Option<ConnectionView<'_>> {
        let connection = self.connections.get(id)?;
        let introduction = connection.introduction.as_ref()?;
        Some(ConnectionView {
            broker: self,
            id,
            name: &introduction.name,
            session: connection.session.as_ref()?,
            client: &introduction.client,
            connected_ms: introduction.connected_ms,
        })
    }
}
