//! The checkpoint's file. These calls block, and run on a worker or at the start.

use super::image::{Increment, take_part};
use crate::disk::{Access, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::{FileKind, HEADER_BYTES, Header, Identity};
use crate::log::frame::{FRAME_BYTES, Kind};
use crate::{salvage, whole_file};
use std::collections::BTreeMap;
use std::io;

pub const NAME: &str = "checkpoint";
const IDENTITY: Identity = Identity::of(FileKind::Checkpoint);

/// A journal that can be added to.
#[derive(Clone, Copy, Debug)]
pub struct Journal {
    salt: u32,
    length_bytes: u64,
    /// Its length when it had one increment.
    folded_bytes: u64,
}

/// The file as it was found.
pub struct Contents {
    bytes: Vec<u8>,
    header: Header,
}

impl Contents {
    /// `None` if the file is missing or its header is damaged.
    pub fn read(disk: &dyn Disk) -> Result<Option<Self>> {
        // After a failed sync, the page cache can show an increment that the device lacks, and
        // those added behind it would be lost with it. A start does not depend on this.
        if let Ok(file) = disk.open(Folder::Index, NAME, Access::Read) {
            file.sync().ok();
            file.forget_cached().ok();
        }
        let Some(bytes) = salvage::read_file(disk, Folder::Index, NAME)? else {
            return Ok(None);
        };
        let header = Header::decode(&bytes, IDENTITY, Folder::Index, NAME)?;
        Ok(header.map(|header| Self { bytes, header }))
    }

    pub fn length_bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The latest part for each id, going by the increments up to the first that is not whole.
    pub fn fold(&self) -> (BTreeMap<u64, &[u8]>, Journal) {
        let mut parts = BTreeMap::new();
        let mut offset = HEADER_BYTES as usize;
        while let Some(increment) = self.increment_at(offset) {
            overlay(&mut parts, increment);
            offset += FRAME_BYTES + increment.len();
        }
        let journal = Journal {
            salt: self.header.salt,
            length_bytes: offset as u64,
            folded_bytes: parts.values().map(|part| part.len() as u64).sum(),
        };
        (parts, journal)
    }

    /// Whether a whole increment lies somewhere after the end of `journal`.
    pub fn has_increment_past(&self, journal: Journal) -> bool {
        (journal.length_bytes as usize..self.bytes.len())
            .any(|offset| self.increment_at(offset).is_some())
    }

    fn increment_at(&self, offset: usize) -> Option<&[u8]> {
        whole_file::content_at(&self.bytes, offset, self.header.salt, Kind::Increment)
    }
}

fn overlay<'a>(parts: &mut BTreeMap<u64, &'a [u8]>, mut increment: &'a [u8]) {
    while let Some((id, part)) = take_part(&mut increment) {
        match part {
            [] => parts.remove(&id),
            _ => parts.insert(id, part),
        };
    }
}

impl Journal {
    pub fn length_bytes(self) -> u64 {
        self.length_bytes
    }

    /// Cuts off whatever follows the last whole increment, so that it cannot come back later.
    pub fn trim(self, disk: &dyn Disk) -> Result<()> {
        (disk.open(Folder::Index, NAME, Access::Write))
            .and_then(|file| file.truncate(self.length_bytes).and_then(|()| file.sync()))
            .context("write", Folder::Index, NAME)
    }

    /// Whether the file is `slack_bytes` over twice the size of what it says.
    pub fn is_bloated(self, slack_bytes: u64) -> bool {
        self.length_bytes > 2 * self.folded_bytes + slack_bytes
    }

    /// Adds an increment, durably. Returns the journal and how much was written.
    pub fn add(self, disk: &dyn Disk, increment: &mut Increment) -> Result<(Self, u64)> {
        let record = increment.record.seal(self.salt, self.length_bytes);
        (disk.open(Folder::Index, NAME, Access::Write))
            .and_then(|file| {
                // Someone may have deleted the file since, which is allowed.
                if file.length_bytes()? != self.length_bytes {
                    return Err(io::Error::other("it has been changed or damaged"));
                }
                file.write_at(record, self.length_bytes)?;
                file.sync()
            })
            .context("write", Folder::Index, NAME)?;
        let length_bytes = self.length_bytes + record.len() as u64;
        let journal = Self {
            length_bytes,
            ..self
        };
        Ok((journal, record.len() as u64))
    }

    /// Replaces the file, atomically, by one with a single increment that holds everything.
    pub fn create(disk: &dyn Disk, increment: &mut Increment) -> Result<(Self, u64)> {
        let record = &mut increment.record;
        let (salt, length_bytes) =
            whole_file::replace(disk, Folder::Index, NAME, IDENTITY, record)?;
        let journal = Self {
            salt,
            length_bytes,
            folded_bytes: length_bytes,
        };
        Ok((journal, length_bytes))
    }
}
