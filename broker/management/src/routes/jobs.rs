//! Browsing, moving and deleting messages, and backups: the core's jobs.

use std::future::poll_fn;
use std::path::PathBuf;
use std::task::Poll;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};
use warren_config::Entry;
use warren_core::{
    Action, Administrator, Filter, JobId, JobKind, JobOrder, JobState, JobStatus, MoveTarget,
    Operator, QueueJob, Selection,
};
use warren_storage::disk::{self, IoKind};

use super::messages::{BodyStyle, describe};
use crate::api::{Api, aside};
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, no_content, reply};

const BROWSE_COUNT_USUAL: u64 = 20;
const BROWSE_COUNT_MAX: u64 = 1000;

/// An unknown field is refused here and in a selection, where a slip would widen it to everything.
fn filter(json: &Json) -> Result<Filter, String> {
    let entry = Entry::strict(
        json,
        &["routing_key", "headers", "from_ms", "until_ms", "body"],
    )?;
    let headers = entry.table("headers")?;
    let headers = headers.iter().map(|(name, value)| {
        let wanted = (*value != warren_routing::Value::Void).then(|| value.to_string());
        (String::from_utf8_lossy(name).into_owned(), wanted)
    });
    Ok(Filter {
        routing_key: entry.optional_text("routing_key")?.map(str::to_owned),
        headers: headers.collect(),
        since_ms: entry.number("from_ms")?,
        until_ms: entry.number("until_ms")?,
        body_text: entry.optional_text("body")?.map(str::to_owned),
    })
}

/// Reads a body that has a selection, and may have the fields called `others`.
fn selection<'a>(input: &'a Input, others: &[&str]) -> Result<(Selection, Entry<'a>), String> {
    let fields = [&["ids", "filter", "offset", "count"], others].concat();
    let entry = Entry::strict(&input.0, &fields)?;
    let id = |id: &Json| {
        let parsed = id.as_str().and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| format!("{id} is not the id of a message"))
    };
    let ids = || entry.list("ids")?.iter().map(id).collect();
    let selection = Selection {
        ids: entry.get("ids").map(|_| ids()).transpose()?,
        filter: entry
            .get("filter")
            .map(filter)
            .transpose()?
            .unwrap_or_default(),
        offset: entry.number("offset")?.unwrap_or(0),
        count_max: entry.number("count")?,
    };
    Ok((selection, entry))
}

fn order(call: &Call, selection: Selection, action: Action) -> Outcome<JobId> {
    let job = QueueJob {
        vhost: call.vhost().to_owned(),
        queue: call.name("name").to_owned(),
        selection,
        action,
    };
    Ok(call.api.with(|broker| broker.order_job(&call.by, job))?)
}

async fn ended(api: &Api, id: JobId) {
    let watch = poll_fn(
        |context| match api.with(|it| it.watch_job(id, context.waker())) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        },
    );
    watch.await;
}

/// Stops a search whose client has hung up.
struct Search<'a>(&'a Api, JobId);

impl Drop for Search<'_> {
    fn drop(&mut self) {
        self.0.with(|broker| broker.cancel_job(self.1));
    }
}

pub(super) async fn browse(call: Call, input: Input) -> Outcome {
    let (mut selection, entry) = selection(&input, &["truncate", "encoding"])?;
    let (count, style) = (
        selection.count_max.unwrap_or(BROWSE_COUNT_USUAL),
        BodyStyle::of(&entry)?,
    );
    if count > BROWSE_COUNT_MAX {
        return Err(ApiError::bad_request(format!(
            "count may be at most {BROWSE_COUNT_MAX}"
        )));
    }
    // One more shows whether there are more.
    selection.count_max = Some(count + 1);
    let body_bytes_max = style.bytes_max;
    let search = Search(
        &call.api,
        order(&call, selection, Action::Browse { body_bytes_max })?,
    );
    ended(&call.api, search.1).await;
    let status = match call.api.with(|broker| broker.take_job(search.1)) {
        Some(status) if status.state == JobState::Done => status,
        Some(JobStatus {
            state: JobState::Failed(reason),
            ..
        }) => return Err(ApiError::unavailable(reason)),
        _ => return Err(ApiError::unavailable("too many jobs are ending at once")),
    };

    let messages = status.messages.iter().take(count as usize).map(|found| {
        let mut message = describe(&found.envelope(), found.head.redelivered);
        style.add(&mut message, &found.body, found.head.body_bytes as usize);
        message["id"] = found.head.id.to_string().into();
        message["enqueued_ms"] = found.head.enqueued_ms.into();
        message
    });
    let more = status.messages.len() as u64 > count || status.progress < status.total;
    let mut page = json!({"more": more, "scanned": status.progress});
    page["messages"] = messages.collect();
    Ok(reply(&page))
}

