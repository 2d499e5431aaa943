//! Keeps the log within twice its live bytes, plus an allowance, by packing its sparsest files.
//!
//! The order is copy, sync, rename, sync the folder, repoint, remove. A crash at any point leaves
//! either the sources or a whole pack, and a start prefers the pack.

use super::Store;
use crate::disk::{Folder, Worker};
use crate::error::{Context, Result};
use crate::log::compact::{Compacted, Group, Liveness};
use crate::log::files::{Claims, LogFile};
use crate::log::name::FileName;
use crate::log::pack;
use crate::{Damage, header};
use std::ops::Range;
use std::sync::Arc;

/// How many segments of garbage are let lie. Most of it is about to die whole, at no cost.
const ALLOWANCE_SEGMENTS: u64 = 2;
/// Publishers wait while a round runs with this many segments of garbage over the bound.
const LAG_SEGMENTS_MAX: u64 = 8;
/// The most files chosen for one round, which shares one snapshot of what is live.
const ROUND_FILES_MAX: usize = 16;
/// What even an empty pack takes.
const PACK_OVERHEAD_BYTES: u64 = header::HEADER_BYTES as u64 + 64;

#[derive(Default)]
pub struct Compaction {
    groups_running: usize,
    /// No group of the present round has failed.
    going_well: bool,
    pub lagging: bool,
    /// The reserve is there, or a job is on its way to make it.
    has_reserve: bool,
    /// Files to pack in the next round however full they are, because they hold damage.
    forced: Vec<FileName>,
    /// Packs that a failed job may have named. A start would refuse a later pack that overlaps one,
    /// so no round begins until they are durably gone.
    strays: Vec<FileName>,
    removing_strays: bool,
}

impl Compaction {
    pub fn is_settled(&self) -> bool {
        self.strays.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.groups_running > 0
    }
}

pub struct Round {
    groups: Vec<Group>,
    liveness: Liveness,
}

/// How far `files` are over twice their live bytes.
fn excess_bytes(files: &[LogFile]) -> u64 {
    let excess = |file: &LogFile| file.usage.length_bytes as i64 - 2 * file.live_bytes() as i64;
    files.iter().map(excess).sum::<i64>().max(0) as u64
}

fn is_sparse(file: &LogFile) -> bool {
    2 * file.live_bytes() + PACK_OVERHEAD_BYTES < file.usage.length_bytes
}

impl Store {
    /// Rewrites `files` with only their whole, live records, and blocks until that is done.
    pub(crate) fn repack(&mut self, files: Vec<FileName>) -> Result<()> {
        let is_quiet = |store: &Self| store.background.is_idle() && !store.checkpoint_is_pending();
        self.block_until(is_quiet)?;
        self.compaction.forced = files;
        self.writer.seal_segment();
        self.request_checkpoint();
        self.block_until(is_quiet)
    }

    /// Chooses what to compact among the files before `segment`.
    pub(super) fn plan_compaction(&mut self, segment: u32) -> Option<Round> {
        if self.compaction.is_running() || !self.compaction.strays.is_empty() {
            self.note_lag();
            return None;
        }
        let is_short_of_space = self.is_short_of_space();
        let allowance_bytes = if self.alarms().disk {
            0
        } else {
            ALLOWANCE_SEGMENTS * self.segment_bytes
        };
        let table = &mut self.catalog.files;
        let files = &table.all()[table.span(0..=segment - 1)];
        let forced = std::mem::take(&mut self.compaction.forced);
        let mut spans: Vec<_> = if forced.is_empty() {
            // The bound lets a dense backlog excuse sparse files, which a full disk cannot afford.
            let unwanted_bytes = match is_short_of_space {
                true => u64::MAX,
                false => excess_bytes(files).saturating_sub(allowance_bytes),
            };
            group(files, &choose(files, unwanted_bytes), self.segment_bytes)
        } else {
            let is_forced = |&at: &usize| forced.contains(&files[at].usage.name);
            (0..files.len())
                .filter(is_forced)
                .map(|at| at..at + 1)
                .collect()
        };
        if self.backup.is_some() {
            // A lone pack is replaced under its own name, and the backup may not have read it yet.
            spans.retain(|span| span.len() > 1 || !files[span.start].usage.name.packed);
        }
        if spans.is_empty() {
            return None;
        }
        let groups = spans.into_iter().map(|span| {
            let sources = &mut table.all_mut()[span];
            sources.iter_mut().for_each(|file| file.compacting = true);
            Group {
                live_bytes_max: (forced.is_empty()
                    && sources.len() == 1
                    && is_doubtful(&sources[0]))
                .then_some(sources[0].usage.length_bytes * 3 / 5),
                claimed_bytes: sources.iter().map(|file| file.claims().whole_bytes).sum(),
                sources: sources.iter().map(|file| file.pin.clone()).collect(),
            }
        });
        let groups: Vec<_> = groups.collect();
        self.compaction.groups_running = groups.len();
        self.compaction.going_well = true;
        self.note_lag();
        Some(Round {
            groups,
            liveness: self.liveness(),
        })
    }

