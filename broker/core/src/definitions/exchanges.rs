//! Adding and removing exchanges.

use std::collections::HashMap;

use rustc_hash::{FxHashMap, FxHashSet};
use warren_routing::{Bindings, ExchangeKind, Table};
use warren_storage::{DefinitionId, QueueId};

use super::{
    Arguments, Command, Destination, ExchangeDefinition, Origin, VhostKey, check_name_length,
};
use crate::broker::Broker;
use crate::delay::Owner;
use crate::error::BrokerError;
use crate::policy::AppliedPolicies;
use crate::statistics::{Routing, Tally};

pub(super) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";

/// The name and kind of the exchanges that every vhost has, and whether each is internal.
const BUILT_IN: [(&str, ExchangeKind, bool); 7] = [
    ("", ExchangeKind::Direct, false),
    ("amq.direct", ExchangeKind::Direct, false),
    ("amq.fanout", ExchangeKind::Fanout, false),
    ("amq.topic", ExchangeKind::Topic, false),
    ("amq.headers", ExchangeKind::Headers, false),
    ("amq.match", ExchangeKind::Headers, false),
    ("amq.rabbitmq.trace", ExchangeKind::Topic, true),
];

pub(super) fn built_in(vhost: &str) -> [ExchangeDefinition; BUILT_IN.len()] {
    BUILT_IN.map(|(name, kind, internal)| ExchangeDefinition {
        vhost: vhost.to_owned(),
        name: name.to_owned(),
        kind,
        durable: true,
        auto_delete: false,
        internal,
        arguments: Table::new(),
    })
}

slotmap::new_key_type! {
    /// One exchange, for as long as it exists.
    pub struct ExchangeKey;
}

/// The bindings between two ends, by key and sorted arguments, with where each is stored.
pub(super) type BindingRecords = HashMap<(String, Table), Option<DefinitionId>>;

pub(crate) struct Exchange {
    pub definition: ExchangeDefinition,
    pub vhost: VhostKey,
    pub alternate: Option<String>,
    /// Where a delayed exchange keeps its messages.
    pub delay_line: Option<QueueId>,
    pub policies: AppliedPolicies,
    pub bindings: Bindings<Destination>,
    pub routing: Routing,
    pub tally: Tally<Routing>,
    pub(super) records: FxHashMap<Destination, BindingRecords>,
    /// The exchanges that have bindings to this one.
    pub(super) sources: FxHashSet<ExchangeKey>,
    id: Option<DefinitionId>,
}

impl ExchangeDefinition {
    /// Whether every vhost has this exchange.
    pub fn is_built_in(&self) -> bool {
        BUILT_IN.iter().any(|(name, ..)| *name == self.name)
    }

    pub(super) fn alternate(&self) -> Result<Option<&str>, BrokerError> {
        self.checked_arguments().exchange_name(ALTERNATE_EXCHANGE)
    }

    /// Checks the declaration of a new exchange, and gives its empty routing table.
    pub(super) fn new_bindings(&self) -> Result<Bindings<Destination>, BrokerError> {
        check_name_length("exchange name", &self.name)?;
        self.alternate()?;
        Ok(Bindings::new(self.kind, &self.arguments)?)
    }

    fn checked_arguments(&self) -> Arguments<'_> {
        Arguments {
            table: &self.arguments,
            resource: self.resource(),
        }
    }

    fn check_equivalent(&self, current: &Self) -> Result<(), BrokerError> {
        let received = self.checked_arguments();
        received.check_same("type", self.kind, current.kind)?;
        received.check_same("durable", self.durable, current.durable)?;
        received.check_same("auto_delete", self.auto_delete, current.auto_delete)?;
        received.check_same("internal", self.internal, current.internal)?;
        received.check_agrees(ALTERNATE_EXCHANGE, &current.arguments)
    }
}

impl Broker {
    pub(super) fn put_exchange(
        &mut self,
        origin: Origin,
        definition: &ExchangeDefinition,
    ) -> Result<(), BrokerError> {
        let vhost = self.definitions.vhost_key(&definition.vhost)?;
        if let Some(&key) = self.definitions.vhosts[vhost]
            .exchanges
            .get(&definition.name)
        {
            return definition.check_equivalent(&self.definitions.exchanges[key].definition);
        }
        if definition.durable {
            self.check_room(origin)?;
        }
        let key = self.add_exchange(vhost, definition.clone())?;
        let command = Command::DeclareExchange(definition.clone());
        if definition.kind == ExchangeKind::DelayedMessage {
            // Its definition is its line's metadata, so neither can outlive the other.
            let line = self.keep_queue(origin, definition.durable.then_some(&command));
            self.definitions.exchanges[key].delay_line = Some(line);
            self.delay_lines.add(line, Owner::Exchange(key));
        } else if definition.durable {
            let id = self.keep(origin, None, &command);
            self.definitions.exchanges[key].id = Some(id);
        }
        Ok(())
    }

    pub(super) fn add_built_in_exchanges(&mut self, vhost: VhostKey) {
        for definition in built_in(&self.definitions.vhosts[vhost].name) {
            self.add_exchange(vhost, definition)
                .expect("it has no arguments to be wrong");
        }
    }

    /// Removes exchanges, and in turn each auto-delete exchange that this leaves unbound.
    pub(super) fn remove_exchanges(&mut self, mut doomed: Vec<ExchangeKey>) {
        while let Some(key) = doomed.pop() {
            let Some(exchange) = self.definitions.exchanges.get(key) else {
                continue;
            };
            for destination in Vec::from_iter(exchange.records.keys().copied()) {
                self.remove_bindings_between(key, destination);
            }
            doomed.extend(self.remove_bindings_to(Destination::Exchange(key)));
            self.links.forget(Destination::Exchange(key));
            let exchange = self.definitions.exchanges.remove(key).expect("found above");
            let by_name = &mut self.definitions.vhosts[exchange.vhost].exchanges;
            by_name.swap_remove(&exchange.definition.name);
            self.discard(exchange.id);
            if let Some(line) = exchange.delay_line {
                self.remove_delay_line(line);
                self.note_stored_change();
            }
        }
    }

    fn add_exchange(
        &mut self,
        vhost: VhostKey,
        definition: ExchangeDefinition,
    ) -> Result<ExchangeKey, BrokerError> {
        let name = definition.name.clone();
        let key = self.definitions.exchanges.insert(Exchange {
            vhost,
            alternate: definition.alternate()?.map(str::to_owned),
            delay_line: None,
            policies: AppliedPolicies::default(),
            bindings: definition.new_bindings()?,
            routing: Routing::default(),
            tally: Tally::default(),
            records: FxHashMap::default(),
            sources: FxHashSet::default(),
            id: None,
            definition,
        });
        self.definitions.vhosts[vhost].exchanges.insert(name, key);
        self.review_exchange(key);
        Ok(key)
    }
}
