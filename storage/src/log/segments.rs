//! Makes segments and disposes of them. These calls block, and run on a worker.

use super::damage;
use super::name::{self, FileName};
use crate::disk::{Access, AlignedBuffer, Disk, File, Folder};
use crate::error::{Context, Result};
use crate::header::{HEADER_BYTES, Header};
use std::io;
use std::ops::Range;
use std::sync::Arc;

const ZEROS_BYTES: usize = 256 << 10;

/// How to make one segment.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub id: u32,
    pub salt: u32,
    pub length_bytes: u32,
    /// A spare file to make it from. Its blocks have been written before, which halves the cost of
    /// a small synced write: the file system has nothing of its own to update.
    pub spare: Option<u32>,
    /// Gives a new file the same advantage by writing all of it now.
    pub zeroed: bool,
}

/// Makes a segment. It has its name only once its header is durable, and the name is durable
/// before anything is written under it. After an error the spare, if any, is still a spare, unless
/// the disk is full.
pub fn prepare(disk: &dyn Disk, recipe: Recipe) -> Result<Arc<dyn File>> {
    let spare = name::spare(recipe.spare.unwrap_or(recipe.id));
    let segment = FileName::segment(recipe.id).to_string();
    let prepared = (|| {
        let file = fill(disk, &spare, recipe)?;
        disk.rename(Folder::Log, &spare, &segment)?;
        disk.sync_folder(Folder::Log).inspect_err(|_| {
            // If this fails too, the next attempt or the next start replaces the empty segment.
            disk.rename(Folder::Log, &segment, &spare).ok();
        })?;
        Ok(file)
    })();
    let prepared = prepared.context("prepare", Folder::Log, &segment);
    if (prepared.as_ref()).is_err_and(|error| recipe.spare.is_none() || error.is_disk_full()) {
        // It may hold the last free blocks, and a spare that is too short must not be tried for ever.
        disk.remove(Folder::Log, &spare).ok();
    }
    prepared
}

fn fill(disk: &dyn Disk, spare: &str, recipe: Recipe) -> io::Result<Arc<dyn File>> {
    if recipe.spare.is_some() {
        // A crash must not bring the file back under its old name with new contents.
        disk.sync_folder(Folder::Log)?;
    }
    let file = disk.open(Folder::Log, spare, Access::Direct)?;
    let length_bytes = u64::from(recipe.length_bytes);
    if file.length_bytes()? > length_bytes {
        file.truncate(length_bytes)?;
    }
    file.allocate(length_bytes)?;
    file.forget_cached()?;
    if recipe.zeroed {
        write_zeros(&*file, 0..length_bytes)?;
    }
    let mut blocks = AlignedBuffer::new(HEADER_BYTES as usize);
    let header = Header {
        identity: FileName::segment(recipe.id).identity(),
        salt: recipe.salt,
        table_offset_bytes: 0,
    };
    header.encode(&mut blocks);
    file.write_at(&blocks, 0)?;
    file.sync()?;
    Ok(file)
}

/// Overwrites whole blocks, without a sync.
pub fn write_zeros(file: &dyn File, range: Range<u64>) -> io::Result<()> {
    let zeros = AlignedBuffer::new(ZEROS_BYTES.min(range.end as usize));
    for offset_bytes in range.clone().step_by(ZEROS_BYTES) {
        let part_bytes = zeros.len().min((range.end - offset_bytes) as usize);
        file.write_at(&zeros[..part_bytes], offset_bytes)?;
    }
    Ok(())
}

/// Whether a dead segment is worth keeping as a spare. A large record may have made it far longer
/// than any segment needs to be.
pub fn is_reusable(disk: &dyn Disk, file: FileName, segment_bytes: u64) -> bool {
    let length_bytes = || (disk.open(Folder::Log, &file.to_string(), Access::Read))?.length_bytes();
    !file.packed
        && !length_bytes().is_ok_and(|bytes| bytes > 2 * segment_bytes)
        && !damage::may_be_kept(disk, file)
}

/// Turns a dead segment into the spare of the same number.
pub fn recycle(disk: &dyn Disk, segment: u32) -> Result<()> {
    let from = FileName::segment(segment).to_string();
    (disk.rename(Folder::Log, &from, &name::spare(segment))).context("recycle", Folder::Log, &from)
}
