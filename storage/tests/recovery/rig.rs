//! A store on a simulated disk, with numbered messages and a clock that the test turns.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use warren_storage::disk::{Crash, Folder, SimDisk};
use warren_storage::{
    Content, Damage, Event, Fetch, Message, NewMessage, Options, QueueId, Store, Target, Watermark,
    inspect,
};

pub const SEGMENT_BYTES: u64 = 32 << 10;
pub const DISK_BYTES: u64 = 128 * SEGMENT_BYTES;
const ROUNDS_MAX: u32 = 1000;

pub fn options() -> Options {
    Options {
        segment_bytes: Some(SEGMENT_BYTES as u32),
        index_page_entries_max: 8,
        index_file_pages_max: 4,
        cache_bytes: 16 << 10,
        memory_high_watermark: Watermark::Absolute(1 << 30),
        disk_free_limit: Watermark::Absolute(8 * SEGMENT_BYTES),
        memory_gauge: || 0,
        ..Options::default()
    }
}

pub fn body(number: u64) -> Vec<u8> {
    format!("<message {number}>{:.<500}", "").into_bytes()
}

pub struct Rig {
    pub disk: Arc<SimDisk>,
    pub store: Store,
    pub damage: Vec<Damage>,
    now: Duration,
}

impl Rig {
    /// A new store with one durable queue.
    pub fn new(seed: u64) -> (Self, QueueId) {
        let mut rig = Self::open(SimDisk::new(seed, DISK_BYTES));
        let queue = rig.store.create_queue(true, b"queue");
        rig.sync();
        (rig, queue)
    }

    pub fn open(disk: Arc<SimDisk>) -> Self {
        Self::with(Store::open_on(disk.clone(), options()).unwrap(), disk)
    }

    pub fn with(store: Store, disk: Arc<SimDisk>) -> Self {
        Self {
            disk,
            store,
            damage: Vec::new(),
            now: Duration::ZERO,
        }
    }

    pub fn cut_power(self) -> Arc<SimDisk> {
        self.disk.halt_after(0);
        drop(self.store);
        self.disk.reboot(Crash::PowerCut);
        self.disk
    }

    pub fn restart(self) -> Self {
        Self::open(self.cut_power())
    }

    pub fn close(self) -> Arc<SimDisk> {
        self.store.close().unwrap();
        self.disk
    }

    pub fn sync(&mut self) {
        self.store.sync().unwrap();
    }

    /// Lets `elapsed` pass, and runs the disk until it has nothing to do.
    pub fn run(&mut self, elapsed: Duration) {
        self.now += elapsed;
        for _ in 0..ROUNDS_MAX {
            self.store.commit(self.now);
            while let Some(event) = self.store.next_event() {
                if let Event::Damage(damage) = event {
                    self.damage.push(damage);
                }
            }
            if !self.disk.step() {
                return;
            }
        }
        panic!("the disk stays busy");
    }

    pub fn run_until(&mut self, what: &str, holds: impl Fn(&Store) -> bool) {
        for _ in 0..ROUNDS_MAX {
            self.run(Duration::from_secs(1));
            if holds(&self.store) {
                return;
            }
        }
        panic!("waited in vain for {what}");
    }

    pub fn settle(&mut self) {
        self.run_until("the store to settle", Store::is_settled);
    }

    /// Appends a persistent message, without a commit. Its number is also its enqueue time.
    pub fn append(&mut self, queues: &[QueueId], number: u64) {
        self.append_body(queues, 0, &body(number), number);
    }

    pub fn append_body(&mut self, queues: &[QueueId], priority: u8, body: &[u8], enqueued_ms: u64) {
        let target = |&queue| Target {
            queue,
            priority,
            persistent: true,
        };
        let message = NewMessage {
            content: Content::Borrowed {
                envelope: b"",
                body,
            },
            enqueued_ms,
            expires_ms: None,
        };
        self.store
            .append(&Vec::from_iter(queues.iter().map(target)), message)
            .unwrap();
    }

    /// Appends messages, and waits for their confirms after every few.
    pub fn publish(&mut self, queue: QueueId, numbers: Range<u64>) {
        for number in numbers {
            self.append(&[queue], number);
            if number % 10 == 9 {
                self.sync();
                self.run(Duration::ZERO);
            }
        }
        self.sync();
    }

    pub fn take(&mut self, queue: QueueId) -> Option<Message> {
        for round in 0..ROUNDS_MAX {
            match self.store.take(queue) {
                Fetch::Ready(message) => return Some(message),
                Fetch::Empty => return None,
                Fetch::Loading => self.run(Duration::from_millis((10 * round).into())),
            }
        }
        panic!("the queue stays unreadable");
    }

    /// Takes and acks up to `count` messages, checks their bodies, and returns their numbers.
    pub fn consume(&mut self, queue: QueueId, count: usize) -> Vec<u64> {
        let next = || {
            let message = self.take(queue)?;
            assert!(
                message.body() == body(message.head.enqueued_ms),
                "a body was altered"
            );
            self.store.remove(queue, message.head.id);
            Some(message.head.enqueued_ms)
        };
        std::iter::from_fn(next).take(count).collect()
    }

    /// Takes every message and acks all but one in `step`. Returns the numbers of those held.
    pub fn thin(&mut self, queue: QueueId, step: u64) -> Vec<u64> {
        let mut held = Vec::new();
        while let Some(message) = self.take(queue) {
            match message.head.enqueued_ms {
                number if number % step == 1 => held.push(number),
                _ => self.store.remove(queue, message.head.id),
            }
        }
        held
    }

    pub fn drain(&mut self, queue: QueueId) -> Vec<u64> {
        self.consume(queue, usize::MAX)
    }
}

pub fn delete_indexes(disk: &SimDisk) {
    for name in disk.names(Folder::Index) {
        disk.set_contents(Folder::Index, &name, None);
    }
}

/// The first log file that holds `text`, and where.
pub fn find(disk: &SimDisk, text: &[u8]) -> Option<(String, usize)> {
    let names = disk.names(Folder::Log).into_iter();
    let mut names = names.filter(|name| !name.ends_with(".spare"));
    names.find_map(|name| {
        let bytes = disk.contents(Folder::Log, &name);
        let at = bytes.windows(text.len()).position(|bytes| bytes == text)?;
        Some((name, at))
    })
}

pub fn check(disk: &SimDisk) -> inspect::Report {
    inspect::check(disk, |_, _| {}).unwrap()
}

pub fn repair(disk: &Arc<SimDisk>) {
    let report = check(disk);
    assert!(!report.is_sound());
    inspect::repair(disk.clone(), options(), &report).unwrap();
    let report = check(disk);
    assert!(report.is_sound(), "{report:?}");
}
