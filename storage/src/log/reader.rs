//! Reads records from one file of the log. These calls block, and run on a worker or at the start.
//!
//! Bytes are copied into a window first and checked there, so what is checked is what is used.

use super::frame::{self, FRAME_BYTES, Kind};
use super::name::FileName;
use super::record::{WRITE_HEADER_BYTES, WriteHeader};
use super::{Extent, Location};
use crate::disk::{Access, AlignedBuffer, BLOCK_BYTES, Disk, File, Folder, Map};
use crate::error::{Context, Result};
use crate::header::{HEADER_BYTES, Header};
use crate::salvage::LostBlocks;
use std::cmp::Ordering;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// In a pack, each record's content starts with the location that it was first written at.
pub const ORIGIN_BYTES: usize = 8;
/// How much a scan copies at a time: little enough to stay in the processor's cache.
pub const WINDOW_BYTES: u32 = 256 << 10;
const BLOCK: u32 = BLOCK_BYTES as u32;

enum Source {
    Mapped(Box<dyn Map>),
    Direct(AlignedBuffer),
}

/// Whether a sealed file is read through the page cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// For scattered records, and for blocks that others will want too.
    Keep,
    /// For a long run that is wanted once. Filling the cache would cost more than the reading.
    Bypass,
}

/// A record whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub kind: Kind,
    /// Where it was first written, and its size there.
    pub extent: Extent,
    /// Where it starts in this file, and where its content does.
    start: u32,
    content_start: u32,
    /// Where it ends in this file.
    pub end: u32,
}

impl Record {
    /// Where it is in this file.
    pub fn span(&self) -> Range<u32> {
        self.start..self.end
    }
}

/// What a scan meets.
pub enum Found<'a> {
    /// A message or control record, with its content.
    Record(Record, &'a [u8]),
    Damage(Range<u32>),
}

pub struct Reader<'a> {
    disk: &'a dyn Disk,
    name: FileName,
    file: Arc<dyn File>,
    source: Source,
    lost_blocks: LostBlocks,
    length_bytes: u32,
    /// `None` if both copies are damaged and the records imply none, which leaves none readable.
    header: Option<Header>,
    window: Vec<u8>,
    window_start: u32,
    /// How much to copy when a read misses the window.
    pub stride_bytes: u32,
}

impl<'a> Reader<'a> {
    /// Opens a file that nothing is writing.
    pub fn sealed(disk: &'a dyn Disk, name: FileName) -> Result<Self> {
        Self::new(disk, name, None, Caching::Keep)?.with_header()
    }

    /// Opens a file of a log that is being written, and is on the device up to `written`.
    pub fn open(
        disk: &'a dyn Disk,
        name: FileName,
        written: Location,
        caching: Caching,
    ) -> Result<Self> {
        Self::beside_writer(disk, name, written, caching)?.with_header()
    }

    /// Like [`Self::open`] for each of `names`, but the device reads their headers together. It
    /// stops short at a later file that does not open, so that one free descriptor is enough.
    pub fn open_some(
        disk: &'a dyn Disk,
        names: impl Iterator<Item = (FileName, Caching)>,
        written: Location,
    ) -> Result<Vec<Self>> {
        let mut opening =
            names.map(|(name, caching)| Self::beside_writer(disk, name, written, caching));
        let mut readers = Vec::from_iter(opening.next().transpose()?);
        readers.extend(opening.map_while(Result::ok));
        readers.into_iter().map(Self::with_header).collect()
    }

    fn beside_writer(
        disk: &'a dyn Disk,
        name: FileName,
        written: Location,
        caching: Caching,
    ) -> Result<Self> {
        if name.last_segment < written.segment {
            return Self::new(disk, name, None, caching);
        }
        // Reading ahead through the page cache would race with the writes.
        Self::new(disk, name, Some(written.offset_bytes), Caching::Bypass)
    }

