//! What a job is asked to do, and what it reports.

use bytes::Bytes;
use warren_routing::{TableRef, ValueRef};
use warren_storage::{Head, MessageId};

use crate::message::{Envelope, Properties};

/// What a message must be like to be selected. It must pass every test that is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// The key that it was published with.
    pub routing_key: Option<String>,
    /// Headers that it must have, each with its value as text if that matters.
    pub headers: Vec<(String, Option<String>)>,
    /// It entered the queue at this time or later, in milliseconds since the Unix epoch.
    pub since_ms: Option<u64>,
    /// It entered the queue before this time.
    pub until_ms: Option<u64>,
    /// Text somewhere in its body.
    pub body_text: Option<String>,
}

impl Filter {
    pub(super) fn admits_head(&self, head: &Head) -> bool {
        (self.since_ms.unwrap_or(0)..self.until_ms.unwrap_or(u64::MAX)).contains(&head.enqueued_ms)
    }

    pub(super) fn reads_content(&self) -> bool {
        self.routing_key.is_some() || !self.headers.is_empty() || self.body_text.is_some()
    }

    pub(super) fn admits_content(&self, envelope: &Envelope<'_>, body: &[u8]) -> bool {
        let headers =
            Properties::parse(envelope.properties()).map_or(TableRef::EMPTY, |it| it.headers());
        let has_header = |(name, wanted): &(String, Option<String>)| {
            let is_wanted = |value: ValueRef<'_>| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| value.to_value().to_string() == *wanted)
            };
            headers.get(name).is_some_and(is_wanted)
        };
        (self.routing_key.as_ref()).is_none_or(|key| key.as_bytes() == envelope.routing_key())
            && self.headers.iter().all(has_header)
            && (self.body_text.as_ref())
                .is_none_or(|text| memchr::memmem::find(body, text.as_bytes()).is_some())
    }
}

/// Some of the messages that are ready in a queue, in the order of their delivery. The default is
/// all of them. Messages that arrive after the job starts are never among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Only these, in this order, and only if they are still ready.
    pub ids: Option<Vec<MessageId>>,
    /// Only those that pass.
    pub filter: Filter,
    /// How many of those to pass over first.
    pub offset: u64,
    /// How many to take at most.
    pub count_max: Option<u64>,
}

/// Where messages are moved to, within their vhost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveTarget {
    /// The queue of this name. The messages keep their exchange and routing key.
    Queue(String),
    /// An exchange, which routes them.
    Exchange {
        /// Its name.
        name: String,
        /// The key to use in place of each message's own.
        routing_key: Option<String>,
    },
}

/// What to do with each selected message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Copy it into [`JobStatus::messages`], until [`Action::PAGE_MESSAGES_MAX`] or
    /// [`Action::PAGE_BYTES_MAX`] is reached.
    Browse {
        /// Longer bodies are cut to this length.
        body_bytes_max: usize,
    },
    /// Move it. One that has no route, or that any queue refuses, stays where it is.
    Move(MoveTarget),
    /// Remove it, without dead-lettering.
    Delete,
}

impl Action {
    /// The most messages that one browse returns.
    pub const PAGE_MESSAGES_MAX: u64 = 10_000;
    /// A browse ends once its messages add up to this, and cuts a body that is longer.
    pub const PAGE_BYTES_MAX: usize = 16 << 20;
}

/// A job on the messages of one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueJob {
    /// The vhost's name.
    pub vhost: String,
    /// The queue's name.
    pub queue: String,
    /// Which messages.
    pub selection: Selection,
    /// What to do with them.
    pub action: Action,
}

/// A copy of a message that is still in its queue.
#[derive(Clone, Debug)]
pub struct BrowsedMessage {
    /// Its id, times, return count and the full length of its body.
    pub head: Head,
    /// How many messages the job passed before it. Without ids, that is its place in the queue.
    pub position: u64,
    /// Its body, or the start of it.
    pub body: Bytes,
    pub(super) envelope: Bytes,
}

impl BrowsedMessage {
    /// Its address and properties.
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope::parse(&self.envelope).expect("it was parsed before it was copied")
    }
}

/// Whether a job has ended, and how. It ends only once its changes are durable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    /// It has not.
    #[default]
    Running,
    /// It did all that it was asked to.
    Done,
    /// It was told to stop. What it had done by then stays done.
    Cancelled,
    /// It could not go on, for this reason.
    Failed(String),
}

/// How far a job has come.
#[derive(Clone, Debug, Default)]
pub struct JobStatus {
    /// Whether it has ended.
    pub state: JobState,
    /// The messages looked at or passed over, or for a backup the bytes copied.
    pub progress: u64,
    /// What `progress` would reach if nothing ended the job earlier.
    pub total: u64,
    /// The messages browsed, moved or deleted.
    pub completed: u64,
    /// The selected messages that could not be moved.
    pub kept: u64,
    /// What a browse has found.
    pub messages: Vec<BrowsedMessage>,
}
