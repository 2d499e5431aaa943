//! Shovels and federation links.

use serde_json::Value as Json;

use crate::error::{Failure, Missing, Outcome};
use crate::output::Column;
use crate::session::Session;

const SHOVEL_COLUMNS: &[Column] = &[
    Column::new("name"),
    Column::new("vhost"),
    Column::new("type"),
    Column::new("state"),
    Column::new("blocked_status"),
    Column::new("source").from("src_uri"),
    Column::new("source_queue").from("src_queue"),
    Column::new("source_exchange").from("src_exchange"),
    Column::new("destination").from("dest_uri"),
    Column::new("destination_queue").from("dest_queue"),
    Column::new("destination_exchange").from("dest_exchange"),
    Column::new("forwarded"),
    Column::new("pending"),
    Column::new("remaining"),
    Column::new("last_changed").from("timestamp"),
    Column::new("termination_reason").from("reason"),
];

const FEDERATION_COLUMNS: &[Column] = &[
    Column::new("id"),
    Column::new("vhost"),
    Column::new("type"),
    Column::new("exchange"),
    Column::new("queue"),
    Column::new("upstream"),
    Column::new("upstream_exchange"),
    Column::new("upstream_queue"),
    Column::new("uri"),
    Column::new("status"),
    Column::new("blocked_status"),
    Column::new("forwarded"),
    Column::new("pending"),
    Column::new("last_changed").from("timestamp"),
    Column::new("error"),
];

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// List the shovels of every vhost, or of the one that is named
    ShovelStatus,
    /// Have a shovel close its connections and start again
    RestartShovel { name: String },
    /// Stop a shovel and remove its parameter
    DeleteShovel { name: String },
    /// List the federation links of every vhost, or of the one that is named
    FederationStatus {
        /// List only those that are down or stalled
        #[arg(long = "only-down")]
        only_down: bool,
    },
    /// Have a federation link close its connections and start again
    RestartFederationLink {
        /// As federation_status shows it
        id: String,
    },
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        let in_vhost = |kind| Vec::from_iter([kind].into_iter().chain(session.given_vhost()));
        match self {
            Self::ShovelStatus => {
                output.inform("Listing shovels ...");
                super::print_listing(session, &in_vhost("shovels"), SHOVEL_COLUMNS)
            }
            Self::RestartShovel { name } => {
                change_shovel(session, "Restarting", &[&name, "restart"])
            }
            Self::DeleteShovel { name } => change_shovel(session, "Deleting", &[&name]),
            Self::FederationStatus { only_down } => {
                output.inform("Listing federation links ...");
                let mut path = in_vhost("federation-links");
                path.extend(["state", "down"].into_iter().filter(|_| only_down));
                super::print_listing(session, &path, FEDERATION_COLUMNS)
            }
            Self::RestartFederationLink { id } => {
                output.inform(format_args!("Restarting federation link {id} ..."));
                let links =
                    session.list(&in_vhost("federation-links"), &["id", "vhost", "node"])?;
                let link = links.iter().find(|link| link["id"] == id);
                let link =
                    link.ok_or(Failure::not_found("Link with the given ID was not found"))?;
                let [vhost, node] =
                    ["vhost", "node"].map(|key| Json::as_str(&link[key]).unwrap_or_default());
                session.delete(&["federation-links", "vhost", vhost, &id, node, "restart"])
            }
        }
    }
}

/// `rest` is the end of the path, which starts with the shovel's name.
fn change_shovel(session: &Session, doing: &str, rest: &[&str]) -> Outcome {
    let (name, vhost) = (rest[0], session.vhost());
    (session.output).inform(format_args!(
        "{doing} shovel \"{name}\" in vhost \"{vhost}\" ..."
    ));
    session
        .delete(&[&["shovels", "vhost", vhost], rest].concat())
        .or_missing(Failure::not_found(
            "Shovel with the given name was not found",
        ))
}