    fn new(
        disk: &'a dyn Disk,
        name: FileName,
        written_bytes: Option<u32>,
        caching: Caching,
    ) -> Result<Self> {
        let text = name.to_string();
        let open = || -> io::Result<_> {
            let (file, source, length_bytes);
            if caching == Caching::Bypass {
                file = disk.open(Folder::Log, &text, Access::DirectRead)?;
                length_bytes =
                    written_bytes.map_or_else(|| file.length_bytes(), |bytes| Ok(bytes.into()))?;
                source = Source::Direct(Default::default());
            } else {
                file = disk.open(Folder::Log, &text, Access::Read)?;
                let map = file.map()?;
                (length_bytes, source) = (map.length_bytes(), Source::Mapped(map));
            }
            Ok((
                file,
                source,
                length_bytes.min((u32::MAX - BLOCK).into()) as u32,
            ))
        };
        let (file, source, length_bytes) = open().context("open", Folder::Log, &text)?;
        let reader = Self {
            disk,
            name,
            file,
            source,
            lost_blocks: LostBlocks::default(),
            length_bytes,
            header: None,
            window: Vec::new(),
            window_start: 0,
            stride_bytes: 0,
        };
        // Asked for first, or the fault would read far around it.
        reader.prefetch(0..HEADER_BYTES);
        Ok(reader)
    }

    fn with_header(mut self) -> Result<Self> {
        self.header = self.read_header(&self.name.to_string())?;
        self.stride_bytes = WINDOW_BYTES;
        if self.header.is_none() {
            self.header = super::salt::deduce_header(&mut self)?;
        }
        Ok(self)
    }

    fn read_header(&mut self, name: &str) -> Result<Option<Header>> {
        let identity = self.name.identity();
        let decode = |blocks: &[u8]| Header::decode(blocks, identity, Folder::Log, name);
        // Either copy will do, so no time is spent on one that cannot be read.
        for copies in [0..HEADER_BYTES, 0..BLOCK, BLOCK..HEADER_BYTES] {
            if self.read_window(copies).is_ok()
                && let Some(header) = decode(&self.window)?
            {
                return Ok(Some(header));
            }
        }
        decode(self.bytes(0..HEADER_BYTES)?)
    }

    /// Whether the device has failed to return some of what was read.
    pub fn has_lost_blocks(&self) -> bool {
        self.lost_blocks.any_in(0..u64::MAX)
    }

    pub fn name(&self) -> FileName {
        self.name
    }

    pub fn header(&self) -> Option<Header> {
        self.header
    }

    /// Whether both copies of the header are as they were written.
    pub fn has_whole_header(&mut self) -> Result<bool> {
        let Some(header) = self.header else {
            return Ok(false);
        };
        let mut blocks = [0; HEADER_BYTES as usize];
        header.encode(&mut blocks);
        Ok(self.bytes(0..HEADER_BYTES)? == blocks)
    }

    /// Whether this is a pack that reaches its table, and so has every record it was made with.
    pub fn is_complete_pack(&self) -> bool {
        let has_table = |header: Header| header.table_offset_bytes < self.length_bytes;
        self.name.packed && self.header.is_some_and(has_table)
    }

    pub fn length_bytes(&self) -> u32 {
        self.length_bytes
    }

    /// The part of this file that lies in `range` of the log. Neither bound is inside a pack.
    pub fn offsets_of(&self, range: Range<Location>) -> Range<u32> {
        let offset = |bound: Location| match bound.segment.cmp(&self.name.last_segment) {
            Ordering::Less => HEADER_BYTES,
            Ordering::Equal => bound.offset_bytes,
            Ordering::Greater => self.length_bytes,
        };
        offset(range.start)..offset(range.end)
    }

    pub fn prefetch(&self, range: Range<u32>) {
        if let Source::Mapped(map) = &self.source {
            map.prefetch(range.start.into()..range.end.into());
        }
    }

    /// The bytes in `range`, as far as the file has them.
    #[inline]
    pub fn bytes(&mut self, range: Range<u32>) -> Result<&[u8]> {
        let end = range.end.min(self.length_bytes);
        let start = range.start.min(end);
        if start < self.window_start || end > self.window_start + self.window.len() as u32 {
            self.fill_window(start..end)?;
        }
        let rest = (self.window.get((start - self.window_start) as usize..)).unwrap_or_default();
        Ok(&rest[..rest.len().min((end - start) as usize)])
    }

