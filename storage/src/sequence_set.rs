//! A set of sequence numbers that is one range in the usual case and a bit each in the worst.

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The bitmap is shrunk after one change for every this many numbers that it spans, and no sooner
/// than after this many changes.
const SHRINK_INTERVAL: u64 = 1024;

/// The newest unbroken run is kept apart, so that a queue used in order never touches the bitmap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SequenceSet {
    run: Range<u64>,
    /// Every member of this is below `run.start`.
    older: RoaringTreemap,
    /// Since the last shrink.
    #[serde(skip)]
    changes: u64,
}

impl SequenceSet {
    /// Whether a set that came from a file is well formed, with every member below `end`.
    pub fn is_valid_below(&self, end: u64) -> bool {
        self.run.start <= self.run.end
            && self.run.end <= end
            && self.older.max().is_none_or(|max| max < self.run.start)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.run.is_empty() && self.older.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.run.end - self.run.start + self.older.len()
    }

    #[inline]
    pub fn first(&self) -> Option<u64> {
        self.older.min().or_else(|| self.run.clone().next())
    }

    #[inline]
    pub fn contains(&self, sequence: u64) -> bool {
        self.run.contains(&sequence) || (sequence < self.run.start && self.older.contains(sequence))
    }

    pub fn count_in(&self, range: Range<u64>) -> u64 {
        let in_run = range.end.min(self.run.end);
        in_run.saturating_sub(range.start.max(self.run.start)) + self.older.range_cardinality(range)
    }

    pub fn first_from(&self, start: u64) -> Option<u64> {
        self.iter_from(start).next()
    }

    /// The member that has `skipped` others between `start` and it.
    pub fn nth_from(&self, start: u64, skipped: u64) -> Option<u64> {
        let rank = self.count_in(0..start).checked_add(skipped)?;
        match rank.checked_sub(self.older.len()) {
            None => self.older.select(rank),
            Some(in_run) => {
                Some(self.run.start.checked_add(in_run)?).filter(|&one| one < self.run.end)
            }
        }
    }

    /// The members from `start` on, in order.
    pub fn iter_from(&self, start: u64) -> impl Iterator<Item = u64> {
        let older = (start < self.run.start).then(|| {
            let mut older = self.older.iter();
            older.advance_to(start);
            older
        });
        let run = start.max(self.run.start)..self.run.end;
        older.into_iter().flatten().chain(run)
    }

    #[inline]
    pub fn insert(&mut self, sequence: u64) {
        if sequence == self.run.end {
            self.run.end += 1;
        } else {
            self.insert_range(sequence..sequence + 1);
        }
    }

    pub fn insert_range(&mut self, range: Range<u64>) {
        if range.is_empty() {
        } else if range.start > self.run.end || self.is_empty() {
            self.age_run_below(self.run.end);
            self.run = range;
        } else if range.end < self.run.start {
            self.older.insert_range(range);
            self.note_change();
        } else {
            self.older.remove_range(range.clone());
            self.run = range.start.min(self.run.start)..range.end.max(self.run.end);
        }
    }

    #[inline]
    pub fn remove(&mut self, sequence: u64) {
        if sequence == self.run.start && !self.run.is_empty() {
            self.run.start += 1;
        } else if sequence < self.run.start {
            self.older.remove(sequence);
            self.note_change();
        } else {
            self.remove_range(sequence..sequence + 1);
        }
    }

    pub fn remove_range(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        if range.start < self.run.start {
            self.older.remove_range(range.clone());
        }
        if range.end > self.run.start && range.start < self.run.end {
            self.age_run_below(range.start);
            self.run.start = range.end.min(self.run.end);
        }
        self.note_change();
    }

    pub fn insert_all(&mut self, other: &Self) {
        if let Some(max) = other.older.max() {
            self.age_run_below(max + 1);
            self.run = self.run.start.max(max + 1)..self.run.end.max(max + 1);
            self.older |= &other.older;
        }
        self.insert_range(other.run.clone());
    }

