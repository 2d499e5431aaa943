//! Delay lines: queues in the store that no client sees, whose messages wait for their deadlines.
//!
//! A delayed exchange keeps its messages in one, and a queue keeps the timers of its retries in
//! one. The store finds what is due without holding the rest in memory.

mod exchange;
mod retry;

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashMap;
use warren_storage::{Due, Fetch, QueueId};

pub(crate) use exchange::{Delayed, requested_delay_ms};

use crate::broker::Broker;
use crate::definitions::ExchangeKey;
use crate::queue::{BYTES_PER_UNIT, MOVE_UNITS, QueueKey, Step};

/// How long a message that the store would not take waits to be released again.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

/// Who a line belongs to, and so what its messages are.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Exchange(ExchangeKey),
    Queue(QueueKey),
}

struct Line {
    owner: Owner,
    timer: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct DelayLines {
    lines: FxHashMap<QueueId, Line>,
    timers: BTreeSet<(Duration, QueueId)>,
    awaiting_credit: BTreeSet<QueueId>,
}

impl DelayLines {
    pub fn add(&mut self, id: QueueId, owner: Owner) {
        self.lines.insert(id, Line { owner, timer: None });
        self.visit_at(id, Duration::ZERO);
    }

    /// Has the line looked at, if `id` is one, at `time` or sooner.
    pub fn visit_at(&mut self, id: QueueId, time: Duration) {
        if let Some(line) = self.lines.get_mut(&id)
            && line.timer.is_none_or(|timer| time < timer)
        {
            if let Some(later) = line.timer.replace(time) {
                self.timers.remove(&(later, id));
            }
            self.timers.insert((time, id));
        }
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|timer| timer.0)
    }

    fn pop_due(&mut self, now: Duration) -> Option<(QueueId, Owner)> {
        self.next_timer().filter(|&time| time <= now)?;
        let (_, id) = self.timers.pop_first()?;
        let line = self.lines.get_mut(&id)?;
        line.timer = None;
        Some((id, line.owner))
    }
}

impl Broker {
    /// Deletes a line and what waits in it.
    pub(crate) fn remove_delay_line(&mut self, id: QueueId) {
        let timer = self
            .delay_lines
            .lines
            .remove(&id)
            .and_then(|line| line.timer);
        if let Some(time) = timer {
            self.delay_lines.timers.remove(&(time, id));
        }
        self.store.delete_queue(id);
    }

    /// The clock is rounded down, so a deadline is a millisecond later and never early.
    fn deadline_after(&self, delay_ms: u64) -> Option<u64> {
        Some(self.clock.wall_ms + delay_ms + 1)
    }

    /// Takes one step of releasing what is due. Returns whether there was anything to do.
    pub(crate) fn run_delay_lines(&mut self) -> bool {
        let (now, mut step, mut had_work) = (self.clock.monotonic, Step::new(), false);
        if !self.delay_lines.awaiting_credit.is_empty() && self.has_credit() {
            for id in mem::take(&mut self.delay_lines.awaiting_credit) {
                self.delay_lines.visit_at(id, now);
            }
        }
        while !step.is_spent()
            && let Some((id, owner)) = self.delay_lines.pop_due(now)
        {
            had_work = true;
            if let Some(time) = self.release_due(id, owner, &mut step) {
                self.delay_lines.visit_at(id, time);
            }
        }
        had_work
    }

    /// Returns when to come back, unless credit, a read or a new message will say.
    fn release_due(&mut self, id: QueueId, owner: Owner, step: &mut Step) -> Option<Duration> {
        while !step.is_spent() {
            step.spend(1);
            if matches!(owner, Owner::Exchange(_)) && !self.has_credit() {
                self.delay_lines.awaiting_credit.insert(id);
                return None;
            }
            let head = match (self.store.due(id, self.clock.wall_ms, true), owner) {
                (Due::Now(head), _) => head,
                (Due::At(wall_ms), _) => return Some(self.clock.time_of(wall_ms)),
                (Due::Never, Owner::Queue(key)) if self.resume_orphan(key) => continue,
                (Due::Never | Due::Loading, _) => return None,
            };
            let Fetch::Ready(message) = self.store.read(id, head.id) else {
                return None;
            };
            let copies = self.schedule.copies;
            match owner {
                Owner::Queue(key) => self.resume_retry(key, &message),
                Owner::Exchange(key) if self.release_delayed(key, &message) => {}
                Owner::Exchange(_) => return Some(self.clock.monotonic + REFUSAL_DELAY),
            }
            self.store.remove(id, head.id);
            step.spend(MOVE_UNITS / 2 + message.payload.len() / BYTES_PER_UNIT);
            step.spend_on_copies(self.schedule.copies - copies);
        }
        Some(self.clock.monotonic)
    }
}