    /// Hands `range` to `write` in parts, each with its offset in the range.
    pub fn copy_out(
        &mut self,
        range: Range<u32>,
        mut write: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        self.prefetch(range.clone());
        range
            .clone()
            .step_by(WINDOW_BYTES as usize)
            .try_for_each(|start| {
                let part = self.bytes(start..range.end.min(start.saturating_add(WINDOW_BYTES)))?;
                write(part, (start - range.start).into())
            })
    }

    #[cold]
    fn fill_window(&mut self, wanted: Range<u32>) -> Result<()> {
        let end = match self.stride_bytes {
            // The device reads whole blocks anyway, and a search goes on byte by byte.
            0 => wanted.end.next_multiple_of(BLOCK),
            stride_bytes => (wanted.end).max(wanted.start.saturating_add(stride_bytes)),
        };
        if !self.lost_blocks.any_in(wanted.start.into()..end.into())
            && self.read_window(wanted.start..end).is_ok()
        {
            return Ok(());
        }
        // Each failure can take the device seconds, so nothing more is read that is not needed.
        self.stride_bytes = 0;
        let start = wanted.start - wanted.start % BLOCK;
        let end = wanted.end.next_multiple_of(BLOCK).min(self.length_bytes);
        let file = (&*self.file, Folder::Log, &*self.name.to_string());
        self.window = (self.lost_blocks).read(self.disk, file, start.into()..end.into())?;
        self.window_start = start;
        Ok(())
    }

    fn read_window(&mut self, range: Range<u32>) -> io::Result<()> {
        let range = range.start.min(self.length_bytes)..range.end.min(self.length_bytes);
        self.window.clear();
        self.window_start = range.start;
        match &mut self.source {
            Source::Mapped(map) => map.copy(range.start.into()..range.end.into(), &mut self.window),
            Source::Direct(blocks) => {
                self.window_start -= range.start % BLOCK;
                let wanted = (range.end.next_multiple_of(BLOCK) - self.window_start) as usize;
                if blocks.len() < wanted.max(1) {
                    *blocks = AlignedBuffer::new(wanted.max(1));
                }
                let read = (self.file).read_at(&mut blocks[..wanted], self.window_start.into())?;
                self.window.extend_from_slice(&blocks[..read]);
                Ok(())
            }
        }
    }

    /// The record at `offset`, if there is a whole one.
    #[inline]
    pub fn record_at(&mut self, offset: u32) -> Result<Option<Record>> {
        match self.header {
            Some(header) => self.record_salted(offset, header.salt),
            None => Ok(None),
        }
    }

    #[inline]
    pub(super) fn record_salted(&mut self, offset: u32, salt: u32) -> Result<Option<Record>> {
        let seed = frame::seed(salt, offset);
        let head = self.bytes(offset..offset.saturating_add(FRAME_BYTES as u32))?;
        let Some(frame) = frame::peek(head, seed) else {
            return Ok(None);
        };
        let Some(end) =
            (offset.checked_add(frame.record_bytes)).filter(|&end| end <= self.length_bytes)
        else {
            return Ok(None);
        };
        let (name, moved) = (self.name, self.name.packed && frame.kind != Kind::Table);
        let bytes = self.bytes(offset..end)?;
        if bytes.len() != frame.record_bytes as usize || !frame::is_whole(bytes, seed) {
            return Ok(None);
        }
        let mut location = Location {
            segment: name.first_segment,
            offset_bytes: offset,
        };
        if moved {
            match bytes[FRAME_BYTES..].first_chunk() {
                Some(origin) => location = Location::from_bits(u64::from_le_bytes(*origin)),
                None => return Ok(None),
            }
        }
        let origin_bytes = if moved { ORIGIN_BYTES as u32 } else { 0 };
        Ok(name
            .segments()
            .contains(&location.segment)
            .then_some(Record {
                kind: frame.kind,
                extent: Extent {
                    location,
                    record_bytes: frame.record_bytes - origin_bytes,
                },
                start: offset,
                content_start: offset + FRAME_BYTES as u32 + origin_bytes,
                end,
            }))
    }

