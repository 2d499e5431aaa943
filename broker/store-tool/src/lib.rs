//! The `warren store` commands, which run the storage engine on its own.

mod bench;
mod check;
mod crash_test;
mod dump;
mod stopped;

use std::process::ExitCode;

/// A command's result. The error is one line for the user.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// What to do with the storage engine.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Time the engine alone, beside the device under it
    Bench(bench::Arguments),
    /// Verify every checksum of a stopped store; exits with 1 if it is not sound
    Check(check::Arguments),
    /// Crash the engine on a simulated disk, and check every recovery against a model
    CrashTest(crash_test::Arguments),
    /// Print the log of a stopped store, one JSON object for each record
    Dump(dump::Arguments),
}

/// Runs a command, which prints its own results and errors.
pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::CrashTest(arguments) => Ok(arguments.run()),
        Command::Dump(arguments) => dump::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
