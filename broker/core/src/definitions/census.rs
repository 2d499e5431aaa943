//! Going through the queues or the exchanges of vhosts, a few at a time, while they come and go.

use indexmap::IndexMap;

use super::{Definitions, ExchangeKey, Vhost, VhostKey};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::operator::Operator;
use crate::queue::QueueKey;

/// How many keys one step of a census gathers.
const STEP_KEYS: usize = 1024;

/// A vhost's objects of one kind. A new one goes last, and the last fills the place of one that is
/// removed. So a walk from the end misses none that lasts, though it may meet one twice.
pub(crate) type Names<K> = IndexMap<String, K, foldhash::fast::RandomState>;

/// A place in such a walk.
pub(super) struct Walk<K> {
    vhosts: Vec<VhostKey>,
    /// How many objects of the last of those are still to be met, at most.
    left_count: usize,
    names: fn(&Vhost) -> &Names<K>,
}

impl Walk<QueueKey> {
    pub fn of_queues(vhosts: Vec<VhostKey>) -> Self {
        Self::new(vhosts, |vhost| &vhost.queues)
    }
}

impl Walk<ExchangeKey> {
    pub fn of_exchanges(vhosts: Vec<VhostKey>) -> Self {
        Self::new(vhosts, |vhost| &vhost.exchanges)
    }
}

impl<K: Copy> Walk<K> {
    fn new(vhosts: Vec<VhostKey>, names: fn(&Vhost) -> &Names<K>) -> Self {
        Self {
            vhosts,
            left_count: usize::MAX,
            names,
        }
    }

    pub fn next(&mut self, vhosts: &super::Vhosts) -> Option<K> {
        loop {
            if let Some(names) = vhosts.get(*self.vhosts.last()?).map(self.names)
                && let Some(at) = self.left_count.min(names.len()).checked_sub(1)
            {
                self.left_count = at;
                return Some(names[at]);
            }
            self.vhosts.pop();
            self.left_count = usize::MAX;
        }
    }
}

/// A list of queues or exchanges that [`Broker::advance_census`] fills. It will hold each one that
/// exists from its start to its end.
pub struct Census<K> {
    walk: Walk<K>,
    keys: Vec<K>,
}

impl<K: Copy> Census<K> {
    fn new(walk: Walk<K>, definitions: &Definitions) -> Self {
        let count = |&key| (walk.names)(&definitions.vhosts[key]).len();
        let keys = Vec::with_capacity(walk.vhosts.iter().map(count).sum());
        Self { walk, keys }
    }

    /// The keys in no order, and some perhaps twice.
    pub fn into_keys(self) -> Vec<K> {
        self.keys
    }
}

impl Broker {
    /// Starts to list the queues in the vhosts that the operator sees, or in one of them.
    pub fn queues_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Census<QueueKey>, BrokerError> {
        let walk = Walk::of_queues(self.vhosts_in(&self.inner_scope(operator, vhost)?));
        Ok(Census::new(walk, &self.definitions))
    }

    /// The same for exchanges.
    pub fn exchanges_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Census<ExchangeKey>, BrokerError> {
        let walk = Walk::of_exchanges(self.vhosts_in(&self.inner_scope(operator, vhost)?));
        Ok(Census::new(walk, &self.definitions))
    }

    /// Takes one step. Returns whether there may be more to do.
    pub fn advance_census<K: Copy>(&self, census: &mut Census<K>) -> bool {
        let count_before = census.keys.len();
        let keys = std::iter::from_fn(|| census.walk.next(&self.definitions.vhosts));
        census.keys.extend(keys.take(STEP_KEYS));
        census.keys.len() - count_before == STEP_KEYS
    }
}
