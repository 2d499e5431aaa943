//! The broker's state, and the pump that keeps it moving between the turns of connections.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use warren_storage::{Event, QueueId, Store, StoreError, Target, Ticket};

use crate::admission::Admission;
use crate::channel::{Channel, ChannelId, Timeouts};
use crate::connection::{Bell, Connection, ConnectionId};
use crate::definitions::Definitions;
use crate::delay::DelayLines;
use crate::error::RestoreError;
use crate::job::Jobs;
use crate::link::Links;
use crate::operator::JobOrder;
use crate::queue::{Consumer, ConsumerId, Queue, QueueKey, Schedule};
use crate::route::Router;
use crate::statistics::Statistics;

/// The time, read once by the caller for a whole turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// From any origin that stays the same while the broker runs.
    pub monotonic: Duration,
    /// Since the Unix epoch. Messages carry this, because they outlive the process.
    pub wall_ms: u64,
}

impl Clock {
    /// When to look again at something that is due at `wall_ms`.
    pub(crate) fn time_of(self, wall_ms: u64) -> Duration {
        // The wall clock may be set forward meanwhile.
        const WAIT_MS_MAX: u64 = 60_000;
        let wait_ms = wall_ms.saturating_sub(self.wall_ms).min(WAIT_MS_MAX);
        self.monotonic + Duration::from_millis(wait_ms)
    }
}

/// What the broker allows a client, whatever its protocol.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The largest body.
    pub message_bytes_max: u64,
    /// The most that one channel may publish in a transaction before it commits.
    pub transaction_bytes_max: u64,
    /// How deep tables and arrays may nest in headers and arguments.
    pub table_depth_max: usize,
    /// How many connections may be logged in at once.
    pub connections_max: Option<usize>,
    /// How many channels may be open at once, over all connections.
    pub channels_max: Option<usize>,
    /// How many consumers one channel may have.
    pub channel_consumers_max: Option<usize>,
    /// The users who may log in only from this machine.
    pub loopback_users: Vec<String>,
}

/// Totals since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Messages that clients published.
    pub published: u64,
    /// Those that had no route.
    pub unroutable: u64,
    /// Those that a full queue or the store refused.
    pub refused: u64,
}

/// Why the broker is closing its connections.
#[derive(Clone, Debug)]
pub enum Stop {
    /// An operator asked it to.
    Shutdown,
    /// The store can make nothing more durable.
    Failure(Arc<StoreError>),
}

/// What waits for a ticket to become durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Waiter {
    Confirms(ChannelId),
    Output(ConnectionId),
}

/// One node's definitions, queues and connections, and the store under them.
///
/// Identifiers that the broker hands out must not be used after the call that ends them.
pub struct Broker {
    pub(crate) store: Store,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
    pub(crate) counters: Counters,
    pub(crate) stop: Option<Stop>,

    pub(crate) definitions: Definitions,
    pub(crate) queues: SlotMap<QueueKey, Queue>,
    pub(crate) queue_keys: FxHashMap<QueueId, QueueKey>,

    pub(crate) connections: SlotMap<ConnectionId, Connection>,
    pub(crate) session_count: usize,
    pub(crate) channels: SlotMap<ChannelId, Channel>,
    /// What the publishes in all open transactions take.
    pub(crate) uncommitted_bytes: u64,
    pub(crate) consumers: SlotMap<ConsumerId, Consumer>,
    /// The channels that consume direct replies, by the address that their requests carry.
    pub(crate) reply_channels: HashMap<String, ChannelId>,

    pub(crate) admission: Admission,
    pub(crate) schedule: Schedule,
    pub(crate) delay_lines: DelayLines,
    pub(crate) timeouts: Timeouts,
    pub(crate) jobs: Jobs,
    pub(crate) links: Links,
    pub(crate) orders: Vec<JobOrder>,
    pub(crate) statistics: Statistics,
    pub(crate) waiters: BinaryHeap<Reverse<(Ticket, Waiter)>>,
    pub(crate) pump_bell: Bell,

    // Kept between messages so that none of them allocates.
    pub(crate) router: Router,
    pub(crate) targets: Vec<Target>,
}

impl Broker {
    /// Restores the definitions and queues in `store`.
    pub fn new(store: Store, limits: Limits, clock: Clock) -> Result<Self, RestoreError> {
        let mut broker = Self {
            store,
            limits,
            clock,
            counters: Counters::default(),
            stop: None,
            definitions: Definitions::new(),
            queues: SlotMap::default(),
            queue_keys: FxHashMap::default(),
            connections: SlotMap::default(),
            session_count: 0,
            channels: SlotMap::default(),
            uncommitted_bytes: 0,
            consumers: SlotMap::default(),
            reply_channels: HashMap::new(),
            admission: Admission::default(),
            schedule: Schedule::default(),
            delay_lines: DelayLines::default(),
            timeouts: Timeouts::default(),
            jobs: Jobs::default(),
            links: Links::default(),
            orders: Vec::new(),
            statistics: Statistics::default(),
            waiters: BinaryHeap::new(),
            pump_bell: Bell::new(Waker::noop().clone()),
            router: Router::default(),
            targets: Vec::new(),
        };
        broker.restore()?;
        Ok(broker)
    }

