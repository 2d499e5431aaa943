//! Drives a store with writers and consumers, as a broker's event loop would.

use super::Arguments;
use super::figures::Figures;
use crate::Outcome;
use hdrhistogram::Histogram;
use std::collections::{HashMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};
use warren_storage::disk::Folder;
use warren_storage::{
    Content, Event, Fetch, NewMessage, QueueId, Store, Target, Ticket, anonymous_bytes,
};

/// What one writer or consumer moves before the next has its turn, like one read from a socket.
const TURN_BYTES: u64 = 256 << 10;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
const STAMP_BYTES: usize = 8;

/// Some messages of one writer that await the same sync.
struct Burst {
    writer: usize,
    messages: u64,
    ticket: Ticket,
    sent: Instant,
}

pub struct Writers {
    unsent: u64,
    window: u64,
    /// By writer.
    unconfirmed: Vec<u64>,
    /// The writers with room in their windows.
    able: VecDeque<usize>,
    bursts: VecDeque<Burst>,
}

impl Writers {
    pub fn new(arguments: &Arguments, messages: u64) -> Self {
        Self {
            unsent: messages,
            window: arguments.window(),
            unconfirmed: vec![0; arguments.writers as usize],
            able: (0..arguments.writers as usize).collect(),
            bursts: VecDeque::new(),
        }
    }

    fn confirm(&mut self, durable: Ticket, latencies_us: &mut Histogram<u64>) {
        while let Some(burst) = self.bursts.pop_front_if(|burst| burst.ticket <= durable) {
            latencies_us
                .saturating_record_n(burst.sent.elapsed().as_micros() as u64, burst.messages);
            if self.unconfirmed[burst.writer] == self.window {
                self.able.push_back(burst.writer);
            }
            self.unconfirmed[burst.writer] -= burst.messages;
        }
    }
}

/// What one phase measured.
pub struct Phase {
    messages: u64,
    body_bytes: u64,
    seconds: f64,
    written_bytes: u64,
    latencies_us: Histogram<u64>,
    memory_bytes_max: u64,
    /// The most by which the data directory was over twice the live bytes.
    excess_bytes_max: u64,
}

impl Phase {
    pub fn report(&self, name: &str, figures: &mut Figures) -> Outcome<()> {
        let body_bytes = (self.messages * self.body_bytes) as f64;
        figures.add(name, "messages", self.messages)?;
        figures.add(name, "messages_per_s", self.messages as f64 / self.seconds)?;
        figures.add(name, "mb_per_s", body_bytes / 1e6 / self.seconds)?;
        if !self.latencies_us.is_empty() {
            for (label, quantile) in [("p50", 0.5), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)] {
                figures.add(
                    name,
                    &format!("commit_{label}_us"),
                    self.latencies_us.value_at_quantile(quantile),
                )?;
            }
            figures.add(
                name,
                "write_amplification",
                self.written_bytes as f64 / body_bytes,
            )?;
            figures.add(
                name,
                "over_twice_live_mb",
                self.excess_bytes_max as f64 / 1e6,
            )?;
        }
        Ok(figures.add(name, "memory_mb", self.memory_bytes_max as f64 / 1e6)?)
    }
}

pub struct Load<'a> {
    directory: &'a Path,
    clock: Instant,
    /// Every queue, twice over, so that any run of them is a slice.
    targets: Vec<Target>,
    fanout: usize,
    next_queue: usize,
    /// Starts with the number of the message.
    body: Vec<u8>,
    appended: u64,
    taken: u64,
    /// The queues that may have something to take, and whether each is in that list.
    runnable: VecDeque<QueueId>,
    consumers: HashMap<QueueId, Consumer, rustc_hash::FxBuildHasher>,
}

#[derive(Default)]
struct Consumer {
    runnable: bool,
    next_number: u64,
}

