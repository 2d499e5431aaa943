//! The limits of vhosts and users.

use serde_json::{Value as Json, json};

use super::{parse_json, print_listing};
use crate::error::{Failure, Missing, Outcome};
use crate::output::{Column, Style};
use crate::session::Session;

const LIMITS: Column = Column::new("limits").from("value").style(Style::Document);

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they spell the verbs")]
pub(crate) enum Verb {
    /// Replace a vhost's limits
    SetVhostLimits {
        /// Such as {"max-connections": 100, "max-queues": 1000}
        definition: String,
    },
    /// Remove a vhost's limits
    ClearVhostLimits,
    /// Show a vhost's limits
    ListVhostLimits {
        /// List those of every vhost
        #[arg(long)]
        global: bool,
    },
    /// Set some of a user's limits
    SetUserLimits {
        username: String,
        /// Such as {"max-connections": 10, "max-channels": 100}
        definition: String,
    },
    /// Remove one of a user's limits, or all
    ClearUserLimits {
        username: String,
        #[arg(value_parser = ["max-connections", "max-channels", "all"])]
        limit: String,
    },
    /// Show a user's limits
    ListUserLimits {
        /// Whose
        #[arg(long, value_name = "USERNAME", default_value = "guest")]
        user: String,
        /// List those of every user
        #[arg(long, conflicts_with = "user")]
        global: bool,
    },
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        // As one parameter, a vhost's limits change all at once.
        let parameter = || ["parameters", "vhost-limits", session.vhost(), "limits"];
        match self {
            Self::SetVhostLimits { definition } => {
                let vhost = session.vhost();
                output.inform(format_args!(
                    "Setting vhost limits to \"{definition}\" for vhost \"{vhost}\" ..."
                ));
                session.put(&parameter(), json!({"value": parse_json(&definition)?}))
            }
            Self::ClearVhostLimits => {
                output.inform(format_args!(
                    "Clearing vhost \"{}\" limits ...",
                    session.vhost()
                ));
                session.delete(&parameter()).optional().map(drop)
            }
            Self::ListVhostLimits { global } => {
                list(session, "vhost", (!global).then(|| session.vhost()))
            }
            Self::SetUserLimits {
                username,
                definition,
            } => {
                output.inform(format_args!(
                    "Setting user limits to \"{definition}\" for user \"{username}\" ..."
                ));
                let Json::Object(limits) = parse_json(&definition)? else {
                    return Err(Failure::BadData("the limits must be a JSON object".into()));
                };
                session.user(&username)?;
                limits.iter().try_for_each(|(limit, value)| {
                    session.put(&["user-limits", &username, limit], json!({"value": value}))
                })
            }
            Self::ClearUserLimits { username, limit } => {
                let which = match &limit[..] {
                    "all" => "all limits".to_owned(),
                    _ => format!("\"{limit}\" limit"),
                };
                output.inform(format_args!("Clearing {which} for user \"{username}\" ..."));
                let user = session.user(&username)?;
                let set = user["limits"].as_object().into_iter().flatten();
                set.filter(|(name, _)| limit == "all" || limit == **name)
                    .try_for_each(|(name, _)| session.delete(&["user-limits", &username, name]))
            }
            Self::ListUserLimits { user, global } => {
                if !global {
                    session.user(&user)?;
                }
                list(session, "user", (!global).then_some(&user))
            }
        }
    }
}

/// Shows the limits of the `owner` with this name, or else lists those of all.
fn list(session: &Session, owner: &'static str, name: Option<&str>) -> Outcome {
    let (output, kind) = (&session.output, format!("{owner}-limits"));
    let Some(name) = name else {
        output.inform(format_args!("Listing limits for all {owner}s ..."));
        return print_listing(session, &[&kind], &[Column::new(owner), LIMITS]);
    };
    output.inform(format_args!("Listing limits for {owner} \"{name}\" ..."));
    let found = session.list(&[&kind, name], &["value"])?;
    let limits = found
        .first()
        .map_or("{}".to_owned(), |it| it["value"].to_string());
    output.result(json!({"result": "ok", "value": limits}), &[&limits])
}
