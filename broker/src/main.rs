//! The `warren` command.

mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A RabbitMQ-compatible message broker for queues that are both very long and safe.
#[derive(Debug, Parser)]
#[command(name = "warren", version)]
enum Command {
    /// Run the broker
    Serve(serve::Arguments),
    /// Use the storage engine on its own
    #[command(subcommand)]
    Store(warren_store_tool::Command),
}

fn main() -> ExitCode {
    warren_storage::disk::keep_free_memory();
    match Command::parse() {
        Command::Serve(arguments) => match serve::run(&arguments) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        },
        Command::Store(command) => warren_store_tool::run(command),
    }
}
