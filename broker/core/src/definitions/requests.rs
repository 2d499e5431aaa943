//! Clients' requests about definitions: checked against the session, then applied as commands.
//!
//! After each change, the connection's output is held until the store has synced it. The reply that
//! the front end writes next is therefore a promise.

use warren_access::Access;

use super::bindings::refuse_default_exchange;
use super::{BindingDefinition, Command, Destination, ExchangeDefinition, QueueDefinition};
use crate::broker::Broker;
use crate::error::{BrokerError, Resource, refuse};
use crate::queue::{QueueKey, QueueStatus, is_reply_name};
use crate::session::Session;

const RESERVED_PREFIX: &str = "amq.";

fn refuse_reserved(kind: &str, name: &str) -> Result<(), BrokerError> {
    if name.starts_with(RESERVED_PREFIX) {
        refuse!(
            AccessRefused,
            "{kind} name '{name}' contains reserved prefix 'amq.*'"
        );
    }
    Ok(())
}

fn check_vhost(session: &Session, vhost: &str) {
    assert_eq!(
        session.vhost(),
        vhost,
        "a session acts only in its own vhost"
    );
}

impl Broker {
    /// Adds an exchange, or checks that the existing one is equivalent.
    pub fn declare_exchange(
        &mut self,
        session: &Session,
        exchange: ExchangeDefinition,
    ) -> Result<(), BrokerError> {
        check_vhost(session, &exchange.vhost);
        refuse_default_exchange(&exchange.name)?;
        self.check_access(session, Access::Configure, exchange.resource())?;
        if self.definitions.vhosts[session.vhost_key]
            .exchange(&exchange.name)
            .is_err()
        {
            refuse_reserved("exchange", &exchange.name)?;
            self.check_forwarding(session, exchange.resource(), exchange.alternate()?)?;
        }
        self.request(session, &Command::DeclareExchange(exchange))
    }

    /// Checks that an exchange exists.
    pub fn inspect_exchange(&self, session: &Session, name: &str) -> Result<(), BrokerError> {
        refuse_default_exchange(name)?;
        self.definitions.vhosts[session.vhost_key]
            .exchange(name)
            .map(drop)
    }

    /// Deletes an exchange. One that does not exist counts as deleted.
    pub fn delete_exchange(
        &mut self,
        session: &Session,
        name: &str,
        if_unused: bool,
    ) -> Result<(), BrokerError> {
        let resource = session.exchange(name);
        refuse_default_exchange(name)?;
        if name.starts_with(RESERVED_PREFIX) {
            refuse!(AccessRefused, "deletion of system {resource} not allowed");
        }
        self.check_access(session, Access::Configure, resource)?;
        if if_unused
            && let Ok(key) = self.definitions.vhosts[session.vhost_key].exchange(name)
            && !self.definitions.exchanges[key].bindings.is_empty()
        {
            refuse!(PreconditionFailed, "{resource} in use");
        }
        let (vhost, name) = (session.vhost().to_owned(), name.to_owned());
        self.request(session, &Command::DeleteExchange { vhost, name })
    }

    /// Adds a queue, or checks that the existing one is equivalent. The broker names a queue whose
    /// name is empty.
    pub fn declare_queue(
        &mut self,
        session: &Session,
        mut queue: QueueDefinition,
    ) -> Result<QueueStatus, BrokerError> {
        check_vhost(session, &queue.vhost);
        if is_reply_name(&queue.name) {
            return self.inspect_queue(session, &queue.name);
        }
        if queue.name.is_empty() {
            queue.check_server_nameable()?;
            queue.name = self.random_name("amq.gen-");
        } else {
            refuse_reserved("queue", &queue.name)?;
        }
        self.check_access(session, Access::Configure, queue.resource())?;
        match self.definitions.vhosts[session.vhost_key]
            .queues
            .get(&queue.name)
        {
            Some(&key) => self.check_ownership(session, key, Some(queue.exclusive))?,
            None => {
                self.check_forwarding(session, queue.resource(), queue.dead_letter_exchange()?)?
            }
        }

        let (name, exclusive) = (queue.name.clone(), queue.exclusive);
        self.request(session, &Command::DeclareQueue(queue))?;
        let key = self.definitions.vhosts[session.vhost_key].queue(&name)?;
        if exclusive {
            self.queues[key].owner = Some(session.connection);
            self.connections[session.connection]
                .exclusive_queues
                .insert(key);
        }
        Ok(self.use_queue(key))
    }

