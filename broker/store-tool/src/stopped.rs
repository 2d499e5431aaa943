//! The store that `check` and `dump` look into.

use crate::Outcome;
use std::path::PathBuf;
use std::sync::Arc;
use warren_storage::disk::{self, Disk, Folder, IoKind};

#[derive(Debug, clap::Args)]
pub struct StoppedStore {
    /// The data directory of a stopped broker
    #[arg(long, value_name = "DIR", default_value = "warren-data")]
    data_dir: PathBuf,
}

impl StoppedStore {
    /// Locks the directory, so that no broker starts on it meanwhile.
    pub fn open(&self) -> Outcome<Arc<dyn Disk>> {
        if !self.data_dir.join(Folder::Log.name()).is_dir() {
            let (path, log) = (&self.data_dir, Folder::Log.name());
            return Err(format!("{path:?} is not a data directory: it has no {log} folder").into());
        }
        Ok(disk::open(&self.data_dir, IoKind::Auto)?)
    }
}
