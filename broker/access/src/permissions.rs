//! What one user may do in one vhost.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::pattern::{Pattern, PatternError};

/// A kind of operation on a queue or an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Declaring or deleting it.
    Configure,
    /// Publishing to it, or binding it as a destination.
    Write,
    /// Consuming from it, purging it, or binding it as a source.
    Read,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}

/// The names of the queues and exchanges that a user may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    /// For [`Access::Configure`].
    pub configure: Pattern,
    /// For [`Access::Write`].
    pub write: Pattern,
    /// For [`Access::Read`].
    pub read: Pattern,
}

impl Permissions {
    /// Compiles the three patterns.
    pub fn new(configure: &str, write: &str, read: &str) -> Result<Self, PatternError> {
        Ok(Self {
            configure: Pattern::new(configure)?,
            write: Pattern::new(write)?,
            read: Pattern::new(read)?,
        })
    }

    /// Every access to every name.
    pub fn all() -> Self {
        Self::new(".*", ".*", ".*").expect("the patterns are valid")
    }

    /// Whether `access` to `name` is allowed. The default exchange, whose name is empty, is
    /// matched as `amq.default`.
    pub fn allows(&self, access: Access, name: impl AsRef<[u8]>) -> bool {
        let pattern = match access {
            Access::Configure => &self.configure,
            Access::Write => &self.write,
            Access::Read => &self.read,
        };
        match name.as_ref() {
            b"" => pattern.matches("amq.default"),
            name => pattern.matches(name),
        }
    }
}

/// The routing keys that a user may use on one topic exchange. With none set, any key is allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermissions {
    /// The pattern for publishing, as it was given.
    pub write_template: String,
    /// The pattern for binding, as it was given.
    pub read_template: String,
    write: Pattern,
    read: Pattern,
}

impl TopicPermissions {
    /// Compiles both patterns, with `{username}` and `{vhost}` standing for those names.
    pub fn new(user: &str, vhost: &str, write: &str, read: &str) -> Result<Self, PatternError> {
        // Names are escaped so that a user called `.*` gains nothing by it. That escapes braces
        // too, so one name cannot bring in the other's variable.
        let compile = |template: &str| {
            let expanded = template
                .replace("{username}", &fancy_regex::escape(user))
                .replace("{vhost}", &fancy_regex::escape(vhost));
            Pattern::new(&expanded)
        };
        Ok(Self {
            write_template: write.to_owned(),
            read_template: read.to_owned(),
            write: compile(write)?,
            read: compile(read)?,
        })
    }

    /// Whether `access` with `routing_key` is allowed. Configuring involves no key, so it is.
    pub fn allows(&self, access: Access, routing_key: impl AsRef<[u8]>) -> bool {
        match access {
            Access::Configure => true,
            Access::Write => self.write.matches(routing_key),
            Access::Read => self.read.matches(routing_key),
        }
    }
}
