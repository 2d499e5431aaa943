//! The log. Each output has a thread of its own behind a bounded queue, so that a pipe that nobody
//! reads, or a disk that is full or hung, costs lines of the log and nothing else.

mod file;
mod outlet;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, reload};
use warren_config::{LogCategory, LogFormat, LogOutput, LogTarget, Logging};

use file::LogFile;
use outlet::Outlet;

/// How long a stopping broker waits for its last lines to be written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Marks the error that ends the broker. The console has that from `main`, whatever its level.
const FATAL: &str = "fatal";

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot open the log file {}: {cause}", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("cannot start the log's thread: {0}")]
    Thread(#[from] io::Error),
}

#[derive(Clone)]
pub struct Log {
    outlets: Vec<Arc<Outlet>>,
    /// For each output, what it is and how to change its filter.
    filters: Vec<(LogOutput, reload::Handle<Targets, Registry>)>,
}

impl Log {
    /// Opens the outputs, and sends them the events of the whole process.
    pub fn start(logging: &Logging) -> Result<Self, LogError> {
        let (mut outlets, mut layers, mut filters) = (Vec::new(), Vec::new(), Vec::new());
        for output in &logging.outputs {
            let outlet = match &output.target {
                LogTarget::StandardError => Outlet::start(io::stderr())?,
                LogTarget::StandardOutput => Outlet::start(io::stdout())?,
                LogTarget::File(path, rotation) => {
                    let unopened = |cause| LogError::Open {
                        path: path.clone(),
                        cause,
                    };
                    Outlet::start(LogFile::open(path, *rotation).map_err(unopened)?)?
                }
            };
            let (filter, handle) = reload::Layer::new(filter(output, &logging.categories));
            layers.push(layer(output.format, Arc::clone(&outlet)).with_filter(filter));
            filters.push((output.clone(), handle));
            outlets.push(outlet);
        }
        tracing_subscriber::registry().with(layers).init();
        Ok(Self { outlets, filters })
    }

    /// Gives every output and every subject this level, in place of those that were configured.
    pub fn set_level(&self, level: LevelFilter) {
        for (output, handle) in &self.filters {
            let output = LogOutput {
                level,
                ..output.clone()
            };
            (handle.reload(filter(&output, &[]))).expect("the log lasts as long as the process");
        }
    }

    pub fn reopen(&self) {
        self.outlets.iter().for_each(|outlet| outlet.reopen());
        tracing::info!("reopened the log");
    }

    /// Has SIGHUP open the file anew, as logrotate expects.
    pub fn reopen_on_hangup(&self, runtime: &Runtime) -> io::Result<()> {
        let _context = runtime.enter();
        let (mut hangup, log) = (signal(SignalKind::hangup())?, self.clone());
        runtime.spawn(async move {
            while hangup.recv().await.is_some() {
                log.reopen();
            }
        });
        Ok(())
    }

    /// Notes why the broker ends, if it is for an error, and writes what is still queued.
    pub fn finish(self, error: Option<&impl Display>) {
        if let Some(error) = error {
            tracing::error!(target: FATAL, "{error}");
        }
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        self.outlets.iter().for_each(|it| it.drain(deadline));
    }
}

fn filter(output: &LogOutput, categories: &[(LogCategory, LevelFilter)]) -> Targets {
    let level_of = |wanted| {
        let set = categories.iter().find(|(category, _)| *category == wanted);
        set.map_or(output.level, |&(_, level)| level.min(output.level))
    };
    let mut filter = Targets::new().with_default(output.level).with_targets([
        ("warren_net", level_of(LogCategory::Connection)),
        ("warren_amqp::connection", level_of(LogCategory::Connection)),
        (
            "warren_amqp::connection::channel",
            level_of(LogCategory::Channel),
        ),
        ("warren_core::queue", level_of(LogCategory::Queue)),
    ]);
    if !matches!(output.target, LogTarget::File(..)) {
        filter = filter.with_target(FATAL, LevelFilter::OFF);
    }
    filter
}

fn layer(format: LogFormat, outlet: Arc<Outlet>) -> Box<dyn Layer<Registry> + Send + Sync> {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(outlet)
        .with_target(false);
    match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    }
}
