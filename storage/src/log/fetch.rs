//! Reads a lane's messages back from the log. This blocks, and runs on a worker.

use super::files::Pin;
use super::frame::Kind;
use super::name::FileName;
use super::pack::{Finder, TABLE_STEP_BYTES};
use super::reader::{Caching, Reader, WINDOW_BYTES};
use super::record::MessageRecord;
use super::{Location, damage};
use crate::disk::Disk;
use crate::error::Result;
use crate::index::page::Entry;
use crate::queue::arena::Arena;
use crate::{Damage, LaneId, QueueId};
use bytes::Bytes;
use std::ops::Range;

/// Records closer than this are read together with what lies between them.
const GAP_BYTES_MAX: u32 = 16 << 10;
/// Nothing is read ahead past the page cache, so each request is large.
const DIRECT_STRIDE_BYTES: u32 = 640 << 10;
/// A queue that shares the log with many others has a few records in each of many files.
const OPEN_FILES_MAX: usize = 16;

pub struct Request {
    pub queue: QueueId,
    pub lane: LaneId,
    pub written: Location,
    /// A run of the lane's own records is read past the page cache from this length.
    pub direct_bytes_min: u64,
    /// The messages in order, by file.
    pub files: Vec<(Pin, Vec<Entry>)>,
}

#[derive(Default)]
pub struct Fetched {
    /// By sequence. `None` is a message lost to damage.
    pub payloads: Vec<(u64, Option<Bytes>)>,
    pub damage: Vec<Damage>,
    arena: Arena,
}

/// The part of a file that holds the record of `entry`.
fn span(file: FileName, finder: &Finder, entry: &Entry) -> Range<u32> {
    let slack_bytes = if file.packed { 2 * TABLE_STEP_BYTES } else { 0 };
    let start = finder.offset_near(entry.location);
    start..start.saturating_add(entry.record_bytes.saturating_add(slack_bytes))
}

/// Where the wanted records of one file are.
struct Plan<'a> {
    finder: Finder,
    runs: Vec<(Range<u32>, &'a [Entry])>,
    stride_bytes_max: u32,
}

impl<'a> Plan<'a> {
    /// Has the device start on `entries`.
    fn start(reader: &mut Reader, caching: Caching, entries: &'a [Entry]) -> Result<Self> {
        let finder = Finder::new(reader)?;
        let name = reader.name();
        let span = |entry: &Entry| span(name, &finder, entry);
        let runs: Vec<_> = entries
            .chunk_by(|one, next| span(next).start <= span(one).end.saturating_add(GAP_BYTES_MAX))
            .map(|run| (span(&run[0]).start..span(&run[run.len() - 1]).end, run))
            .collect();
        runs.iter()
            .for_each(|(range, _)| reader.prefetch(range.clone()));
        if let [(range, run)] = &runs[..]
            && run.len() > 1
        {
            // A dense queue will want what follows next.
            reader.prefetch(range.end..range.end.saturating_add(range.len() as u32));
        }
        let stride_bytes_max = match caching {
            Caching::Keep => WINDOW_BYTES,
            Caching::Bypass => DIRECT_STRIDE_BYTES,
        };
        Ok(Self {
            finder,
            runs,
            stride_bytes_max,
        })
    }
}

impl Request {
    pub fn run(&self, disk: &dyn Disk) -> Result<Fetched> {
        let mut fetched = Fetched::default();
        let mut files = self.files.iter().map(|(pin, entries)| {
            let is_direct = !pin.packed && self.is_long_run(entries);
            let caching = if is_direct {
                Caching::Bypass
            } else {
                Caching::Keep
            };
            (**pin, caching, entries)
        });
        while files.len() > 0 {
            let names = files
                .clone()
                .take(OPEN_FILES_MAX)
                .map(|(name, caching, _)| (name, caching));
            let mut readers = Reader::open_some(disk, names, self.written)?;
            // Every run is asked for before any is waited for, so that the device reads them together.
            let plans = (readers.iter_mut().zip(&mut files))
                .map(|(reader, (_, caching, entries))| Plan::start(reader, caching, entries))
                .collect::<Result<Vec<_>>>()?;
            for (mut reader, plan) in readers.into_iter().zip(plans) {
                for range in self.read_file(&mut reader, plan, &mut fetched)? {
                    let report = damage::report(disk, &mut reader, range, Some(self.queue));
                    fetched.damage.push(report);
                }
            }
        }
        Ok(fetched)
    }

    /// Whether records that no other queue has make up most of a long stretch of one segment.
    fn is_long_run(&self, entries: &[Entry]) -> bool {
        let own = entries.iter().filter(|entry| entry.holders == 1);
        let own_bytes: u64 = own.map(|entry| u64::from(entry.record_bytes)).sum();
        let offset = |entry: Option<&Entry>| entry.map_or(0, |entry| entry.location.offset_bytes);
        let span_bytes = offset(entries.last()).saturating_sub(offset(entries.first()));
        own_bytes >= self.direct_bytes_min && 4 * own_bytes >= 3 * u64::from(span_bytes)
    }

    /// Returns the damaged stretches.
    fn read_file(
        &self,
        reader: &mut Reader,
        Plan {
            mut finder,
            runs,
            stride_bytes_max,
        }: Plan<'_>,
        fetched: &mut Fetched,
    ) -> Result<Vec<Range<u32>>> {
        let (mut places, mut damaged) = (Vec::new(), Vec::<Range<u32>>::new());
        for (range, run) in runs {
            reader.stride_bytes = stride_bytes_max;
            for entry in run {
                let left_bytes = range
                    .end
                    .saturating_sub(span(reader.name(), &finder, entry).start);
                reader.stride_bytes = reader.stride_bytes.min(left_bytes);
                let found = finder.find(reader, entry.location, entry.record_bytes)?;
                let message = found.and_then(|record| {
                    let message = MessageRecord::decode(reader.content(&record), &mut places);
                    let is_ours = places.iter().any(|place| {
                        (place.queue, place.lane, place.sequence)
                            == (self.queue, self.lane, entry.sequence)
                    });
                    message
                        .filter(|message| message.body.len() == entry.body_bytes as usize)
                        .filter(|_| is_ours && record.kind == Kind::Message)
                        .ok_or(record.span())
                });
                let payload = match (message, damaged.last_mut()) {
                    (Ok(message), _) => Some(fetched.arena.copy(message.envelope, message.body)),
                    // The pack is whole and lacks it: it has been removed and compacted away since it
                    // was asked for, or compaction met damage there and has reported that.
                    (Err(range), _) if range.is_empty() && reader.is_complete_pack() => None,
                    (Err(range), Some(last)) if range.start <= last.end => {
                        last.end = last.end.max(range.end);
                        None
                    }
                    (Err(range), _) => {
                        damaged.push(range);
                        None
                    }
                };
                fetched.payloads.push((entry.sequence, payload));
            }
        }
        Ok(damaged)
    }
}
