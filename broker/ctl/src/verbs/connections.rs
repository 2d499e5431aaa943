//! Closing connections.

use std::thread;
use std::time::Duration;

use hyper::Method;

use crate::client::Request;
use crate::error::{Failure, Missing, Outcome};
use crate::session::Session;
use crate::text;

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Close one connection
    #[command(name = "close_connection")]
    One {
        /// Its name or pid, as list_connections gives them
        name: String,
        /// What the client is told
        explanation: String,
    },
    /// Close the connections of a vhost
    #[command(name = "close_all_connections")]
    All {
        /// What the clients are told
        explanation: String,
        /// Close those of every vhost
        #[arg(long, conflicts_with = "vhost")]
        global: bool,
        /// Close at most this many, where 0 means all
        #[arg(long, default_value_t = 0)]
        limit: usize,
        /// Wait this long after each, so that they do not all come back at once
        #[arg(
            long = "per-connection-delay",
            value_name = "MILLISECONDS",
            default_value_t = 0
        )]
        per_connection_delay: u64,
    },
    /// Close the connections of a user
    #[command(name = "close_all_user_connections")]
    OfUser {
        username: String,
        /// What the clients are told
        explanation: String,
    },
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        let announce = |what: String, why: &str| {
            output.inform(format_args!("Closing {what}, reason: {why}..."));
        };
        let close = |path: &[&str], why: &str| {
            session
                .call(Request::new(Method::DELETE, path).reason(why))
                .map(drop)
        };
        match self {
            Self::One { name, explanation } => {
                announce(format!("connection {name}"), &explanation);
                let missing = Failure::not_found("No such connection was found");
                close(&["connections", &name], &explanation).or_missing(missing)
            }
            Self::OfUser {
                username,
                explanation,
            } => {
                announce(format!("connections of user {username}"), &explanation);
                session.user(&username)?;
                close(&["connections", "username", &username], &explanation)
                    .optional()
                    .map(drop)
            }
            Self::All {
                explanation,
                global,
                limit,
                per_connection_delay,
            } => {
                let (place, path) = if global {
                    let place = format!("to node {} (across all vhosts)", session.node_name()?);
                    (place, vec!["connections"])
                } else {
                    let vhost = session.vhost();
                    (
                        format!("in vhost {vhost}"),
                        vec!["vhosts", vhost, "connections"],
                    )
                };
                let (how_many, limit) = match limit {
                    0 => ("all".to_owned(), usize::MAX),
                    _ => (limit.to_string(), limit),
                };
                announce(format!("{how_many} connections {place}"), &explanation);
                let mut closed = 0;
                for connection in session.list(&path, &["name"])?.iter().take(limit) {
                    let name = text::plain(&connection["name"]);
                    // One that has gone by itself meanwhile is no failure.
                    if close(&["connections", &name], &explanation)
                        .optional()?
                        .is_some()
                    {
                        closed += 1;
                        thread::sleep(Duration::from_millis(per_connection_delay));
                    }
                }
                output.message(format!("Closed {closed} connections"))
            }
        }
    }
}
