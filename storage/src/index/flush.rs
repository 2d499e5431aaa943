//! Moves an index's full pages to its files, in three steps: plan, write on a worker, apply.

use super::Index;
use super::file::IndexFile;
use super::page::Page;
use crate::disk::{Disk, Folder};
use crate::error::{Context, Result};
use crate::{LaneId, QueueId};

pub struct Flush {
    pub queue: QueueId,
    pub lane: LaneId,
    /// Each file as it will be, with the pages that it gains.
    parts: Vec<(IndexFile, Vec<Page>)>,
}

impl Flush {
    /// Plans to write all of the tail but its last page. `next_number` names new files.
    pub fn plan(
        (queue, lane): (QueueId, LaneId),
        index: &Index,
        file_pages_max: u32,
        next_number: &mut u64,
    ) -> Option<Self> {
        let mut pages = index.tail.split_last()?.1;
        let mut unfilled = (index.files.last().cloned())
            .filter(|file| file.pages < file_pages_max && file.stand_in.is_none());
        let mut parts = Vec::new();
        while !pages.is_empty() {
            let mut file = unfilled.take().unwrap_or_else(|| {
                *next_number += 1;
                IndexFile::new(queue, *next_number - 1)
            });
            let room = (file_pages_max - file.pages) as usize;
            let part;
            (part, pages) = pages.split_at(room.min(pages.len()));
            file.extend(part);
            parts.push((file, part.to_vec()));
        }
        (!parts.is_empty()).then_some(Self { queue, lane, parts })
    }

    /// Changes a list of files to what it will be once this is written.
    pub fn apply_to_files(&self, files: &mut Vec<IndexFile>) {
        for (file, _) in &self.parts {
            files.pop_if(|last| last.number == file.number);
            files.push(file.clone());
        }
    }

    /// Drops the written pages from the tail. It can only have grown since the plan.
    pub fn apply(&self, index: &mut Index) {
        self.apply_to_files(&mut index.files);
        (index.tail).drain(..self.parts.iter().map(|part| part.1.len()).sum::<usize>());
        index.tail.shrink_to_fit();
    }

    /// The files that did not exist before.
    fn new_files(&self) -> impl Iterator<Item = &IndexFile> {
        (self.parts.iter())
            .filter(|(file, pages)| file.pages as usize == pages.len())
            .map(|part| &part.0)
    }

    /// Writes the pages, makes those of durable lanes durable, and returns their size.
    pub fn write_all(disk: &dyn Disk, flushes: &[Self]) -> Result<u64> {
        Self::try_write_all(disk, flushes).inspect_err(|_| {
            // The pages stay in memory, and the next attempt gives new files new names.
            for file in flushes.iter().flat_map(Self::new_files) {
                disk.remove(Folder::Index, &file.name()).ok();
            }
        })
    }

    fn try_write_all(disk: &dyn Disk, flushes: &[Self]) -> Result<u64> {
        let mut written_bytes = 0;
        for (file, pages) in flushes.iter().flat_map(|flush| &flush.parts) {
            written_bytes += file.write_last(disk, pages)?;
        }
        // All writes come before any sync, so that the file system commits its journal once.
        let durable = || flushes.iter().filter(|flush| flush.lane.is_durable());
        for (file, _) in durable().flat_map(|flush| &flush.parts) {
            file.sync(disk)?;
        }
        if durable().any(|flush| flush.new_files().next().is_some()) {
            (disk.sync_folder(Folder::Index)).context("sync", Folder::Index, "")?;
        }
        Ok(written_bytes)
    }
}
