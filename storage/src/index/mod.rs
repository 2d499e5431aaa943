//! A lane's index: from sequence numbers to places in the log.
//!
//! New entries gather in a tail of pages in memory. Each checkpoint drops the entries that are no
//! longer needed and writes the full pages to files, so a queue that keeps up, or stays short,
//! never has a file.

pub mod file;
pub mod flush;
pub mod page;

use crate::sequence_set::SequenceSet;
use file::IndexFile;
use page::{Entry, Page};
use std::ops::Range;

/// The messages of a lane that still have claims on the log.
#[derive(Clone, Copy)]
pub struct Held<'a>(pub [&'a SequenceSet; 2]);

impl Held<'_> {
    pub fn count_in(self, range: &Range<u64>) -> u64 {
        self.0.iter().map(|set| set.count_in(range.clone())).sum()
    }

    pub fn contains(self, sequence: u64) -> bool {
        self.0.iter().any(|set| set.contains(sequence))
    }

    pub fn to_set(self) -> SequenceSet {
        let mut all = self.0[0].clone();
        all.insert_all(self.0[1]);
        all
    }
}

#[derive(Default)]
pub struct Index {
    pub files: Vec<IndexFile>,
    /// The pages after the last file's. Only the last of them still grows.
    pub tail: Vec<Page>,
    last: Entry,
}

impl Index {
    pub fn new(files: Vec<IndexFile>, tail: Vec<Page>) -> Self {
        let last = tail.last().and_then(|page| page.entries().last());
        Self {
            files,
            last: last.unwrap_or_default(),
            tail,
        }
    }

    #[inline]
    pub fn push(&mut self, entry: &Entry, page_entries_max: u32) {
        match self.tail.last_mut() {
            Some(page) if !page.is_full(page_entries_max) => page.push(&self.last, entry),
            _ => {
                let mut page = Page::default();
                page.push(&Entry::default(), entry);
                self.tail.push(page);
            }
        }
        self.last = *entry;
    }

    /// Entries below this are in files, and the others in the tail.
    pub fn filed_below(&self) -> u64 {
        self.files.last().map_or(0, |file| file.sequences.end)
    }

    /// The first file that holds anything from `sequence` on.
    pub fn file_from(&self, sequence: u64) -> Option<&IndexFile> {
        let at = (self.files).partition_point(|file| file.sequences.end <= sequence);
        self.files.get(at)
    }

    /// A copy of as much of the index as has entries in `sequences`.
    pub fn part(&self, sequences: Range<u64>) -> Self {
        let overlaps = |span: &Range<u64>| span.start < sequences.end && sequences.start < span.end;
        Self {
            files: self
                .files
                .iter()
                .filter(|file| overlaps(&file.sequences))
                .cloned()
                .collect(),
            tail: self
                .tail
                .iter()
                .filter(|page| overlaps(&page.sequences))
                .cloned()
                .collect(),
            last: Entry::default(),
        }
    }

    /// The tail's entries for `wanted`, in order.
    pub fn tail_entries(&self, wanted: &SequenceSet) -> impl Iterator<Item = Entry> {
        page::entries_of(&self.tail, wanted)
    }

    /// Drops from the tail the entries that nothing holds, where they are most of a page.
    pub fn thin(&mut self, held: Held<'_>, page_entries_max: u32) {
        let mostly_held = |page: &Page| held.count_in(&page.sequences) * 2 > page.count.into();
        if self.tail.iter().all(mostly_held) {
            return;
        }
        let mut thinned = Self::default();
        for page in std::mem::take(&mut self.tail) {
            if mostly_held(&page) && page.is_full(page_entries_max) {
                thinned.tail.push(page);
            } else if held.count_in(&page.sequences) > 0 {
                for entry in page.entries().filter(|entry| held.contains(entry.sequence)) {
                    thinned.push(&entry, page_entries_max);
                }
            }
        }
        self.tail = thinned.tail;
        self.last = thinned.last;
    }

    /// Takes out the files that hold nothing needed.
    pub fn take_dead_files(&mut self, held: Held<'_>) -> impl Iterator<Item = IndexFile> {
        (self.files).extract_if(.., move |file| held.count_in(&file.sequences) == 0)
    }
}
