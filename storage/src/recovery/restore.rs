//! Turns the checkpoint into a catalog, if it agrees with the files that are there.

use super::listing::Listing;
use crate::catalog::{Catalog, Definition};
use crate::checkpoint::image::{self, Image, SUMMARY_ID, Summary};
use crate::checkpoint::journal::{Contents, Journal};
use crate::disk::Disk;
use crate::error::Result;
use crate::log::Location;
use crate::log::control::NUMBER_MAX;
use crate::log::files::{FileTable, LogFile};
use crate::log::name::FileName;
use crate::log::reader::Reader;
use crate::{DefinitionId, Options, QueueId};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

pub struct Restored {
    pub catalog: Catalog,
    pub resume: Location,
    pub journal: Journal,
    /// Something follows the last whole increment.
    pub journal_torn: bool,
    /// Another increment does, so the bad one was not cut short by a crash.
    pub journal_damaged: bool,
}

impl Restored {
    /// Has the catalog rebuilt although the checkpoint is true.
    pub fn set_aside(self, reason: String) -> Unusable {
        Unusable {
            reason,
            resume: self.resume,
            witness: Some(Box::new(self.catalog)),
        }
    }
}

/// Why the catalog must be rebuilt from the log, and what the checkpoint can still tell.
pub struct Unusable {
    pub reason: String,
    /// How far the log once went, or [`Location::NONE`].
    pub resume: Location,
    /// The queues and definitions at `resume`, if the checkpoint is known to be of this log.
    pub witness: Option<Box<Catalog>>,
}

impl Unusable {
    fn because<T>(reason: &str, resume: Location) -> Result<Result<T, Self>> {
        Ok(Err(Self {
            reason: reason.to_owned(),
            resume,
            witness: None,
        }))
    }
}

pub fn restore(
    disk: &dyn Disk,
    listing: &Listing,
    index_names: &FxHashSet<String>,
    options: &Options,
    segment_bytes: u32,
) -> Result<Result<Restored, Unusable>> {
    let damaged = || Unusable::because("the checkpoint is damaged", Location::NONE);
    let Some(contents) = Contents::read(disk)? else {
        return Unusable::because("the checkpoint is missing or damaged", Location::NONE);
    };
    let (mut parts, journal) = contents.fold();
    let summary = parts
        .remove(&SUMMARY_ID)
        .and_then(|part| postcard::from_bytes(part).ok());
    let Some(summary) = summary.filter(is_valid) else {
        return damaged();
    };
    if !leads_into_log(disk, listing, &summary)? {
        return Unusable::because("the checkpoint does not match the log", summary.resume);
    }
    let (files, missing_file) = file_table(disk, listing, &summary, segment_bytes)?;
    let mut catalog = Catalog::new(files, options);
    catalog.roster = summary.roster;
    catalog.roster_anchor = summary.roster_anchor;
    catalog.next_index_number = summary.next_index_number;
    if add_images(&mut catalog, parts).is_none() {
        return damaged();
    }
    let lanes = catalog.queues.values().flat_map(|queue| &queue.lanes);
    let missing_index = lanes
        .flat_map(|lane| &lane.index.files)
        .map(|file| file.name())
        .find(|name| !index_names.contains(name));
    let restored = Restored {
        catalog,
        resume: summary.resume,
        journal_torn: journal.length_bytes() != contents.length_bytes(),
        journal_damaged: contents.has_increment_past(journal),
        journal,
    };
    Ok(
        match missing_file.map(|file| file.to_string()).or(missing_index) {
            Some(missing) => Err(restored.set_aside(format!("{missing} is missing"))),
            None => Ok(restored),
        },
    )
}

fn is_valid(summary: &Summary) -> bool {
    summary.roster.is_valid()
        && summary.next_index_number < NUMBER_MAX
        && summary.resume.may_start_write()
        && (summary.files.iter()).all(|usage| usage.length_bytes <= u32::MAX.into())
}

/// Whether all of the log from the checkpoint on is there as it was written. An older checkpoint,
/// which is what a damaged increment leaves, may have had its tail freed by a newer one.
fn leads_into_log(disk: &dyn Disk, listing: &Listing, summary: &Summary) -> Result<bool> {
    let first = summary.resume.segment;
    let tail = listing
        .files
        .iter()
        .filter(|file| file.last_segment >= first);
    let unbroken = (tail.zip(first..=u32::MAX)).all(|(&file, id)| file == FileName::segment(id));
    if !unbroken || !listing.has_segment(first) {
        return Ok(false);
    }
    let reader = Reader::sealed(disk, FileName::segment(first))?;
    Ok(
        reader.header().map(|header| header.salt) == Some(summary.resume_salt)
            && reader.length_bytes() >= summary.resume.offset_bytes,
    )
}

/// The files that are there, with the checkpoint's claims. A pack newer than the checkpoint gets the
/// claims of the files it replaced. Beside them is a claimed file that nothing stands for.
fn file_table(
    disk: &dyn Disk,
    listing: &Listing,
    summary: &Summary,
    segment_bytes: u32,
) -> Result<(FileTable, Option<FileName>)> {
    let files = listing.files.iter().map(|&name| LogFile::new(name, 0));
    let mut table = FileTable::new(files.collect(), segment_bytes);
    let mut missing = None;
    for usage in &summary.files {
        match table.find(usage.name.first_segment) {
            Some(file) if file.usage.name == usage.name => file.usage = *usage,
            Some(file) if file.usage.name.covers(usage.name) => {
                file.usage.durable.add(usage.durable);
                file.usage.overlap_bytes =
                    file.usage.overlap_bytes.saturating_add(usage.overlap_bytes);
            }
            _ if usage.durable.whole_bytes > 0 => missing = missing.or(Some(usage.name)),
            _ => {}
        }
    }
    for file in (table.all_mut().iter_mut()).filter(|file| file.usage.length_bytes == 0) {
        // It is newer than the checkpoint, so this checks its version too.
        file.usage.length_bytes = Reader::sealed(disk, file.usage.name)?.length_bytes().into();
    }
    Ok((table, missing))
}

fn add_images(catalog: &mut Catalog, parts: BTreeMap<u64, &[u8]>) -> Option<()> {
    for (id, part) in parts {
        if id >= catalog.roster.next_id {
            return None;
        }
        match postcard::from_bytes(part).ok()? {
            Image::Queue {
                metadata,
                anchor,
                deleted,
                lanes,
            } => {
                let queue = image::restore_queue(QueueId(id), &metadata, anchor, deleted, lanes)?;
                catalog.queues.insert(queue.id, Box::new(queue));
            }
            Image::Definition { bytes, anchor } => {
                let bytes = bytes.into();
                catalog
                    .definitions
                    .insert(DefinitionId(id), Definition { bytes, anchor });
            }
        }
    }
    let queues = catalog
        .queues
        .values()
        .filter(|queue| !queue.deleted)
        .count();
    (catalog.roster.ids.len() == (queues + catalog.definitions.len()) as u64).then_some(())
}
