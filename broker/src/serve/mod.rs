//! `warren serve`: the thin shell that gives the broker its sockets, its clock and its threads.

mod connection;
mod controls;
mod links;
mod logging;
mod node;
mod pump;
mod startup;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use warren_config::{Config, ConfigError, Environment};
use warren_core::{RestoreError, Stop};
use warren_links::Links;
use warren_management::{ImportError, Ports, Server, ServerError, Site};
use warren_net::{NetError, Port};
use warren_storage::StoreError;

use controls::Controls;
use logging::{Log, LogError};
use node::Node;

/// How long a stopping broker waits for its clients to answer their close.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// The broker runs under one lock, so more threads only share out system calls and TLS.
const WORKERS_MAX: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Where messages and definitions are kept
    #[arg(
        long,
        value_name = "DIR",
        env = "WARREN_DATA_DIR",
        default_value = "warren-data"
    )]
    data_dir: PathBuf,
    /// A configuration file in the syntax of rabbitmq.conf, or a directory of *.conf files. Each
    /// overrides those before it
    #[arg(long, value_name = "FILE", env = "WARREN_CONFIG")]
    config: Vec<PathBuf>,
    /// Read the configuration and the definitions that it names, say what is wrong, and exit
    #[arg(long)]
    check: bool,
}

/// Why the broker did not start, or did not stop cleanly. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Restore(#[from] RestoreError),
    #[error("{0}: {1}")]
    Definition(String, ImportError),
    #[error(transparent)]
    Management(#[from] ServerError),
    #[error("stopped because the message store failed: {0}")]
    Failed(Arc<StoreError>),
    #[error("cannot run the event loop: {0}")]
    Runtime(#[from] io::Error),
}

/// Serves until a signal, an operator's request or a failure of the store.
pub fn run(arguments: &Arguments) -> Result<(), ServeError> {
    let config = Config::load(&arguments.config, &Environment::of_process())?;
    if arguments.check {
        return check(&config);
    }
    let log = Log::start(&config.logging)?;
    for notice in &config.notices {
        tracing::warn!("{notice}");
    }
    let outcome = run_broker(arguments, config, &log);
    log.finish(outcome.as_ref().err());
    outcome
}

fn check(config: &Config) -> Result<(), ServeError> {
    startup::read_definitions(config)?;
    let mut out = io::stdout().lock();
    for notice in &config.notices {
        writeln!(out, "notice: {notice}")?;
    }
    Ok(writeln!(out, "found no fault in {}", describe(config))?)
}

fn describe(config: &Config) -> String {
    match config.sources[..] {
        [] => "the default configuration".to_owned(),
        _ => format!("the configuration from {}", config.sources.join(", ")),
    }
}

fn run_broker(arguments: &Arguments, config: Config, log: &Log) -> Result<(), ServeError> {
    // Whatever can be refused without touching the data directory comes before the store opens.
    let definitions = startup::read_definitions(&config)?;
    let ports = warren_net::bind(&config)?;
    let http_ports = Ports::bind(&config)?;
    raise_descriptor_limit();
    let runtime = build_runtime()?;
    log.reopen_on_hangup(&runtime)?;
    let node = Arc::new(startup::open(&arguments.data_dir, config, definitions)?);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("Warren {version} runs with {}", describe(&node.config));

    let served = runtime.block_on(serve(&node, ports, http_ports, &arguments.data_dir, log));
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

/// Each connection takes a descriptor, and the usual soft limit of 1,024 is there only for
/// programs that use `select`.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(cause) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!("cannot raise the limit on open files: {cause}");
    }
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

async fn serve(
    node: &Arc<Node>,
    ports: Vec<Port>,
    http_ports: Ports,
    data_directory: &Path,
    log: &Log,
) -> Result<(), ServeError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut pump = JoinSet::new();
    pump.spawn(pump::run(Arc::clone(node)));

    let opened = ports
        .into_iter()
        .map(Port::listen)
        .collect::<Result<Vec<_>, _>>()?;
    let links = Links::default();
    let controls = Arc::new(Controls::new(log.clone()));
    let site = Site {
        links: links.clone(),
        host: Arc::clone(node) as _,
        process: Arc::clone(&controls) as _,
        config: Arc::clone(&node.config),
        data_directory: data_directory.to_owned(),
        amqp_addresses: opened
            .iter()
            .map(|it| (it.address(), it.is_tls()))
            .collect(),
    };
    let management = Server::start(http_ports, site)?;

    let mut listeners = JoinSet::new();
    for listener in opened {
        let node = Arc::clone(node);
        let protocol = if listener.is_tls() {
            "AMQP over TLS"
        } else {
            "AMQP"
        };
        tracing::info!("listening for {protocol} on {}", listener.address());
        listeners
            .spawn(listener.serve(move |stream, peer| connection::serve(node, stream, peer, None)));
    }
    let (stop_links, stopped) = oneshot::channel::<()>();
    let links = tokio::spawn(links.supervise(Arc::clone(node) as _, async { drop(stopped.await) }));
    if let Err(cause) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        tracing::warn!("cannot tell the service manager that the broker is ready: {cause}");
    }

    let pumped = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        () = controls.stopping() => Ok(()),
        Some(ended) = pump.join_next() => ended.map_err(io::Error::other)?,
    };
    tracing::info!("stopping");
    listeners.shutdown().await;
    // Links go first, so that they can still hand in what they hold.
    drop(stop_links);
    let _ = links.await;
    node.with_broker(|broker, _| broker.shut_down());
    // A client that does not answer loses nothing by being cut off.
    let _ = tokio::time::timeout(FAREWELL_TIMEOUT, node.all_disconnected()).await;
    drop(management);
    // io_uring cancels the writes of a thread that exits, so none may outlast the runtime's workers.
    pump.shutdown().await;
    let synced = node.with_broker(|broker, _| broker.sync());
    pumped?;
    Ok(synced?)
}
