//! What the store should hold, in plain maps: now, and at each point that a crash may return to.

use crate::{DefinitionId, Depth, MessageId, QueueId, Ticket};
use bytes::Bytes;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

/// A message as it was appended.
#[derive(Debug, PartialEq, Eq)]
pub struct Sent {
    /// Counts the run's messages from zero.
    pub serial: u32,
    pub payload: Bytes,
    pub body_bytes: u32,
    /// Its low bits are the serial, so that a head without a body still names the message.
    pub enqueued_ms: u64,
    pub expires_ms: Option<u64>,
}

/// A message's turn in its queue: the highest priority first, and then the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub priority: Reverse<u8>,
    pub serial: u32,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub sent: Rc<Sent>,
    pub is_durable: bool,
    /// `None` where the store may say either.
    pub redelivered: Option<bool>,
    pub returns: u32,
}

#[derive(Default)]
pub struct Queue {
    pub is_durable: bool,
    pub metadata: Vec<u8>,
    pub ready: BTreeMap<Turn, Entry>,
    pub taken: BTreeMap<Turn, (MessageId, Entry)>,
    pub parked: BTreeMap<Turn, (MessageId, Entry)>,
}

impl Queue {
    pub fn depth(&self) -> Depth {
        let body_bytes = |entry: &Entry| u64::from(entry.sent.body_bytes);
        Depth {
            ready: self.ready.len() as u64,
            taken: self.taken.len() as u64,
            parked: self.parked.len() as u64,
            ready_body_bytes: (self
                .ready
                .values()
                .chain(self.parked.values().map(|parked| &parked.1)))
            .map(body_bytes)
            .sum(),
            taken_body_bytes: self.taken.values().map(|taken| body_bytes(&taken.1)).sum(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let others = self.taken.values().chain(self.parked.values());
        self.ready.values().chain(others.map(|other| &other.1))
    }

    fn entry(&self, turn: Turn) -> Option<&Entry> {
        let other = self.taken.get(&turn).or(self.parked.get(&turn));
        other.map(|other| &other.1).or(self.ready.get(&turn))
    }
}

/// The part of a message that outlives a restart.
#[derive(Clone, PartialEq, Eq)]
pub struct Kept {
    pub sent: Rc<Sent>,
    pub returns: u32,
    pub parked_as: Option<MessageId>,
}

/// The part of the store that outlives a restart.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Image {
    pub definitions: BTreeMap<DefinitionId, Vec<u8>>,
    pub metadata: BTreeMap<QueueId, Vec<u8>>,
    pub messages: BTreeMap<(QueueId, Turn), Kept>,
}

enum Change {
    Definition(DefinitionId, Option<Vec<u8>>),
    Queue(QueueId, Option<Vec<u8>>),
    Message(QueueId, Turn, Option<Kept>),
}

impl Image {
    fn apply(&mut self, change: &Change) {
        fn set<K: Ord, V: Clone>(map: &mut BTreeMap<K, V>, key: K, value: &Option<V>) {
            match value {
                Some(value) => map.insert(key, value.clone()),
                None => map.remove(&key),
            };
        }
        match change {
            Change::Definition(id, bytes) => set(&mut self.definitions, *id, bytes),
            Change::Message(queue, turn, kept) => set(&mut self.messages, (*queue, *turn), kept),
            Change::Queue(queue, metadata) => {
                set(&mut self.metadata, *queue, metadata);
                if metadata.is_none() {
                    self.messages.retain(|key, _| key.0 != *queue);
                }
            }
        }
    }
}

/// How the last store ended, which decides the redelivered flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Crashed,
    Closed,
    /// It crashed while closing, or in the recovery after closing.
    Unclear,
}

#[derive(Default)]
pub struct Model {
    pub queues: BTreeMap<QueueId, Queue>,
    pub definitions: BTreeMap<DefinitionId, Vec<u8>>,

    /// What the store held when it was opened, and the durable changes since.
    opened: Image,
    journal: Vec<Change>,
    /// The length of the journal at each commit.
    commits: BTreeSet<usize>,
    /// The length of the journal at each ticket that is not yet durable.
    tickets: VecDeque<(Ticket, usize)>,
    /// How much of the journal the store has promised to keep.
    confirmed: usize,
}

impl Model {
    pub fn set_definition(&mut self, id: DefinitionId, bytes: Option<Vec<u8>>) {
        match &bytes {
            Some(bytes) => self.definitions.insert(id, bytes.clone()),
            None => self.definitions.remove(&id),
        };
        self.journal.push(Change::Definition(id, bytes));
    }

    pub fn create_queue(&mut self, id: QueueId, is_durable: bool, metadata: Vec<u8>) {
        let queue = Queue {
            is_durable,
            ..Queue::default()
        };
        let replaced = self.queues.insert(id, queue);
        assert!(replaced.is_none(), "queue id {id} was given out twice");
        self.set_metadata(id, metadata);
    }

