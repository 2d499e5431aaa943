//! Lists the records of the log, in order.

use crate::disk::{Disk, Folder};
use crate::error::Result;
use crate::log::Location;
use crate::log::control::Control;
use crate::log::frame::Kind;
use crate::log::reader::{Found, Reader};
use crate::log::record::MessageRecord;
use crate::recovery::listing::Listing;
use crate::recovery::tail;
use crate::{DefinitionId, LaneId, MessageId, QueueId};
use std::ops::{ControlFlow, Range};
use std::path::Path;

/// One record, or one damaged stretch.
#[derive(Debug)]
pub struct Item<'a> {
    /// Its file, from the data directory.
    pub path: &'a Path,
    /// Where it is in that file.
    pub span: Range<u32>,
    /// What it says.
    pub kind: ItemKind<'a>,
}

/// What a record says. `docs/format.md` describes each kind.
#[derive(Debug)]
#[expect(missing_docs, reason = "the fields are those of the format")]
pub enum ItemKind<'a> {
    Message {
        places: Vec<(QueueId, MessageId)>,
        enqueued_ms: u64,
        expires_ms: Option<u64>,
        envelope: &'a [u8],
        body: &'a [u8],
    },
    Queue {
        id: QueueId,
        messages: u64,
        metadata: Vec<u8>,
    },
    Removed {
        queue: QueueId,
        lane: LaneId,
        sequences: Vec<Range<u64>>,
    },
    Marked {
        queue: QueueId,
        messages: u64,
    },
    Definition {
        id: DefinitionId,
        bytes: Vec<u8>,
    },
    Deleted {
        id: u64,
    },
    Roster {
        members: u64,
    },
    Stopped,
    Damage,
}

/// Shows `visit` everything in the log, removed messages included, until it says to stop.
/// Files that were put back too late to be used come last.
pub fn dump(disk: &dyn Disk, mut visit: impl FnMut(Item<'_>) -> ControlFlow<()>) -> Result<()> {
    let listing = Listing::read(disk)?;
    let end = tail::find(disk, &listing, Location::NONE)?.end;
    let mut flow = ControlFlow::Continue(());
    let log = listing.files.iter().map(|&name| (name, end));
    let unused =
        (listing.returned.iter()).map(|&name| (name, Location::start_of(name.last_segment + 1)));
    for (name, end) in log.chain(unused) {
        let path = &Folder::Log.path(&name.to_string());
        let mut reader = Reader::sealed(disk, name)?;
        reader.scan(reader.offsets_of(Location::NONE..end), |found| {
            let (span, kind) = match found {
                Found::Record(record, content) => (record.span(), decode(record.kind, content)),
                Found::Damage(span) => (span, None),
            };
            if flow.is_continue() {
                let kind = kind.unwrap_or(ItemKind::Damage);
                flow = visit(Item { path, span, kind });
            }
            Ok(())
        })?;
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

fn decode(kind: Kind, content: &[u8]) -> Option<ItemKind<'_>> {
    if kind == Kind::Message {
        let mut places = Vec::new();
        let message = MessageRecord::decode(content, &mut places)?;
        let places = places.into_iter().map(|place| {
            let (lane, sequence) = (place.lane, place.sequence);
            (place.queue, MessageId { lane, sequence })
        });
        return Some(ItemKind::Message {
            places: places.collect(),
            enqueued_ms: message.enqueued_ms,
            expires_ms: message.expires_ms,
            envelope: message.envelope,
            body: message.body,
        });
    }
    Some(match Control::decode(content)? {
        Control::Queue {
            id,
            metadata,
            lanes,
        } => ItemKind::Queue {
            id,
            messages: lanes.iter().map(|lane| lane.live.len()).sum(),
            metadata: metadata.into(),
        },
        Control::Removed {
            queue,
            lane,
            ranges,
            ..
        } => ItemKind::Removed {
            queue,
            lane,
            sequences: ranges.into(),
        },
        Control::Marked {
            queue, sequences, ..
        } => ItemKind::Marked {
            queue,
            messages: sequences.len(),
        },
        Control::Definition { id, bytes } => ItemKind::Definition {
            id,
            bytes: bytes.into(),
        },
        Control::Deleted { id } => ItemKind::Deleted { id },
        Control::Roster(roster) => ItemKind::Roster {
            members: roster.ids.len(),
        },
        Control::Stopped => ItemKind::Stopped,
    })
}
