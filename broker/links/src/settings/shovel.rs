//! The `shovel` parameter.

use std::time::Duration;

use warren_core::{PropertyEdit, invalid};
use warren_routing::{Table, Value};

use super::fields::{Fields, required};
use super::{Address, Pace, Result};
use crate::relay::AckMode;

/// The names that keys had before RabbitMQ 3.7, and those that they have now.
const OLD_KEYS: [(&str, &str); 5] = [
    ("prefetch-count", "src-prefetch-count"),
    ("delete-after", "src-delete-after"),
    ("add-forward-headers", "dest-add-forward-headers"),
    ("add-timestamp-header", "dest-add-timestamp-header"),
    ("publish-properties", "dest-publish-properties"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeleteAfter {
    #[default]
    Never,
    QueueLength,
    Count(u64),
}

/// What a shovel reads from or writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terminal {
    pub queue: Option<String>,
    pub queue_arguments: Table,
    pub is_predeclared: bool,
    pub exchange: Option<String>,
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shovel {
    pub sources: Vec<Address>,
    pub destinations: Vec<Address>,
    pub from: Terminal,
    pub to: Terminal,
    pub pace: Pace,
    pub consumer_tag: Option<String>,
    pub consumer_arguments: Table,
    pub delete_after: DeleteAfter,
    pub lifetime: Option<Duration>,
    pub edit: PropertyEdit,
    pub adds_forward_headers: bool,
    pub adds_timestamp: bool,
}

impl Shovel {
    pub fn parse(value: &Value) -> Result<Self> {
        let mut fields = Fields::of(value)?;
        for (old, new) in OLD_KEYS {
            fields.rename(old, new);
        }
        let shovel = Self {
            sources: addresses(&mut fields, "src")?,
            destinations: addresses(&mut fields, "dest")?,
            from: Terminal::take(&mut fields, "src")?,
            to: Terminal::take(&mut fields, "dest")?,
            pace: Pace::take(&mut fields, "src-prefetch-count")?,
            consumer_tag: fields.filled_name("src-consumer-name")?,
            consumer_arguments: fields.table("src-consumer-args")?,
            delete_after: DeleteAfter::take(&mut fields)?,
            lifetime: fields.seconds("src-delete-after-duration")?,
            edit: property_edit(&fields.table("dest-publish-properties")?)?,
            adds_forward_headers: fields.flag("dest-add-forward-headers")?,
            adds_timestamp: fields.flag("dest-add-timestamp-header")?,
        };
        fields.finish()?;
        if shovel.from.queue.is_none() && shovel.from.exchange.is_none() {
            return Err(invalid("Must specify 'src-exchange' or 'src-queue'"));
        }
        if shovel.to.queue.is_none() && !shovel.to.queue_arguments.is_empty() {
            return Err(invalid("'dest-queue-args' needs 'dest-queue'"));
        }
        if let (AckMode::NoAck, DeleteAfter::Count(_)) = (shovel.pace.ack_mode, shovel.delete_after)
        {
            return Err(invalid(
                "Cannot specify 'no-ack' and numerical 'delete-after'",
            ));
        }
        Ok(shovel)
    }
}

impl Terminal {
    fn take(fields: &mut Fields, side: &str) -> Result<Self> {
        let terminal = Self {
            queue: fields.filled_name(&format!("{side}-queue"))?,
            queue_arguments: fields.table(&format!("{side}-queue-args"))?,
            is_predeclared: fields.flag(&format!("{side}-predeclared"))?,
            exchange: fields.name(&format!("{side}-exchange"))?,
            key: fields.name(&format!("{side}-exchange-key"))?,
        };
        for (name, value) in [
            ("exchange", &terminal.exchange),
            ("exchange-key", &terminal.key),
        ] {
            if terminal.queue.is_some() && value.as_ref().is_some_and(|it| !it.is_empty()) {
                return Err(invalid(format_args!(
                    "Cannot specify '{side}-{name}' and '{side}-queue'"
                )));
            }
        }
        Ok(terminal)
    }
}

impl DeleteAfter {
    fn take(fields: &mut Fields) -> Result<Self> {
        let expected = "a whole number of 0 or more, \"never\" or \"queue-length\"";
        let given = fields.take("src-delete-after", expected, |value| match value.as_str() {
            Some("never") => Some(Self::Never),
            Some("queue-length") => Some(Self::QueueLength),
            _ => value.as_int()?.try_into().ok().map(Self::Count),
        });
        Ok(given?.unwrap_or_default())
    }
}

fn addresses(fields: &mut Fields, side: &str) -> Result<Vec<Address>> {
    let protocols = [("amqp091", false), ("local", true)];
    let is_local = fields.choice(&format!("{side}-protocol"), &protocols)? == Some(true);
    let key = format!("{side}-uri");
    let mut addresses = required(&key, fields.addresses(&key)?)?;
    if is_local {
        addresses.iter_mut().for_each(Address::make_local);
    }
    Ok(addresses)
}

fn property_edit(properties: &Table) -> Result<PropertyEdit> {
    if properties.get("headers").is_some() {
        return Err(invalid("dest-publish-properties cannot set headers"));
    }
    PropertyEdit::setting(properties)
        .map_err(|cause| invalid(format_args!("dest-publish-properties: {cause}")))
}
