//! Opens a store after any kind of stop.
//!
//! 1. [`Survey::take`] only reads. It loads the checkpoint and finds the end of the log.
//! 2. [`recover`] cuts the log there, durably, before anything else is written, so that a write
//!    which survived beyond a tear can never come back.
//! 3. It then replays the log from the checkpoint, or all of it if there is no usable one.
//!
//! A crash during any step leaves a store from which the same steps reach the same state.

pub mod listing;
pub mod replay;
pub mod restore;
pub mod tail;

use crate::catalog::Catalog;
use crate::checkpoint::journal::{self, Journal};
use crate::disk::{Access, BLOCK_BYTES, Disk, Folder};
use crate::error::{Context, Result};
use crate::header::HEADER_BYTES;
use crate::index::flush::Flush;
use crate::log::files::{FileTable, LogFile};
use crate::log::name::FileName;
use crate::log::reader::Reader;
use crate::log::segments::{self, Recipe};
use crate::log::writer::Segment;
use crate::log::{Location, damage};
use crate::queue::Chore;
use crate::{Damage, Options, QueueId};
use listing::Listing;
use replay::Replay;
use restore::{Restored, Unusable};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};
use tail::Tail;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// With room for fewer segments than this, the disk counts as nearly full.
const ROOMY_SEGMENTS: u64 = 4;
/// A rebuild writes out its indexes after this many segments' worth of log, to stay in flat memory.
const REBUILD_STEP_SEGMENTS: u64 = 4;

/// What is on the disk, found without changing it.
pub struct Survey {
    pub listing: Listing,
    pub index_names: FxHashSet<String>,
    pub checkpoint: Result<Restored, Unusable>,
    pub tail: Tail,
}

impl Survey {
    pub fn take(disk: &dyn Disk, options: &Options, segment_bytes: u32) -> Result<Self> {
        let listing = Listing::read(disk)?;
        let index_names = disk
            .list(Folder::Index)
            .context("list", Folder::Index, "")?;
        let index_names = index_names.into_iter().collect();
        tail::settle(disk, &listing)?;
        let checkpoint = restore::restore(disk, &listing, &index_names, options, segment_bytes)?;
        let resume = match &checkpoint {
            Ok(found) => found.resume,
            Err(found) if found.witness.is_some() => found.resume,
            Err(_) => Location::NONE,
        };
        // Versions are checked before anything changes: of each file that the start is to read, and
        // of the oldest. To open the others would take time in proportion to the backlog.
        for (at, &file) in listing.files.iter().enumerate() {
            if at == 0 || checkpoint.is_err() || file.last_segment >= resume.segment {
                Reader::sealed(disk, file)?;
            }
        }
        Ok(Self {
            tail: tail::find(disk, &listing, resume)?,
            listing,
            index_names,
            checkpoint,
        })
    }

    /// Has the indexes rebuilt whatever state they are in.
    pub fn for_rebuild(self, reason: &str) -> Self {
        let set_aside = |restored: Restored| Err(restored.set_aside(reason.to_owned()));
        Self {
            checkpoint: self.checkpoint.and_then(set_aside),
            ..self
        }
    }

    /// The end of the log, if the checkpoint shows that it went further. No crash can do that.
    pub fn lost_end(&self) -> Option<Damage> {
        let end = self.tail.end;
        (self.checkpoint.as_ref().err()?.resume > end).then(|| Damage {
            path: Folder::Log.path(&FileName::segment(end.segment).to_string()),
            offset_bytes: end.offset_bytes.into(),
            length_bytes: 0,
            queues: Vec::new(),
        })
    }
}

/// A store that is ready to be written to.
pub struct Recovered {
    pub catalog: Catalog,
    pub journal: Option<Journal>,
    pub segment: Segment,
    pub position: Location,
    /// An empty write comes right before `position`.
    pub is_vouched_for: bool,
    pub spares: BTreeSet<u32>,
    pub damage: Vec<Damage>,
    pub rebuilt: bool,
    pub replayed_bytes: u64,
}

