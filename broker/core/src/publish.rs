//! Taking a message from a publisher: checks, routing, and the append to its queues.

use warren_access::Access;
use warren_routing::{Table, TableRef};
use warren_storage::{NewMessage, StoreError, Target, Ticket};

use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::definitions::ExchangeKey;
use crate::encoder::Notice;
use crate::error::{BrokerError, refuse};
use crate::message::{Envelope, ExtraKeys, Handling, Payload, Properties, Property, TTL_MS_MAX};
use crate::queue::{Overflow, QueueKey, REPLY_QUEUE, Reason};
use crate::route::Route;

/// A channel's last address, with the outcome of checking and routing it.
#[derive(Default)]
pub(crate) struct LastRoute {
    address: Vec<u8>,
    /// Of the definitions. It is 0, which they never are, while the rest is not valid.
    generation: u64,
    exchange: ExchangeKey,
    route: Route,
}

/// A message that has passed every check.
#[derive(Clone, Copy)]
pub(crate) struct Publication<'a> {
    pub payload: Payload<'a>,
    pub handling: Handling,
    pub mandatory: bool,
}

#[inline(always)]
fn parse<'a>(payload: Payload<'a>) -> Result<(Envelope<'a>, Properties<'a>), BrokerError> {
    let envelope = payload
        .envelope()
        .expect("front ends write envelopes with `Envelope::begin`");
    match Properties::parse(envelope.properties()) {
        Some(properties) => Ok((envelope, properties)),
        None => refuse!(Malformed, "the message properties do not match their flags"),
    }
}

