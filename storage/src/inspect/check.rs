//! Verifies every checksum of a store, and rewrites what is damaged.

use crate::disk::{Disk, Folder};
use crate::error::Result;
use crate::header::HEADER_BYTES;
use crate::index::Index;
use crate::log::name::FileName;
use crate::log::reader::Reader;
use crate::log::{Location, damage};
use crate::recovery::replay::Replay;
use crate::recovery::{self, Survey};
use crate::sequence_set::SequenceSet;
use crate::{Damage, Options, QueueId, Store, checkpoint};
use std::path::PathBuf;
use std::sync::Arc;

/// What the log says of one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueSummary {
    /// The queue.
    pub id: QueueId,
    /// Its metadata.
    pub metadata: Vec<u8>,
    /// The messages that are whole and have not been removed.
    pub messages: u64,
    /// The messages that it should have too, and that the log lacks.
    pub lost_messages: u64,
}

/// What a check found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The number of log files.
    pub files: u64,
    /// How much of them was read.
    pub log_bytes: u64,
    /// The durable queues, by id.
    pub queues: Vec<QueueSummary>,
    /// The number of definitions.
    pub definitions: u64,
    /// The store was closed, and did not crash.
    pub stopped_cleanly: bool,
    /// The log ends in an unconfirmed write that a crash cut short, which the next start drops.
    pub torn_tail: bool,
    /// Damage to the log. The records there are lost.
    pub damage: Vec<Damage>,
    /// The queues and definitions whose latest record the log lacks.
    pub unanchored: u64,
    /// Why the next start must rebuild the indexes from the log, if it must.
    pub rebuild_reason: Option<String>,
    /// There is a checkpoint, usable or not. A backup has none, and is sound without.
    pub has_checkpoint: bool,
    /// Log files that were put back after a start without them. They are kept, and not used.
    pub returned_files: Vec<PathBuf>,
    /// Index and checkpoint files that fail a checksum. The log can replace them.
    pub damaged_indexes: Vec<PathBuf>,
}

impl Report {
    /// Whether nothing is damaged or missing.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
            && self.damaged_indexes.is_empty()
            && (self.rebuild_reason.is_none() || !self.has_checkpoint)
            && self.unanchored == 0
            && self.queues.iter().all(|queue| queue.lost_messages == 0)
    }
}

/// Reads the whole store. `progress` gets the log files done, and their number.
pub fn check(disk: &dyn Disk, mut progress: impl FnMut(u64, u64)) -> Result<Report> {
    let options = Options::default();
    let segment_bytes = options.segment_bytes_on(u64::MAX);
    let survey = Survey::take(disk, &options, segment_bytes)?;
    let mut report = Report {
        torn_tail: survey.tail.torn,
        damage: survey.lost_end().into_iter().collect(),
        has_checkpoint: survey.index_names.contains(checkpoint::journal::NAME),
        returned_files: (survey.listing.returned.iter())
            .map(|file| Folder::Log.path(&file.to_string()))
            .collect(),
        ..Report::default()
    };
    check_indexes(disk, &survey, &mut report)?;

    let catalog = recovery::empty_catalog(disk, &survey.listing, &options, segment_bytes)?;
    let checkpoint = (survey.checkpoint).map_or_else(|it| it, |it| it.set_aside(String::new()));
    let mut replay = Replay::rebuilding(catalog, checkpoint);
    for (&name, done) in survey.listing.files.iter().zip(1..) {
        let mut reader = Reader::sealed(disk, name)?;
        let damaged = if reader.header().is_none() && reader.length_bytes() > HEADER_BYTES {
            Vec::from_iter(Some(0..reader.length_bytes()))
        } else {
            let range = reader.offsets_of(Location::NONE..survey.tail.end);
            report.log_bytes += range.len() as u64;
            let mut damaged = replay.apply_file(&mut reader, range)?;
            if reader.header().is_some() && !reader.has_whole_header()? {
                damaged.insert(0, 0..HEADER_BYTES);
            }
            damaged
        };
        (report.damage).extend(
            damaged
                .into_iter()
                .map(|range| damage::describe(&mut reader, range)),
        );
        // Only the counts are wanted, so memory need not follow the backlog.
        for lane in replay
            .catalog
            .queues
            .values_mut()
            .flat_map(|queue| &mut queue.lanes)
        {
            lane.index = Index::default();
        }
        report.files = done;
        progress(done, survey.listing.files.len() as u64);
    }

    let losses = replay.take_losses();
    let queues = replay
        .catalog
        .queues
        .values()
        .filter(|queue| !queue.deleted);
    report.queues.extend(queues.map(|queue| QueueSummary {
        id: queue.id,
        metadata: queue.metadata.to_vec(),
        messages: queue.lanes.iter().map(|lane| lane.live.len()).sum(),
        lost_messages: losses.get(&queue.id).copied().unwrap_or(0),
    }));
    report.queues.sort_by_key(|queue| queue.id);
    report.definitions = replay.catalog.definitions.len() as u64;
    report.unanchored = replay.catalog.unanchored().count() as u64;
    report.stopped_cleanly = replay.stopped;
    Ok(report)
}

fn check_indexes(disk: &dyn Disk, survey: &Survey, report: &mut Report) -> Result<()> {
    let restored = match &survey.checkpoint {
        Ok(restored) => restored,
        Err(unusable) => {
            report.rebuild_reason = Some(unusable.reason.clone());
            return Ok(());
        }
    };
    if restored.journal_damaged {
        report
            .damaged_indexes
            .push(Folder::Index.path(checkpoint::journal::NAME));
    }
    let lanes = restored
        .catalog
        .queues
        .values()
        .flat_map(|queue| &queue.lanes);
    for file in lanes.flat_map(|lane| &lane.index.files) {
        if file
            .visit(disk, &SequenceSet::from(file.sequences.clone()), drop)?
            .is_err()
        {
            report
                .damaged_indexes
                .push(Folder::Index.path(&file.name()));
        }
    }
    report.damaged_indexes.sort();
    Ok(())
}

/// Mends what `report` found: keeps the damaged bytes aside, rewrites their files without them, and
/// rebuilds the indexes. Every record that is whole is kept.
pub fn repair(disk: Arc<dyn Disk>, options: Options, report: &Report) -> Result<()> {
    let review = |survey: Survey| survey.for_rebuild("the store is being repaired");
    let mut store = Store::open_reviewed(disk, options, review)?;
    let names = report
        .damage
        .iter()
        .filter_map(|damage| damage.path.file_name()?.to_str());
    store.repack(names.filter_map(FileName::parse).collect())?;
    store.close()
}
