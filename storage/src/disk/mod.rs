//! Everything the engine asks of the machine: files, background threads and chance.
//!
//! The engine reaches the outside world only through [`Disk`], so the simulator can replay a whole
//! run, with its scheduling and its faults, from one seed.

mod buffer;
mod memory;
mod real;
mod sim;

pub use buffer::AlignedBuffer;
pub use memory::{keep_free_memory, release_free_memory};
pub use real::{IoKind, OpenError, UnknownIoKind, open};
pub use sim::{Crash, DiskCounts, Faults, SimDisk};

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The unit of direct I/O. A write may damage any block that it touches, and no other.
pub const BLOCK_BYTES: usize = 4096;

/// The most log writes that the engine has under way at once.
pub const WRITES_IN_FLIGHT_MAX: usize = 4;

/// A folder of the data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folder {
    /// The log: the only copy of the data.
    Log,
    /// Queue indexes and the checkpoint, all of which can be rebuilt from the log.
    Index,
    /// Damaged bytes, kept for the operator.
    Damaged,
}

impl Folder {
    /// Every folder.
    pub const ALL: [Self; 3] = [Self::Log, Self::Index, Self::Damaged];

    /// The folder's name in the data directory.
    pub fn name(self) -> &'static str {
        match self {
            Self::Log => "msg_store",
            Self::Index => "index",
            Self::Damaged => "damaged",
        }
    }

    /// The path of a file in this folder, from the data directory.
    pub fn path(self, name: &str) -> PathBuf {
        Path::new(self.name()).join(name)
    }
}

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read an existing file through the page cache.
    Read,
    /// Read and write through the page cache, creating the file if it is missing.
    Write,
    /// Like `Write`, but past the page cache where the file system allows. Offsets, lengths and
    /// buffers must be aligned to [`BLOCK_BYTES`].
    Direct,
    /// Like `Read`, but past the page cache on the same terms.
    DirectRead,
}

impl Access {
    fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::DirectRead)
    }

    fn is_writable(self) -> bool {
        matches!(self, Self::Write | Self::Direct)
    }
}

/// An open file. A change is durable only after [`File::sync`], and a new name only after
/// [`Disk::sync_folder`].
pub trait File: Send + Sync + std::any::Any {
    /// The file's length.
    fn length_bytes(&self) -> io::Result<u64>;

    /// Reads until `buffer` is full or the file ends, and returns how many bytes that was.
    fn read_at(&self, buffer: &mut [u8], offset_bytes: u64) -> io::Result<usize>;

    /// Reads one aligned block past the page cache, which would hide a failing device and spread
    /// one block's error over its neighbours. Fails where the file system has no way to.
    fn read_from_device(&self, block: &mut [u8], offset_bytes: u64) -> io::Result<usize>;

    /// Writes all of `bytes`. After an error any part of them may have been written.
    fn write_at(&self, bytes: &[u8], offset_bytes: u64) -> io::Result<()>;

    /// Grows the file to at least `length_bytes` and reserves its blocks, so that writing them
    /// cannot run out of space.
    fn allocate(&self, length_bytes: u64) -> io::Result<()>;

    /// Cuts the file to `length_bytes`.
    fn truncate(&self, length_bytes: u64) -> io::Result<()>;

    /// Makes the contents and the length durable. After an error, the unsynced changes may be
    /// lost even if a later sync succeeds.
    fn sync(&self) -> io::Result<()>;

    /// Drops the file from the page cache, so that reads show what the device holds.
    fn forget_cached(&self) -> io::Result<()>;

    /// Maps the file, at its present length, for reading. It must not shrink while mapped.
    fn map(&self) -> io::Result<Box<dyn Map>>;
}

/// A read-only mapping. Its bytes leave it only as copies.
pub trait Map {
    /// The length of the mapping.
    fn length_bytes(&self) -> u64;

    /// Starts reading `range` from the device and returns at once. Clipped to the mapping.
    fn prefetch(&self, range: Range<u64>);

