//! A histogram of short durations.

use std::time::Duration;

const BUCKETS: usize = 32;
const FIRST_BOUND_US: u64 = 32;

/// How long something took, in buckets that are each a half or a third wider than the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    counts: [u64; BUCKETS],
    /// All of the durations together.
    pub total_us: u64,
    /// The longest.
    pub max_us: u64,
}

/// 32, 48, 64, 96, 128 and so on, up to a second.
fn bound_us(bucket: usize) -> Option<u64> {
    let octave_us = FIRST_BOUND_US << (bucket / 2);
    (bucket < BUCKETS - 1).then_some(octave_us + octave_us / 2 * (bucket as u64 % 2))
}

impl Latencies {
    pub(crate) fn record(&mut self, duration: Duration) {
        let duration_us = duration.as_micros() as u64;
        let is_exceeded = |&bucket: &usize| bound_us(bucket).is_some_and(|us| duration_us > us);
        self.counts[(0..BUCKETS).take_while(is_exceeded).count()] += 1;
        self.total_us += duration_us;
        self.max_us = self.max_us.max(duration_us);
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's upper bound in microseconds, and its count. The last has no bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<u64>, u64)> + use<> {
        (0..BUCKETS).map(bound_us).zip(self.counts)
    }

    /// A time that this share of the durations does not exceed. It is 0 if there are none.
    pub fn percentile_us(&self, share: f64) -> u64 {
        let (rank, mut passed) = ((self.count() as f64 * share).ceil() as u64, 0);
        let bucket = self.buckets().find(|(_, count)| {
            passed += count;
            *count > 0 && passed >= rank
        });
        bucket.map_or(0, |(bound, _)| bound.unwrap_or(u64::MAX).min(self.max_us))
    }

    /// What has been added since `earlier`. The longest duration is still that of all.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            counts: std::array::from_fn(|at| self.counts[at] - earlier.counts[at]),
            total_us: self.total_us - earlier.total_us,
            max_us: self.max_us,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_upper_bounds_within_a_half() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.percentile_us(0.5), 0);
        (1..=1000).for_each(|us| latencies.record(Duration::from_micros(us)));
        let earlier = latencies;
        assert_eq!(
            [0.5, 0.99].map(|it| latencies.percentile_us(it)),
            [512, 1000]
        );
        latencies.record(Duration::from_secs(9));
        assert_eq!(latencies.since(&earlier).percentile_us(0.5), 9_000_000);
    }
}
