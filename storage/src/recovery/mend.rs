//! Verifies a pack before the files that it replaced are removed, and mends it from them.
//!
//! A crash may have come after some of those files had gone, so going back to them is not enough.

use crate::Damage;
use crate::disk::{Disk, Folder};
use crate::error::{Context, Result};
use crate::header::HEADER_BYTES;
use crate::log::name::FileName;
use crate::log::pack::PackWriter;
use crate::log::reader::{Found, Reader};
use crate::log::{Location, damage};
use std::ops::{Bound, Range, RangeBounds};

/// Sees that `pack` lacks no record that one of `sources` has whole, and returns its damage.
pub fn mend(disk: &dyn Disk, pack: FileName, sources: &[FileName]) -> Result<Vec<Damage>> {
    let mut reader = Reader::sealed(disk, pack)?;
    let mut damaged: Vec<Range<u32>> = Vec::new();
    reader.scan(HEADER_BYTES..u32::MAX, |found| {
        if let Found::Damage(range) = found {
            damaged.push(range);
        }
        Ok(())
    })?;
    let is_complete = reader.is_complete_pack();
    if damaged.is_empty() && is_complete {
        return Ok(Vec::new());
    } else if damaged.is_empty() {
        damaged.push(reader.length_bytes()..reader.length_bytes());
    }
    let report = |range| damage::report(disk, &mut reader, range, None);
    let damage = damaged.into_iter().map(report).collect();

    let mut mended = Mended {
        disk,
        sources,
        pack: PackWriter::create(disk, pack)?,
        last: Location::NONE,
        restored: 0,
    };
    let mut has_hole = false;
    reader.scan(HEADER_BYTES..u32::MAX, |found| {
        let Found::Record(record, content) = found else {
            has_hole = true;
            return Ok(());
        };
        if std::mem::take(&mut has_hole) {
            mended.fill(Bound::Excluded(record.extent.location))?;
        }
        mended.last = record.extent.location;
        mended.pack.push(&record, content)
    })?;
    if has_hole || !is_complete {
        mended.fill(Bound::Unbounded)?;
    }
    mended.pack.finish()?;
    mended.pack.publish(disk)?;
    (disk.sync_folder(Folder::Log)).context("sync", Folder::Log, "")?;
    let restored = mended.restored;
    tracing::warn!("{restored} records of {pack} have come back from the files it was made of");
    Ok(damage)
}

struct Mended<'a> {
    disk: &'a dyn Disk,
    sources: &'a [FileName],
    pack: PackWriter,
    /// The location of the last record in `pack`.
    last: Location,
    restored: u64,
}

impl Mended<'_> {
    /// Adds the sources' records up to `end`. The dead ones among them do no more harm here than there.
    fn fill(&mut self, end: Bound<Location>) -> Result<()> {
        for &source in self.sources {
            let starts_in_time =
                (Bound::Unbounded, end).contains(&Location::start_of(source.first_segment));
            if source.last_segment < self.last.segment || !starts_in_time {
                continue;
            }
            Reader::sealed(self.disk, source)?.scan(HEADER_BYTES..u32::MAX, |found| {
                if let Found::Record(record, content) = found
                    && (Bound::Excluded(self.last), end).contains(&record.extent.location)
                {
                    (self.last, self.restored) = (record.extent.location, self.restored + 1);
                    self.pack.push(&record, content)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
