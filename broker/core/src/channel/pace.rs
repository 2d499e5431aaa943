//! Tells how a publisher uses its confirms, so that the broker can do first what it is waiting for.

use std::mem;
use std::time::Duration;

/// A publisher that comes back sooner than this has had little else to do.
const LOCK_STEP_GAP_MAX: Duration = Duration::from_millis(1);
/// At one message in this time, waking the broker for each is most of what a publisher does.
const STREAMING_GAP_MAX: Duration = Duration::from_micros(20);
/// Fewer than this may be a short burst.
const STREAMING_UNCONFIRMED_MIN: u64 = 8;

/// How a publisher whose messages wait for a sync has behaved in its last turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Its messages should reach their consumers as soon as they can.
    Ordinary,
    /// It sends each message when the last is confirmed, so the sync is what holds everyone up.
    LockStep,
    /// It sends many messages during each sync. They could not be written before that ends, so a
    /// front end loses little by leaving them unread until then.
    Streaming,
}

#[derive(Default)]
pub(super) struct PaceMeter {
    last_turn: Duration,
    published: u64,
    has_overlapped: bool,
}

impl PaceMeter {
    /// Ends a turn, given the channel's totals.
    pub fn measure(&mut self, now: Duration, published: u64, confirmed: u64) -> Pace {
        let gap = now - mem::replace(&mut self.last_turn, now);
        let count = published - mem::replace(&mut self.published, published);
        let unconfirmed = published - confirmed;
        self.has_overlapped |= unconfirmed > 1;
        if !self.has_overlapped && gap < LOCK_STEP_GAP_MAX {
            Pace::LockStep
        } else if unconfirmed >= STREAMING_UNCONFIRMED_MIN
            && gap < STREAMING_GAP_MAX.saturating_mul(count as u32)
        {
            Pace::Streaming
        } else {
            Pace::Ordinary
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pace of the last of some turns, each with `count` publishes and `unconfirmed` left.
    fn pace(gap_us: u64, count: u64, unconfirmed: u64) -> Pace {
        let mut meter = PaceMeter::default();
        (100..110).fold(Pace::Ordinary, |_, turn| {
            let (now, published) = (Duration::from_micros(turn * gap_us), turn * count);
            meter.measure(now, published, published - unconfirmed)
        })
    }

    #[test]
    fn only_publishers_at_full_speed_give_up_any_latency() {
        assert_eq!(pace(150, 1, 1), Pace::LockStep);
        assert_eq!(pace(150, 40, 80), Pace::Streaming);
        assert_eq!(pace(5000, 1, 1), Pace::Ordinary);
        assert_eq!(pace(200, 1, 2), Pace::Ordinary);
        assert_eq!(pace(200, 1, 50), Pace::Ordinary, "a slow disk is no reason");
    }
}
