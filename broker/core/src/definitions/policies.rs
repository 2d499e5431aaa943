//! Setting and clearing policies, and bringing them to bear on what exists, in bounded steps.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use warren_routing::Value;

use super::census::Walk;
use super::exchanges::ALTERNATE_EXCHANGE;
use super::{Command, Destination, ExchangeKey, Origin, Stored, VhostKey};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::policy::{AppliedPolicies, ApplyTo, Policy, PolicyKind};
use crate::queue::{QueueKey, Settings};

/// One step of a review, counted in patterns tried.
const REVIEW_UNITS: usize = 512;
/// What working out a queue's settings costs.
const CHANGE_UNITS: usize = 16;

#[derive(Default)]
pub(crate) struct Policies {
    /// Highest priority first, and then by name.
    by_vhost: FxHashMap<VhostKey, Vec<Stored<Arc<Policy>>>>,
    /// Vhosts whose policies have changed since their review began.
    changed: FxHashSet<VhostKey>,
    /// What is left of the review that is under way.
    unreviewed: Option<(Walk<ExchangeKey>, Walk<QueueKey>)>,
}

impl Policies {
    pub(super) fn of(&self, vhost: VhostKey) -> impl ExactSizeIterator<Item = &Arc<Policy>> {
        let stored = self.by_vhost.get(&vhost).map_or(&[][..], Vec::as_slice);
        stored.iter().map(|stored| &stored.value)
    }

    pub fn choose(&self, vhost: VhostKey, subject: ApplyTo, name: &str) -> AppliedPolicies {
        AppliedPolicies::choose(self.of(vhost), subject, name)
    }

    fn take(
        &mut self,
        vhost: VhostKey,
        kind: PolicyKind,
        name: &str,
    ) -> Option<Stored<Arc<Policy>>> {
        let is_named =
            |stored: &Stored<Arc<Policy>>| stored.value.kind == kind && stored.value.name == name;
        let list = self.by_vhost.get_mut(&vhost)?;
        Some(list.remove(list.iter().position(is_named)?))
    }
}

impl Broker {
    /// The policies of one kind in every vhost. Those of a vhost come highest priority first.
    pub fn policies(&self, kind: PolicyKind) -> impl Iterator<Item = &Policy> {
        let all = self.definitions.policies.by_vhost.values().flatten();
        all.map(|stored| &*stored.value)
            .filter(move |policy| policy.kind == kind)
    }

    /// Whether every queue and exchange is under the policies as they now stand. A change reaches
    /// the first few dozen at once, and the pump carries it to the rest.
    pub fn policies_are_applied(&self) -> bool {
        let policies = &self.definitions.policies;
        policies.changed.is_empty() && policies.unreviewed.is_none()
    }

    /// The policies in force on a queue.
    pub fn queue_policies(&self, vhost: &str, name: &str) -> Result<&AppliedPolicies, BrokerError> {
        Ok(&self.queues[self.definitions.vhost(vhost)?.queue(name)?].policies)
    }

    /// The policies in force on an exchange.
    pub fn exchange_policies(
        &self,
        vhost: &str,
        name: &str,
    ) -> Result<&AppliedPolicies, BrokerError> {
        let key = self.definitions.vhost(vhost)?.exchange(name)?;
        Ok(&self.definitions.exchanges[key].policies)
    }

    pub(super) fn put_policy(
        &mut self,
        origin: Origin,
        policy: &Policy,
    ) -> Result<(), BrokerError> {
        let vhost = self.definitions.vhost_key(&policy.vhost)?;
        policy.check()?;
        let existing = self
            .definitions
            .policies
            .take(vhost, policy.kind, &policy.name);
        let command = Command::PutPolicy(policy.clone());
        let id = self.keep(origin, existing.map(|stored| stored.id), &command);

        let list = self.definitions.policies.by_vhost.entry(vhost).or_default();
        let rank = (Reverse(policy.priority), &policy.name);
        let at =
            list.partition_point(|other| (Reverse(other.value.priority), &other.value.name) < rank);
        let value = Arc::new(policy.clone());
        list.insert(at, Stored { id, value });
        self.begin_review(vhost);
        Ok(())
    }

