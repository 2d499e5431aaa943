//! What the benchmarks share: scratch directories, and a blocking driver for the engine.
//!
//! Any failure panics, because a figure from a run that went wrong is worth nothing.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;
use warren_storage::disk::IoKind;
use warren_storage::{Content, Event, Fetch, Message, NewMessage, Options, QueueId, Store, Target};

/// How much is moved between two commits, like one read from a socket.
const TURN_BYTES: usize = 256 << 10;
const WAIT_MAX: Duration = Duration::from_millis(10);

/// A directory that is deleted when dropped, in `$WARREN_BENCH_DIR` or else the current directory.
/// The system's temporary directory is often in memory, where a sync costs nothing.
pub fn scratch() -> TempDir {
    let parent = std::env::var_os("WARREN_BENCH_DIR").map_or(".".into(), PathBuf::from);
    TempDir::with_prefix_in("scratch-", &parent)
        .unwrap_or_else(|error| panic!("cannot make a directory in {parent:?}: {error}"))
}

/// Drops every file under `path` from the page cache.
pub fn evict(path: &Path) {
    if path.is_dir() {
        for entry in path.read_dir().expect("listing") {
            evict(&entry.expect("listing").path());
        }
    } else if path.is_file() {
        let file = File::open(path).expect("open");
        // The kernel keeps dirty pages, whatever it is advised.
        file.sync_data().expect("sync");
        fadvise(&file, 0, None, Advice::DontNeed).expect("fadvise");
    }
}

/// Bytes that do not compress, the same in every run.
pub fn noise(length_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; length_bytes];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    bytes
}

/// A store, with the event loop that it needs.
pub struct Driver {
    /// The store.
    pub store: Store,
    clock: Instant,
    uncommitted_bytes: usize,
}

impl Driver {
    /// Opens the store in `directory`.
    pub fn open(directory: &Path, options: Options) -> Self {
        Self {
            store: Store::open(directory, IoKind::Auto, options).expect("open"),
            clock: Instant::now(),
            uncommitted_bytes: 0,
        }
    }

    /// Appends a persistent message, and waits whenever the store is out of credit.
    #[inline]
    pub fn append(&mut self, queue: QueueId, body: &[u8]) {
        let target = Target {
            queue,
            priority: 0,
            persistent: true,
        };
        let message = NewMessage {
            content: Content::Borrowed {
                envelope: &[],
                body,
            },
            enqueued_ms: 0,
            expires_ms: None,
        };
        self.store.append(&[target], message).expect("append");
        if self.ends_turn(body.len()) {
            self.run_until(Store::has_credit);
        }
    }

    /// Appends `count` copies of `body`, and waits until they are on the device.
    pub fn fill(&mut self, queue: QueueId, body: &[u8], count: u64) {
        (0..count).for_each(|_| self.append(queue, body));
        self.sync();
    }

    /// Waits until every change is on the device.
    pub fn sync(&mut self) {
        self.store.sync().expect("sync");
        self.commit();
    }

    /// Takes the next message, from the disk if need be.
    #[inline]
    pub fn take(&mut self, queue: QueueId) -> Option<Message> {
        loop {
            match self.store.take(queue) {
                Fetch::Ready(message) => return Some(message),
                Fetch::Empty => return None,
                Fetch::Loading if self.commit() => {}
                Fetch::Loading => self.store.wait(WAIT_MAX),
            }
        }
    }

    /// Takes and removes every message, and returns how many there were.
    pub fn drain(&mut self, queue: QueueId, mut visit: impl FnMut(&[u8])) -> u64 {
        let mut count = 0;
        while let Some(message) = self.take(queue) {
            visit(message.body());
            self.store.remove(queue, message.head.id);
            count += 1;
            if self.ends_turn(message.payload.len()) {
                self.commit();
            }
        }
        count
    }

    /// Runs the store's background work until `done`.
    pub fn run_until(&mut self, done: impl Fn(&Store) -> bool) {
        self.commit();
        while !done(&self.store) {
            self.store.wait(WAIT_MAX);
            self.commit();
        }
    }

    #[inline]
    fn ends_turn(&mut self, moved_bytes: usize) -> bool {
        self.uncommitted_bytes += moved_bytes;
        self.uncommitted_bytes >= TURN_BYTES
    }

    /// Returns whether a queue became readable.
    fn commit(&mut self) -> bool {
        self.uncommitted_bytes = 0;
        self.store.commit(self.clock.elapsed());
        let mut readable = false;
        while let Some(event) = self.store.next_event() {
            match event {
                Event::Readable(_) => readable = true,
                Event::Durable(_) => {}
                trouble => panic!("the store reported {trouble:?}"),
            }
        }
        readable
    }
}
