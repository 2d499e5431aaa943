//! The `x-death` header and its companions: a dead-lettered message's history.

use bytes::BufMut;
use warren_routing::{Table, TableRef, Value, ValueRef};

use super::settings::DeadLetterSettings;
use crate::message::{Envelope, Properties, Property};

const HISTORY: &str = "x-death";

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
        let others = properties
            .headers()
            .iter()
            .filter(|(name, _)| *name != HISTORY.as_bytes());
        let mut headers: Table = others
            .map(|(name, value)| (name, value.to_value()))
            .collect();
        let occasions: &[_] = if envelope.is_dead_lettered() {
            &["last"]
        } else {
            &["first", "last"]
        };
        for occasion in occasions {
            headers.insert(format!("x-{occasion}-death-exchange"), envelope.exchange());
            headers.insert(format!("x-{occasion}-death-queue"), self.queue);
            headers.insert(format!("x-{occasion}-death-reason"), self.reason.name());
        }
        let mut fields = Vec::new();
        headers.encode_fields(&mut fields);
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
        properties.write_changed(&mut letter, &changes);
        letter
    }

    /// Appends the history as a table field. Older entries are copied as bytes, because along a
    /// chain of queues, decoding them all at each hop would be most of the work.
    fn write_history(
        &self,
        fields: &mut Vec<u8>,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
    ) {
        let (same, older): (Vec<_>, Vec<_>) = history(envelope, properties).partition(|&entry| {
            text(entry, "queue") == self.queue.as_bytes()
                && text(entry, "reason") == self.reason.name().as_bytes()
        });
        let mut newest = match same.first() {
            Some(entry) => entry.to_table(),
            None => self.new_entry(envelope, properties),
        };
        let count = newest.get("count").and_then(Value::as_int).unwrap_or(0);
        newest.insert("count", count + 1);

        let mut entries = Vec::new();
        Value::Table(newest).encode(&mut entries);
        for entry in older {
            put_nested(&mut entries, b'F', entry.as_bytes());
        }
        fields.put_u8(HISTORY.len() as u8);
        fields.put_slice(HISTORY.as_bytes());
        put_nested(fields, b'A', &entries);
    }

    fn new_entry(&self, envelope: &Envelope<'_>, properties: &Properties<'_>) -> Table {
        let keys = std::iter::once(envelope.routing_key()).chain(envelope.extra_keys().visible());
        let mut entry = Table::from_iter([
            ("count", Value::I64(0)),
            ("reason", self.reason.name().into()),
            ("queue", self.queue.into()),
            ("time", Value::Timestamp(self.wall_ms / 1000)),
            ("exchange", envelope.exchange().into()),
            (
                "routing-keys",
                Value::Array(keys.map(Value::from).collect()),
            ),
        ]);
        if let Some(expiration) = properties.get(Property::Expiration) {
            entry.insert("original-expiration", expiration);
        }
        entry
    }
}

fn put_nested(out: &mut Vec<u8>, tag: u8, contents: &[u8]) {
    out.put_u8(tag);
    out.put_u32(contents.len() as u32);
    out.put_slice(contents);
}
