//! The verbs, a module for each subject.

mod connections;
mod definitions;
mod job;
mod limits;
mod links;
mod listings;
mod messages;
mod node;
mod parameters;
mod permissions;
mod status;
mod users;
mod vhosts;

use std::io::Write;

use serde_json::Value as Json;

use crate::error::{Failure, Outcome};
use crate::output::Column;
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    #[command(flatten)]
    Node(node::Verb),
    #[command(flatten)]
    Listings(listings::Verb),
    #[command(flatten)]
    Messages(messages::Verb),
    #[command(flatten)]
    Connections(connections::Verb),
    #[command(flatten)]
    Users(users::Verb),
    #[command(flatten)]
    Vhosts(vhosts::Verb),
    #[command(flatten)]
    Permissions(permissions::Verb),
    #[command(flatten)]
    Parameters(parameters::Verb),
    #[command(flatten)]
    Limits(limits::Verb),
    #[command(flatten)]
    Links(links::Verb),
    #[command(flatten)]
    Definitions(definitions::Verb),
    /// Print a script that completes `warren` commands in this shell
    Completions { shell: clap_complete::Shell },
}

impl Verb {
    pub(crate) fn run(self, session: &Session, root: fn() -> clap::Command) -> Outcome {
        match self {
            Self::Node(verb) => verb.run(session),
            Self::Listings(verb) => verb.run(session),
            Self::Messages(verb) => verb.run(session),
            Self::Connections(verb) => verb.run(session),
            Self::Users(verb) => verb.run(session),
            Self::Vhosts(verb) => verb.run(session),
            Self::Permissions(verb) => verb.run(session),
            Self::Parameters(verb) => verb.run(session),
            Self::Limits(verb) => verb.run(session),
            Self::Links(verb) => verb.run(session),
            Self::Definitions(verb) => verb.run(session),
            Self::Completions { shell } => {
                // The generator panics if it cannot write, as when its reader has gone.
                let (mut script, mut out) = (Vec::new(), session.output.begin_result());
                clap_complete::generate(shell, &mut root(), "warren", &mut script);
                Ok(out.write_all(&script).and_then(|()| out.flush())?)
            }
        }
    }
}

/// Prints the items at `path`, asking the broker for these columns alone.
fn print_listing(session: &Session, path: &[&str], columns: &[Column]) -> Outcome {
    let fields = Vec::from_iter(columns.iter().map(|column| column.field));
    session.output.table(columns, &session.list(path, &fields)?)
}

fn parse_json(text: &str) -> Outcome<Json> {
    serde_json::from_str(text).map_err(Failure::NotJson)
}
