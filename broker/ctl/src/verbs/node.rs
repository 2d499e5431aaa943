//! The node as a whole: whether it is up, its log, its watermarks and its backups.

use std::path::{self, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::json;

use super::{job, status};
use crate::client::Request;
use crate::endpoint::Endpoint;
use crate::error::{Failure, Outcome};
use crate::session::Session;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(300);
const STARTUP_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Show the broker's version, alarms, memory, disk, totals and listeners
    Status,
    /// Show the nodes, their alarms and their listeners
    ClusterStatus,
    /// Wait until the broker serves
    AwaitStartup,
    /// Check that the broker answers
    Ping,
    /// Stop the broker cleanly, and wait until its process has ended. It needs --data-dir
    Shutdown {
        /// Return as soon as the broker has been told
        #[arg(long)]
        no_wait: bool,
        /// Wait, which is the default
        #[arg(long, conflicts_with = "no_wait")]
        wait: bool,
    },
    /// The same
    Stop {
        /// Succeed if no broker is running
        #[arg(long)]
        idempotent: bool,
    },
    /// Set the level of every output of the log, until the next restart
    SetLogLevel {
        /// debug, info, warning, error or none
        level: String,
    },
    /// Open the log file anew, after it has been renamed
    RotateLogs,
    /// Name the cluster
    SetClusterName { name: String },
    /// Set the memory use that blocks publishers, until the next restart
    #[command(
        override_usage = "warren ctl set_vm_memory_high_watermark <FRACTION> | absolute <SIZE>"
    )]
    SetVmMemoryHighWatermark {
        /// A fraction of the memory, or the word absolute and a size such as 2GB
        #[arg(required = true, num_args = 1..=2)]
        limit: Vec<String>,
    },
    /// Set the free disk space under which publishers are blocked, until the next restart
    #[command(override_usage = "warren ctl set_disk_free_limit <SIZE> | mem_relative <FACTOR>")]
    SetDiskFreeLimit {
        /// A size such as 1GB, or the word mem_relative and a multiple of the memory
        #[arg(required = true, num_args = 1..=2)]
        limit: Vec<String>,
    },
    /// Copy messages and definitions, as they stand, to a directory that `warren serve` can open
    Backup {
        /// On the broker's machine, holding no store
        directory: PathBuf,
    },
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        match self {
            Self::Status => status::print_node(session),
            Self::ClusterStatus => status::print_cluster(session),
            Self::AwaitStartup => await_startup(session),
            Self::Ping => {
                session.node_name()?;
                output.message("Ping succeeded")
            }
            Self::Shutdown { no_wait, .. } => stop(session, "Shutting down", !no_wait),
            Self::Stop { idempotent } => match stop(session, "Stopping and halting", true) {
                Err(Failure::Unreachable { is_absent, .. }) if idempotent && is_absent => Ok(()),
                outcome => outcome,
            },
            Self::SetLogLevel { level } => {
                output.inform(format_args!("Setting log level to \"{level}\" ..."));
                session.put(&["log", "level"], json!({"level": level}))
            }
            Self::RotateLogs => {
                let node = session.node_name()?;
                output.inform(format_args!("Rotating logs for node {node} ..."));
                session.post(&["log", "reopen"], &json!({})).map(drop)
            }
            Self::SetClusterName { name } => {
                output.inform(format_args!("Setting cluster name to {name} ..."));
                session.put(&["cluster-name"], json!({"name": name}))
            }
            Self::SetVmMemoryHighWatermark { limit } => {
                let (form, value, unit) = match &limit[..] {
                    [fraction] => ("relative", fraction, ""),
                    [word, size] if word == "absolute" => ("absolute", size, " bytes"),
                    _ => {
                        return Err(Failure::Usage(
                            "give a fraction, or absolute and a size".into(),
                        ));
                    }
                };
                let node = session.node_name()?;
                output.inform(format_args!(
                    "Setting memory threshold on {node} to {value}{unit} ..."
                ));
                set_watermark(session, "vm_memory_high_watermark", form, value)
            }
            Self::SetDiskFreeLimit { limit } => {
                let (form, value, unit) = match &limit[..] {
                    [size] => ("absolute", size, "bytes"),
                    [word, factor] if word == "mem_relative" => {
                        ("relative", factor, "times the total RAM")
                    }
                    _ => {
                        return Err(Failure::Usage(
                            "give a size, or mem_relative and a factor".into(),
                        ));
                    }
                };
                let node = session.node_name()?;
                output.inform(format_args!(
                    "Setting disk free limit on {node} to {value} {unit} ..."
                ));
                set_watermark(session, "disk_free_limit", form, value)
            }
            Self::Backup { directory } => backup(session, directory),
        }
    }
}

fn stop(session: &Session, doing: &str, waits: bool) -> Outcome {
    let node = session.node_name()?;
    session
        .output
        .inform(format_args!("{doing} node {node} ..."));
    let request = Request::new(Method::POST, &["stop"]).await_hang_up(waits);
    session.call(request).map(drop)
}

fn await_startup(session: &Session) -> Outcome {
    let (began, timeout) = (Instant::now(), session.timeout.unwrap_or(STARTUP_TIMEOUT));
    loop {
        match session.node_name() {
            Err(Failure::Unreachable { .. } | Failure::Timeout { .. }) => {}
            answered => return answered.map(drop),
        }
        if began.elapsed() >= timeout {
            return Err(session.client.timed_out(timeout));
        }
        thread::sleep(STARTUP_POLL_INTERVAL);
    }
}

/// The broker reads the value, so that sizes mean the same here as in its configuration.
fn set_watermark(session: &Session, name: &str, form: &str, value: &str) -> Outcome {
    match session.put(&["watermarks"], json!({name: {form: value}})) {
        Err(failure) if failure.has_status(hyper::StatusCode::BAD_REQUEST) => {
            Err(Failure::BadData(failure.to_string()))
        }
        other => other,
    }
}

fn backup(session: &Session, mut directory: PathBuf) -> Outcome {
    // Only on the broker's own machine does our working directory mean anything.
    if let Endpoint::Local(_) = session.client.endpoint {
        let unusable = |cause| Failure::Usage(format!("cannot use this directory: {cause}"));
        directory = path::absolute(&directory).map_err(unusable)?;
    }
    let not_text = || Failure::Usage("the directory's path must be UTF-8".into());
    let directory = directory.to_str().ok_or_else(not_text)?;
    session
        .output
        .inform(format_args!("Backing up to \"{directory}\" ..."));
    let job = job::run(session, &["backup"], &json!({"directory": directory}))?;
    let bytes = &job["done"];
    let json = json!({"result": "ok", "directory": directory, "bytes": bytes});
    session
        .output
        .result(json, &[format!("Copied {bytes} bytes")])
}
