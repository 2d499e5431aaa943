//! The contents of the two records on the hot path: write headers and messages.

use super::Location;
use super::frame::FRAME_BYTES;
use crate::disk::BLOCK_BYTES;
use crate::{LaneId, QueueId, varint};
use bytes::{Buf, BufMut};

/// The size of a write header, with its frame.
pub const WRITE_HEADER_BYTES: usize = FRAME_BYTES + 13;

/// The record that opens each write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteHeader {
    /// The size of the write's records, this one included. Zeros fill its last block.
    pub length_bytes: u32,
    /// The end of the last batch known to be on the device. This vouches for all before it.
    pub synced: Location,
    /// The log is consistent at the end of this write, so recovery may stop there.
    pub ends_batch: bool,
    /// The next write opens the next segment.
    pub ends_segment: bool,
}

impl WriteHeader {
    pub fn encode(&self, mut content: &mut [u8]) {
        content.put_u32_le(self.length_bytes);
        content.put_u64_le(self.synced.to_bits());
        content.put_u8(u8::from(self.ends_batch) | u8::from(self.ends_segment) << 1);
    }

    pub fn decode(mut content: &[u8]) -> Option<Self> {
        let length_bytes = content.try_get_u32_le().ok()?;
        let synced = Location::from_bits(content.try_get_u64_le().ok()?);
        let flags = content.try_get_u8().ok()?;
        (length_bytes as usize >= WRITE_HEADER_BYTES).then_some(Self {
            length_bytes,
            synced,
            ends_batch: flags & 1 != 0,
            ends_segment: flags & 2 != 0,
        })
    }

    /// Where the write after this one starts, if this one starts at `start`.
    pub fn next_write(&self, start: Location) -> Location {
        if self.ends_segment {
            return Location::start_of(start.segment + 1);
        }
        let end = start.offset_bytes + self.length_bytes;
        Location {
            offset_bytes: end.next_multiple_of(BLOCK_BYTES as u32),
            ..start
        }
    }
}

/// A message's place in one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub queue: QueueId,
    pub lane: LaneId,
    pub sequence: u64,
    /// For a transient message, the first durable one of its priority that it comes before.
    pub precedes: u64,
}

/// A message record, apart from its places.
#[derive(Clone, Copy, Debug)]
pub struct MessageRecord<'a> {
    pub enqueued_ms: u64,
    pub expires_ms: Option<u64>,
    pub envelope: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> MessageRecord<'a> {
    #[inline]
    pub fn content_bytes_max(&self, places: &[Place]) -> usize {
        (4 + 4 * places.len()) * varint::BYTES_MAX + self.envelope.len() + self.body.len()
    }

    /// Returns how much of `content` it used.
    #[inline]
    pub fn encode(&self, places: &[Place], content: &mut [u8]) -> usize {
        let mut at = 0;
        let mut put = |value| varint::put(content, &mut at, value);
        put((places.len() as u64) << 1 | u64::from(self.expires_ms.is_some()));
        for place in places {
            put(place.queue.0);
            put(place.lane.0.into());
            put(place.sequence);
            if !place.lane.is_durable() {
                put(place.precedes);
            }
        }
        put(self.enqueued_ms);
        if let Some(expires_ms) = self.expires_ms {
            put(expires_ms);
        }
        put(self.envelope.len() as u64);
        for part in [self.envelope, self.body] {
            content[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        at
    }

    /// Decodes a record, and leaves its places in `places`.
    #[inline]
    pub fn decode(mut content: &'a [u8], places: &mut Vec<Place>) -> Option<Self> {
        let mut take = || varint::take(&mut content);
        let count_and_expiry = take()?;
        places.clear();
        for _ in 0..count_and_expiry >> 1 {
            let queue = QueueId(take()?);
            let lane = LaneId(u16::try_from(take()?).ok()?);
            places.push(Place {
                queue,
                lane,
                sequence: take()?,
                precedes: if lane.is_durable() { 0 } else { take()? },
            });
        }
        let enqueued_ms = take()?;
        let expires_ms = match count_and_expiry & 1 {
            0 => None,
            _ => Some(take()?),
        };
        let envelope_bytes = usize::try_from(take()?).ok()?;
        let (envelope, body) = content.split_at_checked(envelope_bytes)?;
        Some(Self {
            enqueued_ms,
            expires_ms,
            envelope,
            body,
        })
    }
}
