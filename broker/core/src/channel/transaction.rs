//! Transactions. A commit happens within one turn, so the store writes it as one atomic batch.

use std::mem;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use warren_storage::{Fetch, Message};

use super::{ChannelId, Held, Mode, Outcome};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::message::{Handling, Payload};
use crate::publish::Publication;
use crate::queue::QueueKey;
use crate::route::Route;

/// Smaller messages wait in the store for room, and are never refused for the lack of it.
const ROOM_CHECK_BYTES_MIN: u64 = 8 << 10;

/// The share of the memory watermark that all uncommitted publishes may take. If they raised the
/// alarm, it would hold the commits that are the only thing that could clear it.
const WATERMARK_PERCENT_MAX: u64 = 75;
/// That is checked each time they have grown past a multiple of this.
const WATERMARK_CHECK_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Transaction {
    publishes: Vec<Deferred>,
    /// This one's part of [`Broker::uncommitted_bytes`].
    published_bytes: u64,
    held_bytes: u64,
    settlements: Vec<(Held, Outcome)>,
    /// The rejected messages that the commit will move, by delivery tag.
    dead_letters: FxHashMap<u64, Message>,
    /// How many of the settlements have been looked at for that.
    examined: usize,
}

impl Transaction {
    /// How many publishes and settlements wait for the commit.
    pub fn sizes(&self) -> (usize, usize) {
        let settled = self.settlements.iter().map(|(held, _)| held.messages.len());
        (self.publishes.len(), settled.sum::<u64>() as usize)
    }

    pub fn add_settlement(&mut self, held: Held, outcome: Outcome) {
        self.settlements.push((held, outcome));
    }

    fn charge(&mut self, bytes: usize, limit: u64) -> Result<(), BrokerError> {
        self.held_bytes += bytes as u64;
        if self.held_bytes > limit {
            refuse!(
                PreconditionFailed,
                "transaction is larger than configured max size {limit}"
            );
        }
        Ok(())
    }
}

struct Deferred {
    payload: Bytes,
    body_bytes: usize,
    handling: Handling,
    mandatory: bool,
    route: Route,
}

impl Broker {
    /// Makes the channel's later publishes and acks wait for [`Self::commit_transaction`].
    pub fn enable_transactions(&mut self, id: ChannelId) -> Result<(), BrokerError> {
        match &mut self.channels[id].mode {
            mode @ Mode::Plain => *mode = Mode::Transactional(Transaction::default()),
            Mode::Transactional(_) => {}
            Mode::Confirming(_) => {
                refuse!(PreconditionFailed, "cannot switch from confirm to tx mode")
            }
        }
        Ok(())
    }

    /// Applies the transaction, and holds the connection's output until that is durable. If a full
    /// queue or disk would refuse any of it, none of it is applied.
    ///
    /// Returns false, with nothing applied, while a rejected message is read from the disk to be
    /// dead-lettered. The connection will be woken, and should then ask again.
    pub fn commit_transaction(&mut self, id: ChannelId) -> Result<bool, BrokerError> {
        if !self.load_dead_letters(id)? {
            return Ok(false);
        }
        let publishes = mem::take(&mut self.transaction(id)?.publishes);
        let held_bytes = self.transaction(id)?.held_bytes;
        if self.overflows_the_disk(held_bytes) {
            refuse!(
                PreconditionFailed,
                "transaction of {held_bytes} bytes does not fit on the disk"
            );
        }
        if self.overflows_a_queue(&publishes) {
            refuse!(PreconditionFailed, "partial tx completion");
        }
        for deferred in &publishes {
            let publication = Publication {
                payload: Payload::shared(&deferred.payload, deferred.body_bytes),
                handling: deferred.handling,
                mandatory: deferred.mandatory,
            };
            if self.distribute(id, publication, &deferred.route).is_none() {
                refuse!(Internal, "the store refused a message of the transaction");
            }
        }
        let transaction = mem::take(self.transaction(id)?);
        self.uncommitted_bytes -= transaction.published_bytes;
        for (held, outcome) in transaction.settlements {
            if outcome != Outcome::Reject || transaction.dead_letters.is_empty() {
                self.settle_now(id, held, outcome, false);
                continue;
            }
            for single in held.singles() {
                match transaction.dead_letters.get(&single.first_tag()) {
                    Some(message) if self.move_rejected(single.source.queue, message) => {
                        self.release_prefetch(id, single)
                    }
                    _ => self.settle_now(id, single, outcome, false),
                }
            }
        }
        self.hold_output_until_synced(self.channels[id].session.connection);
        Ok(true)
    }

    /// Drops the transaction's publishes. The deliveries that it settled are unsettled again.
    pub fn roll_back_transaction(&mut self, id: ChannelId) -> Result<(), BrokerError> {
        self.transaction(id)?;
        self.abandon_transaction(id);
        Ok(())
    }

