//! Applying many commands, all or none.
//!
//! Each is applied as it comes, so that it meets the same checks as any other. If one is refused,
//! those before it are undone. No commit and no delivery comes in between, so neither the disk nor
//! a client ever sees a part.

use super::{Command, ExchangeDefinition, LinkParameter, QueueDefinition};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::operator::Administrator;
use crate::policy::Policy;

/// A command that was refused, by its place among those given.
pub type Refusal = (usize, BrokerError);

/// The command that takes away what `command` has added.
fn removal(command: &Command) -> Option<Command> {
    Some(match command.clone() {
        Command::PutVhost { name } => Command::DeleteVhost { name },
        Command::PutUser { name, .. } => Command::DeleteUser { name },
        Command::PutPermissions { vhost, user, .. } => Command::DeletePermissions { vhost, user },
        Command::PutTopicPermissions {
            vhost,
            user,
            exchange,
            ..
        } => Command::DeleteTopicPermissions {
            vhost,
            user,
            exchange: Some(exchange),
        },
        Command::PutPolicy(Policy {
            vhost, kind, name, ..
        }) => Command::DeletePolicy { vhost, kind, name },
        Command::PutGlobalParameter { name, .. } => Command::DeleteGlobalParameter { name },
        Command::PutLimits { holder, .. } => Command::PutLimits {
            holder,
            limits: Default::default(),
        },
        Command::DeclareExchange(ExchangeDefinition { vhost, name, .. }) => {
            Command::DeleteExchange { vhost, name }
        }
        Command::DeclareQueue(QueueDefinition { vhost, name, .. }) => {
            Command::DeleteQueue { vhost, name }
        }
        Command::PutLinkParameter(parameter) => Command::DeleteLinkParameter(parameter.id),
        Command::Bind(binding) => Command::Unbind(binding),
        _ => return None,
    })
}

impl Broker {
    /// Applies commands that add or replace definitions. If one is refused, nothing changes.
    ///
    /// A queue or exchange that exists with other properties is left as it is, as in RabbitMQ.
    /// Those are returned.
    pub fn import(
        &mut self,
        _: &Administrator,
        commands: &[Command],
    ) -> Result<Vec<Refusal>, Refusal> {
        let (mut replaced, mut kept) = (Vec::new(), Vec::new());
        for (index, command) in commands.iter().enumerate() {
            let standing = self.standing(command).map(Box::new);
            match self.apply(command) {
                Ok(()) => replaced.push((command, standing)),
                Err(error @ BrokerError::Inequivalent(_)) => kept.push((index, error)),
                Err(error) => {
                    for (command, standing) in replaced.into_iter().rev() {
                        self.undo(standing.map(|it| *it).or_else(|| removal(command)));
                    }
                    return Err((index, error));
                }
            }
        }
        Ok(kept)
    }

    fn undo(&mut self, command: Option<Command>) {
        match command.expect("an import only adds and replaces") {
            // An auto-delete exchange that had no binding before must not go with this one.
            Command::Unbind(binding) => drop(self.take_binding(&binding)),
            command => (self.apply(&command)).expect("the definitions are as they were after it"),
        }
    }

    /// The command that made what `command` would set or delete, if that exists.
    pub(crate) fn standing(&self, command: &Command) -> Option<Command> {
        let definitions = &self.definitions;
        let vhost_named = |name: &str| definitions.vhost(name).ok();
        Some(match command {
            Command::PutVhost { name } | Command::DeleteVhost { name } => Command::PutVhost {
                name: vhost_named(name)?.name.clone(),
            },
            Command::DescribeVhost { name, .. } => Command::DescribeVhost {
                details: vhost_named(name)?.details.clone(),
                name: name.clone(),
            },
            Command::PutUser { name, .. } | Command::DeleteUser { name } => {
                let user = definitions.users.get(name)?;
                Command::PutUser {
                    name: name.clone(),
                    password: user.password.clone(),
                    tags: user.tags.clone(),
                }
            }
            Command::PutPermissions { vhost, user, .. }
            | Command::DeletePermissions { vhost, user } => Command::PutPermissions {
                permissions: vhost_named(vhost)?.permissions.get(user)?.value.clone(),
                vhost: vhost.clone(),
                user: user.clone(),
            },
            Command::PutTopicPermissions {
                vhost,
                user,
                exchange,
                ..
            } => self.standing_topic_grant(vhost, user, Some(exchange))?,
            Command::DeleteTopicPermissions {
                vhost,
                user,
                exchange,
            } => self.standing_topic_grant(vhost, user, exchange.as_ref())?,
            Command::PutPolicy(Policy {
                vhost, kind, name, ..
            })
            | Command::DeletePolicy { vhost, kind, name } => {
                let mut own = definitions.policies.of(definitions.vhost_key(vhost).ok()?);
                let policy = own.find(|it| it.kind == *kind && it.name == *name)?;
                Command::PutPolicy(Policy::clone(policy))
            }
            Command::PutGlobalParameter { name, .. } | Command::DeleteGlobalParameter { name } => {
                Command::PutGlobalParameter {
                    value: definitions.global_parameters.get(name)?.value.clone(),
                    name: name.clone(),
                }
            }
            Command::PutLinkParameter(LinkParameter { id, .. })
            | Command::DeleteLinkParameter(id) => {
                Command::PutLinkParameter(self.link_parameter(id)?.0.clone())
            }
            Command::Identify(_) => Command::Identify(self.cluster_identity()?.to_owned()),
            Command::PutLimits { holder, .. } => Command::PutLimits {
                limits: Some(self.limits_of(holder)).filter(|limits| !limits.is_empty())?,
                holder: holder.clone(),
            },
            Command::DeclareExchange(ExchangeDefinition { vhost, name, .. })
            | Command::DeleteExchange { vhost, name } => {
                let key = *vhost_named(vhost)?.exchanges.get(name)?;
                Command::DeclareExchange(definitions.exchanges[key].definition.clone())
            }
            Command::DeclareQueue(QueueDefinition { vhost, name, .. })
            | Command::DeleteQueue { vhost, name } => {
                let key = *vhost_named(vhost)?.queues.get(name)?;
                Command::DeclareQueue(self.queues[key].definition.clone())
            }
            Command::Bind(binding) | Command::Unbind(binding) => {
                let (source, destination) = self.binding_ends(binding).ok()?;
                let (bindings, key) = (
                    &definitions.exchanges[source].bindings,
                    &binding.routing_key,
                );
                let exists = bindings.contains(destination, key.as_bytes(), &binding.arguments);
                exists.then(|| Command::Bind(binding.clone()))?
            }
        })
    }

    /// The one on `exchange`, or with `None` any one.
    fn standing_topic_grant(
        &self,
        vhost: &str,
        user: &str,
        exchange: Option<&String>,
    ) -> Option<Command> {
        let granted = (self.definitions.vhost(vhost).ok()?.topic_permissions).get(user)?;
        let exchange = exchange.or(granted.keys().next())?;
        Some(Command::PutTopicPermissions {
            vhost: vhost.to_owned(),
            user: user.to_owned(),
            permissions: granted.get(exchange)?.value.clone(),
            exchange: exchange.clone(),
        })
    }
}
