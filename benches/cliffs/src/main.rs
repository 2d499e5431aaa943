//! Repeats the large runs: bulk operations on a backlog, in a memory cgroup, beside a second queue.
//!
//! Any failure panics, because a figure from a run that went wrong is worth nothing.

mod cgroup;
mod client;
mod node;
mod scenarios;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{fs, io, thread};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpid, getrlimit, kill_process_group, setrlimit,
};
use warren_benches::scratch;

use cgroup::Cgroup;
use node::{LOG_FILE, Node};
use scenarios::{SCENARIOS, Scenario};

/// Runs bulk operations on a real broker, and prints a table of what each one cost
#[derive(Parser)]
struct Flags {
    /// The scenarios to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|it| it.name)))]
    scenarios: Vec<String>,
    /// Multiplies every count
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The binary to run [default: `warren`, beside this program]
    #[arg(long, value_name = "PATH")]
    warren: Option<PathBuf>,
    /// Set no memory limit. Making a cgroup needs root
    #[arg(long)]
    no_cgroup: bool,
    /// Run one scenario in this directory, as the worker of another process
    #[arg(long, hide = true)]
    work_in: Option<PathBuf>,
    /// The file by which the worker's broker joins its cgroup
    #[arg(long, hide = true)]
    join: Option<PathBuf>,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let own_path = std::env::current_exe().expect("own path");
    let binary = (flags.warren.clone()).unwrap_or_else(|| own_path.with_file_name("warren"));
    if !binary.is_file() {
        eprintln!("error: there is no {binary:?}; run `cargo build --release -p warren`");
        return ExitCode::FAILURE;
    }
    let is_wanted = |scenario: &&Scenario| {
        flags.scenarios.is_empty() || flags.scenarios.iter().any(|name| name == scenario.name)
    };
    let mut wanted = SCENARIOS.iter().filter(is_wanted);
    if let Some(directory) = flags.work_in {
        let scenario = wanted.next().expect("a scenario");
        prepare_worker();
        (scenario.run)(&mut Node::new(
            binary,
            directory,
            flags.join,
            scenario.name,
            flags.scale,
        ));
        return ExitCode::SUCCESS;
    }

    println!(
        "| Scenario | Step | Seconds | Peak MB | Neighbour's confirms, p99 / max ms | Result |"
    );
    println!("|---|---|--:|--:|--:|---|");
    let mut status = ExitCode::SUCCESS;
    for scenario in wanted {
        let mut worker = Command::new(&own_path);
        worker
            .args([
                scenario.name,
                "--scale",
                &flags.scale.to_string(),
                "--warren",
            ])
            .arg(&binary);
        if !supervise(worker, (!flags.no_cgroup).then_some(scenario.memory_bytes)) {
            println!("| {} | failed | | | | |", scenario.name);
            status = ExitCode::FAILURE;
        }
    }
    status
}

/// A panic ends a process without unwinding. So each scenario has a process group of its own, and
/// this cleans up after it however it ends. Returns whether it succeeded.
fn supervise(mut worker: Command, memory_bytes: Option<u64>) -> bool {
    let (cgroup, directory) = (memory_bytes.map(Cgroup::new), scratch());
    worker.arg("--work-in").arg(directory.path());
    if let Some(cgroup) = &cgroup {
        worker.arg("--join").arg(cgroup.members());
    }
    let mut worker = worker
        .process_group(0)
        .stdin(Stdio::piped())
        .spawn()
        .expect("starting a scenario");
    let _lifeline = worker.stdin.take();
    let has_succeeded = worker.wait().is_ok_and(|status| status.success());
    if !has_succeeded {
        let _ = kill_process_group(Pid::from_child(&worker), Signal::KILL);
        let log = fs::read_to_string(directory.path().join(LOG_FILE)).unwrap_or_default();
        eprintln!("The broker's log:\n{log}");
    }
    has_succeeded
}

fn prepare_worker() {
    // Standard input ends when the supervisor does, and the load must not outlive that.
    thread::spawn(|| {
        let _ = io::stdin().read_line(&mut String::new());
        kill_process_group(getpid(), Signal::KILL)
    });
    let descriptors = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: descriptors.maximum,
        ..descriptors
    };
    setrlimit(Resource::Nofile, raised).expect("raising the limit on open files");
}
