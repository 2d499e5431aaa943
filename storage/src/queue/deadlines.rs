//! Finds a lane's messages in order of deadline, without keeping them all in memory.
//!
//! The index already has each message's deadline. This divides the lane into blocks of sequence
//! numbers, and keeps for each a *floor*: no message of the block is due before it, apart from
//! those in `near`. When a floor draws near, a job scans that block's entries and brings in the
//! earliest. So an append costs a comparison, a message that is consumed in time costs nothing
//! more, and the disk holds nothing that outlives its message.

use crate::index::page::Entry;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A block is scanned this long before its floor.
pub const LOOKAHEAD_MS: u64 = 1000;
/// A scan brings in what is due within this time, so that a block is scanned once a second at most.
const HORIZON_MS: u64 = 2 * LOOKAHEAD_MS;
/// A block has as many messages as this many full index pages.
const BLOCK_PAGES: u64 = 64;
/// A scan brings in at least this fraction of its block, which bounds the work for each message.
const SCAN_DIVISOR: usize = 512;
/// It brings in at most this fraction, if that much is due soon.
const NEAR_DIVISOR: usize = 32;
/// However long the lane, that adds up to no more than this many whole blocks.
const NEAR_BLOCKS_MAX: usize = 4;

/// A deadline, and the sequence number that breaks ties.
pub type Key = (u64, u64);
const NEVER: Key = (u64::MAX, u64::MAX);

pub fn key_of(entry: &Entry) -> Option<Key> {
    Some((entry.expires_ms()?, entry.sequence))
}

#[derive(Clone, Copy)]
struct Block {
    /// The earliest deadline that the block has ever had, which is its floor after a restart.
    earliest_ms: u64,
    floor: Key,
}

/// What a checkpoint keeps.
#[derive(Serialize, Deserialize)]
pub struct DeadlinesImage {
    block_length: u32,
    earliest_ms: Vec<(u64, u64)>,
}

/// One block's scan.
#[derive(Clone)]
pub struct Scan {
    pub sequences: Range<u64>,
    floor: Key,
    horizon_ms: u64,
    /// How many to bring in at most, beyond the share that every scan brings.
    room: usize,
}

impl Scan {
    /// Keeps the earliest of a block's entries, and returns the floor of the others.
    pub fn select(&self, entries: &mut Vec<Entry>) -> Key {
        entries.retain(|entry| key_of(entry) >= Some(self.floor));
        let soon = entries
            .iter()
            .filter(|entry| entry.expires_ms() <= Some(self.horizon_ms));
        let count = soon
            .count()
            .min(self.room)
            .max(entries.len() / SCAN_DIVISOR + 1);
        if count >= entries.len() {
            return NEVER;
        }
        let floor = key_of(entries.select_nth_unstable_by_key(count, key_of).1);
        entries.truncate(count);
        floor.unwrap_or(NEVER)
    }
}

pub struct Deadlines {
    block_length: u64,
    blocks: BTreeMap<u64, Block>,
    /// The floors that are not [`NEVER`], with their blocks.
    floors: BTreeSet<(Key, u64)>,
    /// The floor of the block being scanned.
    scanning: Key,
    /// Some of these may have been taken or removed since.
    pub near: BTreeMap<Key, Entry>,
    /// New deadlines before this go straight to `near`.
    horizon_ms: u64,
}

impl Deadlines {
    pub fn new(page_entries_max: u32) -> Self {
        Self::with_block_length(BLOCK_PAGES * u64::from(page_entries_max.min(u16::MAX.into())))
    }

    fn with_block_length(block_length: u64) -> Self {
        Self {
            block_length,
            blocks: BTreeMap::new(),
            floors: BTreeSet::new(),
            scanning: NEVER,
            near: BTreeMap::new(),
            horizon_ms: 0,
        }
    }

    /// `None` if the image makes no sense for a lane that ends at `next_sequence`.
    pub fn restore(image: DeadlinesImage, next_sequence: u64) -> Option<Self> {
        let mut deadlines = Self::with_block_length(image.block_length.into());
        let last = next_sequence.checked_div(deadlines.block_length)?;
        for (block, earliest_ms) in image.earliest_ms {
            deadlines.lower((block <= last).then_some(block)?, (earliest_ms, 0));
        }
        Some(deadlines)
    }