impl<'a> Load<'a> {
    pub fn new(arguments: &Arguments, directory: &'a Path, queues: &[QueueId]) -> Self {
        let target = |&queue| Target {
            queue,
            priority: 0,
            persistent: true,
        };
        let mut body = vec![0; arguments.size as usize];
        fastrand::fill(&mut body);
        Self {
            directory,
            clock: Instant::now(),
            targets: queues.iter().chain(queues).map(target).collect(),
            fanout: arguments.fanout as usize,
            next_queue: 0,
            body,
            appended: 0,
            taken: 0,
            runnable: VecDeque::new(),
            consumers: HashMap::default(),
        }
    }

    /// Runs until the writers are done and the `consumed` queues are empty.
    pub fn run(
        &mut self,
        store: &mut Store,
        mut writers: Writers,
        consumed: &[QueueId],
        hold_one_in: Option<u64>,
    ) -> Outcome<Phase> {
        self.consumers = consumed
            .iter()
            .map(|&queue| (queue, Consumer::default()))
            .collect();
        consumed.iter().for_each(|&queue| self.wake(queue));
        let (started, mut sampled) = (Instant::now(), Instant::now());
        let (to_append, taken, written_bytes) =
            (writers.unsent, self.taken, store.statistics().written_bytes);
        let mut latencies_us = Histogram::new_with_max(3_600_000_000, 3)?;
        let (mut memory_bytes_max, mut excess_bytes_max) = (anonymous_bytes(), 0);
        loop {
            let busy = self.append(store, &mut writers)? | self.consume(store, hold_one_in)?;
            let woken = self.commit(store)?;
            writers.confirm(store.durable(), &mut latencies_us);
            if sampled.elapsed() >= SAMPLE_INTERVAL {
                sampled = Instant::now();
                memory_bytes_max = memory_bytes_max.max(anonymous_bytes());
                let statistics = store.statistics();
                if statistics.log_bytes > statistics.live_bytes * 3 / 2 {
                    let excess_bytes =
                        disk_bytes(self.directory).saturating_sub(2 * statistics.live_bytes);
                    excess_bytes_max = excess_bytes_max.max(excess_bytes);
                }
            }
            let written = writers.unsent == 0 && writers.bursts.is_empty();
            if written && !busy && consumed.iter().all(|&queue| store.depth(queue).ready == 0) {
                break;
            }
            let can_write = writers.unsent > 0 && !writers.able.is_empty() && store.has_credit();
            if !busy && !woken && !can_write {
                self.wait(store);
            }
        }
        Ok(Phase {
            messages: if to_append > 0 {
                to_append
            } else {
                self.taken - taken
            },
            body_bytes: self.body.len() as u64,
            seconds: started.elapsed().as_secs_f64(),
            written_bytes: store.statistics().written_bytes - written_bytes,
            latencies_us,
            memory_bytes_max,
            excess_bytes_max,
        })
    }

    pub fn wait_for_first(&mut self, store: &mut Store, queue: QueueId) -> Outcome<()> {
        loop {
            let first = match store.head(queue) {
                Fetch::Ready(head) => store.read(queue, head.id),
                Fetch::Loading => Fetch::Loading,
                Fetch::Empty => return Err("the backlog was not recovered".into()),
            };
            if matches!(first, Fetch::Ready(_)) {
                return Ok(());
            }
            if !self.commit(store)? {
                self.wait(store);
            }
        }
    }

    /// Lets checkpoints and compaction finish.
    pub fn settle(&mut self, store: &mut Store) -> Outcome<()> {
        while !store.is_settled() {
            self.wait(store);
            self.commit(store)?;
        }
        Ok(())
    }

    fn turn_messages(&self) -> u64 {
        (TURN_BYTES / self.body.len() as u64).max(1)
    }

    fn wake(&mut self, queue: QueueId) {
        if let Some(consumer) = self.consumers.get_mut(&queue)
            && !std::mem::replace(&mut consumer.runnable, true)
        {
            self.runnable.push_back(queue);
        }
    }

