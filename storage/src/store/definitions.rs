//! Makes, changes and deletes queues and definitions.

use super::{Store, log_removals_of};
use crate::catalog::visible;
use crate::log::Extent;
use crate::log::control::Control;
use crate::log::writer::Writer;
use crate::queue::lane::Lane;
use crate::queue::{Chore, Queue};
use crate::sequence_set::SequenceSet;
use crate::{DefinitionId, Depth, Paging, QueueId};
use std::borrow::Cow;

impl Store {
    /// Stores a few bytes of the caller's own, durably, such as an exchange or a user.
    pub fn define(&mut self, bytes: &[u8]) -> DefinitionId {
        let id = DefinitionId(self.catalog.roster.next_id);
        self.log_definition(id, bytes);
        id
    }

    /// Replaces a definition's bytes. The same bytes take no room, so a caller may state its
    /// definitions again at every start, on a full disk too.
    pub fn redefine(&mut self, id: DefinitionId, bytes: &[u8]) {
        if (self.catalog.definitions.get(&id)).is_some_and(|old| *old.bytes != *bytes) {
            self.log_definition(id, bytes);
        }
    }

    /// Deletes a definition.
    pub fn undefine(&mut self, id: DefinitionId) {
        if self.catalog.definitions.contains_key(&id) {
            self.log_deletion(id.0);
            self.catalog.delete(id.0);
        }
    }

    /// The definitions, in the order they were made.
    pub fn definitions(&self) -> impl Iterator<Item = (DefinitionId, &[u8])> {
        (self.catalog.definitions.iter()).map(|(&id, definition)| (id, &*definition.bytes))
    }

    /// Makes a queue. `metadata` is the caller's own, such as the queue's name and settings.
    pub fn create_queue(&mut self, durable: bool, metadata: &[u8]) -> QueueId {
        let id = QueueId(self.catalog.roster.next_id);
        self.catalog.roster.next_id += 1;
        let queue = Queue::new(id, durable, Box::default());
        self.catalog.queues.insert(id, Box::new(queue));
        if durable {
            self.catalog.enroll(id.0);
        }
        self.set_metadata(id, metadata);
        id
    }

    /// Replaces a queue's metadata.
    pub fn set_metadata(&mut self, id: QueueId, metadata: &[u8]) {
        if let Some(queue) = visible(&mut self.catalog.queues, id) {
            queue.metadata = metadata.into();
            self.restate_vital(id);
        }
    }

    /// The queues and their metadata, in no particular order. If damage has destroyed every copy of
    /// a queue's metadata, the queue keeps its messages and its metadata is empty.
    pub fn queues(&self) -> impl Iterator<Item = (QueueId, &[u8])> {
        let queues = self.catalog.queues.values().filter(|queue| !queue.deleted);
        queues.map(|queue| (queue.id, &*queue.metadata))
    }

