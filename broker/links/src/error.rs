//! Why a link has lost one of its ends.

use std::time::Duration;

use warren_client::TlsError;
use warren_core::BrokerError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] warren_client::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] TlsError),
    /// This broker will not have the link.
    #[error(transparent)]
    Refused(#[from] BrokerError),
    #[error("the broker did not answer within {0:?}")]
    Silent(Duration),
    #[error("there is no {0} '{1}'")]
    Missing(&'static str, String),
}

impl Error {
    /// Whether the broker itself has said that the link's consumer is gone.
    pub fn is_announced(&self) -> bool {
        use warren_client::Error::{Cancelled, Closed};
        matches!(self, Self::Client(Closed { .. } | Cancelled))
    }

    /// Whether the broker closed the channel with `code`, and the connection can go on.
    pub fn is_channel_close(&self, code: u16) -> bool {
        use warren_client::Error::Closed;
        matches!(self, Self::Client(Closed { what: "channel", code: given, .. }) if *given == code)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("source: {0}")]
    Source(Error),
    #[error("destination: {0}")]
    Destination(Error),
}
