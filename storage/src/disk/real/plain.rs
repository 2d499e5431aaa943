//! Log writes by positional I/O, for where io_uring is refused.

use super::doorbell::Doorbell;
use super::worker::WorkerThread;
use super::{Finished, LogWriter, lock};
use crate::disk::LogWrite;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

/// There is one thread, because Linux reports a failed write-back to only one of the syncs that
/// race on a descriptor, and the other would confirm lost data.
pub(super) struct PlainWriter {
    thread: WorkerThread,
    queues: Arc<Mutex<Queues>>,
}

#[derive(Default)]
struct Queues {
    waiting: Vec<LogWrite>,
    finished: VecDeque<Finished>,
}

impl PlainWriter {
    pub fn new(doorbell: Arc<Doorbell>) -> Self {
        Self {
            thread: WorkerThread::new("warren-log", doorbell),
            queues: Arc::default(),
        }
    }
}

impl LogWriter for PlainWriter {
    fn name(&self) -> &'static str {
        "plain I/O"
    }

    fn start(&self, write: LogWrite) {
        let mut queues = lock(&self.queues);
        queues.waiting.push(write);
        let is_first = queues.waiting.len() == 1;
        drop(queues);
        if is_first {
            let queues = Arc::clone(&self.queues);
            self.thread.spawn(Box::new(move || write_waiting(&queues)));
        }
    }

    fn finished(&self) -> Option<Finished> {
        lock(&self.queues).finished.pop_front()
    }

    fn quiesce(&self) {
        self.thread.wait_until_idle();
        lock(&self.queues).finished.clear();
    }
}

impl Drop for PlainWriter {
    fn drop(&mut self) {
        self.quiesce();
    }
}

/// Writes whatever gathered during the last sync, with one sync for each file.
fn write_waiting(queues: &Mutex<Queues>) {
    let mut writes = std::mem::take(&mut lock(queues).waiting);
    while let Some(first) = writes.first() {
        let file = Arc::clone(&first.file);
        let group: Vec<_> = writes
            .extract_if(.., |write| Arc::ptr_eq(&write.file, &file))
            .collect();
        let outcome = group
            .iter()
            .try_for_each(|write| {
                file.write_at(&write.buffer[..write.length_bytes], write.offset_bytes)
            })
            .and_then(|()| file.sync());
        let shared_outcome = || outcome.as_ref().copied().map_err(duplicate);
        let finished = group.into_iter().map(|write| (write, shared_outcome()));
        lock(queues).finished.extend(finished);
    }
}

fn duplicate(error: &io::Error) -> io::Error {
    error
        .raw_os_error()
        .map_or_else(|| error.kind().into(), io::Error::from_raw_os_error)
}
