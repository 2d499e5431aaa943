//! The invariants about counters, files and space.

use super::coverage::Reached;
use super::harness::Harness;
use super::model::Image;
use super::operation::{Afterwards, Size, Stop};
use crate::disk::{Crash, Folder};
use crate::header::HEADER_BYTES;
use crate::log::name::{FileName, parse_spare};
use crate::{Depth, QueueId};
use std::collections::BTreeMap;

/// What the log may take beyond twice the live bytes: the tail since the checkpoint, segments held
/// ready and compaction's reserve. Spares are bounded by their number.
const ALLOWANCE_SEGMENTS: u64 = 10;
/// The segment being written and those held ready, spares, the reserve and the list of gaps.
const UNCOUNTED_FILES_MAX: u64 = 11;
/// The most that a record adds to its payload, for each queue that it names.
const RECORD_OVERHEAD_BYTES: u64 = 64;

impl Harness {
    /// The definitions and queues that the store shows, without their messages.
    pub fn visible_catalog(&mut self) -> Image {
        let store = self.store();
        let definitions =
            Vec::from_iter(store.definitions().map(|(id, bytes)| (id, bytes.to_vec())));
        assert!(definitions.is_sorted(), "definitions are out of order");
        Image {
            definitions: definitions.into_iter().collect(),
            metadata: store
                .queues()
                .map(|(id, bytes)| (id, bytes.to_vec()))
                .collect(),
            messages: BTreeMap::new(),
        }
    }

    pub fn check_catalog(&mut self) {
        let seen = self.visible_catalog();
        assert!(
            seen.definitions == self.model.definitions,
            "the definitions are wrong"
        );
        let queues = self.model.queues.iter();
        let expected = queues.map(|(id, queue)| (id, &queue.metadata));
        assert!(
            seen.metadata.iter().eq(expected),
            "the queues or their metadata are wrong"
        );
        for queue in seen.metadata.into_keys() {
            self.check_queue(queue);
        }
    }

    /// A damaged message is counted until the store comes across it.
    pub fn depths_agree(&self, found: Depth, expected: Depth) -> bool {
        let Some(lost) = self.lost_serial().map(|serial| &self.sent[&serial]) else {
            return found == expected;
        };
        let is_within =
            |found: u64, expected: u64, slack| (expected..=expected + slack).contains(&found);
        is_within(
            found.ready + found.parked,
            expected.ready + expected.parked,
            1,
        ) && is_within(found.parked, expected.parked, 1)
            && is_within(
                found.ready_body_bytes,
                expected.ready_body_bytes,
                lost.body_bytes.into(),
            )
            && (found.taken, found.taken_body_bytes) == (expected.taken, expected.taken_body_bytes)
    }

    pub fn check_queue(&mut self, queue: QueueId) {
        let (found, expected) = (self.store().depth(queue), self.model.queue(queue).depth());
        let agrees = self.depths_agree(found, expected);
        assert!(
            agrees,
            "queue {queue} counts {found:?} and should count {expected:?}"
        );

        let paging = self.store().paging(queue);
        let states = [
            (Reached::Alpha, paging.alpha),
            (Reached::Beta, paging.beta),
            (Reached::Gamma, paging.gamma),
            (Reached::Delta, paging.delta),
        ];
        let total: u64 = states.iter().map(|state| state.1).sum();
        assert_eq!(total, found.ready, "queue {queue} miscounts {paging:?}");
        for (state, messages) in states {
            self.coverage.count(state, messages > 0);
        }

        if found == expected {
            let turns = self.model.queue(queue).ready.keys();
            let mut priorities = Vec::from_iter(turns.map(|turn| turn.priority.0));
            priorities.dedup();
            let is_right = self.store().priorities(queue).eq(priorities);
            assert!(is_right, "queue {queue} lists the wrong priorities");
        }
    }

    /// Adds up the counters of a store that is about to stop.
    pub fn count_statistics(&mut self) {
        let statistics = self.store().statistics();
        for (reached, times) in [
            (Reached::Checkpoint, statistics.checkpoints),
            (Reached::Compaction, statistics.compactions),
            (Reached::Recycled, statistics.recycled_segments),
            (Reached::Rebuild, statistics.rebuilds),
        ] {
            self.coverage.count(reached, times);
        }
        // Space is reclaimed even if a checkpoint fails, which can leave the last one behind the log.
        let counts = self.disk.counts();
        let errors = counts.io_errors + counts.space_errors;
        let had_errors = std::mem::replace(&mut self.errors_before, errors) < errors;
        // A rebuild would hide an index or a checkpoint that was never synced.
        self.may_rebuild |= counts.spoiled_blocks > 0;
        let may_rebuild =
            self.may_rebuild || !self.has_checkpoint || had_errors || self.disk.is_halted();
        assert!(
            may_rebuild || statistics.rebuilds == 0,
            "sound indexes were rebuilt"
        );

        self.has_checkpoint = (self.has_checkpoint || statistics.checkpoints > 0) && !had_errors;
    }

