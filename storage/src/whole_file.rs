//! Files that are a header and a few records, and are read and replaced whole. These calls block.

use crate::disk::{Access, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::{HEADER_BYTES, Header, Identity};
use crate::log::frame::{self, FRAME_BYTES, Kind};

/// A record that is put together behind room for its frame, so that a large one is never copied.
pub struct Draft {
    kind: Kind,
    bytes: Vec<u8>,
}

impl Draft {
    pub fn new(kind: Kind) -> Self {
        let bytes = vec![0; FRAME_BYTES];
        Self { kind, bytes }
    }

    /// The buffer to append the content to.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn length_bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The record for `offset_bytes` in a file with `salt`.
    pub fn seal(&mut self, salt: u32, offset_bytes: u64) -> &[u8] {
        frame::seal(
            &mut self.bytes,
            self.kind,
            frame::seed(salt, offset_bytes as u32),
        );
        &self.bytes
    }
}

/// Replaces a file, atomically and durably, by one with a single record. Returns its salt and length.
pub fn replace(
    disk: &dyn Disk,
    folder: Folder,
    name: &str,
    identity: Identity,
    draft: &mut Draft,
) -> Result<(u32, u64)> {
    let header = Header {
        identity,
        salt: disk.random(),
        table_offset_bytes: 0,
    };
    let mut bytes = vec![0; HEADER_BYTES as usize];
    header.encode(&mut bytes);
    let record = draft.seal(header.salt, HEADER_BYTES.into());
    let (next_name, length_bytes) = (format!("{name}.next"), (bytes.len() + record.len()) as u64);
    (|| {
        let file = disk.open(folder, &next_name, Access::Write)?;
        file.write_at(&bytes, 0)?;
        file.write_at(record, HEADER_BYTES.into())?;
        file.truncate(length_bytes)?;
        file.sync()?;
        disk.rename(folder, &next_name, name)?;
        disk.sync_folder(folder)
    })()
    .context("write", folder, &next_name)?;
    Ok((header.salt, length_bytes))
}

/// The content of the record at `offset` in a file's `bytes`, if it is whole and of this kind.
pub fn content_at(bytes: &[u8], offset: usize, salt: u32, kind: Kind) -> Option<&[u8]> {
    let seed = frame::seed(salt, offset as u32);
    let rest = bytes.get(offset..)?;
    let frame = frame::peek(rest, seed).filter(|frame| frame.kind == kind)?;
    let record = rest.get(..frame.record_bytes as usize)?;
    frame::is_whole(record, seed).then(|| &record[FRAME_BYTES..])
}
