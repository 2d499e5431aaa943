//! One object in a definitions file, read field by field so that a fault names its field.

use serde_json::{Map, Value as Json};
use warren_routing::{Table, Value};

use crate::file;

/// The longest name or key that AMQP can carry.
const NAME_BYTES_MAX: usize = 255;

/// Errors are causes alone: the caller says which entry they are about.
pub(crate) struct Entry<'a>(&'a Map<String, Json>);

impl<'a> Entry<'a> {
    /// Exports carry more fields than matter, so an unknown one is let pass unless it looks like
    /// a slip for one of `fields`.
    pub(crate) fn new(json: &'a Json, fields: &[&str]) -> Result<Self, String> {
        let object = json.as_object().ok_or("expected an object")?;
        for name in object.keys().filter(|name| !fields.contains(&&name[..])) {
            let absent = fields.iter().filter(|field| !object.contains_key(**field));
            if let Some(field) = file::suggest(name, absent) {
                return Err(format!("unknown field {name:?}; did you mean {field:?}?"));
            }
        }
        Ok(Self(object))
    }

    /// A null counts as absent.
    pub(crate) fn get(&self, field: &str) -> Option<&'a Json> {
        self.0.get(field).filter(|json| !json.is_null())
    }

    pub(crate) fn optional_text(&self, field: &str) -> Result<Option<&'a str>, String> {
        let text = |json: &'a Json| json.as_str().ok_or_else(|| expected(field, "a string"));
        self.get(field).map(text).transpose()
    }

    pub(crate) fn text(&self, field: &str) -> Result<&'a str, String> {
        self.optional_text(field)?
            .ok_or_else(|| format!("{field:?} is missing"))
    }

    pub(crate) fn name(&self, field: &str) -> Result<String, String> {
        short(self.text(field)?)
    }

    pub(crate) fn flag(&self, field: &str, default: bool) -> Result<bool, String> {
        let flag = match self.get(field) {
            None => Some(default),
            Some(Json::String(text)) => text.parse().ok(),
            Some(other) => other.as_bool(),
        };
        flag.ok_or_else(|| expected(field, "true or false"))
    }

    pub(crate) fn list(&self, field: &str) -> Result<&'a [Json], String> {
        match self.get(field) {
            None => Ok(&[]),
            Some(Json::Array(list)) => Ok(list),
            Some(_) => Err(expected(field, "a list")),
        }
    }

    pub(crate) fn value(&self, field: &str) -> Result<Value, String> {
        let json = self.0.get(field);
        value(json.ok_or_else(|| format!("{field:?} is missing"))?)
    }

    /// Erlang writes an empty object as `[]`.
    pub(crate) fn table(&self, field: &str) -> Result<Table, String> {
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

pub(crate) fn short(name: &str) -> Result<String, String> {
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
