//! Index entries and the pages that hold them.
//!
//! An entry is stored as its difference from what the one before predicts. A steady stream costs
//! one byte a message, and even an uneven one a quarter of what fixed-width entries would.

use crate::log::files::Claims;
use crate::log::frame;
use crate::log::record::{MessageRecord, Place};
use crate::log::{Extent, Location};
use crate::sequence_set::SequenceSet;
use crate::{FORMAT_VERSION, varint};
use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const PAGE_BYTES: usize = 2048;
const MAGIC: &[u8; 4] = b"WIDX";
const PAGE_HEADER_BYTES: usize = 30;
const FIELDS: usize = 8;
const ENTRY_BYTES_MAX: usize = 1 + FIELDS * varint::BYTES_MAX;
/// Few entries take more than this.
const ENTRY_BYTES_USUAL: usize = 24;
/// Every short queue has an open page, so doubling its room would waste too much.
const GROWTH_BYTES_MAX: usize = 192;
const NEVER: u64 = u64::MAX;

/// What a queue knows of a message without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub sequence: u64,
    /// [`Location::NONE`] for a transient message that has not been paged out.
    pub location: Location,
    pub record_bytes: u32,
    pub body_bytes: u32,
    /// How many queues the record was written for.
    pub holders: u32,
    pub enqueued_ms: u64,
    expires_ms: u64,
    /// See [`Place::precedes`].
    pub precedes: u64,
}

impl Entry {
    #[inline]
    pub fn new(place: &Place, record: &MessageRecord<'_>, extent: Extent, holders: u32) -> Self {
        Self {
            sequence: place.sequence,
            location: extent.location,
            record_bytes: extent.record_bytes,
            body_bytes: record.body.len() as u32,
            holders,
            enqueued_ms: record.enqueued_ms,
            expires_ms: record.expires_ms.unwrap_or(NEVER),
            precedes: place.precedes,
        }
    }

    #[inline]
    pub fn expires_ms(&self) -> Option<u64> {
        (self.expires_ms != NEVER).then_some(self.expires_ms)
    }

    #[inline]
    pub fn is_logged(&self) -> bool {
        self.location != Location::NONE
    }

    #[inline]
    pub fn claim(&self) -> Claims {
        Claims::on(self.record_bytes, self.holders)
    }

    #[inline]
    fn fields(&self) -> [u64; FIELDS] {
        [
            self.sequence,
            self.location.to_bits(),
            self.record_bytes.into(),
            self.record_bytes.wrapping_sub(self.body_bytes).into(),
            self.holders.into(),
            self.enqueued_ms,
            self.expires_ms,
            self.precedes,
        ]
    }

    #[inline]
    fn from_fields(fields: [u64; FIELDS]) -> Self {
        Self {
            sequence: fields[0],
            location: Location::from_bits(fields[1]),
            record_bytes: fields[2] as u32,
            body_bytes: fields[2].wrapping_sub(fields[3]) as u32,
            holders: fields[4] as u32,
            enqueued_ms: fields[5],
            expires_ms: fields[6],
            precedes: fields[7],
        }
    }

    /// The next entry, if it is the same but for coming right after this one.
    #[inline]
    fn predict(&self) -> [u64; FIELDS] {
        let mut fields = self.fields();
        fields[0] = fields[0].wrapping_add(1);
        fields[1] = fields[1].wrapping_add(fields[2]);
        fields
    }
}

/// Encoded entries in rising order of sequence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub sequences: Range<u64>,
    pub count: u16,
    bytes: Vec<u8>,
}

/// The entries that `pages` have for `wanted`, in order.
pub fn entries_of(pages: &[Page], wanted: &SequenceSet) -> impl Iterator<Item = Entry> {
    (pages.iter())
        .filter(|page| wanted.count_in(page.sequences.clone()) > 0)
        .flat_map(Page::entries)
        .filter(|entry| wanted.contains(entry.sequence))
}

