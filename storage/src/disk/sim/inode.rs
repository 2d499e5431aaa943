//! One file's bytes: what reads see, what the medium holds, and the changes between the two.

use super::machine::DiskCounts;
use crate::disk::BLOCK_BYTES;
use fastrand::Rng;
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

const SECTOR_BYTES: usize = 512;

/// How one crash treats unsynced changes.
#[derive(Clone, Copy)]
pub(super) struct Severity {
    /// The chance that a change has reached the medium.
    pub survival: f32,
    /// The chance that a block was being written just then.
    pub tearing: f32,
}

impl Severity {
    /// The extremes matter: some bugs need everything lost, and others all but one thing kept.
    pub fn choose(rng: &mut Rng) -> Self {
        Self {
            survival: [0.0, 0.2, 0.5, 0.5, 0.9, 1.0][rng.usize(..6)],
            tearing: [0.0, 0.05, 0.3, 0.7][rng.usize(..4)],
        }
    }
}

enum Change {
    Length(usize),
    /// A block's contents after one write. Any of a block's versions may be the one that stays.
    Block {
        offset_bytes: usize,
        bytes: Vec<u8>,
    },
}

#[derive(Default)]
pub(super) struct Inode {
    visible: Vec<u8>,
    medium: Vec<u8>,
    unsynced: Vec<Change>,
    /// Whether a failed sync has left bytes in `visible` that will never be written.
    has_phantoms: bool,
    /// The numbers of the blocks that cannot be read, each with its error.
    lost_blocks: BTreeMap<usize, Errno>,
    pub is_linked: bool,
    pub handles: usize,
    pub maps: usize,
}

impl Inode {
    pub fn durable(bytes: Vec<u8>) -> Self {
        Self {
            visible: bytes.clone(),
            medium: bytes,
            is_linked: true,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.visible
    }

    /// The bytes in `range`, which lies within the file.
    pub fn read(&self, range: Range<usize>) -> io::Result<&[u8]> {
        match self.lost_blocks.range(blocks_of(&range)).next() {
            Some((_, &error)) if !range.is_empty() => Err(error.into()),
            _ => Ok(&self.visible[range]),
        }
    }

    pub fn lose_block(&mut self, offset_bytes: usize, error: Errno) {
        self.lost_blocks.insert(offset_bytes / BLOCK_BYTES, error);
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.visible.len().next_multiple_of(BLOCK_BYTES) as u64
    }

    pub fn set_length(&mut self, length_bytes: usize) {
        if length_bytes < self.visible.len() {
            assert_eq!(self.maps, 0, "a file shrank while it was mapped");
            self.lost_blocks
                .retain(|block, _| block * BLOCK_BYTES < length_bytes);
            for change in &mut self.unsynced {
                if let Change::Block {
                    offset_bytes,
                    bytes,
                } = change
                {
                    bytes.truncate(length_bytes.saturating_sub(*offset_bytes));
                }
            }
        }
        self.visible.resize(length_bytes, 0);
        self.unsynced.push(Change::Length(length_bytes));
    }

    pub fn write(&mut self, bytes: &[u8], offset_bytes: usize) {
        let range = self.write_visible(bytes, offset_bytes);
        let first_block = range.start - range.start % BLOCK_BYTES;
        for offset_bytes in (first_block..range.end).step_by(BLOCK_BYTES) {
            let end = self.visible.len().min(offset_bytes + BLOCK_BYTES);
            self.unsynced.push(Change::Block {
                offset_bytes,
                bytes: self.visible[offset_bytes..end].to_vec(),
            });
        }
    }

    /// Writes whole blocks, and syncs them and the length but no other block.
    pub fn write_through(&mut self, bytes: &[u8], offset_bytes: usize) {
        let range = self.write_visible(bytes, offset_bytes);
        self.unsynced.retain(|change| match change {
            Change::Length(_) => {
                change.apply(&mut self.medium);
                false
            }
            Change::Block { offset_bytes, .. } => !range.contains(offset_bytes),
        });
        self.medium[range].copy_from_slice(bytes);
    }

    fn write_visible(&mut self, bytes: &[u8], offset_bytes: usize) -> Range<usize> {
        if bytes.is_empty() {
            return 0..0;
        }
        let range = offset_bytes..offset_bytes + bytes.len();
        if range.end > self.visible.len() {
            self.set_length(range.end);
        }
        self.visible[range.clone()].copy_from_slice(bytes);
        self.lost_blocks
            .retain(|block, _| !blocks_of(&range).contains(block));
        range
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.medium);
        }
    }

    /// As on Linux, the blocks that were not written count as clean: reads still show them, and no
    /// later sync writes them.
    pub fn fail_sync(&mut self, rng: &mut Rng, counts: &mut DiskCounts) {
        let severity = Severity::choose(rng);
        self.has_phantoms |= !self.unsynced.is_empty();
        for change in self.unsynced.drain(..) {
            match change {
                Change::Length(_) => change.apply(&mut self.medium),
                Change::Block { .. } => change.gamble(&mut self.medium, severity, rng, counts),
            }
        }
    }

    pub fn forget_cached(&mut self) {
        if std::mem::take(&mut self.has_phantoms) {
            self.visible.clone_from(&self.medium);
            for change in &self.unsynced {
                change.apply(&mut self.visible);
            }
        }
    }

    pub fn cut_power(&mut self, severity: Severity, rng: &mut Rng, counts: &mut DiskCounts) {
        self.has_phantoms |= !self.unsynced.is_empty();

        for change in self.unsynced.drain(..) {
            change.gamble(&mut self.medium, severity, rng, counts);
        }
        self.forget_cached();
    }
}

fn blocks_of(range: &Range<usize>) -> Range<usize> {
    range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Length(length_bytes) => file.resize(*length_bytes, 0),
            Self::Block { .. } => {
                let (old, new) = self.overlap(file);
                old.copy_from_slice(new);
            }
        }
    }

    /// Applies all, part or none of the change.
    fn gamble(
        &self,
        file: &mut Vec<u8>,
        severity: Severity,
        rng: &mut Rng,
        counts: &mut DiskCounts,
    ) {
        let (old, new) = self.overlap(file);
        if new.is_empty() || rng.f32() >= severity.tearing {
            if rng.f32() < severity.survival {
                self.apply(file);
            }
            return;
        }
        let holds_synced_data = old
            .iter()
            .zip(new)
            .any(|(old, new)| old == new && *old != 0);
        let leaves_garbage = rng.bool();
        for (old, new) in old.chunks_mut(SECTOR_BYTES).zip(new.chunks(SECTOR_BYTES)) {
            match rng.u8(..5) {
                0 if leaves_garbage => rng.fill(old),
                0..=2 => old.copy_from_slice(new),
                _ => {}
            }
        }
        counts.torn_blocks += 1;
        counts.spoiled_blocks += u64::from(leaves_garbage && holds_synced_data);
    }

    /// The part of `file` that this change overwrites, and what with.
    fn overlap<'a>(&'a self, file: &'a mut [u8]) -> (&'a mut [u8], &'a [u8]) {
        let Self::Block {
            offset_bytes,
            bytes,
        } = self
        else {
            return (&mut [], &[]);
        };
        let old = file.get_mut(*offset_bytes..).unwrap_or_default();
        let length_bytes = old.len().min(bytes.len());
        (&mut old[..length_bytes], &bytes[..length_bytes])
    }
}
