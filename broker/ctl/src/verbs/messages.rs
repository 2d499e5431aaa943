//! Queues and the messages in them.

use std::time::{Duration, SystemTime};

use hyper::Method;
use serde_json::{Map, Value as Json, json};

use super::job;
use crate::client::Request;
use crate::error::{Failure, Missing, Outcome};
use crate::output::{Column, Style};
use crate::session::Session;
use crate::text;

/// The most messages that the API gives in one answer.
const PAGE_MESSAGES_MAX: u64 = 1000;
const NO_QUEUE: &str = "No such queue was found";

const MESSAGE_COLUMNS: &[Column] = &[
    Column::new("id"),
    Column::new("enqueued")
        .from("enqueued_ms")
        .style(Style::Derived(show_time)),
    Column::new("exchange"),
    Column::new("routing_key"),
    Column::new("redelivered"),
    Column::new("properties"),
    Column::new("payload_bytes"),
    Column::new("payload_encoding"),
    Column::new("payload"),
];

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Show ready messages, without consuming or reordering them
    Browse {
        queue: String,
        #[command(flatten)]
        filter: Filter,
        /// How many matches to skip
        #[arg(long, default_value_t = 0)]
        offset: u64,
        /// How many to show
        #[arg(long, default_value_t = 20)]
        count: u64,
        /// The most to show of each body
        #[arg(long, value_name = "BYTES", default_value_t = 200)]
        truncate: u64,
    },
    /// Move ready messages to another queue of the vhost, each atomically
    MoveMessages {
        source: String,
        destination: String,
        /// The destination is an exchange, which routes each message by its own key
        #[arg(long = "to-exchange")]
        is_exchange: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Delete chosen ready messages
    DeleteMessages {
        queue: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Delete every ready message of a queue
    PurgeQueue { queue: String },
    /// Delete a queue with its messages
    DeleteQueue {
        queue: String,
        /// Only if it has no messages
        #[arg(short = 'e', long = "if-empty")]
        if_empty: bool,
        /// Only if it has no consumers
        #[arg(short = 'u', long = "if-unused")]
        if_unused: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Only messages with this routing key
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    /// Only those that have this header, with this value if one is given
    #[arg(long = "header", value_name = "NAME[=VALUE]")]
    headers: Vec<String>,
    /// Only those enqueued at or after this: 2030-01-31T12:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// Only those enqueued before this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<u64>,
    /// Only those whose body contains this
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    filter: Filter,
    /// Stop after this many
    #[arg(long)]
    count: Option<u64>,
    /// Only the messages with these ids, as browse gives them
    #[arg(
        long = "id",
        value_name = "ID",
        value_delimiter = ',',
        conflicts_with = "Filter"
    )]
    ids: Option<Vec<String>>,
}

impl Filter {
    fn to_json(&self) -> Json {
        let headers = Map::from_iter(self.headers.iter().map(|text| match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.into()),
            None => (text.clone(), Json::Null),
        }));
        without_nulls(json!({
            "routing_key": self.routing_key,
            "headers": (!headers.is_empty()).then_some(headers),
            "from_ms": self.from,
            "until_ms": self.until,
            "body": self.body,
        }))
    }
}

