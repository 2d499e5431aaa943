//! Counts with their rates and history, under RabbitMQ's names.

use warren_core::{Flow, Traffic, Trend};

use crate::call::Query;
use crate::error::{ApiError, Outcome};
use crate::fields::{Fields, fields};

const SAMPLES_MAX: u32 = 2000;

/// How much history was asked for.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    age_seconds: u32,
    step_seconds: u32,
}

impl Span {
    /// Reads `KIND_age` and `KIND_incr`.
    pub fn of(query: &Query, kind: &str) -> Outcome<Option<Self>> {
        let age = query.number(&format!("{kind}_age"))?;
        let step = query.number(&format!("{kind}_incr"))?;
        match (age, step) {
            (None, None) => Ok(None),
            (Some(age_seconds), Some(step_seconds @ 1..))
                if age_seconds / step_seconds <= SAMPLES_MAX =>
            {
                Ok(Some(Self {
                    age_seconds,
                    step_seconds,
                }))
            }
            _ => Err(ApiError::bad_request(format!(
                "{kind}_age and {kind}_incr go together, and may ask for {SAMPLES_MAX} samples"
            ))),
        }
    }
}

/// A count's name, the name of its details, and how to read it.
pub(crate) type Figure<T> = (&'static str, &'static str, fn(&T) -> u64);

/// Makes a list of [`Figure`] from `"name": value` pairs.
macro_rules! figures {
    (|$it:ident| { $($name:literal: $value:expr),* $(,)? }) => {
        &[$(($name, concat!($name, "_details"), |$it| $value)),*]
    };
}
pub(crate) use figures;

pub(crate) const LENGTHS: &[Figure<Traffic>] = figures!(|it| {
    "messages": it.backlog.total(),
    "messages_ready": it.backlog.ready,
    "messages_unacknowledged": it.backlog.unacknowledged,
    "messages_parked": it.backlog.parked,
});

/// Figures that have a [`Flow`] among them.
pub(crate) trait Flowing: Copy + Default + PartialEq + 'static {
    const DELIVERED: &[Figure<Self>] = figures!(|it| {
        "publish": it.flow().published,
        "deliver": it.flow().deliveries.consumed,
        "deliver_no_ack": it.flow().deliveries.consumed_no_ack,
        "get": it.flow().deliveries.fetched,
        "get_no_ack": it.flow().deliveries.fetched_no_ack,
        "get_empty": it.flow().deliveries.fetched_nothing,
        "deliver_get": it.flow().deliveries.total(),
        "redeliver": it.flow().deliveries.repeated,
        "ack": it.flow().acknowledged,
    });
    /// What publishers have, and queues do not.
    const ANSWERED: &[Figure<Self>] = figures!(|it| {
        "confirm": it.flow().confirmed,
        "return_unroutable": it.flow().returned,
        "drop_unroutable": it.flow().dropped,
    });

    fn flow(&self) -> &Flow;
}

impl Flowing for Flow {
    fn flow(&self) -> &Flow {
        self
    }
}

impl Flowing for Traffic {
    fn flow(&self) -> &Flow {
        &self.flow
    }
}

impl Fields<'_> {
    /// Puts counts and their details. `trend` is called only if one of them is wanted.
    #[inline]
    pub fn counts<'t, T: Copy + Default + PartialEq + 't>(
        &mut self,
        trend: impl FnOnce() -> &'t Trend<'t, T>,
        figures: &[Figure<T>],
        span: Option<Span>,
    ) {
        if (figures.iter()).any(|(name, details, _)| self.wants(name) || self.wants(details)) {
            self.put_counts(trend(), figures, span);
        }
    }

    pub fn put_counts<T: Copy + Default + PartialEq>(
        &mut self,
        trend: &Trend<'_, T>,
        figures: &[Figure<T>],
        span: Option<Span>,
    ) {
        for &(name, _, read) in figures {
            self.put(name, || read(&trend.current));
        }
        self.put_details(trend, figures, span);
    }

    pub fn put_details<T: Copy + Default + PartialEq>(
        &mut self,
        trend: &Trend<'_, T>,
        figures: &[Figure<T>],
        span: Option<Span>,
    ) {
        for &(_, details, read) in figures {
            self.nest(details, |out| {
                out.put("rate", || trend.rate(read));
                if let Some(span) = span {
                    out.history(&trend.samples(read, span.age_seconds, span.step_seconds));
                }
            });
        }
    }

    /// The `message_stats` of a channel, a vhost or the node.
    pub fn message_stats<T: Flowing>(&mut self, trend: &Trend<'_, T>, span: Option<Span>) {
        self.nest("message_stats", |out| {
            out.put_counts(trend, T::DELIVERED, span);
            out.put_counts(trend, T::ANSWERED, span);
        });
    }

    fn history(&mut self, samples: &[(u64, u64)]) {
        let (Some(newest), Some(oldest)) = (samples.first(), samples.last()) else {
            return;
        };
        let seconds = (newest.0 - oldest.0).max(1) as f64 / 1000.0;
        let describe = |&(timestamp, sample): &_, out: &mut Fields<'_>| {
            fields!(out, {"sample": sample, "timestamp": timestamp});
            Some(())
        };
        self.list("samples", || samples, describe);
        fields!(self, {
            "avg": samples.iter().map(|it| it.1 as f64).sum::<f64>() / samples.len() as f64,
            "avg_rate": (newest.1 as f64 - oldest.1 as f64) / seconds,
        });
    }
}