    fn note_lag(&mut self) {
        let allowed_bytes = (ALLOWANCE_SEGMENTS + LAG_SEGMENTS_MAX) * self.segment_bytes;
        self.compaction.lagging =
            self.compaction.going_well && excess_bytes(self.catalog.files.all()) > allowed_bytes;
    }

    fn liveness(&self) -> Liveness {
        let catalog = &self.catalog;
        let mut liveness = Liveness {
            opened_at: self.opened_at,
            ..Liveness::default()
        };
        for queue in catalog.queues.values() {
            liveness.anchors.insert(queue.anchor.location);
            let held = queue
                .lanes
                .iter()
                .map(|lane| ((queue.id, lane.id), lane.held().to_set()));
            liveness
                .messages
                .extend(held.filter(|(_, held)| !held.is_empty()));
        }
        let definitions = catalog.definitions.values();
        liveness
            .anchors
            .extend(definitions.map(|definition| definition.anchor.location));
        liveness.anchors.insert(catalog.roster_anchor.location);
        liveness
    }

    pub(super) fn start_compaction(&mut self, round: Round) {
        let liveness = Arc::new(round.liveness);
        for group in round.groups {
            let liveness = liveness.clone();
            self.spawn(
                Worker::Compaction,
                move |disk| {
                    let mut damage = Vec::new();
                    let outcome = group.compact(disk, &liveness, &mut damage);
                    let synced = disk
                        .sync_folder(Folder::Log)
                        .context("sync", Folder::Log, "");
                    (
                        group,
                        outcome.and_then(|compacted| synced.map(|()| compacted)),
                        damage,
                    )
                },
                |store, (group, outcome, damage)| store.compacted(group, outcome, damage),
            );
        }
    }

    fn compacted(&mut self, group: Group, outcome: Result<Compacted>, damage: Vec<Damage>) {
        self.note_damage(damage);
        let (name, claimed_bytes) = (group.name(), group.claimed_bytes);
        let table = &mut self.catalog.files;
        drop(group);
        let span = table.span(name.segments());
        table.all_mut()[span]
            .iter_mut()
            .for_each(|file| file.compacting = false);
        let (live_bytes, mut replaced) = match outcome {
            Ok(Compacted::Dense { live_bytes }) => (Some(live_bytes), Vec::new()),
            Ok(Compacted::Packed {
                length_bytes,
                live_bytes,
            }) => {
                self.counters.compactions += 1;
                self.counters.written_bytes += length_bytes;
                (
                    Some(live_bytes),
                    table.replace(LogFile::new(name, length_bytes)),
                )
            }
            Err(error) => {
                tracing::warn!("compaction failed, and will be tried again: {error}");
                self.compaction.going_well = false;
                // A pack that was compacted alone is as good in either version.
                if table
                    .find(name.first_segment)
                    .is_none_or(|file| *file.pin != name)
                {
                    self.compaction.strays.push(name);
                }
                (None, Vec::new())
            }
        };
        if let (Some(live_bytes), Some(file)) = (live_bytes, table.find(name.first_segment)) {
            file.usage.overlap_bytes = claimed_bytes.saturating_sub(live_bytes);
            // Only a checkpoint that lied leaves records unclaimed. Claim them, or the file would
            // look sparse for ever.
            let unclaimed_bytes = live_bytes.saturating_sub(claimed_bytes);
            file.usage
                .durable
                .add(Claims::on(unclaimed_bytes as u32, 1));
        }
        // A pack that was compacted alone has been replaced under its own name.
        replaced.retain(|pin| **pin != name);
        self.retire(replaced);
        self.compaction.has_reserve = false;
        self.compaction.groups_running -= 1;
        self.checkpoints.stale = true;
        self.note_lag();
        if self.compaction.groups_running == 0 {
            self.compaction.lagging = false;
            if self.compaction.going_well {
                self.request_checkpoint();
            }
        }
    }

