//! Removes what a crash left beside and beyond the log, and readies its end for writing.

use super::listing::Listing;
use super::mend::mend;
use crate::Damage;
use crate::disk::{Access, BLOCK_BYTES, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::HEADER_BYTES;
use crate::log::name::FileName;
use crate::log::reader::Reader;
use crate::log::segments::{self, Recipe};
use crate::log::writer::Segment;
use crate::log::{Location, damage};

/// With room for fewer segments than this, the disk counts as nearly full.
const ROOMY_SEGMENTS: u64 = 4;

/// Makes `end` the end of the log for good, and returns where writing goes on.
pub fn cut(
    disk: &dyn Disk,
    listing: &mut Listing,
    end: Location,
    segment_bytes: u32,
    damage: &mut Vec<Damage>,
) -> Result<(Segment, Location)> {
    let sync = || {
        disk.sync_folder(Folder::Log)
            .context("sync", Folder::Log, "")
    };
    // A pack's name may not be durable yet, and it must be before what it replaced can go.
    sync()?;
    remove_replaced(disk, listing, damage)?;
    // Later segments go first, newest first: until the tear itself goes, it keeps them out.
    let is_past = |file: &mut FileName| Location::start_of(file.first_segment) >= end;
    while let Some(file) = listing.files.pop_if(is_past) {
        let mut reader = Reader::sealed(disk, file)?;
        if reader.header().is_none() && reader.length_bytes() > HEADER_BYTES {
            let all = 0..reader.length_bytes();
            damage.push(damage::report(disk, &mut reader, all, None));
        }
        drop(reader);
        segments::recycle(disk, file.first_segment)?;
        listing.spares.insert(file.first_segment);
        // One at a time, because a gap among the segments means that all before it was synced.
        sync()?;
    }

    let mut id = end.segment;
    if end.offset_bytes > HEADER_BYTES {
        if let Some(segment) = reopen(disk, listing, end, segment_bytes)? {
            return Ok((segment, end));
        }
        id += 1;
    }
    let id = id.max(listing.gaps.end());
    let spare = listing.spares.pop_first();
    let recipe = Recipe {
        id,
        salt: disk.random(),
        length_bytes: segment_bytes,
        spare,
        zeroed: spare.is_none(),
    };
    let file = match segments::prepare(disk, recipe) {
        // Reading needs no segment, and the writer keeps asking for this one.
        Err(error) if error.is_disk_full() => None,
        prepared => Some(prepared?),
    };
    let segment = Segment {
        id,
        salt: recipe.salt,
        allocated_bytes: if file.is_some() {
            segment_bytes.into()
        } else {
            0
        },
        file,
    };
    Ok((segment, Location::start_of(id)))
}

fn remove_replaced(disk: &dyn Disk, listing: &Listing, damage: &mut Vec<Damage>) -> Result<()> {
    let mut replaced = &listing.replaced[..];
    for &pack in &listing.files {
        let sources;
        (sources, replaced) =
            replaced.split_at(replaced.partition_point(|file| pack.covers(*file)));
        if !sources.is_empty() {
            damage.extend(mend(disk, pack, sources)?);
        }
        for name in sources.iter().map(FileName::to_string) {
            (disk.remove(Folder::Log, &name)).context("remove", Folder::Log, &name)?;
        }
    }
    Ok(())
}

/// Erases the segment from `end` on, and goes on in it if there is space. That way a restart uses
/// up none of the segments that are held ready for a full disk.
fn reopen(
    disk: &dyn Disk,
    listing: &Listing,
    end: Location,
    segment_bytes: u32,
) -> Result<Option<Segment>> {
    if !listing.has_segment(end.segment) {
        return Ok(None);
    }
    let header = Reader::sealed(disk, FileName::segment(end.segment))?.header();
    let name = FileName::segment(end.segment).to_string();
    let end_bytes = u64::from(end.offset_bytes);
    let allocated_bytes = (end_bytes + BLOCK_BYTES as u64).max(segment_bytes.into());
    (|| {
        let file = disk.open(Folder::Log, &name, Access::Direct)?;
        let length_bytes = file.length_bytes()?;
        let kept_bytes = length_bytes - length_bytes % BLOCK_BYTES as u64;
        if kept_bytes > end_bytes
            && disk.space()?.free_bytes < ROOMY_SEGMENTS * u64::from(segment_bytes)
        {
            // Truncating is quicker, but blocks given up on a full disk may never come back.
            segments::write_zeros(&*file, end_bytes..kept_bytes)?;
        } else {
            file.truncate(end_bytes)?;
        }
        file.sync()?;
        let may_go_on = end.segment >= listing.gaps.end();
        let Some(header) = header.filter(|_| may_go_on && file.allocate(allocated_bytes).is_ok())
        else {
            file.truncate(end_bytes)?;
            return file.sync().map(|()| None);
        };
        file.sync()?;
        Ok(Some(Segment {
            id: end.segment,
            salt: header.salt,
            file: Some(file),
            allocated_bytes,
        }))
    })()
    .context("write", Folder::Log, &name)
}
