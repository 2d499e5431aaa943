//! Keeps the writer supplied with segments, and turns dead files into spares or free space.

use super::Store;
use crate::StoreError;
use crate::disk::{Disk, File, Folder, Worker};
use crate::error::{Context, Result};
use crate::log::files::Pin;
use crate::log::name::{self, FileName};
use crate::log::segments::{self, Recipe};
use crate::log::writer::Need;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// Enough to cover what is written between two checkpoints and their clean-up.
const SPARES_MAX: usize = 4;
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Supply {
    spares: BTreeSet<u32>,
    /// Dead files that are still being read, or whose removal failed.
    retiring: Vec<Pin>,
    /// One job runs at a time, so that each sees the spares as the last one left them.
    running: bool,
    /// Why the writer's last need could not be met.
    obstacle: Option<Arc<StoreError>>,
    prepare_after: Option<Duration>,
    retire_after: Option<Duration>,
}

impl Supply {
    pub fn new(spares: BTreeSet<u32>) -> Self {
        Self {
            spares,
            ..Self::default()
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        let retries = [self.prepare_after, self.retire_after];
        retries
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !self.running)
    }

    pub fn is_settled(&self) -> bool {
        self.retiring.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// Whether the log has run out of room to grow into.
    pub fn is_starved(&self) -> bool {
        self.obstacle.is_some()
    }

    /// Ends the wait after a failure, and returns that failure.
    pub fn retry_now(&mut self) -> Option<Arc<StoreError>> {
        (self.prepare_after, self.retire_after) = (None, None);
        self.obstacle.clone()
    }
}

impl Store {
    /// Disposes of files that no recovery needs, as soon as no job reads them.
    pub(super) fn retire(&mut self, files: Vec<Pin>) {
        self.supply.retiring.extend(files);
    }

    pub(super) fn supply_segments(&mut self) {
        let (supply, now) = (&mut self.supply, self.now);
        supply.prepare_after.take_if(|after| *after <= now);
        supply.retire_after.take_if(|after| *after <= now);
        if supply.running {
            return;
        }
        let need = self.writer.need();
        if need.is_none() {
            supply.obstacle = None;
        }
        // A dead segment makes a better new one than fresh space does.
        let recycles_first =
            supply.spares.is_empty() || need.is_none() || supply.prepare_after.is_some();
        if recycles_first && self.supply.retire_after.is_none() && self.start_retiring() {
            return;
        }
        match need.filter(|_| self.supply.prepare_after.is_none()) {
            Some(Need::Segment { id, salt }) => self.start_preparing(id, salt),
            Some(Need::Space {
                id,
                file,
                length_bytes,
            }) => self.run_for_writer(id, None, move |_| {
                let name = FileName::segment(id).to_string();
                (file.allocate(length_bytes).and_then(|()| file.sync())).context(
                    "extend",
                    Folder::Log,
                    &name,
                )?;
                Ok((file, length_bytes))
            }),
            None => {}
        }
    }

    fn start_preparing(&mut self, id: u32, salt: u32) {
        let spare = self.supply.spares.pop_first();
        let recipe = Recipe {
            id,
            salt,
            length_bytes: self.segment_bytes as u32,
            spare,
            // At full bandwidth this would halve the rate. With small writes the device has time.
            zeroed: spare.is_none() && self.writer.writes_are_small(),
        };
        self.counters.recycled_segments += u64::from(spare.is_some());
        self.counters.written_bytes += if recipe.zeroed { self.segment_bytes } else { 0 };
        self.run_for_writer(id, spare, move |disk| {
            Ok((segments::prepare(disk, recipe)?, recipe.length_bytes.into()))
        });
    }

    fn run_for_writer(
        &mut self,
        id: u32,
        spare: Option<u32>,
        work: impl FnOnce(&dyn Disk) -> Result<(Arc<dyn File>, u64)> + Send + 'static,
    ) {
        self.supply.running = true;
        self.spawn(
            Worker::Segments,
            |disk| (work(disk), disk.space().ok()),
            move |store, (outcome, space)| {
                let supply = &mut store.supply;
                supply.running = false;
                match outcome {
                    Ok((file, allocated_bytes)) => {
                        supply.obstacle = None;
                        store.writer.provide(id, file, allocated_bytes);
                    }
                    Err(error) => {
                        if supply.obstacle.is_none() {
                            tracing::warn!("{error}; trying again");
                        }
                        supply
                            .spares
                            .extend(spare.filter(|_| !error.is_disk_full()));
                        supply.obstacle = Some(Arc::new(error));
                        supply.prepare_after = Some(store.now + RETRY_DELAY);
                    }
                }
                store.note_space(space);
            },
        );
    }

    /// Starts a job for the dead files that nothing reads and the spares that are one too many.
    fn start_retiring(&mut self) -> bool {
        // Under the alarm, space is worth more than speed, but the log itself must go on, and
        // space that is given up may be taken by another program.
        let spares_max = if self.alarms().disk {
            self.writer.segments_missing() + 1
        } else {
            SPARES_MAX
        };
        let supply = &mut self.supply;
        let unread = supply
            .retiring
            .extract_if(.., |pin| Arc::strong_count(pin) == 1);
        let dead: Vec<_> = unread.collect();
        let excess = supply.spares.len().saturating_sub(spares_max);
        let surplus: Vec<_> = (0..excess)
            .filter_map(|_| supply.spares.pop_last())
            .collect();
        if dead.is_empty() && surplus.is_empty() {
            return false;
        }
        let (room, segment_bytes) = (spares_max - supply.spares.len(), self.segment_bytes);
        supply.running = true;
        self.spawn(
            Worker::Segments,
            move |disk| {
                let disposed = dispose(disk, dead, surplus, room, segment_bytes);
                (disposed, disk.space().ok())
            },
            |store, (disposed, space)| {
                let supply = &mut store.supply;
                (supply.running, supply.prepare_after) = (false, None);
                supply.spares.extend(disposed.spares);
                supply.retiring.extend(disposed.left);
                if let Some(error) = disposed.error {
                    tracing::warn!("{error}; trying again");
                    supply.retire_after = Some(store.now + RETRY_DELAY);
                }
                store.note_space(space);
                store.keep_reserve();
            },
        );
        true
    }
}

#[derive(Default)]
struct Disposed {
    spares: Vec<u32>,
    left: Vec<Pin>,
    error: Option<StoreError>,
}

/// Keeps up to `room` of the dead segments as spares, and removes the rest. No sync is needed: if a
/// crash brings a file back, nothing claims it and it goes again.
fn dispose(
    disk: &dyn Disk,
    dead: Vec<Pin>,
    surplus: Vec<u32>,
    room: usize,
    segment_bytes: u64,
) -> Disposed {
    let mut disposed = Disposed::default();
    let remove = |name: &str| {
        disk.remove(Folder::Log, name)
            .context("remove", Folder::Log, name)
    };
    for pin in dead {
        if disposed.spares.len() < room && segments::is_reusable(disk, *pin, segment_bytes) {
            // A rename that fails may have happened all the same, and a missing spare does no harm.
            disposed.spares.push(pin.first_segment);
            if segments::recycle(disk, pin.first_segment).is_ok() {
                continue;
            }
        }
        if let Err(error) = remove(&pin.to_string()) {
            disposed.error = Some(error);
            disposed.left.push(pin);
        }
    }
    for spare in surplus {
        if let Err(error) = remove(&name::spare(spare)) {
            disposed.error = Some(error);
            disposed.spares.push(spare);
        }
    }
    disposed
}
