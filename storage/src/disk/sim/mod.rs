//! A disk in memory whose scheduling, faults and crashes all follow from one seed.
//!
//! Nothing happens by itself: jobs and log writes wait until [`SimDisk::step`] picks one.

mod file;
mod folder;
mod inode;
mod machine;
mod scheduler;

pub use machine::{Crash, DiskCounts, Faults};

use super::{Access, Disk, File, Folder, Job, LogWrite, Space, Worker, lock};
use file::SimFile;
use machine::{Call, Machine};
use rustix::io::Errno;
use scheduler::Queues;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A simulated data directory, which outlives the stores that are opened on it.
///
/// It panics when its caller breaks a rule of [`Disk`].
pub struct SimDisk {
    shared: Arc<Shared>,
}

/// Neither lock is held while a job runs or a file is dropped.
struct Shared {
    machine: Mutex<Machine>,
    queues: Mutex<Queues>,
}

impl Shared {
    fn machine(&self) -> MutexGuard<'_, Machine> {
        lock(&self.machine)
    }

    /// Begins a system call, before which other threads may have run.
    fn enter(&self) -> MutexGuard<'_, Machine> {
        self.interleave();
        self.machine()
    }
}

impl SimDisk {
    /// An empty directory on a file system of `capacity_bytes`, with no faults.
    pub fn new(seed: u64, capacity_bytes: u64) -> Arc<Self> {
        let shared = Arc::new(Shared {
            machine: Mutex::new(Machine::new(seed, capacity_bytes)),
            queues: Mutex::default(),
        });
        Arc::new(Self { shared })
    }

    /// Runs one job or log write, and returns false if none was waiting.
    pub fn step(&self) -> bool {
        self.shared.step()
    }

    /// Starves a worker, or lets it run again. Only [`Disk::wait`] overrides this.
    pub fn set_stalled(&self, worker: Worker, stalled: bool) {
        lock(&self.shared.queues).set_stalled(worker, stalled);
    }

    /// Sets how often calls fail from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.shared.machine().faults = faults;
    }

    /// Lets `calls` more calls through, and fails all others until [`SimDisk::reboot`].
    pub fn halt_after(&self, calls: u32) {
        self.shared.machine().halt_after(calls);
    }

    /// Whether the countdown of [`SimDisk::halt_after`] has run out.
    pub fn is_halted(&self) -> bool {
        self.shared.machine().is_halted()
    }

    /// Applies a crash and makes the disk work again. Halt the disk and drop the store first.
    pub fn reboot(&self, crash: Crash) {
        self.halt_after(0);
        self.shared.quiesce();
        self.shared.machine().reboot(crash);
    }

    /// Another program takes all the free space but `left_bytes`.
    pub fn fill(&self, left_bytes: u64) {
        let mut machine = self.shared.machine();
        machine.foreign_bytes += machine.free_bytes().saturating_sub(left_bytes);
    }

    /// The other program gives its space back.
    pub fn unfill(&self) {
        self.shared.machine().foreign_bytes = 0;
    }

    /// Makes the file system larger, as an operator would.
    pub fn enlarge(&self, extra_bytes: u64) {
        self.shared.machine().capacity_bytes += extra_bytes;
    }

    /// The space that the store's files take, including removed ones that are still open.
    pub fn used_bytes(&self) -> u64 {
        self.shared.machine().used_bytes()
    }

    /// How many files and maps are open.
    pub fn handles(&self) -> usize {
        self.shared.machine().handles()
    }

    /// What has happened so far.
    pub fn counts(&self) -> DiskCounts {
        self.shared.machine().counts
    }

    /// A folder's names, sorted. This and the next five are an operator's tools, and never fail.
    pub fn names(&self, folder: Folder) -> Vec<String> {
        self.shared.machine().folder(folder).names()
    }

    /// A file's bytes. A missing file has none.
    pub fn contents(&self, folder: Folder, name: &str) -> Vec<u8> {
        self.inspect(folder, name, <[u8]>::to_vec)
    }

    /// A file's length. A missing file has none.
    pub fn length_bytes(&self, folder: Folder, name: &str) -> u64 {
        self.inspect(folder, name, |bytes| bytes.len() as u64)
    }

    fn inspect<T>(&self, folder: Folder, name: &str, look: impl FnOnce(&[u8]) -> T) -> T {
        let mut machine = self.shared.machine();
        let inode = machine.folder(folder).find(name);
        look(inode.map_or(&[], |inode| machine.inode(inode).bytes()))
    }

    /// Makes every read of the block at `offset_bytes` fail, until it is written or cut off.
    pub fn lose_block(&self, folder: Folder, name: &str, offset_bytes: u64) {
        self.fail_block(folder, name, offset_bytes, Errno::IO.raw_os_error());
    }

    /// The same with any of the system's error numbers.
    pub fn fail_block(&self, folder: Folder, name: &str, offset_bytes: u64, error_number: i32) {
        let error = Errno::from_raw_os_error(error_number);
        let mut machine = self.shared.machine();
        if let Some(inode) = machine.folder(folder).find(name) {
            machine
                .inode(inode)
                .lose_block(offset_bytes as usize, error);
        }
    }

    /// Durably creates or replaces a file, or removes it if `bytes` is `None`.
    pub fn set_contents(&self, folder: Folder, name: &str, bytes: Option<Vec<u8>>) {
        self.shared.machine().set_contents(folder, name, bytes);
    }
}

