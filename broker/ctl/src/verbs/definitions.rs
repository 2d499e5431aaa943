//! Exporting and importing definitions.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hyper::Method;

use crate::client::Request;
use crate::error::{Failure, Outcome};
use crate::session::Session;

/// An export holds password hashes.
const EXPORT_MODE: u32 = 0o600;

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Write the definitions of the broker, or of the vhost given with -p
    ExportDefinitions {
        /// The file, or - for standard output
        file: PathBuf,
        #[arg(long, value_parser = ["json"], default_value = "json")]
        format: String,
    },
    /// Add the definitions in a file to the broker, or to the vhost given with -p
    ImportDefinitions {
        /// The file, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        #[arg(long, value_parser = ["json"], default_value = "json")]
        format: String,
    },
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        let path = Vec::from_iter(["definitions"].into_iter().chain(session.given_vhost()));
        match self {
            Self::ExportDefinitions { file, .. } if file == Path::new("-") => {
                output.document(&session.get(&path)?)
            }
            Self::ExportDefinitions { file, .. } => {
                let name = file.display();
                output.inform(format_args!(
                    "Exporting definitions in JSON to a file at \"{name}\" ..."
                ));
                // Fetched first, so that a broker that is down costs no earlier export.
                let text = format!("{:#}\n", session.get(&path)?);
                write(&file, &text).map_err(|cause| Failure::File { path: file, cause })
            }
            Self::ImportDefinitions { file, .. } => {
                let mut bytes = Vec::new();
                if file == Path::new("-") {
                    output.inform("Importing definitions in JSON from standard input ...");
                    io::stdin().read_to_end(&mut bytes)?;
                } else {
                    let name = file.display();
                    output.inform(format_args!(
                        "Importing definitions in JSON from a file at \"{name}\" ..."
                    ));
                    bytes = fs::read(&file).map_err(|cause| Failure::File { path: file, cause })?;
                }
                session.call(Request::new(Method::POST, &path).body(bytes))?;
                output.inform("Successfully imported the definitions.");
                Ok(())
            }
        }
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .truncate(true)
        .mode(EXPORT_MODE);
    let mut file = options.open(path)?;
    // The mode above counts only for a new file.
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(EXPORT_MODE))?;
    }
    file.write_all(text.as_bytes())
}
