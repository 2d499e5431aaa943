//! The figures, as lines of text and as JSON.

use std::io::{self, Write};
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, json};

use crate::flags::{Flags, MessageFlag};
use crate::pace::Clock;
use crate::tally::{Count, Tally};

const QUANTILES: [(&str, f64); 7] = [
    ("min", 0.0),
    ("p50", 0.5),
    ("p75", 0.75),
    ("p95", 0.95),
    ("p99", 0.99),
    ("p999", 0.999),
    ("max", 1.0),
];
/// The ones that fit on a live line.
const LIVE_QUANTILES: [&str; 3] = ["p50", "p95", "p99"];

pub struct Report<'a> {
    flags: &'a Flags,
    clock: Clock,
    /// What the flags make possible.
    counts: Vec<Count>,
    pub total: Tally,
    /// How much of the run the total covers.
    covered: Duration,
}

impl<'a> Report<'a> {
    pub fn new(flags: &'a Flags, clock: Clock) -> Self {
        let produces = flags.producers > 0;
        let applies = |count: &Count| match count {
            Count::Sent => produces,
            Count::Confirmed => produces && (flags.confirm >= 0 || flags.ptxsize > 0),
            Count::Nacked => produces && flags.confirm >= 0,
            Count::Returned => produces && flags.flag.contains(&MessageFlag::Mandatory),
            Count::Received => flags.consumers > 0,
            Count::Replied => produces && flags.rpc.is_some(),
            Count::Churned => flags.churning.churn.is_some(),
        };
        let counts = Count::ALL.into_iter().filter(applies).collect();
        Self {
            flags,
            clock,
            counts,
            total: Tally::default(),
            covered: Duration::ZERO,
        }
    }

    /// Prints the figures since the last line, and adds them to the total.
    pub fn line(&mut self, tally: &Tally) -> io::Result<()> {
        let elapsed = self.clock.origin.elapsed();
        let seconds = (elapsed - std::mem::replace(&mut self.covered, elapsed)).as_secs_f64();
        self.total.extend(tally);
        let mut line = format!("{} {:.1} s", self.flags.id, elapsed.as_secs_f64());
        for &count in &self.counts {
            line += &format!(
                ", {} {:.0}/s",
                name(count),
                tally.messages(count) as f64 / seconds
            );
            let live = quantiles(tally.latencies_us(count))
                .filter(|(label, _)| LIVE_QUANTILES.contains(label));
            let live: Vec<_> = live
                .map(|(label, latency_us)| format!("{label} {latency_us}"))
                .collect();
            if !live.is_empty() {
                line += &format!(" ({} µs)", live.join(", "));
            }
        }
        if self.flags.json {
            writeln!(io::stderr(), "{line}")
        } else {
            writeln!(io::stdout(), "{line}")
        }
    }

    /// Prints the total, for a run that lasted `elapsed`.
    pub fn summary(&self, elapsed: Duration) -> io::Result<()> {
        let seconds = elapsed.as_secs_f64();
        let first_delivery_ms = self
            .total
            .receiving_ns
            .map(|(first_ns, _)| (first_ns - self.clock.origin_ns) as f64 / 1e6);
        let rows = self.counts.iter().map(|&count| {
            let messages = self.total.messages(count);
            (
                name(count),
                messages,
                (messages as f64 / seconds).round() as u64,
                quantiles(self.total.latencies_us(count)),
            )
        });
        let mut out = io::stdout().lock();
        if self.flags.json {
            let mut summary = json!({"id": self.flags.id, "seconds": seconds, "first_delivery_ms": first_delivery_ms});
            for (name, messages, per_second, latencies) in rows {
                summary[name] = json!({"messages": messages, "per_s": per_second});
                let latencies: Map<_, _> = latencies
                    .map(|(label, latency_us)| (label.into(), latency_us.into()))
                    .collect();
                if !latencies.is_empty() {
                    summary[name]["latency_us"] = latencies.into();
                }
            }
            return writeln!(out, "{summary}");
        }
        write!(out, "\n{}: {seconds:.3} s", self.flags.id)?;
        if let Some(milliseconds) = first_delivery_ms {
            write!(out, ", first delivery after {milliseconds:.1} ms")?;
        }
        write!(out, "\n{:9} {:>12} {:>10}", "", "messages", "per second")?;
        for (label, _) in QUANTILES {
            write!(out, " {:>9}", format!("{label} µs"))?;
        }
        for (name, messages, per_second, latencies) in rows {
            write!(out, "\n{name:9} {messages:>12} {per_second:>10}")?;
            for (_, latency_us) in latencies {
                write!(out, " {latency_us:>9}")?;
            }
        }
        writeln!(out)
    }
}

fn name(count: Count) -> &'static str {
    match count {
        Count::Sent => "sent",
        Count::Confirmed => "confirmed",
        Count::Nacked => "nacked",
        Count::Returned => "returned",
        Count::Received => "received",
        Count::Replied => "replied",
        Count::Churned => "churned",
    }
}

/// There are none of an empty histogram.
fn quantiles(latencies_us: &Histogram<u64>) -> impl Iterator<Item = (&'static str, u64)> {
    let known = QUANTILES.into_iter().filter(|_| !latencies_us.is_empty());
    known.map(|(label, quantile)| (label, latencies_us.value_at_quantile(quantile)))
}
