//! Opening and closing a store, and the other calls that block.

use super::{Store, background, checkpoints, paging, supply, watermarks};
use crate::disk::{self, Disk, Folder, IoKind};
use crate::error::{Context, Result};
use crate::log::control::Control;
use crate::log::writer::Writer;
use crate::queue::Chore;
use crate::recovery::Survey;
use crate::{Options, Statistics, StoreError, Ticket, recovery};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

impl Store {
    /// Opens the store in `directory`, or makes one there, and locks it against other processes.
    pub fn open(directory: &Path, io: IoKind, options: Options) -> Result<Self> {
        options.check()?;
        let store = Self::open_on(disk::open(directory, io)?, options)?;
        tracing::info!(
            "storage in {} uses {}",
            directory.display(),
            store.disk.description()
        );
        Ok(store)
    }

    /// Opens the store on any disk, such as the simulator.
    pub fn open_on(disk: Arc<dyn Disk>, options: Options) -> Result<Self> {
        Self::open_reviewed(disk, options, |survey| survey)
    }

    /// Opens the store from what `review` makes of the files found.
    pub(crate) fn open_reviewed(
        disk: Arc<dyn Disk>,
        options: Options,
        review: fn(Survey) -> Survey,
    ) -> Result<Self> {
        options.check()?;
        let space = disk.space().context("measure", Folder::Log, "")?;
        let segment_bytes = options.segment_bytes_on(space.total_bytes);
        let survey = review(Survey::take(&*disk, &options, segment_bytes)?);
        let recovered = recovery::recover(&*disk, survey, &options, segment_bytes)?;
        let mut store = Self {
            writer: Writer::new(
                disk.clone(),
                segment_bytes,
                recovered.segment,
                recovered.position,
            ),
            disk,
            catalog: recovered.catalog,
            segment_bytes: segment_bytes.into(),
            step_queues_max: options.step_queues_max,
            opened_at: recovered.position,
            now: Duration::ZERO,
            removals_due: None,
            vouch_due: None,
            lagging_bytes: 0,
            failure: None,
            events: VecDeque::new(),
            reported: Ticket::NONE,
            counters: Statistics {
                rebuilds: recovered.rebuilt.into(),
                replayed_bytes: recovered.replayed_bytes,
                ..Statistics::default()
            },
            scratch: Default::default(),
            background: background::Background::new(),
            checkpoints: checkpoints::Checkpoints::new(recovered.journal, segment_bytes),
            backup: None,
            compaction: Default::default(),
            loads: Default::default(),
            paging: paging::Budget::new(options.cache_bytes),
            reindexing: Default::default(),
            releases: Default::default(),
            supply: supply::Supply::new(recovered.spares),
            watermarks: watermarks::Watermarks::new(&options, space),
        };
        store.note_damage(recovered.damage);
        let had_crashed = store.catalog.roster.crashed_at == store.opened_at;
        store.log_start(had_crashed, recovered.is_vouched_for);
        match store.sync() {
            Err(error) if error.is_disk_full() && had_crashed => {}
            synced => synced?,
        }
        store.checkpoints.tail_bytes = recovered.replayed_bytes;
        Ok(store)
    }

    /// Stops cleanly, so that the next start flags as redelivered only what was taken.
    pub fn close(mut self) -> Result<()> {
        for queue in self
            .catalog
            .queues
            .values_mut()
            .filter(|queue| queue.has_new_takes)
        {
            queue.needs_restating = true;
            self.catalog.chores.add(Chore::Checkpoint, queue);
        }
        self.checkpoint_for_close()?;
        // The next start must write before it delivers. Without room for that, this counts as a crash.
        if self
            .block_until(|store| store.writer.has_segment_ahead())
            .is_ok()
        {
            // The start may have left it unsaid where the last crash was.
            self.restate_roster();
            self.writer.append_control(&Control::Stopped);
        }
        self.sync()?;
        self.writer.vouch();
        self.sync()
    }

    /// Blocks until some I/O has finished, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) {
        self.disk.wait(timeout);
    }

    /// Ends the batch, and blocks until every change so far is on the device.
    pub fn sync(&mut self) -> Result<()> {
        let ticket = self.ticket();
        self.block_until(|store| store.durable() >= ticket)
    }

    /// Commits and waits in turn. The clock stands still, so no timer fires.
    pub(super) fn block_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut retried = false;
        loop {
            self.commit(self.now);
            if done(self) {
                return Ok(());
            }
            if let Some(failure) = &self.failure {
                return Err(StoreError::Failed(failure.clone()));
            }
            if self.is_capturing() {
                continue;
            }
            if !self.background.is_idle() || self.writer.has_write_in_flight() {
                self.wait(Duration::from_secs(1));
            } else if let Some(obstacle) = self.supply.retry_now()
                && std::mem::replace(&mut retried, true)
            {
                return Err(StoreError::Failed(obstacle));
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.disk.quiesce();
    }
}