    pub(super) fn abandon_transaction(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        if let Mode::Transactional(transaction) = &mut channel.mode {
            self.uncommitted_bytes -= transaction.published_bytes;
            let settlements = mem::take(transaction).settlements;
            for (held, _) in &settlements {
                self.timeouts.check_by(id, channel, held.source.deadline);
            }
            channel
                .unacked
                .restore(settlements.into_iter().map(|(held, _)| held));
        }
    }

    pub(crate) fn defer_publish(
        &mut self,
        id: ChannelId,
        Publication {
            payload,
            handling,
            mandatory,
        }: Publication<'_>,
        route: &Route,
    ) -> Result<(), BrokerError> {
        let limit = self.limits.transaction_bytes_max;
        let transaction = self.transaction(id)?;
        let deferred = Deferred {
            payload: payload.to_bytes(),
            body_bytes: payload.body().len(),
            handling,
            mandatory,
            route: route.clone(),
        };
        let bookkeeping_bytes = size_of::<Deferred>() + size_of_val(&route.queues[..]);
        let bytes = deferred.payload.len() + bookkeeping_bytes;
        transaction.charge(bytes, limit)?;
        transaction.publishes.push(deferred);
        transaction.published_bytes += bytes as u64;
        self.add_uncommitted(bytes as u64)
    }

    fn add_uncommitted(&mut self, bytes: u64) -> Result<(), BrokerError> {
        let checks = self.uncommitted_bytes / WATERMARK_CHECK_BYTES;
        self.uncommitted_bytes += bytes;
        if self.uncommitted_bytes / WATERMARK_CHECK_BYTES > checks
            && let limit = self.store.statistics().memory_bytes_max / 100 * WATERMARK_PERCENT_MAX
            && self.uncommitted_bytes > limit
        {
            refuse!(
                PreconditionFailed,
                "uncommitted transactions hold more than the {limit} bytes that the memory \
                 watermark leaves for them"
            );
        }
        Ok(())
    }

    /// Returns whether every message that the commit will dead-letter is in memory.
    fn load_dead_letters(&mut self, id: ChannelId) -> Result<bool, BrokerError> {
        loop {
            let transaction = self.transaction(id)?;
            let Some(&(held, outcome)) = transaction.settlements.get(transaction.examined) else {
                return Ok(true);
            };
            let queue = self.queues.get(held.source.queue);
            if outcome == Outcome::Reject
                && queue.is_some_and(|queue| queue.settings.dead_letter.is_some())
            {
                for single in held.singles() {
                    if !self.load_dead_letter(id, single)? {
                        return Ok(false);
                    }
                }
            }
            self.transaction(id)?.examined += 1;
        }
    }

    /// The same for one delivery, whose queue exists.
    fn load_dead_letter(&mut self, id: ChannelId, single: Held) -> Result<bool, BrokerError> {
        let (tag, limit) = (single.first_tag(), self.limits.transaction_bytes_max);
        let is_loaded = self.transaction(id)?.dead_letters.contains_key(&tag);
        let Some(rejected) = single.messages.first().filter(|_| !is_loaded) else {
            return Ok(true);
        };
        let queue = &mut self.queues[single.source.queue];
        match self.store.read(queue.id, rejected) {
            Fetch::Ready(message) => {
                let transaction = self.transaction(id)?;
                transaction.charge(message.payload.len() + size_of::<Message>(), limit)?;
                transaction.dead_letters.insert(tag, message);
            }
            Fetch::Loading => {
                queue.add_fetcher(self.channels[id].session.connection);
                return Ok(false);
            }
            Fetch::Empty => {}
        }
        Ok(true)
    }

    /// An append cannot be undone, so there must be room for all of them before the first.
    fn overflows_the_disk(&self, held_bytes: u64) -> bool {
        held_bytes >= ROOM_CHECK_BYTES_MIN && {
            let statistics = self.store.statistics();
            held_bytes + statistics.segment_bytes > statistics.disk_free_bytes
        }
    }

    fn overflows_a_queue(&self, publishes: &[Deferred]) -> bool {
        let mut totals = FxHashMap::<QueueKey, (u64, u64)>::default();
        for deferred in publishes {
            for &queue in &deferred.route.queues {
                let (count, body_bytes) = totals.entry(queue).or_default();
                *count += 1;
                *body_bytes += deferred.body_bytes as u64;
            }
        }
        totals
            .into_iter()
            .any(|(queue, (count, body_bytes))| self.lacks_room(queue, count, body_bytes))
    }

    fn transaction(&mut self, id: ChannelId) -> Result<&mut Transaction, BrokerError> {
        match &mut self.channels[id].mode {
            Mode::Transactional(transaction) => Ok(transaction),
            _ => refuse!(PreconditionFailed, "channel is not transactional"),
        }
    }
}
