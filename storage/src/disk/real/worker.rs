//! A background thread that starts with its first job.

use super::doorbell::Doorbell;
use super::lock;
use crate::disk::Job;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

pub(super) struct WorkerThread {
    name: &'static str,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    went_idle: Condvar,
    doorbell: Arc<Doorbell>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    started: bool,
    running: bool,
    /// Whether anyone waits on `went_idle`. A notification costs a system call even if not.
    watched: bool,
    closed: bool,
}

impl WorkerThread {
    pub fn new(name: &'static str, doorbell: Arc<Doorbell>) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            has_work: Condvar::new(),
            went_idle: Condvar::new(),
            doorbell,
        });
        Self { name, shared }
    }

    pub fn spawn(&self, job: Job) {
        let mut state = lock(&self.shared.state);
        if !state.started {
            let shared = Arc::clone(&self.shared);
            let builder = std::thread::Builder::new().name(self.name.to_owned());
            if let Err(cause) = builder.spawn(move || shared.serve()) {
                // At the limit on threads, a stall is better than work that never happens.
                drop(state);
                tracing::warn!(%cause, "cannot start the {} thread", self.name);
                return self.shared.run(job);
            }
            state.started = true;
        }
        state.jobs.push_back(job);
        let may_sleep = !state.running;
        drop(state);
        if may_sleep {
            self.shared.has_work.notify_one();
        }
    }

    pub fn cancel_queued(&self) {
        let jobs = std::mem::take(&mut lock(&self.shared.state).jobs);
        // Outside the lock, because a job may own anything.
        drop(jobs);
        self.shared.went_idle.notify_all();
    }

    pub fn wait_until_idle(&self) {
        let busy = |state: &mut State| {
            state.watched |= state.running || !state.jobs.is_empty();
            state.running || !state.jobs.is_empty()
        };
        let state = lock(&self.shared.state);
        drop(self.shared.went_idle.wait_while(state, busy));
    }
}

impl Drop for WorkerThread {
    /// Does not join the thread: a job may own the last reference to the disk, and so run this.
    fn drop(&mut self) {
        lock(&self.shared.state).closed = true;
        self.shared.has_work.notify_one();
    }
}

impl Shared {
    fn serve(&self) {
        while let Some(job) = self.next_job() {
            self.run(job);
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        state.running = false;
        if std::mem::take(&mut state.watched) {
            self.went_idle.notify_all();
        }
        state = self
            .has_work
            .wait_while(state, |state| state.jobs.is_empty() && !state.closed)
            .unwrap_or_else(PoisonError::into_inner);
        state.running = !state.closed;
        state.jobs.pop_front().filter(|_| state.running)
    }

    fn run(&self, job: Job) {
        job();
        self.doorbell.ring();
    }
}