impl Drop for SimDisk {
    fn drop(&mut self) {
        // Whatever is queued owns files, which own the queues.
        self.shared.quiesce();
    }
}

impl Disk for SimDisk {
    fn kind(&self) -> &'static str {
        "simulated"
    }

    fn description(&self) -> String {
        "a simulated disk".to_owned()
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<String>> {
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("list {folder:?}"))?;
        let mut names = machine.folder(folder).names();
        machine.rng.shuffle(&mut names);
        Ok(names)
    }

    fn create_folders(&self) -> io::Result<()> {
        let mut machine = self.shared.enter();
        machine.call(Call::Name, format_args!("create the folders"))?;
        machine.has_folders = true;
        Ok(())
    }

    fn open(&self, folder: Folder, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let inode = self.shared.enter().open(folder, name, access)?;
        let shared = Arc::clone(&self.shared);
        Ok(Arc::new(SimFile::new(shared, inode, access)))
    }

    fn rename(&self, folder: Folder, from: &str, to: &str) -> io::Result<()> {
        self.shared.enter().rename(folder, from, to)
    }

    fn link(&self, from: Folder, to: Folder, name: &str) -> io::Result<()> {
        self.shared.enter().link(from, to, name)
    }

    fn remove(&self, folder: Folder, name: &str) -> io::Result<()> {
        self.shared.enter().remove(folder, name)
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        self.shared.enter().sync_folder(folder)
    }

    fn space(&self) -> io::Result<Space> {
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("measure the space"))?;
        Ok(Space {
            free_bytes: machine.free_bytes(),
            total_bytes: machine.capacity_bytes,
        })
    }

    fn start_write(&self, write: LogWrite) {
        self.shared.start_write(write);
    }

    fn finished_write(&self) -> Option<(LogWrite, io::Result<()>)> {
        lock(&self.shared.queues).finished_write()
    }

    fn spawn(&self, worker: Worker, job: Job) {
        lock(&self.shared.queues).spawn(worker, job);
    }

    fn wait(&self, _timeout: Duration) {
        self.shared.wait();
    }

    fn pause(&self, _duration: Duration) {}

    fn doorbell(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn quiesce(&self) {
        self.shared.quiesce();
    }

    fn random(&self) -> u32 {
        self.shared.machine().rng.u32(..)
    }
}