    pub(super) fn remove_strays(&mut self) {
        let state = &mut self.compaction;
        if state.strays.is_empty() || std::mem::replace(&mut state.removing_strays, true) {
            return;
        }
        let strays = state.strays.clone();
        self.spawn(
            Worker::Compaction,
            move |disk| {
                (strays.iter()).try_for_each(|name| disk.remove(Folder::Log, &name.to_string()))?;
                disk.sync_folder(Folder::Log).map(|()| strays.len())
            },
            |store, removed| {
                store.compaction.removing_strays = false;
                store.compaction.strays.drain(..removed.unwrap_or(0));
                store.checkpoints.stale = true;
            },
        );
    }

    /// Sets aside the space for the next pack, if that is not done.
    pub(super) fn keep_reserve(&mut self) {
        if !std::mem::replace(&mut self.compaction.has_reserve, true) {
            let length_bytes = self.segment_bytes / 2 + PACK_OVERHEAD_BYTES;
            self.spawn(
                Worker::Compaction,
                move |disk| pack::reserve(disk, length_bytes),
                |store, outcome| store.compaction.has_reserve &= outcome.is_ok(),
            );
        }
    }
}

/// Whether fanout could make the file dense after all.
fn is_doubtful(file: &LogFile) -> bool {
    file.claims().whole_bytes > file.usage.length_bytes * 3 / 5
}

/// Marks the sparsest files, as many as it takes to be rid of `excess_bytes`.
fn choose(files: &[LogFile], mut excess_bytes: u64) -> Vec<bool> {
    let mut chosen = vec![false; files.len()];
    if excess_bytes > 0 {
        let mut sparse: Vec<_> = files
            .iter()
            .enumerate()
            .filter(|(_, file)| is_sparse(file))
            .collect();
        sparse.sort_by_key(|(_, file)| file.live_bytes() * 64 / file.usage.length_bytes);
        for (at, file) in sparse.into_iter().take(ROUND_FILES_MAX) {
            chosen[at] = excess_bytes > 0;
            excess_bytes =
                excess_bytes.saturating_sub(file.usage.length_bytes - 2 * file.live_bytes());
        }
    }
    chosen
}

/// Splits the chosen files into groups of neighbours that fit the reserve. A group also takes in the
/// small packs beside it, so that a slow queue does not leave a file behind for every segment.
fn group(files: &[LogFile], chosen: &[bool], segment_bytes: u64) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    for at in (0..files.len()).filter(|&at| chosen[at]) {
        let floor = groups.last().map_or(0, |last| last.end);
        if at < floor {
            continue;
        }
        let (mut span, mut live_bytes) = (at..at + 1, files[at].live_bytes());
        let mut joins = |other: usize| {
            let file = &files[other];
            // Like a binary counter, so that a byte is copied only a few times.
            let small_bytes = live_bytes.clamp(segment_bytes / 128, segment_bytes / 16);
            let is_small = file.usage.name.packed
                && file.usage.length_bytes <= small_bytes + PACK_OVERHEAD_BYTES;
            let fits = live_bytes + file.live_bytes() <= segment_bytes / 2;
            let joins = (chosen[other] || is_small) && fits && (is_small || !is_doubtful(file));
            live_bytes += if joins { file.live_bytes() } else { 0 };
            joins
        };
        if !is_doubtful(&files[at]) {
            while span.end < files.len() && joins(span.end) {
                span.end += 1;
            }
            while span.start > floor && joins(span.start - 1) {
                span.start -= 1;
            }
        }
        groups.push(span);
    }
    groups
}
