//! Decides which waiting job or log write runs next.

use super::Shared;
use super::file::SimFile;
use super::machine::{Call, Machine};
use crate::disk::{Access, BLOCK_BYTES, Job, LogWrite, WRITES_IN_FLIGHT_MAX, Worker, lock};
use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

const WORKERS: usize = 4;

/// The chance that other work runs between two calls of a job, as it would on other threads.
const INTERLEAVING: f32 = 0.1;

/// A caller that waits this often in a row, with nothing under way, would wait for ever.
const IDLE_WAITS_MAX: u32 = 10_000;

#[derive(Default)]
struct SimWorker {
    jobs: VecDeque<Job>,
    is_running: bool,
    is_stalled: bool,
}

#[derive(Default)]
pub(super) struct Queues {
    workers: [SimWorker; WORKERS],
    writes: Vec<InFlight>,
    finished: VecDeque<(LogWrite, io::Result<()>)>,
    idle_waits: u32,
}

impl Queues {
    pub fn spawn(&mut self, worker: Worker, job: Job) {
        self.workers[worker as usize].jobs.push_back(job);
    }

    pub fn set_stalled(&mut self, worker: Worker, stalled: bool) {
        self.workers[worker as usize].is_stalled = stalled;
    }

    pub fn finished_write(&mut self) -> Option<(LogWrite, io::Result<()>)> {
        self.finished.pop_front()
    }
}

impl Shared {
    pub fn start_write(&self, write: LogWrite) {
        let flight = InFlight {
            reached_device: !self.machine().is_halted(),
            written_bytes: 0,
            write,
        };
        let (file, range) = (flight.file(), flight.range());
        assert_eq!(file.access, Access::Direct, "a log write must be direct");
        file.assert_aligned(flight.rest(), range.start);

        let mut queues = lock(&self.queues);
        let under_way = queues.writes.len() + queues.finished.len();
        assert!(under_way < WRITES_IN_FLIGHT_MAX, "too many log writes");
        let overlaps = |other: &InFlight| {
            other.file().inode == file.inode
                && other.range().start < range.end
                && range.start < other.range().end
        };
        assert!(!queues.writes.iter().any(overlaps), "log writes overlap");
        queues.writes.push(flight);
    }

    pub fn step(&self) -> bool {
        self.step_among(|worker| !worker.is_stalled)
    }

    pub fn wait(&self) {
        let stepped = self.step() || self.step_among(|_| true);
        let mut queues = lock(&self.queues);
        queues.idle_waits = if stepped { 0 } else { queues.idle_waits + 1 };
        assert!(queues.idle_waits < IDLE_WAITS_MAX, "waiting for nothing");
    }

    pub fn interleave(&self) {
        let is_running = |worker: &SimWorker| worker.is_running;
        let in_job = lock(&self.queues).workers.iter().any(is_running);
        if in_job && self.machine().chance(INTERLEAVING) {
            self.step();
        }
    }

    pub fn quiesce(&self) {
        let take_jobs = |worker: &mut SimWorker| std::mem::take(&mut worker.jobs);
        let jobs = lock(&self.queues).workers.each_mut().map(take_jobs);
        drop(jobs);
        while self.step_among(|_| false) {}
        let finished = std::mem::take(&mut lock(&self.queues).finished);
        drop(finished);
    }

    fn step_among(&self, may_run: impl Fn(&SimWorker) -> bool) -> bool {
        let mut queues = lock(&self.queues);
        let is_ready =
            |worker: &SimWorker| !worker.jobs.is_empty() && !worker.is_running && may_run(worker);
        let ready = queues.workers.each_ref().map(is_ready);
        let mut ready = (0..WORKERS).filter(|worker| ready[*worker]);
        let writes = queues.writes.len();
        let choices = writes + ready.clone().count();
        if choices == 0 {
            return false;
        }
        let choice = self.machine().rng.usize(..choices);
        match choice.checked_sub(writes).and_then(|nth| ready.nth(nth)) {
            None => self.advance_write(&mut queues, choice),
            Some(worker) => {
                let job = queues.workers[worker].jobs.pop_front();
                queues.workers[worker].is_running = true;
                drop(queues);
                job.expect("a ready worker has a job")();
                lock(&self.queues).workers[worker].is_running = false;
            }
        }
        true
    }

    fn advance_write(&self, queues: &mut Queues, position: usize) {
        let mut machine = self.machine();
        if let Some(outcome) = queues.writes[position].advance(&mut machine) {
            machine.counts.reordered_writes += u64::from(position > 0 && outcome.is_ok());
            let write = queues.writes.remove(position).write;
            queues.finished.push_back((write, outcome));
        }
    }
}

struct InFlight {
    write: LogWrite,
    written_bytes: usize,
    /// False if the disk had halted before the write was started.
    reached_device: bool,
}

impl InFlight {
    fn file(&self) -> &SimFile {
        let file: &dyn Any = &*self.write.file;
        file.downcast_ref().expect("a file of another disk")
    }

    fn rest(&self) -> &[u8] {
        &self.write.buffer[self.written_bytes..self.write.length_bytes]
    }

    fn range(&self) -> Range<u64> {
        let start = self.write.offset_bytes;
        start + self.written_bytes as u64..start + self.write.length_bytes as u64
    }

    /// Returns the outcome, or `None` after a short write.
    fn advance(&mut self, machine: &mut Machine) -> Option<io::Result<()>> {
        let (inode, range) = (self.file().inode, self.range());
        let action = format_args!("log write {} to #{inode} {range:?}", self.write.number);
        let outcome = machine.call(Call::LogWrite, action);
        let (end_bytes, room) = machine.room(inode, range.end);
        let mut rest = &self.rest()[..end_bytes.saturating_sub(range.start) as usize];
        if let Err(error) = outcome.and(room) {
            if self.reached_device {
                self.abandon(rest, machine);
            }
            return Some(Err(error));
        }

        let blocks = rest.len() / BLOCK_BYTES;
        if blocks > 1 && machine.chance(machine.faults.short_write) {
            machine.counts.short_writes += 1;
            rest = &rest[..machine.rng.usize(1..blocks) * BLOCK_BYTES];
        }
        machine
            .inode(inode)
            .write_through(rest, range.start as usize);
        self.written_bytes += rest.len();
        self.rest().is_empty().then_some(Ok(()))
    }

    /// Leaves some of the blocks visible but not durable, as they are in the device's cache.
    fn abandon(&self, bytes: &[u8], machine: &mut Machine) {
        let inode = self.file().inode;
        let landed = [0.0, 0.5, 1.0, 1.0][machine.rng.usize(..4)];
        let offsets = self.range().step_by(BLOCK_BYTES);
        for (block, offset_bytes) in bytes.chunks(BLOCK_BYTES).zip(offsets) {
            if machine.chance(landed) {
                machine.inode(inode).write(block, offset_bytes as usize);
            }
        }
        // Without direct I/O, it is the sync after the write that fails.
        if !machine.is_halted() && machine.chance(0.5) {
            machine.fail_sync(inode);
        }
    }
}
