//! The `x-death` header and its companions: a dead-lettered message's history.

use bytes::BufMut;
use warren_routing::{Table, TableRef, Value, ValueRef};

use super::settings::DeadLetterSettings;
use crate::message::{Envelope, Properties, Property};

const HISTORY: &str = "x-death";
const COUNT: &str = "count";
const FIRST_DEATH: [&str; 3] = [
    "x-first-death-exchange",
    "x-first-death-queue",
    "x-first-death-reason",
];
const LAST_DEATH: [&str; 3] = [
    "x-last-death-exchange",
    "x-last-death-queue",
    "x-last-death-reason",
];
/// Room for all of those, unless the names are long.
const ADDED_BYTES_USUAL: usize = 768;

/// Why a message left its queue without being acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

pub(super) struct Death<'a> {
    pub queue: &'a str,
    pub reason: Reason,
    pub wall_ms: u64,
    pub settings: &'a DeadLetterSettings,
}

/// The entries of the history, newest first: one for each queue and reason.
fn history<'a>(
    envelope: &Envelope<'a>,
    properties: &Properties<'a>,
) -> impl Iterator<Item = TableRef<'a>> + use<'a> {
    let header = properties
        .headers()
        .get(HISTORY)
        .filter(|_| envelope.is_dead_lettered());
    header
        .and_then(ValueRef::as_array)
        .into_iter()
        .flatten()
        .filter_map(ValueRef::as_table)
}

fn text<'a>(entry: TableRef<'a>, name: &str) -> &'a [u8] {
    entry
        .get(name)
        .and_then(ValueRef::as_bytes)
        .unwrap_or_default()
}

/// The queues that a message has died in since a client last rejected it. Sending it to one of
/// them again would start a loop that nobody has asked for.
pub(super) fn queues_in_cycle<'a>(
    envelope: &Envelope<'a>,
    properties: &Properties<'a>,
) -> Vec<&'a [u8]> {
    history(envelope, properties)
        .take_while(|&entry| text(entry, "reason") != Reason::Rejected.name().as_bytes())
        .map(|entry| text(entry, "queue"))
        .collect()
}

impl Death<'_> {
    /// The envelope with which the message goes to the dead-letter exchange.
    pub fn record(&self, envelope: &Envelope<'_>, properties: &Properties<'_>) -> Vec<u8> {
        let is_first = !envelope.is_dead_lettered();
        let values = [
            envelope.exchange(),
            self.queue.as_bytes(),
            self.reason.name().as_bytes(),
        ];
        let first = FIRST_DEATH.into_iter().zip(values).filter(|_| is_first);
        let summary = first.chain(LAST_DEATH.into_iter().zip(values));

        let headers = properties.headers();
        let mut fields = Vec::with_capacity(headers.as_bytes().len() + ADDED_BYTES_USUAL);
        for (name, value) in headers.iter() {
            if name != HISTORY.as_bytes()
                && summary.clone().all(|(ours, _)| ours.as_bytes() != name)
            {
                put_name(&mut fields, name);
                value.encode(&mut fields);
            }
        }
        summary.for_each(|(name, value)| put_text(&mut fields, name, value));
        self.write_history(&mut fields, envelope, properties);

        let (routing_key, extra_keys) = match &self.settings.routing_key {
            Some(key) => (key.as_bytes(), Table::new()),
            None => (envelope.routing_key(), envelope.extra_keys().to_table()),
        };
        let address = [self.settings.exchange.as_bytes(), routing_key];
        let mut letter = Envelope::begin_rewritten(address, &extra_keys, true);
        // Without its expiration, or the message would expire again wherever it goes.
        let changes = [
            (Property::Headers, Some(&fields[..])),
            (Property::Expiration, None),
        ];
        letter.reserve(envelope.properties().len() + fields.len());
        properties.write_changed(&mut letter, &changes);
        letter
    }

    /// Appends the history as a table field. Nothing is decoded, because along a chain of queues
    /// that would be most of the work.
    fn write_history(
        &self,
        fields: &mut Vec<u8>,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
    ) {
        let is_same = |&entry: &TableRef<'_>| {
            text(entry, "queue") == self.queue.as_bytes()
                && text(entry, "reason") == self.reason.name().as_bytes()
        };
        put_name(fields, HISTORY.as_bytes());
        put_sized(fields, b'A', |entries| {
            put_sized(entries, b'F', |newest| {
                match history(envelope, properties).find(is_same) {
                    Some(earlier) => write_repeat(newest, earlier),
                    None => self.write_entry(newest, envelope, properties),
                }
            });
            for older in history(envelope, properties).filter(|entry| !is_same(entry)) {
                put_sized(entries, b'F', |out| out.put_slice(older.as_bytes()));
            }
        });
    }

    fn write_entry(&self, out: &mut Vec<u8>, envelope: &Envelope<'_>, properties: &Properties<'_>) {
        put_field(out, COUNT, &Value::I64(1));
        put_text(out, "reason", self.reason.name().as_bytes());
        put_text(out, "queue", self.queue.as_bytes());
        put_field(out, "time", &Value::Timestamp(self.wall_ms / 1000));
        put_text(out, "exchange", envelope.exchange());
        put_name(out, b"routing-keys");
        put_sized(out, b'A', |keys| {
            for key in
                std::iter::once(envelope.routing_key()).chain(envelope.extra_keys().visible())
            {
                put_sized(keys, b'S', |out| out.put_slice(key));
            }
        });
        if let Some(expiration) = properties.get(Property::Expiration) {
            put_text(out, "original-expiration", expiration);
        }
    }
}

/// Writes an earlier entry again, counted once more.
fn write_repeat(out: &mut Vec<u8>, earlier: TableRef<'_>) {
    let count = earlier.get(COUNT).and_then(ValueRef::as_int).unwrap_or(0);
    put_field(out, COUNT, &Value::I64(count + 1));
    for (name, value) in earlier.iter().filter(|(name, _)| *name != COUNT.as_bytes()) {
        put_name(out, name);
        value.encode(out);
    }
}

fn put_name(out: &mut Vec<u8>, name: &[u8]) {
    out.put_u8(name.len() as u8);
    out.put_slice(name);
}

fn put_field(out: &mut Vec<u8>, name: &str, value: &Value) {
    put_name(out, name.as_bytes());
    value.encode(out);
}

fn put_text(out: &mut Vec<u8>, name: &str, text: &[u8]) {
    put_name(out, name.as_bytes());
    put_sized(out, b'S', |out| out.put_slice(text));
}

/// Appends a value of a type that starts with its length.
fn put_sized(out: &mut Vec<u8>, tag: u8, put_contents: impl FnOnce(&mut Vec<u8>)) {
    out.put_u8(tag);
    out.put_u32(0);
    let start = out.len();
    put_contents(out);
    let length = ((out.len() - start) as u32).to_be_bytes();
    out[start - length.len()..start].copy_from_slice(&length);
}
