//! Whether what a command would set or delete is there.

use super::{Command, ExchangeDefinition, LinkParameter, QueueDefinition};
use crate::broker::Broker;
use crate::policy::Policy;

impl Broker {
    pub(crate) fn finds_existing(&self, command: &Command) -> bool {
        let definitions = &self.definitions;
        let vhost_named = |name: &str| definitions.vhost(name).ok();
        let topics_of = |vhost: &str, user: &str| vhost_named(vhost)?.topic_permissions.get(user);
        match command {
            Command::PutVhost { name }
            | Command::DescribeVhost { name, .. }
            | Command::DeleteVhost { name } => vhost_named(name).is_some(),
            Command::PutUser { name, .. } | Command::DeleteUser { name } => {
                definitions.users.contains_key(name)
            }
            Command::PutPermissions { vhost, user, .. }
            | Command::DeletePermissions { vhost, user } => {
                vhost_named(vhost).is_some_and(|it| it.permissions.contains_key(user))
            }
            Command::PutTopicPermissions {
                vhost,
                user,
                exchange,
                ..
            }
            | Command::DeleteTopicPermissions {
                vhost,
                user,
                exchange: Some(exchange),
            } => topics_of(vhost, user).is_some_and(|it| it.contains_key(exchange)),
            Command::DeleteTopicPermissions { vhost, user, .. } => topics_of(vhost, user).is_some(),
            Command::PutPolicy(Policy {
                vhost, kind, name, ..
            })
            | Command::DeletePolicy { vhost, kind, name } => {
                let keys = definitions.vhost_key(vhost).into_iter();
                let mut own = keys.flat_map(|key| definitions.policies.of(key));
                own.any(|it| it.kind == *kind && it.name == *name)
            }
            Command::PutGlobalParameter { name, .. } | Command::DeleteGlobalParameter { name } => {
                definitions.global_parameters.contains_key(name)
            }
            Command::PutLinkParameter(LinkParameter { id, .. })
            | Command::DeleteLinkParameter(id) => self.link_parameter(id).is_some(),
            Command::Identify(_) => self.cluster_identity().is_some(),
            Command::PutLimits { holder, .. } => !self.limits_of(holder).is_empty(),
            Command::DeclareExchange(ExchangeDefinition { vhost, name, .. })
            | Command::DeleteExchange { vhost, name } => {
                vhost_named(vhost).is_some_and(|it| it.exchanges.contains_key(name))
            }
            Command::DeclareQueue(QueueDefinition { vhost, name, .. })
            | Command::DeleteQueue { vhost, name } => {
                vhost_named(vhost).is_some_and(|it| it.queues.contains_key(name))
            }
            Command::Bind(binding) | Command::Unbind(binding) => {
                self.binding_ends(binding).is_ok_and(|(source, to)| {
                    let bindings = &definitions.exchanges[source].bindings;
                    bindings.contains(to, binding.routing_key.as_bytes(), &binding.arguments)
                })
            }
        }
    }
}
