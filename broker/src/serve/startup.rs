//! From a configuration to a broker that is ready to serve.

use std::path::{Path, PathBuf};
use std::time::Instant;

use warren_config::definitions::{Grant, User, Vhost};
use warren_config::{Config, Definitions, StorageIo};
use warren_core::{Administrator, Broker, Command, Limits, Operator};
use warren_management::Import;
use warren_storage::disk::IoKind;
use warren_storage::{Options, Store, Watermark};

use super::ServeError;
use super::node::{Node, read_clock};

/// Definitions, each after the path of its file.
type Files = Vec<(PathBuf, Definitions)>;

pub fn read_definitions(config: &Config) -> Result<Files, ServeError> {
    let path = config.load_definitions.as_deref();
    Ok(path.map_or(Ok(Vec::new()), Definitions::load)?)
}

/// Recovers the store and applies `definitions`. Without any, a new store gets the default account.
pub fn open(directory: &Path, config: Config, definitions: Files) -> Result<Node, ServeError> {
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
    if config.http.has_detailed_rates {
        broker.keep_breakdown();
    }

    if definitions.is_empty() && broker.is_blank() {
        import(&mut broker, default_account(&config), "the default account")?;
    }
    for (path, definitions) in definitions {
        import(&mut broker, definitions, &path.to_string_lossy())?;
    }
    let machine = rustix::system::uname();
    broker.identify_cluster(&format!("warren@{}", machine.nodename().to_string_lossy()));
    if let Some(name) = &config.cluster_name {
        let (name, value) = ("cluster_name".to_owned(), name.as_str().into());
        let named = broker.apply(&Command::PutGlobalParameter { name, value });
        named.expect("any text can name a cluster");
    }
    Ok(Node::new(config, broker, origin))
}

fn import(broker: &mut Broker, definitions: Definitions, origin: &str) -> Result<(), ServeError> {
    let owner = Administrator::try_from(Operator::owner()).expect("the owner administers");
    let imported = Import::new(definitions).and_then(|import| import.apply(broker, &owner));
    imported.map_err(|cause| ServeError::Definition(origin.to_owned(), cause))?;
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
        vhosts: vec![Vhost {
            name: account.vhost.clone(),
            ..Vhost::default()
        }],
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
