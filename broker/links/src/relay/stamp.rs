//! What a link changes in a message. All else crosses byte for byte.

use warren_core::PropertyEdit;
use warren_routing::{RECEIVED_FROM, TABLE_DEPTH_CEILING, Table, TableRef, Value, ValueRef};

const SHOVELLED: &str = "x-shovelled";
const SHOVELLED_TIMESTAMP: &str = "x-shovelled-timestamp";
const VISIT_COUNT: &str = "visit-count";

/// The entry that a link puts first in a header's list of where the message has been.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trail {
    /// For `x-shovelled`.
    Shovel(Table),
    /// For `x-received-from`, on a federated exchange.
    Exchange(Table),
    /// The same on a federated queue. A message may pass a queue any number of times, so each
    /// has one entry, with a count.
    Queue(Table),
}

/// All that a link does to the properties of each message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// What it does to those other than the headers.
    pub edit: PropertyEdit,
    /// Whether it sets `x-shovelled-timestamp`.
    pub adds_timestamp: bool,
    /// Where it says that the message has been.
    pub trail: Option<Trail>,
}

/// How a message came.
#[derive(Default)]
pub struct Arrival {
    pub tag: u64,
    pub redelivered: bool,
    pub exchange: Vec<u8>,
    pub key: Vec<u8>,
}

impl Stamp {
    /// Appends the properties to send. Gives `None` if they need a change and cannot be read.
    #[inline]
    pub(super) fn apply(
        &self,
        properties: &[u8],
        arrival: &Arrival,
        now_seconds: i64,
        headers: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        if self.trail.is_some() || self.adds_timestamp {
            let old = PropertyEdit::headers_of(properties)?.as_bytes();
            let old = TableRef::validate(old, TABLE_DEPTH_CEILING).ok()?;
            headers.clear();
            self.write_headers(old, arrival, now_seconds, headers);
            return self.edit.apply(properties, Some(headers), out);
        }
        if self.edit.is_empty() {
            out.extend_from_slice(properties);
            return Some(());
        }
        self.edit.apply(properties, None, out)
    }

    fn write_headers(
        &self,
        old: TableRef<'_>,
        arrival: &Arrival,
        now_seconds: i64,
        out: &mut Vec<u8>,
    ) {
        let trail_name = self.trail.as_ref().map(Trail::header);
        let is_queue = matches!(self.trail, Some(Trail::Queue(_)));
        for (name, value) in old.iter() {
            if trail_name.map(str::as_bytes) == Some(name)
                || (self.adds_timestamp && name == SHOVELLED_TIMESTAMP.as_bytes())
            {
                continue;
            }
            // Left as it is, it would route a copy to each local queue that it names.
            let is_cc = is_queue && name == b"CC";
            put_name(out, if is_cc { b"x-original-cc" } else { name });
            value.encode(out);
        }
        if self.adds_timestamp {
            put_field(out, SHOVELLED_TIMESTAMP, now_seconds.into());
        }
        let Some(trail) = &self.trail else { return };
        let earlier = old.get(trail.header());
        if is_queue && earlier.is_none() {
            put_field(out, "x-original-exchange", arrival.exchange[..].into());
            put_field(out, "x-original-routing-key", arrival.key[..].into());
        }
        put_name(out, trail.header().as_bytes());
        put_nested(out, b'A', |out| trail.write(earlier, arrival, out));
    }
}

impl Trail {
    fn header(&self) -> &'static str {
        match self {
            Self::Shovel(_) => SHOVELLED,
            Self::Exchange(_) | Self::Queue(_) => RECEIVED_FROM,
        }
    }

    fn write(&self, earlier: Option<ValueRef<'_>>, arrival: &Arrival, out: &mut Vec<u8>) {
        let entries = || earlier.and_then(ValueRef::as_array).into_iter().flatten();
        let (Self::Shovel(place) | Self::Exchange(place) | Self::Queue(place)) = self;
        let is_queue = matches!(self, Self::Queue(_));
        let is_here = |entry: &ValueRef<'_>| {
            is_queue
                && place.iter().all(|(name, value)| {
                    let theirs = entry.as_table().and_then(|entry| entry.get(name));
                    theirs.and_then(ValueRef::as_bytes) == value.as_bytes()
                })
        };
        put_nested(out, b'F', |out| {
            place.encode_fields(out);
            if !matches!(self, Self::Shovel(_)) {
                put_field(out, "redelivered", arrival.redelivered.into());
            }
            if is_queue {
                let last = entries().find(is_here).and_then(ValueRef::as_table);
                let visits = last.and_then(|it| it.get(VISIT_COUNT)?.as_int());
                put_field(
                    out,
                    VISIT_COUNT,
                    visits.unwrap_or(0).saturating_add(1).into(),
                );
            }
        });
        for entry in entries().filter(|entry| !is_here(entry)) {
            entry.encode(out);
        }
    }
}

fn put_name(out: &mut Vec<u8>, name: &[u8]) {
    out.push(name.len() as u8);
    out.extend_from_slice(name);
}

fn put_field(out: &mut Vec<u8>, name: &str, value: Value) {
    put_name(out, name.as_bytes());
    value.encode(out);
}

/// Writes a table or an array, whose length is known only afterwards.
fn put_nested(out: &mut Vec<u8>, tag: u8, put_inside: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[tag, 0, 0, 0, 0]);
    let start = out.len();
    put_inside(out);
    let length = ((out.len() - start) as u32).to_be_bytes();
    out[start - length.len()..start].copy_from_slice(&length);
}
