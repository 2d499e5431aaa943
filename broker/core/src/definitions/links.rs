//! The parameters of shovels and federation, and the name by which links know this cluster.
//!
//! A value is kept as it was given. What it means is known to whoever runs the links.

use serde::{Deserialize, Serialize};
use warren_routing::Value;

use super::{Command, Origin, Parameter, Stored, check_name_length};
use crate::broker::Broker;
use crate::error::BrokerError;

/// What a link parameter configures. Stored by position, so new variants go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LinkComponent {
    /// A shovel.
    Shovel,
    /// A broker to federate from.
    Upstream,
    /// A list of those.
    UpstreamSet,
}

impl LinkComponent {
    /// The component that RabbitMQ calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Shovel, Self::Upstream, Self::UpstreamSet];
        all.into_iter().find(|it| it.name() == name)
    }

    /// RabbitMQ's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shovel => "shovel",
            Self::Upstream => "federation-upstream",
            Self::UpstreamSet => "federation-upstream-set",
        }
    }
}

/// Names a link parameter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LinkParameterName {
    /// The vhost's name.
    pub vhost: String,
    /// What it configures.
    pub component: LinkComponent,
    /// Its name within the component.
    pub name: String,
}

/// A link parameter as it was set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkParameter {
    /// Which one it is.
    pub id: LinkParameterName,
    /// Its value, which may hold passwords.
    pub value: Value,
    /// The user who set it. There is none if it was imported, or set by the data directory's owner.
    pub author: Option<String>,
}

pub(super) struct Revision {
    pub parameter: LinkParameter,
    number: u64,
}

impl From<&LinkParameter> for Parameter {
    fn from(LinkParameter { id, value, .. }: &LinkParameter) -> Self {
        Self {
            vhost: id.vhost.clone(),
            component: id.component.name().to_owned(),
            name: id.name.clone(),
            value: value.clone(),
        }
    }
}

impl Broker {
    /// Every link parameter in the order of their names, each with a number that changes whenever
    /// it is set.
    pub fn link_parameters(&self) -> impl Iterator<Item = (&LinkParameter, u64)> {
        let all = self.definitions.link_parameters.values();
        all.map(|stored| (&stored.value.parameter, stored.value.number))
    }

    /// One link parameter, as [`Self::link_parameters`] gives it.
    pub fn link_parameter(&self, id: &LinkParameterName) -> Option<(&LinkParameter, u64)> {
        let stored = self.definitions.link_parameters.get(id)?;
        Some((&stored.value.parameter, stored.value.number))
    }

    /// The name that the cluster was given when it was made, which no other has.
    pub fn cluster_identity(&self) -> Option<&str> {
        Some(&self.definitions.identity.as_ref()?.value)
    }

    /// Gives the cluster its identity, unless it has one.
    pub fn identify_cluster(&mut self, prefix: &str) {
        if self.cluster_identity().is_none() {
            let name = format!("{prefix}-{:08x}", self.store.disk().random());
            self.put_identity(Origin::New, &name);
        }
    }

    pub(super) fn put_identity(&mut self, origin: Origin, name: &str) {
        let existing = self.definitions.identity.as_ref().map(|stored| stored.id);
        let value = name.to_owned();
        let id = self.keep(origin, existing, &Command::Identify(value.clone()));
        self.definitions.identity = Some(Stored { id, value });
    }

    pub(super) fn put_link_parameter(
        &mut self,
        origin: Origin,
        parameter: &LinkParameter,
    ) -> Result<(), BrokerError> {
        self.definitions.vhost_key(&parameter.id.vhost)?;
        check_name_length("parameter name", &parameter.id.name)?;
        let existing = self.definitions.link_parameters.get(&parameter.id);
        let command = Command::PutLinkParameter(parameter.clone());
        let id = self.keep(origin, existing.map(|stored| stored.id), &command);
        let value = Revision {
            parameter: parameter.clone(),
            number: self.definitions.generation,
        };
        let all = &mut self.definitions.link_parameters;
        all.insert(parameter.id.clone(), Stored { id, value });
        self.links.note_change();
        Ok(())
    }

    pub(super) fn remove_link_parameter(&mut self, id: &LinkParameterName) {
        let stored = self.definitions.link_parameters.remove(id);
        self.discard(stored.map(|stored| stored.id));
        self.links.note_change();
        // A shovel that deletes itself does so outside any connection's turn.
        self.pump_bell.ring();
    }

    pub(super) fn remove_link_parameters_in(&mut self, vhost: &str) {
        let all = self.definitions.link_parameters.keys();
        for id in Vec::from_iter(all.filter(|id| id.vhost == vhost).cloned()) {
            self.remove_link_parameter(&id);
        }
    }
}
