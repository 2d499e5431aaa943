//! Adding and removing bindings.

use rustc_hash::FxHashSet;

use super::{
    BindingDefinition, Command, DestinationName, Exchange, ExchangeKey, Origin, check_name_length,
};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::queue::QueueKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Destination {
    Queue(QueueKey),
    Exchange(ExchangeKey),
}

pub(super) fn refuse_default_exchange(name: &str) -> Result<(), BrokerError> {
    if name.is_empty() {
        refuse!(
            AccessRefused,
            "operation not permitted on the default exchange"
        );
    }
    Ok(())
}

impl BindingDefinition {
    /// Checks what does not depend on its ends.
    pub(super) fn check(&self) -> Result<(), BrokerError> {
        self.refuse_default_exchange()?;
        check_name_length("routing key", &self.routing_key)
    }

    pub(super) fn refuse_default_exchange(&self) -> Result<(), BrokerError> {
        if let DestinationName::Exchange(name) = &self.destination {
            refuse_default_exchange(name)?;
        }
        refuse_default_exchange(&self.source)
    }
}

impl Exchange {
    fn is_abandoned(&self) -> bool {
        self.definition.auto_delete && self.bindings.is_empty()
    }
}

impl Broker {
    pub(super) fn binding_ends(
        &self,
        binding: &BindingDefinition,
    ) -> Result<(ExchangeKey, Destination), BrokerError> {
        let vhost = self.definitions.vhost(&binding.vhost)?;
        let source = vhost.exchange(&binding.source)?;
        let destination = match &binding.destination {
            DestinationName::Queue(name) => Destination::Queue(vhost.queue(name)?),
            DestinationName::Exchange(name) => Destination::Exchange(vhost.exchange(name)?),
        };
        Ok((source, destination))
    }

    pub(super) fn put_binding(
        &mut self,
        origin: Origin,
        binding: &BindingDefinition,
    ) -> Result<(), BrokerError> {
        let BindingDefinition {
            routing_key,
            arguments,
            ..
        } = binding;
        binding.check()?;
        let (source, destination) = self.binding_ends(binding)?;
        let exchanges = &self.definitions.exchanges;
        let is_stored = exchanges[source].definition.durable
            && match destination {
                Destination::Queue(key) => self.queues[key].definition.is_stored(),
                Destination::Exchange(key) => exchanges[key].definition.durable,
            };
        let record = (routing_key.clone(), arguments.clone().sorted());
        let records = exchanges[source].records.get(&destination);
        if is_stored && !records.is_some_and(|records| records.contains_key(&record)) {
            self.check_room(origin)?;
        }
        let exchanges = &mut self.definitions.exchanges;
        let name = binding.destination_resource().name.as_bytes();
        if !exchanges[source]
            .bindings
            .bind(destination, name, routing_key.as_bytes(), arguments)?
        {
            return Ok(());
        }
        let id = is_stored.then(|| self.keep(origin, None, &Command::Bind(binding.clone())));
        let records = self.definitions.exchanges[source]
            .records
            .entry(destination)
            .or_default();
        records.insert(record, id);
        self.sources_of(destination).insert(source);
        (self.links.watches).note_binding(source, routing_key, arguments, 1);
        Ok(())
    }

    pub(super) fn remove_binding(&mut self, binding: &BindingDefinition) {
        if let Some(source) = self.take_binding(binding)
            && self.definitions.exchanges[source].is_abandoned()
        {
            self.remove_exchanges(vec![source]);
        }
    }

    /// Removes a binding and nothing else. Returns its source, if it existed.
    fn take_binding(&mut self, binding: &BindingDefinition) -> Option<ExchangeKey> {
        let BindingDefinition {
            routing_key,
            arguments,
            ..
        } = binding;
        let (source, destination) = self.binding_ends(binding).ok()?;
        let exchange = &mut self.definitions.exchanges[source];
        if !exchange
            .bindings
            .unbind(destination, routing_key.as_bytes(), arguments)
        {
            return None;
        }
        let records = exchange
            .records
            .get_mut(&destination)
            .expect("each binding has a record");
        let id = records.remove(&(routing_key.clone(), arguments.clone().sorted()));
        if records.is_empty() {
            self.remove_bindings_between(source, destination);
        }
        self.discard(id.flatten());
        (self.links.watches).note_binding(source, routing_key, arguments, -1);
        Some(source)
    }

    pub(super) fn remove_bindings_between(
        &mut self,
        source: ExchangeKey,
        destination: Destination,
    ) {
        self.sources_of(destination).remove(&source);
        let records = self.definitions.exchanges[source]
            .records
            .remove(&destination);
        for ((routing_key, arguments), id) in records.into_iter().flatten() {
            let bindings = &mut self.definitions.exchanges[source].bindings;
            bindings.unbind(destination, routing_key.as_bytes(), &arguments);
            self.discard(id);
            (self.links.watches).note_binding(source, &routing_key, &arguments, -1);
        }
    }

    /// Returns the auto-delete exchanges that are left without bindings.
    pub(super) fn remove_bindings_to(&mut self, destination: Destination) -> Vec<ExchangeKey> {
        let mut sources = Vec::from_iter(self.sources_of(destination).drain());
        sources.retain(|&source| {
            self.remove_bindings_between(source, destination);
            self.definitions.exchanges[source].is_abandoned()
        });
        sources
    }

    fn sources_of(&mut self, destination: Destination) -> &mut FxHashSet<ExchangeKey> {
        match destination {
            Destination::Queue(key) => &mut self.queues[key].sources,
            Destination::Exchange(key) => &mut self.definitions.exchanges[key].sources,
        }
    }
}
