//! Opens a store after any kind of stop.
//!
//! 1. [`Survey::take`] only reads. It loads the checkpoint and finds the end of the log.
//! 2. [`recover`] cuts the log there, durably, before anything else is written, so that a write
//!    which survived beyond a tear can never come back.
//! 3. It then replays the log from the checkpoint, or all of it if there is no usable one.
//!
//! A crash during any step leaves a store from which the same steps reach the same state.

mod cut;
mod gaps;
pub mod listing;
mod mend;
pub mod replay;
pub mod restore;
pub mod tail;

use crate::catalog::Catalog;
use crate::checkpoint::journal::{self, Journal};
use crate::disk::{Disk, Folder};
use crate::error::{Context, Result};
use crate::index::flush::Flush;
use crate::log::files::{FileTable, LogFile};
use crate::log::name::FileName;
use crate::log::reader::Reader;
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
/// How many of the oldest files have their versions checked at a start that need not read them.
const OLDEST_FILES_CHECKED: usize = 16;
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
        // Versions are checked before anything changes. A later release can have written only files
        // that are newer than a checkpoint of ours, and to open all others would take time in
        // proportion to the backlog.
        for &file in &listing.replaced {
            Reader::sealed(disk, file)?;
        }
        for (at, &file) in listing.files.iter().enumerate() {
            let is_replayed = checkpoint.is_err() || file.last_segment >= resume.segment;
            if is_replayed || at < OLDEST_FILES_CHECKED {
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
    for path in listing
        .returned
        .iter()
        .map(|file| Folder::Log.path(&file.to_string()))
    {
        tracing::warn!(
            "{} was missing at an earlier start, so it is kept but not used",
            path.display()
        );
    }
    if let Err(unusable) = &checkpoint {
        (listing.gaps).record(disk, &listing.files, unusable.resume.segment)?;
    }
    let (segment, position) = cut::cut(disk, &mut listing, tail.end, segment_bytes, &mut damage)?;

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
