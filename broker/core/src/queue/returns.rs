//! Deliveries that come back: counting them, holding them off for a while, and giving up on them.

use warren_storage::{Message, MessageId};

use super::schedule::Step;
use super::{QueueKey, Reason};
use crate::broker::Broker;
use crate::definitions::Arguments;
use crate::error::BrokerError;
use crate::message::{Payload, TTL_MS_MAX};

const COUNT_HEADER: &str = "x-delivery-count";
/// What counting a return costs, and then what parking the message does.
const COUNT_UNITS: usize = 2;
const PARK_UNITS: usize = 8;

/// How a delivery came back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Return {
    /// By a nack or a recover.
    Released,
    /// By a reject, or with its channel's end.
    Failed,
}

#[derive(Clone, Copy, Debug)]
struct Backoff {
    /// `None` if every kind of return is delayed.
    only: Option<Return>,
    min_ms: u64,
    max_ms: u64,
}

/// What a queue that counts returns does with the count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReturnSettings {
    limit: Option<u64>,
    backoff: Option<Backoff>,
}

impl ReturnSettings {
    /// `None` for a queue that has no use for the count.
    pub(super) fn parse(
        arguments: Arguments<'_>,
        is_quorum: bool,
    ) -> Result<Option<Box<Self>>, BrokerError> {
        let limit = arguments.integer("x-delivery-limit")?;
        let delay = |name| arguments.bounded(name, TTL_MS_MAX, "value_too_large");
        let (min_ms, max_ms) = (delay("x-delayed-retry-min")?, delay("x-delayed-retry-max")?);
        let delayed = match arguments.text("x-delayed-retry-type")? {
            None | Some("disabled") => None,
            Some("all") => Some(None),
            Some("failed") => Some(Some(Return::Failed)),
            Some("returned") => Some(Some(Return::Released)),
            Some(_) => {
                return Err(arguments.invalid("x-delayed-retry-type", "invalid_delayed_retry_type"));
            }
        };
        // The minimum may yet come from a policy, so a type without one is no error.
        let backoff = delayed.zip(min_ms.filter(|&min_ms| min_ms > 0));
        let settings = Self {
            limit: limit.and_then(|limit| limit.try_into().ok()),
            backoff: backoff.map(|(only, min_ms)| Backoff {
                only,
                min_ms,
                max_ms: max_ms.unwrap_or(min_ms),
            }),
        };
        let counts = is_quorum || limit.is_some() || backoff.is_some();
        Ok(counts.then(|| Box::new(settings)))
    }
}

/// The message as a consumer is to see it once it has come back.
#[cold]
pub(super) fn with_delivery_count(message: Message) -> Message {
    let count = i64::from(message.head.returns);
    let Some(mut payload) =
        Payload::stored(&message).envelope_with_header(COUNT_HEADER, count.into())
    else {
        return message;
    };
    payload.extend_from_slice(message.body());
    Message {
        payload: payload.into(),
        ..message
    }
}

impl Broker {
    /// Takes one step through the deliveries that clients have settled in bulk or given back.
    pub(super) fn finish_settlements(&mut self, key: QueueKey, step: &mut Step) {
        while !step.is_spent()
            && let Some((message, how)) = self.queues[key].returning.front()
        {
            step.spend(1);
            let queue = &self.queues[key];
            match queue.settings.returns.as_deref().copied() {
                None => self.store.requeue(queue.id, message),
                // A delay needs a record, and a full disk must not keep consumers from their messages.
                Some(settings)
                    if settings.backoff.is_some() && !self.has_credit() && !self.alarms().disk =>
                {
                    self.schedule.awaiting_credit.insert(key);
                    break;
                }
                Some(settings) => self.count_return(key, message, how, settings, step),
            }
            self.queues[key].returning.pop();
        }
        let queue = &mut self.queues[key];
        while !step.is_spent()
            && let Some((message, ())) = queue.acknowledged.pop()
        {
            self.store.remove(queue.id, message);
            step.spend(1);
        }
    }

    /// Removes all that has been acknowledged, because the pump will take no more steps.
    pub(crate) fn remove_acknowledged(&mut self) {
        for queue in self.queues.values_mut() {
            while let Some((message, ())) = queue.acknowledged.pop() {
                self.store.remove(queue.id, message);
            }
        }
    }

    fn count_return(
        &mut self,
        key: QueueKey,
        message: MessageId,
        how: Return,
        settings: ReturnSettings,
        step: &mut Step,
    ) {
        let queue = &mut self.queues[key];
        let id = queue.id;
        let count = u64::from(self.store.count_return(id, message));
        step.spend(COUNT_UNITS);
        if settings.limit.is_some_and(|limit| count > limit) {
            queue.condemn(&mut self.store, message, Reason::DeliveryLimit);
        } else if let Some(Backoff {
            only,
            min_ms,
            max_ms,
        }) = settings.backoff
            && only.is_none_or(|only| only == how)
            && (self.has_credit() || !self.alarms().disk)
        {
            self.retry_later(key, message, min_ms.saturating_mul(count).min(max_ms));
            step.spend(PARK_UNITS);
        } else {
            self.store.requeue(id, message);
        }
    }
}
