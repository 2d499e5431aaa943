//! Group commit: gathers records into writes, and tracks how far the log is durable.
//!
//! A record gets its location and salt when it is appended, before its segment need exist.
//! Every write starts on a new block, so none can harm confirmed data. A batch may span writes and
//! segments; only its last write says `ends_batch`, and recovery stops only at such a write.

use super::control::{self, Control};
use super::frame::{self, FRAME_BYTES, Kind};
use super::name::FileName;
use super::record::{MessageRecord, Place, WRITE_HEADER_BYTES, WriteHeader};
use super::{Extent, Location};
use crate::disk::{AlignedBuffer, BLOCK_BYTES, Disk, File, Folder, LogWrite, WRITES_IN_FLIGHT_MAX};
use crate::error::{Context, Result};
use crate::{Latencies, Ticket};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// Segments held ready beyond the present one. They also take the acks when the disk is full.
const SEGMENTS_AHEAD: u32 = 2;
const WRITE_BYTES_MAX: usize = 1 << 20;
/// Small records are checksummed in runs: reading bytes the moment they are stored stalls the CPU.
const UNSUMMED_BYTES_MAX: usize = 8 << 10;
/// Writes shorter than this gain from going over blocks that were written before.
const SMALL_WRITE_BYTES: u64 = 32 << 10;

/// A segment that the writer has reached or soon will.
pub struct Segment {
    pub id: u32,
    pub salt: u32,
    /// `None` until the file exists durably.
    pub file: Option<Arc<dyn File>>,
    pub allocated_bytes: u64,
}

/// What must happen before the writer can go on without waiting.
pub enum Need {
    Segment {
        id: u32,
        salt: u32,
    },
    /// A large record runs past the end of its segment.
    Space {
        id: u32,
        file: Arc<dyn File>,
        length_bytes: u64,
    },
}

struct Write {
    start: Location,
    header: WriteHeader,
    /// `None` once the disk has it.
    buffer: Option<AlignedBuffer>,
    started_at: Duration,
    finished: bool,
}

impl Write {
    fn padded_bytes(&self) -> usize {
        (self.header.length_bytes as usize).next_multiple_of(BLOCK_BYTES)
    }

    /// A write leaves a block free for the one that will end its segment.
    fn file_bytes(&self) -> u64 {
        let spare = if self.header.ends_segment {
            0
        } else {
            BLOCK_BYTES
        };
        u64::from(self.start.offset_bytes) + (self.padded_bytes() + spare) as u64
    }
}

pub struct Writer {
    disk: Arc<dyn Disk>,
    segment_bytes: usize,
    write_bytes: usize,
    /// From the oldest with an unfinished write to the last one held ready.
    segments: VecDeque<Segment>,

    /// Where the open write starts, or the next one will.
    position: Location,
    salt: u32,
    open: AlignedBuffer,
    /// Zero when no write is open.
    used_bytes: usize,
    /// The records before this have their checksums.
    summed_bytes: usize,
    room_bytes: usize,
    /// Part of the present batch is in a closed write.
    batch_split: bool,

    closed: VecDeque<Write>,
    closed_bytes: usize,
    /// The number of `closed[0]`.
    first_number: u64,
    /// How many of `closed` have gone to the disk.
    started: usize,
    idle_buffers: Vec<AlignedBuffer>,
    scratch: Vec<u8>,

    issued: Ticket,
    durable: Ticket,
    written: Location,
    synced: Location,
    /// The last batch has records, and no later write says that they are on the device.
    unvouched: bool,

    /// The time of the commit under way.
    pub now: Duration,
    pub latencies: Latencies,
    pub writes: u64,
    pub written_bytes: u64,
    /// A moving average of the size of a write.
    usual_write_bytes: u64,
}

impl Writer {
    /// Goes on at `position`, which is in `segment`. All before it is durable.
    pub fn new(
        disk: Arc<dyn Disk>,
        segment_bytes: u32,
        segment: Segment,
        position: Location,
    ) -> Self {
        let segment_bytes = segment_bytes as usize;
        let mut writer = Self {
            disk,
            segment_bytes,
            write_bytes: (segment_bytes / 4).min(WRITE_BYTES_MAX),
            position,
            salt: segment.salt,
            segments: VecDeque::from([segment]),
            open: AlignedBuffer::default(),
            used_bytes: 0,
            summed_bytes: 0,
            room_bytes: 0,
            batch_split: false,
            closed: VecDeque::new(),
            closed_bytes: 0,
            first_number: 0,
            started: 0,
            idle_buffers: Vec::new(),
            scratch: Vec::new(),
            issued: Ticket::NONE,
            durable: Ticket::NONE,
            written: position,
            synced: position,
            unvouched: false,
            now: Duration::ZERO,
            latencies: Latencies::default(),
            writes: 0,
            written_bytes: 0,
            usual_write_bytes: 0,
        };
        writer.plan_segments();
        writer
    }

