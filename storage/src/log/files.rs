//! The files of the log, and how much of each is still needed.
//!
//! Each holder of a record (a queue for a message, the store for an anchor) has a claim on the
//! record's file, so a file with no claims is dead. No table of messages is needed for that.

use super::Extent;
use super::name::FileName;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Keeps a file from being removed or recycled while a job reads it.
pub type Pin = Arc<FileName>;

/// A sum of claims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// Each holder counts the whole record.
    pub whole_bytes: u64,
    /// Each holder counts its share of the record.
    pub shared_bytes: u64,
}

impl Claims {
    /// One claim on a record that was written for `holders`.
    #[inline]
    pub fn on(record_bytes: u32, holders: u32) -> Self {
        let shared_bytes = match holders {
            0 | 1 => record_bytes,
            _ => record_bytes / holders,
        };
        Self {
            whole_bytes: record_bytes.into(),
            shared_bytes: shared_bytes.into(),
        }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.whole_bytes = self.whole_bytes.saturating_add(other.whole_bytes);
        self.shared_bytes = self.shared_bytes.saturating_add(other.shared_bytes);
    }
}

/// What a checkpoint keeps of a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub name: FileName,
    pub length_bytes: u64,
    pub durable: Claims,
    /// By how much whole claims overstated the live bytes when those were last known.
    pub overlap_bytes: u64,
}

pub struct LogFile {
    pub pin: Pin,
    pub usage: Usage,
    /// Kept apart, so that a restart drops them without a scan.
    pub transient: Claims,
    pub compacting: bool,
}

impl LogFile {
    pub fn new(name: FileName, length_bytes: u64) -> Self {
        Self {
            pin: Arc::new(name),
            usage: Usage {
                name,
                length_bytes,
                durable: Claims::default(),
                overlap_bytes: 0,
            },
            transient: Claims::default(),
            compacting: false,
        }
    }

    pub fn claims(&self) -> Claims {
        let mut claims = self.usage.durable;
        claims.add(self.transient);
        claims
    }

    /// The size of the records that anyone holds. It is exact without fanout, and otherwise the
    /// better of two lower bounds, so that compaction may look at a file early but never late.
    pub fn live_bytes(&self) -> u64 {
        let claims = self.claims();
        let floor = claims.whole_bytes.saturating_sub(self.usage.overlap_bytes);
        floor.max(claims.shared_bytes).min(self.usage.length_bytes)
    }

    #[inline]
    fn claims_mut(&mut self, durable: bool) -> &mut Claims {
        if durable {
            &mut self.usage.durable
        } else {
            &mut self.transient
        }
    }
}

/// The files in order of age.
pub struct FileTable {
    files: Vec<LogFile>,
    segment_bytes: u64,
    /// The last file looked up. Removals come in runs.
    recent: usize,
}

impl FileTable {
    pub fn new(files: Vec<LogFile>, segment_bytes: u32) -> Self {
        Self {
            files,
            segment_bytes: segment_bytes.into(),
            recent: 0,
        }
    }

    pub fn all(&self) -> &[LogFile] {
        &self.files
    }

    pub fn all_mut(&mut self) -> &mut [LogFile] {
        &mut self.files
    }

    /// Adds the segments up to `segment`, which the writer has reached.
    #[inline]
    pub fn extend_to(&mut self, segment: u32) {
        let known = self.files.last().map(|file| file.usage.name.last_segment);
        if known.is_none_or(|known| known < segment) {
            let new = known.map_or(segment, |known| known + 1)..=segment;
            let length_bytes = self.segment_bytes;
            self.files
                .extend(new.map(|id| LogFile::new(FileName::segment(id), length_bytes)));
        }
    }

    /// Makes `segment` the last file, after recovery has cut the log there.
    pub fn end_at(&mut self, segment: u32) {
        self.files
            .retain(|file| file.usage.name.first_segment <= segment);
        if self.find(segment).is_none() {
            self.files
                .push(LogFile::new(FileName::segment(segment), self.segment_bytes));
        }
    }

