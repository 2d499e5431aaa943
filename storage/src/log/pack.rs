//! Packs: the live records of a range of segments, copied together by compaction.
//!
//! Each record carries its original location, and a sparse table at the end finds it by that. The
//! table only saves time: without it, a lookup walks the file.

use super::Location;
use super::frame::{self, FRAME_BYTES, Kind};
use super::name::{FileName, RESERVE};
use super::reader::{Reader, Record};
use crate::disk::{Access, BLOCK_BYTES, Disk, File, Folder};
use crate::error::{Context, Result};
use crate::header::{HEADER_BYTES, Header};
use bytes::{Buf, BufMut};
use std::ops::Range;
use std::sync::Arc;

/// The table has a row for the first record after each stretch of this size.
pub const TABLE_STEP_BYTES: u32 = BLOCK_BYTES as u32;
const ROW_BYTES: usize = 12;
const BUFFER_BYTES: usize = 512 << 10;

/// Sets space aside for the next pack, so that compaction can run on a full disk.
pub fn reserve(disk: &dyn Disk, length_bytes: u64) -> Result<()> {
    (disk.open(Folder::Log, RESERVE, Access::Write))
        .and_then(|file| file.allocate(length_bytes))
        .context("allocate", Folder::Log, RESERVE)
}

/// Writes a pack into the reserve. It has its own name only once it is whole and durable.
pub struct PackWriter {
    file: Arc<dyn File>,
    header: Header,
    name: FileName,
    buffer: Vec<u8>,
    /// Where `buffer` goes in the file.
    flushed_bytes: u32,
    table: Vec<u8>,
    next_row_at: u32,
}

impl PackWriter {
    pub fn create(disk: &dyn Disk, name: FileName) -> Result<Self> {
        let file = disk.open(Folder::Log, RESERVE, Access::Write);
        Ok(Self {
            file: file.context("open", Folder::Log, RESERVE)?,
            header: Header {
                identity: name.identity(),
                salt: disk.random(),
                table_offset_bytes: 0,
            },
            name,
            buffer: Vec::new(),
            flushed_bytes: HEADER_BYTES,
            table: Vec::new(),
            next_row_at: 0,
        })
    }

    fn length_bytes(&self) -> u32 {
        self.flushed_bytes + self.buffer.len() as u32
    }

    /// Adds a record. Records must come in order of location.
    pub fn push(&mut self, record: &Record, content: &[u8]) -> Result<()> {
        let (origin, offset) = (record.extent.location.to_bits(), self.length_bytes());
        if offset >= self.next_row_at {
            self.table.put_u64_le(origin);
            self.table.put_u32_le(offset);
            self.next_row_at = offset + TABLE_STEP_BYTES;
        }
        self.push_framed(record.kind, &[&origin.to_le_bytes(), content]);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn push_framed(&mut self, kind: Kind, parts: &[&[u8]]) {
        let seed = frame::seed(self.header.salt, self.length_bytes());
        let start = self.buffer.len();
        self.buffer.put_bytes(0, FRAME_BYTES);
        parts.iter().for_each(|part| self.buffer.put_slice(part));
        frame::seal(&mut self.buffer[start..], kind, seed);
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.file.write_at(&self.buffer, self.flushed_bytes.into());
        self.flushed_bytes = self.length_bytes();
        self.buffer.clear();
        written.context("write", Folder::Log, RESERVE)
    }

    /// Makes the pack durable under the reserve's name, and returns its length.
    pub fn finish(&mut self) -> Result<u64> {
        self.header.table_offset_bytes = self.length_bytes();
        let table = std::mem::take(&mut self.table);
        self.push_framed(Kind::Table, &[&table]);
        self.flush()?;
        let mut blocks = vec![0; HEADER_BYTES as usize];
        self.header.encode(&mut blocks);
        let length_bytes = u64::from(self.flushed_bytes);
        (self.file.write_at(&blocks, 0))
            .and_then(|()| self.file.truncate(length_bytes))
            .and_then(|()| self.file.sync())
            .context("write", Folder::Log, RESERVE)?;
        Ok(length_bytes)
    }

    /// Gives the pack its name. From here on a start prefers it to the files it covers, but they
    /// may go only once the folder has been synced.
    pub fn publish(self, disk: &dyn Disk) -> Result<()> {
        let name = self.name.to_string();
        (disk.rename(Folder::Log, RESERVE, &name)).context("create", Folder::Log, &name)
    }
}

/// Finds records by their original locations, in a segment or in a pack. Lookups go forwards.
pub struct Finder {
    /// Rows of (original location, offset). `None` in a segment, where the two are the same.
    table: Option<Vec<(Location, u32)>>,
    end: u32,
    cursor: u32,
}

impl Finder {
    pub fn new(reader: &mut Reader) -> Result<Self> {
        let mut finder = Self {
            table: None,
            end: reader.length_bytes(),
            cursor: HEADER_BYTES,
        };
        if reader.name().packed {
            let mut rows = Vec::new();
            if let Some(header) = reader.header() {
                finder.end = finder.end.min(header.table_offset_bytes);
                reader.prefetch(finder.end..reader.length_bytes());
                if let Some(table) = reader.record_at(finder.end)? {
                    rows.extend(
                        reader
                            .content(&table)
                            .chunks_exact(ROW_BYTES)
                            .map(|mut row| {
                                (Location::from_bits(row.get_u64_le()), row.get_u32_le())
                            }),
                    );
                }
            }
            finder.table = Some(rows);
        }
        Ok(finder)
    }

    /// An offset at or shortly before the record from `location`.
    pub fn offset_near(&self, location: Location) -> u32 {
        let Some(rows) = &self.table else {
            return location.offset_bytes;
        };
        let after = rows.partition_point(|row| row.0 <= location);
        after.checked_sub(1).map_or(HEADER_BYTES, |row| rows[row].1)
    }

    /// The record first written at `location`, or else the damaged bytes where it should be.
    #[inline]
    pub fn find(
        &mut self,
        reader: &mut Reader,
        location: Location,
        record_bytes: u32,
    ) -> Result<Result<Record, Range<u32>>> {
        if self.table.is_none() {
            let start = location.offset_bytes.min(self.end);
            let expected = start..start.saturating_add(record_bytes).min(self.end);
            return Ok(reader.record_at(location.offset_bytes)?.ok_or(expected));
        }
        self.cursor = self.cursor.max(self.offset_near(location)).min(self.end);
        let mut damaged = self.cursor..self.cursor;
        while self.cursor < self.end {
            let Some(record) = reader.record_at(self.cursor)? else {
                damaged = self.cursor..reader.resynchronize(self.cursor + 1..self.end)?;
                self.cursor = damaged.end;
                continue;
            };
            if record.extent.location > location {
                break;
            }
            if record.extent.location == location {
                return Ok(Ok(record));
            }
            self.cursor = record.end;
        }
        Ok(Err(damaged))
    }
}
