//! Brings paged messages back, in two steps: entries from the index, then payloads from the log.

use super::Store;
use super::consume::want;
use crate::catalog::visible;
use crate::disk::Worker;
use crate::error::Result;
use crate::index::file::{IndexFile, Unreadable};
use crate::index::page::Entry;
use crate::log::Extent;
use crate::log::fetch::{Fetched, Request};
use crate::log::record::MessageRecord;
use crate::queue::Chore;
use crate::queue::arena::Arena;
use crate::queue::cache::{SLOT_BYTES, State};
use crate::queue::lane::{Lane, Load, Want};
use crate::sequence_set::SequenceSet;
use crate::{Event, LaneId, MessageId, QueueId};
use bytes::Bytes;

const ENTRIES_MIN: u64 = 32;
const ENTRIES_MAX: u64 = 8192;

pub(super) type LaneRef = (QueueId, LaneId);

/// The lanes whose reads cannot start yet.
#[derive(Default)]
pub struct Loads {
    /// Their records are still on the way to the device.
    awaiting_log: Vec<LaneRef>,
    /// Their read failed, or their index is being rebuilt.
    awaiting_retry: Vec<LaneRef>,
}

/// The next step towards what a lane wants.
enum Step {
    Done,
    Scan,
    Entries(SequenceSet),
    Payloads(Vec<Entry>),
}

impl Step {
    fn payloads(entries: Vec<Entry>) -> Self {
        if entries.is_empty() {
            Self::Done
        } else {
            Self::Payloads(entries)
        }
    }
}

impl Store {
    pub(super) fn start_loads(&mut self) {
        while let Some(id) = self.catalog.chores.pop(Chore::Load) {
            let Some(queue) = visible(&mut self.catalog.queues, id) else {
                continue;
            };
            queue.start(Chore::Load);
            let ahead_bytes = self.paging.read_ahead_bytes(queue);
            let mut steps = Vec::new();
            for lane in &mut queue.lanes {
                if let Load::Wanted(wanted) = lane.load {
                    lane.load = Load::Busy;
                    steps.push((lane.id, wanted, plan(lane, wanted, ahead_bytes)));
                }
            }
            for (lane, wanted, step) in steps {
                match step {
                    Step::Done => self.end_load((id, lane), None),
                    Step::Scan => self.scan_deadlines((id, lane)),
                    Step::Entries(sequences) => self.load_entries((id, lane), wanted, sequences),
                    Step::Payloads(entries) => self.load_payloads((id, lane), wanted, entries),
                }
            }
        }
    }

    pub(super) fn lane_mut(&mut self, (queue, lane): LaneRef) -> Option<&mut Lane> {
        visible(&mut self.catalog.queues, queue)?.lane_mut(lane)
    }

