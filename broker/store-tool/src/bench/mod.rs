//! `warren store bench`: times the engine alone, beside the device under it.
//!
//! It fills a backlog, drops the store as a crash would, recovers it, drains it, and then lets
//! messages flow through. Every body is checked as it comes back.

mod device;
mod figures;
mod load;

use crate::Outcome;
use figures::Figures;
use load::{Load, Writers};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use warren_storage::disk::{self, IoKind};
use warren_storage::{MESSAGE_BYTES_MAX, Mode, Options, QueueId, Store};

/// Without a count, a phase moves about this much.
const PHASE_BYTES: u64 = 2 << 30;
const PHASE_MESSAGES_MAX: u64 = 20_000_000;
/// A writer that waits for every sync would take minutes over that.
const PHASE_WINDOWS_MAX: u64 = 20_000;
/// Without a window, the writers together keep about this much unconfirmed.
const WINDOW_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum QueueMode {
    Default,
    Lazy,
}

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The size of each body in bytes, 8 or more
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(8..=MESSAGE_BYTES_MAX))]
    size: u64,
    /// The number of queues, which take turns
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    queues: u64,
    /// How many of the queues get each message
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    fanout: u64,
    /// The number of writers. Each waits for syncs on its own, and all share one thread
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    writers: u64,
    /// The messages that a writer sends ahead of the sync [default: 4 MiB among all writers]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    window: Option<u64>,
    /// How the queues page
    #[arg(long, value_enum, default_value_t = QueueMode::Default)]
    mode: QueueMode,
    /// The messages to fill in, recover and drain [default: about 2 GiB]
    #[arg(long, value_name = "MESSAGES")]
    backlog: Option<u64>,
    /// The messages to append and consume side by side after that [default: about 2 GiB]
    #[arg(long, value_name = "MESSAGES")]
    flow: Option<u64>,
    /// During the flow, leave this many of the queues unconsumed
    #[arg(long, value_name = "QUEUES", default_value_t = 0)]
    unconsumed: u64,
    /// During the flow, never remove one message in this many
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    hold_one_in: Option<u64>,
    /// How the log is written: auto, io_uring or plain
    #[arg(long, default_value_t)]
    io: IoKind,
    /// Where to make the scratch directory. It must be on the device that you want to measure
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn window(&self) -> u64 {
        self.window
            .unwrap_or((WINDOW_BYTES / self.size / self.writers).max(2))
    }

    fn count(&self, given: Option<u64>) -> u64 {
        let by_windows = PHASE_WINDOWS_MAX
            .saturating_mul(self.window())
            .saturating_mul(self.writers);
        given.unwrap_or(
            (PHASE_BYTES / self.size)
                .min(PHASE_MESSAGES_MAX / self.fanout)
                .min(by_windows),
        )
    }

    fn open(&self, directory: &Path, queues: &[QueueId]) -> Outcome<Store> {
        let mut store = Store::open_on(disk::open(directory, self.io)?, Options::default())?;
        queues
            .iter()
            .for_each(|&queue| store.set_mode(queue, self.mode()));
        Ok(store)
    }

    fn mode(&self) -> Mode {
        match self.mode {
            QueueMode::Default => Mode::Default,
            QueueMode::Lazy => Mode::Lazy,
        }
    }
}

pub fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    for (flag, value) in [
        ("fanout", arguments.fanout),
        ("unconsumed", arguments.unconsumed),
    ] {
        if value > arguments.queues {
            return Err(format!("--{flag} {value} needs at least that many --queues").into());
        }
    }
    let scratch = tempfile::Builder::new()
        .prefix("warren-bench-")
        .tempdir_in(&arguments.dir);
    let scratch = scratch.map_err(|cause| format!("cannot use {:?}: {cause}", arguments.dir))?;
    let mut figures = Figures::new(arguments.json);
    device::measure(&*disk::open(scratch.path(), arguments.io)?, &mut figures)?;

    let mut store = arguments.open(scratch.path(), &[])?;
    let queues: Vec<_> = (0..arguments.queues)
        .map(|_| store.create_queue(true, b"bench"))
        .collect();
    queues
        .iter()
        .for_each(|&queue| store.set_mode(queue, arguments.mode()));
    store.sync()?;
    let mut load = Load::new(arguments, scratch.path(), &queues);
    let backlog = arguments.count(arguments.backlog);
    if backlog > 0 {
        load.run(&mut store, Writers::new(arguments, backlog), &[], None)?
            .report("fill", &mut figures)?;
        drop(store);
        let started = Instant::now();
        store = arguments.open(scratch.path(), &queues)?;
        load.wait_for_first(&mut store, queues[0])?;
        figures.add(
            "recovery",
            "first_message_ms",
            started.elapsed().as_secs_f64() * 1e3,
        )?;
        figures.add(
            "recovery",
            "replayed_mb",
            store.statistics().replayed_bytes as f64 / 1e6,
        )?;
        load.run(&mut store, Writers::new(arguments, 0), &queues, None)?
            .report("drain", &mut figures)?;
    }
    let flow = arguments.count(arguments.flow);
    if flow > 0 {
        let (writers, consumed) = (
            Writers::new(arguments, flow),
            &queues[arguments.unconsumed as usize..],
        );
        load.run(&mut store, writers, consumed, arguments.hold_one_in)?
            .report("flow", &mut figures)?;
    }
    load.settle(&mut store)?;
    figures.add(
        "at_rest",
        "live_mb",
        store.statistics().live_bytes as f64 / 1e6,
    )?;
    figures.add(
        "at_rest",
        "disk_mb",
        load::disk_bytes(scratch.path()) as f64 / 1e6,
    )?;
    store.close()?;
    figures.finish()?;
    Ok(ExitCode::SUCCESS)
}
