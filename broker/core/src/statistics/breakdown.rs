//! Counts for each pair of objects that messages pass between. They cost a lookup for each message,
//! so they are kept only if asked for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Flow, Tally, Trend};
use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::definitions::ExchangeKey;
use crate::queue::QueueKey;

/// Something that messages come from or go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Station {
    /// It publishes to exchanges, and queues deliver to it.
    Channel(ChannelId),
    /// The one that a message was published to, whichever others it passes.
    Exchange(ExchangeKey),
    /// A queue.
    Queue(QueueKey),
}

#[derive(Default)]
struct Leg {
    flow: Flow,
    tally: Tally<Flow>,
}

#[derive(Default)]
pub(crate) struct Breakdown {
    is_kept: bool,
    /// By where they start, and then by where they end.
    legs: FxHashMap<Station, FxHashMap<Station, Leg>>,
    /// Where the legs that end at each station start.
    starts: FxHashMap<Station, FxHashSet<Station>>,
}

impl Breakdown {
    #[inline]
    pub fn count_publish(&mut self, channel: ChannelId, exchange: ExchangeKey, to: &[QueueKey]) {
        if self.is_kept {
            let exchange = Station::Exchange(exchange);
            self.flow(Station::Channel(channel), exchange).published += 1;
            for &queue in to {
                self.flow(exchange, Station::Queue(queue)).published += 1;
            }
        }
    }

    /// Counts a delivery, or what became of one.
    #[inline]
    pub fn count_delivery(&mut self, queue: QueueKey, to: ChannelId, add: impl FnOnce(&mut Flow)) {
        if self.is_kept {
            add(self.flow(Station::Queue(queue), Station::Channel(to)));
        }
    }

    #[cold]
    fn flow(&mut self, start: Station, end: Station) -> &mut Flow {
        let leg = self.legs.entry(start).or_default().entry(end);
        let leg = leg.or_insert_with(|| {
            self.starts.entry(end).or_default().insert(start);
            Leg::default()
        });
        &mut leg.flow
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (Station, Station)> {
        (self.legs.iter()).flat_map(|(&start, ends)| ends.keys().map(move |&end| (start, end)))
    }

    fn forget(&mut self, start: Station, end: Station) {
        if let (Some(ends), Some(starts)) = (self.legs.get_mut(&start), self.starts.get_mut(&end)) {
            ends.remove(&end);
            starts.remove(&start);
            if ends.is_empty() {
                self.legs.remove(&start);
            }
            if starts.is_empty() {
                self.starts.remove(&end);
            }
        }
    }
}

impl Broker {
    /// Counts from now on what passes between each channel, exchange and queue.
    pub fn keep_breakdown(&mut self) {
        self.statistics.breakdown.is_kept = true;
    }

    /// Where messages have gone from a station. Some of those may have ended since.
    pub fn flows_from(&self, start: Station) -> Vec<(Station, Trend<'_, Flow>)> {
        let ends = self.statistics.breakdown.legs.get(&start);
        self.flows(ends.into_iter().flatten().map(|(&end, leg)| (end, leg)))
    }

    /// The same for where they have come from.
    pub fn flows_to(&self, end: Station) -> Vec<(Station, Trend<'_, Flow>)> {
        let Breakdown { legs, starts, .. } = &self.statistics.breakdown;
        let starts = starts.get(&end).into_iter().flatten();
        self.flows(starts.map(|start| (*start, &legs[start][&end])))
    }

    fn flows<'a>(
        &'a self,
        legs: impl Iterator<Item = (Station, &'a Leg)>,
    ) -> Vec<(Station, Trend<'a, Flow>)> {
        let trend =
            |(other, leg): (_, &'a Leg)| (other, self.statistics.trend(leg.flow, &leg.tally));
        let mut flows = Vec::from_iter(legs.map(trend));
        flows.sort_unstable_by_key(|(other, _)| *other);
        flows
    }

    /// Takes a sample of one leg, or forgets it if either end has gone.
    pub(super) fn sample_leg(&mut self, start: Station, end: Station, now: u32) {
        let exists = |station| match station {
            Station::Channel(id) => self.channels.contains_key(id),
            Station::Exchange(key) => self.definitions.exchanges.contains_key(key),
            Station::Queue(key) => self.queues.contains_key(key),
        };
        let breakdown = &mut self.statistics.breakdown;
        if !(exists(start) && exists(end)) {
            breakdown.forget(start, end);
        } else if let Some(leg) = (breakdown.legs.get_mut(&start)).and_then(|it| it.get_mut(&end)) {
            leg.tally.update(leg.flow);
            leg.tally.sample(now, super::history::RATE_RETENTION);
        }
    }
}
