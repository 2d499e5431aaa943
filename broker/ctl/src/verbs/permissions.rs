//! Permissions in vhosts, and on the routing keys of topic exchanges.

use serde_json::json;

use super::print_listing;
use crate::error::{Missing, Outcome};
use crate::output::Column;
use crate::session::Session;
use crate::text;

const PERMISSIONS: &str = "permissions";
const TOPIC_PERMISSIONS: &str = "topic-permissions";

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Let a user into a vhost
    SetPermissions(Grant),
    /// Let a user into every vhost that exists now
    SetPermissionsGlobally(Grant),
    /// Shut a user out of a vhost
    ClearPermissions { username: String },
    /// List who may enter a vhost
    ListPermissions,
    /// List the vhosts that a user may enter
    ListUserPermissions { username: String },
    /// Limit the routing keys that a user may use on a topic exchange
    SetTopicPermissions {
        username: String,
        exchange: String,
        /// A pattern for the keys to publish with
        write: String,
        /// A pattern for the keys to bind with
        read: String,
    },
    /// Lift a user's limits on one topic exchange, or on all in a vhost
    ClearTopicPermissions {
        username: String,
        exchange: Option<String>,
    },
    /// List the topic permissions in a vhost
    ListTopicPermissions,
    /// List a user's topic permissions
    ListUserTopicPermissions { username: String },
}

#[derive(clap::Args)]
pub(crate) struct Grant {
    username: String,
    /// A pattern for the names to declare and delete
    conf: String,
    /// A pattern for the names to publish to
    write: String,
    /// A pattern for the names to consume from
    read: String,
}

impl Grant {
    fn put(&self, session: &Session, vhost: &str) -> Outcome {
        session.user(&self.username)?;
        let patterns = json!({"configure": self.conf, "write": self.write, "read": self.read});
        session.put(&[PERMISSIONS, vhost, &self.username], patterns)
    }
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        let whose = |user: &str| format!("for user \"{user}\" in vhost \"{}\"", session.vhost());
        match self {
            Self::SetPermissions(grant) => {
                output.inform(format_args!(
                    "Setting permissions {} ...",
                    whose(&grant.username)
                ));
                grant.put(session, session.vhost())
            }
            Self::SetPermissionsGlobally(grant) => {
                output.inform(format_args!(
                    "Setting permissions for user \"{}\" in all virtual hosts ...",
                    grant.username
                ));
                let vhosts = session.list(&["vhosts"], &["name"])?;
                (vhosts.iter()).try_for_each(|it| grant.put(session, &text::plain(&it["name"])))
            }
            Self::ClearPermissions { username } => {
                output.inform(format_args!(
                    "Clearing permissions {} ...",
                    whose(&username)
                ));
                clear(session, PERMISSIONS, &username, None)
            }
            Self::SetTopicPermissions {
                username,
                exchange,
                write,
                read,
            } => {
                let whose = whose(&username);
                output.inform(format_args!(
                    "Setting topic permissions on \"{exchange}\" {whose} ..."
                ));
                session.user(&username)?;
                let patterns = json!({"exchange": exchange, "write": write, "read": read});
                session.put(&[TOPIC_PERMISSIONS, session.vhost(), &username], patterns)
            }
            Self::ClearTopicPermissions { username, exchange } => {
                let on = exchange.as_ref().map(|name| format!("on \"{name}\" "));
                let (on, whose) = (on.unwrap_or_default(), whose(&username));
                output.inform(format_args!("Clearing topic permissions {on}{whose} ..."));
                clear(session, TOPIC_PERMISSIONS, &username, exchange.as_deref())
            }
            Self::ListPermissions => list(session, PERMISSIONS, None),
            Self::ListTopicPermissions => list(session, TOPIC_PERMISSIONS, None),
            Self::ListUserPermissions { username } => list(session, PERMISSIONS, Some(&username)),
            Self::ListUserTopicPermissions { username } => {
                list(session, TOPIC_PERMISSIONS, Some(&username))
            }
        }
    }
}

/// Clearing what was never set succeeds.
fn clear(session: &Session, kind: &str, user: &str, exchange: Option<&str>) -> Outcome {
    session.user(user)?;
    let path = Vec::from_iter([kind, session.vhost(), user].into_iter().chain(exchange));
    session.delete(&path).optional().map(drop)
}

/// Lists those of a user, or else those of the vhost.
fn list(session: &Session, kind: &str, user: Option<&str>) -> Outcome {
    let (owner, name, other) = match user {
        Some(user) => ("user", user, "vhost"),
        None => ("vhost", session.vhost(), "user"),
    };
    let title = kind.replace('-', " ");
    (session.output).inform(format_args!("Listing {title} for {owner} \"{name}\" ..."));
    user.map(|name| session.user(name)).transpose()?;
    let second = if kind == PERMISSIONS {
        "configure"
    } else {
        "exchange"
    };
    let columns = [other, second, "write", "read"].map(Column::new);
    print_listing(session, &[&format!("{owner}s"), name, kind], &columns)
}
