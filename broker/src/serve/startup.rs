//! From a configuration to a broker that is ready to serve.

use std::path::Path;
use std::time::Instant;

use warren_config::definitions::{self, Grant, User};
use warren_config::{Config, Definitions, StorageIo};
use warren_core::{
    BindingDefinition, Broker, BrokerError, Command, DestinationName, ExchangeDefinition,
    LimitHolder, Limits, Parameter, QueueDefinition,
};
use warren_storage::disk::IoKind;
use warren_storage::{Options, Store, Watermark};

use super::ServeError;
use super::node::{Node, read_clock};

pub fn read_definitions(config: &Config) -> Result<Option<Definitions>, ServeError> {
    Ok(config
        .load_definitions
        .as_deref()
        .map(Definitions::load)
        .transpose()?)
}

/// Recovers the store and applies `definitions`. Without any, a new store gets the default account.
pub fn open(
    directory: &Path,
    config: Config,
    definitions: Option<Definitions>,
) -> Result<Node, ServeError> {
    let origin = Instant::now();
    let store = open_store(directory, &config)?;
    let limits = Limits {
        message_bytes_max: config.message_bytes_max,
        transaction_bytes_max: config.transaction_bytes_max,
        table_depth_max: config.table_depth_max,
        connections_max: config.connection_max,
        channels_max: config.node_channels_max,
        channel_consumers_max: config.channel_consumers_max,
        loopback_users: config.loopback_users.iter().cloned().collect(),
    };
    let mut broker = Broker::new(store, limits, read_clock(origin))?;
    broker.set_consumer_timeout(config.consumer_timeout);
    broker.set_default_queue_type(config.default_queue_type);

    if let Some(definitions) =
        definitions.or_else(|| broker.is_blank().then(|| default_account(&config)))
    {
        let file = config
            .load_definitions
            .as_deref()
            .map(Path::to_string_lossy);
        import(
            &mut broker,
            definitions,
            &file.unwrap_or("the default account".into()),
        )?;
    }
    if let Some(name) = &config.cluster_name {
        let (name, value) = ("cluster_name".to_owned(), name.as_str().into());
        let named = broker.apply(&Command::PutGlobalParameter { name, value });
        named.expect("any text can name a cluster");
    }
    Ok(Node::new(config, broker, origin))
}

/// On an error the caller drops the broker before it commits, so nothing is half applied.
fn import(broker: &mut Broker, definitions: Definitions, origin: &str) -> Result<(), ServeError> {
    for (entry, command) in commands(definitions) {
        match command.and_then(|command| broker.apply(&command)) {
            Ok(()) => {}
            // The file is read at every start, and what clients did since must not prevent one.
            Err(BrokerError::Inequivalent(cause)) => {
                tracing::warn!("{origin}: {entry}: keeping what exists: {cause:?}");
            }
            Err(cause) => {
                let origin = origin.to_owned();
                return Err(ServeError::Definition {
                    origin,
                    entry,
                    cause,
                });
            }
        }
    }
    Ok(broker.sync()?)
}

fn open_store(directory: &Path, config: &Config) -> Result<Store, ServeError> {
    let watermark = |watermark| match watermark {
        warren_config::Watermark::Relative(factor) => Watermark::Relative(factor),
        warren_config::Watermark::Absolute(bytes) => Watermark::Absolute(bytes),
    };
    let options = Options {
        memory_high_watermark: watermark(config.memory_high_watermark),
        memory_paging_ratio: config.memory_paging_ratio,
        disk_free_limit: watermark(config.disk_free_limit),
        ..Options::default()
    };
    let io = match config.storage_io {
        StorageIo::Auto => IoKind::Auto,
        StorageIo::IoUring => IoKind::Uring,
        StorageIo::Plain => IoKind::Plain,
    };
    Ok(Store::open(directory, io, options)?)
}

fn default_account(config: &Config) -> Definitions {
    let account = config.default_account.clone();
    Definitions {
        vhosts: vec![account.vhost.clone()],
        users: vec![User {
            name: account.user.clone(),
            password: account.password,
            tags: account.tags,
        }],
        permissions: vec![Grant {
            user: account.user,
            vhost: account.vhost,
            permissions: account.permissions,
        }],
        ..Definitions::default()
    }
}

/// Each command comes with the name of the entry that it was made from.
fn commands(definitions: Definitions) -> Vec<(String, Result<Command, BrokerError>)> {
    type Section = Vec<(String, Result<Command, BrokerError>)>;

    fn section<T>(name: &str, entries: Vec<T>, command: fn(T) -> Command) -> Section {
        checked_section(name, entries, |entry| Ok(command(entry)))
    }

    fn parameter(entry: definitions::Parameter) -> Result<Command, BrokerError> {
        let parameter = Parameter {
            vhost: entry.vhost,
            component: entry.component,
            name: entry.name,
            value: entry.value,
        };
        parameter.to_command()
    }

    fn checked_section<T>(
        name: &str,
        entries: Vec<T>,
        command: impl Fn(T) -> Result<Command, BrokerError>,
    ) -> Section {
        let numbered = entries.into_iter().enumerate();
        numbered
            .map(|(index, entry)| (format!("{name}[{index}]"), command(entry)))
            .collect()
    }

    let sections = [
        section("vhosts", definitions.vhosts, |name| Command::PutVhost {
            name,
        }),
        section("users", definitions.users, |user| Command::PutUser {
            name: user.name,
            password: user.password,
            tags: user.tags,
        }),
        section("permissions", definitions.permissions, |grant| {
            Command::PutPermissions {
                vhost: grant.vhost,
                user: grant.user,
                permissions: grant.permissions,
            }
        }),
        section(
            "topic_permissions",
            definitions.topic_permissions,
            |grant| Command::PutTopicPermissions {
                vhost: grant.vhost,
                user: grant.user,
                exchange: grant.exchange,
                permissions: grant.permissions,
            },
        ),
        section("user limits", definitions.user_limits, |(user, limits)| {
            let holder = LimitHolder::User(user);
            Command::PutLimits { holder, limits }
        }),
        section(
            "global_parameters",
            definitions.global_parameters,
            |(name, value)| Command::PutGlobalParameter { name, value },
        ),
        checked_section("policies", definitions.policies, parameter),
        section("exchanges", definitions.exchanges, |exchange| {
            Command::DeclareExchange(ExchangeDefinition {
                vhost: exchange.vhost,
                name: exchange.name,
                kind: exchange.kind,
                durable: exchange.durable,
                auto_delete: exchange.auto_delete,
                internal: exchange.internal,
                arguments: exchange.arguments,
            })
        }),
        section("queues", definitions.queues, |queue| {
            Command::DeclareQueue(QueueDefinition {
                vhost: queue.vhost,
                name: queue.name,
                durable: queue.durable,
                exclusive: false,
                auto_delete: queue.auto_delete,
                arguments: queue.arguments,
            })
        }),
        section("bindings", definitions.bindings, |binding| {
            Command::Bind(BindingDefinition {
                vhost: binding.vhost,
                source: binding.source,
                destination: if binding.to_exchange {
                    DestinationName::Exchange(binding.destination)
                } else {
                    DestinationName::Queue(binding.destination)
                },
                routing_key: binding.routing_key,
                arguments: binding.arguments,
            })
        }),
        // Last, so that a vhost which was exported over its queue limit still imports.
        checked_section("parameters", definitions.parameters, parameter),
    ];
    sections.into_iter().flatten().collect()
}
