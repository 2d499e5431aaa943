//! Dead-lettering.
//!
//! A move appends to the targets and removes from the source between two commits, so a crash leaves
//! the message in exactly one place. It never recurses: a target that overflows in turn is only
//! touched, and makes its own moves when it is tended.

use std::rc::Rc;
use std::time::Duration;

use warren_storage::{Fetch, Message, MessageId, Store};

use super::death::{self, Death, Reason};
use super::schedule::{BYTES_PER_UNIT, MOVE_UNITS, Step};
use super::{Overflow, Queue, QueueKey};
use crate::broker::Broker;
use crate::definitions::ExchangeKey;
use crate::message::{Handling, Payload, Properties};
use crate::route::Route;
use crate::span::{Span, SpanQueue};

/// How long a move that could not be made waits to be tried again.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many such messages are taken out of the way of those behind them.
const POSTPONED_MAX: usize = 1024;
/// How many `reject-publish-dlx` queues may pass on one message that they have no room for. That
/// happens within one move, and among many such queues the paths multiply.
const REFUSALS_MAX: usize = 2048;

/// Messages that the store counts as taken, and that wait to be moved.
#[derive(Default)]
pub(super) struct Condemned {
    due: SpanQueue<Reason>,
    postponed: Vec<(MessageId, Reason)>,
    retry_at: Duration,
}

/// The message went nowhere, and must stay where it is.
pub(crate) struct Kept;

enum Progress {
    Gone,
    /// The queue will be touched when the message is loaded or the store has credit.
    Waiting,
    Kept,
}

impl Queue {
    fn keeps_undelivered(&self) -> bool {
        self.settings
            .dead_letter
            .as_ref()
            .is_some_and(|settings| settings.at_least_once)
    }

    /// Gives up on a message that has no exchange to go to, unless the queue must keep it.
    fn drop_undeliverable(&mut self) -> Result<(), Kept> {
        if self.keeps_undelivered() {
            return Err(Kept);
        }
        self.counters.dropped += 1;
        Ok(())
    }

    /// Lists taken messages to be moved or dropped when the queue is next tended.
    pub fn condemn_later(&mut self, messages: Span, reason: Reason) {
        self.condemned.due.push(messages, reason);
    }

    /// Whether so many wait to be moved that no more should be taken for that.
    #[inline]
    pub(super) fn has_moves_pending(&self) -> bool {
        self.condemned.due.len() >= POSTPONED_MAX as u64
    }

    /// Drops a taken message, or lists it to be moved when the queue is next tended.
    pub fn condemn(&mut self, store: &mut Store, message: MessageId, reason: Reason) {
        if self.settings.dead_letter.is_some() {
            self.condemn_later(Span::of(message), reason);
        } else {
            store.remove(self.id, message);
            self.counters.dropped += 1;
        }
    }
}

impl Broker {
    /// Moves a rejected message within the present batch, if it can be. Returns whether it has left.
    pub(crate) fn move_rejected(&mut self, key: QueueKey, message: &Message) -> bool {
        let has_left = self.queues.contains_key(key)
            && match self.dead_letter_exchange(key) {
                Some(_) => self.dead_letter(key, Reason::Rejected, Payload::stored(message)),
                None => self.queues[key].drop_undeliverable(),
            }
            .is_ok();
        if has_left {
            self.store.remove(self.queues[key].id, message.head.id);
        }
        has_left
    }

    pub(super) fn move_condemned(&mut self, key: QueueKey, step: &mut Step) {
        let condemned = &mut self.queues[key].condemned;
        if condemned.retry_at <= self.clock.monotonic {
            for (message, reason) in condemned.postponed.drain(..) {
                condemned.due.push(Span::of(message), reason);
            }
        }
        while !step.is_spent()
            && let Some((message, reason)) = self.queues[key].condemned.due.front()
        {
            match self.discard_message(key, message, reason, step) {
                Progress::Gone => {}
                Progress::Waiting => break,
                Progress::Kept => self.postpone(key, message, reason),
            }
            self.queues[key].condemned.due.pop();
        }
        let condemned = &self.queues[key].condemned;
        if !condemned.postponed.is_empty() {
            let retry_at = condemned.retry_at;
            self.touch_at(key, retry_at);
        }
    }

    /// Drops or moves a ready message that is due or at the head of its priority. Returns whether it has left.
    pub(super) fn discard_head(
        &mut self,
        key: QueueKey,
        message: MessageId,
        reason: Reason,
        step: &mut Step,
    ) -> bool {
        match self.discard_message(key, message, reason, step) {
            Progress::Gone => true,
            Progress::Waiting => false,
            Progress::Kept => {
                let queue = &self.queues[key];
                let is_set_aside = queue.condemned.postponed.len()
                    + queue.condemned.due.len() as usize
                    <= POSTPONED_MAX
                    && matches!(self.store.head(queue.id), Fetch::Ready(head) if head.id == message)
                    && matches!(self.store.take(queue.id), Fetch::Ready(_));
                if is_set_aside {
                    self.postpone(key, message, reason);
                }
                self.touch_at(key, self.clock.monotonic + RETRY_DELAY);
                is_set_aside
            }
        }
    }

