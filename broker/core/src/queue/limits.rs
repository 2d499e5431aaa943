//! Time and length limits: message expiry, overflow, and the expiry of unused queues.

use std::time::Duration;

use warren_storage::{Due, Fetch};

use super::schedule::Step;
use super::{Overflow, QueueKey, Reason};
use crate::broker::Broker;

impl Broker {
    /// Whether the queue would refuse `count` more messages with `body_bytes` between them.
    #[inline]
    pub(crate) fn lacks_room(&self, key: QueueKey, count: u64, body_bytes: u64) -> bool {
        self.queues.get(key).is_some_and(|queue| {
            queue.settings.overflow != Overflow::DropHead && {
                let depth = self.store.depth(queue.id);
                let count = count + depth.ready + queue.returning.len();
                queue
                    .settings
                    .is_exceeded_by(count, body_bytes + depth.ready_body_bytes)
            }
        })
    }

    /// Discards what is due by `cutoff_ms`, and sets a timer for what is not.
    pub(super) fn expire(&mut self, key: QueueKey, cutoff_ms: u64, step: &mut Step) {
        let queue = &mut self.queues[key];
        if queue.may_hold_expirations {
            let depth = self.store.depth(queue.id);
            queue.may_hold_expirations = depth.ready + depth.taken + depth.parked > 0;
        }
        if queue.may_hold_expirations {
            self.expire_by_deadline(key, cutoff_ms, step);
        }
        if let Some(ttl_ms) = self.queues[key].settings.message_ttl_ms {
            self.expire_by_age(key, cutoff_ms, ttl_ms, step);
        }
    }

    /// A message with an expiration of its own may be anywhere in the queue.
    fn expire_by_deadline(&mut self, key: QueueKey, cutoff_ms: u64, step: &mut Step) {
        let queue = &self.queues[key];
        let (id, with_body) = (queue.id, queue.settings.dead_letter.is_some());
        while !step.is_spent() {
            match self.store.due(id, cutoff_ms, with_body) {
                Due::Now(head) if self.discard_head(key, head.id, Reason::Expired, step) => {}
                Due::At(wall_ms) => return self.await_expiry(key, wall_ms),
                Due::Now(_) | Due::Loading | Due::Never => return,
            }
        }
    }

    /// Under the queue's own time to live, the head of each priority is the next to go.
    fn expire_by_age(&mut self, key: QueueKey, cutoff_ms: u64, ttl_ms: u64, step: &mut Step) {
        let (id, mut previous) = (self.queues[key].id, None);
        loop {
            let is_lower = |&priority: &u8| previous.is_none_or(|previous| priority < previous);
            let Some(priority) = self.store.priorities(id).find(is_lower) else {
                return;
            };
            previous = Some(priority);
            while !step.is_spent()
                && let Fetch::Ready(head) = self.store.head_at(id, priority)
            {
                let expiry_ms = head.enqueued_ms + ttl_ms;
                if expiry_ms > cutoff_ms {
                    self.await_expiry(key, expiry_ms);
                    break;
                }
                if !self.discard_head(key, head.id, Reason::Expired, step) {
                    break;
                }
            }
        }
    }

    /// What is due in this very millisecond may be waiting for the disk. A timer for the present
    /// would have the pump spin meanwhile.
    fn await_expiry(&mut self, key: QueueKey, wall_ms: u64) {
        self.touch_at(key, self.clock.time_of(wall_ms.max(self.clock.wall_ms + 1)));
    }

    /// Discards from the head until the queue is within its length limits.
    pub(super) fn trim(&mut self, key: QueueKey, step: &mut Step) {
        let queue = &self.queues[key];
        let id = queue.id;
        if queue.settings.overflow != Overflow::DropHead
            || !queue.settings.is_exceeded_by(u64::MAX, u64::MAX)
        {
            return;
        }
        while !step.is_spent()
            && let depth = self.store.depth(id)
            && self.queues[key]
                .settings
                .is_exceeded_by(depth.ready, depth.ready_body_bytes)
            && let Fetch::Ready(head) = self.store.head(id)
            && self.discard_head(key, head.id, Reason::MaxLength, step)
        {}
    }

    pub(super) fn expire_if_unused(&mut self, key: QueueKey) {
        let queue = &self.queues[key];
        let Some(expires_ms) = queue
            .settings
            .expires_ms
            .filter(|_| queue.consumers.is_empty())
        else {
            return;
        };
        let deadline = queue.last_used + Duration::from_millis(expires_ms);
        if deadline <= self.clock.monotonic {
            self.retire_queue(key);
        } else {
            self.touch_at(key, deadline);
        }
    }
}
