//! Answers, and refusals with RabbitMQ's status codes.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};
use warren_core::BrokerError;

pub(crate) type Outcome<T = Response> = Result<T, ApiError>;

#[derive(Debug)]
pub(crate) struct ApiError {
    pub status: StatusCode,
    error: &'static str,
    reason: String,
}

impl ApiError {
    pub fn new(status: StatusCode, error: &'static str, reason: impl ToString) -> Self {
        let reason = reason.to_string();
        Self {
            status,
            error,
            reason,
        }
    }

    pub fn bad_request(reason: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub fn not_authorised(reason: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    pub fn not_found(reason: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", reason)
    }

    pub fn unavailable(reason: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", reason)
    }

    /// Where RabbitMQ takes a missing object for a fault in the request.
    pub fn about_request(error: BrokerError) -> Self {
        match error {
            BrokerError::NotFound(_) => Self::bad_request(error),
            other => other.into(),
        }
    }
}

/// The readers of JSON give their causes as text.
impl From<String> for ApiError {
    fn from(cause: String) -> Self {
        Self::bad_request(cause)
    }
}

impl From<BrokerError> for ApiError {
    fn from(error: BrokerError) -> Self {
        match error {
            BrokerError::AccessRefused(_) | BrokerError::NotAllowed(_) => {
                Self::not_authorised(error)
            }
            BrokerError::NotFound(_) => Self::not_found(error),
            BrokerError::Internal(_) => Self::unavailable(error),
            _ => Self::bad_request(error),
        }
    }
}

/// For a role that every operator has.
impl From<std::convert::Infallible> for ApiError {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({"error": self.error, "reason": self.reason});
        (self.status, reply(&body)).into_response()
    }
}

pub(crate) fn reply(json: &Json) -> Response {
    encoded_reply(json.to_string())
}

pub(crate) fn encoded_reply(json: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.into()).into_response()
}

pub(crate) fn no_content() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

/// The answer to a PUT.
pub(crate) fn created_unless(existed: bool) -> Response {
    match existed {
        true => no_content(),
        false => StatusCode::CREATED.into_response(),
    }
}