    /// The content of the record just read, which is still in the window.
    #[inline]
    pub fn content(&self, record: &Record) -> &[u8] {
        let start = (record.content_start - self.window_start) as usize;
        &self.window[start..(record.end - self.window_start) as usize]
    }

    /// The header of the write at `offset`, if it is whole and the write fits in the file.
    pub fn write_at(&mut self, offset: u32) -> Result<Option<WriteHeader>> {
        let record = self.record_at(offset)?;
        Ok(record.and_then(|record| self.write_header(&record)))
    }

    fn write_header(&self, record: &Record) -> Option<WriteHeader> {
        let start = record.extent.location;
        let room_bytes = self.length_bytes.saturating_sub(start.offset_bytes);
        (record.kind == Kind::Write && !self.name.packed)
            .then(|| WriteHeader::decode(self.content(record)))?
            .filter(|header| header.length_bytes <= room_bytes && header.synced <= start)
            .filter(|header| header.synced.may_start_write())
    }

    /// Whether every record of the write at `offset` is whole.
    pub fn write_is_whole(&mut self, offset: u32, header: &WriteHeader) -> Result<bool> {
        let (mut at, end) = (
            offset + WRITE_HEADER_BYTES as u32,
            offset + header.length_bytes,
        );
        while at < end {
            match self.record_at(at)? {
                Some(record) => at = record.end,
                None => return Ok(false),
            }
        }
        Ok(at == end)
    }

    /// The start of the first whole record in `range`, or the end of `range`.
    pub fn resynchronize(&mut self, range: Range<u32>) -> Result<u32> {
        if self.header.is_some() {
            for offset in range.clone() {
                if self.record_at(offset)?.is_some() {
                    return Ok(offset);
                }
            }
        }
        Ok(range.end)
    }

    /// Visits the records from the start of `range`, which is the start of a write, to its end or
    /// the file's. The log there is known to have been synced, so what is not a record is damage.
    pub fn scan(
        &mut self,
        range: Range<u32>,
        mut visit: impl FnMut(Found<'_>) -> Result<()>,
    ) -> Result<()> {
        let table = self.header.map(|header| header.table_offset_bytes);
        let end =
            (range.end.min(self.length_bytes)).min(table.filter(|&at| at > 0).unwrap_or(u32::MAX));
        self.prefetch(range.start..end);
        let mut offset = range.start;
        // The end of the present write's records, and whether it ends the segment.
        let mut write: Option<(u32, bool)> = None;
        while offset < end {
            if let Some((write_end, ends_segment)) = write.take_if(|write| offset >= write.0) {
                if ends_segment {
                    break;
                }
                offset = offset.max(write_end.next_multiple_of(BLOCK));
                continue;
            }
            let Some(record) = self.record_at(offset)? else {
                let limit = write.map_or(end, |write| write.0);
                let next = self.resynchronize(offset + 1..limit)?;
                if write.is_some() || !self.is_padding(offset..next)? {
                    visit(Found::Damage(offset..next))?;
                }
                offset = next;
                continue;
            };
            if let Some(header) = self.write_header(&record) {
                write = Some((offset + header.length_bytes, header.ends_segment));
            } else if matches!(record.kind, Kind::Message | Kind::Control) {
                visit(Found::Record(record, self.content(&record)))?;
            }
            offset = record.end;
        }
        Ok(())
    }

    /// Whether `range` can be the padding of a write whose header was lost.
    fn is_padding(&mut self, range: Range<u32>) -> Result<bool> {
        let fills_block = range.start.next_multiple_of(BLOCK) == range.end && !self.name.packed;
        Ok(fills_block && self.bytes(range)?.iter().all(|&byte| byte == 0))
    }
}
