//! Remembers which segments were absent when the log was rebuilt.
//!
//! A rebuild writes off the messages that it cannot find. If their file is put back later, nothing
//! claims it, and it would be freed like a dead file that a crash brought back. So a rebuild records
//! the gaps, no new segment ever takes a number in one, and a file that turns up in one is left alone.

use crate::disk::{Disk, Folder};
use crate::error::{Context, Result};
use crate::header::{FileKind, HEADER_BYTES, Header, Identity};
use crate::log::control;
use crate::log::frame::Kind;
use crate::log::name::{FileName, GAPS, SEGMENT_MAX};
use crate::{salvage, whole_file};
use std::ops::Range;

const IDENTITY: Identity = Identity::of(FileKind::Gaps);

/// Ranges of segments, in order.
#[derive(Default, PartialEq, Eq)]
pub struct Gaps(Vec<Range<u32>>);

impl Gaps {
    pub fn read(disk: &dyn Disk) -> Result<Self> {
        let bytes = salvage::read_file(disk, Folder::Log, GAPS)?.unwrap_or_default();
        let header = Header::decode(&bytes, IDENTITY, Folder::Log, GAPS)?;
        let content = header.and_then(|header| {
            whole_file::content_at(&bytes, HEADER_BYTES as usize, header.salt, Kind::Table)
        });
        let ranges: Option<Vec<Range<u32>>> =
            content.and_then(|content| postcard::from_bytes(content).ok());
        let ranges = ranges.filter(|ranges| ranges.iter().all(|gap| gap.end < SEGMENT_MAX));
        if ranges.is_none() {
            let path = Folder::Log.path(GAPS);
            tracing::warn!(
                "{} is damaged; put no missing log file back",
                path.display()
            );
        }
        Ok(Self(ranges.unwrap_or_default()))
    }

    pub fn holds(&self, file: FileName) -> bool {
        let segment = file.first_segment;
        let at = self.0.partition_point(|gap| gap.end <= segment);
        self.0.get(at).is_some_and(|gap| gap.contains(&segment))
    }

    /// The first segment after every gap.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |gap| gap.end)
    }

    /// Adds what `files` lack of a log that is known to have reached the segment `reached`.
    pub fn record(&mut self, disk: &dyn Disk, files: &[FileName], reached: u32) -> Result<()> {
        let mut ranges = self.0.clone();
        let mut next = 1;
        for file in files {
            ranges.push(next..file.first_segment);
            next = file.last_segment + 1;
        }
        ranges.push(next..reached.min(SEGMENT_MAX / 2) + 1);
        ranges.retain(|gap| !gap.is_empty());
        ranges.sort_by_key(|gap| gap.start);
        ranges.dedup_by(|gap, before| {
            let touches = gap.start <= before.end;
            if touches {
                before.end = before.end.max(gap.end);
            }
            touches
        });
        if ranges == self.0 {
            return Ok(());
        }
        self.0 = ranges;
        // No crash may bring back a file that is recorded as absent.
        (disk.sync_folder(Folder::Log)).context("sync", Folder::Log, "")?;
        let mut draft = whole_file::Draft::new(Kind::Table);
        control::encode(&self.0, draft.buffer());
        match whole_file::replace(disk, Folder::Log, GAPS, IDENTITY, &mut draft) {
            Err(error) if error.is_disk_full() => {
                tracing::warn!("{error}; put no missing log file back");
                Ok(())
            }
            written => written.map(drop),
        }
    }
}