    /// What must hold once the faults have stopped and the engine has caught up.
    pub fn check_settled(&mut self) {
        self.check_catalog();
        assert!(
            !self.model.awaits_tickets(),
            "a ticket never became durable"
        );
        assert!(
            self.loading.is_empty(),
            "{:?} never became readable",
            self.loading
        );
        let (has_credit, alarms) = (self.store().has_credit(), self.store().alarms());
        assert!(!alarms.memory, "the memory alarm does not clear");
        assert!(
            self.backup.is_none() || self.store().alarms().disk,
            "a backup never ends"
        );
        let may_be_full = self.is_small && self.live_bytes() > 0;
        assert!(
            may_be_full || self.store().has_room_for_definitions(),
            "declares stay refused"
        );
        assert!(
            may_be_full || (has_credit && !alarms.disk),
            "publishers stay blocked"
        );
        let kept_aside = self.disk.names(Folder::Damaged);
        assert!(
            self.harm.is_some() || kept_aside.is_empty(),
            "{kept_aside:?} is not damaged"
        );
        if !(may_be_full && alarms.disk) {
            self.check_disk_use();
        }
    }

    fn live_bytes(&self) -> u64 {
        let mut records = BTreeMap::new();
        for entry in self.model.queues.values().flat_map(|queue| queue.entries()) {
            let payload_bytes = entry.sent.payload.len() as u64;
            // Each queue pages out its own copy of a cached transient message.
            let own_bytes = if entry.is_durable { 0 } else { payload_bytes };
            let shared = records.entry(entry.sent.serial).or_insert(payload_bytes);
            *shared += own_bytes + RECORD_OVERHEAD_BYTES;
        }
        let metadata = self.model.queues.values().map(|queue| &queue.metadata);
        let blobs = self.model.definitions.values().chain(metadata);
        let blob_bytes = blobs.map(|blob| blob.len() as u64 + RECORD_OVERHEAD_BYTES);
        let lost = self
            .lost_serial()
            .map(|serial| self.sent[&serial].payload.len() as u64);
        records.into_values().chain(blob_bytes).chain(lost).sum()
    }

    fn check_disk_use(&mut self) {
        let statistics = self.store().statistics();
        let names = self.disk.names(Folder::Log);
        assert!(
            names.len() as u64 <= statistics.log_files + UNCOUNTED_FILES_MAX,
            "the log has {} files, and its folder holds {names:?}",
            statistics.log_files,
        );
        let files = Vec::from_iter(names.iter().filter_map(|name| FileName::parse(name)));
        let is_replaced = |file: &&FileName| {
            files
                .iter()
                .any(|pack| pack != *file && pack.covers(**file))
        };
        assert_eq!(
            files.iter().find(is_replaced),
            None,
            "a compacted file was left behind"
        );

        // A header is a quarter of one of these small segments, and nothing beside a real one.
        let length_bytes = |name: &String| {
            self.disk
                .length_bytes(Folder::Log, name)
                .saturating_sub(HEADER_BYTES.into())
        };
        let (used_bytes, live_bytes) = (
            names
                .iter()
                .filter(|name| parse_spare(name).is_none())
                .map(length_bytes)
                .sum::<u64>(),
            self.live_bytes(),
        );
        assert!(
            used_bytes <= 2 * live_bytes + ALLOWANCE_SEGMENTS * statistics.segment_bytes,
            "the log takes {used_bytes} bytes for {live_bytes} live ones: {names:?}",
        );
    }

    /// Ends a run: what is there drains, publishing works again, and nothing is left behind.
    pub fn check_ending(&mut self) {
        self.coming_crash = None;
        self.disk.halt_after(u32::MAX);
        self.settle_and_check();
        for queue in Vec::from_iter(self.model.queues.keys().copied()) {
            self.release_some(queue, u32::MAX, Afterwards::Ack);
            self.resume_some(queue, u32::MAX);
            self.take_some(queue, u32::MAX, Afterwards::Ack);
        }
        self.settle_and_check();

        let published = self.coverage[Reached::Publish];
        self.publish(0, 1, 1, Size::Small, false);
        assert!(
            self.coverage[Reached::Publish] > published,
            "publishing does not resume"
        );
        self.settle_and_check();
        self.restart(Stop::Crash(Crash::PowerCut), None);

        for queue in Vec::from_iter(self.model.queues.keys().copied()) {
            self.take_some(queue, u32::MAX, Afterwards::Ack);
            self.delete_queue(queue, false);
        }
        self.store().request_checkpoint();
        self.settle_and_check();
        let indexes = self.disk.names(Folder::Index);
        assert!(
            indexes.len() <= 1,
            "with no queue left, the indexes are {indexes:?}"
        );
        let statistics = self.store().statistics();
        assert_eq!(
            statistics.cached_bytes, 0,
            "memory is held with no queue left"
        );
        let live_bytes_max = self.live_bytes() + 2 * RECORD_OVERHEAD_BYTES;
        // Once a record has been compacted away, only its index entry says what it claimed.
        let may_leak = self.has_damaged_index;
        assert!(
            may_leak || statistics.live_bytes <= live_bytes_max,
            "claims have leaked: {statistics:?}"
        );
        self.count_statistics();
    }

    fn settle_and_check(&mut self) {
        while !self.settle() {
            self.restart(Stop::Crash(Crash::Kill), None);
        }
        self.check_settled();
    }
}