pub fn recover(
    disk: &dyn Disk,
    survey: Survey,
    options: &Options,
    segment_bytes: u32,
) -> Result<Recovered> {
    let mut damage = Vec::from_iter(survey.lost_end());
    if let Some(lost) = damage.first() {
        let (path, offset) = (lost.path.display(), lost.offset_bytes);
        tracing::error!(
            "the log ends in {path} at offset {offset}, before its checkpoint, and the rest of it is lost"
        );
    }
    let Survey {
        mut listing,
        index_names,
        checkpoint,
        tail,
    } = survey;
    let is_new = listing.files.is_empty();
    disk.create_folders().context("create", Folder::Log, "")?;
    if tail.torn {
        let (name, offset) = (FileName::segment(tail.end.segment), tail.end.offset_bytes);
        tracing::info!("dropping an unfinished, unconfirmed write from {name} at offset {offset}");
    }
    let (segment, position) = cut(disk, &mut listing, tail.end, segment_bytes, &mut damage)?;

    let rebuilt = checkpoint.is_err() && !is_new;
    let (mut replay, resume, journal) = match checkpoint {
        Ok(restored) => {
            if restored.journal_torn {
                restored.journal.trim(disk)?;
            }
            (
                Replay::new(restored.catalog),
                restored.resume,
                Some(restored.journal),
            )
        }
        Err(unusable) => {
            if rebuilt {
                let reason = &unusable.reason;
                tracing::warn!("rebuilding the indexes from the log, because {reason}");
            }
            let catalog = empty_catalog(disk, &listing, options, segment_bytes)?;
            (Replay::rebuilding(catalog, unusable), Location::NONE, None)
        }
    };
    replay.catalog.files.end_at(position.segment);
    remove_unknown_indexes(disk, &replay.catalog, index_names, journal.is_some())?;

    let step_bytes = journal
        .is_none()
        .then_some(REBUILD_STEP_SEGMENTS * u64::from(segment_bytes));
    let range = resume..tail.end;
    let replayed_bytes = replay_log(disk, &mut replay, range, step_bytes, &mut damage)?;
    report_losses(&replay.take_losses(), &mut damage);
    let mut catalog = replay.catalog;
    if !replay.stopped {
        catalog.roster.crashed_at = position;
    }
    for queue in catalog.queues.values_mut() {
        queue
            .lanes
            .iter_mut()
            .for_each(|lane| lane.make_live_ready());
        if queue.deleted || queue.lanes.iter().any(|lane| !lane.unreleased.is_empty()) {
            catalog.chores.add(Chore::Release, queue);
            catalog.chores.add(Chore::Checkpoint, queue);
        }
    }
    Ok(Recovered {
        catalog,
        journal,
        segment,
        position,
        is_vouched_for: tail.is_vouched_for && position == tail.end,
        spares: listing.spares,
        damage,
        rebuilt,
        replayed_bytes,
    })
}

/// Sees that `damage` names every queue that has lost messages. Damaged bytes seldom say whose they
/// were, and a missing file has none.
fn report_losses(losses: &BTreeMap<QueueId, u64>, damage: &mut Vec<Damage>) {
    if losses.is_empty() {
        return;
    }
    let (messages, queues) = (losses.values().sum::<u64>(), losses.keys().copied());
    tracing::error!(
        "{messages} messages of {} queues are missing from the log",
        losses.len()
    );
    let named: FxHashSet<_> = damage.iter().flat_map(|one| one.queues.clone()).collect();
    let unnamed: Vec<_> = queues.filter(|queue| !named.contains(queue)).collect();
    match &mut damage[..] {
        [only] => only.queues.extend(unnamed),
        _ if unnamed.is_empty() => {}
        _ => damage.push(Damage {
            path: Folder::Log.name().into(),
            offset_bytes: 0,
            length_bytes: 0,
            queues: unnamed,
        }),
    }
}

