//! The data directory and its lock.

use super::OpenError;
use crate::disk::{Folder, Space};
use std::fs::{self, DirBuilder, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A killed process keeps its lock until the kernel has freed its memory, and a restart that does
/// not wait for it to exit can arrive sooner.
const LOCK_WAIT_MAX: Duration = Duration::from_secs(1);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The log's names sort by age and only its newest files are written, so a start need not open
/// every file of a long backlog.
const WRITTEN_FILES_MAX: usize = 32;

pub(super) struct Directory {
    path: PathBuf,
    /// Holds the lock. It is never given to io_uring, which would keep it past the process's death.
    handle: fs::File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let unusable = |cause| OpenError::Unusable {
            path: path.to_owned(),
            cause,
        };
        let directory = Self::open(path).map_err(unusable)?;
        let started = Instant::now();
        while let Err(refusal) = directory.handle.try_lock() {
            match refusal {
                TryLockError::Error(cause) => return Err(unusable(cause)),
                TryLockError::WouldBlock if started.elapsed() < LOCK_WAIT_MAX => {
                    std::thread::sleep(LOCK_RETRY_INTERVAL);
                }
                TryLockError::WouldBlock => {
                    return Err(OpenError::Locked {
                        path: path.to_owned(),
                    });
                }
            }
        }
        directory.wait_for_orphaned_writes().map_err(unusable)?;
        Ok(directory)
    }

    fn open(path: &Path) -> io::Result<Self> {
        use rustix::fs::Access;

        let path = std::path::absolute(path)?;
        create_durably(&path)?;
        if !fs::metadata(&path)?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        rustix::fs::access(&path, Access::WRITE_OK | Access::EXEC_OK)?;
        let handle = fs::File::open(&path)?;
        Ok(Self { path, handle })
    }

    /// An io_uring write outlives the process that started it, and could land after recovery has
    /// read the file. The request holds the open file, and a `flock` lasts until the last such
    /// reference goes, so the shared lock on every direct file marks exactly these writes.
    fn wait_for_orphaned_writes(&self) -> io::Result<()> {
        let mut names = self.list(Folder::Log)?;
        names.sort_unstable();
        for name in names.into_iter().rev().take(WRITTEN_FILES_MAX) {
            let path = self.file_path(Folder::Log, &name);
            // What we cannot write to, no earlier run was writing to.
            let Ok(file) = fs::File::options().read(true).write(true).open(&path) else {
                continue;
            };
            if file.try_lock().is_err() {
                tracing::info!(?path, "waiting for another process to finish with the log");
                file.lock()?;
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_path(&self, folder: Folder, name: &str) -> PathBuf {
        self.path.join(folder.path(name))
    }

    pub fn list(&self, folder: Folder) -> io::Result<Vec<String>> {
        match fs::read_dir(self.path.join(folder.name())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
        }
    }

    pub fn create_folders(&self) -> io::Result<()> {
        for folder in Folder::ALL {
            create_private(&self.path.join(folder.name()))?;
        }
        // Also when they all exist: the run that made them may have been killed before its sync.
        self.handle.sync_all()
    }

    pub fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        fs::File::open(self.path.join(folder.name()))?.sync_all()
    }

    pub fn space(&self) -> io::Result<Space> {
        let blocks = rustix::fs::fstatvfs(&self.handle)?;
        Ok(Space {
            free_bytes: blocks.f_bavail.saturating_mul(blocks.f_frsize),
            total_bytes: blocks.f_blocks.saturating_mul(blocks.f_frsize),
        })
    }
}

/// Creates an absolute path's missing directories, and syncs the parent of each.
fn create_durably(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent()
        && !path.try_exists()?
    {
        create_durably(parent)?;
        create_private(path)?;
        fs::File::open(parent)?.sync_all()?;
    }
    Ok(())
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
