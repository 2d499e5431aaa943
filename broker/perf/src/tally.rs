//! Counts and latencies: noted by each connection, and added up once a turn.

use hdrhistogram::Histogram;

const LATENCY_US_MAX: u64 = 24 * 3600 * 1_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

/// What can happen to a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Sent,
    Confirmed,
    Nacked,
    Returned,
    Received,
    Replied,
    /// Not a message, but a round of `--churn`.
    Churned,
}

impl Count {
    pub const ALL: [Self; 7] = [
        Self::Sent,
        Self::Confirmed,
        Self::Nacked,
        Self::Returned,
        Self::Received,
        Self::Replied,
        Self::Churned,
    ];
}

/// Messages to which the same thing happened in one turn, and that were sent in one turn.
struct Run {
    count: Count,
    sent_ns: Option<u64>,
    messages: u64,
}

/// What happened in one turn.
#[derive(Default)]
pub struct Notes(Vec<Run>);

impl Notes {
    #[inline]
    pub fn add(&mut self, count: Count, sent_ns: Option<u64>, messages: u64) {
        match self.0.last_mut() {
            Some(run) if run.count == count && run.sent_ns == sent_ns => run.messages += messages,
            _ => self.0.push(Run {
                count,
                sent_ns,
                messages,
            }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The figures of a stretch of time.
pub struct Tally {
    messages: [u64; Count::ALL.len()],
    latencies_us: [Histogram<u64>; Count::ALL.len()],
    /// When the first and the last message were received.
    pub receiving_ns: Option<(u64, u64)>,
}

impl Default for Tally {
    fn default() -> Self {
        let histogram =
            |_| Histogram::new_with_max(LATENCY_US_MAX, SIGNIFICANT_DIGITS).expect("valid bounds");
        Self {
            messages: Default::default(),
            latencies_us: Count::ALL.map(histogram),
            receiving_ns: None,
        }
    }
}

impl Tally {
    pub fn messages(&self, count: Count) -> u64 {
        self.messages[count as usize]
    }

    pub fn latencies_us(&self, count: Count) -> &Histogram<u64> {
        &self.latencies_us[count as usize]
    }

    /// Empties the notes of a turn that took place at `now_ns`.
    pub fn record(&mut self, notes: &mut Notes, now_ns: u64) {
        for Run {
            count,
            sent_ns,
            messages,
        } in notes.0.drain(..)
        {
            self.messages[count as usize] += messages;
            // Other programs' messages have no stamp, and what is in its place is seldom in range.
            let latency_us = sent_ns
                .and_then(|sent_ns| now_ns.checked_sub(sent_ns))
                .map(|ns| ns / 1000);
            if let Some(latency_us @ ..=LATENCY_US_MAX) = latency_us {
                self.latencies_us[count as usize].saturating_record_n(latency_us, messages);
            }
            if count == Count::Received {
                self.note_receiving((now_ns, now_ns));
            }
        }
    }

    /// Adds the stretch that followed this one.
    pub fn extend(&mut self, later: &Self) {
        for at in 0..Count::ALL.len() {
            self.messages[at] += later.messages[at];
            self.latencies_us[at] += &later.latencies_us[at];
        }
        later
            .receiving_ns
            .inspect(|&span| self.note_receiving(span));
    }

    fn note_receiving(&mut self, (first_ns, last_ns): (u64, u64)) {
        self.receiving_ns.get_or_insert((first_ns, last_ns)).1 = last_ns;
    }
}