pub(super) async fn move_messages(call: Call, input: Input) -> Outcome {
    let (selection, entry) = selection(&input, &["to_queue", "to_exchange", "to_routing_key"])?;
    let text = |field| Outcome::Ok(entry.optional_text(field)?.map(str::to_owned));
    let target = match (
        text("to_queue")?,
        text("to_exchange")?,
        text("to_routing_key")?,
    ) {
        (Some(queue), None, None) => MoveTarget::Queue(queue),
        (None, Some(name), routing_key) => MoveTarget::Exchange { name, routing_key },
        _ => {
            let reason = "give either to_queue, or to_exchange and perhaps to_routing_key";
            return Err(ApiError::bad_request(reason));
        }
    };
    accepted(
        &call.api,
        &call.by,
        order(&call, selection, Action::Move(target))?,
    )
}

pub(super) async fn delete_messages(call: Call, input: Input) -> Outcome {
    let (selection, _) = selection(&input, &[])?;
    accepted(
        &call.api,
        &call.by,
        order(&call, selection, Action::Delete)?,
    )
}

pub(super) async fn back_up(call: Call<Administrator>, input: Input) -> Outcome {
    let directory = PathBuf::from(input.entry(&["directory"])?.text("directory")?);
    if !directory.is_absolute() {
        return Err(ApiError::bad_request(
            "the directory must be an absolute path",
        ));
    }
    let disk = aside(move || disk::open(&directory, IoKind::Plain)).await;
    let disk = disk.map_err(ApiError::bad_request)?;
    let id = call
        .api
        .with(|broker| broker.order_backup(&call.by, disk))?;
    accepted(&call.api, &call.by, id)
}

fn job_json((order, status): (&JobOrder, &JobStatus)) -> Json {
    let (kind, unit, place) = match &order.kind {
        JobKind::Move(vhost, queue) => ("move", "messages", Some((vhost, queue))),
        JobKind::Delete(vhost, queue) => ("delete", "messages", Some((vhost, queue))),
        JobKind::Backup => ("backup", "bytes", None),
    };
    let (state, error) = match &status.state {
        JobState::Running => ("running", None),
        JobState::Done => ("done", None),
        JobState::Cancelled => ("cancelled", None),
        JobState::Failed(reason) => ("failed", Some(reason)),
    };
    let (vhost, queue) = place.unzip();
    json!({
        "id": order.id.0, "kind": kind, "user": order.user, "vhost": vhost, "queue": queue,
        "state": state, "error": error, "done": status.progress, "total": status.total,
        "unit": unit, "affected": status.completed, "kept": status.kept,
    })
}

fn find(api: &Api, by: &Operator, id: JobId) -> Outcome {
    Ok(reply(
        &api.with(|broker| broker.find_job(by, id).map(job_json))?,
    ))
}

fn accepted(api: &Api, by: &Operator, id: JobId) -> Outcome {
    let location = [(LOCATION, format!("/api/jobs/{}", id.0))];
    Ok((StatusCode::ACCEPTED, location, find(api, by, id)?).into_response())
}

fn id_in_path(call: &Call) -> Outcome<JobId> {
    let number = call.name("id").parse();
    number
        .map(JobId)
        .map_err(|_| ApiError::not_found("Not Found"))
}

pub(super) async fn list(call: Call) -> Outcome {
    let jobs = (call.api).with(|broker| broker.jobs_for(&call.by).map(job_json).collect());
    Ok(reply(&jobs))
}

pub(super) async fn show(call: Call) -> Outcome {
    find(&call.api, &call.by, id_in_path(&call)?)
}

pub(super) async fn cancel(call: Call) -> Outcome {
    let id = id_in_path(&call)?;
    call.api.with(|broker| {
        broker.find_job(&call.by, id)?;
        broker.cancel_job(id);
        Outcome::Ok(())
    })?;
    ended(&call.api, id).await;
    Ok(no_content())
}
