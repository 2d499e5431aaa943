//! Vhosts and their metadata.

use hyper::{Method, StatusCode};
use serde_json::json;

use crate::client::Request;
use crate::error::{Failure, Missing, Outcome};
use crate::session::Session;
use crate::text;

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Add a vhost, unless it exists
    AddVhost(Vhost),
    /// Delete a vhost with all that is in it, and close its connections
    DeleteVhost { name: String },
    /// Change a vhost's description, tags or default queue type
    UpdateVhostMetadata(Vhost),
    /// Replace a vhost's tags
    SetVhostTags { name: String, tags: Vec<String> },
    /// Have attempts to delete a vhost refused
    EnableVhostDeletionProtection { name: String },
    /// Let a vhost be deleted again
    DisableVhostDeletionProtection { name: String },
}

#[derive(Default, clap::Args)]
pub(crate) struct Vhost {
    name: String,
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// Its tags, separated by commas
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// The type of a queue that is declared with none
    #[arg(long, value_name = "TYPE")]
    default_queue_type: Option<String>,
}

impl Vhost {
    /// What the command line leaves out stays as it is.
    fn put(&self, session: &Session) -> Outcome {
        let metadata = json!({
            "description": self.description,
            "tags": self.tags,
            "default_queue_type": self.default_queue_type,
        });
        session.put(&["vhosts", &self.name], metadata)
    }

    fn update(&self, session: &Session) -> Outcome {
        (session.get(&["vhosts", &self.name])).or_missing(Failure::NoVhost(self.name.clone()))?;
        self.put(session)
    }
}

fn protect(session: &Session, name: &str, method: Method) -> Outcome {
    let path = ["vhosts", name, "deletion", "protection"];
    let changed = session.call(Request::new(method, &path));
    changed
        .or_missing(Failure::NoVhost(name.to_owned()))
        .map(drop)
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        match self {
            Self::AddVhost(vhost) => {
                output.inform(format_args!("Adding vhost \"{}\" ...", vhost.name));
                vhost.put(session)
            }
            Self::DeleteVhost { name } => {
                output.inform(format_args!("Deleting vhost \"{name}\" ..."));
                let missing = Failure::BadData(Failure::NoVhost(name.clone()).to_string());
                match session.delete(&["vhosts", &name]) {
                    Err(failure) if failure.has_status(StatusCode::PRECONDITION_FAILED) => {
                        Err(Failure::BadData(failure.to_string()))
                    }
                    outcome => outcome.or_missing(missing),
                }
            }
            Self::EnableVhostDeletionProtection { name } => {
                output.inform(format_args!(
                    "Protecting virtual host \"{name}\" from removal..."
                ));
                protect(session, &name, Method::POST)
            }
            Self::DisableVhostDeletionProtection { name } => {
                output.inform(format_args!(
                    "Removing deletion protection from virtual host \"{name}\" by updating its metadata..."
                ));
                protect(session, &name, Method::DELETE)
            }
            Self::UpdateVhostMetadata(vhost) => {
                output.inform(format_args!(
                    "Updating metadata of vhost \"{}\" ...",
                    vhost.name
                ));
                vhost.update(session)
            }
            Self::SetVhostTags { name, tags } => {
                let list = text::plain(&json!(tags)).into_owned();
                output.inform(format_args!(
                    "Setting tags for virtual host \"{name}\" to {list} ..."
                ));
                let vhost = Vhost {
                    name,
                    tags: Some(tags),
                    ..Vhost::default()
                };
                vhost.update(session)
            }
        }
    }
}
