//! What can go wrong, with enough detail to act on.

use crate::disk::{Folder, OpenError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// An error from the engine. Paths start at the data directory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The data directory cannot be used.
    #[error(transparent)]
    Directory(#[from] OpenError),

    /// The disk refused an operation.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },

    /// A later release wrote this file. Nothing has been changed.
    #[error(
        "{} has format version {version}, and this release reads up to {}: use a newer Warren",
        path.display(),
        crate::FORMAT_VERSION
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u16,
    },

    /// A message does not fit on the disk.
    #[error("a message of {message_bytes} bytes does not fit in the {free_bytes} bytes left free")]
    NoSpace {
        /// The size of the message.
        message_bytes: u64,
        /// The space left.
        free_bytes: u64,
    },

    /// A message is larger than any record can be.
    #[error("a message of {message_bytes} bytes is over the limit of {message_bytes_max}")]
    TooLarge {
        /// The size of the message.
        message_bytes: u64,
        /// The limit.
        message_bytes_max: u64,
    },

    /// An option is out of range.
    #[error("{option} must be {requirement}")]
    BadOption {
        /// The field of [`Options`](crate::Options).
        option: &'static str,
        /// The values it takes.
        requirement: &'static str,
    },

    /// A backup was asked for while another runs.
    #[error("a backup is already running")]
    BackupRunning,

    /// The place for a backup is not empty.
    #[error("the backup's directory already holds a store")]
    BackupOverStore,

    /// The data directory is a backup that lacks part of its log.
    #[error("the data directory is a backup that did not finish, and part of its log is missing")]
    BackupUnfinished,

    /// The log cannot be written, for the reason inside.
    #[error(transparent)]
    Failed(Arc<StoreError>),
}

impl StoreError {
    /// The kind of the operating system's error, if that is the cause.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            Self::Failed(cause) => cause.io_kind(),
            _ => None,
        }
    }

    /// Whether the file system, or the user's quota on it, is full.
    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(
            self.io_kind(),
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        )
    }
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Adds the action and the file to an I/O error.
pub(crate) trait Context<T> {
    fn context(self, action: &'static str, folder: Folder, name: &str) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &'static str, folder: Folder, name: &str) -> Result<T> {
        self.map_err(|cause| StoreError::Io {
            action,
            path: folder.path(name),
            cause,
        })
    }
}
