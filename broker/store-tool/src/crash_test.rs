//! `warren store crash-test`: seeded runs of the engine on the simulated disk.

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tracing::level_filters::LevelFilter;
use warren_storage::simulation::{self, Coverage, Reached};

const RUNS_DEFAULT: u64 = 1000;
const PROGRESS_STEPS: u64 = 1000;
/// How often progress is printed where there is no terminal for a bar.
const PLAIN_PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// The arguments of `warren store crash-test`.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The seed of the first run; each later run adds one [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// How many runs to make, each with many crashes [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,

    /// How long to keep making runs, such as 90, 30s or 10m
    #[arg(long, value_name = "T", conflicts_with = "runs", value_parser = parse_time)]
    time: Option<Duration>,

    /// Print every operation and disk call
    #[arg(long)]
    trace: bool,
}

fn parse_time(text: &str) -> Result<Duration, humantime::DurationError> {
    (text.parse().map(Duration::from_secs)).or_else(|_| humantime::parse_duration(text))
}

impl Arguments {
    pub(crate) fn run(self) -> ExitCode {
        // The engine's own log would only report the faults that the runs inject.
        let level = if self.trace {
            LevelFilter::TRACE
        } else {
            LevelFilter::OFF
        };
        let log = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(io::stderr);
        let log = log.without_time().with_target(false).finish();
        let _log = tracing::subscriber::set_default(log);

        let first_seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let bar = self.progress_bar();
        let seed = Arc::new(AtomicU64::new(first_seed));
        report_failures(Arc::clone(&seed), first_seed, bar.clone());

        let started = Instant::now();
        let (mut coverage, mut runs, mut printed) = (Coverage::default(), 0, started);
        loop {
            seed.store(first_seed.wrapping_add(runs), Ordering::Relaxed);
            coverage += simulation::run_seed(first_seed.wrapping_add(runs));
            runs += 1;

            let done = self.share_done(runs, started.elapsed());
            if done >= 1.0 {
                break;
            }
            let crashes = HumanCount(coverage[Reached::Crash]);
            bar.set_message(format!("{} runs, {crashes} crashes", HumanCount(runs)));
            bar.set_position((done * PROGRESS_STEPS as f64) as u64);
            if bar.is_hidden() && printed.elapsed() >= PLAIN_PROGRESS_INTERVAL {
                printed = Instant::now();
                let _ = writeln!(io::stderr(), "{:3.0}% {}", done * 100.0, bar.message());
            }
        }
        bar.finish_and_clear();
        // A reader that has gone away does not change the verdict.
        let _ = print_summary(&coverage, first_seed, runs, started.elapsed());
        ExitCode::SUCCESS
    }

    fn share_done(&self, runs: u64, elapsed: Duration) -> f64 {
        match self.time {
            Some(time) if elapsed >= time => 1.0,
            Some(time) => elapsed.div_duration_f64(time),
            None => runs as f64 / self.runs.unwrap_or(RUNS_DEFAULT) as f64,
        }
    }

    fn progress_bar(&self) -> ProgressBar {
        if self.trace || !io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}, {eta} left");
        ProgressBar::new(PROGRESS_STEPS).with_style(style.expect("the template is valid"))
    }
}

/// A broken invariant and an assertion in the engine are both panics, and panics abort, so only a
/// hook can name the seed.
fn report_failures(seed: Arc<AtomicU64>, first_seed: u64, bar: ProgressBar) {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        bar.finish_and_clear();
        print_panic(panic);
        let seed = seed.load(Ordering::Relaxed);
        let _ = writeln!(
            io::stderr(),
            "\nRun {} failed. To replay it:\n  warren store crash-test --seed {seed} --runs 1 --trace",
            seed.wrapping_sub(first_seed) + 1,
        );
        std::process::exit(1);
    }));
}

fn print_summary(
    coverage: &Coverage,
    first_seed: u64,
    runs: u64,
    took: Duration,
) -> io::Result<()> {
    let mut output = io::stdout().lock();
    for reached in Reached::ALL {
        let times = HumanCount(coverage[*reached]).to_string();
        writeln!(output, "{times:>15}  {}", reached.label())?;
    }
    writeln!(
        output,
        "Passed: {} crashes in {} runs from seed {first_seed}, in {took:.1?}.",
        HumanCount(coverage[Reached::Crash]),
        HumanCount(runs),
    )
}
