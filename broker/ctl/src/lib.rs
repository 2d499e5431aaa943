//! `warren ctl`: rabbitmqctl's verbs, as a blocking client of the HTTP API.
//!
//! It holds no broker logic. A verb turns its arguments into requests, and their answers into
//! rabbitmqctl's messages, rows and exit codes.

mod client;
mod endpoint;
mod error;
mod output;
mod session;
mod text;
mod verbs;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use error::Failure;
use output::Format;
use session::Session;

pub use error::USAGE_EXIT_CODE;

/// A verb, and the options that may stand anywhere around it.
#[derive(clap::Args)]
#[command(subcommand_value_name = "VERB", subcommand_help_heading = "Verbs")]
pub struct Arguments {
    #[command(subcommand)]
    verb: verbs::Verb,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "General options")]
struct Options {
    /// The data directory of a broker on this machine, which needs no password
    /// [default: $WARREN_DATA_DIR, or warren-data]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The HTTP API, as in http://localhost:15672. Credentials come from the URL, or from
    /// $WARREN_USER and $WARREN_PASSWORD [default: $WARREN_URL]
    #[arg(long, global = true)]
    url: Option<String>,
    /// The vhost to act in [default: /]
    #[arg(short = 'p', long, global = true)]
    vhost: Option<String>,
    /// Act only if the broker has this name
    #[arg(short, long, global = true)]
    node: Option<String>,
    /// How long to wait for each answer [default: 60, or 300 for await_startup]
    #[arg(short, long, global = true, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Leave out informational messages and progress bars
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leave out those and the header row
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leave out the header row
    #[arg(long, global = true)]
    no_table_headers: bool,
    /// How to print results
    #[arg(long, global = true, value_enum, default_value_t)]
    formatter: Format,
}

/// Runs a verb, which prints its own results and errors. `root` describes the whole command line,
/// for shell completions.
pub fn run(arguments: Arguments, root: fn() -> clap::Command) -> ExitCode {
    let outcome = Session::new(arguments.options).and_then(|session| {
        arguments.verb.run(&session, root)?;
        session.finish()
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads has seen enough, as `head` has.
        Err(Failure::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(failure) => {
            // The exit code still tells if standard error is closed.
            let _ = writeln!(
                io::stderr(),
                "Error:\n{}",
                text::escape(&failure.to_string())
            );
            ExitCode::from(failure.exit_code())
        }
    }
}