pub(crate) fn parse_expiration(text: &[u8]) -> Result<u64, BrokerError> {
    let text = String::from_utf8_lossy(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let leftover = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let cause = match text.parse::<i64>() {
        Ok(ttl_ms @ 0..=TTL_MS_MAX) => return Ok(ttl_ms.cast_unsigned()),
        _ if leftover.len() == unsigned.len() => "no_integer".to_owned(),
        _ if !leftover.is_empty() => format!("{{leftover_string,\"{leftover}\"}}"),
        _ if text.starts_with('-') => format!("{{value_negative,{text}}}"),
        _ => format!("{{value_too_large,{text}}}"),
    };
    refuse!(PreconditionFailed, "invalid expiration '{text}': {cause}")
}

impl Broker {
    /// Refuses a body that is too large, so that a front end need not wait for it to arrive.
    #[inline]
    pub fn check_body_size(&self, body_bytes: u64) -> Result<(), BrokerError> {
        let limit = self.limits.message_bytes_max;
        if body_bytes > limit {
            refuse!(
                PreconditionFailed,
                "message size {body_bytes} is larger than configured max size {limit}"
            );
        }
        Ok(())
    }

    /// Routes a message to its queues, or in a transaction keeps it until the commit. If it is
    /// `mandatory` and has no route, it goes back to the channel.
    #[inline]
    pub fn publish(
        &mut self,
        channel: ChannelId,
        payload: Payload<'_>,
        mandatory: bool,
    ) -> Result<(), BrokerError> {
        use Property::{Expiration, Headers, ReplyTo, UserId};

        self.check_body_size(payload.body().len() as u64)?;
        let (mut envelope, mut properties) = parse(payload)?;
        let (mut payload, mut ttl_ms) = (payload, None);
        let rewritten;
        if properties.has_any(&[Headers, ReplyTo, Expiration, UserId]) {
            match self.check_properties(channel, &envelope, &properties) {
                Ok(checked) => (rewritten, ttl_ms) = checked,
                Err(cause) => {
                    // Like RabbitMQ, name a fault in the address before one in the properties.
                    self.find_route(channel, &envelope, &properties, &mut LastRoute::default())?;
                    return Err(cause);
                }
            }
            if let Some(rewritten) = &rewritten {
                payload = Payload::borrowed(rewritten, payload.body());
                (envelope, properties) = parse(payload)?;
            }
        }

        let mut last = self.channels[channel].last_route.take().unwrap_or_default();
        if !(last.generation == self.definitions.generation
            && last.route.is_reusable
            && last.address == envelope.address()
            && envelope.extra_keys().is_empty())
        {
            self.find_route(channel, &envelope, &properties, &mut last)?;
        }
        let routing = &mut self.definitions.exchanges[last.exchange].routing;
        routing.received += 1;
        routing.routed += last.route.queues.len() as u64;
        (self.statistics.breakdown).count_publish(channel, last.exchange, &last.route.queues);
        let publication = Publication {
            payload,
            handling: Handling::new(&properties, ttl_ms),
            mandatory,
        };
        let result = if self.channels[channel].is_transactional() {
            self.defer_publish(channel, publication, &last.route)
        } else {
            let ticket = self.distribute(channel, publication, &last.route);
            self.await_confirm(channel, ticket);
            Ok(())
        };
        self.channels[channel].last_route = Some(last);
        result
    }

    /// Returns the new envelope, if there is one, and the message's own time to live.
    fn check_properties(
        &self,
        channel: ChannelId,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
    ) -> Result<(Option<Vec<u8>>, Option<u64>), BrokerError> {
        let expiration = properties.get(Property::Expiration);
        let ttl_ms = expiration.map(parse_expiration).transpose()?;
        let rewritten = self.rewrite(channel, envelope, properties)?;
        self.check_user_id(channel, properties)?;
        Ok((rewritten, ttl_ms))
    }

    fn check_user_id(
        &self,
        channel: ChannelId,
        properties: &Properties<'_>,
    ) -> Result<(), BrokerError> {
        let session = &self.channels[channel].session;
        let user = session.user();
        if let Some(claimed) = properties.get(Property::UserId)
            && claimed != user.as_bytes()
            && !(session.is_unrestricted || session.may_impersonate)
            && !self
                .definitions
                .users
                .get(user)
                .is_some_and(|user| user.tags.may_impersonate())
        {
            let claimed = String::from_utf8_lossy(claimed);
            refuse!(
                PreconditionFailed,
                "user_id property set to '{claimed}' but authenticated user was '{user}'"
            );
        }
        Ok(())
    }

    /// Checks the headers, and returns a new envelope if extra routing keys or a request for a
    /// direct reply call for one.
    fn rewrite(
        &self,
        channel: ChannelId,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
    ) -> Result<Option<Vec<u8>>, BrokerError> {
        let headers =
            TableRef::validate(properties.headers().as_bytes(), self.limits.table_depth_max)
                .map_err(|error| {
                    BrokerError::Malformed(format!("invalid message headers: {error}"))
                })?;
        let extra_keys = ExtraKeys::from_headers(headers)?;
        let mut changes = Vec::new();
        if properties.get(Property::ReplyTo) == Some(REPLY_QUEUE.as_bytes()) {
            let Some(consumer) = &self.channels[channel].reply_consumer else {
                refuse!(PreconditionFailed, "fast reply consumer does not exist");
            };
            changes.push((Property::ReplyTo, Some(consumer.address.as_bytes())));
        }
        let mut visible_headers = Vec::new();
        if extra_keys.get(ExtraKeys::HIDDEN).is_some() {
            let mut headers: Table = headers.to_table();
            headers.remove(ExtraKeys::HIDDEN);
            headers.encode_fields(&mut visible_headers);
            changes.push((Property::Headers, Some(&visible_headers)));
        }
        if changes.is_empty() && extra_keys.is_empty() {
            return Ok(None);
        }
        let address = [envelope.exchange(), envelope.routing_key()];
        let mut rewritten = Envelope::begin_rewritten(address, &extra_keys, false);
        properties.write_changed(&mut rewritten, &changes);
        Ok(Some(rewritten))
    }

    fn find_route(
        &mut self,
        channel: ChannelId,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
        last: &mut LastRoute,
    ) -> Result<(), BrokerError> {
        let session = &self.channels[channel].session;
        let is_same_exchange = last.generation == self.definitions.generation
            && self.definitions.exchanges[last.exchange]
                .definition
                .name
                .as_bytes()
                == envelope.exchange();
        if !is_same_exchange {
            let name = String::from_utf8_lossy(envelope.exchange());
            self.check_access(session, Access::Write, session.exchange(&name))?;
            last.exchange = self.definitions.vhosts[session.vhost_key].exchange(&name)?;
            if self.definitions.exchanges[last.exchange]
                .definition
                .internal
            {
                refuse!(
                    AccessRefused,
                    "cannot publish to internal {}",
                    session.exchange(&name)
                );
            }
        }
        for key in envelope.keys() {
            self.check_topic_access(session, Access::Write, last.exchange, key)?;
        }
        self.route(last.exchange, envelope, properties, &mut last.route);
        last.generation = self.definitions.generation;
        envelope.address().clone_into(&mut last.address);
        Ok(())
    }

    /// Sends a message along its route. Returns the ticket that its confirm waits for, or `None`
    /// if a queue or the store refused it.
    #[inline]
    pub(crate) fn distribute(
        &mut self,
        channel: ChannelId,
        Publication {
            payload,
            handling,
            mandatory,
        }: Publication<'_>,
        route: &Route,
    ) -> Option<Ticket> {
        self.counters.published += 1;
        let publisher = &mut self.channels[channel];
        publisher.counters.published += 1;
        let connection = publisher.session.connection;
        self.connections[connection].last_publish = self.counters.published;
        if route.is_empty() {
            self.counters.unroutable += 1;
            publisher.counters.returned += u64::from(mandatory);
            publisher.counters.dropped += u64::from(!mandatory);
            if mandatory && let Some(envelope) = payload.envelope() {
                self.notify(channel, Notice::Returned(envelope, payload));
            }
            return Some(Ticket::NONE);
        }
        self.deliver_replies(&route.replies, payload);
        self.admission.turn_copies += route.queues.len();

        let body_bytes = payload.body().len() as u64;
        let ticket = if route
            .queues
            .iter()
            .any(|&key| self.lacks_room(key, 1, body_bytes))
        {
            let outcome = self.enqueue_where_room(&route.queues, payload, handling);
            outcome.ok().flatten()
        } else {
            self.enqueue(&route.queues, payload, handling).ok()
        };
        let held = self.hold_delayed(&route.delays, payload).ok();
        let ticket = ticket.zip(held).map(|(ticket, held)| ticket.max(held));
        self.counters.refused += u64::from(ticket.is_none());
        ticket
    }

    /// Gives no ticket if some queue was full. After an error, no queue has the message.
    #[cold]
    pub(crate) fn enqueue_where_room(
        &mut self,
        queues: &[QueueKey],
        payload: Payload<'_>,
        handling: Handling,
    ) -> Result<Option<Ticket>, StoreError> {
        // Messages published earlier in this turn may only be waiting to be dispatched.
        self.flush();
        let (full, open) = self.split_by_room(queues, payload);
        let ticket = self.enqueue(&open, payload, handling)?;
        if !full.is_empty() {
            // A dead letter may go to one of the same queues, which has room once it has delivered.
            self.flush();
        }
        for &key in &full {
            let overflow = self.queues.get(key).map(|queue| queue.settings.overflow);
            if overflow == Some(Overflow::RejectPublishDeadLetter) {
                // The publisher is told that the message was refused, whatever comes of this.
                let _ = self.dead_letter(key, Reason::MaxLength, payload);
            }
        }
        Ok(full.is_empty().then_some(ticket))
    }

    /// The queues that refuse a message because they are full, and then the others.
    pub(crate) fn split_by_room(
        &self,
        queues: &[QueueKey],
        payload: Payload<'_>,
    ) -> (Vec<QueueKey>, Vec<QueueKey>) {
        let body_bytes = payload.body().len() as u64;
        queues
            .iter()
            .partition(|&&key| self.lacks_room(key, 1, body_bytes))
    }

    /// Appends one body for all of `queues` that still exist.
    #[inline]
    pub(crate) fn enqueue(
        &mut self,
        queues: &[QueueKey],
        payload: Payload<'_>,
        handling: Handling,
    ) -> Result<Ticket, StoreError> {
        self.targets.clear();
        for &key in queues {
            let Some(queue) = self.queues.get_mut(key) else {
                continue;
            };
            self.targets.push(Target {
                queue: queue.id,
                priority: handling.priority.min(queue.settings.priority_max),
                persistent: handling.persistent || queue.settings.is_always_persistent,
            });
            queue.note_arrival(handling.ttl_ms.is_some());
            self.schedule.touch(key, &mut queue.slot);
        }
        if self.targets.is_empty() {
            return Ok(Ticket::NONE);
        }
        self.schedule.copies += self.targets.len() as u64;
        let message = NewMessage {
            content: payload.content(),
            enqueued_ms: self.clock.wall_ms,
            expires_ms: handling.ttl_ms.map(|ttl_ms| self.clock.wall_ms + ttl_ms),
        };
        self.store.append(&self.targets, message)
    }
}
