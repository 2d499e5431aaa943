//! Moving one message. The caller removes the original in the same batch, so a crash leaves it in
//! exactly one place.

use warren_access::Access;
use warren_routing::Table;
use warren_storage::Message;

use super::MoveTarget;
use crate::broker::Broker;
use crate::definitions::check_name_length;
use crate::error::{BrokerError, refuse};
use crate::message::{Envelope, Handling, Payload, Properties};
use crate::queue::QueueKey;
use crate::route::Route;
use crate::session::Session;

impl Broker {
    pub(super) fn check_move(
        &self,
        session: Option<&Session>,
        source: QueueKey,
        target: &MoveTarget,
    ) -> Result<(), BrokerError> {
        let vhost = &self.definitions.vhosts[self.queues[source].vhost];
        let exchange = match target {
            // A client would reach the queue through the default exchange.
            MoveTarget::Queue(name) => vhost.queue(name).map(|_| "")?,
            MoveTarget::Exchange { name, routing_key } => {
                check_name_length("routing key", routing_key.as_deref().unwrap_or_default())?;
                let definition = &self.definitions.exchanges[vhost.exchange(name)?].definition;
                if definition.internal {
                    refuse!(
                        AccessRefused,
                        "cannot publish to internal {}",
                        definition.resource()
                    );
                }
                name
            }
        };
        session.map_or(Ok(()), |session| {
            self.check_access(session, Access::Write, session.exchange(exchange))
        })
    }

    /// Appends a copy of `message` to where it is to go. Returns whether every queue took it.
    pub(super) fn transfer(
        &mut self,
        session: Option<&Session>,
        source: QueueKey,
        message: &Message,
        target: &MoveTarget,
    ) -> Result<bool, BrokerError> {
        let mut payload = Payload::stored(message);
        let Some((original, properties)) = payload.parse() else {
            return Ok(false);
        };
        let vhost = &self.definitions.vhosts[self.queues[source].vhost];
        let (mut route, readdressed) = (Route::default(), &mut Vec::new());
        match target {
            MoveTarget::Queue(name) => {
                route.queues.push(vhost.queue(name)?);
                if original.is_dead_lettered() {
                    *readdressed = readdress(&original, original.exchange(), None);
                    payload = Payload::borrowed(readdressed, message.body());
                }
            }
            MoveTarget::Exchange { name, routing_key } => {
                let exchange = vhost.exchange(name)?;
                *readdressed = readdress(&original, name.as_bytes(), routing_key.as_deref());
                payload = Payload::borrowed(readdressed, message.body());
                let envelope = payload.envelope().expect("it was just written");
                let may_write = |key| {
                    session.is_none_or(|session| {
                        self.check_topic_access(session, Access::Write, exchange, key)
                            .is_ok()
                    })
                };
                if !(may_write(envelope.routing_key())
                    && envelope.extra_keys().all().all(may_write))
                {
                    return Ok(false);
                }
                self.route(exchange, &envelope, &properties, &mut route);
            }
        }
        // A direct reply is gone if its client is, so it does not count as a place.
        route.replies.clear();
        if route.is_empty() || !self.split_by_room(&route.queues, payload).0.is_empty() {
            return Ok(false);
        }
        let handling = self.handling_after_move(message, &properties);
        Ok(self.hold_delayed(&route.delays, payload).is_ok()
            && self.enqueue(&route.queues, payload, handling).is_ok())
    }

    /// A move neither extends a message's life nor makes a durable message transient.
    fn handling_after_move(&self, message: &Message, properties: &Properties<'_>) -> Handling {
        let left_ms = (message.head.expires_ms)
            .map(|expires_ms| expires_ms.saturating_sub(self.clock.wall_ms));
        let mut handling = Handling::new(properties, left_ms);
        handling.persistent |= message.head.id.lane.is_durable();
        handling
    }
}

/// As if a client published it again: its deaths no longer count, or a dead letter that is given
/// another chance would be dropped as a loop when it goes the same way.
fn readdress(envelope: &Envelope<'_>, exchange: &[u8], routing_key: Option<&str>) -> Vec<u8> {
    let (routing_key, extra_keys) = match routing_key {
        Some(key) => (key.as_bytes(), Table::new()),
        None => (envelope.routing_key(), envelope.extra_keys().to_table()),
    };
    let mut out = Envelope::begin_rewritten([exchange, routing_key], &extra_keys, false);
    out.extend_from_slice(envelope.properties());
    out
}