    /// The store, to look at.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// What clients are allowed.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Totals since the start.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Why connections must close, once they must.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// Tells the time, for a caller that looks at the broker without taking a turn.
    pub fn set_clock(&mut self, clock: Clock) {
        self.clock = clock;
    }

    /// Sets what is woken when [`Self::pump`] has work.
    pub fn set_pump_waker(&mut self, waker: Waker) {
        self.pump_bell = Bell::new(waker);
    }

    /// Commits what has changed, acts on what the store has finished, and takes one step of timers
    /// and bulk work.
    ///
    /// Call it when its waker or the disk's doorbell fires, and at the time that it returns. A time
    /// that has already come means that there is more to do once others have had a turn.
    pub fn pump(&mut self, clock: Clock) -> Option<Duration> {
        self.clock = clock;
        self.pump_bell.rearm();
        self.store.commit(clock.monotonic);
        while let Some(event) = self.store.next_event() {
            match event {
                Event::Readable(id) => {
                    self.jobs.note_readable(id);
                    self.delay_lines.visit_at(id, clock.monotonic);
                    if let Some(&key) = self.queue_keys.get(&id) {
                        self.touch(key);
                    }
                }
                Event::Failed(error) => self.fail(error),
                Event::BackedUp(outcome) => self.jobs.note_backup(outcome),
                Event::Damage(damage) => self.note_damage(damage),
                Event::Alarms(_) => self.touch_awaiting_credit(),
                Event::Durable(_) => {}
            }
        }
        self.release_waiters();
        if self.stop.is_some() {
            self.jobs.abandon();
            return self.store.deadline();
        }
        self.review_admission();
        self.check_timeouts();
        let had_work = [
            self.advance_definitions(),
            self.run_jobs(),
            self.run_delay_lines(),
            self.run_background_step(),
        ];
        if had_work.contains(&true) {
            return Some(clock.monotonic);
        }
        let deadlines = [
            self.store.deadline(),
            self.schedule.next_timer(),
            self.delay_lines.next_timer(),
            self.timeouts.next_check(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Makes the deliveries and confirms that earlier operations in this turn have made possible.
    ///
    /// [`Self::end_turn`] does this. Front ends also do it before an operation whose answer should
    /// reflect those before it, so that batching does not show.
    pub fn flush(&mut self) {
        if self.stop.is_none() {
            self.run_touched_queues();
        }
        self.release_waiters();
    }

    /// Blocks until everything so far is durable.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.store.sync()
    }

    /// Tells every connection to close, after confirming what it has published.
    pub fn shut_down(&mut self) {
        self.remove_acknowledged();
        if let Err(error) = self.sync() {
            self.fail(Arc::new(error));
        }
        self.release_waiters();
        self.stop.get_or_insert(Stop::Shutdown);
        self.jobs.abandon();
        self.wake_every_connection();
    }

    /// Stops the store cleanly.
    pub fn close(self) -> Result<(), StoreError> {
        self.store.close()
    }

    /// A name that no client can guess.
    pub(crate) fn random_name(&self, prefix: &str) -> String {
        let words: [_; 4] = std::array::from_fn(|_| self.store.disk().random().to_le_bytes());
        let token = BASE64_URL_SAFE_NO_PAD.encode(words.as_flattened());
        format!("{prefix}{token}")
    }

    fn release_waiters(&mut self) {
        let durable = self.store.durable();
        while let Some(&Reverse((ticket, waiter))) = self.waiters.peek()
            && ticket <= durable
        {
            self.waiters.pop();
            match waiter {
                Waiter::Confirms(channel) => self.send_confirms(channel, durable),
                Waiter::Output(connection) => {
                    if let Some(connection) = self.connections.get_mut(connection) {
                        connection.bell.ring();
                    }
                }
            }
        }
    }

    fn fail(&mut self, error: Arc<StoreError>) {
        if matches!(self.stop, Some(Stop::Failure(_))) {
            return;
        }
        self.release_waiters();
        let durable = self.store.durable();
        for connection in self.connections.values_mut() {
            connection.output.discard_held(durable);
        }
        for Reverse((_, waiter)) in std::mem::take(&mut self.waiters) {
            if let Waiter::Confirms(channel) = waiter {
                self.refuse_unconfirmed(channel);
            }
        }
        self.stop = Some(Stop::Failure(error));
        self.wake_every_connection();
    }

    fn wake_every_connection(&mut self) {
        for connection in self.connections.values() {
            connection.bell.ring_anyway();
        }
    }
}