    /// Where the next write starts, and the salt of that segment.
    pub fn position(&self) -> (Location, u32) {
        (self.position, self.salt)
    }

    /// Records before this can be read back.
    pub fn written(&self) -> Location {
        self.written
    }

    /// The content of a record that has not yet gone to the disk.
    pub fn unstarted_content(&self, extent: Extent) -> Option<&[u8]> {
        let closed = self
            .closed
            .iter()
            .map(|write| (write.start, write.buffer.as_ref()));
        let mut writes = closed.chain([(self.position, Some(&self.open))]);
        let (start, buffer) = writes.rfind(|write| write.0 <= extent.location)?;
        let at = (extent.location.to_bits() - start.to_bits()) as usize;
        buffer?.get(at + FRAME_BYTES..at + extent.record_bytes as usize)
    }

    /// The ticket of the last batch that was ended.
    #[inline]
    pub fn issued(&self) -> Ticket {
        self.issued
    }

    pub fn durable(&self) -> Ticket {
        self.durable
    }

    #[inline]
    pub fn has_open_write(&self) -> bool {
        self.used_bytes > 0
    }

    /// Whether everything appended is on the device.
    pub fn is_idle(&self) -> bool {
        !self.has_open_write() && self.closed.is_empty()
    }

    pub fn has_write_in_flight(&self) -> bool {
        self.closed
            .iter()
            .take(self.started)
            .any(|write| !write.finished)
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        // The last segment is kept for the removals that let a full disk be emptied.
        self.closed_bytes + self.used_bytes < WRITES_IN_FLIGHT_MAX * self.write_bytes
            && self.has_segment_ahead()
    }

    /// Whether the segment after the present one is ready.
    #[inline]
    pub fn has_segment_ahead(&self) -> bool {
        self.segment(self.position.segment + 1).file.is_some()
    }

    /// How many of the segments that the writer has reached, or holds ready, are yet to be made.
    pub fn segments_missing(&self) -> usize {
        self.segments
            .iter()
            .filter(|one| one.file.is_none())
            .count()
    }

    pub fn writes_are_small(&self) -> bool {
        self.usual_write_bytes < SMALL_WRITE_BYTES
    }

    /// Whether a record of this size may make its segment grow, instead of opening the next.
    #[inline]
    pub fn is_large(&self, record_bytes: usize) -> bool {
        record_bytes >= self.segment_bytes / 4
    }

    #[inline]
    pub fn append_message(&mut self, record: &MessageRecord<'_>, places: &[Place]) -> Extent {
        self.append(Kind::Message, record.content_bytes_max(places), |content| {
            record.encode(places, content)
        })
    }

    pub fn append_control(&mut self, record: &Control<'_>) -> Extent {
        let mut encoded = std::mem::take(&mut self.scratch);
        encoded.clear();
        control::encode(record, &mut encoded);
        let extent = self.append(Kind::Control, encoded.len(), |content| {
            content.copy_from_slice(&encoded);
            encoded.len()
        });
        encoded.shrink_to(BLOCK_BYTES);
        self.scratch = encoded;
        extent
    }

