//! Totals and rate history, worked out from the counters that the hot path increments.
//!
//! A *survey* brings the totals of vhosts and of the node up to date, in bounded steps. It visits
//! only the queues that have changed. Every few seconds one also takes samples.

mod breakdown;
mod capacity;
mod figures;
mod history;

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashSet;
use warren_storage::{Damage, Latencies};

use breakdown::Breakdown;
pub use breakdown::Station;
pub(crate) use capacity::Capacity;
use figures::Total;
pub use figures::{Backlog, Churn, Deliveries, Flow, NodeFigures, Routing, Traffic, Wire};
pub(crate) use history::Tally;
use history::{NODE_RETENTION, OBJECT_RETENTION, Permits, Rounds};
pub use history::{SAMPLE_INTERVAL, Trend};

use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;
use crate::definitions::{ExchangeKey, VhostKey};
use crate::queue::QueueKey;

/// How many objects one step of a survey visits.
const STEP_OBJECTS: usize = 32;
/// So many objects keep a history unasked. A busy one takes about 10 kB for it.
const HISTORIES_UNASKED_MAX: usize = 1000;
/// With those that somebody has looked at.
const HISTORIES_MAX: usize = 5000;
const DAMAGE_REPORTS_MAX: usize = 100;

#[derive(Default)]
pub(crate) struct Statistics {
    pub churn: Churn,
    pub breakdown: Breakdown,
    pub damage: VecDeque<Damage>,
    /// Queues that may have changed since they were accounted for.
    stale: VecDeque<QueueKey>,
    /// Queues that have changed since the sample before the last.
    lively: FxHashSet<QueueKey>,
    traffic: Tally<Traffic>,
    wire: Wire,
    node: Tally<NodeFigures>,
    /// As of the last sample.
    syncs: Latencies,
    rounds: Option<Rounds>,
    permits: Permits,
    /// The node's own history is always kept, so it does not compete for `permits`.
    node_permits: Permits,
}

impl Statistics {
    #[inline]
    pub fn note_change(&mut self, key: QueueKey, is_stale: &mut bool) {
        if !mem::replace(is_stale, true) {
            self.stale.push_back(key);
        }
    }

    pub fn note_damage(&mut self, damage: Damage) {
        if self.damage.len() == DAMAGE_REPORTS_MAX {
            self.damage.pop_front();
        }
        self.damage.push_back(damage);
    }

    pub fn trend<'a, T>(&self, current: T, tally: &'a Tally<T>) -> Trend<'a, T> {
        Trend {
            current,
            tallies: vec![tally],
            rounds: self.rounds.unwrap_or_default(),
        }
    }

    /// With the figures that were last accounted for.
    pub fn accounted<'a>(&self, tally: &'a Tally<Traffic>) -> Trend<'a, Traffic> {
        self.trend(tally.figures(), tally)
    }

    pub fn keep_history<T: Copy + Default + PartialEq>(&self, tally: &mut Tally<T>) {
        tally.ask_for_history(&self.permits, HISTORIES_MAX);
    }

    fn sample<T: Copy + Default + PartialEq>(&self, tally: &mut Tally<T>, now: u32) -> bool {
        tally.ask_for_history(&self.permits, HISTORIES_UNASKED_MAX);
        tally.sample(now, OBJECT_RETENTION)
    }
}

#[derive(Clone, Copy)]
enum Subject {
    Queue(QueueKey),
    Channel(ChannelId),
    Connection(ConnectionId),
    Exchange(ExchangeKey),
    Vhost(VhostKey),
    Leg(Station, Station),
}

/// What is left to do of one survey.
pub struct Survey {
    stale_count: usize,
    /// Listed once the stale queues are done, and visited from the end.
    subjects: Option<Vec<Subject>>,
    /// The time of the round, if this one takes samples.
    round: Option<u32>,
}

impl Broker {
    /// Starts a survey. Once it has ended, totals cover everything that happened before this call.
    pub fn begin_survey(&self) -> Survey {
        Survey {
            stale_count: self.statistics.stale.len(),
            subjects: None,
            round: None,
        }
    }

