//! The `warren store` commands, which run the storage engine on its own.

use std::process::ExitCode;

/// What to do with the storage engine.
#[derive(Debug, clap::Subcommand)]
pub enum Command {}

/// Runs a command, which prints its own results and errors.
pub fn run(command: Command) -> ExitCode {
    match command {}
}
