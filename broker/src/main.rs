//! The `warren` command.

mod serve;

use std::env;
use std::process::{self, ExitCode};

use clap::{CommandFactory, Parser};

/// A RabbitMQ-compatible message broker for queues that are both very long and safe.
#[derive(Parser)]
#[command(name = "warren", version)]
enum Command {
    /// Run the broker
    Serve(serve::Arguments),
    /// Operate a running broker, with rabbitmqctl's verbs
    Ctl(Box<warren_ctl::Arguments>),
    /// Load any AMQP 0-9-1 broker, with PerfTest's flags
    Perf(warren_perf::Arguments),
    /// Use the storage engine on its own
    #[command(subcommand)]
    Store(warren_store_tool::Command),
}

fn main() -> ExitCode {
    warren_storage::disk::keep_free_memory();
    let command = Command::try_parse().unwrap_or_else(|error| {
        // Scripts written for rabbitmqctl expect its exit code.
        if error.use_stderr() && env::args_os().nth(1).is_some_and(|word| word == "ctl") {
            let _ = error.print();
            process::exit(warren_ctl::USAGE_EXIT_CODE.into());
        }
        error.exit()
    });
    match command {
        Command::Serve(arguments) => match serve::run(&arguments) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        },
        Command::Ctl(arguments) => warren_ctl::run(*arguments, Command::command),
        Command::Perf(arguments) => warren_perf::run(arguments),
        Command::Store(command) => warren_store_tool::run(command),
    }
}
