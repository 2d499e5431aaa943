//! Works out the salt of a file that has lost both copies of its header.
//!
//! A CRC can be run backwards, so any whole record gives its seed, and the frame's own check
//! confirms it. A client could put records with a salt of its own into a body. They would disagree
//! with the real ones around them, and then no salt is trusted.

use super::frame::{self, FRAME_BYTES, Kind};
use super::reader::{ORIGIN_BYTES, Reader};
use super::record::{WRITE_HEADER_BYTES, WriteHeader};
use super::{Location, name::FileName};
use crate::disk::BLOCK_BYTES;
use crate::error::Result;
use crate::header::{HEADER_BYTES, Header};

/// The header that the file's records imply, if they agree on one.
#[cold]
pub fn deduce_header(reader: &mut Reader) -> Result<Option<Header>> {
    let name = reader.name();
    let mut found: Option<Header> = None;
    let mut offset = HEADER_BYTES;
    while offset < reader.length_bytes() {
        if let Some(header) = found.as_mut().filter(|_| name.packed)
            && let Some(record) = reader.record_salted(offset, header.salt)?
        {
            if record.kind == Kind::Table {
                header.table_offset_bytes = offset;
            }
            offset = record.end;
            continue;
        }
        match (salt_at(reader, offset)?, found) {
            (Some(salt), None) => {
                found = Some(Header {
                    identity: name.identity(),
                    salt,
                    table_offset_bytes: if name.packed {
                        reader.length_bytes()
                    } else {
                        0
                    },
                });
                continue;
            }
            (Some(salt), Some(header)) if salt != header.salt => return Ok(None),
            _ => offset += if name.packed { 1 } else { BLOCK_BYTES as u32 },
        }
    }
    Ok(found)
}

/// The salt under which there is a record of this file at `offset`.
fn salt_at(reader: &mut Reader, offset: u32) -> Result<Option<u32>> {
    let name = reader.name();
    let head = reader.bytes(offset..offset + WRITE_HEADER_BYTES as u32)?;
    let Some(frame) = frame::peek_unchecked(head).filter(|frame| belongs(name, frame.kind, head))
    else {
        return Ok(None);
    };
    let end = offset.saturating_add(frame.record_bytes);
    if end > reader.length_bytes() {
        return Ok(None);
    }
    let seed = frame::seed_of(reader.bytes(offset..end)?);
    Ok(seed.map(|seed| seed ^ offset))
}

/// Whether a record that starts with `head` names this file. What a recycled segment held before
/// names an older one.
fn belongs(name: FileName, kind: Kind, head: &[u8]) -> bool {
    let content = &head[FRAME_BYTES..];
    let location = match (kind, name.packed) {
        (Kind::Write, false) => WriteHeader::decode(content).map(|header| header.synced),
        (Kind::Message | Kind::Control, true) => (content.first_chunk::<ORIGIN_BYTES>())
            .map(|origin| Location::from_bits(u64::from_le_bytes(*origin))),
        _ => None,
    };
    location.is_some_and(|location| name.segments().contains(&location.segment))
}