impl Selection {
    fn to_json(&self) -> Json {
        without_nulls(
            json!({"filter": self.filter.to_json(), "count": self.count, "ids": self.ids}),
        )
    }
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let (output, vhost) = (&session.output, session.vhost());
        let no_queue = || Failure::BadData(NO_QUEUE.to_owned());
        let run_job = |queue: &str, action, request: Json, done: &str| {
            let job = job::run(session, &["queues", vhost, queue, action], &request)?;
            let count = &job["affected"];
            if let Some(kept @ 1..) = job["kept"].as_u64() {
                return Err(Failure::Unfinished(format!(
                    "{done} {count} messages, and {kept} stay where they were: \
                     the destination refused them or has no route for them"
                )));
            }
            output.result(
                json!({"result": "ok", "messages": count}),
                &[format!("{done} {count} messages")],
            )
        };
        match self {
            Self::Browse {
                queue,
                filter,
                offset,
                count,
                truncate,
            } => {
                output.inform(format_args!(
                    "Browsing queue '{queue}' in vhost '{vhost}' ..."
                ));
                let request = json!({"filter": filter.to_json(), "truncate": truncate});
                let messages = browse(session, &queue, without_nulls(request), offset, count);
                output.table(MESSAGE_COLUMNS, &messages.or_missing(no_queue())?)
            }
            Self::MoveMessages {
                source,
                destination,
                is_exchange,
                selection,
            } => {
                output.inform(format_args!(
                    "Moving messages from queue '{source}' to '{destination}' in vhost '{vhost}' ..."
                ));
                let mut request = selection.to_json();
                request[if is_exchange {
                    "to_exchange"
                } else {
                    "to_queue"
                }] = destination.into();
                run_job(&source, "move", request, "Moved")
            }
            Self::DeleteMessages { queue, selection } => {
                let request = selection.to_json();
                if request.is_null() {
                    let advice = "say which messages to delete, or use purge_queue for all";
                    return Err(Failure::Usage(advice.to_owned()));
                }
                output.inform(format_args!(
                    "Deleting messages from queue '{queue}' in vhost '{vhost}' ..."
                ));
                run_job(&queue, "delete", request, "Deleted")
            }
            Self::PurgeQueue { queue } => {
                output.inform(format_args!(
                    "Purging queue '{queue}' in vhost '{vhost}' ..."
                ));
                session
                    .delete(&["queues", vhost, &queue, "contents"])
                    .or_missing(no_queue())
            }
            Self::DeleteQueue {
                queue,
                if_empty,
                if_unused,
            } => delete_queue(session, &queue, if_empty, if_unused)
                .or_missing(Failure::Usage(NO_QUEUE.to_owned())),
        }
    }
}

fn browse(
    session: &Session,
    queue: &str,
    mut request: Json,
    offset: u64,
    count: u64,
) -> Outcome<Vec<Json>> {
    let mut messages = Vec::new();
    loop {
        let taken = messages.len() as u64;
        request["offset"] = offset.saturating_add(taken).into();
        request["count"] = PAGE_MESSAGES_MAX.min(count - taken).into();
        let page = session.post(&["queues", session.vhost(), queue, "browse"], &request)?;
        let found = text::items(&page["messages"]);
        messages.extend_from_slice(found);
        if page["more"] != true || found.is_empty() || messages.len() as u64 >= count {
            return Ok(messages);
        }
    }
}

fn delete_queue(session: &Session, queue: &str, if_empty: bool, if_unused: bool) -> Outcome {
    let path = ["queues", session.vhost(), queue];
    let mut request = Request::new(Method::DELETE, &path);
    let mut conditions = Vec::new();
    for (_, state) in [(if_empty, "empty"), (if_unused, "unused")]
        .iter()
        .filter(|it| it.0)
    {
        request = request.query(&format!("if-{state}"), "true");
        conditions.push(format!("if queue is {state} "));
    }
    let (vhost, conditions) = (session.vhost(), conditions.join("and "));
    (session.output).inform(format_args!(
        "Deleting queue '{queue}' on vhost '{vhost}' {conditions}..."
    ));
    let ready = session.get(&path)?["messages_ready"].take();
    session.call(request)?;
    (session.output).message(format!(
        "Queue was successfully deleted with {ready} ready messages"
    ))
}

/// An object with nothing left in it becomes null itself.
fn without_nulls(mut json: Json) -> Json {
    let fields = json.as_object_mut().expect("an object is given");
    fields.retain(|_, value| !value.is_null());
    if fields.is_empty() { Json::Null } else { json }
}

/// Gives Unix milliseconds. A time with no zone is refused, since it could mean either.
fn parse_time(text: &str) -> Result<u64, &'static str> {
    let ago = |age| SystemTime::now().checked_sub(age);
    let time = (humantime::parse_rfc3339(text).ok())
        .or_else(|| humantime::parse_duration(text).ok().and_then(ago))
        .ok_or("expected a time in UTC such as 2030-01-31T12:00:00Z, or an age such as 2h")?;
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    Ok(since_epoch.unwrap_or_default().as_millis() as u64)
}

fn show_time(unix_ms: &Json) -> Json {
    /// RFC 3339 has no way to write the year 10000.
    const UNIX_MS_END: u64 = 253_402_300_800_000;
    let show = |unix_ms| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(unix_ms);
        humantime::format_rfc3339_millis(time).to_string()
    };
    unix_ms
        .as_u64()
        .filter(|&it| it < UNIX_MS_END)
        .map(show)
        .into()
}
