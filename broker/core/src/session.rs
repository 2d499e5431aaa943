//! Logging in, and what a logged-in user may touch.

use std::sync::Arc;

use warren_access::Access;
use warren_routing::ExchangeKind;

use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::definitions::{ExchangeKey, VhostKey};
use crate::error::{BrokerError, LoginError, Resource, refuse};
use crate::queue::QueueKey;

/// A claim to be a user.
#[derive(Clone, Copy)]
pub enum Credentials<'a> {
    /// A name and its password.
    Password {
        /// The user's name.
        user: &'a str,
        /// The password in the clear.
        password: &'a [u8],
    },
    /// The name in a client certificate that the TLS layer has verified.
    Certificate(&'a str),
}

/// Proof that a connection has logged in.
#[derive(Debug)]
pub struct Login {
    pub(crate) user: Arc<str>,
    pub(crate) is_unrestricted: bool,
    pub(crate) may_impersonate: bool,
}

/// Proof that a connection has logged in and entered a vhost. Every operation of a client needs
/// one, directly or through a channel, so none can go around the permission checks.
#[derive(Clone, Debug)]
pub struct Session {
    pub(crate) connection: ConnectionId,
    pub(crate) vhost_key: VhostKey,
    /// Whether it is that of the data directory's owner, who has every permission.
    pub(crate) is_unrestricted: bool,
    /// Whether its messages may carry any `user_id`, whatever its user's tags.
    pub(crate) may_impersonate: bool,
    user: Arc<str>,
    vhost: Arc<str>,
}

impl Session {
    /// One with no connection, which serves only to check a user's permissions.
    pub(crate) fn detached(user: &str, vhost: &str, vhost_key: VhostKey) -> Self {
        Self {
            connection: ConnectionId::default(),
            is_unrestricted: false,
            may_impersonate: false,
            vhost_key,
            user: user.into(),
            vhost: vhost.into(),
        }
    }

    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The vhost's name.
    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    pub(crate) fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource::queue(&self.vhost, name)
    }

    pub(crate) fn exchange<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource::exchange(&self.vhost, name)
    }
}

impl Broker {
    /// Checks who a client is.
    pub fn log_in(&self, claim: Credentials<'_>, is_loopback: bool) -> Result<Login, LoginError> {
        let (Credentials::Password { user: name, .. } | Credentials::Certificate(name)) = claim;
        let is_valid = self
            .definitions
            .users
            .get(name)
            .is_some_and(|user| match claim {
                Credentials::Password { password, .. } => user.password.verify(password),
                Credentials::Certificate(_) => true,
            });
        if !is_valid {
            return Err(LoginError::InvalidCredentials(name.to_owned()));
        }
        if !is_loopback && self.limits.loopback_users.iter().any(|user| user == name) {
            return Err(LoginError::LoopbackOnly(name.to_owned()));
        }
        Ok(Login {
            user: name.into(),
            is_unrestricted: false,
            may_impersonate: false,
        })
    }

    /// The node's limit on connections, if there is no room under it.
    pub fn reached_connection_limit(&self) -> Option<usize> {
        (self.limits.connections_max).filter(|&limit| self.session_count >= limit)
    }

    /// Lets a connection into a vhost, until [`Self::end_session`].
    pub fn begin_session(
        &mut self,
        connection: ConnectionId,
        Login {
            user,
            is_unrestricted,
            may_impersonate,
        }: Login,
        vhost: &str,
    ) -> Result<Session, BrokerError> {
        if let Some(limit) = self.reached_connection_limit() {
            refuse!(
                NotAllowed,
                "connection refused: node connection limit ({limit}) is reached"
            );
        }
        let Some(&vhost_key) = self.definitions.vhost_keys.get(vhost) else {
            refuse!(NotAllowed, "vhost {vhost} not found");
        };
        if !is_unrestricted
            && !self.definitions.vhosts[vhost_key]
                .permissions
                .contains_key(&*user)
        {
            refuse!(
                NotAllowed,
                "access to vhost '{vhost}' refused for user '{user}'"
            );
        }
        self.definitions
            .quotas
            .add_session(connection, vhost, &user)?;
        self.connections[connection].has_session = true;
        self.session_count += 1;
        let session = Session {
            connection,
            vhost_key,
            is_unrestricted,
            may_impersonate,
            user,
            vhost: vhost.into(),
        };
        self.connections[connection].session = Some(session.clone());
        Ok(session)
    }

    pub(crate) fn check_access(
        &self,
        session: &Session,
        access: Access,
        resource: Resource<'_>,
    ) -> Result<(), BrokerError> {
        let user = session.user();
        let granted = self.definitions.vhosts[session.vhost_key]
            .permissions
            .get(user);
        if !session.is_unrestricted
            && !granted.is_some_and(|granted| granted.value.allows(access, resource.name))
        {
            refuse!(
                AccessRefused,
                "{access} access to {resource} refused for user '{user}'"
            );
        }
        Ok(())
    }

    pub(crate) fn check_topic_access(
        &self,
        session: &Session,
        access: Access,
        exchange: ExchangeKey,
        routing_key: &[u8],
    ) -> Result<(), BrokerError> {
        let (user, exchange) = (session.user(), &self.definitions.exchanges[exchange]);
        let (kind, exchange) = (exchange.bindings.kind(), &exchange.definition);
        let vhost = &self.definitions.vhosts[session.vhost_key];
        if kind == ExchangeKind::Topic
            && let Some(by_exchange) = vhost.topic_permissions.get(user)
            && let Some(granted) = by_exchange.get(&exchange.name)
            && !granted.value.allows(access, routing_key)
        {
            let (key, resource) = (
                String::from_utf8_lossy(routing_key),
                session.exchange(&exchange.name),
            );
            refuse!(
                AccessRefused,
                "{access} access to topic '{key}' in {resource} refused for user '{user}'"
            );
        }
        Ok(())
    }

    /// Finds a queue that the session may use for `access`.
    pub(crate) fn accessible_queue(
        &self,
        session: &Session,
        access: Access,
        name: &str,
    ) -> Result<QueueKey, BrokerError> {
        self.check_access(session, access, session.queue(name))?;
        let key = self.definitions.vhosts[session.vhost_key].queue(name)?;
        self.check_ownership(session, key, None)?;
        Ok(key)
    }

    /// Refuses another connection's exclusive queue. A declaration says whether it wants the queue
    /// to be `exclusive`, and must be right about that too.
    pub(crate) fn check_ownership(
        &self,
        session: &Session,
        key: QueueKey,
        exclusive: Option<bool>,
    ) -> Result<(), BrokerError> {
        let queue = &self.queues[key];
        if queue.owner.is_some_and(|owner| owner != session.connection)
            || exclusive.is_some_and(|exclusive| exclusive != queue.owner.is_some())
        {
            refuse!(
                ResourceLocked,
                "cannot obtain exclusive access to locked {}. It could be originally declared on \
                 another connection or the exclusive property value does not match that of the \
                 original declaration.",
                queue.definition.resource()
            );
        }
        Ok(())
    }
}
