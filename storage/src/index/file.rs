//! Index files: pages of one lane, in order. Reads and writes block, and run on a worker.

use super::page::{self, Entry, PAGE_BYTES, Page};
use crate::QueueId;
use crate::disk::{Access, Disk, Folder, Map};
use crate::error::{Context, Result};
use crate::sequence_set::SequenceSet;
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

pub const SUFFIX: &str = ".index";

/// What memory and the checkpoint keep of an index file. Pages past `pages` are not trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexFile {
    pub queue: QueueId,
    /// Unique in the store.
    pub number: u64,
    pub sequences: Range<u64>,
    pub entries: u32,
    pub pages: u32,
    /// The segments that its entries point to, which are all that a rebuild of it need read.
    pub first_segment: u32,
    pub last_segment: u32,
    /// The file is damaged, and these were rebuilt from the log but could not be written. They keep
    /// its queue draining on a full disk.
    #[serde(skip)]
    pub stand_in: Option<Arc<[Page]>>,
}

/// The file is missing or fails a checksum.
#[derive(Clone, Copy, Debug)]
pub struct Unreadable;

impl IndexFile {
    pub fn new(queue: QueueId, number: u64) -> Self {
        Self {
            queue,
            number,
            sequences: 0..0,
            entries: 0,
            pages: 0,
            first_segment: 0,
            last_segment: 0,
            stand_in: None,
        }
    }

    pub fn name(&self) -> String {
        format!("{}-{}{SUFFIX}", self.queue, self.number)
    }

    fn seed(&self, page: u32) -> u32 {
        (self.number as u32).wrapping_mul(0x9E37_79B9) ^ page
    }

    /// Counts in `pages`, which [`IndexFile::write_last`] is to write.
    pub fn extend(&mut self, pages: &[Page]) {
        let (Some(first), Some(last)) = (pages.first(), pages.last()) else {
            return;
        };
        let segment = |entry: Option<Entry>| entry.map_or(0, |entry| entry.location.segment);
        if self.pages == 0 {
            self.sequences.start = first.sequences.start;
            self.first_segment = segment(first.entries().next());
        }
        self.sequences.end = last.sequences.end;
        self.last_segment = segment(last.entries().last());
        let entries: u32 = pages.iter().map(|page| u32::from(page.count)).sum();
        self.entries = self.entries.saturating_add(entries);
        self.pages += pages.len() as u32;
    }

    /// Writes `pages` as the file's last ones, without a sync, and returns their size.
    pub fn write_last(&self, disk: &dyn Disk, pages: &[Page]) -> Result<u64> {
        let first = self.pages - pages.len() as u32;
        let mut bytes = Vec::with_capacity(pages.len() * PAGE_BYTES);
        for (page, number) in pages.iter().zip(first..) {
            page.encode(self.seed(number), &mut bytes);
        }
        let name = self.name();
        (disk.open(Folder::Index, &name, Access::Write))
            .and_then(|file| file.write_at(&bytes, page_range(first).start))
            .context("write", Folder::Index, &name)?;
        Ok(bytes.len() as u64)
    }

    pub fn sync(&self, disk: &dyn Disk) -> Result<()> {
        let name = self.name();
        (disk.open(Folder::Index, &name, Access::Write))
            .and_then(|file| file.sync())
            .context("sync", Folder::Index, &name)
    }

    /// Visits the entries of `wanted`, in order.
    pub fn visit(
        &self,
        disk: &dyn Disk,
        wanted: &SequenceSet,
        mut visit: impl FnMut(Entry),
    ) -> Result<Result<(), Unreadable>> {
        if let Some(pages) = &self.stand_in {
            page::entries_of(pages, wanted).for_each(visit);
            return Ok(Ok(()));
        }
        let name = self.name();
        let map = match (disk.open(Folder::Index, &name, Access::Read)).and_then(|file| file.map())
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Err(Unreadable)),
            other => other.context("open", Folder::Index, &name)?,
        };
        let (mut sequence, mut number) = (self.sequences.start, 0);
        while let Some(next) = wanted.first_from(sequence) {
            // Pages are in order, so a search is needed only to jump a gap.
            let (mut low, mut high) = (number, self.pages);
            while low < high && next > sequence {
                let middle = low + (high - low) / 2;
                let Some(page) = self.read_page(&*map, middle) else {
                    return Ok(Err(Unreadable));
                };
                if page.sequences.end <= next {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            if low == self.pages {
                break;
            }
            let Some(page) = self.read_page(&*map, low) else {
                return Ok(Err(Unreadable));
            };
            let unseen = sequence..page.sequences.end;
            (page.entries())
                .filter(|entry| unseen.contains(&entry.sequence) && wanted.contains(entry.sequence))
                .for_each(&mut visit);
            (sequence, number) = (sequence.max(unseen.end), low + 1);
        }
        Ok(Ok(()))
    }

    /// A page that the device cannot return is as good as damaged: the log can replace it.
    fn read_page(&self, map: &dyn Map, number: u32) -> Option<Page> {
        let mut bytes = Vec::with_capacity(PAGE_BYTES);
        map.copy(page_range(number), &mut bytes).ok()?;
        Page::decode(&bytes, self.seed(number))
    }
}

fn page_range(number: u32) -> Range<u64> {
    let start = u64::from(number) * PAGE_BYTES as u64;
    start..start + PAGE_BYTES as u64
}