    pub fn remove_all(&mut self, other: &Self) {
        if let Some(max) = other.older.max() {
            self.age_run_below(max + 1);
            self.older -= &other.older;
        }
        self.remove_range(other.run.clone());
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove_all(other);
        rest
    }

    /// The members that `other` has too.
    pub fn common(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// The members within `range`.
    pub fn within(&self, range: Range<u64>) -> Self {
        let start = self.run.start.clamp(range.start, range.end);
        let mut part = Self {
            run: start..self.run.end.clamp(start, range.end),
            ..Self::default()
        };
        if let (Some(min), Some(max)) = (self.older.min(), self.older.max()) {
            part.older
                .insert_range(range.start.max(min)..range.end.min(max + 1));
            part.older &= &self.older;
        }
        part
    }

    /// Stores each part of the bitmap in its smallest form.
    pub fn shrink(&mut self) {
        self.older.optimize();
        self.changes = 0;
    }

    /// Roaring never turns a list of runs into a bitmap unasked, and a run takes 32 bits.
    #[inline]
    fn note_change(&mut self) {
        self.changes += 1;
        if self.changes.is_multiple_of(SHRINK_INTERVAL) {
            let span = self.run.start - self.older.min().unwrap_or(self.run.start);
            if self.changes >= span / SHRINK_INTERVAL {
                self.shrink();
            }
        }
    }

    fn age_run_below(&mut self, end: u64) {
        let end = end.clamp(self.run.start, self.run.end);
        self.older.insert_range(self.run.start..end);
        self.run.start = end;
    }
}

impl From<Range<u64>> for SequenceSet {
    fn from(range: Range<u64>) -> Self {
        let mut set = Self::default();
        set.insert_range(range);
        set
    }
}

impl FromIterator<u64> for SequenceSet {
    fn from_iter<I: IntoIterator<Item = u64>>(sequences: I) -> Self {
        let mut set = Self::default();
        sequences.into_iter().for_each(|one| set.insert(one));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn scattered_holes_cost_about_a_bit_a_member() {
        const LENGTH: u64 = 1 << 18;
        let (mut chance, mut set) = (fastrand::Rng::with_seed(1), SequenceSet::from(0..LENGTH));
        (0..LENGTH / 2).for_each(|_| set.remove(chance.u64(..LENGTH)));
        let size_bits = 8 * set.older.serialized_size() as u64;
        assert!(size_bits < LENGTH * 5 / 4, "{size_bits} bits");
    }

    #[test]
    fn agrees_with_a_plain_set() {
        let mut chance = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut set, mut plain) = (SequenceSet::default(), BTreeSet::new());
            for _ in 0..60 {
                let start = chance.u64(0..40);
                let range = start..start + chance.u64(0..12);
                let some: BTreeSet<u64> = range.clone().filter(|_| chance.bool()).collect();
                match chance.u8(0..6) {
                    0 => {
                        set.insert(start);
                        plain.insert(start);
                    }
                    1 => {
                        set.remove(start);
                        plain.remove(&start);
                    }
                    2 => {
                        set.insert_range(range.clone());
                        plain.extend(range.clone());
                    }
                    3 => {
                        set.remove_range(range.clone());
                        plain.retain(|one| !range.contains(one));
                    }
                    4 => {
                        set.insert_all(&some.iter().copied().collect());
                        plain.extend(some);
                    }
                    _ => {
                        set.remove_all(&some.iter().copied().collect());
                        plain.retain(|one| !some.contains(one));
                    }
                }
                assert!(set.is_valid_below(64));
                assert!(set.iter_from(start).eq(plain.range(start..).copied()));
                assert_eq!(set.len(), plain.len() as u64);
                assert_eq!(set.first(), plain.first().copied());
                assert_eq!(set.contains(start), plain.contains(&start));
                assert_eq!(set.nth_from(start, 3), plain.range(start..).nth(3).copied());
                let part = set.within(range.clone());
                assert!(part.is_valid_below(64));
                assert!(part.iter_from(0).eq(plain.range(range.clone()).copied()));
                assert_eq!(set.count_in(range), part.len());
            }
        }
    }
}
