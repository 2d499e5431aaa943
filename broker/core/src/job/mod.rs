//! Long operations that the pump carries in bounded steps: browse, move, delete and backup.

mod request;
mod transfer;
mod walk;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use warren_storage::disk::Disk;
use warren_storage::{QueueId, StoreError, Ticket};

pub use request::{
    Action, BrowsedMessage, Filter, JobState, JobStatus, MoveTarget, QueueJob, Selection,
};
use walk::{Pause, Walk};

use crate::broker::Broker;
use crate::error::{BrokerError, refuse};

/// How many jobs may run at once. Each takes a step whenever the pump runs.
const RUNNING_MAX: usize = 16;
/// How many ended jobs are remembered. The first to end is forgotten first.
const ENDED_MAX: usize = 64;

/// One job. Numbers count from 1 at each start of the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

enum Stage {
    Walking(Box<Walk>),
    Copying,
    /// It ends in this state once the ticket is durable.
    Syncing(Ticket, JobState),
}

struct Job {
    status: JobStatus,
    stage: Stage,
    watchers: Vec<Waker>,
}

#[derive(Default)]
pub(crate) struct Jobs {
    running: BTreeMap<JobId, Job>,
    ended: VecDeque<(JobId, JobStatus)>,
    started: u64,
}

impl Jobs {
    pub fn note_readable(&mut self, queue: QueueId) {
        for job in self.running.values_mut() {
            if let Stage::Walking(walk) = &mut job.stage {
                walk.note_readable(queue);
            }
        }
    }

    pub fn note_backup(&mut self, outcome: Result<(), Arc<StoreError>>) {
        let mut jobs = self.running.values_mut();
        if let Some(job) = jobs.find(|job| matches!(job.stage, Stage::Copying)) {
            let state = match outcome {
                Ok(()) => {
                    job.status.progress = job.status.total;
                    JobState::Done
                }
                Err(error) => JobState::Failed(error.to_string()),
            };
            job.stage = Stage::Syncing(Ticket::NONE, state);
        }
    }

    /// Fails every job, because nothing will carry them on.
    pub fn abandon(&mut self) {
        for (id, job) in mem::take(&mut self.running) {
            self.end(
                id,
                job,
                JobState::Failed("the broker is stopping".to_owned()),
            );
        }
    }

    fn check_room(&self) -> Result<(), BrokerError> {
        if self.running.len() >= RUNNING_MAX {
            refuse!(PreconditionFailed, "{RUNNING_MAX} jobs are running already");
        }
        Ok(())
    }

    fn end(&mut self, id: JobId, mut job: Job, state: JobState) {
        job.status.state = state;
        if self.ended.len() >= ENDED_MAX {
            self.ended.pop_front();
        }
        self.ended.push_back((id, job.status));
        job.watchers.into_iter().for_each(Waker::wake);
    }
}

impl Broker {
    /// Starts a browse, a move or a delete. It needs the permissions that `user` would need to do
    /// the same as a client. With `None` it runs on the operator's authority.
    pub fn start_job(&mut self, user: Option<&str>, job: QueueJob) -> Result<JobId, BrokerError> {
        self.jobs.check_room()?;
        let (walk, total) = self.begin_walk(user, job)?;
        Ok(self.add_job(Stage::Walking(Box::new(walk)), total))
    }

    /// Starts copying the messages and definitions, as they stand now, to a data directory that
    /// holds no store. Opening a disk blocks, so the caller does that.
    pub fn start_backup(&mut self, destination: Arc<dyn Disk>) -> Result<JobId, BrokerError> {
        self.jobs.check_room()?;
        if let Err(error) = self.store.start_backup(destination) {
            refuse!(PreconditionFailed, "{error}");
        }
        let progress = self.store.backup_progress().unwrap_or_default();
        Ok(self.add_job(Stage::Copying, progress.total_bytes))
    }

    /// How a job stands, unless it is unknown or forgotten.
    pub fn job(&self, id: JobId) -> Option<&JobStatus> {
        let running = self.jobs.running.get(&id).map(|job| &job.status);
        running.or_else(|| Some(&self.jobs.ended.iter().find(|ended| ended.0 == id)?.1))
    }

    /// Has `waker` woken when a job ends. Returns whether it is still running.
    pub fn watch_job(&mut self, id: JobId, waker: &Waker) -> bool {
        let Some(job) = self.jobs.running.get_mut(&id) else {
            return false;
        };
        if !job.watchers.iter().any(|other| other.will_wake(waker)) {
            job.watchers.push(waker.clone());
        }
        true
    }

    /// Stops a job. A backup that is stopped leaves a directory that refuses to open.
    pub fn cancel_job(&mut self, id: JobId) {
        let Some(job) = self.jobs.running.get_mut(&id) else {
            return;
        };
        match job.stage {
            Stage::Walking(_) => job.status.messages = Vec::new(),
            Stage::Copying if self.store.cancel_backup() => {}
            Stage::Copying | Stage::Syncing(..) => return,
        }
        job.stage = Stage::Syncing(self.store.ticket(), JobState::Cancelled);
        self.pump_bell.ring();
    }

    /// Forgets a job that has ended, and hands over its result.
    pub fn take_job(&mut self, id: JobId) -> Option<JobStatus> {
        let at = self.jobs.ended.iter().position(|ended| ended.0 == id)?;
        Some(self.jobs.ended.remove(at)?.1)
    }

    /// When the oldest ready message entered a queue, in milliseconds since the Unix epoch.
    pub fn oldest_enqueued_ms(
        &mut self,
        vhost: &str,
        queue: &str,
    ) -> Result<Option<u64>, BrokerError> {
        let key = self.definitions.vhost(vhost)?.queue(queue)?;
        Ok(self.store.oldest_enqueued_ms(self.queues[key].id))
    }

    fn add_job(&mut self, stage: Stage, total: u64) -> JobId {
        self.jobs.started += 1;
        let id = JobId(self.jobs.started);
        let status = JobStatus {
            total,
            ..JobStatus::default()
        };
        let watchers = Vec::new();
        self.jobs.running.insert(
            id,
            Job {
                status,
                stage,
                watchers,
            },
        );
        if self.stop.is_some() {
            self.jobs.abandon();
        }
        self.pump_bell.ring();
        id
    }

    /// Takes one step of each job. Returns whether there was anything to do.
    pub(crate) fn run_jobs(&mut self) -> bool {
        let mut had_work = false;
        for (id, mut job) in mem::take(&mut self.jobs.running) {
            match &mut job.stage {
                Stage::Walking(walk) if self.can_walk(walk) => {
                    had_work = true;
                    if let Pause::Ended(state) = self.walk(walk, &mut job.status) {
                        let ticket = if walk.is_reading() {
                            Ticket::NONE
                        } else {
                            self.store.ticket()
                        };
                        job.stage = Stage::Syncing(ticket, state);
                    }
                }
                Stage::Copying => {
                    let progress = self.store.backup_progress();
                    job.status.progress = progress.unwrap_or_default().copied_bytes;
                }
                Stage::Walking(_) | Stage::Syncing(..) => {}
            }
            match &mut job.stage {
                Stage::Syncing(ticket, state) if *ticket <= self.store.durable() => {
                    let state = mem::take(state);
                    self.jobs.end(id, job, state);
                }
                _ => drop(self.jobs.running.insert(id, job)),
            }
        }
        had_work
    }
}
