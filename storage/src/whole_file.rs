//! Files that are a header and a few records, and are read and replaced whole. These calls block.

use crate::disk::{Access, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::{HEADER_BYTES, Header, Identity};
use crate::log::frame::{self, FRAME_BYTES, Kind};

/// Replaces a file, atomically and durably, by one with a single record. Returns its salt and length.
pub fn replace(
    disk: &dyn Disk,
    folder: Folder,
    name: &str,
    identity: Identity,
    (kind, content): (Kind, &[u8]),
) -> Result<(u32, u64)> {
    let header = Header {
        identity,
        salt: disk.random(),
        table_offset_bytes: 0,
    };
    let mut bytes = vec![0; HEADER_BYTES as usize];
    header.encode(&mut bytes);
    bytes.extend(record(kind, content, header.salt, HEADER_BYTES.into()));
    let (next_name, length_bytes) = (format!("{name}.next"), bytes.len() as u64);
    (|| {
        let file = disk.open(folder, &next_name, Access::Write)?;
        file.write_at(&bytes, 0)?;
        file.truncate(length_bytes)?;
        file.sync()?;
        disk.rename(folder, &next_name, name)?;
        disk.sync_folder(folder)
    })()
    .context("write", folder, &next_name)?;
    Ok((header.salt, length_bytes))
}

/// `content` as a record for `offset_bytes` in a file with `salt`.
pub fn record(kind: Kind, content: &[u8], salt: u32, offset_bytes: u64) -> Vec<u8> {
    let mut record = [&[0; FRAME_BYTES], content].concat();
    frame::seal(&mut record, kind, frame::seed(salt, offset_bytes as u32));
    record
}

/// The content of the record at `offset` in a file's `bytes`, if it is whole and of this kind.
pub fn content_at(bytes: &[u8], offset: usize, salt: u32, kind: Kind) -> Option<&[u8]> {
    let seed = frame::seed(salt, offset as u32);
    let rest = bytes.get(offset..)?;
    let frame = frame::peek(rest, seed).filter(|frame| frame.kind == kind)?;
    let record = rest.get(..frame.record_bytes as usize)?;
    frame::is_whole(record, seed).then(|| &record[FRAME_BYTES..])
}
