//! Takes the keys of an object one by one, so that those left over can be refused.

use std::ops::RangeInclusive;
use std::time::Duration;

use warren_client::{field_table, short};
use warren_core::invalid;
use warren_routing::{Table, Value};

use super::{Address, Result};

/// Ten years, the longest time that a queue or a message can be given.
pub const DURATION_MS_MAX: i64 = 315_360_000_000;

pub struct Fields(Table);

impl Fields {
    pub fn of(value: &Value) -> Result<Self> {
        let table = value.as_table().cloned();
        table
            .map(Self)
            .ok_or_else(|| invalid("the value should be an object"))
    }

    pub fn overlay(&mut self, overrides: &Table) {
        for (key, value) in overrides.iter() {
            self.0.insert(key, value.clone());
        }
    }

    /// Reads `old` as `new`, which wins if both are given.
    pub fn rename(&mut self, old: &str, new: &str) {
        if let (Some(value), None) = (self.0.remove(old), self.0.get(new)) {
            self.0.insert(new, value);
        }
    }

    pub fn take<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.0.remove(key).filter(|value| *value != Value::Void);
        let wrong = || invalid(format_args!("{key} should be {expected}"));
        value.map(|it| read(&it).ok_or_else(wrong)).transpose()
    }

    pub fn name(&mut self, key: &str) -> Result<Option<String>> {
        self.take(key, "a string of at most 255 bytes, without NUL", |value| {
            let text = value.as_str().filter(|text| !text.contains('\0'))?;
            short(text).is_ok().then(|| text.to_owned())
        })
    }

    /// A name for which the empty one means none.
    pub fn filled_name(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.name(key)?.filter(|name| !name.is_empty()))
    }

    pub fn flag(&mut self, key: &str) -> Result<bool> {
        Ok(self.take(key, "true or false", Value::as_bool)? == Some(true))
    }

    pub fn integer(&mut self, key: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.take(key, &expected, |value| {
            value.as_int().filter(|number| range.contains(number))
        })
    }

    pub fn seconds(&mut self, key: &str) -> Result<Option<Duration>> {
        self.take(key, "a number of seconds, up to ten years", |value| {
            let seconds = value.as_float().or(value.as_int().map(|it| it as f64))?;
            let duration = Duration::try_from_secs_f64(seconds).ok()?;
            (duration.as_millis() <= DURATION_MS_MAX as u128).then_some(duration)
        })
    }

    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names = Vec::from_iter(choices.iter().map(|choice| choice.0)).join(", ");
        self.take(key, &format!("one of {names}"), |value| {
            let chosen = choices.iter().find(|it| Some(it.0) == value.as_str());
            chosen.map(|choice| choice.1)
        })
    }

    pub fn table(&mut self, key: &str) -> Result<Table> {
        let table = self.take(key, "an object that AMQP can carry", |value| match value {
            // Erlang writes an empty object so.
            Value::Array(items) if items.is_empty() => Some(Table::new()),
            _ => value
                .as_table()
                .filter(|it| field_table(it).is_ok())
                .cloned(),
        });
        Ok(table?.unwrap_or_default())
    }

    /// One URI or a list of them. The list is empty only if the key is missing.
    pub fn addresses(&mut self, key: &str) -> Result<Vec<Address>> {
        let texts = self.take(key, "a URI or a list of URIs", |value| {
            let items = value.as_array().unwrap_or(std::slice::from_ref(value));
            let texts = items.iter().map(|item| item.as_str().map(str::to_owned));
            texts
                .collect::<Option<Vec<_>>>()
                .filter(|it| !it.is_empty())
        });
        let parsed = texts?.into_iter().flatten().map(|text| {
            Address::parse(&text)
                .map_err(|cause| invalid(format_args!("{key} is not a valid URI: {cause}")))
        });
        parsed.collect()
    }

    /// The keys that have not been taken.
    pub fn rest(&self) -> &Table {
        &self.0
    }

    pub fn finish(self) -> Result<()> {
        let keys = self.0.iter().map(|(key, _)| String::from_utf8_lossy(key));
        match &Vec::from_iter(keys)[..] {
            [] => Ok(()),
            keys => Err(invalid(format_args!("Unrecognised terms {keys:?}"))),
        }
    }
}

pub fn required(key: &str, addresses: Vec<Address>) -> Result<Vec<Address>> {
    if addresses.is_empty() {
        return Err(invalid(format_args!("Key \"{key}\" not found")));
    }
    Ok(addresses)
}
