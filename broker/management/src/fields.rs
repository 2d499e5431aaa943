//! Describing an object as JSON, working out only the fields that were asked for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json};
use warren_routing::{Table, Value};

/// How many dots a column's name may have. No object of ours nests that deep.
const COLUMN_DEPTH_MAX: usize = 16;

/// A choice of fields, and of the fields within them. An empty one chooses everything.
#[derive(Debug, Default)]
pub(crate) struct Columns(Vec<(String, Columns)>);

impl Columns {
    pub const EVERYTHING: &'static Self = &Self(Vec::new());

    /// Reads a list such as `name,message_stats.publish`.
    pub fn parse(list: &str) -> Self {
        let mut columns = Self::default();
        for path in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            columns.add(&Vec::from_iter(path.splitn(COLUMN_DEPTH_MAX, '.')));
        }
        columns
    }

    fn add(&mut self, path: &[&str]) {
        let Some((first, rest)) = path.split_first() else {
            return self.0.clear();
        };
        match self.0.iter_mut().find(|(name, _)| name == first) {
            Some((_, within)) if within.0.is_empty() => {}
            Some((_, within)) => within.add(rest),
            None => {
                let mut within = Self::default();
                within.add(rest);
                self.0.push(((*first).to_owned(), within));
            }
        }
    }

    #[inline]
    fn within(&self, field: &str) -> Option<&Self> {
        if self.0.is_empty() {
            return Some(self);
        }
        self.0.iter().find(|it| it.0 == field).map(|it| &it.1)
    }
}

/// Takes the fields of one object.
pub(crate) struct Fields<'a> {
    columns: &'a Columns,
    /// An object, or when one value is being picked out, that value.
    result: Json,
    is_picking: bool,
}

impl<'a> Fields<'a> {
    /// The chosen fields of what `describe` describes, unless that has gone.
    pub fn object(
        columns: &'a Columns,
        describe: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<Json> {
        let mut fields = Self::new(columns, false);
        describe(&mut fields).map(|()| fields.result)
    }

    /// The value of the one field that is chosen, or null. This builds no object.
    pub fn pick(column: &'a Columns, describe: impl FnOnce(&mut Self) -> Option<()>) -> Json {
        let mut fields = Self::new(column, true);
        describe(&mut fields);
        fields.result
    }

    #[inline]
    pub fn wants(&self, name: &str) -> bool {
        self.columns.within(name).is_some()
    }

    #[inline]
    pub fn put<T: Into<Json>>(&mut self, name: &str, value: impl FnOnce() -> T) {
        let Some(within) = self.columns.within(name) else {
            return;
        };
        match value().into() {
            whole if within.0.is_empty() => self.store(name, whole),
            Json::Object(object) => self.nest(name, |inner| inner.put_all(&object)),
            _ => {}
        }
    }

    #[inline]
    pub fn nest(&mut self, name: &str, describe: impl FnOnce(&mut Self)) {
        if let Some(within) = self.columns.within(name) {
            let mut inner = Self::new(within, self.is_picking);
            describe(&mut inner);
            self.store(name, inner.result);
        }
    }

    pub fn put_all(&mut self, object: &Map<String, Json>) {
        for (name, value) in object {
            self.put(name, || value.clone());
        }
    }

    fn new(columns: &'a Columns, is_picking: bool) -> Self {
        let result = match is_picking {
            true => Json::Null,
            false => Map::new().into(),
        };
        Self {
            columns,
            result,
            is_picking,
        }
    }

    fn store(&mut self, name: &str, value: Json) {
        match self.is_picking {
            true => self.result = value,
            false => self.result[name] = value,
        }
    }
}

/// Puts `"name": value` pairs. A value is worked out only if it is wanted.
macro_rules! fields {
    ($out:expr, { $($name:literal: $value:expr),* $(,)? }) => {{
        $($out.put($name, || $value);)*
    }};
}
pub(crate) use fields;

pub(crate) fn table_json(table: &Table) -> Json {
    let field = |(name, value)| {
        (
            String::from_utf8_lossy(name).into_owned(),
            value_json(value),
        )
    };
    Json::Object(table.iter().map(field).collect())
}

pub(crate) fn value_json(value: &Value) -> Json {
    match value {
        Value::Void => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Timestamp(seconds) => (*seconds).into(),
        Value::Decimal(places, digits) => {
            (f64::from(*digits) / 10_f64.powi((*places).into())).into()
        }
        Value::String(bytes) | Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            // RabbitMQ's words.
            Err(_) => format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)).into(),
        },
        Value::Array(values) => values.iter().map(value_json).collect(),
        Value::Table(table) => table_json(table),
        number => (number.as_int()).map_or_else(|| number.as_float().into(), Json::from),
    }
}
