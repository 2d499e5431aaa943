//! mrecordlog. What it calls a sync only hands its buffer to the kernel: its source has no `fsync`.
//! To make it as durable as the others, each append here is followed by an `fdatasync`.

use std::fs::File;
use std::path::{Path, PathBuf};

use mrecordlog::MultiRecordLog;
use tokio::runtime::{Builder, Runtime};

const QUEUE: &str = "bench";

pub struct Mrecordlog {
    log: MultiRecordLog,
    runtime: Runtime,
    directory: PathBuf,
    /// The file being appended to, and how many files there were when it was opened.
    newest: Option<File>,
    file_count: usize,
    /// The log's size on disk, which it counts in whole files.
    disk_bytes: usize,
}

impl Mrecordlog {
    fn sync(&mut self) {
        if let Some(file) = &self.newest {
            file.sync_data().expect("sync");
        }
        if self.log.on_disk_size() == self.disk_bytes {
            return;
        }
        let entries = self.directory.read_dir().expect("listing");
        let mut paths: Vec<_> = entries
            .map(|entry| entry.expect("listing").path())
            .collect();
        paths.sort();
        for path in &paths[self.file_count..] {
            self.newest
                .insert(File::open(path).expect("open"))
                .sync_data()
                .expect("sync");
        }
        File::open(&self.directory)
            .and_then(|directory| directory.sync_all())
            .expect("sync");
        (self.file_count, self.disk_bytes) = (paths.len(), self.log.on_disk_size());
    }
}

impl crate::Log for Mrecordlog {
    fn open(directory: &Path) -> Self {
        let runtime = Builder::new_current_thread().build().expect("runtime");
        let mut log = runtime
            .block_on(MultiRecordLog::open(directory))
            .expect("open");
        if !log.queue_exists(QUEUE) {
            runtime.block_on(log.create_queue(QUEUE)).expect("create");
        }
        Self {
            log,
            runtime,
            directory: directory.into(),
            newest: None,
            file_count: 0,
            disk_bytes: 0,
        }
    }

    /// Under its default policy, an append has reached the kernel when it returns.
    fn append<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]>) {
        self.runtime
            .block_on(self.log.append_records(QUEUE, None, bodies))
            .expect("append");
        self.sync();
    }

    fn read(&mut self, mut visit: impl FnMut(&[u8])) {
        self.log
            .range(QUEUE, ..)
            .expect("the queue")
            .for_each(|(_, body)| visit(&body));
    }

    fn close(self) {}
}
