//! Parameters. Global ones are values kept by name. Those of a vhost are RabbitMQ's common form
//! for policies, limits and links, and each is kept as what it stands for.

use warren_routing::{Table, Value};

use super::{
    Command, LimitHolder, LinkComponent, LinkParameter, LinkParameterName, Origin, Stored,
    check_name_length,
};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::policy::{Policy, PolicyKind, invalid};

const LIMITS_COMPONENT: &str = "vhost-limits";
const LIMITS_NAME: &str = "limits";

/// A parameter of a vhost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The vhost's name.
    pub vhost: String,
    /// What it configures, such as `operator_policy`, `vhost-limits` or `shovel`.
    pub component: String,
    /// Its name within the component.
    pub name: String,
    /// Its value.
    pub value: Value,
}

/// A vhost has one set of limits, so another name must not stand for it.
fn limit_holder(vhost: &str, name: &str) -> Result<LimitHolder, BrokerError> {
    if name != LIMITS_NAME {
        return Err(invalid(format_args!(
            "the parameter of {LIMITS_COMPONENT} is called {LIMITS_NAME}, not {name}"
        )));
    }
    Ok(LimitHolder::Vhost(vhost.to_owned()))
}

/// The kind of policy that a component holds, or `None` for limits.
fn policy_kind(component: &str) -> Result<Option<PolicyKind>, BrokerError> {
    let mut kinds = [PolicyKind::Regular, PolicyKind::Operator].into_iter();
    match (component, kinds.find(|kind| kind.component() == component)) {
        (LIMITS_COMPONENT, kind) | (_, kind @ Some(_)) => Ok(kind),
        _ => Err(invalid(format_args!("component {component} not found"))),
    }
}

fn link_name(vhost: &str, component: &str, name: &str) -> Option<LinkParameterName> {
    Some(LinkParameterName {
        component: LinkComponent::from_name(component)?,
        vhost: vhost.to_owned(),
        name: name.to_owned(),
    })
}

impl Parameter {
    pub(crate) fn link_name(&self) -> Option<LinkParameterName> {
        link_name(&self.vhost, &self.component, &self.name)
    }

    /// Checks the parameter, unless it is a link's, and gives the command that sets it.
    pub fn to_command(&self) -> Result<Command, BrokerError> {
        let Self {
            vhost,
            component,
            name,
            value,
        } = self;
        if let Some(id) = link_name(vhost, component, name) {
            let (value, author) = (value.clone(), None);
            return Ok(Command::PutLinkParameter(LinkParameter {
                id,
                value,
                author,
            }));
        }
        let kind = policy_kind(component)?;
        let Some(fields) = value.as_table() else {
            return Err(invalid(format_args!(
                "{component} should be an object, not {value}"
            )));
        };
        match kind {
            Some(kind) => Policy::from_fields(kind, vhost, name, fields).map(Command::PutPolicy),
            None => {
                let (holder, limits) = (limit_holder(vhost, name)?, fields.clone());
                holder.check(&limits)?;
                Ok(Command::PutLimits { holder, limits })
            }
        }
    }

    /// The command that clears a parameter.
    pub fn deletion(vhost: &str, component: &str, name: &str) -> Result<Command, BrokerError> {
        if let Some(id) = link_name(vhost, component, name) {
            return Ok(Command::DeleteLinkParameter(id));
        }
        let (vhost, name) = (vhost.to_owned(), name.to_owned());
        Ok(match policy_kind(component)? {
            Some(kind) => Command::DeletePolicy { vhost, kind, name },
            None => Command::PutLimits {
                holder: limit_holder(&vhost, &name)?,
                limits: Table::new(),
            },
        })
    }
}

impl Broker {
    /// The parameters of every vhost. As in RabbitMQ, regular policies are not among them.
    pub fn parameters(&self) -> Vec<Parameter> {
        let parameter = |vhost: &str, component: &str, name: &str, fields: Table| Parameter {
            vhost: vhost.to_owned(),
            component: component.to_owned(),
            name: name.to_owned(),
            value: fields.into(),
        };
        let policies = self.policies(PolicyKind::Operator).map(|policy| {
            parameter(
                &policy.vhost,
                policy.kind.component(),
                &policy.name,
                policy.to_fields(),
            )
        });
        let limits = self
            .all_limits()
            .filter_map(|(holder, limits)| match holder {
                LimitHolder::Vhost(vhost) => Some(parameter(
                    vhost,
                    LIMITS_COMPONENT,
                    LIMITS_NAME,
                    limits.clone(),
                )),
                LimitHolder::User(_) => None,
            });
        let links = self.link_parameters().map(|(it, _)| it.into());
        policies.chain(limits).chain(links).collect()
    }

    /// The global parameters, by name.
    pub fn global_parameters(&self) -> impl Iterator<Item = (&str, &Value)> {
        let all = self.definitions.global_parameters.iter();
        all.map(|(name, stored)| (&name[..], &stored.value))
    }

    pub(super) fn put_global_parameter(
        &mut self,
        origin: Origin,
        name: &str,
        value: &Value,
    ) -> Result<(), BrokerError> {
        check_name_length("parameter name", name)?;
        let existing = self
            .definitions
            .global_parameters
            .get(name)
            .map(|stored| stored.id);
        let (name, value) = (name.to_owned(), value.clone());
        let command = Command::PutGlobalParameter {
            name: name.clone(),
            value: value.clone(),
        };
        let id = self.keep(origin, existing, &command);
        self.definitions
            .global_parameters
            .insert(name, Stored { id, value });
        // One of them is the name by which links know the cluster.
        self.links.note_change();
        Ok(())
    }

    pub(super) fn remove_global_parameter(&mut self, name: &str) {
        let stored = self.definitions.global_parameters.remove(name);
        self.discard(stored.map(|stored| stored.id));
        self.links.note_change();
    }
}
