//! Applies the log's records to a catalog: the tail after a checkpoint, or all of them.

use super::restore::Unusable;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::index::page::Entry;
use crate::log::control::{Control, LaneState, NUMBER_MAX, Roster};
use crate::log::frame::Kind;
use crate::log::reader::{Found, Reader, Record};
use crate::log::record::{MessageRecord, Place};
use crate::log::{Extent, Location};
use crate::queue::{Chore, Queue};
use crate::sequence_set::SequenceSet;
use crate::{LaneId, QueueId};
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Replay {
    pub catalog: Catalog,
    /// The last record was [`Control::Stopped`].
    pub stopped: bool,
    places: Vec<Place>,
    /// The messages that other records say are live, and whose own records were not found.
    missing: BTreeMap<(QueueId, LaneId), SequenceSet>,
    /// A checkpoint that a rebuild consults when it gets that far.
    witness: Option<(Location, Box<Catalog>)>,
}

impl Replay {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog,
            stopped: false,
            places: Vec::new(),
            missing: BTreeMap::new(),
            witness: None,
        }
    }

    /// A replay of the whole log into an empty catalog.
    pub fn rebuilding(catalog: Catalog, checkpoint: Unusable) -> Self {
        Self {
            witness: (checkpoint.witness).map(|witness| (checkpoint.resume, witness)),
            ..Self::new(catalog)
        }
    }

    /// Ends the replay, and returns how many messages each queue has lost.
    pub fn take_losses(&mut self) -> BTreeMap<QueueId, u64> {
        let mut losses = BTreeMap::new();
        for ((id, _), missing) in std::mem::take(&mut self.missing) {
            if let Some(queue) = touch(&mut self.catalog, id).filter(|_| !missing.is_empty()) {
                queue.needs_restating = true;
                *losses.entry(id).or_default() += missing.len();
            }
        }
        losses
    }

    /// Applies the records in `offsets`, and returns the damaged stretches.
    pub fn apply_file(
        &mut self,
        reader: &mut Reader,
        offsets: Range<u32>,
    ) -> Result<Vec<Range<u32>>> {
        let segment = reader.name().first_segment;
        let Some((at, witness)) = self.witness.take_if(|(at, _)| at.segment == segment) else {
            return self.apply_records(reader, offsets);
        };
        let mut damaged = self.apply_records(reader, offsets.start..at.offset_bytes)?;
        self.apply_witness(&witness);
        damaged.extend(self.apply_records(reader, at.offset_bytes..offsets.end)?);
        Ok(damaged)
    }

    /// The checkpoint says what the anchors before it do, and so stands in for those that are lost.
    /// These are left with no anchor, which has the store log them again.
    fn apply_witness(&mut self, witness: &Catalog) {
        let kept = |found: Option<Extent>, anchor| found.filter(|&found| found == anchor);
        for id in witness.roster.ids.iter_from(0) {
            if let Some(queue) = witness.queues.get(&QueueId(id)) {
                let found = self.catalog.queues.get(&queue.id).map(|it| it.anchor);
                self.apply_control(
                    kept(found, queue.anchor).unwrap_or_default(),
                    queue.record(),
                );
            }
        }
        for (&id, definition) in &witness.definitions {
            let found = self.catalog.definitions.get(&id).map(|it| it.anchor);
            let anchor = kept(found, definition.anchor).unwrap_or_default();
            self.catalog.set_definition(id, &definition.bytes, anchor);
        }
        let anchor = self.catalog.roster_anchor;
        apply_roster(&mut self.catalog, &witness.roster, anchor);
    }

    fn apply_records(
        &mut self,
        reader: &mut Reader,
        offsets: Range<u32>,
    ) -> Result<Vec<Range<u32>>> {
        let mut damaged = Vec::new();
        reader.scan(offsets, |found| {
            damaged.extend(match found {
                Found::Record(record, content) => {
                    self.apply(record, content).is_none().then(|| record.span())
                }
                Found::Damage(range) => Some(range),
            });
            Ok(())
        })?;
        Ok(damaged)
    }

    /// Applies a record. `None` means that it makes no sense, although its checksum is right.
    #[inline]
    fn apply(&mut self, record: Record, content: &[u8]) -> Option<()> {
        self.stopped = false;
        match record.kind {
            Kind::Message => self.apply_message(record.extent, content),
            _ => Control::decode(content).map(|control| self.apply_control(record.extent, control)),
        }
    }

    fn apply_message(&mut self, extent: Extent, content: &[u8]) -> Option<()> {
        let message = MessageRecord::decode(content, &mut self.places)?;
        if (self.places.iter()).any(|place| place.queue.0.max(place.sequence) >= NUMBER_MAX - 1) {
            return None;
        }
        let (holders, mut held) = (self.places.len() as u32, 0);
        let page_entries_max = self.catalog.page_entries_max;
        for place in self.places.iter().filter(|place| place.lane.is_durable()) {
            let Some(queue) = touch(&mut self.catalog, place.queue) else {
                continue;
            };
            let at = queue.search_or_add(place.lane);
            let lane = &mut queue.lanes[at];
            if place.sequence > lane.next_sequence {
                let missing = self.missing.entry((place.queue, place.lane)).or_default();
                missing.insert_range(lane.next_sequence..place.sequence);
            }
            if place.sequence >= lane.next_sequence {
                let entry = Entry::new(place, &message, extent, holders);
                lane.next_sequence = place.sequence + 1;
                lane.note_new(&entry, lane.live.is_empty(), page_entries_max);
                lane.note_logged(&entry, page_entries_max);
                held += 1;
            }
        }
        self.catalog.files.claim(extent, holders, held, 0);
        Some(())
    }

    fn apply_control(&mut self, extent: Extent, control: Control<'_>) {
        let catalog = &mut self.catalog;
        match control {
            Control::Queue {
                id,
                metadata,
                lanes,
            } => {
                let Some(queue) = touch(catalog, id) else {
                    return;
                };
                queue.metadata = metadata.into();
                queue.needs_restating = false;
                for state in &lanes {
                    match restate(queue, state) {
                        missing if missing.is_empty() => self.missing.remove(&(id, state.lane)),
                        missing => self.missing.insert((id, state.lane), missing),
                    };
                }
                let mut anchor = std::mem::replace(&mut queue.anchor, extent);
                catalog.files.move_anchor(&mut anchor, extent);
            }
            Control::Removed {
                queue,
                lane,
                ranges,
                body_bytes,
            } => {
                if let Some(missing) = self.missing.get_mut(&(queue, lane)) {
                    (ranges.iter()).for_each(|range| missing.remove_range(range.clone()));
                }
                if let Some(queue) = touch(catalog, queue) {
                    remove(queue, lane, &ranges, body_bytes);
                }
            }
            Control::Marked {
                queue,
                lane,
                sequences,
                marks,
            } => {
                if let Some(queue) = touch(catalog, queue) {
                    queue.needs_restating = true;
                    if let Some(lane) = queue.lane_mut(lane) {
                        lane.marks.assign(&sequences.common(&lane.live), &marks);
                    }
                }
            }
            Control::Definition { id, bytes } => catalog.set_definition(id, &bytes, extent),
            Control::Deleted { id } => {
                catalog.enroll(id);
                catalog.delete(id);
            }
            Control::Roster(roster) => {
                apply_roster(catalog, &roster, extent);
                catalog.roster_needs_restating = false;
            }
            Control::Stopped => self.stopped = true,
        }
    }
}

