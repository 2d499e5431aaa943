//! `warren perf`: a load generator for any AMQP 0-9-1 broker, with PerfTest's flags.
//!
//! Each connection is one task, an `agent`, and each of its channels plays a role: `producer`
//! or `consumer`. An agent works in turns. A turn reads the clock once, takes in all that has
//! arrived, fills one write from frames encoded beforehand, and adds to the shared `tally` once.

mod agent;
mod churn;
mod consumer;
mod dial;
mod error;
mod flags;
mod inbox;
mod message;
mod pace;
mod plan;
mod producer;
mod report;
mod run;
mod tally;
mod topology;
mod words;

use std::process::ExitCode;

/// The words that follow `warren perf`.
///
/// They are parsed in [`run`], because clap alone would read PerfTest's `-ad` as `-a -d`.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// PerfTest's flags; `warren perf --help` lists them
    #[arg(
        value_name = "FLAGS",
        allow_hyphen_values = true,
        trailing_var_arg = true
    )]
    words: Vec<String>,
}

/// Runs the load, and prints its figures and errors.
///
/// The status is 1 if the run failed, and 2 if the flags make no sense.
pub fn run(arguments: Arguments) -> ExitCode {
    let flags = words::parse(arguments.words).unwrap_or_else(|error| error.exit());
    match plan::Plan::new(flags).and_then(run::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, error::Error::Usage(_)) {
                2
            } else {
                1
            })
        }
    }
}
