//! How a link is doing, for operators. Nothing here holds a password.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use crate::plan::{LinkName, Plan};

/// Whether a link moves messages, and why not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It has not yet reached both ends, nor failed to.
    Starting,
    /// It moves whatever there is.
    Running,
    /// It has both ends, and holds messages that it cannot pass.
    Stalled(String),
    /// It has lost an end, or never had it.
    Failed(String),
}

impl State {
    /// Why it moves nothing.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Starting | Self::Running => None,
            Self::Stalled(reason) | Self::Failed(reason) => Some(reason),
        }
    }
}

/// A link at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    /// Which link it is.
    pub name: LinkName,
    /// How it is doing.
    pub state: State,
    /// When that last changed.
    pub changed_at: SystemTime,
    /// The source's URI, of a list the one last used.
    pub source_uri: String,
    /// The destination's, likewise.
    pub destination_uri: String,
    /// What a shovel reads from and writes to, under the names of its keys.
    pub terminals: Vec<(String, String)>,
    /// The tag of its consumer.
    pub consumer_tag: String,
    /// The messages that the destination has taken since the link started.
    pub forwarded: u64,
    /// Those that the link holds and the destination does not have yet.
    pub pending: u64,
    /// How many more it will move before it deletes itself.
    pub remaining: Option<u64>,
    /// How often it has lost an end, or failed to reach one.
    pub failures: u64,
}

#[derive(Clone)]
pub struct SharedStatus(Arc<Mutex<Status>>);

impl SharedStatus {
    pub fn new(plan: &Plan) -> Self {
        Self(Arc::new(Mutex::new(Status {
            name: plan.name.clone(),
            state: State::Starting,
            changed_at: SystemTime::now(),
            source_uri: plan.source.addresses[0].to_string(),
            destination_uri: plan.destination.addresses[0].to_string(),
            terminals: plan.terminals.clone(),
            consumer_tag: plan.source.consumer_tag.clone(),
            forwarded: 0,
            pending: 0,
            remaining: None,
            failures: 0,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Status> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Status {
    /// Returns whether that is news.
    pub(crate) fn enter(&mut self, state: State) -> bool {
        let is_news = self.state != state;
        if is_news {
            (self.state, self.changed_at) = (state, SystemTime::now());
        }
        is_news
    }
}
