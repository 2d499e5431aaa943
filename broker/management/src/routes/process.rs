//! The broker's process: its log, and stopping it.

use axum::Extension;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use warren_core::Administrator;

use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, no_content};
use crate::guard::Visitor;

pub(super) async fn set_log_level(call: Call<Administrator>, input: Input) -> Outcome {
    let level = warren_config::parse_log_level(input.entry(&["level"])?.text("level")?)?;
    call.api.process.set_log_level(level);
    Ok(no_content())
}

pub(super) async fn reopen_log(call: Call<Administrator>) -> Outcome {
    call.api.process.reopen_log();
    Ok(no_content())
}

/// Only for somebody on the machine, who can also start the broker again.
pub(super) async fn stop(call: Call<Administrator>, Extension(by): Extension<Visitor>) -> Outcome {
    let Visitor::Owner(socket) = by else {
        let reason = "the broker can be stopped only through ctl.sock in its data directory";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", reason));
    };
    // The connection then ends with the process and no sooner, which a client can wait for.
    std::mem::forget(socket);
    call.api.process.stop();
    Ok(StatusCode::ACCEPTED.into_response())
}