    /// Frees the lane for its next read, which is `next` if there is more to do.
    pub(super) fn end_load(&mut self, (id, lane): LaneRef, next: Option<Want>) {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return;
        };
        let Ok(at) = queue.search(lane) else {
            return;
        };
        queue.lanes[at].load = Load::Idle;
        queue.freshly_loaded.get_or_insert(0);
        self.catalog.chores.add(Chore::Sweep, queue);
        if let Some(next) = next {
            want::<()>(queue, at, next, &mut self.catalog.chores);
        } else {
            self.events.push_back(Event::Readable(id));
        }
    }

    fn load_entries(&mut self, at: LaneRef, wanted: Want, sequences: SequenceSet) {
        let (Some(lane), Some(first)) = (self.lane_mut(at), sequences.first()) else {
            return;
        };
        let Some(file) = lane.index.file_from(first).cloned() else {
            let entries = lane.index.tail_entries(&sequences).collect();
            return self.add_entries(at, wanted, &sequences, entries);
        };
        let sequences = sequences.within(first..file.sequences.end);
        self.spawn(
            Worker::Reads,
            move |disk| {
                let mut entries = Vec::with_capacity(sequences.len() as usize);
                let outcome = file.visit(disk, &sequences, |entry| entries.push(entry));
                (
                    sequences,
                    outcome.map(|read| read.map(|()| entries).map_err(|Unreadable| file)),
                )
            },
            move |store, (sequences, outcome)| {
                if let Some(entries) = store.index_read(at, outcome) {
                    store.add_entries(at, wanted, &sequences, entries);
                }
            },
        );
    }

    /// What was read from an index. If a file was unreadable, this sees to the retry.
    pub(super) fn index_read<T>(
        &mut self,
        at: LaneRef,
        outcome: Result<Result<T, IndexFile>>,
    ) -> Option<T> {
        match outcome {
            Ok(Ok(read)) => return Some(read),
            Ok(Err(file)) if self.rebuild_index(at, &file) => self.loads.awaiting_retry.push(at),
            Ok(Err(_)) => self.end_load(at, None),
            Err(error) => self.retry_later(at, &error),
        }
        None
    }

    fn retry_later(&mut self, at: LaneRef, error: &crate::StoreError) {
        // The fault may pass, so the messages are kept, and the queue waits for them.
        tracing::warn!("{error}; trying again");
        self.loads.awaiting_retry.push(at);
    }

    /// `entries` are what the index has for `sequences`.
    fn add_entries(
        &mut self,
        at: LaneRef,
        wanted: Want,
        sequences: &SequenceSet,
        entries: Vec<Entry>,
    ) {
        let Some(queue) = visible(&mut self.catalog.queues, at.0) else {
            return;
        };
        let Some(lane) = queue.lane_mut(at.1) else {
            return;
        };
        let any_lost = entries.len() as u64 != sequences.len();
        if any_lost {
            // A rebuild of the index could not find these, and has reported the damage.
            let found = entries.iter().map(|entry| entry.sequence).collect();
            sequences
                .without(&found)
                .iter_from(0)
                .for_each(|sequence| lane.remove_lost(sequence));
        }
        let slots: Vec<_> = (entries.into_iter())
            .filter_map(|entry| match lane.ready().contains(entry.sequence) {
                true => Some((entry, State::Ready)),
                false => lane
                    .spilled
                    .remove(entry.sequence)
                    .map(|_| (entry, State::Taken)),
            })
            .collect();
        self.paging
            .track(lane, |lane| lane.cache.merge(slots.into_iter()));
        lane.note_oldest();
        if any_lost {
            self.catalog.chores.add_removal(queue);
        }
        self.end_load(at, (!matches!(wanted, Want::Entries(_))).then_some(wanted));
        if wanted == Want::Ahead {
            self.events.push_back(Event::Readable(at.0));
        }
    }

    fn load_payloads(&mut self, at: LaneRef, wanted: Want, entries: Vec<Entry>) {
        let written = self.writer.written();
        let mut request = Request {
            queue: at.0,
            lane: at.1,
            written,
            direct_bytes_min: self.segment_bytes / 64,
            files: Vec::new(),
        };
        let mut fetched = Fetched::default();
        let readable = &entries[..entries.partition_point(|entry| entry.location < written)];
        for run in readable.chunk_by(|one, next| one.location.segment == next.location.segment) {
            match (
                self.catalog.files.find(run[0].location.segment),
                request.files.last_mut(),
            ) {
                (Some(file), Some(last)) if last.0 == file.pin => last.1.extend_from_slice(run),
                (Some(file), _) => request.files.push((file.pin.clone(), run.to_vec())),
                (None, _) => fetched
                    .payloads
                    .extend(run.iter().map(|entry| (entry.sequence, None))),
            }
        }
        if readable.is_empty() {
            fetched.payloads.extend(self.unstarted_payloads(&entries));
        }
        if readable.is_empty() && fetched.payloads.is_empty() && wanted != Want::Ahead {
            self.loads.awaiting_log.push(at);
        } else if request.files.is_empty() || !fetched.payloads.is_empty() {
            self.add_payloads(at, fetched);
        } else {
            self.spawn(
                Worker::Reads,
                move |disk| request.run(disk),
                move |store, outcome| match outcome {
                    Ok(fetched) => store.add_payloads(at, fetched),
                    Err(error) => store.retry_later(at, &error),
                },
            );
        }
    }

    /// The first of `entries` that the writer still holds. On a full disk it may do so for long.
    fn unstarted_payloads(&self, entries: &[Entry]) -> impl Iterator<Item = (u64, Option<Bytes>)> {
        let (mut arena, mut places) = (Arena::default(), Vec::new());
        entries.iter().map_while(move |entry| {
            let content = self.writer.unstarted_content(Extent {
                location: entry.location,
                record_bytes: entry.record_bytes,
            })?;
            let message = MessageRecord::decode(content, &mut places)?;
            Some((
                entry.sequence,
                Some(arena.copy(message.envelope, message.body)),
            ))
        })
    }

    fn add_payloads(&mut self, at: LaneRef, fetched: Fetched) {
        let mut lost = Vec::new();
        if let Some(queue) = visible(&mut self.catalog.queues, at.0)
            && let Ok(lane_at) = queue.search(at.1)
        {
            let payloads = fetched.payloads.iter().flat_map(|one| &one.1);
            let largest_bytes = payloads.map(|payload| payload.len() as u64).max();
            queue.freshly_loaded = queue.freshly_loaded.max(largest_bytes);
            self.paging.track(&mut queue.lanes[lane_at], |lane| {
                for (sequence, payload) in fetched.payloads {
                    match (lane.cache.find(sequence), payload) {
                        (Some((at, _)), Some(payload)) => {
                            lane.cache.update(at, |slot| slot.payload = Some(payload));
                        }
                        (Some(_), None) => lost.push(sequence),
                        (None, _) => {}
                    }
                }
            });
        }
        for sequence in lost {
            self.remove(
                at.0,
                MessageId {
                    lane: at.1,
                    sequence,
                },
            );
        }
        self.note_damage(fetched.damage);
        self.end_load(at, None);
    }

    pub(super) fn wake_log_readers(&mut self) {
        while let Some(at) = self.loads.awaiting_log.pop() {
            self.end_load(at, None);
        }
    }

    pub(super) fn retry_loads(&mut self) {
        while let Some(at) = self.loads.awaiting_retry.pop() {
            self.end_load(at, None);
        }
    }
}

