//! Who ordered each job, and so who may watch and cancel it.

use std::sync::Arc;

use warren_storage::disk::Disk;

use super::{ADMINISTRATOR, Administrator, Operator};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::job::{Action, JobId, JobStatus, QueueJob};

/// What a job does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// It moves messages out of a queue, given by its vhost and name.
    Move(String, String),
    /// It deletes messages in one.
    Delete(String, String),
    /// It copies the store.
    Backup,
}

/// A job that an operator has started, and can come back to.
#[derive(Clone, Debug)]
pub struct JobOrder {
    /// Its number.
    pub id: JobId,
    /// What it does.
    pub kind: JobKind,
    /// Who started it. The owner of the data directory has no name.
    pub user: Option<String>,
}

impl Broker {
    /// Starts a job with the operator's permissions. A browse is not listed: its caller waits for it.
    pub fn order_job(&mut self, operator: &Operator, job: QueueJob) -> Result<JobId, BrokerError> {
        let (vhost, queue) = (job.vhost.clone(), job.queue.clone());
        let kind = match job.action {
            Action::Browse { .. } => None,
            Action::Move(_) => Some(JobKind::Move(vhost, queue)),
            Action::Delete => Some(JobKind::Delete(vhost, queue)),
        };
        let id = self.start_job(operator.user(), job)?;
        if let Some(kind) = kind {
            self.note_order(operator, id, kind);
        }
        Ok(id)
    }

    /// Starts a backup.
    pub fn order_backup(
        &mut self,
        operator: &Administrator,
        destination: Arc<dyn Disk>,
    ) -> Result<JobId, BrokerError> {
        let id = self.start_backup(destination)?;
        self.note_order(operator, id, JobKind::Backup);
        Ok(id)
    }

    /// The operator's jobs, or for an administrator everyone's, oldest first.
    pub fn jobs_for<'a>(
        &'a self,
        operator: &'a Operator,
    ) -> impl Iterator<Item = (&'a JobOrder, &'a JobStatus)> {
        (self.orders.iter())
            .filter(|order| operator.is_or_has(order.user.as_deref(), ADMINISTRATOR))
            .filter_map(|order| Some((order, self.job(order.id)?)))
    }

    /// One of those.
    pub fn find_job<'a>(
        &'a self,
        operator: &'a Operator,
        id: JobId,
    ) -> Result<(&'a JobOrder, &'a JobStatus), BrokerError> {
        match self.jobs_for(operator).find(|job| job.0.id == id) {
            Some(job) => Ok(job),
            None => refuse!(NotFound, "no job {}", id.0),
        }
    }

    fn note_order(&mut self, operator: &Operator, id: JobId, kind: JobKind) {
        let mut orders = std::mem::take(&mut self.orders);
        orders.retain(|order| self.job(order.id).is_some());
        let user = operator.user().map(str::to_owned);
        orders.push(JobOrder { id, kind, user });
        self.orders = orders;
    }
}
