//! Why a connection cannot start or go on.

use std::io;

/// The outcome of anything that a client does.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a connection cannot start or go on. None holds a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The broker cannot be reached.
    #[error("cannot connect to {address}: {cause}")]
    Connect {
        /// Its host and port.
        address: String,
        /// What went wrong.
        cause: io::Error,
    },
    /// The broker sent a close.
    #[error("the broker closed the {what}: {code} {text}")]
    Closed {
        /// `connection` or `channel`.
        what: &'static str,
        /// The reply code.
        code: u16,
        /// The reply text, without control characters.
        text: String,
    },
    /// The broker sent `basic.cancel`.
    #[error("the broker cancelled a consumer, as it does when a queue is deleted")]
    Cancelled,
    /// The socket failed, ended or fell silent.
    #[error("the broker dropped the connection: {0}")]
    Dropped(io::Error),
    /// The broker sent something malformed or out of place.
    #[error("the broker broke the protocol: {0}")]
    Protocol(String),
    /// The protocol cannot carry what the caller asked for.
    #[error("{0}")]
    Unsendable(String),
}

impl Error {
    /// Whether the broker answered 404.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Closed { code: 404, .. })
    }
}
