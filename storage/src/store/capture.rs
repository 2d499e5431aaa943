//! Captures what a checkpoint must hold, in steps that stay short however many queues have changed.
//!
//! A queue that changes after it was captured is listed again, and its later image replaces the
//! earlier. Each step takes more than were listed since the last, so the list runs out. At that
//! moment every image is current, and the end of that batch is the checkpoint's place in the log.

use super::Store;
use super::compaction::Round;
use crate::checkpoint::image::{Image, Increment, LaneImage, SUMMARY_ID, Summary};
use crate::checkpoint::journal::Journal;
use crate::index::file::IndexFile;
use crate::index::flush::Flush;
use crate::log::files::Pin;
use crate::log::writer::Writer;
use crate::queue::{Chore, Queue};
use crate::{DefinitionId, QueueId};
use std::borrow::Cow;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Capture {
    base: Option<Journal>,
    increment: Increment,
    flushes: BTreeMap<QueueId, Vec<Flush>>,
    dead_indexes: Vec<IndexFile>,
    /// How many queues and definitions the last step left.
    left: Option<usize>,
}

impl Capture {
    pub fn onto(base: Option<Journal>) -> Self {
        Self {
            base,
            ..Self::default()
        }
    }
}

/// What is to be written and removed once the log is synced up to the capture's end.
pub struct Plan {
    /// What the increment is added to. With none, it holds everything and replaces the file.
    pub base: Option<Journal>,
    pub increment: Increment,
    pub flushes: Vec<Flush>,
    pub dead_indexes: Vec<IndexFile>,
    pub dead_files: Vec<Pin>,
    pub round: Option<Round>,
}

impl Store {
    /// Returns whether nothing is left, in which case [`Store::end_capture`] must follow at once.
    pub(super) fn capture_step(&mut self, capture: &mut Capture) -> bool {
        self.log_removals();
        let catalog = &mut self.catalog;
        let listed = catalog.chores.count(Chore::Checkpoint) + catalog.changed_definitions.len();
        let arrived = capture.left.map_or(0, |left| listed.saturating_sub(left));
        let count = listed.min(self.step_queues_max + arrived);
        capture.left = Some(listed - count);

        let queues = catalog.chores.take_oldest(Chore::Checkpoint, count);
        for _ in queues.len()..count {
            if let Some(id) = self.catalog.changed_definitions.pop_first() {
                self.capture_definition(id, &mut capture.increment);
            }
        }
        for id in queues {
            self.capture_queue(id, capture);
        }
        count == listed
    }

    /// Ends the batch, and notes which files are dead or sparse as of then.
    pub(super) fn end_capture(&mut self, capture: Capture, may_compact: bool) -> Plan {
        if self.catalog.roster_needs_restating {
            self.restate_roster();
        }
        self.end_batch();
        let (resume, resume_salt) = self.writer.position();

        let (mut increment, mut dead_indexes) = (capture.increment, capture.dead_indexes);
        dead_indexes.extend(self.reindexing.take_replaced());
        let catalog = &mut self.catalog;
        catalog.files.extend_to(resume.segment);
        let dead_files = catalog.files.take_dead(resume.segment);
        let summary = Summary {
            resume,
            resume_salt,
            roster: catalog.roster.clone(),
            roster_anchor: catalog.roster_anchor,
            next_index_number: catalog.next_index_number,
            files: catalog.files.all().iter().map(|file| file.usage).collect(),
        };
        increment.add(SUMMARY_ID, Some(&summary));
        Plan {
            base: capture.base,
            increment,
            flushes: capture.flushes.into_values().flatten().collect(),
            dead_indexes,
            dead_files,
            round: may_compact
                .then(|| self.plan_compaction(resume.segment))
                .flatten(),
        }
    }

    fn capture_definition(&self, id: DefinitionId, increment: &mut Increment) {
        let image = (self.catalog.definitions.get(&id)).map(|definition| Image::Definition {
            bytes: Cow::Borrowed(&definition.bytes),
            anchor: definition.anchor,
        });
        increment.add(id.0, image.as_ref());
    }

    fn capture_queue(&mut self, id: QueueId, capture: &mut Capture) {
        if (self.catalog.queues.get(&id)).is_some_and(|queue| queue.needs_restating) {
            self.restate(id, Writer::append_control);
        }
        let catalog = &mut self.catalog;
        let Some(queue) = catalog.queues.get_mut(&id) else {
            return;
        };
        queue.start(Chore::Checkpoint);
        let mut flushes = Vec::new();
        for lane in &mut queue.lanes {
            let at = (id, lane.id);
            lane.note_oldest();
            lane.prune_deadlines();
            let (index, held) = lane.index_and_held();
            capture.dead_indexes.extend(index.take_dead_files(held));
            self.reindexing.consider(at, index, held);
            index.thin(held, catalog.page_entries_max);
            let next_number = &mut catalog.next_index_number;
            flushes.extend(Flush::plan(at, index, catalog.file_pages_max, next_number));
        }
        let is_gone = queue.deleted && queue.lanes.iter().all(|lane| lane.unreleased.is_empty());
        if queue.durable {
            let image = (!is_gone).then(|| image_of(queue, &flushes));
            capture.increment.add(id.0, image.as_ref());
        }
        if is_gone {
            catalog.queues.remove(&id);
        }
        if flushes.is_empty() {
            capture.flushes.remove(&id);
        } else {
            capture.flushes.insert(id, flushes);
        }
    }
}

/// A queue as it will be once `flushes` are written.
fn image_of<'a>(queue: &'a Queue, flushes: &[Flush]) -> Image<'a> {
    let lanes = queue.durable_lanes().map(|lane| {
        let mut files = lane.index.files.clone();
        for flush in flushes.iter().filter(|flush| flush.lane == lane.id) {
            flush.apply_to_files(&mut files);
        }
        LaneImage {
            state: lane.state(),
            unreleased: Cow::Borrowed(&lane.unreleased),
            deadlines: lane.deadlines.as_ref().map(|deadlines| deadlines.image()),
            oldest: lane.oldest,
            files,
            open_page: lane.index.tail.last().map(Cow::Borrowed),
        }
    });
    Image::Queue {
        metadata: Cow::Borrowed(&queue.metadata),
        anchor: queue.anchor,
        deleted: queue.deleted,
        lanes: lanes.collect(),
    }
}
