//! Replaces an index file while the store runs: from the log if it is damaged, or from itself if
//! little of it is still needed. This takes turns with checkpoints, so no flush races with it.

use super::Store;
use super::load::LaneRef;
use crate::Damage;
use crate::disk::{Disk, Folder, Worker};
use crate::error::{Context, Result};
use crate::header::HEADER_BYTES;
use crate::index::file::{IndexFile, Unreadable};
use crate::index::page::Entry;
use crate::index::{Held, Index};
use crate::log::files::Pin;
use crate::log::frame::Kind;
use crate::log::reader::{Caching, Found, Reader};
use crate::log::record::MessageRecord;
use crate::log::{Location, damage};
use crate::queue::Chore;
use crate::sequence_set::SequenceSet;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A file is rewritten once it has this many entries for each that is needed.
const SPARSENESS: u64 = 32;
const SPARSE_PAGES_MIN: u32 = 4;

#[derive(Default)]
pub struct Reindexing {
    /// By file number: its lane, and whether it is damaged.
    wanted: BTreeMap<u64, (LaneRef, bool)>,
    /// Files that only the last checkpoint still names.
    replaced: Vec<IndexFile>,
}

impl Reindexing {
    /// Notes the sparse files of an index, apart from one being drained, which will soon be dead.
    pub fn consider(&mut self, at: LaneRef, index: &Index, held: Held<'_>) {
        for file in index
            .files
            .iter()
            .filter(|file| file.pages >= SPARSE_PAGES_MIN)
        {
            let count = held.count_in(&file.sequences);
            let is_draining = held
                .count_in(&(file.sequences.end.saturating_sub(count)..file.sequences.end))
                == count;
            if count * SPARSENESS < file.entries.into() && !is_draining {
                self.wanted.entry(file.number).or_insert((at, false));
            }
        }
    }

    pub fn take_replaced(&mut self) -> Vec<IndexFile> {
        std::mem::take(&mut self.replaced)
    }

    pub fn is_settled(&self) -> bool {
        self.wanted.is_empty()
    }
}

/// Where a rewritten index goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// A new file, or memory if a damaged one's replacement cannot be written.
    File,
    /// Memory alone, which need not wait for its turn. Only damaged files go there.
    Memory,
}

struct Rewrite {
    at: LaneRef,
    destination: Destination,
    old: IndexFile,
    new: IndexFile,
    held: SequenceSet,
    /// The files to rebuild from, or `None` to copy from the old index file.
    log: Option<Vec<Pin>>,
    /// Transient records before this are from an earlier run.
    valid_from: Location,
    written: Location,
    page_entries_max: u32,
    damage: Vec<Damage>,
}

impl Store {
    /// Has a damaged index file rebuilt. False if it has been replaced or dropped in the meantime.
    pub(super) fn rebuild_index(&mut self, at: LaneRef, file: &IndexFile) -> bool {
        let lane = self
            .catalog
            .queues
            .get_mut(&at.0)
            .and_then(|queue| queue.lane_mut(at.1));
        let in_use =
            lane.is_some_and(|lane| lane.index.files.iter().any(|one| one.number == file.number));
        if in_use {
            self.reindexing.wanted.insert(file.number, (at, true));
        }
        in_use
    }

    /// Starts the next rewrite, if one is wanted.
    pub(super) fn start_reindexing(&mut self, destination: Destination) -> bool {
        while let Some((number, (at, damaged))) = self.reindexing.wanted.pop_first() {
            if destination == Destination::Memory && !damaged {
                continue;
            }
            let catalog = &mut self.catalog;
            let Some(lane) = catalog
                .queues
                .get_mut(&at.0)
                .and_then(|queue| queue.lane_mut(at.1))
            else {
                continue;
            };
            let Some(old) = lane.index.files.iter().find(|file| file.number == number) else {
                continue;
            };
            let files =
                &catalog.files.all()[catalog.files.span(old.first_segment..=old.last_segment)];
            if damaged {
                let path = Folder::Index.path(&old.name());
                tracing::warn!(
                    "{} is damaged; rebuilding it from {} log files",
                    path.display(),
                    files.len()
                );
            }
            let mut rewrite = Rewrite {
                at,
                destination,
                old: old.clone(),
                new: IndexFile::new(at.0, catalog.next_index_number),
                held: lane.held().to_set().within(old.sequences.clone()),
                log: damaged.then(|| files.iter().map(|file| file.pin.clone()).collect()),
                valid_from: if at.1.is_durable() {
                    Location::NONE
                } else {
                    self.opened_at
                },
                written: self.writer.written(),
                page_entries_max: catalog.page_entries_max,
                damage: Vec::new(),
            };
            catalog.next_index_number += 1;
            self.spawn(
                Worker::Checkpoints,
                move |disk| {
                    let outcome = rewrite.run(disk);
                    (rewrite, outcome)
                },
                |store, (rewrite, outcome)| store.reindexed(rewrite, outcome),
            );
            return true;
        }
        false
    }

