//! Showing the client that the broker is alive, and finding out when the client is not.

use std::mem;
use std::time::Duration;

/// A client is dead after this many intervals without a sign of life.
const MISSED_INTERVALS_MAX: u32 = 2;
/// The connection is looked at this many times in each interval.
const TICKS_PER_INTERVAL: u32 = 2;

/// The default is no heartbeats.
#[derive(Debug, Default)]
pub(super) struct Heartbeat {
    interval: Option<Duration>,
    next_tick: Duration,
    last_sign_of_life: Duration,
    has_sent_since_tick: bool,
    unsent_bytes: usize,
}

impl Heartbeat {
    pub fn new(interval_seconds: u16, now: Duration) -> Self {
        let interval = Duration::from_secs(interval_seconds.into());
        Self {
            interval: (interval_seconds > 0).then_some(interval),
            next_tick: now + interval / TICKS_PER_INTERVAL,
            last_sign_of_life: now,
            ..Self::default()
        }
    }

    /// As it was agreed. 0 is no heartbeats.
    pub fn interval_seconds(&self) -> u16 {
        self.interval.unwrap_or_default().as_secs() as u16
    }

    /// Silence says nothing while the broker is not listening. The client then counts as alive for
    /// as long as its socket takes what is sent.
    pub fn observe(
        &mut self,
        now: Duration,
        has_input: bool,
        is_listening: bool,
        unsent_bytes: usize,
    ) {
        let is_taking_output = unsent_bytes == 0 || unsent_bytes < self.unsent_bytes;
        if has_input || (!is_listening && is_taking_output) {
            self.last_sign_of_life = now;
        }
    }

    pub fn note_unsent(&mut self, unsent_bytes: usize) {
        self.unsent_bytes = unsent_bytes;
    }

    pub fn should_beat(&mut self, now: Duration, is_sending: bool) -> bool {
        self.has_sent_since_tick |= is_sending;
        match self.interval {
            Some(interval) if self.next_tick <= now => {
                self.next_tick = now + interval / TICKS_PER_INTERVAL;
                !mem::take(&mut self.has_sent_since_tick)
            }
            _ => false,
        }
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        self.timeout()
            .is_some_and(|timeout| now > self.last_sign_of_life + timeout)
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(self.interval? * MISSED_INTERVALS_MAX)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.interval.map(|_| self.next_tick)
    }
}
