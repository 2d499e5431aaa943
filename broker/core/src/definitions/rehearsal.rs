//! Finding out whether a run of commands would be accepted, without applying any.

use std::collections::{HashMap, HashSet};

use warren_routing::Bindings;

use super::{
    BindingDefinition, Command, Destination, DestinationName, LimitHolder, QueueDefinition,
    VhostDetails, check_name_length,
};
use crate::broker::Broker;
use crate::error::{BrokerError, Resource, refuse};

/// A vhost's name and a name in it.
type Place = (String, String);

fn place(vhost: &str, name: &str) -> Place {
    (vhost.to_owned(), name.to_owned())
}

struct PlannedVhost {
    details: VhostDetails,
    queue_count: usize,
}

/// What the commands so far would have added to the broker's definitions.
#[derive(Default)]
pub(super) struct Rehearsal {
    /// Each that has been named, whether it exists or not.
    vhosts: HashMap<String, PlannedVhost>,
    /// Those whose limits the commands replace, so that the present ones do not count.
    unlimited_vhosts: HashSet<String>,
    users: HashSet<String>,
    /// With an empty table each, which knows the bindings that it would take.
    exchanges: HashMap<Place, Bindings<Destination>>,
    queues: HashSet<Place>,
}

impl Rehearsal {
    /// Makes room ahead, so that no step has to move a large table.
    pub fn of(commands: &[Command]) -> Self {
        let (mut rehearsal, mut exchange_count, mut queue_count) = (Self::default(), 0, 0);
        for command in commands {
            match command {
                Command::DeclareExchange(_) => exchange_count += 1,
                Command::DeclareQueue(_) => queue_count += 1,
                Command::PutLimits {
                    holder: LimitHolder::Vhost(name),
                    ..
                } => drop(rehearsal.unlimited_vhosts.insert(name.clone())),
                _ => {}
            }
        }
        rehearsal.exchanges.reserve(exchange_count);
        rehearsal.queues.reserve(queue_count);
        rehearsal
    }

    /// Gives the refusal that `command` would meet after those before it. A declaration that
    /// differs from what exists is not one.
    pub fn check(&mut self, broker: &Broker, command: &Command) -> Result<(), BrokerError> {
        match command {
            Command::PutVhost { name } => self.add_vhost(broker, name)?,
            Command::DescribeVhost { name, details } => {
                let vhost = self.vhost(broker, name)?;
                details.check()?;
                vhost.details = details.over(&vhost.details);
            }
            Command::PutUser { name, .. } => drop(self.users.insert(name.clone())),
            Command::PutPermissions { vhost, user, .. }
            | Command::PutTopicPermissions { vhost, user, .. } => {
                self.find_user(broker, user)?;
                self.vhost(broker, vhost)?;
            }
            Command::PutLimits { holder, limits } => {
                match holder {
                    LimitHolder::Vhost(name) => drop(self.vhost(broker, name)?),
                    LimitHolder::User(name) => self.find_user(broker, name)?,
                }
                holder.check(limits)?;
            }
            Command::PutGlobalParameter { name, .. } => check_name_length("parameter name", name)?,
            Command::PutLinkParameter(parameter) => {
                self.vhost(broker, &parameter.id.vhost)?;
                check_name_length("parameter name", &parameter.id.name)?;
            }
            Command::Identify(_) => {}
            Command::PutPolicy(policy) => {
                self.vhost(broker, &policy.vhost)?;
                policy.check()?;
            }
            Command::DeclareExchange(exchange) => {
                self.vhost(broker, &exchange.vhost)?;
                let place = place(&exchange.vhost, &exchange.name);
                if !broker.finds_existing(command) && !self.exchanges.contains_key(&place) {
                    self.exchanges.insert(place, exchange.new_bindings()?);
                }
            }
            Command::DeclareQueue(_) if broker.finds_existing(command) => {}
            Command::DeclareQueue(queue) => self.add_queue(broker, queue)?,
            Command::Bind(binding) => self.check_binding(broker, binding)?,
            Command::Unbind(_)
            | Command::DeleteExchange { .. }
            | Command::DeleteQueue { .. }
            | Command::DeletePolicy { .. }
            | Command::DeleteGlobalParameter { .. }
            | Command::DeleteLinkParameter(_)
            | Command::DeleteVhost { .. }
            | Command::DeleteUser { .. }
            | Command::DeletePermissions { .. }
            | Command::DeleteTopicPermissions { .. } => {
                refuse!(PreconditionFailed, "an import only adds and replaces")
            }
        }
        Ok(())
    }

    fn vhost(&mut self, broker: &Broker, name: &str) -> Result<&mut PlannedVhost, BrokerError> {
        if !self.vhosts.contains_key(name) {
            let vhost = broker.definitions.vhost(name)?;
            let planned = PlannedVhost {
                details: vhost.details.clone(),
                queue_count: vhost.queues.len(),
            };
            self.vhosts.insert(name.to_owned(), planned);
        }
        Ok(self.vhosts.get_mut(name).expect("it was just looked for"))
    }

    fn add_vhost(&mut self, broker: &Broker, name: &str) -> Result<(), BrokerError> {
        check_name_length("vhost", name)?;
        if self.vhost(broker, name).is_err() {
            let planned = PlannedVhost {
                details: VhostDetails::default(),
                queue_count: 0,
            };
            self.vhosts.insert(name.to_owned(), planned);
            for exchange in super::exchanges::built_in(name) {
                (self.exchanges).insert(place(name, &exchange.name), exchange.new_bindings()?);
            }
        }
        Ok(())
    }

    fn find_user(&self, broker: &Broker, name: &str) -> Result<(), BrokerError> {
        match self.users.contains(name) {
            true => Ok(()),
            false => broker.definitions.user(name).map(drop),
        }
    }

    fn add_queue(&mut self, broker: &Broker, queue: &QueueDefinition) -> Result<(), BrokerError> {
        if !self.queues.insert(place(&queue.vhost, &queue.name)) {
            return Ok(());
        }
        let is_limited = !self.unlimited_vhosts.contains(&queue.vhost);
        let vhost = self.vhost(broker, &queue.vhost)?;
        let default_type = broker.default_queue_type(&vhost.details);
        (queue.clone().with_explicit_type(default_type)).new_settings()?;
        if is_limited {
            broker.check_queue_limit(queue, vhost.queue_count)?;
        }
        vhost.queue_count += 1;
        Ok(())
    }

    fn check_binding(
        &mut self,
        broker: &Broker,
        binding: &BindingDefinition,
    ) -> Result<(), BrokerError> {
        binding.check()?;
        self.vhost(broker, &binding.vhost)?;
        let existing = broker.definitions.vhost(&binding.vhost).ok();
        let exchange = |name: &str| {
            let key = existing.and_then(|vhost| vhost.exchanges.get(name));
            (key.map(|&key| &broker.definitions.exchanges[key].bindings))
                .or_else(|| self.exchanges.get(&place(&binding.vhost, name)))
                .ok_or_else(|| Resource::exchange(&binding.vhost, name).not_found())
        };
        let source = exchange(&binding.source)?;
        match &binding.destination {
            DestinationName::Exchange(name) => drop(exchange(name)?),
            DestinationName::Queue(name)
                if existing.is_some_and(|vhost| vhost.queues.contains_key(name))
                    || self.queues.contains(&place(&binding.vhost, name)) => {}
            DestinationName::Queue(_) => return Err(binding.destination_resource().not_found()),
        }
        Ok(source.validate(binding.routing_key.as_bytes(), &binding.arguments)?)
    }
}
