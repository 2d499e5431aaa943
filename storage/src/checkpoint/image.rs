//! What an increment of the checkpoint holds.

use crate::index::Index;
use crate::index::file::IndexFile;
use crate::index::page::Page;
use crate::log::control::{self, LaneState, NUMBER_MAX, Roster};
use crate::log::files::Usage;
use crate::log::frame::Kind;
use crate::log::{Extent, Location};
use crate::queue::Queue;
use crate::queue::deadlines::{Deadlines, DeadlinesImage};
use crate::queue::lane::Lane;
use crate::sequence_set::SequenceSet;
use crate::whole_file::Draft;
use crate::{QueueId, varint};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The part of an increment that replaces the one before.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// Where replay starts. All of the log before it was synced before this was written.
    pub resume: Location,
    /// The salt of that segment, which ties the checkpoint to this log and no other.
    pub resume_salt: u32,
    pub roster: Roster,
    pub roster_anchor: Extent,
    pub next_index_number: u64,
    pub files: Vec<Usage>,
}

/// One queue or definition.
#[derive(Serialize, Deserialize)]
pub enum Image<'a> {
    Queue {
        metadata: Cow<'a, [u8]>,
        anchor: Extent,
        deleted: bool,
        lanes: Vec<LaneImage<'a>>,
    },
    Definition {
        bytes: Cow<'a, [u8]>,
        anchor: Extent,
    },
}

#[derive(Serialize, Deserialize)]
pub struct LaneImage<'a> {
    pub state: LaneState<'a>,
    pub unreleased: Cow<'a, SequenceSet>,
    pub files: Vec<IndexFile>,
    /// The page that is not yet in a file.
    pub open_page: Option<Cow<'a, Page>>,
    pub deadlines: Option<DeadlinesImage>,
    /// See [`Lane::oldest`].
    pub oldest: (u64, u64),
}

impl LaneImage<'_> {
    fn is_valid(&self, queue: QueueId) -> bool {
        let end = self.state.next_sequence;
        let spans = (self.files.iter().map(|file| &file.sequences))
            .chain(self.open_page.iter().map(|page| &page.sequences));
        let mut next = 0;
        let ordered = spans.into_iter().all(|span| {
            let follows = next <= span.start && span.start < span.end && span.end <= end;
            next = span.end;
            follows
        });
        ordered
            && self.state.is_valid()
            && self.unreleased.is_valid_below(end)
            && self.open_page.as_deref().is_none_or(Page::is_valid)
            && (self.files.iter()).all(|file| file.queue == queue && file.number < NUMBER_MAX)
    }
}

/// Rebuilds a queue from its image, unless the image makes no sense.
pub fn restore_queue(
    id: QueueId,
    metadata: &[u8],
    anchor: Extent,
    deleted: bool,
    lanes: Vec<LaneImage<'_>>,
) -> Option<Queue> {
    let mut queue = Queue::new(id, true, metadata.into());
    (queue.anchor, queue.deleted) = (anchor, deleted);
    for image in lanes {
        if !image.is_valid(id) {
            return None;
        }
        let at = queue.search_or_add(image.state.lane);
        let lane: &mut Lane = &mut queue.lanes[at];
        lane.next_sequence = image.state.next_sequence;
        lane.taken_below = image.state.taken_below;
        lane.body_bytes = image.state.body_bytes;
        lane.live = image.state.live.into_owned();
        lane.marks = image.state.marks.into_owned();
        lane.oldest = image.oldest;
        if let Some(deadlines) = image.deadlines {
            lane.deadlines = Some(Box::new(Deadlines::restore(deadlines, lane.next_sequence)?));
        }
        lane.unreleased = image.unreleased.into_owned();
        let tail = image.open_page.map(Cow::into_owned).into_iter().collect();
        lane.index = Index::new(image.files, tail);
    }
    Some(queue)
}

/// The id under which the summary is stored. No queue or definition has one this large.
pub const SUMMARY_ID: u64 = NUMBER_MAX;

/// An encoded increment: images and the summary, by id. An empty part means that its id is gone.
pub struct Increment {
    pub record: Draft,
    scratch: Vec<u8>,
}

impl Default for Increment {
    fn default() -> Self {
        Self {
            record: Draft::new(Kind::Increment),
            scratch: Vec::new(),
        }
    }
}

impl Increment {
    pub fn add(&mut self, id: u64, part: Option<&impl Serialize>) {
        self.scratch.clear();
        if let Some(part) = part {
            control::encode(part, &mut self.scratch);
        }
        let (mut prefix, mut length) = ([0; 2 * varint::BYTES_MAX], 0);
        varint::put(&mut prefix, &mut length, id);
        varint::put(&mut prefix, &mut length, self.scratch.len() as u64);
        self.record.buffer().extend_from_slice(&prefix[..length]);
        self.record.buffer().extend_from_slice(&self.scratch);
    }
}

pub fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let (id, length) = (varint::take(bytes)?, varint::take(bytes)?);
    Some((id, bytes.split_off(..usize::try_from(length).ok()?)?))
}