/// Makes `end` the end of the log for good, and returns where writing goes on.
fn cut(
    disk: &dyn Disk,
    listing: &mut Listing,
    end: Location,
    segment_bytes: u32,
    damage: &mut Vec<Damage>,
) -> Result<(Segment, Location)> {
    let sync = || {
        disk.sync_folder(Folder::Log)
            .context("sync", Folder::Log, "")
    };
    // A pack's name may not be durable yet, and it must be before what it replaced can go.
    sync()?;
    for name in listing.replaced.iter().map(FileName::to_string) {
        disk.remove(Folder::Log, &name)
            .context("remove", Folder::Log, &name)?;
    }
    // Later segments go first, newest first: until the tear itself goes, it keeps them out.
    let is_past = |file: &mut FileName| Location::start_of(file.first_segment) >= end;
    while let Some(file) = listing.files.pop_if(is_past) {
        let mut reader = Reader::sealed(disk, file)?;
        if reader.header().is_none() && reader.length_bytes() > HEADER_BYTES {
            let all = 0..reader.length_bytes();
            damage.push(damage::report(disk, &mut reader, all, None));
        }
        drop(reader);
        segments::recycle(disk, file.first_segment)?;
        listing.spares.insert(file.first_segment);
        // One at a time, because a gap among the segments means that all before it was synced.
        sync()?;
    }

    let mut id = end.segment;
    if end.offset_bytes > HEADER_BYTES {
        if let Some(segment) = reopen(disk, listing, end, segment_bytes)? {
            return Ok((segment, end));
        }
        id += 1;
    }
    let spare = listing.spares.pop_first();
    let recipe = Recipe {
        id,
        salt: disk.random(),
        length_bytes: segment_bytes,
        spare,
        zeroed: spare.is_none(),
    };
    let file = match segments::prepare(disk, recipe) {
        // Reading needs no segment, and the writer keeps asking for this one.
        Err(error) if error.is_disk_full() => None,
        prepared => Some(prepared?),
    };
    let segment = Segment {
        id,
        salt: recipe.salt,
        allocated_bytes: if file.is_some() {
            segment_bytes.into()
        } else {
            0
        },
        file,
    };
    Ok((segment, Location::start_of(id)))
}

/// Erases the segment from `end` on, and goes on in it if there is space. That way a restart uses
/// up none of the segments that are held ready for a full disk.
fn reopen(
    disk: &dyn Disk,
    listing: &Listing,
    end: Location,
    segment_bytes: u32,
) -> Result<Option<Segment>> {
    if !listing.has_segment(end.segment) {
        return Ok(None);
    }
    let header = Reader::sealed(disk, FileName::segment(end.segment))?.header();
    let name = FileName::segment(end.segment).to_string();
    let end_bytes = u64::from(end.offset_bytes);
    let allocated_bytes = (end_bytes + BLOCK_BYTES as u64).max(segment_bytes.into());
    (|| {
        let file = disk.open(Folder::Log, &name, Access::Direct)?;
        let length_bytes = file.length_bytes()?;
        let kept_bytes = length_bytes - length_bytes % BLOCK_BYTES as u64;
        if kept_bytes > end_bytes
            && disk.space()?.free_bytes < ROOMY_SEGMENTS * u64::from(segment_bytes)
        {
            // Truncating is quicker, but blocks given up on a full disk may never come back.
            segments::write_zeros(&*file, end_bytes..kept_bytes)?;
        } else {
            file.truncate(end_bytes)?;
        }
        file.sync()?;
        let Some(header) = header.filter(|_| file.allocate(allocated_bytes).is_ok()) else {
            file.truncate(end_bytes)?;
            return file.sync().map(|()| None);
        };
        file.sync()?;
        Ok(Some(Segment {
            id: end.segment,
            salt: header.salt,
            file: Some(file),
            allocated_bytes,
        }))
    })()
    .context("write", Folder::Log, &name)
}

