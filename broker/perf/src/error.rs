//! Why a run cannot start or go on.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("the broker closed the {what}: {code} {text}")]
    Closed {
        what: &'static str,
        code: u16,
        text: String,
    },
    #[error("the broker cancelled a consumer, as it does when a queue is deleted")]
    Cancelled,
    #[error("the broker dropped the connection: {0}")]
    Dropped(io::Error),
    #[error("the broker broke the protocol: {0}")]
    Protocol(String),
    #[error(transparent)]
    Local(#[from] io::Error),
}

/// Refuses the flags unless `holds`.
pub fn require(holds: bool, complaint: impl Into<String>) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Usage(complaint.into()))
    }
}
