//! A connection's place in the broker, and the turns that it takes.

use std::cmp::Reverse;
use std::mem;
use std::task::Waker;

use bytes::Buf;
use rustc_hash::FxHashSet;
use warren_storage::Ticket;

use crate::broker::{Broker, Clock, Waiter};
use crate::channel::{ChannelId, Pace};
use crate::operator::Introduction;
use crate::output::{Outgoing, Output};
use crate::queue::{QueueKey, Room, Stalled};
use crate::session::Session;
use crate::statistics::{Tally, Wire};

slotmap::new_key_type! {
    /// One connection, from [`Broker::connect`] to [`Broker::disconnect`].
    pub struct ConnectionId;
}

/// A waker that fires once until its task has looked at what it was woken for.
pub(crate) struct Bell {
    waker: Waker,
    has_rung: bool,
}

impl Bell {
    pub fn new(waker: Waker) -> Self {
        let has_rung = false;
        Self { waker, has_rung }
    }

    #[inline]
    pub fn ring(&mut self) {
        if !mem::replace(&mut self.has_rung, true) {
            self.waker.wake_by_ref();
        }
    }

    /// For news other than output, which a task wants even while it cannot write.
    pub fn ring_anyway(&self) {
        self.waker.wake_by_ref();
    }

    pub fn rearm(&mut self) {
        self.has_rung = false;
    }
}

pub(crate) struct Connection {
    pub output: Output,
    pub bell: Bell,
    /// Whether it counts against the limit on connections, as a client's does.
    pub has_session: bool,
    pub session: Option<Session>,
    pub eviction: Option<Box<str>>,
    pub introduction: Option<Box<Introduction>>,
    pub wire: Wire,
    pub tally: Tally<Wire>,
    pub channels: FxHashSet<ChannelId>,
    pub exclusive_queues: FxHashSet<QueueKey>,
    /// The queues that it has acknowledged or purged more of than could be removed at once.
    pub acknowledging: FxHashSet<QueueKey>,
    /// Consumers that wait for room in `output`.
    pub stalled: Stalled,
    /// The broker's count of publishes when this connection last added to it.
    pub last_publish: u64,
    /// How it last published for a confirm, and the sync that ends that.
    pub pace: (Pace, Ticket),
}

impl Broker {
    /// Adds a connection that has yet to log in. `waker` fires when it should take a turn.
    pub fn connect(&mut self, waker: Waker) -> ConnectionId {
        self.connections.insert(Connection {
            output: Output::new(),
            bell: Bell::new(waker),
            has_session: false,
            session: None,
            eviction: None,
            introduction: None,
            wire: Wire::default(),
            tally: Tally::default(),
            channels: FxHashSet::default(),
            exclusive_queues: FxHashSet::default(),
            acknowledging: FxHashSet::default(),
            stalled: Stalled::default(),
            last_publish: 0,
            pace: (Pace::Ordinary, Ticket::NONE),
        })
    }

    /// Starts a turn. Operations up to [`Self::end_turn`] all happen at the time given.
    pub fn begin_turn(&mut self, id: ConnectionId, clock: Clock) {
        self.clock = clock;
        self.admission.begin_turn(self.counters.published);
        let connection = &mut self.connections[id];
        // The task is running, and will see its own output without being woken.
        connection.bell.has_rung = true;
        if !connection.stalled.is_empty() {
            self.offer_room(Room::Output(id));
        }
    }

    /// Ends a turn and, if `outgoing` has been sent, refills it.
    ///
    /// Returns whether the connection should take another turn as soon as it has sent `outgoing`.
    /// If not, it will be woken.
    pub fn end_turn(&mut self, id: ConnectionId, outgoing: &mut Outgoing) -> bool {
        if let Some(pace) = self.measure_pace() {
            self.connections[id].pace = pace;
        }
        // Tasks run in the order of their bells. Deliveries usually go before the write to the log.
        if self.pace(id) == Pace::LockStep {
            self.pump_bell.ring();
        }
        self.flush();
        self.pump_bell.ring();
        if outgoing.has_remaining() {
            return true;
        }
        let (connection, durable) = (&mut self.connections[id], self.store.durable());
        connection.bell.rearm();
        if let Some(part) = connection.output.take(durable) {
            *outgoing = part;
        }
        connection.output.is_ready(durable)
            || (!connection.stalled.is_empty() && connection.output.has_room_for_delivery())
    }

    /// Where a front end writes its own replies.
    #[inline]
    pub fn output(&mut self, id: ConnectionId) -> &mut Output {
        &mut self.connections[id].output
    }

    /// Whether anything written for the connection has yet to be handed over.
    pub fn has_output(&self, id: ConnectionId) -> bool {
        self.connections[id].output.waiting_bytes() > 0
    }

    /// How the connection published the messages that still wait for their confirms.
    pub fn pace(&self, id: ConnectionId) -> Pace {
        match self.connections[id].pace {
            (pace, ticket) if ticket > self.store.durable() => pace,
            _ => Pace::Ordinary,
        }
    }

    /// Whether the connection has consumers, or deliveries to settle.
    pub fn is_consuming(&self, id: ConnectionId) -> bool {
        let mut channels = self.connections[id].channels.iter();
        channels.any(|&channel| self.channels[channel].is_consuming())
    }

    /// Closes the connection's channels and deletes its exclusive queues. Its output remains.
    pub fn end_session(&mut self, id: ConnectionId) {
        for channel in mem::take(&mut self.connections[id].channels) {
            self.close_channel(channel);
        }
        self.definitions.quotas.remove_session(id);
        let connection = &mut self.connections[id];
        self.session_count -= usize::from(mem::take(&mut connection.has_session));
        connection.stalled = Stalled::default();
        connection.session = None;
        self.statistics.churn.connections_closed +=
            u64::from(connection.introduction.take().is_some());
        for queue in mem::take(&mut connection.exclusive_queues) {
            self.retire_queue(queue);
        }
    }

    /// Ends the connection's session and forgets it.
    pub fn disconnect(&mut self, id: ConnectionId, clock: Clock) {
        self.clock = clock;
        self.end_session(id);
        self.account_for_connection(id);
        self.connections.remove(id);
        self.admission.forget(id);
        self.flush();
        self.pump_bell.ring();
    }

    /// Keeps whatever is written to the connection from now on until every change so far is durable.
    pub fn hold_output_until_synced(&mut self, id: ConnectionId) {
        let ticket = self.store.ticket();
        self.hold_output(id, ticket);
    }

    /// Keeps whatever is written to the connection from now on until `ticket` is durable.
    pub(crate) fn hold_output(&mut self, id: ConnectionId, ticket: Ticket) {
        if ticket > self.store.durable() && self.connections[id].output.hold_until(ticket) {
            self.waiters.push(Reverse((ticket, Waiter::Output(id))));
        }
    }
}