    /// Removes the ready and the parked messages, and returns how many there were. This takes no longer for a long
    /// queue: their space is reclaimed in the background.
    pub fn purge(&mut self, id: QueueId) -> u64 {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return 0;
        };
        let was_empty = queue
            .durable_lanes()
            .all(|lane| lane.ready_count() == 0 && lane.marks.parked.is_empty());
        self.paging.cached_bytes -= queue.cached_bytes();
        let purged = queue.lanes.iter_mut().map(|lane| lane.purge()).sum();
        self.paging.cached_bytes += queue.cached_bytes();
        self.catalog.chores.add(Chore::Release, queue);
        if !was_empty {
            self.restate_vital(id);
        }
        purged
    }

    /// Deletes a queue and all of its messages, as quickly as a purge.
    pub fn delete_queue(&mut self, id: QueueId) {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return;
        };
        self.paging.cached_bytes -= queue.cached_bytes();
        if queue.durable {
            self.log_deletion(id.0);
        }
        self.catalog.delete(id.0);
    }

    /// How much a queue holds.
    pub fn depth(&self, id: QueueId) -> Depth {
        let mut depth = Depth::default();
        for lane in self.lanes_of(id) {
            depth.ready += lane.ready_count();
            depth.ready_body_bytes += lane.ready_body_bytes();
            depth.taken += lane.taken_count();
            depth.parked += lane.marks.parked.len();
            depth.taken_body_bytes += lane.taken_body_bytes();
        }
        depth
    }

    /// The memory taken by a queue's cached messages.
    pub fn cached_bytes(&self, id: QueueId) -> u64 {
        (self.catalog.queues.get(&id)).map_or(0, |queue| queue.cached_bytes())
    }

    /// Where a queue's ready messages are. This looks at each one that is in memory.
    pub fn paging(&self, id: QueueId) -> Paging {
        let mut paging = Paging::default();
        for lane in self.lanes_of(id) {
            lane.add_paging(&mut paging);
        }
        paging
    }

    pub(super) fn lanes_of(&self, id: QueueId) -> &[Lane] {
        (self.catalog.queues.get(&id)).map_or(&[], |queue| &queue.lanes)
    }

    fn log_definition(&mut self, id: DefinitionId, bytes: &[u8]) {
        let record = Control::Definition {
            id,
            bytes: Cow::Borrowed(bytes),
        };
        let anchor = append_twice(&mut self.writer, &record);
        self.checkpoints.tail_bytes += 2 * u64::from(anchor.record_bytes);
        self.catalog.set_definition(id, bytes, anchor);
    }

    fn log_deletion(&mut self, id: u64) {
        let extent = append_twice(&mut self.writer, &Control::Deleted { id });
        self.checkpoints.tail_bytes += 2 * u64::from(extent.record_bytes);
    }

    fn restate_vital(&mut self, id: QueueId) {
        self.restate(id, append_twice);
        if let Some(queue) = self
            .catalog
            .queues
            .get_mut(&id)
            .filter(|queue| queue.durable)
        {
            self.catalog.chores.add(Chore::Checkpoint, queue);
        }
    }

    /// Logs a durable queue as it stands, which makes all of its earlier control records dead.
    pub(super) fn restate(&mut self, id: QueueId, append: fn(&mut Writer, &Control<'_>) -> Extent) {
        let Some(queue) = visible(&mut self.catalog.queues, id).filter(|queue| queue.durable)
        else {
            return;
        };
        log_removals_of(queue, &mut self.writer);
        for lane in &mut queue.lanes {
            lane.live.shrink();
            lane.marks.change(SequenceSet::shrink);
        }
        let anchor = append(&mut self.writer, &queue.record());
        (queue.needs_restating, queue.has_new_takes) = (false, false);
        self.catalog.files.move_anchor(&mut queue.anchor, anchor);
        self.checkpoints.tail_bytes += u64::from(anchor.record_bytes);
    }

    /// Logs again what a rebuild found only in the checkpoint.
    pub(super) fn restate_unanchored(&mut self) {
        for id in self.catalog.unanchored().collect::<Vec<_>>() {
            match self.catalog.definitions.get(&DefinitionId(id)) {
                Some(found) => self.log_definition(DefinitionId(id), &found.bytes.clone()),
                None => self.restate_vital(QueueId(id)),
            }
        }
    }

    pub(super) fn restate_roster(&mut self) {
        let catalog = &mut self.catalog;
        catalog.roster.ids.shrink();
        let anchor = append_twice(
            &mut self.writer,
            &Control::Roster(Cow::Borrowed(&catalog.roster)),
        );
        catalog
            .files
            .move_anchor(&mut catalog.roster_anchor, anchor);
        catalog.roster_needs_restating = false;
    }
}

/// Until the next checkpoint, one changed byte in such a record would cost a whole queue or bring
/// one back. Replaying it twice does no harm.
fn append_twice(writer: &mut Writer, record: &Control<'_>) -> Extent {
    writer.append_control(record);
    writer.append_control(record)
}