    fn postpone(&mut self, key: QueueKey, message: MessageId, reason: Reason) {
        let condemned = &mut self.queues[key].condemned;
        if condemned.postponed.is_empty() {
            condemned.retry_at = self.clock.monotonic + RETRY_DELAY;
        }
        condemned.postponed.push((message, reason));
    }

    fn discard_message(
        &mut self,
        key: QueueKey,
        message: MessageId,
        reason: Reason,
        step: &mut Step,
    ) -> Progress {
        let id = self.queues[key].id;
        step.spend(1);
        if self.dead_letter_exchange(key).is_none() {
            if self.queues[key].drop_undeliverable().is_err() {
                return Progress::Kept;
            }
        } else if !self.has_credit() {
            self.schedule.awaiting_credit.insert(key);
            return Progress::Waiting;
        } else {
            match self.store.read(id, message) {
                Fetch::Ready(stored) => {
                    step.spend(MOVE_UNITS + stored.payload.len() / BYTES_PER_UNIT);
                    let copies = self.schedule.copies;
                    let outcome = self.dead_letter(key, reason, Payload::stored(&stored));
                    step.spend_on_copies(self.schedule.copies - copies);
                    if outcome.is_err() {
                        return Progress::Kept;
                    }
                }
                Fetch::Loading => return Progress::Waiting,
                // Damage has destroyed it, and the store has reported that.
                Fetch::Empty => {}
            }
        }
        self.store.remove(id, message);
        Progress::Gone
    }

    /// Publishes a message to the dead-letter exchange of `source`, and on from each target that
    /// is full and dead-letters what it refuses.
    pub(crate) fn dead_letter(
        &mut self,
        source: QueueKey,
        reason: Reason,
        payload: Payload<'_>,
    ) -> Result<(), Kept> {
        let mut refusals = Vec::new();
        self.forward(source, reason, payload, &mut refusals)?;
        for _ in 0..REFUSALS_MAX {
            let Some((queue, envelope)) = refusals.pop() else {
                break;
            };
            let payload = Payload::borrowed(&envelope, payload.body());
            // Other queues may have their copies by now, so the move cannot be tried again.
            let _ = self.forward(queue, Reason::MaxLength, payload, &mut refusals);
        }
        for (queue, _) in refusals {
            self.queues[queue].counters.dropped += 1;
        }
        Ok(())
    }

    fn forward(
        &mut self,
        source: QueueKey,
        reason: Reason,
        payload: Payload<'_>,
        refusals: &mut Vec<(QueueKey, Rc<Vec<u8>>)>,
    ) -> Result<(), Kept> {
        let queue = &self.queues[source];
        let (Some(settings), Some(exchange)) = (
            &queue.settings.dead_letter,
            self.dead_letter_exchange(source),
        ) else {
            return Ok(());
        };
        let death = Death {
            queue: &queue.definition.name,
            reason,
            wall_ms: self.clock.wall_ms,
            settings,
        };
        let envelope = payload.envelope().ok_or(Kept)?;
        let letter = Rc::new(death.record(
            &envelope,
            &Properties::parse(envelope.properties()).ok_or(Kept)?,
        ));
        let payload = Payload::borrowed(&letter, payload.body());
        let envelope = payload.envelope().ok_or(Kept)?;
        let properties = Properties::parse(envelope.properties()).ok_or(Kept)?;

        let mut route = Route::default();
        self.route(exchange, &envelope, &properties, &mut route);
        let is_unroutable = route.is_empty();
        let cycle = death::queues_in_cycle(&envelope, &properties);
        route
            .queues
            .retain(|&key| !cycle.contains(&self.queues[key].definition.name.as_bytes()));
        let (full, open) = self.split_by_room(&route.queues, payload);
        if self.queues[source].keeps_undelivered() && (is_unroutable || !full.is_empty()) {
            return Err(Kept);
        }

        self.hold_delayed(&route.delays, payload)
            .map_err(|_| Kept)?;
        self.enqueue(&open, payload, Handling::new(&properties, None))
            .map_err(|_| Kept)?;
        self.deliver_replies(&route.replies, payload);
        self.queues[source].counters.dead_lettered += 1;
        for key in full {
            if self.queues[key].settings.overflow == Overflow::RejectPublishDeadLetter {
                refusals.push((key, Rc::clone(&letter)));
            }
        }
        Ok(())
    }

    fn dead_letter_exchange(&self, key: QueueKey) -> Option<ExchangeKey> {
        let queue = &self.queues[key];
        let name = &queue.settings.dead_letter.as_ref()?.exchange;
        self.definitions.vhosts[queue.vhost]
            .exchanges
            .get(name)
            .copied()
    }
}
