//! Transactions. A commit happens within one turn, so the store writes it as one atomic batch.

use std::mem;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{ChannelId, Held, Mode, Outcome};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::message::{Handling, Payload};
use crate::publish::Publication;
use crate::queue::QueueKey;
use crate::route::Route;

#[derive(Default)]
pub(super) struct Transaction {
    publishes: Vec<Deferred>,
    held_bytes: u64,
    pub settlements: Vec<(u64, Held, Outcome)>,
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
    /// queue would refuse any of it, none of it is applied.
    pub fn commit_transaction(&mut self, id: ChannelId) -> Result<(), BrokerError> {
        let publishes = mem::take(&mut self.transaction(id)?.publishes);
        self.transaction(id)?.held_bytes = 0;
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
        for (_, held, outcome) in mem::take(&mut self.transaction(id)?.settlements) {
            self.settle_now(id, held, outcome);
        }
        // Lets the moves of rejected messages join the batch.
        self.flush();
        self.hold_output_until_synced(self.channels[id].session.connection);
        Ok(())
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
            let settlements = mem::take(transaction).settlements.into_iter();
            channel
                .unacked
                .restore(settlements.map(|(tag, held, _)| (tag, held)));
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
        transaction.held_bytes += (deferred.payload.len() + bookkeeping_bytes) as u64;
        if transaction.held_bytes > limit {
            refuse!(
                PreconditionFailed,
                "transaction is larger than configured max size {limit}"
            );
        }
        transaction.publishes.push(deferred);
        Ok(())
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
