//! Why a run cannot start or go on.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Broker(warren_client::Error),
    #[error(transparent)]
    Local(#[from] io::Error),
}

impl From<warren_client::Error> for Error {
    fn from(error: warren_client::Error) -> Self {
        match error {
            // All that is sent comes from the flags.
            warren_client::Error::Unsendable(complaint) => Self::Usage(complaint),
            error => Self::Broker(error),
        }
    }
}

/// Refuses the flags unless `holds`.
pub fn require(holds: bool, complaint: impl Into<String>) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Usage(complaint.into()))
    }
}
