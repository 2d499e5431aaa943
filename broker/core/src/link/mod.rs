//! What the broker tells shovels and federation links, and what it lets them do.
//!
//! A link moves messages as a client does, over a connection. What it cannot learn that way is here:
//! which queues and exchanges are federated, how bindings change, and when a queue wants messages.

mod access;
mod watch;

use std::task::Waker;

use rustc_hash::FxHashSet;
use warren_routing::Table;

pub use watch::{BindingChanges, WatchId};

use crate::broker::Broker;
use crate::definitions::{Destination, ExchangeDefinition, ExchangeKey, QueueDefinition};
use crate::policy::{AppliedPolicies, FEDERATION_KEYS, Policy};
use crate::queue::QueueKey;
use watch::Watches;

/// The argument that marks a queue or an exchange as a link's own. Such a one is never federated.
pub const INTERNAL_PURPOSE: &str = "x-internal-purpose";

/// A queue or an exchange that a policy federates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Federated {
    /// An exchange, and how it was declared.
    Exchange(ExchangeKey, ExchangeDefinition),
    /// A queue, and how it was declared.
    Queue(QueueKey, QueueDefinition),
}

#[derive(Default)]
pub(crate) struct Links {
    waker: Option<Waker>,
    federated: FxHashSet<Destination>,
    pub watches: Watches,
}

impl Links {
    pub fn note_change(&self) {
        if let Some(waker) = &self.waker {
            waker.wake_by_ref();
        }
    }

    /// Notes that other policies are now in force on a queue or an exchange.
    pub fn note_policies(&mut self, subject: Destination, policies: &AppliedPolicies) {
        if policies.policy.as_deref().is_some_and(federates) {
            self.federated.insert(subject);
            self.note_change();
        } else {
            self.forget(subject);
        }
    }

    pub fn forget(&mut self, subject: Destination) {
        if self.federated.remove(&subject) {
            self.note_change();
        }
    }
}

fn federates(policy: &Policy) -> bool {
    (FEDERATION_KEYS.iter()).any(|key| policy.definition.get(key).is_some())
}

fn is_ordinary(arguments: &Table) -> bool {
    arguments.get(INTERNAL_PURPOSE).is_none()
}

impl Broker {
    /// Sets what is woken when the links that ought to run may have changed.
    pub fn set_links_waker(&mut self, waker: Waker) {
        self.links.waker = Some(waker);
    }

    /// All that is federated, each with the policy that makes it so.
    pub fn federated(&self) -> impl Iterator<Item = (Federated, &Policy)> {
        self.links.federated.iter().filter_map(|&subject| {
            let (federated, policies) = match subject {
                Destination::Exchange(key) => {
                    let exchange = &self.definitions.exchanges[key];
                    let definition = Some(&exchange.definition)
                        .filter(|it| !it.internal && is_ordinary(&it.arguments))?;
                    let federated = Federated::Exchange(key, definition.clone());
                    (federated, &exchange.policies)
                }
                Destination::Queue(key) => {
                    let queue = &self.queues[key];
                    let definition = Some(&queue.definition)
                        .filter(|it| !it.exclusive && is_ordinary(&it.arguments))?;
                    (Federated::Queue(key, definition.clone()), &queue.policies)
                }
            };
            Some((federated, policies.policy.as_deref()?))
        })
    }
}