    /// Lets writers append one turn's worth between them. Returns whether any did.
    fn append(&mut self, store: &mut Store, writers: &mut Writers) -> Outcome<bool> {
        let (before, end) = (
            self.appended,
            self.appended + self.turn_messages().min(writers.unsent),
        );
        while self.appended < end
            && store.has_credit()
            && let Some(writer) = writers.able.pop_front()
        {
            let messages = (writers.window - writers.unconfirmed[writer]).min(end - self.appended);
            let (sent, mut ticket) = (Instant::now(), Ticket::NONE);
            for _ in 0..messages {
                ticket = self.append_one(store)?;
            }
            writers.unsent -= messages;
            writers.unconfirmed[writer] += messages;
            writers.bursts.push_back(Burst {
                writer,
                messages,
                ticket,
                sent,
            });
            if writers.unconfirmed[writer] < writers.window {
                writers.able.push_back(writer);
            }
        }
        Ok(self.appended > before)
    }

    fn append_one(&mut self, store: &mut Store) -> Outcome<Ticket> {
        self.body[..STAMP_BYTES].copy_from_slice(&self.appended.to_le_bytes());
        self.appended += 1;
        let message = NewMessage {
            content: Content::Borrowed {
                envelope: &[],
                body: &self.body,
            },
            // A clock that ticks now and then, as a broker's does.
            enqueued_ms: 1_800_000_000_000 + self.appended / 4096,
            expires_ms: None,
        };
        let turn = self.next_queue..self.next_queue + self.fanout;
        let ticket = store.append(&self.targets[turn.clone()], message)?;
        let queues = self.targets.len() / 2;
        self.next_queue = if turn.end >= queues {
            turn.end - queues
        } else {
            turn.end
        };
        if !self.consumers.is_empty() {
            turn.for_each(|at| self.wake(self.targets[at].queue));
        }
        Ok(ticket)
    }

    /// Gives each runnable queue a turn. Returns whether anything was taken.
    fn consume(&mut self, store: &mut Store, hold_one_in: Option<u64>) -> Outcome<bool> {
        let (before, turn_messages) = (self.taken, 2 * self.turn_messages());
        for queue in std::mem::take(&mut self.runnable) {
            let Some(consumer) = self.consumers.get_mut(&queue) else {
                continue;
            };
            let mut left = turn_messages;
            while left > 0
                && let Fetch::Ready(message) = store.take(queue)
            {
                let checked = message.body().split_first_chunk().filter(|(stamp, rest)| {
                    u64::from_le_bytes(**stamp) >= consumer.next_number
                        && **rest == self.body[STAMP_BYTES..]
                });
                let (stamp, _) = checked.ok_or("a message came back altered or out of order")?;
                consumer.next_number = u64::from_le_bytes(*stamp) + 1;
                (left, self.taken) = (left - 1, self.taken + 1);
                if hold_one_in.is_none_or(|every| !self.taken.is_multiple_of(every)) {
                    store.remove(queue, message.head.id);
                }
            }
            consumer.runnable = left == 0;
            self.runnable.extend((left == 0).then_some(queue));
        }
        Ok(self.taken > before)
    }

    /// Returns whether a queue became readable.
    fn commit(&mut self, store: &mut Store) -> Outcome<bool> {
        store.commit(self.clock.elapsed());
        let mut woken = false;
        while let Some(event) = store.next_event() {
            match event {
                Event::Readable(queue) => {
                    woken = true;
                    self.wake(queue);
                }
                Event::Alarms(alarms) if alarms.disk => return Err("the disk is full".into()),
                Event::Damage(damage) => return Err(format!("{:?} is damaged", damage.path).into()),
                Event::Failed(error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(woken)
    }

    fn wait(&self, store: &Store) {
        store.wait(
            store
                .deadline()
                .unwrap_or_default()
                .saturating_sub(self.clock.elapsed()),
        );
    }
}

/// The space that the file system has given to the data directory.
pub fn disk_bytes(directory: &Path) -> u64 {
    let folders = Folder::ALL
        .iter()
        .flat_map(|folder| directory.join(folder.name()).read_dir());
    // A file can be removed between the listing and its turn.
    let files = folders.flatten().flatten().flat_map(|file| file.metadata());
    files.map(|file| file.blocks() * 512).sum()
}
