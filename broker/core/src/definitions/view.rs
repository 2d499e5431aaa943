//! Vhosts, users, permissions, exchanges and bindings, as operators see them.

use warren_access::{PasswordHash, Permissions, Tags, TopicPermissions};
use warren_routing::Table;

use super::{
    BindingDefinition, Destination, DestinationName, Exchange, ExchangeDefinition, ExchangeKey,
    Vhost, VhostDetails,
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
    pub(crate) fn vhosts_in(&self, scope: Scope) -> impl Iterator<Item = &Vhost> {
        let all = self.definitions.vhosts.iter();
        all.filter_map(move |(key, vhost)| scope.contains(key).then_some(vhost))
    }

    /// The names of the vhosts that the operator sees, or of one of them.
    pub fn vhosts_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<String>, BrokerError> {
        let vhosts = self.vhosts_in(self.scope(operator, vhost)?);
        Ok(vhosts.map(|vhost| vhost.name.clone()).collect())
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

    /// Every set of permissions, after its vhost and its user.
    pub fn grants(
        &self,
        _: &Administrator,
    ) -> impl Iterator<Item = ([&str; 2], &Permissions)> + use<'_> {
        self.definitions.vhosts.values().flat_map(|vhost| {
            let by_user = vhost.permissions.iter();
            by_user.map(|(user, stored)| ([&vhost.name[..], user], &stored.value))
        })
    }

    /// Every set of topic permissions, after its vhost, its user and its exchange.
    pub fn topic_grants(
        &self,
        _: &Administrator,
    ) -> impl Iterator<Item = ([&str; 3], &TopicPermissions)> + use<'_> {
        self.definitions.vhosts.values().flat_map(|vhost| {
            vhost.topic_permissions.iter().flat_map(|(user, granted)| {
                let by_exchange = granted.iter();
                by_exchange.map(|(exchange, it)| ([&vhost.name[..], user, exchange], &it.value))
            })
        })
    }

    /// The exchanges in the vhosts that the operator sees, or in one of them.
    pub fn exchanges_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<ExchangeKey>, BrokerError> {
        let vhosts = self.vhosts_in(self.scope(operator, vhost)?);
        Ok(Vec::from_iter(
            vhosts.flat_map(|it| it.exchanges.values()).copied(),
        ))
    }

    /// Finds an exchange, and keeps its history from now on.
    pub fn find_exchange(
        &mut self,
        operator: &Operator,
        vhost: &str,
        name: &str,
    ) -> Result<ExchangeKey, BrokerError> {
        let key = self.definitions.vhosts[self.visible_vhost(operator, vhost)?].exchange(name)?;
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

    /// Where the bindings from these exchanges lead. The default exchange has one to every queue.
    pub fn ends_from(&self, sources: &[ExchangeKey]) -> Vec<BindingEnds> {
        let mut ends = Vec::new();
        for &source in sources {
            let Some(exchange) = self.definitions.exchanges.get(source) else {
                continue;
            };
            let end = |destination| BindingEnds(source, destination);
            ends.extend(exchange.records.keys().copied().map(end));
            if exchange.definition.name.is_empty() {
                let queues = self.definitions.vhosts[exchange.vhost].queues.values();
                ends.extend(queues.copied().map(Destination::Queue).map(end));
            }
        }
        ends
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

    /// Whether the bindings between two ends are declared, and outlast the connection that made
    /// them. Those of the default exchange and of exclusive queues are not.
    pub fn are_lasting(&self, BindingEnds(source, destination): BindingEnds) -> bool {
        let is_named = |exchange: &Exchange| !exchange.definition.name.is_empty();
        self.definitions.exchanges.get(source).is_some_and(is_named)
            && match destination {
                Destination::Queue(key) => {
                    self.queues.get(key).is_some_and(|it| it.owner.is_none())
                }
                Destination::Exchange(_) => true,
            }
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
