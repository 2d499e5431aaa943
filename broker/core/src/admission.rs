//! When publishers must wait: briefly for the store's credit, or for an alarm to clear.

use rustc_hash::FxHashSet;
use warren_storage::Alarms;

use crate::broker::Broker;
use crate::connection::ConnectionId;

/// How many messages one turn may add to queues, give or take one publish. A single read from a
/// socket can hold thousands of publishes, and each may go to thousands of queues.
const TURN_COPIES_MAX: usize = 1 << 16;

/// The connections that wait to publish.
#[derive(Default)]
pub(crate) struct Admission {
    waiting: FxHashSet<ConnectionId>,
    alarms: Option<Alarms>,
    /// The messages that the present turn has added to queues.
    pub turn_copies: usize,
}

impl Admission {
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

    /// Whether the present turn has published as much as one may. A front end then keeps the rest
    /// of what it has read for a later turn, and that waits for credit as new input would.
    #[inline]
    pub fn is_turn_spent(&self) -> bool {
        self.admission.turn_copies >= TURN_COPIES_MAX
    }

    /// Wakes `connection` when the alarms change, or when there is credit and no alarm.
    pub fn await_admission(&mut self, connection: ConnectionId) {
        self.admission.waiting.insert(connection);
    }

    pub(crate) fn review_admission(&mut self) {
        let alarms = self.alarms();
        let changed = self.admission.alarms.replace(alarms) != Some(alarms);
        let is_open = self.has_credit() && !alarms.any();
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
