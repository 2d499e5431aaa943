//! One object in a definitions file or an HTTP request, read field by field so that a fault names its field.

use std::str::FromStr;

use serde_json::{Map, Value as Json};
use warren_routing::{Table, Value};

use crate::file;

/// The longest name or key that AMQP can carry.
const NAME_BYTES_MAX: usize = 255;

/// A JSON object. Errors are causes alone: the caller says which entry they are about.
pub struct Entry<'a>(&'a Map<String, Json>);

impl<'a> Entry<'a> {
    /// Exports carry more fields than matter, so an unknown one is let pass unless it looks like
    /// a slip for one of `fields`.
    pub fn new(json: &'a Json, fields: &[&str]) -> Result<Self, String> {
        let object = json.as_object().ok_or("expected an object")?;
        for name in object.keys().filter(|name| !fields.contains(&&name[..])) {
            let absent = fields.iter().filter(|field| !object.contains_key(**field));
            if let Some(field) = file::suggest(name, absent) {
                return Err(format!("unknown field {name:?}; did you mean {field:?}?"));
            }
        }
        Ok(Self(object))
    }

    /// For where a field that is let pass could do harm.
    pub fn strict(json: &'a Json, fields: &[&str]) -> Result<Self, String> {
        let entry = Self::new(json, fields)?;
        match entry.0.keys().find(|name| !fields.contains(&&name[..])) {
            Some(name) => Err(format!(
                "unknown field {name:?}; expected one of {fields:?}"
            )),
            None => Ok(entry),
        }
    }

    /// A null counts as absent.
    pub fn get(&self, field: &str) -> Option<&'a Json> {
        self.0.get(field).filter(|json| !json.is_null())
    }

    /// A string.
    pub fn optional_text(&self, field: &str) -> Result<Option<&'a str>, String> {
        let text = |json: &'a Json| json.as_str().ok_or_else(|| expected(field, "a string"));
        self.get(field).map(text).transpose()
    }

    /// A string that must be there.
    pub fn text(&self, field: &str) -> Result<&'a str, String> {
        self.optional_text(field)?
            .ok_or_else(|| format!("{field:?} is missing"))
    }

    /// The same, short enough for AMQP.
    pub fn name(&self, field: &str) -> Result<String, String> {
        short(self.text(field)?)
    }

    /// A number, which may be written as a string.
    pub fn number<T: FromStr>(&self, field: &str) -> Result<Option<T>, String> {
        let read = |json: &Json| {
            let text = json
                .as_str()
                .map_or_else(|| json.to_string(), str::to_owned);
            // Tools that have only floats write a whole number as 5.0.
            (text.strip_suffix(".0").unwrap_or(&text).parse())
                .map_err(|_| format!("{field:?} cannot be {json}"))
        };
        self.get(field).map(read).transpose()
    }

    /// A boolean, which may be written as a string.
    pub fn optional_flag(&self, field: &str) -> Result<Option<bool>, String> {
        let read = |json: &Json| {
            let written = || json.as_str()?.to_ascii_lowercase().parse().ok();
            (json.as_bool().or_else(written)).ok_or_else(|| expected(field, "true or false"))
        };
        self.get(field).map(read).transpose()
    }

    /// The same, with a default.
    pub fn flag(&self, field: &str, default: bool) -> Result<bool, String> {
        Ok(self.optional_flag(field)?.unwrap_or(default))
    }

    /// A list, which is empty if it is absent.
    pub fn list(&self, field: &str) -> Result<&'a [Json], String> {
        match self.get(field) {
            None => Ok(&[]),
            Some(Json::Array(list)) => Ok(list),
            Some(_) => Err(expected(field, "a list")),
        }
    }

    /// Any value, which must be there.
    pub fn value(&self, field: &str) -> Result<Value, String> {
        let json = self.0.get(field);
        value(json.ok_or_else(|| format!("{field:?} is missing"))?)
    }

    /// Erlang writes an empty object as `[]`.
    pub fn table(&self, field: &str) -> Result<Table, String> {
        match self.get(field) {
            None => Ok(Table::new()),
            Some(Json::Array(list)) if list.is_empty() => Ok(Table::new()),
            Some(Json::Object(object)) => table(object),
            Some(_) => Err(expected(field, "an object")),
        }
    }
}

pub(crate) fn expected(field: &str, wanted: &str) -> String {
    format!("{field:?} must be {wanted}")
}

/// Checks that AMQP can carry a name.
pub fn short(name: &str) -> Result<String, String> {
    if name.len() > NAME_BYTES_MAX {
        return Err(format!("{name:?} is longer than {NAME_BYTES_MAX} bytes"));
    }
    Ok(name.to_owned())
}

fn table(object: &Map<String, Json>) -> Result<Table, String> {
    object
        .iter()
        .map(|(name, json)| Ok((short(name)?, value(json)?)))
        .collect()
}

/// The JSON parser's own limit on nesting bounds this recursion.
pub(crate) fn value(json: &Json) -> Result<Value, String> {
    Ok(match json {
        Json::Null => Value::Void,
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => (number.as_i64().map(Value::from))
            .or(number.as_f64().map(Value::from))
            .ok_or_else(|| format!("{number} is out of range"))?,
        Json::String(text) => Value::from(&text[..]),
        Json::Array(list) => Value::Array(list.iter().map(value).collect::<Result<_, _>>()?),
        Json::Object(object) => Value::Table(table(object)?),
    })
}