/// A catalog for a rebuild to fill.
pub fn empty_catalog(
    disk: &dyn Disk,
    listing: &Listing,
    options: &Options,
    segment_bytes: u32,
) -> Result<Catalog> {
    let file = |&name| Ok(LogFile::new(name, listing::length_bytes(disk, name)?));
    let files = listing.files.iter().map(file).collect::<Result<_>>()?;
    Ok(Catalog::new(FileTable::new(files, segment_bytes), options))
}

/// Removes what transient lanes and unfinished checkpoints left, or everything before a rebuild.
fn remove_unknown_indexes(
    disk: &dyn Disk,
    catalog: &Catalog,
    mut names: FxHashSet<String>,
    keep_checkpoint: bool,
) -> Result<()> {
    let remove = |name: &str| {
        disk.remove(Folder::Index, name)
            .context("remove", Folder::Index, name)
    };
    if names.remove(journal::NAME) && !keep_checkpoint {
        remove(journal::NAME)?;
    }
    // File numbers are about to be used again. No older checkpoint may come back and name them.
    disk.sync_folder(Folder::Index)
        .context("sync", Folder::Index, "")?;
    let lanes = catalog.queues.values().flat_map(|queue| &queue.lanes);
    for file in lanes.flat_map(|lane| &lane.index.files) {
        names.remove(&file.name());
    }
    let mut unknown: Vec<_> = names.into_iter().collect();
    unknown.retain(|name| {
        name.ends_with(crate::index::file::SUFFIX) || name.starts_with(journal::NAME)
    });
    unknown.sort();
    unknown.iter().try_for_each(|name| remove(name))
}

/// Replays `range`, and returns its size. Indexes are written out every `step_bytes`, if given.
fn replay_log(
    disk: &dyn Disk,
    replay: &mut Replay,
    range: Range<Location>,
    mut step_bytes: Option<u64>,
    damage: &mut Vec<Damage>,
) -> Result<u64> {
    let table = &replay.catalog.files;
    let files = &table.all()[table.span(range.start.segment..=range.end.segment)];
    let total_bytes: u64 = files.iter().map(|file| file.usage.length_bytes).sum();
    let names: Vec<_> = files.iter().map(|file| file.usage.name).collect();
    let (mut replayed_bytes, mut flushed_at, mut reported) = (0, 0, Instant::now());
    for name in names {
        let mut reader = Reader::sealed(disk, name)?;
        let offsets = reader.offsets_of(range.clone());
        replayed_bytes += offsets.len() as u64;
        for damaged in replay.apply_file(&mut reader, offsets)? {
            damage.push(damage::report(disk, &mut reader, damaged, None));
        }
        if step_bytes.is_some_and(|step| replayed_bytes - flushed_at >= step) {
            flushed_at = replayed_bytes;
            if let Err(error) = flush_indexes(disk, &mut replay.catalog) {
                tracing::warn!("{error}; keeping the rebuilt indexes in memory for now");
                step_bytes = None;
            }
        }
        if reported.elapsed() >= PROGRESS_INTERVAL {
            reported = Instant::now();
            tracing::info!(
                "recovering: read {} of {} MiB of the log",
                replayed_bytes >> 20,
                total_bytes >> 20
            );
        }
    }
    Ok(replayed_bytes)
}

fn flush_indexes(disk: &dyn Disk, catalog: &mut Catalog) -> Result<()> {
    let mut flushes = Vec::new();
    for queue in catalog.queues.values() {
        flushes.extend(queue.lanes.iter().filter_map(|lane| {
            let next_number = &mut catalog.next_index_number;
            Flush::plan(
                (queue.id, lane.id),
                &lane.index,
                catalog.file_pages_max,
                next_number,
            )
        }));
    }
    Flush::write_all(disk, &flushes)?;
    catalog.apply_flushes(&flushes);
    Ok(())
}