    /// Starts a survey that takes samples, or says how long it is until one is due. One caller
    /// should keep doing this for as long as the broker runs.
    pub fn begin_sampling(&self) -> Result<Survey, Duration> {
        let (now, rounds) = (self.clock.monotonic, self.statistics.rounds);
        let round = history::round_at(now);
        if rounds.is_some_and(|rounds| rounds.latest == round) {
            return Err(Duration::from_secs(round.into()) + SAMPLE_INTERVAL - now);
        }
        Ok(Survey {
            round: Some(round),
            ..self.begin_survey()
        })
    }

    /// Takes one step. Returns whether there is more to do.
    pub fn advance_survey(&mut self, survey: &mut Survey) -> bool {
        if survey.stale_count > 0 {
            let count = survey.stale_count.min(STEP_OBJECTS);
            survey.stale_count -= count;
            for _ in 0..count {
                if let Some(key) = self.statistics.stale.pop_front() {
                    self.account_for_queue(key);
                }
            }
            return true;
        }
        let round = survey.round;
        let subjects = (survey.subjects).get_or_insert_with(|| self.subjects(round.is_some()));
        let step = subjects.len().saturating_sub(STEP_OBJECTS)..;
        for subject in subjects.drain(step).rev() {
            match subject {
                Subject::Channel(id) => self.account_for_channel(id),
                Subject::Connection(id) => self.account_for_connection(id),
                _ => {}
            }
            if let Some(now) = round {
                self.sample(subject, now);
            }
        }
        if let Some(now) = round.filter(|_| subjects.is_empty()) {
            self.end_round(now);
        }
        !subjects.is_empty()
    }

