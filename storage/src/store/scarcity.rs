//! Keeps the log going on a full disk.
//!
//! Space comes back only after a checkpoint, and a checkpoint needs room in the log. Each batch takes
//! a block however little it holds, so small changes could use up the segments held ready first, and
//! then not even an ack could be written. While space is short, three rules prevent that:
//!
//! 1. Each segment that the log leaves is reclaimed at once.
//! 2. In the last segment, changes gather in one batch for as long as space may be on its way.
//! 3. A start after a crash writes nothing that can wait, so a crash loop uses no room.
//!
//! The caller does its part by adding no messages or definitions once the last segment is reached.

use super::Store;

impl Store {
    /// Whether definitions and durable queues may be added or changed. They are stored regardless,
    /// but would then take the last room on a full disk, which removals need to empty it.
    pub fn has_room_for_definitions(&self) -> bool {
        let needed_bytes = self.writer.segments_missing() as u64 * self.segment_bytes;
        self.writer.has_segment_ahead()
            || (!self.supply.is_starved() && needed_bytes <= self.disk_free_bytes())
    }

    /// Whether the log cannot count on fresh space for another segment.
    pub(super) fn is_short_of_space(&self) -> bool {
        self.supply.is_starved() || self.disk_free_bytes() < self.segment_bytes
    }

    /// Whether a checkpoint is due under the first rule.
    pub(super) fn must_reclaim(&self) -> bool {
        self.checkpoints.segment < self.writer.position().0.segment && self.is_short_of_space()
    }

    /// Whether batches and checkpoints wait under the second.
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
