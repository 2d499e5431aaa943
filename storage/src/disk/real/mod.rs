//! The machine's own file system. Only the way log writes travel differs between the kinds of I/O.

mod directory;
mod doorbell;
mod file;
mod map;
mod plain;
#[cfg(target_os = "linux")]
mod uring;
mod worker;

use super::{Access, Disk, File, Folder, Job, LogWrite, Space, Worker, lock};
use directory::Directory;
use doorbell::Doorbell;
use file::RealFile;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};
use worker::WorkerThread;

/// How the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IoKind {
    /// io_uring where the kernel allows it, and otherwise plain I/O.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// Positional writes on a thread.
    Plain,
}

impl IoKind {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Uring => "io_uring",
            Self::Plain => "plain",
        }
    }
}

impl fmt::Display for IoKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A name that is no [`IoKind`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected auto, io_uring or plain, found {0:?}")]
pub struct UnknownIoKind(String);

impl FromStr for IoKind {
    type Err = UnknownIoKind;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Auto, Self::Uring, Self::Plain]
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownIoKind(name.to_owned()))
    }
}

/// Why a data directory could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another store holds the directory.
    #[error("the data directory {path:?} is in use by another process")]
    Locked {
        /// The data directory.
        path: PathBuf,
    },
    /// The path is not a directory that this process can create and write to.
    #[error("cannot use {path:?} as the data directory: {cause}")]
    Unusable {
        /// The data directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// [`IoKind::Uring`] was asked for, and the kernel lacks or forbids it.
    #[error("cannot write to {path:?} through io_uring, so choose auto or plain: {cause}")]
    UringRefused {
        /// The data directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// Locks a data directory, which is created if it is missing. A refusal changes nothing in it.
pub fn open(directory: &Path, kind: IoKind) -> Result<Arc<dyn Disk>, OpenError> {
    let path = || directory.to_owned();
    let doorbell = Doorbell::new().map_err(|cause| OpenError::Unusable {
        path: path(),
        cause,
    })?;
    let doorbell = Arc::new(doorbell);
    let plain = || Box::new(plain::PlainWriter::new(Arc::clone(&doorbell)));
    let writer = match kind {
        IoKind::Plain => plain(),
        IoKind::Auto => uring_writer(&doorbell).unwrap_or_else(|cause| {
            tracing::debug!(%cause, "io_uring is refused, so the log uses plain I/O");
            plain()
        }),
        IoKind::Uring => uring_writer(&doorbell).map_err(|cause| OpenError::UringRefused {
            path: path(),
            cause,
        })?,
    };
    let worker = |name| WorkerThread::new(name, Arc::clone(&doorbell));
    Ok(Arc::new(RealDisk {
        writer,
        segments: worker("warren-segments"),
        checkpoints: worker("warren-index"),
        compaction: worker("warren-compact"),
        reads: worker("warren-reads"),
        doorbell,
        directory: Directory::lock(directory)?,
    }))
}

#[cfg(target_os = "linux")]
fn uring_writer(doorbell: &Arc<Doorbell>) -> io::Result<Box<dyn LogWriter>> {
    Ok(Box::new(uring::UringWriter::new(Arc::clone(doorbell))?))
}

#[cfg(not(target_os = "linux"))]
fn uring_writer(_: &Arc<Doorbell>) -> io::Result<Box<dyn LogWriter>> {
    Err(io::ErrorKind::Unsupported.into())
}

type Finished = (LogWrite, io::Result<()>);

/// Carries log writes to the device, and rings the doorbell as they finish.
trait LogWriter: Send + Sync {
    fn name(&self) -> &'static str;
    fn start(&self, write: LogWrite);
    fn finished(&self) -> Option<Finished>;
    /// Waits for every write, and forgets the outcomes.
    fn quiesce(&self);
}

struct RealDisk {
    writer: Box<dyn LogWriter>,
    segments: WorkerThread,
    checkpoints: WorkerThread,
    compaction: WorkerThread,
    reads: WorkerThread,
    doorbell: Arc<Doorbell>,
    /// Last, so that the lock outlives the writes.
    directory: Directory,
}

impl Disk for RealDisk {
    fn kind(&self) -> &'static str {
        self.writer.name().trim_end_matches(" I/O")
    }

    fn description(&self) -> String {
        let probe = tempfile::tempfile_in(self.directory.path());
        let route = match probe.map(|probe| file::bypass_cache(&probe)) {
            Ok(true) => "direct",
            Ok(false) => "through the page cache",
            // A full disk may have no room for the probe.
            Err(_) => "direct if the file system allows",
        };
        format!("{}, {route}", self.writer.name())
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<String>> {
        self.directory.list(folder)
    }

    fn create_folders(&self) -> io::Result<()> {
        self.directory.create_folders()
    }

    fn open(&self, folder: Folder, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let path = self.directory.file_path(folder, name);
        Ok(Arc::new(RealFile::open(&path, access)?))
    }

    fn rename(&self, folder: Folder, from: &str, to: &str) -> io::Result<()> {
        let path = |name| self.directory.file_path(folder, name);
        fs::rename(path(from), path(to))
    }

    fn link(&self, from: Folder, to: Folder, name: &str) -> io::Result<()> {
        let path = |folder| self.directory.file_path(folder, name);
        match fs::hard_link(path(from), path(to)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    fn remove(&self, folder: Folder, name: &str) -> io::Result<()> {
        match fs::remove_file(self.directory.file_path(folder, name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        self.directory.sync_folder(folder)
    }

    fn space(&self) -> io::Result<Space> {
        self.directory.space()
    }

    fn start_write(&self, write: LogWrite) {
        self.writer.start(write);
    }

    fn finished_write(&self) -> Option<Finished> {
        self.writer.finished()
    }

    fn spawn(&self, worker: Worker, job: Job) {
        let thread = match worker {
            Worker::Segments => &self.segments,
            Worker::Checkpoints => &self.checkpoints,
            Worker::Compaction => &self.compaction,
            Worker::Reads => &self.reads,
        };
        thread.spawn(job);
    }

    fn wait(&self, timeout: Duration) {
        self.doorbell.wait(timeout);
    }

    fn pause(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn doorbell(&self) -> Option<BorrowedFd<'_>> {
        Some(self.doorbell.as_fd())
    }

    fn quiesce(&self) {
        let threads = [
            &self.segments,
            &self.checkpoints,
            &self.compaction,
            &self.reads,
        ];
        threads.iter().for_each(|thread| thread.cancel_queued());
        threads.iter().for_each(|thread| thread.wait_until_idle());
        self.writer.quiesce();
    }

    fn random(&self) -> u32 {
        // Each `RandomState` is a new SipHash key, drawn from the system's generator.
        RandomState::new().hash_one(()) as u32
    }
}