    #[inline]
    fn append(
        &mut self,
        kind: Kind,
        content_bytes_max: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Extent {
        let record_bytes_max = FRAME_BYTES + content_bytes_max;
        if self.used_bytes + record_bytes_max > self.room_bytes {
            self.make_room(record_bytes_max);
        }
        let location = Location {
            offset_bytes: self.position.offset_bytes + self.used_bytes as u32,
            ..self.position
        };
        let room = &mut self.open[self.used_bytes..][..record_bytes_max];
        let record_bytes = FRAME_BYTES + fill(&mut room[FRAME_BYTES..]);
        let seed = frame::seed(self.salt, location.offset_bytes);
        frame::describe(&mut room[..record_bytes], kind, seed);
        self.used_bytes += record_bytes;
        if self.used_bytes - self.summed_bytes >= UNSUMMED_BYTES_MAX {
            self.sum_records();
        }
        Extent {
            location,
            record_bytes: record_bytes as u32,
        }
    }

    fn sum_records(&mut self) {
        let records = &mut self.open[..self.used_bytes];
        while self.summed_bytes < records.len() {
            let seed = frame::seed(
                self.salt,
                self.position.offset_bytes + self.summed_bytes as u32,
            );
            self.summed_bytes += frame::sum(&mut records[self.summed_bytes..], seed);
        }
    }

    /// Opens a write that has room for `record_bytes`, in this segment or the next.
    #[cold]
    fn make_room(&mut self, record_bytes: usize) {
        let needed_bytes = WRITE_HEADER_BYTES + record_bytes;
        let limit = self.segment_bytes - BLOCK_BYTES;
        let start =
            self.position.offset_bytes as usize + self.used_bytes.next_multiple_of(BLOCK_BYTES);
        let stays = start + needed_bytes <= limit || (self.is_large(record_bytes) && start < limit);
        if !stays && !self.has_open_write() {
            self.open_write(WRITE_HEADER_BYTES);
        }
        if self.has_open_write() {
            self.close_write(false, !stays);
        }
        self.open_write(needed_bytes);
        let left_bytes = limit.saturating_sub(self.position.offset_bytes as usize);
        self.room_bytes = left_bytes.clamp(needed_bytes, self.open.len());
    }

    fn open_write(&mut self, needed_bytes: usize) {
        let fitting = (self.idle_buffers.iter()).rposition(|buffer| buffer.len() >= needed_bytes);
        self.open = match fitting {
            Some(at) => self.idle_buffers.remove(at),
            // The slack lets the next record of about this size use the buffer again.
            None => AlignedBuffer::new(self.write_bytes.max(needed_bytes + needed_bytes / 16)),
        };
        (self.used_bytes, self.summed_bytes) = (WRITE_HEADER_BYTES, WRITE_HEADER_BYTES);
    }

    fn close_write(&mut self, ends_batch: bool, ends_segment: bool) {
        self.sum_records();
        let used_bytes = std::mem::take(&mut self.used_bytes);
        let mut buffer = std::mem::take(&mut self.open);
        buffer[used_bytes..used_bytes.next_multiple_of(BLOCK_BYTES)].fill(0);
        let write = Write {
            start: self.position,
            header: WriteHeader {
                length_bytes: used_bytes as u32,
                synced: Location::NONE,
                ends_batch,
                ends_segment,
            },
            buffer: Some(buffer),
            started_at: Duration::ZERO,
            finished: false,
        };
        self.room_bytes = 0;
        self.batch_split = !ends_batch;
        self.unvouched = used_bytes > WRITE_HEADER_BYTES;
        self.position = write.header.next_write(write.start);
        self.closed_bytes += write.padded_bytes();
        self.closed.push_back(write);
        if ends_segment {
            self.plan_segments();
            self.salt = self.segment(self.position.segment).salt;
        }
    }

    /// Whether to end the batch now. While the device is busy, the next write gathers more.
    pub fn is_ready_for_batch(&self) -> bool {
        self.closed.is_empty() || self.batch_split || self.used_bytes >= self.write_bytes / 2
    }

    pub fn end_batch(&mut self) {
        if self.has_open_write() {
            self.close_write(true, false);
            self.issued = self.issued.next();
        }
    }

    /// Whether damage to the last batch would still pass for a torn tail.
    pub fn needs_vouching(&self) -> bool {
        self.unvouched && self.is_idle()
    }

    /// Adds an empty write, whose only job is to say how far the log is synced.
    pub fn vouch(&mut self) {
        self.make_room(0);
        self.end_batch();
    }

    /// Ends the segment early, so that all written so far is in sealed files.
    pub fn seal_segment(&mut self) {
        if !self.has_open_write() {
            self.open_write(WRITE_HEADER_BYTES);
        }
        self.close_write(false, true);
        self.vouch();
    }

    /// Hands the disk as many closed writes as it can take.
    pub fn start_writes(&mut self) {
        while self.started < self.closed.len().min(WRITES_IN_FLIGHT_MAX) {
            let write = &self.closed[self.started];
            let segment = self.segment(write.start.segment);
            let fits = write.file_bytes() <= segment.allocated_bytes;
            let Some(file) = segment.file.clone().filter(|_| fits) else {
                return;
            };
            let seed = frame::seed(segment.salt, write.start.offset_bytes);
            let write = &mut self.closed[self.started];
            let mut buffer = write.buffer.take().expect("a write starts once");
            write.header.synced = self.synced;
            write.started_at = self.now;
            write.header.encode(&mut buffer[FRAME_BYTES..]);
            frame::seal(&mut buffer[..WRITE_HEADER_BYTES], Kind::Write, seed);
            self.disk.start_write(LogWrite {
                number: self.first_number + self.started as u64,
                file,
                offset_bytes: write.start.offset_bytes.into(),
                buffer,
                length_bytes: write.padded_bytes(),
            });
            self.started += 1;
        }
    }

    /// Takes in finished writes. After an error, the writer must not be used to write again: the
    /// kernel may have dropped the bytes, and a retry could succeed without them.
    pub fn collect_writes(&mut self) -> Result<()> {
        while let Some((finished, outcome)) = self.disk.finished_write() {
            let write = &mut self.closed[(finished.number - self.first_number) as usize];
            if outcome.is_err() {
                let name = FileName::segment(write.start.segment).to_string();
                return outcome.context("write", Folder::Log, &name);
            }
            write.finished = true;
            // While the caller blocks, its clock stands still and there is nothing to measure.
            if self.now > write.started_at {
                self.latencies.record(self.now - write.started_at);
            }
            self.keep_buffer(finished.buffer);
            self.advance();
        }
        Ok(())
    }

    /// Moves past finished writes in order, so that a confirm never runs ahead of an earlier write.
    fn advance(&mut self) {
        while let Some(write) = self.closed.pop_front_if(|write| write.finished) {
            self.first_number += 1;
            self.started -= 1;
            self.closed_bytes -= write.padded_bytes();
            self.writes += 1;
            self.written_bytes += write.padded_bytes() as u64;
            self.usual_write_bytes = (7 * self.usual_write_bytes + write.padded_bytes() as u64) / 8;
            self.written = write.header.next_write(write.start);
            if write.header.ends_batch {
                self.synced = self.written;
                self.durable = self.durable.next();
            }
            if write.header.ends_segment {
                self.segments.pop_front();
            }
        }
    }

    fn keep_buffer(&mut self, buffer: AlignedBuffer) {
        if buffer.len() <= self.segment_bytes {
            if self.idle_buffers.len() > WRITES_IN_FLIGHT_MAX {
                self.idle_buffers.remove(0);
            }
            self.idle_buffers.push(buffer);
        }
    }

    /// Gives back the memory of a busy spell.
    pub fn release_buffers(&mut self) {
        self.idle_buffers.clear();
    }

    fn segment(&self, id: u32) -> &Segment {
        &self.segments[(id - self.segments[0].id) as usize]
    }

    fn plan_segments(&mut self) {
        let planned = self.segments[0].id + self.segments.len() as u32;
        for id in planned..=self.position.segment + SEGMENTS_AHEAD {
            self.segments.push_back(Segment {
                id,
                salt: self.disk.random(),
                file: None,
                allocated_bytes: 0,
            });
        }
    }

    /// The most pressing of the writer's needs.
    pub fn need(&self) -> Option<Need> {
        if let Some(write) = self.closed.get(self.started) {
            let segment = self.segment(write.start.segment);
            if let Some(file) = &segment.file
                && write.file_bytes() > segment.allocated_bytes
            {
                return Some(Need::Space {
                    id: segment.id,
                    file: file.clone(),
                    length_bytes: write.file_bytes(),
                });
            }
        }
        let &Segment { id, salt, .. } = (self.segments.iter()).find(|one| one.file.is_none())?;
        Some(Need::Segment { id, salt })
    }

    /// Meets a [`Need`].
    pub fn provide(&mut self, id: u32, file: Arc<dyn File>, allocated_bytes: u64) {
        let at = (id - self.segments[0].id) as usize;
        self.segments[at].file = Some(file);
        self.segments[at].allocated_bytes = allocated_bytes;
    }

    /// The bytes appended that the file system does not yet know about.
    pub fn unallocated_bytes(&self) -> u64 {
        (self.closed.iter().skip(self.started))
            .filter(|write| write.file_bytes() > self.segment(write.start.segment).allocated_bytes)
            .map(|write| write.padded_bytes() as u64)
            .sum()
    }
}
