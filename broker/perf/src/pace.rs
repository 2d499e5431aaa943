//! Time, and keeping to a rate.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;

/// After a stall, at most this much of the lost time is made up for.
const CATCH_UP_NS_MAX: f64 = 100e6;
/// tokio's timers count whole milliseconds, so above this rate they would send in bursts.
const TIMER_RATE_MAX: f64 = 250.0;
const TICK_MIN: Duration = Duration::from_micros(100);

/// Nanoseconds since the Unix epoch, so that a stamp means the same to another process. It never
/// steps when the system's time does.
#[derive(Clone, Copy)]
pub struct Clock {
    pub origin: Instant,
    pub origin_ns: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            origin: Instant::now(),
            origin_ns: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_nanos() as u64,
        }
    }

    pub fn now_ns(self) -> u64 {
        self.origin_ns + self.origin.elapsed().as_nanos() as u64
    }

    pub fn instant(self, time_ns: u64) -> Instant {
        self.origin + Duration::from_nanos(time_ns.saturating_sub(self.origin_ns))
    }
}

/// Spaces events evenly.
pub struct Pacer {
    origin_ns: u64,
    interval_ns: f64,
    /// From the origin, where a float is still exact enough.
    next_ns: f64,
}

impl Pacer {
    pub fn new(per_second: f64, clock: Clock) -> Self {
        let interval_ns = 1e9 / per_second;
        // Slow pacers start at random within a second, or hundreds would all fire at once.
        let spread_ns = if per_second > TIMER_RATE_MAX {
            0.0
        } else {
            interval_ns.min(1e9)
        };
        Self {
            origin_ns: clock.origin_ns,
            interval_ns,
            next_ns: fastrand::f64() * spread_ns,
        }
    }

    /// When the next event is due, if that is still to come.
    #[inline]
    pub fn holds_until(&self, now_ns: u64) -> Option<u64> {
        Some(self.origin_ns + self.next_ns as u64).filter(|&due_ns| due_ns > now_ns)
    }

    #[inline]
    pub fn count(&mut self, now_ns: u64) {
        let earliest_ns = (now_ns - self.origin_ns) as f64 - CATCH_UP_NS_MAX;
        self.next_ns = self.next_ns.max(earliest_ns) + self.interval_ns;
    }
}

/// For a rate too high for timers, a thread that ticks when each message is due.
/// It ends once nobody holds the result.
pub fn metronome(per_second: f64, clock: Clock) -> Option<Arc<Notify>> {
    if per_second <= TIMER_RATE_MAX {
        return None;
    }
    let period = Duration::from_secs_f64(1.0 / per_second).max(TICK_MIN);
    let ticks = Arc::new(Notify::new());
    let listeners = Arc::downgrade(&ticks);
    thread::spawn(move || {
        while let Some(ticks) = listeners.upgrade() {
            let into_period_ns = clock.origin.elapsed().as_nanos() % period.as_nanos();
            thread::sleep(period - Duration::from_nanos(into_period_ns as u64));
            ticks.notify_waiters();
        }
    });
    Some(ticks)
}
