//! The node as a whole: its totals, its store and its watermarks.

use warren_storage::{Damage, Statistics, Watermark};

use super::{Administrator, Monitor, Operator};
use crate::broker::{Broker, Counters};
use crate::statistics::{NodeFigures, Traffic, Trend};
use crate::{Alarms, BrokerError};

/// A message can have any number of queues, and a line of the log must stay readable.
const DAMAGED_QUEUES_NAMED_MAX: usize = 100;

/// How many of each kind of object an operator sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct ObjectCounts {
    pub connections: usize,
    pub channels: usize,
    pub consumers: usize,
    pub exchanges: usize,
    pub queues: usize,
}

/// The node at one moment.
pub struct NodeView<'a> {
    /// The time since it started.
    pub uptime_ms: u64,
    /// The alarms in force.
    pub alarms: Alarms,
    /// What has become of publishes.
    pub counters: Counters,
    /// All that the store counts.
    pub store: Statistics,
    /// The figures that have history.
    pub figures: Trend<'a, NodeFigures>,
    /// The latest finds of damage, oldest first.
    pub damage: Vec<&'a Damage>,
}

impl Broker {
    /// Logs the names of the queues, of which the store knows only numbers, and keeps the report.
    pub(crate) fn note_damage(&mut self, damage: Damage) {
        let keys = damage
            .queues
            .iter()
            .filter_map(|id| self.queue_keys.get(id));
        let names: Vec<_> = (keys.take(DAMAGED_QUEUES_NAMED_MAX))
            .map(|&key| &self.queues[key].definition)
            .map(|queue| format!("queue {:?} in vhost {:?}", queue.name, queue.vhost))
            .collect();
        if !names.is_empty() {
            let others = match damage.queues.len() - names.len() {
                0 => String::new(),
                count => format!(", and {count} more"),
            };
            let (path, names) = (damage.path.display(), names.join(", "));
            tracing::error!("the damage in {path} touches {names}{others}");
        }
        self.statistics.note_damage(damage);
    }

    /// The node and its store.
    pub fn node_view(&self, _: &Monitor) -> NodeView<'_> {
        NodeView {
            uptime_ms: self.clock.monotonic.as_millis() as u64,
            alarms: self.alarms(),
            counters: self.counters,
            store: self.store.statistics(),
            figures: self.node_trend(),
            damage: self.statistics.damage.iter().collect(),
        }
    }

    /// The totals of the vhosts that the operator sees, as of the last survey.
    pub fn traffic_for(&self, operator: &Operator) -> Result<Trend<'_, Traffic>, BrokerError> {
        let keys = self.scope(operator, None)?.0.map(Vec::from_iter);
        Ok(self.traffic_of(keys.as_deref()))
    }

    /// Counts what the operator sees.
    pub fn count_objects(&self, operator: &Operator) -> Result<ObjectCounts, BrokerError> {
        let (scope, mut counts) = (self.scope(operator, None)?, ObjectCounts::default());
        for key in self.vhosts_in(&scope) {
            let vhost = &self.definitions.vhosts[key];
            counts.exchanges += vhost.exchanges.len();
            counts.queues += vhost.queues.len();
        }
        for id in self.connections_for(operator, None)? {
            counts.connections += 1;
            counts.channels += self.connections[id].channels.len();
        }
        counts.consumers = match scope.0 {
            Some(_) => self.consumers_for(operator, None)?.len(),
            None => self.consumers.len(),
        };
        Ok(counts)
    }

    /// Changes the limits that are given, until the next start.
    pub fn set_watermarks(
        &mut self,
        _: &Administrator,
        memory: Option<Watermark>,
        disk: Option<Watermark>,
    ) {
        let current = self.store.statistics();
        self.store.set_watermarks(
            memory.unwrap_or(Watermark::Absolute(current.memory_bytes_max)),
            disk.unwrap_or(Watermark::Absolute(current.disk_free_bytes_min)),
        );
        self.pump_bell.ring();
    }
}
