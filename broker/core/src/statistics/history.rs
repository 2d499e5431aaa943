//! The past values of one object's figures.
//!
//! A sample is kept only when the figures have changed, and stands until the next one. So an object
//! at rest needs no attention, and one that never changed takes no memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// The time between two samples.
pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(SAMPLE_SECONDS as u64);
const SAMPLE_SECONDS: u32 = 5;

/// Up to each age, samples are this far apart. Both are in seconds.
pub(super) type Retention = [(u32, u32)];
pub(super) const OBJECT_RETENTION: &Retention = &[(60, 5), (3600, 60)];
pub(super) const NODE_RETENTION: &Retention = &[(600, 5), (3600, 60), (86_400, 1800)];
/// Enough for a rate, also while the next round of samples is under way.
pub(super) const RATE_RETENTION: &Retention = &[(2 * SAMPLE_SECONDS, SAMPLE_SECONDS)];

/// When samples were taken, in whole seconds on the broker's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rounds {
    pub first: u32,
    pub previous: u32,
    pub latest: u32,
    pub latest_wall_ms: u64,
}

/// The time of the round of samples that is due at `now`.
pub(super) fn round_at(now: Duration) -> u32 {
    now.as_secs() as u32 / SAMPLE_SECONDS * SAMPLE_SECONDS
}

/// Counts the objects that keep a history, so that their number can be bounded.
#[derive(Default)]
pub(super) struct Permits(Arc<()>);

impl Permits {
    fn take(&self, count_max: usize) -> Option<Arc<()>> {
        (Arc::strong_count(&self.0) <= count_max).then(|| Arc::clone(&self.0))
    }
}

#[derive(Default)]
struct Record<T> {
    figures: T,
    /// Oldest first. With none, `figures` have always held.
    samples: VecDeque<(u32, T)>,
    /// Without one, only what a rate needs is kept.
    permit: Option<Arc<()>>,
}

/// An object's figures as last accounted for, and their history.
#[derive(Default)]
pub(crate) struct Tally<T>(Option<Box<Record<T>>>);

impl<T: Copy + Default + PartialEq> Tally<T> {
    pub(super) fn figures(&self) -> T {
        self.0.as_ref().map(|it| it.figures).unwrap_or_default()
    }

    /// Sets figures that count as having always held.
    pub(super) fn begin_with(&mut self, figures: T) {
        if figures != self.figures() {
            self.0.get_or_insert_default().figures = figures;
        }
    }

    /// Sets the figures, and returns those from before.
    pub(super) fn update(&mut self, figures: T) -> T {
        let before = self.figures();
        if figures != before {
            let record = self.0.get_or_insert_default();
            if record.samples.is_empty() {
                record.samples.reserve_exact(2);
                record.samples.push_back((0, before));
            }
            record.figures = figures;
        }
        before
    }

    /// Keeps a history from now on, unless `count_max` objects do already.
    pub(super) fn ask_for_history(&mut self, permits: &Permits, count_max: usize) {
        if let Some(record) = &mut self.0
            && record.permit.is_none()
        {
            record.permit = permits.take(count_max);
        }
    }

    /// Takes a sample if the figures have changed since the last one, and says whether they have.
    pub(super) fn sample(&mut self, now: u32, retention: &Retention) -> bool {
        let Some(record) = &mut self.0 else {
            return false;
        };
        let has_changed = (record.samples.back()).is_some_and(|last| last.1 != record.figures);
        if has_changed {
            record.samples.push_back((now, record.figures));
            let retention = record.permit.as_ref().map_or(RATE_RETENTION, |_| retention);
            thin(&mut record.samples, now, retention);
        } else if record.permit.is_none() {
            record.samples = VecDeque::new();
        }
        has_changed
    }

    fn at(&self, time: u32) -> T {
        let sampled = self.0.as_ref().and_then(|record| {
            let later = record.samples.partition_point(|sample| sample.0 <= time);
            record.samples.get(later.saturating_sub(1))
        });
        sampled.map_or_else(|| self.figures(), |sample| sample.1)
    }
}