    fn reindexed(&mut self, rewrite: Rewrite, outcome: Result<Result<(), Unreadable>>) {
        let Rewrite { at, old, new, .. } = rewrite;
        if rewrite.destination == Destination::File {
            self.end_index_work();
        }
        self.note_damage(rewrite.damage);
        let replacement = match outcome {
            Ok(Ok(())) if rewrite.destination == Destination::Memory => old.clone(),
            Ok(Ok(())) => {
                self.reindexing.replaced.push(old.clone());
                new
            }
            Ok(Err(Unreadable)) => {
                self.rebuild_index(at, &old);
                return;
            }
            Err(error) => {
                // Whoever needs the file asks again. Meanwhile checkpoints go on, and free space.
                tracing::warn!("cannot replace {}: {error}", old.name());
                self.reindexing.replaced.push(new);
                if old.stand_in.is_none() {
                    return;
                }
                old.clone()
            }
        };
        self.counters.rebuilds += u64::from(rewrite.log.is_some());
        if let Some(queue) = self.catalog.queues.get_mut(&at.0) {
            // Only a rebuild into memory can be overtaken by a flush that lengthens the file.
            let is_old =
                |file: &&mut IndexFile| (file.number, file.pages) == (old.number, old.pages);
            if let Some(lane) = queue.lane_mut(at.1)
                && let Some(file) = lane.index.files.iter_mut().find(is_old)
            {
                *file = replacement;
            }
            self.catalog.chores.add(Chore::Checkpoint, queue);
        }
        self.retry_loads();
        self.retry_releases();
    }
}

impl Rewrite {
    /// [`Unreadable`] means that the old file, which was only thought sparse, is damaged.
    fn run(&mut self, disk: &dyn Disk) -> Result<Result<(), Unreadable>> {
        let mut index = Index::default();
        let page_entries_max = self.page_entries_max;
        let mut push = |entry: Entry| index.push(&entry, page_entries_max);
        if let Some(files) = self.log.clone() {
            files
                .iter()
                .try_for_each(|file| self.scan(disk, file, &mut push))?;
        } else if self.old.visit(disk, &self.held, &mut push)?.is_err() {
            return Ok(Err(Unreadable));
        }
        self.new.extend(&index.tail);
        // It answers for the same messages as the old file, the lost ones too.
        self.new.sequences = self.old.sequences.clone();
        (self.new.first_segment, self.new.last_segment) =
            (self.old.first_segment, self.old.last_segment);
        let pages = Arc::from(index.tail);
        if self.log.is_some() {
            self.old.stand_in = Some(Arc::clone(&pages));
        }
        if self.destination == Destination::Memory {
            return Ok(Ok(()));
        }
        self.new.write_last(disk, &pages)?;
        self.new.sync(disk)?;
        disk.sync_folder(Folder::Index)
            .context("sync", Folder::Index, "")?;
        Ok(Ok(()))
    }

    fn scan(&mut self, disk: &dyn Disk, file: &Pin, push: &mut impl FnMut(Entry)) -> Result<()> {
        let mut reader = Reader::open(disk, **file, self.written, Caching::Keep)?;
        let (mut places, mut damaged) = (Vec::new(), Vec::new());
        reader.scan(HEADER_BYTES..u32::MAX, |found| {
            match found {
                Found::Record(record, content) => {
                    if record.kind == Kind::Message
                        && record.extent.location >= self.valid_from
                        && let Some(message) = MessageRecord::decode(content, &mut places)
                    {
                        for place in places
                            .iter()
                            .filter(|place| (place.queue, place.lane) == self.at)
                        {
                            if self.held.contains(place.sequence) {
                                self.held.remove_range(0..place.sequence + 1);
                                push(Entry::new(
                                    place,
                                    &message,
                                    record.extent,
                                    places.len() as u32,
                                ));
                            }
                        }
                    }
                }
                Found::Damage(range) => damaged.push(range),
            }
            Ok(())
        })?;
        for range in damaged {
            self.damage
                .push(damage::report(disk, &mut reader, range, None));
        }
        Ok(())
    }
}