impl Page {
    #[inline]
    pub fn is_full(&self, entries_max: u32) -> bool {
        u32::from(self.count) >= entries_max
            || self.bytes.len() + ENTRY_BYTES_MAX > PAGE_BYTES - PAGE_HEADER_BYTES
    }

    /// Adds `entry` after `last`, which is the default on an empty page.
    #[inline]
    pub fn push(&mut self, last: &Entry, entry: &Entry) {
        if self.count == 0 {
            self.sequences.start = entry.sequence;
        }
        self.sequences.end = entry.sequence + 1;
        self.count += 1;
        if self.bytes.capacity() - self.bytes.len() < ENTRY_BYTES_USUAL {
            self.bytes.reserve_exact(
                self.bytes
                    .len()
                    .clamp(2 * ENTRY_BYTES_USUAL, GROWTH_BYTES_MAX),
            );
        }
        let (fields, predicted) = (entry.fields(), last.predict());
        if fields == predicted {
            self.bytes.push(0);
            return;
        }
        let (mut encoded, mut length) = ([0; ENTRY_BYTES_MAX], 1);
        for field in 0..FIELDS {
            let difference = fields[field].wrapping_sub(predicted[field]) as i64;
            if difference != 0 {
                encoded[0] |= 1 << field;
                let zigzag = (difference << 1) ^ (difference >> 63);
                varint::put(&mut encoded, &mut length, zigzag as u64);
            }
        }
        self.bytes.extend_from_slice(&encoded[..length]);
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let (mut bytes, mut last) = (&self.bytes[..], Entry::default());
        std::iter::from_fn(move || {
            let differing = bytes.try_get_u8().ok()?;
            let mut fields = last.predict();
            for (field, value) in fields.iter_mut().enumerate() {
                if differing & 1 << field != 0 {
                    let zigzag = varint::take(&mut bytes)?;
                    *value = value.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
                }
            }
            last = Entry::from_fields(fields);
            Some(last)
        })
    }

    /// Whether a page that came from a file has the entries that it claims, in order.
    pub fn is_valid(&self) -> bool {
        let (mut count, mut next) = (0, self.sequences.start);
        let ordered = self.entries().all(|entry| {
            let follows = (next..self.sequences.end).contains(&entry.sequence) && entry.is_logged();
            (count, next) = (count + 1, entry.sequence.wrapping_add(1));
            follows
        });
        ordered
            && count > 0
            && count == usize::from(self.count)
            && self.bytes.len() <= PAGE_BYTES - PAGE_HEADER_BYTES
    }

    /// Appends the page as a file holds it. `seed` ties it to its file and its place there.
    pub fn encode(&self, seed: u32, file: &mut Vec<u8>) {
        let start = file.len();
        file.put_slice(MAGIC);
        file.put_u16_le(FORMAT_VERSION);
        file.put_u16_le(self.count);
        file.put_u16_le(self.bytes.len() as u16);
        file.put_u64_le(self.sequences.start);
        file.put_u64_le(self.sequences.end);
        file.put_slice(&self.bytes);
        file.resize(start + PAGE_BYTES - 4, 0);
        file.put_u32_le(frame::checksum(seed, &file[start..]));
    }

    pub fn decode(bytes: &[u8], seed: u32) -> Option<Self> {
        let (checked, checksum) = bytes.get(..PAGE_BYTES)?.split_last_chunk()?;
        let mut fields = checked.strip_prefix(MAGIC)?;
        let whole = u32::from_le_bytes(*checksum) == frame::checksum(seed, checked);
        if !whole || fields.get_u16_le() != FORMAT_VERSION {
            return None;
        }
        let (count, length) = (fields.get_u16_le(), fields.get_u16_le());
        Some(Self {
            sequences: fields.get_u64_le()..fields.get_u64_le(),
            count,
            bytes: fields.get(..length.into())?.to_vec(),
        })
    }
}
