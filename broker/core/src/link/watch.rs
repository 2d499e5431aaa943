//! Links that follow one exchange's bindings, or one queue's want of messages.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem;
use std::task::Waker;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use warren_routing::Table;

use crate::broker::Broker;
use crate::definitions::{Destination, ExchangeKey};
use crate::queue::QueueKey;

slotmap::new_key_type! {
    /// One watch, until [`Broker::unwatch`].
    pub struct WatchId;
}

/// By how much the number of bindings with each key and arguments has changed. None is zero.
pub type BindingChanges = HashMap<(String, Table), i64>;

struct Watch {
    subject: Destination,
    waker: Waker,
    changes: BindingChanges,
    has_demand: bool,
}

#[derive(Default)]
pub(crate) struct Watches {
    all: SlotMap<WatchId, Watch>,
    by_subject: FxHashMap<Destination, Vec<WatchId>>,
}

impl Watch {
    fn count(&mut self, key: &str, arguments: &Table, change: i64) {
        let binding = (key.to_owned(), arguments.clone().sorted());
        match self.changes.entry(binding) {
            Entry::Occupied(entry) if *entry.get() == -change => drop(entry.remove()),
            entry => *entry.or_default() += change,
        }
    }
}

impl Watches {
    /// Notes that a binding from `source` has come, with a `change` of 1, or gone, with -1.
    pub fn note_binding(&mut self, source: ExchangeKey, key: &str, arguments: &Table, change: i64) {
        let watching = self.by_subject.get(&Destination::Exchange(source));
        for &id in watching.into_iter().flatten() {
            self.all[id].count(key, arguments, change);
            self.all[id].waker.wake_by_ref();
        }
    }

    fn add(&mut self, subject: Destination, waker: Waker) -> WatchId {
        let id = self.all.insert(Watch {
            subject,
            waker,
            changes: BindingChanges::new(),
            has_demand: false,
        });
        self.by_subject.entry(subject).or_default().push(id);
        id
    }
}

impl Broker {
    /// Wakes `waker` when the exchange's bindings change. The first changes add all that it has.
    pub fn watch_bindings(&mut self, exchange: ExchangeKey, waker: Waker) -> WatchId {
        let watches = &mut self.links.watches;
        let id = watches.add(Destination::Exchange(exchange), waker);
        let exchange = self.definitions.exchanges.get(exchange);
        for (_, key, arguments) in exchange.into_iter().flat_map(|it| it.bindings.iter()) {
            watches.all[id].count(&String::from_utf8_lossy(key), arguments, 1);
        }
        id
    }

    /// What has changed since the last call.
    pub fn take_binding_changes(&mut self, id: WatchId) -> BindingChanges {
        mem::take(&mut self.links.watches.all[id].changes)
    }

    /// Wakes `waker` when [`Self::has_demand`] changes.
    pub fn watch_demand(&mut self, queue: QueueKey, waker: Waker) -> WatchId {
        let id = self.links.watches.add(Destination::Queue(queue), waker);
        self.touch(queue);
        self.pump_bell.ring();
        id
    }

    /// Whether the queue is empty while a consumer has room for a message. Consumers of negative
    /// priority do not count. Links are such, so two queues never pull for each other's sake.
    pub fn has_demand(&self, id: WatchId) -> bool {
        self.links.watches.all[id].has_demand
    }

    /// Ends a watch.
    pub fn unwatch(&mut self, id: WatchId) {
        let Watches { all, by_subject } = &mut self.links.watches;
        if let Some(watch) = all.remove(id)
            && let Entry::Occupied(mut ids) = by_subject.entry(watch.subject)
        {
            ids.get_mut().retain(|&other| other != id);
            if ids.get().is_empty() {
                ids.remove();
            }
        }
    }

    /// Called once a queue has been tended.
    #[inline]
    pub(crate) fn review_demand(&mut self, key: QueueKey) {
        let Watches { all, by_subject } = &mut self.links.watches;
        let Some(ids) = by_subject.get(&Destination::Queue(key)) else {
            return;
        };
        let queue = &self.queues[key];
        let has_demand = queue.returning.is_empty()
            && self.store.depth(queue.id).ready == 0
            && (queue.next_consumer_priority(&self.consumers)).is_some_and(|it| it >= 0);
        for &id in ids {
            if mem::replace(&mut all[id].has_demand, has_demand) != has_demand {
                all[id].waker.wake_by_ref();
            }
        }
    }
}
