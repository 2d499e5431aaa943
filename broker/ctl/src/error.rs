//! Why a verb failed, and the exit code that rabbitmqctl gives for the same.

use std::io;
use std::path::PathBuf;

use hyper::StatusCode;

/// The exit code for a command line that cannot be understood.
pub const USAGE_EXIT_CODE: u8 = 64;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    BadData(String),
    #[error("Could not parse JSON document: {0}")]
    NotJson(serde_json::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("User \"{0}\" does not exist")]
    NoUser(String),
    #[error("User \"{0}\" already exists")]
    UserExists(String),
    #[error("Virtual host '{0}' does not exist")]
    NoVhost(String),
    #[error("cannot reach a broker at {place}: {cause}")]
    Unreachable {
        place: String,
        cause: String,
        /// Whether it is known that none is running there.
        is_absent: bool,
    },
    #[error("{0} did not answer as a broker's HTTP API does")]
    NotApi(String),
    #[error("{reason}")]
    Refused { status: StatusCode, reason: String },
    #[error("{0}")]
    Unfinished(String),
    #[error("{place} gave no answer within {seconds} seconds")]
    Timeout { place: String, seconds: u64 },
    #[error("{0}")]
    Interrupted(String),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl Failure {
    pub(crate) fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    pub(crate) fn not_found(reason: impl Into<String>) -> Self {
        Self::Refused {
            status: StatusCode::NOT_FOUND,
            reason: reason.into(),
        }
    }

    /// These are the codes of `sysexits.h`, and a shell's for SIGINT.
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) => USAGE_EXIT_CODE,
            Self::BadData(_) | Self::File { .. } => 65,
            Self::NoUser(_) => 67,
            Self::Refused { status, .. } if [401, 403].contains(&status.as_u16()) => 77,
            Self::NoVhost(_) | Self::Unreachable { .. } | Self::NotApi(_) => 69,
            Self::Refused { .. } | Self::Unfinished(_) | Self::NotJson(_) => 69,
            Self::UserExists(_) => 70,
            Self::Output(_) => 74,
            Self::Timeout { .. } => 75,
            Self::Interrupted(_) => 130,
        }
    }
}

/// Gives a missing object the meaning that it has for one verb.
pub(crate) trait Missing<T> {
    fn optional(self) -> Outcome<Option<T>>;

    fn or_missing(self, failure: Failure) -> Outcome<T>
    where
        Self: Sized,
    {
        self.optional()?.ok_or(failure)
    }
}

impl<T> Missing<T> for Outcome<T> {
    fn optional(self) -> Outcome<Option<T>> {
        match self {
            Err(failure) if failure.has_status(StatusCode::NOT_FOUND) => Ok(None),
            other => other.map(Some),
        }
    }
}