    /// Appends `range`, clipped to the mapping, to `copy`. A failing device is an error here and
    /// never a signal.
    fn copy(&self, range: Range<u64>, copy: &mut Vec<u8>) -> io::Result<()>;
}

/// The part of `range` that lies within `length_bytes`.
fn clip(range: Range<u64>, length_bytes: usize) -> Range<usize> {
    let end = range.end.min(length_bytes as u64);
    range.start.min(end) as usize..end as usize
}

/// One write to the log, which is durable once it has finished without an error.
pub struct LogWrite {
    /// The engine's name for this write.
    pub number: u64,
    /// A file opened with [`Access::Direct`].
    pub file: Arc<dyn File>,
    /// Where the write starts: a multiple of [`BLOCK_BYTES`].
    pub offset_bytes: u64,
    /// The bytes to write, from the start of the buffer.
    pub buffer: AlignedBuffer,
    /// How many of them: a multiple of [`BLOCK_BYTES`].
    pub length_bytes: usize,
}

/// A background thread. Each runs its jobs one at a time, in the order given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    /// Prepares and removes segments.
    Segments,
    /// Writes indexes and checkpoints.
    Checkpoints,
    /// Compacts the log.
    Compaction,
    /// Reads messages and index pages for consumers.
    Reads,
}

/// Work for a [`Worker`].
pub type Job = Box<dyn FnOnce() + Send>;

/// How full the file system is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// What an unprivileged process may still use.
    pub free_bytes: u64,
    /// The size of the file system.
    pub total_bytes: u64,
}

/// A data directory, held by one store at a time.
pub trait Disk: Send + Sync {
    /// Says which kind of I/O is in use, for the start-up log.
    fn description(&self) -> String;

    /// The same in one word, and without touching the disk.
    fn kind(&self) -> &'static str;

    /// The names in a folder, in no particular order. A missing folder is empty.
    fn list(&self, folder: Folder) -> io::Result<Vec<String>>;

    /// Creates, durably, the folders that are missing.
    fn create_folders(&self) -> io::Result<()>;

    /// Opens a file.
    fn open(&self, folder: Folder, name: &str, access: Access) -> io::Result<Arc<dyn File>>;

    /// Renames a file atomically, replacing any file called `to`.
    fn rename(&self, folder: Folder, from: &str, to: &str) -> io::Result<()>;

    /// Gives a file the same name in another folder too. That name being taken is no error.
    fn link(&self, from: Folder, to: Folder, name: &str) -> io::Result<()>;

    /// Removes a file. One that is already missing is no error.
    fn remove(&self, folder: Folder, name: &str) -> io::Result<()>;

    /// Makes the folder's names durable.
    fn sync_folder(&self, folder: Folder) -> io::Result<()>;

    /// Measures the file system.
    fn space(&self) -> io::Result<Space>;

    /// Starts a write and its sync, and returns at once. A short write is carried on from where it
    /// stopped. Writes may finish in any order.
    fn start_write(&self, write: LogWrite);

    /// Returns a write that has finished, with its outcome. Never blocks.
    fn finished_write(&self) -> Option<(LogWrite, io::Result<()>)>;

    /// Queues a job, and returns at once.
    fn spawn(&self, worker: Worker, job: Job);

    /// Blocks until a write or a job has finished since the last call, or `timeout` has passed.
    fn wait(&self, timeout: Duration);

    /// Blocks for `duration`, to give a fault time to pass. The simulator returns at once.
    fn pause(&self, duration: Duration);

    /// A descriptor that gets a new readable edge whenever a write or a job finishes, for event
    /// loops that poll edge-triggered. They need not read from it. The simulator has none.
    fn doorbell(&self) -> Option<BorrowedFd<'_>>;

    /// Drops the jobs that have not begun, and waits for the others and for every write. Outcomes
    /// that [`Disk::finished_write`] has not yet returned are forgotten.
    fn quiesce(&self);

    /// A value that no client can predict.
    fn random(&self) -> u32;
}

/// No critical section of the disk layer leaves its state half changed, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
