//! Serves a queue's messages in order of deadline, wherever in the queue they are.

use super::Store;
use super::consume::{head_of, want};
use super::load::LaneRef;
use crate::catalog::visible;
use crate::disk::{Disk, Worker};
use crate::error::Result;
use crate::index::Index;
use crate::index::file::IndexFile;
use crate::index::page::Entry;
use crate::queue::Chore;
use crate::queue::cache::{SLOT_BYTES, State};
use crate::queue::deadlines::{Key, LOOKAHEAD_MS, Scan};
use crate::queue::lane::{Lane, Want};
use crate::sequence_set::SequenceSet;
use crate::{Due, QueueId};

/// Messages due this soon are brought in with those that are due now.
const BATCH_AHEAD_MS: u64 = 20;

impl Store {
    /// Finds the ready message with the earliest `expires_ms`, if that is `now_ms` or before.
    ///
    /// The caller then removes it. With `with_body`, [`Store::read`] has it at once, and the bodies
    /// of the messages due after it are read in the same batch.
    pub fn due(&mut self, id: QueueId, now_ms: u64, with_body: bool) -> Due {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return Due::Never;
        };
        let (mut earliest, mut scan_ms): (Option<(Key, usize, bool)>, _) = (None, u64::MAX);
        for at in 0..queue.lanes.len() {
            let lane = &mut queue.lanes[at];
            let (near, has_ready) = (first_near(lane), lane.ready_count() > 0);
            let Some(deadlines) = lane.deadlines.as_mut().filter(|_| has_ready) else {
                continue;
            };
            let floor = deadlines.floor();
            let next = near
                .filter(|&key| key < floor)
                .map_or((floor, at, false), |key| (key, at, true));
            if next.0.0 != u64::MAX && earliest.is_none_or(|earliest| next.0.0 < earliest.0.0) {
                earliest = Some(next);
            }
            if deadlines.look_ahead(now_ms) {
                want::<()>(queue, at, Want::Deadlines, &mut self.catalog.chores);
            } else if floor.0.saturating_sub(LOOKAHEAD_MS) > now_ms {
                scan_ms = scan_ms.min(floor.0 - LOOKAHEAD_MS);
            }
        }
        let (sequence, at) = match earliest {
            None => return Due::Never,
            Some(((deadline_ms, _), ..)) if deadline_ms > now_ms => {
                return Due::At(deadline_ms.min(scan_ms));
            }
            Some((_, _, false)) => return Due::Loading,
            Some(((_, sequence), at, true)) => (sequence, at),
        };

        if queue.lanes[at].cache.find(sequence).is_none() {
            let ahead_bytes = self.paging.read_ahead_bytes(queue);
            let lane = &mut queue.lanes[at];
            let batch = batch(lane, now_ms, ahead_bytes, with_body);
            let batch = batch.into_iter().map(|entry| (entry, State::Ready));
            self.paging.track(lane, |lane| lane.cache.merge(batch));
            self.catalog.chores.add(Chore::Sweep, queue);
        }
        let lane = &queue.lanes[at];
        match lane.cache.find(sequence) {
            Some((_, slot)) if slot.payload.is_some() || !with_body => {
                Due::Now(head_of(lane, &slot.entry, self.catalog.roster.crashed_at))
            }
            _ => {
                want::<()>(queue, at, Want::Due(now_ms), &mut self.catalog.chores);
                Due::Loading
            }
        }
    }

    /// Scans the block with the lowest floor.
    pub(super) fn scan_deadlines(&mut self, at: LaneRef) {
        let Some(job) = self.lane_mut(at).and_then(ScanJob::start) else {
            return self.end_load(at, None);
        };
        self.spawn(
            Worker::Reads,
            move |disk| (job.scan.clone(), job.run(disk)),
            move |store, (scan, outcome)| {
                let selected = store.index_read(at, outcome);
                let is_done = selected.is_some();
                if let Some(deadlines) = store.lane_mut(at).and_then(|lane| lane.deadlines.as_mut())
                {
                    deadlines.end_scan(&scan, selected);
                }
                if is_done {
                    store.end_load(at, None);
                }
            },
        );
    }
}

/// The earliest deadline in memory, once those that no longer count are dropped.
fn first_near(lane: &mut Lane) -> Option<Key> {
    loop {
        let (&key, entry) = lane.deadlines.as_ref()?.near.first_key_value()?;
        let is_ready = lane.ready().contains(key.1);
        if is_ready && (entry.is_logged() || lane.cache.find(key.1).is_some()) {
            return Some(key);
        }
        let deadlines = lane.deadlines.as_mut()?;
        deadlines.near.pop_first();
        if is_ready {
            // It has been paged out since, and only the index knows where to.
            deadlines.note_unknown(key.1);
        }
    }
}

/// The logged messages that are due next, up to `ahead_bytes`, in order of sequence.
pub(super) fn batch(lane: &Lane, now_ms: u64, ahead_bytes: u64, with_body: bool) -> Vec<Entry> {
    let end = (now_ms.saturating_add(BATCH_AHEAD_MS), u64::MAX);
    let near = lane
        .deadlines
        .iter()
        .flat_map(|deadlines| deadlines.near.range(..end));
    let mut walked_bytes = 0;
    let mut entries: Vec<_> = near
        .filter(|(key, _)| lane.ready().contains(key.1))
        .map(|(key, &entry)| lane.cache.find(key.1).map_or(entry, |(_, slot)| slot.entry))
        .take_while(|entry| {
            let within = walked_bytes < ahead_bytes;
            walked_bytes += SLOT_BYTES
                + if with_body {
                    entry.record_bytes.into()
                } else {
                    0
                };
            within
        })
        .filter(Entry::is_logged)
        .collect();
    entries.sort_unstable_by_key(|entry| entry.sequence);
    entries
}

/// Everything that a worker needs to list one block's ready messages.
struct ScanJob {
    scan: Scan,
    ready: SequenceSet,
    index: Index,
    /// Transient messages that are in no index.
    unlogged: Vec<Entry>,
}

impl ScanJob {
    fn start(lane: &mut Lane) -> Option<Self> {
        let scan = lane.deadlines.as_mut()?.start_scan()?;
        let block = scan.sequences.clone();
        let unlogged = lane.cache.position_from(block.start.max(lane.paged_below));
        let unlogged = lane
            .cache
            .slots()
            .range(unlogged..)
            .take_while(|slot| slot.entry.sequence < block.end);
        Some(Self {
            unlogged: unlogged
                .filter(|slot| slot.state == State::Ready)
                .map(|slot| slot.entry)
                .collect(),
            ready: lane.ready().within(block.clone()),
            index: lane.index.part(block),
            scan,
        })
    }

    fn run(self, disk: &dyn Disk) -> Result<Result<(Vec<Entry>, Key), IndexFile>> {
        let mut entries = self.unlogged;
        for file in &self.index.files {
            let wanted = self.ready.within(file.sequences.clone());
            if file
                .visit(disk, &wanted, |entry| entries.push(entry))?
                .is_err()
            {
                return Ok(Err(file.clone()));
            }
        }
        entries.extend(self.index.tail_entries(&self.ready));
        let floor = self.scan.select(&mut entries);
        Ok(Ok((entries, floor)))
    }
}