    pub fn image(&self) -> DeadlinesImage {
        DeadlinesImage {
            block_length: self.block_length as u32,
            earliest_ms: self
                .blocks
                .iter()
                .map(|(&at, block)| (at, block.earliest_ms))
                .collect(),
        }
    }

    /// How many of one block's messages may be in `near`. With many blocks they share a total.
    fn block_share(&self) -> usize {
        let (length, blocks) = (self.block_length as usize, self.blocks.len().max(1));
        (length / NEAR_DIVISOR).min(NEAR_BLOCKS_MAX * length / blocks)
    }

    fn has_room(&self) -> bool {
        self.near.len() < self.block_share() * self.blocks.len()
    }

    /// Notes a message that has become ready.
    #[inline]
    pub fn note(&mut self, key: Key, entry: &Entry) {
        let number = entry.sequence / self.block_length;
        if key.0 < self.horizon_ms && self.has_room() {
            self.near.insert(key, *entry);
            self.block(number, key.0);
        } else {
            self.lower(number, key);
        }
    }

    /// Notes a message that has become ready, and whose deadline is not at hand.
    pub fn note_unknown(&mut self, sequence: u64) {
        let number = sequence / self.block_length;
        let earliest_ms = self
            .blocks
            .get(&number)
            .map_or(0, |block| block.earliest_ms);
        self.lower(number, (earliest_ms, 0));
    }

    #[inline]
    fn block(&mut self, number: u64, deadline_ms: u64) -> &mut Block {
        let block = self.blocks.entry(number).or_insert(Block {
            earliest_ms: deadline_ms,
            floor: NEVER,
        });
        block.earliest_ms = block.earliest_ms.min(deadline_ms);
        block
    }

    #[inline]
    fn lower(&mut self, number: u64, floor: Key) {
        let block = self.block(number, floor.0);
        if floor < block.floor {
            let old = std::mem::replace(&mut block.floor, floor);
            self.floors.remove(&(old, number));
            self.floors.insert((floor, number));
        }
    }

    /// No message outside `near` is due before this.
    pub fn floor(&self) -> Key {
        self.floors
            .first()
            .map_or(NEVER, |first| first.0)
            .min(self.scanning)
    }

    /// Moves the horizon, and says whether a scan should start.
    pub fn look_ahead(&mut self, now_ms: u64) -> bool {
        self.horizon_ms = now_ms.saturating_add(HORIZON_MS);
        let floor = self.floor();
        let is_next = self
            .near
            .first_key_value()
            .is_none_or(|(&key, _)| key >= floor);
        self.scanning == NEVER
            && floor != NEVER
            && floor.0 <= now_ms.saturating_add(LOOKAHEAD_MS)
            && (is_next || self.has_room())
    }

    /// Takes the block with the lowest floor for a scan, which must be ended.
    pub fn start_scan(&mut self) -> Option<Scan> {
        let (floor, number) = self.floors.pop_first()?;
        self.blocks.get_mut(&number)?.floor = NEVER;
        self.scanning = floor;
        let start = number * self.block_length;
        Some(Scan {
            sequences: start..start + self.block_length,
            floor,
            horizon_ms: self.horizon_ms,
            room: self.block_share(),
        })
    }

    /// Takes in what [`Scan::select`] chose, or nothing if the scan failed.
    pub fn end_scan(&mut self, scan: &Scan, selected: Option<(Vec<Entry>, Key)>) {
        let (entries, floor) = selected.unwrap_or((Vec::new(), scan.floor));
        self.scanning = NEVER;
        (self.near).extend(
            entries
                .into_iter()
                .filter_map(|entry| Some((key_of(&entry)?, entry))),
        );
        if floor != NEVER {
            self.lower(scan.sequences.start / self.block_length, floor);
        }
    }

    /// Forgets the blocks that have no messages left.
    pub fn prune(&mut self, has_messages: impl Fn(Range<u64>) -> bool) {
        self.blocks.retain(|&number, block| {
            let start = number * self.block_length;
            let kept = has_messages(start..start + self.block_length);
            if !kept {
                self.floors.remove(&(block.floor, number));
            }
            kept
        });
        if self.blocks.is_empty() {
            self.near.clear();
        }
    }
}
