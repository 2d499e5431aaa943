//! Copies a running store.
//!
//! The log up to the end of any batch is a whole store, and nothing before that point ever changes.
//! So a backup pins the files, and copies them one job at a time. The copy opens like a store after
//! a crash, and rebuilds its indexes.

use super::Store;
use crate::disk::{Access, Disk, Folder, Worker};
use crate::error::{Context, Result};
use crate::log::Location;
use crate::log::files::Pin;
use crate::log::name::UNFINISHED;
use crate::log::reader::{Caching, Reader};
use crate::{Event, StoreError, Ticket};
use std::sync::Arc;

/// How far a backup has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackupProgress {
    /// The part of the log that has been copied.
    pub copied_bytes: u64,
    /// The size of the log when the backup began.
    pub total_bytes: u64,
}

pub struct Backup {
    destination: Arc<dyn Disk>,
    /// The copy ends here, once this ticket is durable.
    end: (Location, Ticket),
    /// The files left, last first, with their sizes.
    files: Vec<(Pin, u64)>,
    progress: BackupProgress,
    begun: bool,
    running: bool,
    cancelled: bool,
}

impl Store {
    /// Starts copying the store, as it stands now, to a data directory that holds no store.
    /// [`Event::BackedUp`] follows. This ends the batch, as a commit does.
    pub fn start_backup(&mut self, destination: Arc<dyn Disk>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(StoreError::Failed(failure.clone()));
        } else if self.backup.is_some() {
            return Err(StoreError::BackupRunning);
        }
        self.end_batch();
        let end = self.writer.position().0;
        self.catalog.files.extend_to(end.segment);
        let files = self.catalog.files.all().iter().rev();
        let files: Vec<_> = files
            .map(|file| (file.pin.clone(), file.usage.length_bytes))
            .collect();
        self.backup = Some(Backup {
            destination,
            end: (end, self.writer.issued()),
            progress: BackupProgress {
                copied_bytes: 0,
                total_bytes: files.iter().map(|file| file.1).sum(),
            },
            files,
            begun: false,
            running: false,
            cancelled: false,
        });
        Ok(())
    }

    /// How far the running backup has come.
    pub fn backup_progress(&self) -> Option<BackupProgress> {
        self.backup.as_ref().map(|backup| backup.progress)
    }

    /// Gives up the running backup, with no event, unless it is nearly whole. Returns whether it
    /// did. The unfinished copy refuses to open.
    pub fn cancel_backup(&mut self) -> bool {
        let Some(backup) = self.backup.as_mut().filter(|it| !it.files.is_empty()) else {
            return false;
        };
        backup.cancelled = true;
        self.backup.take_if(|backup| !backup.running);
        true
    }

    pub(super) fn advance_backup(&mut self) {
        let durable = self.durable();
        let Some(backup) = self
            .backup
            .as_mut()
            .filter(|backup| !backup.running && backup.end.1 <= durable)
        else {
            return;
        };
        backup.running = true;
        let (destination, end) = (backup.destination.clone(), backup.end.0);
        let is_first = !std::mem::replace(&mut backup.begun, true);
        let file = backup.files.pop();
        let (length_bytes, is_last) = (file.as_ref().map_or(0, |file| file.1), file.is_none());
        self.spawn(
            Worker::Compaction,
            move |disk| {
                if is_first {
                    begin(&*destination)?;
                }
                match file {
                    Some((pin, _)) => copy(disk, &*destination, &pin, end),
                    None => finish(&*destination),
                }
            },
            move |store, outcome| {
                if store.backup.take_if(|backup| backup.cancelled).is_some() {
                    return;
                }
                if is_last || outcome.is_err() {
                    store.backup = None;
                    // Compaction may have been waiting for this.
                    store.checkpoints.stale = true;
                    store
                        .events
                        .push_back(Event::BackedUp(outcome.map_err(Arc::new)));
                } else if let Some(backup) = &mut store.backup {
                    backup.running = false;
                    backup.progress.copied_bytes += length_bytes;
                }
            },
        );
    }
}

/// Marks the copy as unfinished before anything else is in it, so that half a log never opens.
fn begin(destination: &dyn Disk) -> Result<()> {
    if !destination
        .list(Folder::Log)
        .context("list", Folder::Log, "")?
        .is_empty()
    {
        return Err(StoreError::BackupOverStore);
    }
    (destination.create_folders())
        .and_then(|()| destination.open(Folder::Log, UNFINISHED, Access::Write))
        .and_then(|_| destination.sync_folder(Folder::Log))
        .context("create the backup's", Folder::Log, UNFINISHED)
}

fn copy(disk: &dyn Disk, destination: &dyn Disk, file: &Pin, end: Location) -> Result<()> {
    let (mut reader, name) = (
        Reader::open(disk, **file, end, Caching::Keep)?,
        file.to_string(),
    );
    let copy = destination.open(Folder::Log, &name, Access::Write);
    let copy = copy.context("create the backup's", Folder::Log, &name)?;
    reader.copy_out(0..reader.length_bytes(), |bytes, offset_bytes| {
        copy.write_at(bytes, offset_bytes)
            .context("write the backup's", Folder::Log, &name)
    })?;
    (copy.sync().and_then(|()| copy.forget_cached())).context(
        "sync the backup's",
        Folder::Log,
        &name,
    )
}

fn finish(destination: &dyn Disk) -> Result<()> {
    (destination.sync_folder(Folder::Log))
        .and_then(|()| destination.remove(Folder::Log, UNFINISHED))
        .and_then(|()| destination.sync_folder(Folder::Log))
        .context("remove the backup's", Folder::Log, UNFINISHED)
}
