//! Backs the store up while the run goes on, and restores the copy.

use super::coverage::Reached;
use super::harness::{Harness, ROOMY_DISK_BYTES};
use super::model::{Ending, Image};
use crate::disk::{Crash, SimDisk};
use crate::{StoreError, inspect};
use std::sync::Arc;

/// A backup under way.
pub struct Backup {
    disk: Arc<SimDisk>,
    /// What the store held when it began.
    image: Image,
    /// How many calls of the store's own disk had failed by then.
    io_errors: u64,
}

impl Harness {
    pub fn start_backup(&mut self) {
        let disk = SimDisk::new(self.rng.u64(..), ROOMY_DISK_BYTES);
        if self.store().start_backup(disk.clone()).is_ok() {
            self.model.commit();
            let mut image = Image::default();
            self.model
                .visit_outcomes(|outcome| image.clone_from(outcome));
            let io_errors = self.disk.counts().io_errors;
            self.backup = Some(Backup {
                disk,
                image,
                io_errors,
            });
        }
    }

    pub fn check_backup(&mut self, outcome: Result<(), Arc<StoreError>>) {
        let backup = self.backup.take().expect("a backup was asked for");
        if let Err(error) = outcome {
            let has_excuse =
                self.disk.is_halted() || self.disk.counts().io_errors > backup.io_errors;
            return assert!(has_excuse, "a backup failed on a sound disk: {error}");
        }
        tracing::debug!("restore the backup");
        backup.disk.reboot(Crash::PowerCut);
        let report = inspect::check(&*backup.disk, |_, _| {}).expect("the copy can be read");
        assert!(
            self.harm.is_some() || report.is_sound(),
            "a fresh backup is not sound: {report:?}"
        );
        let mut restored = Self::stopped(self.rng.fork(), backup.disk, false);
        restored.model.restart(backup.image, Ending::Crashed);
        (restored.sent, restored.harm) = (self.sent.clone(), self.harm);
        restored.start(Ending::Unclear);
        self.count(Reached::Backup);
    }
}
