//! Finds where the log ends, and tells a torn tail from damage.
//!
//! Each write says how far the log was synced when it started. Whatever a later write vouches for
//! was on the device whole, so a fault in it is damage, and the log goes on past it. Beyond the
//! last such point the log ends at the last batch that is whole, with no gap before it.

use super::listing::Listing;
use crate::disk::{Access, BLOCK_BYTES, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::HEADER_BYTES;
use crate::log::Location;
use crate::log::name::FileName;
use crate::log::reader::Reader;
use crate::log::record::WRITE_HEADER_BYTES;

pub struct Tail {
    /// Where the next write goes.
    pub end: Location,
    /// A write was found past the end, so a crash cut it or an earlier one short.
    pub torn: bool,
    /// The last write is an empty one, which vouches for all before it.
    pub is_vouched_for: bool,
}

/// `synced` is known to be on the device, and to be the start of a write.
pub fn find(disk: &dyn Disk, listing: &Listing, synced: Location) -> Result<Tail> {
    let open = |segment| Reader::sealed(disk, FileName::segment(segment));
    let Some(newest) = newest_written(disk, listing, synced)? else {
        let after_packs = listing.files.iter().rfind(|file| file.packed);
        let end = Location::start_of(after_packs.map_or(1, |pack| pack.last_segment + 1));
        return Ok(Tail {
            end,
            torn: false,
            is_vouched_for: false,
        });
    };

    // A segment is freed or packed only behind a checkpoint, which comes after a sync.
    let unbroken = (1..=newest)
        .rev()
        .take_while(|&segment| listing.has_segment(segment));
    let mut vouched = synced.max(Location::start_of(unbroken.last().unwrap_or(newest)));
    let mut newest_write = Location::NONE;
    let mut at = synced.max(Location::start_of(newest));
    while listing.has_segment(at.segment) {
        let (segment, mut reader) = (at.segment, open(at.segment)?);
        reader.prefetch(at.offset_bytes..reader.length_bytes());
        while at.segment == segment && at.offset_bytes < reader.length_bytes() {
            // A bad write hides its length, so every later block is tried as the start of one.
            match reader.write_at(at.offset_bytes)? {
                Some(header) => {
                    (vouched, newest_write) = (vouched.max(header.synced), at);
                    at = header.next_write(at);
                }
                None => at.offset_bytes += BLOCK_BYTES as u32,
            }
        }
        if at.segment == segment {
            break;
        }
    }

    let (mut end, mut at, mut is_vouched_for) = (vouched, vouched, false);
    'segments: while listing.has_segment(at.segment) {
        let (segment, mut reader) = (at.segment, open(at.segment)?);
        while at.segment == segment {
            if at.offset_bytes == reader.length_bytes() && at.offset_bytes > HEADER_BYTES {
                // An earlier recovery cut the file here, and had no space to go on in it.
                at = Location::start_of(segment + 1);
                break;
            }
            match reader.write_at(at.offset_bytes)? {
                Some(header) if reader.write_is_whole(at.offset_bytes, &header)? => {
                    at = header.next_write(at);
                    if header.ends_batch {
                        let is_empty = header.length_bytes as usize == WRITE_HEADER_BYTES;
                        (end, is_vouched_for) = (at, is_empty && header.synced == end);
                    }
                }
                _ => break 'segments,
            }
        }
    }
    let torn = newest_write >= end;
    Ok(Tail {
        end,
        torn,
        is_vouched_for,
    })
}

/// The newest segment that has a write, or else the oldest segment. Later ones were only held ready.
///
/// A segment whose first write is damaged can be reached from `synced`. Without that, the segments
/// that led to it may be gone, so every block has to be tried.
fn newest_written(disk: &dyn Disk, listing: &Listing, synced: Location) -> Result<Option<u32>> {
    let mut oldest = None;
    for &file in listing.files.iter().rev().take_while(|file| !file.packed) {
        oldest = Some(file.first_segment);
        let mut reader = Reader::sealed(disk, file)?;
        let mut end = reader.length_bytes();
        if synced != Location::NONE {
            (reader.stride_bytes, end) = (0, HEADER_BYTES + BLOCK_BYTES as u32);
        }
        reader.prefetch(HEADER_BYTES..end);
        for offset in (HEADER_BYTES..end).step_by(BLOCK_BYTES) {
            if reader.write_at(offset)?.is_some() {
                return Ok(oldest);
            }
        }
    }
    Ok(oldest)
}

/// Makes the newest segments show what the device holds, and no more. After a kill or a failed
/// sync, the page cache can show writes that a power cut would still take away.
pub fn settle(disk: &dyn Disk, listing: &Listing) -> Result<()> {
    /// Every write that was in flight may have been in a segment of its own, behind those held ready.
    const UNSETTLED_SEGMENTS_MAX: usize = crate::disk::WRITES_IN_FLIGHT_MAX + 3;

    let segments = listing.files.iter().rev().filter(|file| !file.packed);
    for name in segments
        .take(UNSETTLED_SEGMENTS_MAX)
        .map(FileName::to_string)
    {
        (disk.open(Folder::Log, &name, Access::Read))
            .and_then(|file| file.sync().and_then(|()| file.forget_cached()))
            .context("sync", Folder::Log, &name)?;
    }
    Ok(())
}
