//! Reads around the blocks that a device has lost. These calls block.
//!
//! A lost block reads as zeros here, so that it costs what any damage does. That gives up messages,
//! so an error that passes must never be taken for one. A block counts as lost only if it fails many
//! times over some seconds, with an error that a bad medium gives, and each time the device returns
//! another block of the same file.

use crate::disk::{Access, AlignedBuffer, BLOCK_BYTES, Disk, File, Folder};
use crate::error::{Context, Result};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::Duration;

const ATTEMPTS: u32 = 16;
const ATTEMPT_INTERVAL: Duration = Duration::from_millis(200);
const BLOCK: u64 = BLOCK_BYTES as u64;

/// The offsets of the blocks that one file is known to have lost.
#[derive(Default)]
pub struct LostBlocks(BTreeSet<u64>);

impl LostBlocks {
    pub fn any_in(&self, range: Range<u64>) -> bool {
        let first = range.start - range.start % BLOCK;
        self.0
            .range(first..)
            .next()
            .is_some_and(|&lost| lost < range.end)
    }

    /// Reads `range`, which starts at a block and lies within the file, a block at a time.
    pub fn read(
        &mut self,
        disk: &dyn Disk,
        (file, folder, name): (&dyn File, Folder, &str),
        range: Range<u64>,
    ) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut block = AlignedBuffer::new(BLOCK_BYTES);
        let mut pending = Vec::from_iter(range.clone().step_by(BLOCK_BYTES));
        pending.retain(|offset| !self.0.contains(offset));
        let mut witness = None;
        for attempt in 1..=ATTEMPTS {
            let mut failure = None;
            for offset in std::mem::take(&mut pending) {
                match file.read_from_device(&mut block, offset) {
                    Ok(read_bytes) => {
                        let rest = &mut bytes[(offset - range.start) as usize..];
                        let kept_bytes = read_bytes.min(rest.len());
                        rest[..kept_bytes].copy_from_slice(&block[..kept_bytes]);
                    }
                    Err(error) if may_be_of_medium(&error) => {
                        pending.push(offset);
                        failure = Some(error);
                    }
                    Err(error) => return Err(error).context("read", folder, name),
                }
            }
            let Some(error) = failure else {
                break;
            };
            witness = match witness {
                None => find_witness(file, &mut block),
                Some(offset) => is_witness(file, &mut block, offset).then_some(offset),
            };
            if witness.is_none() {
                return Err(error).context("read", folder, name);
            } else if attempt < ATTEMPTS {
                disk.pause(ATTEMPT_INTERVAL);
            } else {
                let (path, blocks, first) = (folder.path(name), pending.len(), pending[0]);
                tracing::error!(
                    "the device has lost {blocks} blocks of {} from offset {first}: {error}",
                    path.display()
                );
                self.0.extend(&pending);
            }
        }
        Ok(bytes)
    }
}

/// Linux tells a direct read why it failed: `ENODATA` for the medium, `EILSEQ` or `EBADMSG` for a
/// checksum, and `EIO` if it does not know. A timeout, a broken path to one member of a stripe or a
/// lack of memory says nothing about the bytes.
fn may_be_of_medium(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::IO | Errno::NODATA | Errno::ILSEQ | Errno::BADMSG)
    )
}

/// A block that shows that the device answers, sought ever further from the start of the file.
fn find_witness(file: &dyn File, block: &mut [u8]) -> Option<u64> {
    let length_bytes = file.length_bytes().ok()?;
    std::iter::successors(Some(0), |offset| Some(BLOCK.max(2 * offset)))
        .take_while(|&offset| offset < length_bytes)
        .find(|&offset| is_witness(file, block, offset))
}

/// Zeros show nothing: a file system makes them up for space that was never written.
fn is_witness(file: &dyn File, block: &mut [u8], offset_bytes: u64) -> bool {
    (file.read_from_device(block, offset_bytes))
        .is_ok_and(|read_bytes| block[..read_bytes].iter().any(|&byte| byte != 0))
}

/// All of a file, or `None` if it is missing.
pub fn read_file(disk: &dyn Disk, folder: Folder, name: &str) -> Result<Option<Vec<u8>>> {
    let open = || -> io::Result<_> {
        let file = disk.open(folder, name, Access::Read)?;
        Ok((file.length_bytes()?, file))
    };
    let (length_bytes, file) = match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.context("open", folder, name)?,
    };
    let mut bytes = vec![0; length_bytes as usize];
    match file.read_at(&mut bytes, 0) {
        Ok(read_bytes) => bytes.truncate(read_bytes),
        Err(_) => {
            bytes = LostBlocks::default().read(disk, (&*file, folder, name), 0..length_bytes)?
        }
    }
    Ok(Some(bytes))
}
