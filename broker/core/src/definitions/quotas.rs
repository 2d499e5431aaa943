//! The limits of vhosts and users, and the counts that are held against them.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use slotmap::SecondaryMap;
use warren_routing::Table;

use super::{Command, Origin, QueueDefinition, Stored};
use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::error::{BrokerError, refuse};
use crate::policy::invalid;

const CONNECTIONS: &str = "max-connections";
const QUEUES: &str = "max-queues";
const CHANNELS: &str = "max-channels";

/// Who a set of limits holds for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LimitHolder {
    /// The vhost of this name, which may have `max-connections` and `max-queues`.
    Vhost(String),
    /// The user of this name, who may have `max-connections` and `max-channels`.
    User(String),
}

impl LimitHolder {
    /// Checks that `limits` are integers, under names that fit the holder.
    pub fn check(&self, limits: &Table) -> Result<(), BrokerError> {
        let known = match self {
            Self::Vhost(_) => [CONNECTIONS, QUEUES],
            Self::User(_) => [CONNECTIONS, CHANNELS],
        };
        for (name, value) in limits.iter() {
            let name = String::from_utf8_lossy(name);
            if !known.contains(&&*name) {
                let known = known.join(" or ");
                return Err(invalid(format_args!(
                    "Unrecognised limit {name}; should be {known}"
                )));
            } else if value.as_int().is_none() {
                return Err(invalid(format_args!(
                    "{name} should be an integer, not {value}"
                )));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Usage {
    connections: usize,
    channels: usize,
}

#[derive(Default)]
pub(crate) struct Quotas {
    limits: BTreeMap<LimitHolder, Stored<Table>>,
    /// Only holders with a connection are here.
    usage: HashMap<LimitHolder, Usage>,
    /// The vhost and the user that each session counts against.
    sessions: SecondaryMap<ConnectionId, [LimitHolder; 2]>,
}

impl Quotas {
    /// The holder's limit called `name`, if `count` leaves no room under it.
    fn reached(&self, holder: &LimitHolder, name: &str, count: usize) -> Option<usize> {
        let limit = self.limits.get(holder)?.value.get(name)?.as_int()?;
        usize::try_from(limit).ok().filter(|&limit| count >= limit)
    }

    pub fn add_session(
        &mut self,
        id: ConnectionId,
        vhost: &str,
        user: &str,
    ) -> Result<(), BrokerError> {
        let holders = [
            LimitHolder::Vhost(vhost.to_owned()),
            LimitHolder::User(user.to_owned()),
        ];
        let reached = holders.each_ref().map(|holder| {
            let count = self.usage.get(holder).map_or(0, |usage| usage.connections);
            self.reached(holder, CONNECTIONS, count)
        });
        match reached {
            [Some(limit), _] => refuse!(
                NotAllowed,
                "access to vhost '{vhost}' refused for user '{user}': connection limit ({limit}) is reached"
            ),
            [_, Some(limit)] => refuse!(
                NotAllowed,
                "connection refused for user '{user}': user connection limit ({limit}) is reached"
            ),
            [None, None] => {}
        }
        for holder in holders.clone() {
            self.usage.entry(holder).or_default().connections += 1;
        }
        self.sessions.insert(id, holders);
        Ok(())
    }

    pub fn remove_session(&mut self, id: ConnectionId) {
        for holder in self.sessions.remove(id).into_iter().flatten() {
            let usage = self
                .usage
                .get_mut(&holder)
                .expect("its session was counted");
            usage.connections -= 1;
            if usage.connections == 0 {
                self.usage.remove(&holder);
            }
        }
    }

    pub fn add_channel(&mut self, id: ConnectionId) -> Result<(), BrokerError> {
        if let Some([_, holder @ LimitHolder::User(user)]) = self.sessions.get(id)
            && let Some(limit) = self.reached(holder, CHANNELS, self.usage[holder].channels)
        {
            refuse!(
                NotAllowed,
                "number of channels opened for user '{user}' has reached the maximum allowed user \
                 limit of ({limit})"
            );
        }
        self.count_channels(id, 1);
        Ok(())
    }

    pub fn remove_channel(&mut self, id: ConnectionId) {
        self.count_channels(id, -1);
    }

    fn count_channels(&mut self, id: ConnectionId, change: isize) {
        if let Some(usage) = self
            .sessions
            .get(id)
            .and_then(|[_, user]| self.usage.get_mut(user))
        {
            usage.channels = usage.channels.saturating_add_signed(change);
        }
    }
}

impl Broker {
    /// The limits of a vhost or user. A negative one is no limit.
    pub fn limits_of(&self, holder: &LimitHolder) -> Table {
        let stored = self.definitions.quotas.limits.get(holder);
        stored.map_or_else(Table::new, |stored| stored.value.clone())
    }

    /// The vhosts and then the users that have limits, by name.
    pub fn all_limits(&self) -> impl Iterator<Item = (&LimitHolder, &Table)> {
        let all = self.definitions.quotas.limits.iter();
        all.map(|(holder, stored)| (holder, &stored.value))
    }

    pub(super) fn put_limits(
        &mut self,
        origin: Origin,
        holder: &LimitHolder,
        limits: &Table,
    ) -> Result<(), BrokerError> {
        match holder {
            LimitHolder::Vhost(name) => drop(self.definitions.vhost_key(name)?),
            LimitHolder::User(name) => drop(self.definitions.user(name)?),
        }
        holder.check(limits)?;
        if limits.is_empty() {
            self.remove_limits(holder);
            return Ok(());
        }
        let existing = self
            .definitions
            .quotas
            .limits
            .get(holder)
            .map(|stored| stored.id);
        let (holder, value) = (holder.clone(), limits.clone());
        let command = Command::PutLimits {
            holder: holder.clone(),
            limits: value.clone(),
        };
        let id = self.keep(origin, existing, &command);
        self.definitions
            .quotas
            .limits
            .insert(holder, Stored { id, value });
        Ok(())
    }

    pub(super) fn remove_limits(&mut self, holder: &LimitHolder) {
        let stored = self.definitions.quotas.limits.remove(holder);
        self.discard(stored.map(|stored| stored.id));
    }

    /// Refuses a new queue in a vhost that has `count`, if that is as many as it may.
    pub(super) fn check_queue_limit(
        &self,
        queue: &QueueDefinition,
        count: usize,
    ) -> Result<(), BrokerError> {
        let QueueDefinition { vhost, name, .. } = queue;
        let holder = LimitHolder::Vhost(vhost.clone());
        if let Some(limit) = self.definitions.quotas.reached(&holder, QUEUES, count) {
            refuse!(
                PreconditionFailed,
                "cannot declare queue '{name}': queue limit in vhost '{vhost}' ({limit}) is reached"
            );
        }
        Ok(())
    }
}
