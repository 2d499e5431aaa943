//! When publishers must wait: briefly for the store's credit, or for an alarm to clear.

use rustc_hash::FxHashSet;
use warren_storage::Alarms;

use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;

/// How many messages one turn may add to queues, give or take one publish. A single read from a
/// socket can hold thousands of publishes, and each may go to thousands of queues.
const TURN_COPIES_MAX: usize = 1 << 16;
/// Once a turn has had this many publishes, it may not reach this many queues. A queue that is not
/// in the processor's cache costs dozens of times more than a copy.
const TURN_QUEUES_MAX: usize = 512;

/// The connections that wait to publish.
#[derive(Default)]
pub(crate) struct Admission {
    waiting: FxHashSet<ConnectionId>,
    alarms: Option<Alarms>,
    /// Whether some connection has had to wait even for spare credit.
    lacked_spare_credit: bool,
    /// The messages that the present turn has added to queues.
    pub turn_copies: usize,
    /// The count of publishes when it began.
    published_before_turn: u64,
    pub turn_confirming: Option<ChannelId>,
}

impl Admission {
    pub fn begin_turn(&mut self, published: u64) {
        (self.turn_copies, self.published_before_turn) = (0, published);
    }

    pub fn is_waiting(&self, connection: ConnectionId) -> bool {
        self.waiting.contains(&connection)
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.waiting.remove(&connection);
    }
}

impl Broker {
    /// The alarms in force. While there is one, a front end starts no new publish, and keeps
    /// serving consumers.
    pub fn alarms(&self) -> Alarms {
        self.store.alarms()
    }

    /// Whether the store keeps up. While it does not, a front end may publish what it has already
    /// read, and reads no more from a connection that publishes.
    pub fn has_credit(&self) -> bool {
        self.store.has_credit()
    }

    /// Whether a connection that publishes little may be read even without credit.
    pub fn has_spare_credit(&self) -> bool {
        self.store.has_spare_credit()
    }

    /// Whether the present turn has published as much as one may. A front end then keeps the rest
    /// of what it has read for a later turn, and that waits for credit as new input would.
    #[inline]
    pub fn is_turn_spent(&self) -> bool {
        let publishes = self.counters.published - self.admission.published_before_turn;
        self.admission.turn_copies >= TURN_COPIES_MAX
            || self.schedule.touched_count().min(publishes as usize) >= TURN_QUEUES_MAX
    }

    /// Wakes `connection` when the alarms change, or when credit of either kind is back and there
    /// is no alarm.
    pub fn await_admission(&mut self, connection: ConnectionId) {
        self.admission.lacked_spare_credit |= !self.has_spare_credit();
        self.admission.waiting.insert(connection);
    }

    pub(crate) fn review_admission(&mut self) {
        let alarms = self.alarms();
        let changed = self.admission.alarms.replace(alarms) != Some(alarms);
        let has_regained =
            self.has_spare_credit() && std::mem::take(&mut self.admission.lacked_spare_credit);
        let is_open = (self.has_credit() || has_regained) && !alarms.any();
        if self.admission.waiting.is_empty() || !(changed || is_open) {
            return;
        }
        // The first few may use up the credit, so those who have waited longest go first.
        let waiting = self.admission.waiting.drain();
        let mut waiting: Vec<_> = waiting.map(|id| &self.connections[id]).collect();
        waiting.sort_unstable_by_key(|connection| connection.last_publish);
        for connection in waiting {
            connection.bell.ring_anyway();
        }
    }
}