/// The queue that a record is for. In a rebuild its anchor may come after its messages, so any
/// record makes the queue, and a later one fills it in or deletes it.
#[inline]
fn touch(catalog: &mut Catalog, id: QueueId) -> Option<&mut Queue> {
    if !catalog.queues.contains_key(&id) {
        catalog.enroll(id.0);
    }
    let new = || Box::new(Queue::new(id, true, Box::default()));
    let queue = catalog.queues.entry(id).or_insert_with(new);
    catalog.chores.add(Chore::Checkpoint, queue);
    (!queue.deleted).then_some(&mut **queue)
}

/// Returns the messages that `state` has and the lane lacks.
fn restate(queue: &mut Queue, state: &LaneState<'_>) -> SequenceSet {
    let at = queue.search_or_add(state.lane);
    let lane = &mut queue.lanes[at];
    lane.retire(&lane.live.without(&state.live));
    lane.next_sequence = lane.next_sequence.max(state.next_sequence);
    lane.taken_below = lane.taken_below.max(state.taken_below);
    lane.body_bytes = state.body_bytes;
    lane.marks = state.marks.clone().into_owned();
    state.live.without(&lane.live)
}

fn remove(queue: &mut Queue, lane: LaneId, ranges: &[Range<u64>], body_bytes: u64) {
    queue.needs_restating = true;
    let at = queue.search_or_add(lane);
    let lane = &mut queue.lanes[at];
    for range in ranges {
        lane.unreleased.insert_all(&lane.live.within(range.clone()));
        lane.live.remove_range(range.clone());
        // A removal can outlive its message. That number must not be given to another.
        lane.next_sequence = lane.next_sequence.max(range.end);
    }
    lane.body_bytes = body_bytes;
}

fn apply_roster(catalog: &mut Catalog, roster: &Roster, extent: Extent) {
    let gone: SequenceSet = (catalog.roster.ids.within(0..roster.next_id)).without(&roster.ids);
    gone.iter_from(0).for_each(|id| catalog.delete(id));
    catalog.roster.next_id = catalog.roster.next_id.max(roster.next_id);
    catalog.roster.crashed_at = roster.crashed_at;
    catalog
        .files
        .move_anchor(&mut catalog.roster_anchor, extent);
}
