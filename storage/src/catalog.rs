//! Everything the store knows, apart from its I/O: queues, definitions and the use of each file.
//!
//! Recovery builds a catalog from the checkpoint and the log. The store then keeps it current.

use crate::index::flush::Flush;
use crate::log::Extent;
use crate::log::control::Roster;
use crate::log::files::FileTable;
use crate::queue::{Chore, Chores, Queue};
use crate::{DefinitionId, Options, QueueId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

pub struct Definition {
    pub bytes: Box<[u8]>,
    pub anchor: Extent,
}

pub struct Catalog {
    pub queues: FxHashMap<QueueId, Box<Queue>>,
    pub definitions: BTreeMap<DefinitionId, Definition>,
    pub roster: Roster,
    pub roster_anchor: Extent,
    /// Something has been deleted since the roster's anchor.
    pub roster_needs_restating: bool,
    pub files: FileTable,
    pub chores: Chores,
    /// The definitions that the next checkpoint must include, or say are gone.
    pub changed_definitions: BTreeSet<DefinitionId>,
    pub next_index_number: u64,
    pub page_entries_max: u32,
    pub file_pages_max: u32,
}

impl Catalog {
    pub fn new(files: FileTable, options: &Options) -> Self {
        Self {
            queues: FxHashMap::default(),
            definitions: BTreeMap::new(),
            roster: Roster::default(),
            roster_anchor: Extent::default(),
            roster_needs_restating: false,
            files,
            chores: Chores::default(),
            changed_definitions: BTreeSet::new(),
            next_index_number: 0,
            page_entries_max: options.index_page_entries_max,
            file_pages_max: options.index_file_pages_max,
        }
    }

    /// Records that the queue or definition `id` exists.
    pub fn enroll(&mut self, id: u64) {
        self.roster.next_id = self.roster.next_id.max(id + 1);
        self.roster.ids.insert(id);
    }

    pub fn set_definition(&mut self, id: DefinitionId, bytes: &[u8], anchor: Extent) {
        self.enroll(id.0);
        let definition = self.definitions.entry(id).or_insert_with(|| Definition {
            bytes: Box::default(),
            anchor: Extent::default(),
        });
        definition.bytes = bytes.into();
        self.files.move_anchor(&mut definition.anchor, anchor);
        self.changed_definitions.insert(id);
    }

    /// Deletes the queue or definition `id`.
    pub fn delete(&mut self, id: u64) {
        if self.roster.ids.contains(id) {
            self.roster.ids.remove(id);
            self.roster_needs_restating = true;
        }
        if let Some(mut definition) = self.definitions.remove(&DefinitionId(id)) {
            self.files
                .move_anchor(&mut definition.anchor, Extent::default());
            self.changed_definitions.insert(DefinitionId(id));
        }
        if let Some(queue) = self.queues.get_mut(&QueueId(id)) {
            queue.deleted = true;
            queue.metadata = Box::default();
            queue.lanes.iter_mut().for_each(|lane| lane.clear(queue.id));
            self.files.move_anchor(&mut queue.anchor, Extent::default());
            self.chores.add(Chore::Release, queue);
            self.chores.add(Chore::Checkpoint, queue);
        }
    }

    /// The durable queues and the definitions whose anchors have been lost.
    pub fn unanchored(&self) -> impl Iterator<Item = u64> {
        self.roster.ids.iter_from(0).filter(|&id| {
            let of_queue = self.queues.get(&QueueId(id)).map(|queue| queue.anchor);
            let of_definition = || Some(self.definitions.get(&DefinitionId(id))?.anchor);
            of_queue.or_else(of_definition) == Some(Extent::default())
        })
    }

    /// Makes the next checkpoint a whole one, for when there is none to add to.
    pub fn mark_all_changed(&mut self) {
        self.changed_definitions.extend(self.definitions.keys());
        for queue in self.queues.values_mut() {
            self.chores.add(Chore::Checkpoint, queue);
        }
    }

    /// Notes that the pages of `flushes` are in their files.
    pub fn apply_flushes(&mut self, flushes: &[Flush]) {
        for flush in flushes {
            let queue = self.queues.get_mut(&flush.queue);
            if let Some(lane) = queue.and_then(|queue| queue.lane_mut(flush.lane)) {
                flush.apply(&mut lane.index);
            }
        }
    }
}

/// A queue that callers can see. This borrows only the map, and leaves the catalog's other parts free.
#[inline]
pub fn visible(queues: &mut FxHashMap<QueueId, Box<Queue>>, id: QueueId) -> Option<&mut Queue> {
    let queue = queues.get_mut(&id)?;
    (!queue.deleted).then_some(&mut **queue)
}