    /// Checks that a queue exists, which counts as using it.
    pub fn inspect_queue(
        &mut self,
        session: &Session,
        name: &str,
    ) -> Result<QueueStatus, BrokerError> {
        if is_reply_name(name) {
            return self.reply_queue_status(session, name);
        }
        let key = self.definitions.vhosts[session.vhost_key].queue(name)?;
        self.check_ownership(session, key, None)?;
        Ok(self.use_queue(key))
    }

    /// Deletes a queue, and returns how many messages waited in it, for a consumer or for a retry.
    /// One that does not exist counts as deleted.
    pub fn delete_queue(
        &mut self,
        session: &Session,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, BrokerError> {
        let waiting = match self.accessible_queue(session, Access::Configure, name) {
            Ok(key) => {
                let (status, resource) = (self.queue_status(key), session.queue(name));
                let waiting = status.ready + self.store.depth(self.queues[key].id).parked;
                if if_empty && waiting > 0 {
                    refuse!(PreconditionFailed, "{resource} not empty");
                }
                if if_unused && status.consumers > 0 {
                    refuse!(PreconditionFailed, "{resource} in use");
                }
                waiting
            }
            Err(BrokerError::NotFound(_)) => 0,
            Err(error) => return Err(error),
        };
        let (vhost, name) = (session.vhost().to_owned(), name.to_owned());
        self.request(session, &Command::DeleteQueue { vhost, name })?;
        Ok(waiting)
    }

    /// Drops the messages that are ready in a queue, and returns how many there were.
    ///
    /// Deliveries that are on their way back go in steps, as if they had been acknowledged. So a
    /// sync covers the purge only once [`Self::is_acknowledging`] is false.
    pub fn purge_queue(&mut self, session: &Session, name: &str) -> Result<u64, BrokerError> {
        let key = self.accessible_queue(session, Access::Read, name)?;
        let purged = self.queues[key].purge(&mut self.store);
        self.touch(key);
        if !self.queues[key].acknowledged.is_empty() {
            self.connections[session.connection]
                .acknowledging
                .insert(key);
        }
        if self.queues[key].definition.is_stored() {
            self.hold_output_until_synced(session.connection);
        }
        Ok(purged)
    }

    /// Adds a binding.
    pub fn bind(
        &mut self,
        session: &Session,
        binding: BindingDefinition,
    ) -> Result<(), BrokerError> {
        self.check_binding(session, &binding)?;
        if let (_, Destination::Queue(key)) = self.binding_ends(&binding)? {
            self.check_ownership(session, key, None)?;
        }
        self.request(session, &Command::Bind(binding))
    }

    /// Removes a binding. One that does not exist counts as removed.
    pub fn unbind(
        &mut self,
        session: &Session,
        binding: BindingDefinition,
    ) -> Result<(), BrokerError> {
        self.check_binding(session, &binding)?;
        if let Ok((source, destination @ Destination::Queue(key))) = self.binding_ends(&binding) {
            let bindings = &self.definitions.exchanges[source].bindings;
            if bindings.contains(
                destination,
                binding.routing_key.as_bytes(),
                &binding.arguments,
            ) {
                self.check_ownership(session, key, None)?;
            }
        }
        self.request(session, &Command::Unbind(binding))
    }

    fn check_binding(
        &self,
        session: &Session,
        binding: &BindingDefinition,
    ) -> Result<(), BrokerError> {
        check_vhost(session, &binding.vhost);
        self.check_access(session, Access::Write, binding.destination_resource())?;
        binding.refuse_default_exchange()?;
        self.check_access(session, Access::Read, session.exchange(&binding.source))?;
        match self.definitions.vhosts[session.vhost_key]
            .exchanges
            .get(&binding.source)
        {
            Some(&source) => self.check_topic_access(
                session,
                Access::Read,
                source,
                binding.routing_key.as_bytes(),
            ),
            None => Ok(()),
        }
    }

    /// Whoever makes messages flow from `source` to an exchange must be allowed to do so by hand.
    fn check_forwarding(
        &self,
        session: &Session,
        source: Resource<'_>,
        exchange: Option<&str>,
    ) -> Result<(), BrokerError> {
        let Some(exchange) = exchange else {
            return Ok(());
        };
        self.check_access(session, Access::Read, source)?;
        self.check_access(session, Access::Write, session.exchange(exchange))
    }

    fn request(&mut self, session: &Session, command: &Command) -> Result<(), BrokerError> {
        self.apply(command)?;
        // A command that changed nothing waits too: another connection may have made the same
        // change a moment ago.
        self.hold_output(session.connection, self.definitions.ticket);
        Ok(())
    }

    fn use_queue(&mut self, key: QueueKey) -> QueueStatus {
        self.queues[key].last_used = self.clock.monotonic;
        self.queue_status(key)
    }
}
