//! `warren store dump`: prints the records of a stopped store's log, one JSON object a line.

use crate::Outcome;
use crate::stopped::StoppedStore;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use warren_storage::inspect::{self, Item, ItemKind};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    store: StoppedStore,
    /// Only the records of the queue with this id
    #[arg(long, value_name = "ID")]
    queue: Option<u64>,
    /// Add envelopes, bodies and definitions in base64. Definitions hold password hashes
    #[arg(long)]
    contents: bool,
}

pub fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    let disk = arguments.store.open()?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut written = Ok(());
    inspect::dump(&*disk, |item| {
        if arguments
            .queue
            .is_none_or(|queue| concerns(&item.kind, queue))
        {
            written = writeln!(out, "{}", to_json(&item, arguments.contents));
        }
        match written {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    })?;
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn concerns(kind: &ItemKind<'_>, wanted: u64) -> bool {
    match kind {
        ItemKind::Message { places, .. } => places.iter().any(|place| u64::from(place.0) == wanted),
        ItemKind::Queue { id: queue, .. }
        | ItemKind::Removed { queue, .. }
        | ItemKind::Marked { queue, .. } => u64::from(*queue) == wanted,
        ItemKind::Deleted { id } => *id == wanted,
        ItemKind::Damage => true,
        ItemKind::Definition { .. } | ItemKind::Roster { .. } | ItemKind::Stopped => false,
    }
}

fn to_json(item: &Item<'_>, with_contents: bool) -> Value {
    let mut contents: Vec<(&str, &[u8])> = Vec::new();
    let mut line = match &item.kind {
        ItemKind::Message {
            places,
            enqueued_ms,
            expires_ms,
            envelope,
            body,
        } => {
            contents.extend([("envelope", *envelope), ("body", *body)]);
            let places = places.iter().map(|(queue, id)| {
                let (priority, durable) = (id.lane.priority(), id.lane.is_durable());
                json!({"queue": queue, "priority": priority, "durable": durable, "sequence": id.sequence})
            });
            json!({"kind": "message", "places": Vec::from_iter(places), "body_bytes": body.len(),
                "enqueued_ms": enqueued_ms, "expires_ms": expires_ms})
        }
        ItemKind::Queue {
            id,
            messages,
            metadata,
        } => json!({"kind": "queue", "id": id,
            "messages": messages, "metadata": metadata.escape_ascii().to_string()}),
        ItemKind::Removed {
            queue,
            lane,
            sequences,
        } => json!({"kind": "removed", "queue": queue,
            "priority": lane.priority(), "sequences": sequences}),
        ItemKind::Marked { queue, messages } => {
            json!({"kind": "marked", "queue": queue, "messages": messages})
        }
        ItemKind::Definition { id, bytes } => {
            contents.push(("bytes", bytes));
            json!({"kind": "definition", "id": id})
        }
        ItemKind::Deleted { id } => json!({"kind": "deleted", "id": id}),
        ItemKind::Roster { members } => json!({"kind": "roster", "members": members}),
        ItemKind::Stopped => json!({"kind": "stopped"}),
        ItemKind::Damage => json!({"kind": "damage"}),
    };
    line["file"] = item.path.display().to_string().into();
    line["offset"] = item.span.start.into();
    line["length"] = item.span.len().into();
    for (name, bytes) in contents.into_iter().filter(|_| with_contents) {
        line[name] = BASE64_STANDARD.encode(bytes).into();
    }
    line
}
