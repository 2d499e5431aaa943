//! Users, their passwords and their tags.

use std::io::{self, IsTerminal};

use serde_json::{Value as Json, json};
use warren_access::{HashAlgorithm, PasswordHash};

use super::print_listing;
use crate::error::{Failure, Missing, Outcome};
use crate::output::Column;
use crate::session::Session;
use crate::text;

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Add a user, with no tags and no permissions
    AddUser {
        #[command(flatten)]
        login: Login,
        /// The password is a salted SHA-256 hash in base64
        #[arg(long = "pre-hashed-password")]
        is_hashed: bool,
    },
    /// Delete a user and close its connections
    DeleteUser { username: String },
    /// Change a user's password
    ChangePassword(Login),
    /// Take away a user's password, so that only a certificate can log it in
    ClearPassword { username: String },
    /// Check a user's password
    AuthenticateUser(Login),
    /// Print a salted SHA-256 hash of a password, for a definitions file. It needs no broker
    HashPassword {
        /// Read from standard input if left out
        password: Option<String>,
    },
    /// Replace a user's tags
    SetUserTags { username: String, tags: Vec<String> },
    /// List users and their tags
    ListUsers,
}

#[derive(clap::Args)]
pub(crate) struct Login {
    username: String,
    /// Read from standard input if left out, which keeps it from the shell's history
    password: Option<String>,
}

impl Login {
    fn read(self) -> Outcome<(String, String)> {
        Ok((self.username, read_password(self.password)?))
    }
}

fn read_password(given: Option<String>) -> Outcome<String> {
    let password = match given {
        Some(password) => password,
        None if io::stdin().is_terminal() => {
            let terminal = console::Term::stderr();
            terminal.write_str("Password: ")?;
            terminal.read_secure_line()?
        }
        None => io::stdin().lines().next().transpose()?.unwrap_or_default(),
    };
    if password.is_empty() {
        return Err(Failure::Usage("a password is needed".into()));
    }
    Ok(password)
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        match self {
            Self::AddUser { login, is_hashed } => {
                let (name, password) = login.read()?;
                output.inform(format_args!("Adding user \"{name}\" ..."));
                if session.get(&["users", &name]).optional()?.is_some() {
                    return Err(Failure::UserExists(name));
                }
                let field = if is_hashed {
                    "password_hash"
                } else {
                    "password"
                };
                session.put(&["users", &name], json!({field: password, "tags": []}))?;
                output.inform(
                    "Done. Don't forget to grant the user permissions to some virtual hosts! \
                     See 'warren ctl help set_permissions' to learn more.",
                );
                Ok(())
            }
            Self::DeleteUser { username } => {
                output.inform(format_args!("Deleting user \"{username}\" ..."));
                session.delete(&["users", &username]).optional().map(drop)
            }
            Self::ChangePassword(login) => {
                let (name, password) = login.read()?;
                output.inform(format_args!("Changing password for user \"{name}\" ..."));
                update(session, &name, json!({"password": password}))
            }
            Self::ClearPassword { username } => {
                output.inform(format_args!(
                    "Clearing password for user \"{username}\" ..."
                ));
                update(session, &username, json!({"password_hash": ""}))
            }
            Self::AuthenticateUser(login) => {
                let (name, password) = login.read()?;
                output.inform(format_args!("Authenticating user \"{name}\" ..."));
                let user = session.get(&["users", &name]).optional()?;
                if user
                    .and_then(stored_hash)
                    .is_some_and(|it| it.verify(password))
                {
                    return output.message("Success");
                }
                let cause = format!("failed to authenticate user \"{name}\": invalid credentials");
                Err(Failure::BadData(cause))
            }
            Self::HashPassword { password } => {
                let password = read_password(password)?;
                // Scripts skip this line. rabbitmqctl's shows the password.
                output.inform("Will hash the password");
                output.message(PasswordHash::new(&password).to_base64())
            }
            Self::SetUserTags { username, tags } => {
                let tags = json!(tags);
                let list = text::plain(&tags);
                output.inform(format_args!(
                    "Setting tags for user \"{username}\" to {list} ..."
                ));
                update(session, &username, json!({"tags": tags}))
            }
            Self::ListUsers => {
                output.inform("Listing users ...");
                let columns = [Column::new("user").from("name"), Column::new("tags")];
                print_listing(session, &["users"], &columns)
            }
        }
    }
}

/// A PUT alone would add a user who is not there, and RabbitMQ's wants the tags each time.
fn update(session: &Session, name: &str, mut change: Json) -> Outcome {
    let mut user = session.user(name)?;
    if change["tags"].is_null() {
        change["tags"] = user["tags"].take();
    }
    session.put(&["users", name], change)
}

/// Logging in to the API would tell nothing about a user who has no tag.
fn stored_hash(user: Json) -> Option<PasswordHash> {
    let algorithm = HashAlgorithm::from_name(user["hashing_algorithm"].as_str()?)?;
    PasswordHash::from_base64(algorithm, user["password_hash"].as_str()?).ok()
}