    /// The totals of these vhosts, or with `None` of the node, as of the last survey.
    pub(crate) fn traffic_of(&self, vhosts: Option<&[VhostKey]>) -> Trend<'_, Traffic> {
        let tally_of = |&key| &self.definitions.vhosts[key].tally;
        let mut trend = (self.statistics).trend(Traffic::default(), &self.statistics.traffic);
        if let Some(vhosts) = vhosts {
            trend.tallies = vhosts.iter().map(tally_of).collect();
        }
        for tally in &trend.tallies {
            trend.current.shift(&Traffic::default(), &tally.figures());
        }
        trend
    }

    pub(crate) fn node_trend(&self) -> Trend<'_, NodeFigures> {
        (self.statistics).trend(self.node_figures(), &self.statistics.node)
    }

    /// Takes a queue that is being deleted out of the totals.
    pub(crate) fn write_off_queue(&mut self, key: QueueKey) {
        let queue = &self.queues[key];
        let (vhost, backlog) = (queue.vhost, queue.tally.figures().backlog);
        self.shift_totals(vhost, |it| it.backlog.shift(&backlog, &Backlog::default()));
        self.statistics.churn.queues_deleted += 1;
    }

    pub(crate) fn account_for_channel(&mut self, id: ChannelId) {
        if let Some(channel) = self.channels.get_mut(id) {
            let (vhost, after) = (channel.session.vhost_key, channel.flow());
            let before = channel.tally.update(after);
            self.shift_totals(vhost, |totals| totals.flow.shift(&before, &after));
        }
    }

    pub(crate) fn account_for_connection(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            let before = connection.tally.update(connection.wire);
            self.statistics.wire.shift(&before, &connection.wire);
        }
    }

    fn account_for_queue(&mut self, key: QueueKey) {
        let Some(queue) = self.queues.get_mut(key) else {
            return;
        };
        queue.is_stale = false;
        let (vhost, after) = (queue.vhost, queue.traffic(&self.store));
        let before = queue.tally.figures();
        if before == Traffic::default() && after.flow == Flow::default() {
            // Its messages are from before the start.
            queue.tally.begin_with(after);
        } else if queue.tally.update(after) != after {
            self.statistics.lively.insert(key);
        }
        self.shift_totals(vhost, |it| {
            it.backlog.shift(&before.backlog, &after.backlog)
        });
    }

    fn shift_totals(&mut self, vhost: VhostKey, shift: impl Fn(&mut Traffic)) {
        let vhost = &mut self.definitions.vhosts[vhost];
        for tally in [&mut vhost.tally, &mut self.statistics.traffic] {
            let mut totals = tally.figures();
            shift(&mut totals);
            tally.update(totals);
        }
    }

    fn subjects(&self, takes_samples: bool) -> Vec<Subject> {
        let mut subjects = Vec::new();
        if takes_samples {
            subjects.extend(self.definitions.vhosts.keys().map(Subject::Vhost));
            subjects.extend(self.definitions.exchanges.keys().map(Subject::Exchange));
            subjects.extend(self.statistics.lively.iter().copied().map(Subject::Queue));
            let pairs = self.statistics.breakdown.pairs();
            subjects.extend(pairs.map(|(start, end)| Subject::Leg(start, end)));
        }
        subjects.extend(self.connections.keys().map(Subject::Connection));
        subjects.extend(self.channels.keys().map(Subject::Channel));
        subjects
    }

    fn sample(&mut self, subject: Subject, now: u32) {
        let (statistics, definitions) = (&mut self.statistics, &mut self.definitions);
        match subject {
            Subject::Queue(key) => {
                let queue = self.queues.get_mut(key);
                if !queue.is_some_and(|queue| statistics.sample(&mut queue.tally, now)) {
                    statistics.lively.remove(&key);
                }
            }
            Subject::Channel(id) if let Some(channel) = self.channels.get_mut(id) => {
                statistics.sample(&mut channel.tally, now);
            }
            Subject::Connection(id) if let Some(connection) = self.connections.get_mut(id) => {
                statistics.sample(&mut connection.tally, now);
            }
            Subject::Exchange(key) if let Some(exchange) = definitions.exchanges.get_mut(key) => {
                exchange.tally.update(exchange.routing);
                statistics.sample(&mut exchange.tally, now);
            }
            Subject::Vhost(key) if let Some(vhost) = definitions.vhosts.get_mut(key) => {
                statistics.keep_history(&mut vhost.tally);
                statistics.sample(&mut vhost.tally, now);
            }
            Subject::Leg(start, end) => self.sample_leg(start, end, now),
            // It has gone since the survey began.
            _ => {}
        }
    }

    fn end_round(&mut self, now: u32) {
        let syncs = self.store.statistics().sync_latencies;
        let recent = syncs.since(&mem::replace(&mut self.statistics.syncs, syncs));
        let figures = NodeFigures {
            sync_p50_us: recent.percentile_us(0.5),
            sync_p99_us: recent.percentile_us(0.99),
            ..self.node_figures()
        };
        let statistics = &mut self.statistics;
        statistics.node.update(figures);
        (statistics.node).ask_for_history(&statistics.node_permits, usize::MAX);
        (statistics.traffic).ask_for_history(&statistics.node_permits, usize::MAX);
        statistics.node.sample(now, NODE_RETENTION);
        statistics.traffic.sample(now, NODE_RETENTION);

        let late = self.clock.monotonic - Duration::from_secs(now.into());
        statistics.rounds = Some(Rounds {
            first: statistics.rounds.map_or(now, |rounds| rounds.first),
            previous: statistics.rounds.map_or(now, |rounds| rounds.latest),
            latest: now,
            latest_wall_ms: self.clock.wall_ms.saturating_sub(late.as_millis() as u64),
        });
        statistics.stale.shrink_to(STEP_OBJECTS);
        statistics.lively.shrink_to(2 * statistics.lively.len());
    }

    fn node_figures(&self) -> NodeFigures {
        let store = self.store.statistics();
        NodeFigures {
            churn: self.statistics.churn,
            wire: self.statistics.wire,
            memory_bytes: store.memory_bytes,
            disk_free_bytes: store.disk_free_bytes,
            log_files: store.log_files,
            log_bytes: store.log_bytes,
            live_bytes: store.live_bytes,
            cached_bytes: store.cached_bytes,
            appended_bytes: store.appended_bytes,
            written_bytes: store.written_bytes,
            writes: store.writes,
            checkpoints: store.checkpoints,
            compactions: store.compactions,
            ..self.statistics.node.figures()
        }
    }
}
