//! The destinations that share one key, pattern or set of conditions.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

/// What a binding leads to: a small handle to a queue or an exchange.
pub trait Destination: Copy + Ord + Hash {}

impl<D: Copy + Ord + Hash> Destination for D {}

/// A set that counts its members, because bindings that differ only in what an exchange type
/// ignores lead to the same place, and that place must stay until the last of them goes.
#[derive(Clone, Debug)]
pub(crate) struct Destinations<D> {
    binding_counts: IndexMap<D, usize, RandomState>,
}

impl<D> Default for Destinations<D> {
    fn default() -> Self {
        Self {
            binding_counts: IndexMap::default(),
        }
    }
}

impl<D: Copy + Eq + Hash> Destinations<D> {
    pub(crate) fn add(&mut self, destination: D) {
        *self.binding_counts.entry(destination).or_default() += 1;
    }

    pub(crate) fn remove(&mut self, destination: D) {
        if let Entry::Occupied(mut count) = self.binding_counts.entry(destination) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.swap_remove();
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.binding_counts.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = D> {
        self.binding_counts.keys().copied()
    }
}
