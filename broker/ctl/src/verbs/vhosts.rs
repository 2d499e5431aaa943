//! Vhosts and their metadata.

use serde_json::{Map, Value as Json, json};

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
    /// What the command line leaves out stays as it is in `current`.
    fn put(&self, session: &Session, current: &Json) -> Outcome {
        let given = [
            ("description", json!(self.description)),
            ("tags", json!(self.tags)),
            ("default_queue_type", json!(self.default_queue_type)),
        ];
        let kept = |(field, given): (&str, Json)| {
            let mut choices = [given, current[field].clone()].into_iter();
            let value = choices.find(|it| !it.is_null() && it != "undefined")?;
            Some((field.to_owned(), value))
        };
        let metadata = Map::from_iter(given.into_iter().filter_map(kept));
        session.put(&["vhosts", &self.name], metadata.into())
    }

    fn update(&self, session: &Session) -> Outcome {
        let current = session.get(&["vhosts", &self.name]);
        self.put(
            session,
            &current.or_missing(Failure::NoVhost(self.name.clone()))?,
        )
    }
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        match self {
            Self::AddVhost(vhost) => {
                output.inform(format_args!("Adding vhost \"{}\" ...", vhost.name));
                let current = session.get(&["vhosts", &vhost.name]).optional()?;
                vhost.put(session, &current.unwrap_or_default())
            }
            Self::DeleteVhost { name } => {
                output.inform(format_args!("Deleting vhost \"{name}\" ..."));
                let missing = Failure::BadData(Failure::NoVhost(name.clone()).to_string());
                session.delete(&["vhosts", &name]).or_missing(missing)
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