    pub fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the model has the queue")
    }

    pub fn set_metadata(&mut self, id: QueueId, metadata: Vec<u8>) {
        self.queue(id).metadata.clone_from(&metadata);
        if self.queue(id).is_durable {
            self.journal.push(Change::Queue(id, Some(metadata)));
        }
    }

    pub fn delete_queue(&mut self, id: QueueId) {
        if self
            .queues
            .remove(&id)
            .is_some_and(|queue| queue.is_durable)
        {
            self.journal.push(Change::Queue(id, None));
        }
    }

    /// Returns whether the message is durable there.
    pub fn append(&mut self, id: QueueId, priority: u8, persistent: bool, sent: &Rc<Sent>) -> bool {
        let turn = Turn {
            priority: Reverse(priority),
            serial: sent.serial,
        };
        let is_durable = persistent && self.queue(id).is_durable;
        let entry = Entry {
            sent: Rc::clone(sent),
            is_durable,
            redelivered: Some(false),
            returns: 0,
        };
        self.queue(id).ready.insert(turn, entry);
        self.note(id, turn);
        is_durable
    }

    /// Journals a live message as it now stands.
    fn note(&mut self, id: QueueId, turn: Turn) {
        let queue = &self.queues[&id];
        if let Some(entry) = queue.entry(turn).filter(|entry| entry.is_durable) {
            let kept = Kept {
                sent: Rc::clone(&entry.sent),
                returns: entry.returns,
                parked_as: queue.parked.get(&turn).map(|parked| parked.0),
            };
            self.journal.push(Change::Message(id, turn, Some(kept)));
        }
    }

    pub fn count_return(&mut self, id: QueueId, turn: Turn) -> u32 {
        let (_, entry) = self.queue(id).taken.get_mut(&turn).expect("it is taken");
        entry.returns += 1;
        let returns = entry.returns;
        self.note(id, turn);
        returns
    }

    pub fn park(&mut self, id: QueueId, turn: Turn) {
        let queue = self.queue(id);
        queue
            .parked
            .insert(turn, queue.taken.remove(&turn).expect("it is taken"));
        self.note(id, turn);
    }

    pub fn resume(&mut self, id: QueueId, turn: Turn) {
        let queue = self.queue(id);
        let (_, entry) = queue.parked.remove(&turn).expect("it is parked");
        queue.ready.insert(turn, entry);
        self.note(id, turn);
    }

    pub fn take(&mut self, id: QueueId, turn: Turn, message: MessageId) {
        let queue = self.queue(id);
        let mut entry = queue.ready.remove(&turn).expect("it is ready");
        entry.redelivered = Some(true);
        queue.taken.insert(turn, (message, entry));
    }

    pub fn requeue(&mut self, id: QueueId, turn: Turn) {
        let queue = self.queue(id);
        let (_, entry) = queue.taken.remove(&turn).expect("it is taken");
        queue.ready.insert(turn, entry);
    }

    pub fn remove(&mut self, id: QueueId, turn: Turn) {
        let queue = self.queue(id);
        let taken = queue.taken.remove(&turn).map(|taken| taken.1);
        let entry = taken.or_else(|| queue.ready.remove(&turn));
        if entry.expect("it is live").is_durable {
            self.journal.push(Change::Message(id, turn, None));
        }
    }

    pub fn purge(&mut self, id: QueueId) {
        for turn in Vec::from_iter(self.queue(id).parked.keys().copied()) {
            self.resume(id, turn);
        }
        for turn in Vec::from_iter(self.queue(id).ready.keys().copied()) {
            self.remove(id, turn);
        }
    }

    pub fn commit(&mut self) {
        self.commits.insert(self.journal.len());
    }

    /// Notes that `ticket` covers every change so far.
    pub fn promise(&mut self, ticket: Ticket) {
        self.tickets.push_back((ticket, self.journal.len()));
    }

    pub fn confirm(&mut self, durable: Ticket) {
        while let Some((_, length)) = self.tickets.pop_front_if(|ticket| ticket.0 <= durable) {
            self.confirmed = self.confirmed.max(length);
        }
    }

    /// Notes that the store has had every chance to sync what was committed.
    pub fn confirm_commits(&mut self) {
        self.confirmed = self.confirmed.max(self.commits.last().map_or(0, |at| *at));
    }

    pub fn awaits_tickets(&self) -> bool {
        !self.tickets.is_empty()
    }

    /// Visits each state that a restart may find, oldest first.
    pub fn visit_outcomes(&self, mut visit: impl FnMut(&Image)) {
        let mut image = self.opened.clone();
        if self.confirmed == 0 {
            visit(&image);
        }
        for (at, change) in self.journal.iter().enumerate() {
            image.apply(change);
            if at + 1 >= self.confirmed && self.commits.contains(&(at + 1)) {
                visit(&image);
            }
        }
    }

    /// Goes on from `image`, which the store has now shown and so may never go back on.
    pub fn restart(&mut self, image: Image, ending: Ending) {
        let old = std::mem::take(self);
        for (id, metadata) in &image.metadata {
            self.create_queue(*id, true, metadata.clone());
        }
        for ((id, turn), kept) in &image.messages {
            let before = old
                .queues
                .get(id)
                .and_then(|queue| queue.entry(*turn)?.redelivered);
            let entry = Entry {
                sent: Rc::clone(&kept.sent),
                returns: kept.returns,
                is_durable: true,
                redelivered: match ending {
                    Ending::Crashed => Some(true),
                    Ending::Closed => before,
                    Ending::Unclear => before.filter(|redelivered| *redelivered),
                },
            };
            match kept.parked_as {
                Some(message) => _ = self.queue(*id).parked.insert(*turn, (message, entry)),
                None => _ = self.queue(*id).ready.insert(*turn, entry),
            }
        }
        self.definitions = image.definitions.clone();
        self.journal.clear();
        self.opened = image;
    }

    /// Forgets that a message was ever appended.
    pub fn erase(&mut self, serial: u32) {
        self.opened.messages.retain(|key, _| key.1.serial != serial);
        for change in &mut self.journal {
            if let Change::Message(_, turn, kept) = change
                && turn.serial == serial
            {
                *kept = None;
            }
        }
    }
}
