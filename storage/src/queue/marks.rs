//! What is noted about single messages: how often each has come back, and whether it is parked.
//!
//! Counts are stored one binary digit to a set. Five million messages that came back together are
//! then one range, and a lane where none has come back pays nothing.

use crate::sequence_set::SequenceSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    pub parked: SequenceSet,
    /// Set `n` has the messages whose count has bit `n`.
    digits: Vec<SequenceSet>,
}

impl Marks {
    pub fn is_valid_below(&self, end: u64) -> bool {
        self.digits.len() <= u32::BITS as usize && self.sets().all(|set| set.is_valid_below(end))
    }

    fn sets(&self) -> impl Iterator<Item = &SequenceSet> {
        std::iter::once(&self.parked).chain(&self.digits)
    }

    /// Changes every set alike.
    pub fn change(&mut self, change: impl FnMut(&mut SequenceSet)) {
        (std::iter::once(&mut self.parked).chain(&mut self.digits)).for_each(change);
        while self.digits.pop_if(|digit| digit.is_empty()).is_some() {}
    }

    #[inline]
    pub fn forget(&mut self, sequence: u64) {
        if !self.digits.is_empty() {
            self.change(|set| set.remove(sequence));
        }
    }

    #[inline]
    pub fn count(&self, sequence: u64) -> u32 {
        let digits = self.digits.iter().rev();
        digits.fold(0, |count, digit| {
            count << 1 | u32::from(digit.contains(sequence))
        })
    }

    pub fn increment(&mut self, sequence: u64) {
        let carries = self.count(sequence).trailing_ones() as usize;
        if carries < u32::BITS as usize {
            self.digits
                .resize_with(self.digits.len().max(carries + 1), SequenceSet::default);
            self.digits[..carries]
                .iter_mut()
                .for_each(|digit| digit.remove(sequence));
            self.digits[carries].insert(sequence);
        }
    }

    /// The marks of `sequences` alone.
    pub fn of(&self, sequences: &SequenceSet) -> Self {
        Self {
            parked: sequences.common(&self.parked),
            digits: self
                .digits
                .iter()
                .map(|digit| sequences.common(digit))
                .collect(),
        }
    }

    /// Gives `sequences` the marks that they have in `other`.
    pub fn assign(&mut self, sequences: &SequenceSet, other: &Self) {
        self.change(|set| set.remove_all(sequences));
        let other = other.of(sequences);
        self.digits.resize_with(
            self.digits.len().max(other.digits.len()),
            SequenceSet::default,
        );
        self.parked.insert_all(&other.parked);
        (self.digits.iter_mut().zip(&other.digits))
            .for_each(|(digit, other)| digit.insert_all(other));
    }
}