    #[inline]
    pub fn find(&mut self, segment: u32) -> Option<&mut LogFile> {
        let holds = |file: &LogFile| file.usage.name.segments().contains(&segment);
        if self.files.last().is_some_and(holds) {
            return self.files.last_mut();
        }
        if !self.files.get(self.recent).is_some_and(holds) {
            self.recent =
                (self.files).partition_point(|file| file.usage.name.last_segment < segment);
        }
        self.files.get_mut(self.recent).filter(|file| holds(file))
    }

    /// The files that hold any of `segments`.
    pub fn span(&self, segments: RangeInclusive<u32>) -> std::ops::Range<usize> {
        let before = |file: &LogFile| file.usage.name.last_segment < *segments.start();
        let not_after = |file: &LogFile| file.usage.name.first_segment <= *segments.end();
        let start = self.files.partition_point(before);
        start..self.files.partition_point(not_after).max(start)
    }

    /// Counts a record, written for `holders`, that `durable` and `transient` of them still hold.
    #[inline]
    pub fn claim(&mut self, extent: Extent, holders: u32, durable: u32, transient: u32) {
        self.extend_to(extent.location.segment);
        let Some(file) = self.find(extent.location.segment) else {
            return;
        };
        let one = Claims::on(extent.record_bytes, holders);
        for (count, durable) in [(durable, true), (transient, false)] {
            file.claims_mut(durable).add(Claims {
                whole_bytes: one.whole_bytes * u64::from(count),
                shared_bytes: one.shared_bytes * u64::from(count),
            });
        }
        let extra_holders = (durable + transient).saturating_sub(1);
        let usage = &mut file.usage;
        usage.overlap_bytes =
            (usage.overlap_bytes).saturating_add(one.whole_bytes * u64::from(extra_holders));
        if !usage.name.packed {
            let end = u64::from(extent.location.offset_bytes) + one.whole_bytes;
            usage.length_bytes = usage.length_bytes.max(end);
        }
    }

    #[inline]
    pub fn release(&mut self, segment: u32, durable: bool, released: Claims) {
        if let Some(file) = self.find(segment) {
            let claims = file.claims_mut(durable);
            claims.whole_bytes = claims.whole_bytes.saturating_sub(released.whole_bytes);
            claims.shared_bytes = claims.shared_bytes.saturating_sub(released.shared_bytes);
        }
    }

    /// Moves an anchor to `extent`, or drops it if that is the default.
    pub fn move_anchor(&mut self, anchor: &mut Extent, extent: Extent) {
        let old = std::mem::replace(anchor, extent);
        self.release(old.location.segment, true, Claims::on(old.record_bytes, 1));
        if extent != Extent::default() {
            self.claim(extent, 1, 1, 0);
        }
    }

    /// Takes out the unclaimed files before `segment`.
    pub fn take_dead(&mut self, segment: u32) -> Vec<Pin> {
        let dead = |file: &mut LogFile| {
            file.usage.name.last_segment < segment
                && file.claims().whole_bytes == 0
                && !file.compacting
        };
        self.files
            .extract_if(.., dead)
            .map(|file| file.pin)
            .collect()
    }

    /// Puts `pack` in the place of the files it covers, with their claims, and returns them.
    pub fn replace(&mut self, mut pack: LogFile) -> Vec<Pin> {
        let span = self.span(pack.usage.name.segments());
        for source in &self.files[span.clone()] {
            if source.pin == pack.pin {
                // Whoever pinned the old version reads the new one, and must keep that from removal.
                pack.pin = source.pin.clone();
            }
            pack.usage.durable.add(source.usage.durable);
            pack.transient.add(source.transient);
        }
        self.files
            .splice(span, [pack])
            .map(|file| file.pin)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pack_replaced_under_its_own_name_stays_pinned() {
        let pack = || LogFile::new(FileName::pack(1, 2), 0);
        let mut table = FileTable::new(vec![pack()], 0);
        let reader = table.all()[0].pin.clone();
        table.replace(pack());
        assert!(Arc::ptr_eq(&table.take_dead(3)[0], &reader));
    }
}
