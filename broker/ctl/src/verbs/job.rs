//! Following work that the broker does in the background.

use std::time::Duration;

use indicatif::ProgressStyle;
use serde_json::Value as Json;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Failure, Outcome};
use crate::session::Session;
use crate::text;

/// Polls start quickly, so that a small job ends at once, and slow down to this.
const POLL_INTERVAL_MAX: Duration = Duration::from_millis(200);

/// Starts a job, shows its progress, and returns it once its work is durable. Ctrl-C cancels it.
pub(super) fn run(session: &Session, path: &[&str], request: &Json) -> Outcome<Json> {
    let runtime = &session.client.runtime;
    let mut interrupt = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    let mut job = session.post(path, request)?;
    let id = job["id"].to_string();

    let figures = match job["unit"] == "bytes" {
        true => "{bytes} of {total_bytes}",
        false => "{human_pos} of {human_len} messages",
    };
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {figures}, {{eta}} left"));
    let bar = (session.output.progress_bar()).with_style(style.expect("the template is valid"));
    let mut interval = Duration::from_millis(5);
    while job["state"] == "running" {
        bar.set_length(job["total"].as_u64().unwrap_or(0));
        bar.set_position(job["done"].as_u64().unwrap_or(0));
        let pause = async { tokio::time::timeout(interval, interrupt.recv()).await };
        if runtime.block_on(pause).is_ok() {
            session.delete(&["jobs", &id])?;
        }
        interval = POLL_INTERVAL_MAX.min(interval * 2);
        job = session.get(&["jobs", &id])?;
    }
    bar.finish_and_clear();

    let so_far = match job["unit"] == "bytes" {
        true => format!("after {} of {} bytes", job["done"], job["total"]),
        false => format!("after {} messages", job["affected"]),
    };
    match job["state"].as_str() {
        Some("done") => Ok(job),
        Some("cancelled") => Err(Failure::Interrupted(format!("cancelled {so_far}"))),
        _ => {
            let cause = text::plain(&job["error"]);
            Err(Failure::Unfinished(format!("failed {so_far}: {cause}")))
        }
    }
}
