//! Reads a lane's messages back from the log. This blocks, and runs on a worker.

use super::files::Pin;
use super::frame::Kind;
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

impl Request {
    pub fn run(&self, disk: &dyn Disk) -> Result<Fetched> {
        let mut fetched = Fetched::default();
        for (pin, entries) in &self.files {
            let (caching, stride_bytes_max) = if !pin.packed && self.is_long_run(entries) {
                (Caching::Bypass, DIRECT_STRIDE_BYTES)
            } else {
                (Caching::Keep, WINDOW_BYTES)
            };
            let mut reader = Reader::open(disk, **pin, self.written, caching)?;
            for range in self.read_file(&mut reader, stride_bytes_max, entries, &mut fetched)? {
                fetched
                    .damage
                    .push(damage::report(disk, &mut reader, range, Some(self.queue)));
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
        stride_bytes_max: u32,
        entries: &[Entry],
        fetched: &mut Fetched,
    ) -> Result<Vec<Range<u32>>> {
        let mut finder = Finder::new(reader)?;
        let slack_bytes = if reader.name().packed {
            2 * TABLE_STEP_BYTES
        } else {
            0
        };
        let span = |finder: &Finder, entry: &Entry| {
            let start = finder.offset_near(entry.location);
            start..start.saturating_add(entry.record_bytes.saturating_add(slack_bytes))
        };
        let runs: Vec<_> = entries
            .chunk_by(|one, next| {
                span(&finder, next).start <= span(&finder, one).end.saturating_add(GAP_BYTES_MAX)
            })
            .map(|run| {
                (
                    span(&finder, &run[0]).start..span(&finder, &run[run.len() - 1]).end,
                    run,
                )
            })
            .collect();
        // Every run is asked for before any is waited for, so that the device reads them together.
        runs.iter()
            .for_each(|(range, _)| reader.prefetch(range.clone()));
        if let [(range, run)] = &runs[..]
            && run.len() > 1
        {
            // A dense queue will want what follows next.
            reader.prefetch(range.end..range.end.saturating_add(range.len() as u32));
        }

        let (mut places, mut damaged) = (Vec::new(), Vec::<Range<u32>>::new());
        for (range, run) in runs {
            reader.stride_bytes = stride_bytes_max;
            for entry in run {
                let left_bytes = range.end.saturating_sub(span(&finder, entry).start);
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