/// Walks `ahead_bytes` of the wanted messages, and finds the first thing missing.
fn plan(lane: &mut Lane, wanted: Want, ahead_bytes: u64) -> Step {
    let from = match wanted {
        Want::Taken(from) => return plan_taken(lane, from, ahead_bytes),
        Want::Due(now_ms) => return plan_due(lane, now_ms, ahead_bytes),
        Want::Deadlines => return Step::Scan,
        Want::Ready(from) | Want::Entries(from) => from,
        Want::Ahead => 0,
    };
    let (mut payloads, mut walked_bytes, mut unknown) = (Vec::new(), 0, None);
    let (mut quarter, mut last) = (None, 0);
    for sequence in lane.ready().iter_from(from) {
        let Some((_, slot)) = lane.cache.find(sequence) else {
            unknown = Some(sequence);
            break;
        };
        if matches!(wanted, Want::Entries(_)) {
            return Step::Done;
        }
        if slot.payload.is_none() {
            payloads.push(slot.entry);
        }
        walked_bytes += u64::from(slot.entry.record_bytes) + SLOT_BYTES;
        last = sequence;
        if 4 * walked_bytes >= ahead_bytes {
            quarter.get_or_insert(sequence);
        }
        if walked_bytes >= ahead_bytes {
            break;
        }
    }
    if from == 0 {
        // Once a quarter of this has been taken, it is time for more: that may take two reads.
        lane.read_ahead_at = match (unknown, quarter) {
            (Some(_), _) => 0,
            (None, Some(quarter)) => quarter.min(last),
            (None, None) => last,
        };
    }
    match unknown {
        _ if !payloads.is_empty() => Step::Payloads(payloads),
        None => Step::Done,
        Some(first) => {
            let sequences = lane
                .ready()
                .iter_from(first)
                .take(entries_per_read(ahead_bytes));
            Step::Entries(
                sequences
                    .take_while(|&one| one < lane.paged_below)
                    .collect(),
            )
        }
    }
}

fn entries_per_read(ahead_bytes: u64) -> usize {
    (ahead_bytes / (2 * SLOT_BYTES)).clamp(ENTRIES_MIN, ENTRIES_MAX) as usize
}

fn plan_due(lane: &Lane, now_ms: u64, ahead_bytes: u64) -> Step {
    let mut entries = super::due::batch(lane, now_ms, ahead_bytes, true);
    entries.retain(|entry| {
        lane.cache
            .find(entry.sequence)
            .is_some_and(|(_, slot)| slot.payload.is_none())
    });
    Step::payloads(entries)
}

fn plan_taken(lane: &Lane, from: u64, ahead_bytes: u64) -> Step {
    if lane.spilled.contains(from) {
        return Step::Entries(
            lane.spilled
                .iter_from(from)
                .take(entries_per_read(ahead_bytes))
                .collect(),
        );
    }
    let mut walked_bytes = 0;
    let slots = lane.cache.slots().range(lane.cache.position_from(from)..);
    let payloads: Vec<_> = slots
        .take_while(|slot| {
            let within = walked_bytes < ahead_bytes;
            walked_bytes += u64::from(slot.entry.record_bytes) + SLOT_BYTES;
            within
        })
        .filter(|slot| slot.state == State::Taken && slot.payload.is_none())
        .map(|slot| slot.entry)
        .collect();
    Step::payloads(payloads)
}
