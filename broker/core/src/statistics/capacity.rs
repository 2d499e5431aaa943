//! The share of recent time in which a queue had a consumer that could take a message at once.

use std::time::Duration;

/// What is this long ago counts about a third as much as the present.
const MEMORY_US: f32 = 5e6;

#[derive(Clone, Copy, Default)]
pub(crate) struct Capacity {
    has_room: bool,
    /// When `has_room` last changed, on the broker's clock.
    since_us: u64,
    /// As of then.
    share: f32,
}

impl Capacity {
    #[inline]
    pub fn note(&mut self, has_room: bool, now: Duration) {
        if has_room != self.has_room {
            *self = Self {
                has_room,
                since_us: now.as_micros() as u64,
                share: self.share(now),
            };
        }
    }

    pub fn share(self, now: Duration) -> f32 {
        let elapsed_us = (now.as_micros() as u64).saturating_sub(self.since_us);
        let present = f32::from(u8::from(self.has_room));
        present + (self.share - present) * (-(elapsed_us as f32) / MEMORY_US).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn share_follows_the_time_with_room_however_often_that_changes() {
        for period_us in [400, 40_000] {
            let mut capacity = Capacity::default();
            for start_us in (0..60_000_000).step_by(period_us as usize) {
                capacity.note(true, Duration::from_micros(start_us));
                capacity.note(false, Duration::from_micros(start_us + period_us / 4));
            }
            assert!((capacity.share(Duration::from_secs(60)) - 0.25).abs() < 0.01);
            assert!(capacity.share(Duration::from_secs(120)) < 0.01);
        }
    }
}
