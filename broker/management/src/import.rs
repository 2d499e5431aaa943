//! From the entries of a definitions file to the core's commands, at boot and over HTTP alike.

use std::sync::Arc;

use warren_config::{Definitions, definitions as entries};
use warren_core::{
    Administrator, BindingDefinition, Broker, BrokerError, Command, DestinationName,
    ExchangeDefinition, LimitHolder, Parameter, QueueDefinition, Refusal, VhostDetails,
};

use crate::api::{Api, aside, joined};

/// An entry that the broker refuses. It displays as one line.
#[derive(Debug, thiserror::Error)]
#[error("{section}[{index}]: {}", one_line(cause))]
pub struct ImportError {
    section: &'static str,
    index: usize,
    cause: BrokerError,
}

/// A failed validation has a heading and a blank line, as in RabbitMQ, and names may hold anything.
fn one_line(cause: &BrokerError) -> String {
    let text = cause.to_string().replace("\n\n", ": ");
    text.trim_end().replace(char::is_control, "?")
}

/// Definitions that are ready to be applied.
#[derive(Default)]
pub struct Import {
    commands: Vec<Command>,
    places: Places,
}

/// The section and the index of the entry that each command was made from.
type Places = Vec<(&'static str, usize)>;

/// Names the entry that was refused. The log names each queue or exchange that is kept as it was:
/// a file is read at every start, and what clients did since must not prevent one.
fn conclude(
    import: &warren_core::Import,
    outcome: Result<(), Refusal>,
    places: &Places,
) -> Result<(), ImportError> {
    let name = |(at, cause): Refusal| {
        let (section, index) = places[at];
        ImportError {
            section,
            index,
            cause,
        }
    };
    for skipped in import.skipped() {
        tracing::warn!("keeping what exists in place of {}", name(skipped.clone()));
    }
    outcome.map_err(name)
}

impl Import {
    /// Does what needs no broker.
    pub fn new(file: Definitions) -> Result<Self, ImportError> {
        let mut import = Self::default();
        import.add("vhosts", file.vhosts, vhost)?;
        import.add("users", file.users, |entry| Ok([user(entry)]))?;
        import.add("permissions", file.permissions, |entry| Ok([grant(entry)]))?;
        import.add("topic_permissions", file.topic_permissions, |entry| {
            Ok([topic_grant(entry)])
        })?;
        import.add("user limits", file.user_limits, |(user, limits)| {
            let holder = LimitHolder::User(user);
            Ok([Command::PutLimits { holder, limits }])
        })?;
        import.add(
            "global_parameters",
            file.global_parameters,
            |(name, value)| Ok([Command::PutGlobalParameter { name, value }]),
        )?;
        import.add("policies", file.policies, |entry| Ok([parameter(entry)?]))?;
        import.add("exchanges", file.exchanges, |entry| {
            Ok([Command::DeclareExchange(exchange(entry))])
        })?;
        import.add("queues", file.queues, |entry| {
            Ok([Command::DeclareQueue(queue(entry))])
        })?;
        import.add("bindings", file.bindings, |entry| {
            Ok([Command::Bind(binding(entry))])
        })?;
        // Last, so that no shovel starts before its queues are there.
        import.add("parameters", file.parameters, |entry| {
            Ok([parameter(entry)?])
        })?;
        Ok(import)
    }

    /// Applies all of the definitions or none, at once.
    pub fn apply(self, broker: &mut Broker, by: &Administrator) -> Result<(), ImportError> {
        let mut import = warren_core::Import::new(self.commands);
        let outcome = broker.import(by, &mut import);
        conclude(&import, outcome, &self.places)
    }

    /// The same beside clients. It goes on to its end even if nobody waits for that any more.
    pub(crate) async fn apply_in_slices(
        self,
        api: Arc<Api>,
        by: Administrator,
    ) -> Result<(), ImportError> {
        let task = tokio::spawn(async move {
            let (mut import, mut outcome) = (warren_core::Import::new(self.commands), Ok(()));
            let stepped = api.in_slices(|broker| {
                broker
                    .advance_import(&by, &mut import)
                    .unwrap_or_else(|refusal| {
                        outcome = Err(refusal);
                        false
                    })
            });
            stepped.await;
            aside(move || conclude(&import, outcome, &self.places)).await
        });
        joined(task).await
    }

    fn add<T, C: IntoIterator<Item = Command>>(
        &mut self,
        section: &'static str,
        entries: Vec<T>,
        commands: impl Fn(T) -> Result<C, BrokerError>,
    ) -> Result<(), ImportError> {
        for (index, entry) in entries.into_iter().enumerate() {
            crate::pace::step();
            self.commands
                .extend(commands(entry).map_err(|cause| ImportError {
                    section,
                    index,
                    cause,
                })?);
            self.places.resize(self.commands.len(), (section, index));
        }
        Ok(())
    }
}

/// The commands that add a vhost and, if the entry says anything about it, describe it.
pub(crate) fn vhost(entry: entries::Vhost) -> Result<Vec<Command>, BrokerError> {
    let (name, details) = (
        entry.name,
        VhostDetails {
            description: entry.description,
            tags: entry.tags,
            default_queue_type: entry.default_queue_type,
            is_protected: entry.is_protected,
        },
    );
    details.check()?;
    let mut commands = vec![Command::PutVhost { name: name.clone() }];
    if details != VhostDetails::default() {
        commands.push(Command::DescribeVhost { name, details });
    }
    Ok(commands)
}

pub(crate) fn user(entry: entries::User) -> Command {
    Command::PutUser {
        name: entry.name,
        password: entry.password,
        tags: entry.tags,
    }
}

pub(crate) fn grant(entry: entries::Grant) -> Command {
    Command::PutPermissions {
        vhost: entry.vhost,
        user: entry.user,
        permissions: entry.permissions,
    }
}

pub(crate) fn topic_grant(entry: entries::TopicGrant) -> Command {
    Command::PutTopicPermissions {
        vhost: entry.vhost,
        user: entry.user,
        exchange: entry.exchange,
        permissions: entry.permissions,
    }
}

pub(crate) fn parameter(entry: entries::Parameter) -> Result<Command, BrokerError> {
    let parameter = Parameter {
        vhost: entry.vhost,
        component: entry.component,
        name: entry.name,
        value: entry.value,
    };
    let command = parameter.to_command()?.signed(entry.author.as_deref());
    if let Command::PutLinkParameter(link) = &command {
        warren_links::check(link)?;
    }
    Ok(command)
}

pub(crate) fn exchange(entry: entries::Exchange) -> ExchangeDefinition {
    ExchangeDefinition {
        vhost: entry.vhost,
        name: entry.name,
        kind: entry.kind,
        durable: entry.durable,
        auto_delete: entry.auto_delete,
        internal: entry.internal,
        arguments: entry.arguments,
    }
}

pub(crate) fn queue(entry: entries::Queue) -> QueueDefinition {
    QueueDefinition {
        vhost: entry.vhost,
        name: entry.name,
        durable: entry.durable,
        exclusive: false,
        auto_delete: entry.auto_delete,
        arguments: entry.arguments,
    }
}

pub(crate) fn binding(entry: entries::Binding) -> BindingDefinition {
    BindingDefinition {
        vhost: entry.vhost,
        source: entry.source,
        destination: match entry.to_exchange {
            true => DestinationName::Exchange(entry.destination),
            false => DestinationName::Queue(entry.destination),
        },
        routing_key: entry.routing_key,
        arguments: entry.arguments,
    }
}
