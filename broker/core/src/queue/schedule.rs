//! When each queue gets attention, and how much of it.
//!
//! An operation only *touches* a queue. The queue is *tended* once at the end of the turn, for a
//! bounded step. If that is not enough it joins the backlog, which the pump works through in turns.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{QueueKey, Room};
use crate::broker::Broker;

/// Work is counted in units of about one delivery of a small message.
const STEP_UNITS: usize = 4096;
/// What one flush or one call of the pump may do over all queues, give or take a step.
const ROUND_UNITS: usize = 8 * STEP_UNITS;
/// What tending costs when there is nothing to do.
const VISIT_UNITS: usize = 4;
/// What dead-lettering a small message costs.
pub(crate) const MOVE_UNITS: usize = 16;
pub(crate) const BYTES_PER_UNIT: usize = 256;
/// How many queues a message is added to for one unit.
const COPIES_PER_UNIT: u64 = 16;

/// An allowance of work.
pub(crate) struct Step {
    allowed_units: usize,
    spent_units: usize,
}

impl Step {
    pub fn new() -> Self {
        Self::with_extra(0)
    }

    fn with_extra(units: usize) -> Self {
        Self {
            allowed_units: STEP_UNITS + units,
            spent_units: 0,
        }
    }

    #[inline]
    pub fn spend(&mut self, units: usize) {
        self.spent_units += units;
    }

    /// Pays for a message's having gone to `count` queues. What arrivals have paid for costs no
    /// more, however wide its route.
    pub fn spend_on_copies(&mut self, count: u64) {
        if self.spent_units + STEP_UNITS > self.allowed_units {
            self.spend((count / COPIES_PER_UNIT) as usize);
        }
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.spent_units >= self.allowed_units
    }
}

/// One queue's standing in the schedule.
#[derive(Default)]
pub(crate) struct Slot {
    is_listed: bool,
    timer: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    touched: VecDeque<QueueKey>,
    backlog: VecDeque<QueueKey>,
    timers: BTreeSet<(Duration, QueueKey)>,
    /// Room that is offered to more consumers once the touched queues have been tended.
    pub(super) offers: VecDeque<Room>,
    /// Queues whose dead letters or retries wait for the store's credit.
    pub(super) awaiting_credit: FxHashSet<QueueKey>,
    /// How many messages have been added to queues so far.
    pub copies: u64,
}

impl Schedule {
    #[inline]
    pub fn touch(&mut self, key: QueueKey, slot: &mut Slot) {
        if !mem::replace(&mut slot.is_listed, true) {
            self.touched.push_back(key);
        }
    }

    #[inline]
    pub fn touched_count(&self) -> usize {
        self.touched.len()
    }

    pub fn forget(&mut self, key: QueueKey, slot: &Slot) {
        if let Some(time) = slot.timer {
            self.timers.remove(&(time, key));
        }
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|timer| timer.0)
    }
}

impl Broker {
    pub(crate) fn touch(&mut self, key: QueueKey) {
        if let Some(queue) = self.queues.get_mut(key) {
            self.schedule.touch(key, &mut queue.slot);
        }
    }

    /// Has the queue tended at `time` or sooner. Whatever is not yet due then asks again.
    pub(super) fn touch_at(&mut self, key: QueueKey, time: Duration) {
        let slot = &mut self.queues[key].slot;
        if slot.timer.is_none_or(|timer| time < timer) {
            self.schedule.forget(key, slot);
            slot.timer = Some(time);
            self.schedule.timers.insert((time, key));
        }
    }

    pub(crate) fn touch_awaiting_credit(&mut self) {
        for key in mem::take(&mut self.schedule.awaiting_credit) {
            self.touch(key);
        }
    }

    pub(crate) fn run_touched_queues(&mut self) {
        let mut spent_units = 0;
        while spent_units < ROUND_UNITS {
            if let Some(key) = self.schedule.touched.pop_front() {
                spent_units += self.tend(key);
            } else if let Some(room) = self.schedule.offers.pop_front() {
                self.renew_offer(room);
                spent_units += 1;
            } else {
                break;
            }
        }
        self.schedule.backlog.append(&mut self.schedule.touched);
    }

    /// Returns whether there was anything to do.
    pub(crate) fn run_background_step(&mut self) -> bool {
        while let Some(&(time, key)) = self.schedule.timers.first()
            && time <= self.clock.monotonic
        {
            self.schedule.timers.pop_first();
            self.queues[key].slot.timer = None;
            self.touch(key);
        }
        if !self.schedule.awaiting_credit.is_empty() && self.has_credit() {
            self.touch_awaiting_credit();
        }
        let had_work = !self.schedule.touched.is_empty()
            || !self.schedule.backlog.is_empty()
            || !self.schedule.offers.is_empty();
        let mut spent_units = 0;
        for _ in 0..self.schedule.backlog.len() {
            if spent_units < ROUND_UNITS
                && let Some(key) = self.schedule.backlog.pop_front()
            {
                spent_units += self.tend(key);
            } else {
                break;
            }
        }
        self.run_touched_queues();
        had_work
    }

    /// Takes one step of everything that a queue has to do. Returns the units spent.
    fn tend(&mut self, key: QueueKey) -> usize {
        let Some(queue) = self.queues.get_mut(key) else {
            return 0;
        };
        queue.slot.is_listed = false;
        self.statistics.note_change(key, &mut queue.is_stale);
        // Arrivals pay for their own removal, or a fast publisher could outrun the queue's limits.
        let extra_units = mem::take(&mut queue.arrivals) * 2 * MOVE_UNITS;
        let mut steps = [
            Step::with_extra(extra_units),
            Step::new(),
            Step::with_extra(extra_units),
        ];
        let [before, delivering, after] = &mut steps;
        let now_ms = self.clock.wall_ms;

        self.finish_settlements(key, before);
        // A time to live of 0 allows delivery on arrival, so what is due just now gets its chance.
        self.expire(key, now_ms.saturating_sub(1), before);
        if !before.is_spent() && self.queues[key].returning.is_empty() {
            self.dispatch(key, delivering);
            if !delivering.is_spent() {
                self.expire(key, now_ms, after);
                self.trim(key, after);
            }
        }
        let was_held_up = self.queues[key].has_moves_pending();
        self.move_condemned(key, after);
        if was_held_up && !self.queues[key].has_moves_pending() {
            self.touch(key);
        }
        self.wake_fetchers(key);
        self.review_demand(key);

        if steps.iter().any(Step::is_spent)
            && !mem::replace(&mut self.queues[key].slot.is_listed, true)
        {
            self.schedule.backlog.push_back(key);
        }
        self.expire_if_unused(key);
        VISIT_UNITS + steps.iter().map(|step| step.spent_units).sum::<usize>()
    }
}
