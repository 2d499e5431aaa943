//! Vhosts, users, permissions, exchanges and bindings, as operators see them.

use std::collections::BTreeMap;

use warren_access::{PasswordHash, Permissions, Tags, TopicPermissions};
use warren_routing::Table;

use super::{
    BindingDefinition, Destination, DestinationName, ExchangeDefinition, ExchangeKey, VhostDetails,
    VhostKey,
};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::operator::{Administrator, Operator, Scope};
use crate::policy::AppliedPolicies;
use crate::queue::QueueKey;
use crate::statistics::{Routing, Traffic, Trend};

/// A vhost at one moment.
pub struct VhostView<'a> {
    /// What has been said about it.
    pub details: &'a VhostDetails,
    /// Its totals, as of the last survey.
    pub traffic: Trend<'a, Traffic>,
}

/// An exchange at one moment.
pub struct ExchangeView<'a> {
    /// How it was declared.
    pub definition: &'a ExchangeDefinition,
    /// The policies in force on it.
    pub policies: &'a AppliedPolicies,
    /// What clients have published to it.
    pub routing: Trend<'a, Routing>,
    /// How many messages it holds, if it is a delayed exchange.
    pub delayed: Option<u64>,
}

/// An exchange, and a queue or exchange that it has bindings to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BindingEnds(ExchangeKey, Destination);

impl BindingEnds {
    /// The exchange that messages come from.
    pub fn source(self) -> ExchangeKey {
        self.0
    }
}

impl Broker {
    pub(crate) fn vhosts_in(&self, scope: &Scope) -> Vec<VhostKey> {
        match &scope.0 {
            Some(chosen) => chosen.iter().copied().collect(),
            None => self.definitions.vhost_keys.values().copied().collect(),
        }
    }

    /// The names of the vhosts that the operator sees, or of one of them.
    pub fn vhosts_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<String>, BrokerError> {
        let keys = self.vhosts_in(&self.scope(operator, vhost)?).into_iter();
        Ok(Vec::from_iter(
            keys.map(|key| self.definitions.vhosts[key].name.clone()),
        ))
    }

    /// A vhost that the operator sees.
    pub fn vhost_view(&self, by: &Operator, name: &str) -> Result<VhostView<'_>, BrokerError> {
        let key = self.visible_vhost(by, name)?;
        Ok(VhostView {
            details: &self.definitions.vhosts[key].details,
            traffic: self.traffic_of(Some(&[key])),
        })
    }

    /// Every user's name.
    pub fn user_names(&self, _: &Administrator) -> Vec<String> {
        self.definitions.users.keys().cloned().collect()
    }

    /// A user's password hash and tags.
    pub fn user(
        &self,
        _: &Administrator,
        name: &str,
    ) -> Result<(&PasswordHash, &Tags), BrokerError> {
        let user = self.definitions.user(name)?;
        Ok((&user.password, &user.tags))
    }

    /// The users with permissions in a vhost, and then those with topic permissions there.
    pub fn grantees(&self, _: &Administrator, vhost: &str) -> Vec<&str> {
        let vhost = self.definitions.vhost(vhost).into_iter();
        let users = vhost.flat_map(|it| it.permissions.keys().chain(it.topic_permissions.keys()));
        users.map(String::as_str).collect()
    }

    /// A user's permissions in a vhost.
    pub fn grant(&self, _: &Administrator, vhost: &str, user: &str) -> Option<&Permissions> {
        Some(
            &self
                .definitions
                .vhost(vhost)
                .ok()?
                .permissions
                .get(user)?
                .value,
        )
    }

    /// A user's topic permissions in a vhost, by exchange.
    pub fn topic_grants(
        &self,
        _: &Administrator,
        vhost: &str,
        user: &str,
    ) -> BTreeMap<&str, &TopicPermissions> {
        let vhost = self.definitions.vhost(vhost).ok();
        let granted = vhost.and_then(|it| it.topic_permissions.get(user));
        let granted = granted.into_iter().flatten();
        granted.map(|(name, it)| (&name[..], &it.value)).collect()
    }

    /// Finds an exchange, and keeps its history from now on.
    pub fn find_exchange(
        &mut self,
        operator: &Operator,
        vhost: &str,
        name: &str,
    ) -> Result<ExchangeKey, BrokerError> {
        let key = self.definitions.vhosts[self.open_vhost(operator, vhost)?].exchange(name)?;
        (self.statistics).keep_history(&mut self.definitions.exchanges[key].tally);
        Ok(key)
    }

    /// An exchange, unless it has been deleted.
    pub fn exchange_view(&self, key: ExchangeKey) -> Option<ExchangeView<'_>> {
        let exchange = self.definitions.exchanges.get(key)?;
        Some(ExchangeView {
            definition: &exchange.definition,
            policies: &exchange.policies,
            routing: self.statistics.trend(exchange.routing, &exchange.tally),
            delayed: exchange.delay_line.map(|line| self.store.depth(line).ready),
        })
    }

    /// Where the bindings from an exchange lead. The default exchange has one to every queue.
    pub fn ends_from(&self, source: ExchangeKey) -> Vec<BindingEnds> {
        let Some(exchange) = self.definitions.exchanges.get(source) else {
            return Vec::new();
        };
        let end = |destination| BindingEnds(source, destination);
        if exchange.definition.name.is_empty() {
            let queues = self.definitions.vhosts[exchange.vhost].queues.values();
            return queues.copied().map(Destination::Queue).map(end).collect();
        }
        exchange.records.keys().copied().map(end).collect()
    }

    /// Where the bindings to a queue come from.
    pub fn ends_at_queue(&self, key: QueueKey) -> Vec<BindingEnds> {
        let sources = self.queues.get(key).into_iter().flat_map(|queue| {
            let default = self.definitions.vhosts[queue.vhost].exchanges.get("");
            default.into_iter().chain(&queue.sources)
        });
        Vec::from_iter(sources.map(|&source| BindingEnds(source, Destination::Queue(key))))
    }

    /// Where the bindings to an exchange come from.
    pub fn ends_at_exchange(&self, key: ExchangeKey) -> Vec<BindingEnds> {
        let exchange = self.definitions.exchanges.get(key);
        let sources = exchange.into_iter().flat_map(|it| &it.sources);
        Vec::from_iter(sources.map(|&source| BindingEnds(source, Destination::Exchange(key))))
    }

    /// The bindings between two ends. There are none once either has been deleted.
    pub fn bindings_between(&self, ends: BindingEnds) -> Vec<BindingDefinition> {
        let (BindingEnds(source, destination), exchanges) = (ends, &self.definitions.exchanges);
        let name =
            match destination {
                Destination::Queue(key) => (self.queues.get(key))
                    .map(|it| DestinationName::Queue(it.definition.name.clone())),
                Destination::Exchange(key) => (exchanges.get(key))
                    .map(|it| DestinationName::Exchange(it.definition.name.clone())),
            };
        let Some((source, name)) = exchanges.get(source).zip(name) else {
            return Vec::new();
        };
        let binding = |routing_key: &str, arguments: &Table| BindingDefinition {
            vhost: source.definition.vhost.clone(),
            source: source.definition.name.clone(),
            destination: name.clone(),
            routing_key: routing_key.to_owned(),
            arguments: arguments.clone(),
        };
        match &name {
            DestinationName::Queue(queue) if source.definition.name.is_empty() => {
                vec![binding(queue, &Table::new())]
            }
            _ => (source.records.get(&destination).into_iter().flatten())
                .map(|((routing_key, arguments), _)| binding(routing_key, arguments))
                .collect(),
        }
    }
}
