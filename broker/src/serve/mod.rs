//! `warren serve`: the thin shell that gives the broker its sockets, its clock and its threads.

mod connection;
mod node;
mod pump;
mod startup;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use warren_config::{Config, ConfigError};
use warren_core::{BrokerError, RestoreError, Stop};
use warren_net::{NetError, Port};
use warren_storage::StoreError;

use node::Node;

/// How long a stopping broker waits for its clients to answer their close.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// The broker runs under one lock, so more threads only share out system calls and TLS.
const WORKERS_MAX: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Where messages and definitions are kept
    #[arg(long, value_name = "DIR", default_value = "warren-data")]
    data_dir: PathBuf,
    /// A configuration file, in the syntax of rabbitmq.conf
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Why the broker did not start, or did not stop cleanly. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Restore(#[from] RestoreError),
    #[error("{origin}: {entry}: {}", cause.to_string().replace(char::is_control, "?"))]
    Definition {
        origin: String,
        entry: String,
        cause: BrokerError,
    },
    #[error("stopped because the message store failed: {0}")]
    Failed(Arc<StoreError>),
    #[error("cannot run the event loop: {0}")]
    Runtime(#[from] io::Error),
}

/// Serves until a signal or a failure of the store.
pub fn run(arguments: &Arguments) -> Result<(), ServeError> {
    let config = Config::load(arguments.config.as_deref())?;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(config.log_level)
        .with_target(false)
        // Its way of reporting a closed stderr is to print to stderr, which panics.
        .log_internal_errors(false)
        .init();
    for notice in &config.notices {
        tracing::warn!("{notice}");
    }

    // Whatever can be refused without touching the data directory comes before the store opens.
    let definitions = startup::read_definitions(&config)?;
    let ports = warren_net::bind(&config)?;
    let runtime = build_runtime()?;
    let node = Arc::new(startup::open(&arguments.data_dir, config, definitions)?);

    let served = runtime.block_on(serve(&node, ports));
    drop(runtime);
    let broker = Arc::into_inner(node)
        .expect("every task has ended")
        .into_broker();
    if let Some(Stop::Failure(cause)) = broker.stop() {
        return Err(ServeError::Failed(Arc::clone(cause)));
    }
    broker.close()?;
    served?;
    tracing::info!("stopped");
    Ok(())
}

/// On a small machine a second thread costs more in hand-offs than it gains, and takes a core
/// from the kernel's own work on the sockets and the disk.
fn build_runtime() -> io::Result<Runtime> {
    match std::thread::available_parallelism()?.get() {
        ..4 => Builder::new_current_thread().enable_all().build(),
        cores => Builder::new_multi_thread()
            .worker_threads(WORKERS_MAX.min(cores / 2))
            .enable_all()
            .build(),
    }
}

async fn serve(node: &Arc<Node>, ports: Vec<Port>) -> Result<(), ServeError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut pump = tokio::spawn(pump::run(Arc::clone(node)));

    let mut listeners = JoinSet::new();
    for port in ports {
        let (listener, node) = (port.listen()?, Arc::clone(node));
        let protocol = if listener.is_tls() {
            "AMQP over TLS"
        } else {
            "AMQP"
        };
        tracing::info!("listening for {protocol} on {}", listener.address());
        listeners.spawn(listener.serve(move |stream, peer| connection::serve(node, stream, peer)));
    }

    let pumped = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        ended = &mut pump => ended.map_err(io::Error::other)?,
    };
    tracing::info!("stopping");
    listeners.shutdown().await;
    node.with_broker(|broker, _| broker.shut_down());
    // A client that does not answer loses nothing by being cut off.
    let _ = tokio::time::timeout(FAREWELL_TIMEOUT, node.all_disconnected()).await;
    Ok(pumped?)
}
