//! Errors that close a channel or a connection.

use std::fmt;

use warren_core::BrokerError;

/// The reply codes that Warren sends in a close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    NotAllowed = 530,
    NotImplemented = 540,
    InternalError = 541,
}

impl Code {
    pub fn because(self, explanation: impl Into<String>) -> Exception {
        Exception {
            code: self,
            explanation: explanation.into(),
        }
    }

    /// Whether it closes only the channel on which it happened.
    pub fn spares_connection(self) -> bool {
        (400..500).contains(&(self as u16))
    }

    fn name(self) -> &'static str {
        match self {
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
            Self::InternalError => "INTERNAL_ERROR",
        }
    }
}

/// Displays as the reply text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    pub(crate) code: Code,
    explanation: String,
}

impl fmt::Display for Exception {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} - {}", self.code.name(), self.explanation)
    }
}

impl From<BrokerError> for Exception {
    fn from(error: BrokerError) -> Self {
        match error {
            BrokerError::AccessRefused(text) => Code::AccessRefused.because(text),
            BrokerError::NotFound(text) => Code::NotFound.because(text),
            BrokerError::ResourceLocked(text) => Code::ResourceLocked.because(text),
            BrokerError::PreconditionFailed(text) | BrokerError::Inequivalent(text) => {
                Code::PreconditionFailed.because(text)
            }
            BrokerError::Malformed(text) => Code::FrameError.because(text),
            BrokerError::NotAllowed(text) => Code::NotAllowed.because(text),
            BrokerError::Internal(text) => Code::InternalError.because(text),
        }
    }
}
