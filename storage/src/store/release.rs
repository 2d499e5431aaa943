//! Releases the claims of messages that were removed by number alone: by a purge, by a deletion, or
//! in the replayed tail. It reads their entries one index file at a time, off the caller's thread.

use super::Store;
use crate::disk::Worker;
use crate::index::file::Unreadable;
use crate::index::page::Entry;
use crate::log::files::Claims;
use crate::queue::Chore;
use crate::sequence_set::SequenceSet;
use crate::{LaneId, QueueId};

#[derive(Default)]
pub struct Releases {
    running: bool,
    /// Queues whose index could not be read.
    awaiting_retry: Vec<QueueId>,
}

/// Claims by segment.
#[derive(Default)]
struct Sums(Vec<(u32, Claims)>);

impl Sums {
    fn add(&mut self, entry: Entry) {
        match self.0.last_mut() {
            Some((segment, sum)) if *segment == entry.location.segment => sum.add(entry.claim()),
            _ => self.0.push((entry.location.segment, entry.claim())),
        }
    }
}

impl Store {
    pub(super) fn release_claims(&mut self) {
        for _ in 0..self.step_queues_max {
            if !self.releases.running
                && let Some(id) = self.catalog.chores.pop(Chore::Release)
            {
                self.release_some(id);
            } else {
                return;
            }
        }
    }

    pub(super) fn has_claims_to_release(&self) -> bool {
        !self.releases.running && self.catalog.chores.has(Chore::Release)
    }

    fn release_some(&mut self, id: QueueId) {
        let Some(queue) = self.catalog.queues.get_mut(&id) else {
            return;
        };
        queue.start(Chore::Release);
        let next = (queue.lanes.iter()).find_map(|lane| Some((lane, lane.unreleased.first()?)));
        let Some((lane, first)) = next else {
            return;
        };
        let (at, mut sums) = ((id, lane.id), Sums::default());
        let Some(file) = lane.index.file_from(first).cloned() else {
            let sequences = lane.unreleased.clone();
            lane.index
                .tail_entries(&sequences)
                .for_each(|entry| sums.add(entry));
            return self.released(at, &sequences, sums);
        };
        let sequences = lane.unreleased.within(first..file.sequences.end);
        self.releases.running = true;
        self.spawn(
            Worker::Compaction,
            move |disk| {
                let outcome = file.visit(disk, &sequences, |entry| sums.add(entry));
                (file, sequences, sums, outcome)
            },
            move |store, (file, sequences, sums, outcome)| {
                store.releases.running = false;
                match outcome {
                    Ok(Ok(())) => return store.released(at, &sequences, sums),
                    Ok(Err(Unreadable)) => {
                        store.rebuild_index(at, &file);
                    }
                    Err(error) => tracing::warn!("{error}; trying again"),
                }
                store.releases.awaiting_retry.push(id);
            },
        );
    }

    fn released(&mut self, (id, lane): (QueueId, LaneId), sequences: &SequenceSet, sums: Sums) {
        let catalog = &mut self.catalog;
        for (segment, claims) in sums.0 {
            catalog.files.release(segment, lane.is_durable(), claims);
        }
        if let Some(queue) = catalog.queues.get_mut(&id) {
            if let Some(lane) = queue.lane_mut(lane) {
                lane.unreleased.remove_all(sequences);
            }
            catalog.chores.add(Chore::Release, queue);
            catalog.chores.add(Chore::Checkpoint, queue);
        }
    }

    pub(super) fn retry_releases(&mut self) {
        for id in self.releases.awaiting_retry.drain(..) {
            if let Some(queue) = self.catalog.queues.get_mut(&id) {
                self.catalog.chores.add(Chore::Release, queue);
            }
        }
    }

    pub(super) fn releases_are_settled(&self) -> bool {
        self.releases.awaiting_retry.is_empty()
    }
}