    pub(super) fn remove_policy(
        &mut self,
        vhost: &str,
        kind: PolicyKind,
        name: &str,
    ) -> Result<(), BrokerError> {
        let vhost = self.definitions.vhost_key(vhost)?;
        if let Some(stored) = self.definitions.policies.take(vhost, kind, name) {
            self.discard(Some(stored.id));
            self.begin_review(vhost);
        }
        Ok(())
    }

    /// For a vhost that is deleted, whose queues need no review.
    pub(super) fn remove_policies_of(&mut self, vhost: VhostKey) {
        let stored = self.definitions.policies.by_vhost.remove(&vhost);
        for stored in stored.into_iter().flatten() {
            self.discard(Some(stored.id));
        }
    }

    fn begin_review(&mut self, vhost: VhostKey) {
        let was_idle = self.policies_are_applied();
        self.definitions.policies.changed.insert(vhost);
        if was_idle {
            self.review_policies();
        }
        self.pump_bell.ring();
    }

    /// Takes one step. Returns whether there was anything to do.
    pub(crate) fn review_policies(&mut self) -> bool {
        let mut spent_units = 0;
        while spent_units < REVIEW_UNITS
            && let Some(subject) = self.next_unreviewed()
        {
            spent_units += 1 + match subject {
                Destination::Queue(key) => self.review_queue(key),
                Destination::Exchange(key) => self.review_exchange(key),
            };
        }
        spent_units > 0
    }

    fn next_unreviewed(&mut self) -> Option<Destination> {
        let Policies {
            changed,
            unreviewed,
            ..
        } = &mut self.definitions.policies;
        let vhosts = &self.definitions.vhosts;
        loop {
            if let Some((exchanges, queues)) = unreviewed
                && let Some(next) = (exchanges.next(vhosts).map(Destination::Exchange))
                    .or_else(|| queues.next(vhosts).map(Destination::Queue))
            {
                return Some(next);
            }
            *unreviewed = None;
            if changed.is_empty() {
                return None;
            }
            let keys = Vec::from_iter(changed.drain());
            *unreviewed = Some((Walk::of_exchanges(keys.clone()), Walk::of_queues(keys)));
        }
    }

    /// Returns the units spent.
    pub(super) fn review_queue(&mut self, key: QueueKey) -> usize {
        let Some(queue) = self.queues.get_mut(key) else {
            return 0;
        };
        let (policies, definition) = (&self.definitions.policies, &queue.definition);
        let chosen = policies.choose(queue.vhost, queue.settings.subject(), &definition.name);
        let tried = policies.of(queue.vhost).len();
        if chosen == queue.policies {
            return tried;
        }
        let settings = Settings::under_policy(definition, &chosen.effective_definition());
        if settings.mode != queue.settings.mode {
            self.store.set_mode(queue.id, settings.mode);
        }
        queue.settings = settings;
        self.links.note_policies(Destination::Queue(key), &chosen);
        queue.policies = chosen;
        // A queue that has just been given an expiry has all of that time left.
        queue.last_used = self.clock.monotonic;
        self.touch(key);
        tried + CHANGE_UNITS
    }

    /// Returns the units spent.
    pub(super) fn review_exchange(&mut self, key: ExchangeKey) -> usize {
        let exchanges = &mut self.definitions.exchanges;
        let Some(exchange) = exchanges
            .get_mut(key)
            .filter(|it| !it.definition.name.is_empty())
        else {
            return 0;
        };
        let (policies, definition) = (&self.definitions.policies, &exchange.definition);
        let chosen = policies.choose(exchange.vhost, ApplyTo::Exchanges, &definition.name);
        if chosen != exchange.policies {
            let policy = chosen.effective_definition();
            let alternate = [&definition.arguments, &policy]
                .into_iter()
                .find_map(|table| table.get(ALTERNATE_EXCHANGE));
            exchange.alternate = alternate.and_then(Value::as_str).map(str::to_owned);
            self.links
                .note_policies(Destination::Exchange(key), &chosen);
            exchange.policies = chosen;
            self.definitions.generation += 1;
        }
        policies.of(exchange.vhost).len()
    }
}
