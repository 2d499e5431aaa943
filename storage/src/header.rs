//! The header of every file but the indexes: what the file is, its version and its salt.

use crate::FORMAT_VERSION;
use crate::disk::{BLOCK_BYTES, Folder};
use crate::error::{Result, StoreError};
use bytes::{Buf, BufMut};

/// The header fills two blocks with a copy in each, because the salt unlocks the whole file.
pub const HEADER_BYTES: u32 = 2 * BLOCK_BYTES as u32;

const MAGIC: &[u8; 6] = b"WARREN";
const CHECKED_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Segment = 1,
    Pack = 2,
    Checkpoint = 3,
    Gaps = 4,
}

/// What a file must be, going by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub kind: FileKind,
    pub first_segment: u32,
    pub last_segment: u32,
}

impl Identity {
    /// A file that stands for no segments.
    pub const fn of(kind: FileKind) -> Self {
        Self {
            kind,
            first_segment: 0,
            last_segment: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub identity: Identity,
    pub salt: u32,
    /// Where a pack's table starts. Zero in other files.
    pub table_offset_bytes: u32,
}

impl Header {
    /// Writes both copies into the first [`HEADER_BYTES`] of `blocks`.
    pub fn encode(&self, blocks: &mut [u8]) {
        let mut copy = Vec::with_capacity(BLOCK_BYTES);
        copy.put_slice(MAGIC);
        copy.put_u16_le(FORMAT_VERSION);
        copy.put_u32_le(self.identity.kind as u32);
        copy.put_u32_le(self.identity.first_segment);
        copy.put_u32_le(self.identity.last_segment);
        copy.put_u32_le(self.salt);
        copy.put_u32_le(self.table_offset_bytes);
        copy.put_u32_le(crc32fast::hash(&copy));
        copy.resize(BLOCK_BYTES, 0);
        for block in blocks[..HEADER_BYTES as usize].chunks_exact_mut(BLOCK_BYTES) {
            block.copy_from_slice(&copy);
        }
    }

    /// Reads the first copy that is whole and says what the name says. `None` is damage.
    pub fn decode(
        bytes: &[u8],
        identity: Identity,
        folder: Folder,
        name: &str,
    ) -> Result<Option<Self>> {
        let mut newer = None;
        let mut found = None;
        for block in bytes.chunks(BLOCK_BYTES).take(2) {
            if block.len() < CHECKED_BYTES + 4 || !block.starts_with(MAGIC) {
                continue;
            }
            let mut fields = &block[MAGIC.len()..];
            let version = fields.get_u16_le();
            let [kind, first, last, salt, table_offset_bytes, checksum] =
                std::array::from_fn(|_| fields.get_u32_le());
            let whole = checksum == crc32fast::hash(&block[..CHECKED_BYTES]);
            if version > FORMAT_VERSION {
                // One changed byte can look like a version, so a lone copy needs its checksum.
                if whole || newer == Some(version) {
                    let path = folder.path(name);
                    return Err(StoreError::NewerFormat { path, version });
                }
                newer = Some(version);
            } else if whole
                && kind == identity.kind as u32
                && (first, last) == (identity.first_segment, identity.last_segment)
            {
                found.get_or_insert(Self {
                    identity,
                    salt,
                    table_offset_bytes,
                });
            }
        }
        Ok(found)
    }
}
