//! Runs blocking work on the disk's workers, and brings each result back to the store.

use super::Store;
use crate::disk::{Disk, Worker};
use std::sync::mpsc::{Receiver, Sender, channel};

type Finish = Box<dyn FnOnce(&mut Store) + Send>;

pub struct Background {
    sender: Sender<Finish>,
    receiver: Receiver<Finish>,
    jobs_running: usize,
}

impl Background {
    pub fn new() -> Self {
        let (sender, receiver) = channel();
        Self {
            sender,
            receiver,
            jobs_running: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.jobs_running == 0
    }
}

impl Store {
    /// Runs `work` on `worker`, and then `finish` in a later commit.
    pub(super) fn spawn<T: Send + 'static>(
        &mut self,
        worker: Worker,
        work: impl FnOnce(&dyn Disk) -> T + Send + 'static,
        finish: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        self.background.jobs_running += 1;
        let (disk, sender) = (self.disk.clone(), self.background.sender.clone());
        let job = move || {
            let result = work(&*disk);
            // This fails only if the store has been dropped, and then nobody wants the result.
            sender
                .send(Box::new(move |store| finish(store, result)))
                .ok();
        };
        self.disk.spawn(worker, Box::new(job));
    }

    pub(super) fn finish_jobs(&mut self) {
        while !self.background.is_idle()
            && let Ok(finish) = self.background.receiver.try_recv()
        {
            self.background.jobs_running -= 1;
            finish(self);
        }
    }
}
