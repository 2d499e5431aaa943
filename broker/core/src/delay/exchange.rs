//! The `x-delayed-message` exchange, which holds a message for `x-delay` milliseconds and then
//! routes it. The release appends and removes in one batch.

use std::num::IntErrorKind;

use warren_routing::{TableRef, Value};
use warren_storage::{Message, NewMessage, QueueId, StoreError, Target, Ticket};

use crate::broker::Broker;
use crate::definitions::ExchangeKey;
use crate::message::{Handling, Payload, Property, TTL_MS_MAX};
use crate::publish::parse_expiration;
use crate::route::Route;

const DELAY_HEADER: &str = "x-delay";

/// The part of a route that ends, for now, at a delayed exchange.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delayed {
    pub line: QueueId,
    pub delay_ms: u64,
}

/// The delay that a message asks for: a positive number of any type, or one written as text.
pub(crate) fn requested_delay_ms(headers: TableRef<'_>) -> Option<u64> {
    let delay_ms = match headers.get(DELAY_HEADER)?.to_value() {
        Value::String(text) | Value::Bytes(text) => {
            match str::from_utf8(&text).ok()?.parse::<i64>() {
                Err(error) if *error.kind() == IntErrorKind::PosOverflow => i64::MAX,
                parsed => parsed.ok()?,
            }
        }
        Value::Decimal(places, digits) => i64::from(digits) / 10_i64.checked_pow(places.into())?,
        number => number
            .as_int()
            .or(number.as_float().map(|float| float as i64))?,
    };
    (delay_ms > 0).then(|| delay_ms.min(TTL_MS_MAX).cast_unsigned())
}

impl Broker {
    /// Keeps a message in each delayed exchange that it has reached.
    #[inline]
    pub(crate) fn hold_delayed(
        &mut self,
        delays: &[Delayed],
        payload: Payload<'_>,
    ) -> Result<Ticket, StoreError> {
        match delays.first() {
            Some(first) => self.append_delayed(delays, first.delay_ms, payload),
            None => Ok(Ticket::NONE),
        }
    }

    fn append_delayed(
        &mut self,
        delays: &[Delayed],
        delay_ms: u64,
        payload: Payload<'_>,
    ) -> Result<Ticket, StoreError> {
        // Consumers can tell from the negated header that the message waited, and no exchange
        // delays it again.
        let negated = -delay_ms.cast_signed();
        let negated = i32::try_from(negated).map_or(Value::I64(negated), Value::I32);
        let envelope = payload.envelope_with_header(DELAY_HEADER, negated);
        let envelope = envelope.expect("it was parsed to be routed");
        self.targets.clear();
        for &Delayed { line, .. } in delays {
            self.targets.push(Target {
                queue: line,
                priority: 0,
                persistent: true,
            });
            self.delay_lines.visit_at(line, self.clock.monotonic);
        }
        let message = NewMessage {
            content: Payload::borrowed(&envelope, payload.body()).content(),
            enqueued_ms: self.clock.wall_ms,
            expires_ms: self.deadline_after(delay_ms),
        };
        self.store.append(&self.targets, message)
    }

    /// Routes a message whose time has come, by the bindings of now. Returns false if it must stay.
    pub(super) fn release_delayed(&mut self, exchange: ExchangeKey, message: &Message) -> bool {
        let payload = Payload::stored(message);
        let Some((envelope, properties)) = payload.parse() else {
            return false;
        };
        let mut route = Route::default();
        self.route(exchange, &envelope, &properties, &mut route);
        self.counters.unroutable += u64::from(route.is_empty());
        // Its time to live starts now, as it enters a queue.
        let expiration = properties.get(Property::Expiration);
        let handling = Handling::new(
            &properties,
            expiration.and_then(|text| parse_expiration(text).ok()),
        );
        let body_bytes = payload.body().len() as u64;
        if route
            .queues
            .iter()
            .any(|&key| self.lacks_room(key, 1, body_bytes))
        {
            let outcome = self.enqueue_where_room(&route.queues, payload, handling);
            self.counters.refused += u64::from(matches!(outcome, Ok(None)));
            return outcome.is_ok();
        }
        self.enqueue(&route.queues, payload, handling).is_ok()
    }
}
