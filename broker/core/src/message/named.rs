//! Message properties by name, for front ends that do not speak AMQP's encoding.

use warren_routing::{Table, TableRef, Value};

use super::Envelope;
use super::properties::{LAYOUTS, Layout, Properties, flag};
use crate::definitions::check_name_length;
use crate::error::{BrokerError, refuse};

/// In the order of the encoding.
const NAMES: [&str; LAYOUTS.len()] = [
    "content_type",
    "content_encoding",
    "headers",
    "delivery_mode",
    "priority",
    "correlation_id",
    "reply_to",
    "expiration",
    "message_id",
    "timestamp",
    "type",
    "user_id",
    "app_id",
    "cluster_id",
];

fn encode(name: &str, layout: Layout, value: &Value) -> Result<Vec<u8>, BrokerError> {
    let number = value.as_int().or_else(|| value.as_str()?.parse().ok());
    let (encoded, expected) = match layout {
        Layout::Fixed(1) => {
            let octet = number.and_then(|number| u8::try_from(number).ok());
            (octet.map(|octet| vec![octet]), "a number from 0 to 255")
        }
        Layout::Fixed(_) => {
            let seconds = number.filter(|seconds| *seconds >= 0);
            (seconds.map(|it| it.to_be_bytes().into()), "a whole number")
        }
        Layout::ShortString => {
            let text = value.as_bytes().filter(|text| text.len() <= u8::MAX.into());
            (text.map(<[u8]>::to_vec), "a string of at most 255 bytes")
        }
        Layout::Table => {
            let fields = value.as_table().map(|table| {
                let mut fields = Vec::new();
                table.encode_fields(&mut fields);
                fields
            });
            (fields, "an object")
        }
    };
    match encoded {
        Some(encoded) => Ok(encoded),
        None => refuse!(Malformed, "the property {name} must be {expected}"),
    }
}

impl Envelope<'_> {
    /// Writes an envelope whose properties are given by their names in the AMQP specification,
    /// with `_` for `-`.
    pub fn compose(
        exchange: &str,
        routing_key: &str,
        properties: &Table,
    ) -> Result<Vec<u8>, BrokerError> {
        check_name_length("exchange name", exchange)?;
        check_name_length("routing key", routing_key)?;
        let is_known = |name: &[u8]| NAMES.iter().any(|known| known.as_bytes() == name);
        if let Some((name, _)) = properties.iter().find(|(name, _)| !is_known(name)) {
            let name = String::from_utf8_lossy(name);
            refuse!(
                Malformed,
                "there is no property {name}; a header goes in headers"
            );
        }
        let (mut flags, mut list) = (0, Vec::new());
        for (index, (name, layout)) in NAMES.into_iter().zip(LAYOUTS).enumerate() {
            // Erlang writes an empty object as `[]`, and clients send back what they got.
            let is_given = |value: &&Value| **value != Value::Void && value.as_array() != Some(&[]);
            if let Some(value) = properties.get(name).filter(is_given) {
                flags |= flag(index);
                layout.write(&mut list, &encode(name, layout, value)?);
            }
        }
        let address = [exchange, routing_key].map(str::as_bytes);
        let start = Envelope::begin_rewritten(address, &Table::new(), false);
        Ok([&start[..], &flags.to_be_bytes(), &list].concat())
    }

    /// The properties that are present, in the form that [`Self::compose`] takes.
    pub fn named_properties(&self) -> Table {
        let properties = Properties::parse(self.properties());
        let present = (0..NAMES.len()).filter_map(|index| {
            let bytes = properties.as_ref()?.at(index)?;
            let value = match LAYOUTS[index] {
                Layout::Fixed(1) => Value::U8(bytes[0]),
                Layout::Fixed(_) => Value::Timestamp(u64::from_be_bytes(*bytes.first_chunk()?)),
                Layout::ShortString => bytes.into(),
                Layout::Table => TableRef::new(bytes).to_table().into(),
            };
            Some((NAMES[index], value))
        });
        present.collect()
    }
}
