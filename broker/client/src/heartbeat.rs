//! Keeps a quiet connection alive, and finds out when the broker is gone.

use std::io;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

const TICKS_PER_INTERVAL: u32 = 2;
/// Two intervals, as the protocol has it.
const SILENT_TICKS_MAX: u32 = 2 * TICKS_PER_INTERVAL;

pub(crate) struct Heartbeat {
    ticks: Interval,
    silent_ticks: u32,
}

impl Heartbeat {
    /// Zero seconds means none.
    pub fn new(interval_seconds: u16) -> Option<Self> {
        let period = Duration::from_secs(interval_seconds.into()) / TICKS_PER_INTERVAL;
        (!period.is_zero()).then(|| {
            let mut ticks = interval_at(Instant::now() + period, period);
            // Time in which nobody listened is not the broker's silence.
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Self {
                ticks,
                silent_ticks: 0,
            }
        })
    }

    pub fn hear(&mut self) {
        self.silent_ticks = 0;
    }

    /// Returns whether a beat is due.
    pub fn poll(&mut self, context: &mut Context<'_>, is_listening: bool) -> io::Result<bool> {
        let mut is_due = false;
        while self.ticks.poll_tick(context).is_ready() {
            is_due = true;
            self.silent_ticks += u32::from(is_listening);
        }
        if self.silent_ticks > SILENT_TICKS_MAX {
            let cause = "it missed its heartbeats";
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
        Ok(is_due)
    }
}
