//! Keeps the log going on a full disk.
//!
//! Space comes back only after a checkpoint, and a checkpoint needs room in the log. Each batch takes
//! a block however little it holds, so small changes could use up the segments held ready first, and
//! then not even an ack could be written. While space is short, three rules prevent that:
//!
//! 1. Each segment that the log leaves is reclaimed at once.
//! 2. Late in the last segment, changes gather in one batch for as long as space may be on its way.
//! 3. A start after a crash writes nothing that can wait, so a crash loop uses no room.
//!
//! The caller does its part by adding no messages or definitions once the last segment is reached.

use super::Store;

/// Batches gather in the second half of the last segment, or in this much of it if that is more.
const GATHERING_BYTES_MIN: u64 = 512 << 10;
/// A definition is twice in the log, and once in the checkpoint.
const DEFINITION_COPIES: u64 = 3;
/// About what each copy takes beside its bytes.
const DEFINITION_OVERHEAD_BYTES: u64 = 64;

impl Store {
    /// Whether definitions and durable queues may be added or changed. They are stored regardless,
    /// but would then take the last room on a full disk, which removals need to empty it.
    pub fn has_room_for_definitions(&self) -> bool {
        self.writer.has_segment_ahead() || self.has_fresh_space(0)
    }

    /// The same for `count` definitions at once, which have `length_bytes` between them.
    pub fn has_room_for_many_definitions(&self, count: u64, length_bytes: u64) -> bool {
        let needed_bytes = DEFINITION_COPIES * (length_bytes + count * DEFINITION_OVERHEAD_BYTES);
        let are_few = needed_bytes <= self.segment_bytes / 4;
        (are_few && self.has_room_for_definitions()) || self.has_fresh_space(needed_bytes)
    }

    /// Whether the disk has `needed_bytes` free beside the segments that are to be held ready.
    fn has_fresh_space(&self, needed_bytes: u64) -> bool {
        let missing_bytes = self.writer.segments_missing() as u64 * self.segment_bytes;
        !self.supply.is_starved() && missing_bytes + needed_bytes <= self.disk_free_bytes()
    }

    /// Whether the log cannot count on fresh space for another segment.
    pub(super) fn is_short_of_space(&self) -> bool {
        self.supply.is_starved() || self.disk_free_bytes() < self.segment_bytes
    }

    /// Whether a checkpoint is due under the first rule.
    pub(super) fn must_reclaim(&self) -> bool {
        self.checkpoints.segment < self.writer.position().0.segment && self.is_short_of_space()
    }

    /// Whether batches wait under the second. That delays acks, so it is left until it is needed.
    pub(super) fn must_gather(&self) -> bool {
        let used_bytes = u64::from(self.writer.position().0.offset_bytes);
        let gathering_bytes = GATHERING_BYTES_MIN.max(self.segment_bytes / 2);
        self.awaits_space() && used_bytes + gathering_bytes >= self.segment_bytes
    }

    /// Whether the log is in its last segment, and space may be on its way. No checkpoint starts then.
    pub(super) fn awaits_space(&self) -> bool {
        !self.writer.has_segment_ahead()
            && self.is_short_of_space()
            && (self.checkpoints.is_running()
                || self.compaction.is_running()
                || self.supply.is_running())
    }

    /// Writes what a start must. `is_vouched_for` says that the log ends in an empty write.
    pub(super) fn log_start(&mut self, had_crashed: bool, is_vouched_for: bool) {
        let has_roster = self.catalog.roster_anchor != Default::default();
        if !(had_crashed && has_roster && self.is_short_of_space()) {
            // Nothing may be delivered while the log still ends in a clean stop, or a crash would
            // bring it back unflagged.
            self.restate_roster();
        } else if !is_vouched_for {
            self.writer.vouch();
        }
        self.restate_unanchored();
    }
}