/// Keeps the samples that still stand at some time that `retention` asks for.
fn thin<T>(samples: &mut VecDeque<(u32, T)>, now: u32, retention: &Retention) {
    let mut at = 0;
    while let Some(&(ends, _)) = samples.get(at + 1) {
        let tier = retention.iter().find(|(age, _)| now - ends < *age);
        if tier.is_some_and(|&(_, spacing)| samples[at].0.next_multiple_of(spacing) < ends) {
            at += 1;
        } else {
            samples.remove(at);
        }
    }
}

/// The figures of an object now, and in the past.
pub struct Trend<'a, T> {
    /// The figures now.
    pub current: T,
    /// The history is the sum of these.
    pub(super) tallies: Vec<&'a Tally<T>>,
    pub(super) rounds: Rounds,
}

impl<T: Copy + Default + PartialEq> Trend<'_, T> {
    /// How fast one figure changed between the last two samples, per second.
    pub fn rate(&self, figure: fn(&T) -> u64) -> f64 {
        let (from, to) = (self.rounds.previous, self.rounds.latest);
        let change = self.at(to, figure) as f64 - self.at(from, figure) as f64;
        change / f64::from((to - from).max(1))
    }

    /// One figure's values, newest first, each after its time in milliseconds since the Unix epoch.
    /// They go back `age_seconds`, or to the start of the broker.
    pub fn samples(
        &self,
        figure: fn(&T) -> u64,
        age_seconds: u32,
        step_seconds: u32,
    ) -> Vec<(u64, u64)> {
        let rounds = self.rounds;
        let ages = 0..=age_seconds.min(rounds.latest - rounds.first);
        let sample = |age: u32| {
            let wall_ms = rounds.latest_wall_ms.saturating_sub(u64::from(age) * 1000);
            (wall_ms, self.at(rounds.latest - age, figure))
        };
        let step = step_seconds.max(1) as usize;
        ages.step_by(step).map(sample).collect()
    }

    fn at(&self, time: u32, figure: fn(&T) -> u64) -> u64 {
        self.tallies.iter().map(|it| figure(&it.at(time))).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting_for(seconds: u32, permits_max: usize) -> Tally<u64> {
        let (mut tally, permits) = (Tally::default(), Permits::default());
        for now in (5..=seconds).step_by(5) {
            tally.update(u64::from(now) * 3);
            tally.ask_for_history(&permits, permits_max);
            tally.sample(now, OBJECT_RETENTION);
        }
        tally
    }

    fn trend(tally: &Tally<u64>, latest: u32) -> Trend<'_, u64> {
        let rounds = Rounds {
            first: 0,
            previous: latest - 5,
            latest,
            latest_wall_ms: u64::from(latest) * 1000,
        };
        Trend {
            current: tally.figures(),
            tallies: vec![tally],
            rounds,
        }
    }

    fn sample_count(tally: &Tally<u64>) -> usize {
        tally.0.as_ref().unwrap().samples.len()
    }

    #[test]
    fn history_is_exact_at_the_retained_times_and_bounded() {
        let tally = counting_for(7200, 1);
        assert!(sample_count(&tally) <= 75);
        for &(age, step) in OBJECT_RETENTION {
            let samples = trend(&tally, 7200).samples(|count| *count, age, step);
            assert_eq!(samples.len() as u32, age / step + 1);
            assert!(samples.iter().all(|(ms, count)| *count == ms / 1000 * 3));
        }
    }

    #[test]
    fn an_object_without_history_still_has_a_rate_and_frees_it_at_rest() {
        let mut tally = counting_for(600, 0);
        assert!(sample_count(&tally) <= 3);
        assert_eq!(trend(&tally, 600).rate(|count| *count), 3.0);
        assert!(!tally.sample(605, OBJECT_RETENTION));
        assert_eq!(sample_count(&tally), 0);
        assert_eq!(trend(&tally, 605).rate(|count| *count), 0.0);
    }
}
