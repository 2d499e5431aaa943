//! Describing an object as JSON, working out only the fields that were asked for.

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Map, Value as Json};
use warren_routing::{Table, Value};

use crate::error::{ApiError, Outcome, encoded_reply};

/// Each field of each object is looked for among the columns, so they must be few.
const COLUMNS_MAX: usize = 256;
/// How many dots a column's name may have. No object of ours nests that deep.
const COLUMN_DEPTH_MAX: usize = 16;

/// A choice of fields, and of the fields within them. An empty one chooses everything.
#[derive(Debug, Default)]
pub(crate) struct Columns(Vec<(String, Columns)>);

impl Columns {
    pub const EVERYTHING: &'static Self = &Self(Vec::new());

    /// Reads a list such as `name,message_stats.publish`.
    pub fn parse(list: &str) -> Outcome<Self> {
        if list.split(',').count() > COLUMNS_MAX {
            let reason = format!("there may be at most {COLUMNS_MAX} columns");
            return Err(ApiError::bad_request(reason));
        }
        let mut columns = Self::default();
        for path in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            columns.add(&Vec::from_iter(path.splitn(COLUMN_DEPTH_MAX, '.')));
        }
        Ok(columns)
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

    pub fn names(&self, field: &str) -> bool {
        self.0.iter().any(|it| it.0 == field)
    }

    #[inline]
    fn within(&self, field: &str) -> Option<&Self> {
        if self.0.is_empty() {
            return Some(self);
        }
        self.0.iter().find(|it| it.0 == field).map(|it| &it.1)
    }
}

/// Where fields go.
enum Sink<'a> {
    /// The end of JSON text.
    Text(&'a mut Vec<u8>),
    /// The one value that is being picked out.
    Value(&'a mut Json),
}

/// Takes the fields of one object. None may be put twice.
pub(crate) struct Fields<'a> {
    columns: &'a Columns,
    sink: Sink<'a>,
}

/// Ends an object or a list whose members each end in a comma.
pub(crate) fn close(text: &mut Vec<u8>, bracket: u8) {
    text.pop_if(|last| *last == b',');
    text.push(bracket);
}

pub(crate) fn append(text: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(text, &value).expect("memory takes any JSON");
}

impl Fields<'_> {
    /// Appends the chosen fields of an object and then a comma, unless the object has gone.
    pub fn write(
        columns: &Columns,
        text: &mut Vec<u8>,
        describe: impl FnOnce(&mut Fields<'_>) -> Option<()>,
    ) -> bool {
        let length_before = text.len();
        text.push(b'{');
        let sink = Sink::Text(text);
        let exists = describe(&mut Fields { columns, sink }).is_some();
        close(text, b'}');
        text.push(b',');
        text.truncate(if exists { text.len() } else { length_before });
        exists
    }

    /// Answers with the chosen fields of an object.
    pub fn answer(
        columns: &Columns,
        describe: impl FnOnce(&mut Fields<'_>) -> Option<()>,
    ) -> Outcome<Response> {
        let mut text = Vec::new();
        Self::write(columns, &mut text, describe);
        match text.pop() {
            Some(_comma) => Ok(encoded_reply(text)),
            None => Err(ApiError::not_found("Not Found")),
        }
    }

    /// The value of the one field that is chosen, or null.
    pub fn pick(columns: &Columns, describe: impl FnOnce(&mut Fields<'_>) -> Option<()>) -> Json {
        let mut value = Json::Null;
        let sink = Sink::Value(&mut value);
        describe(&mut Fields { columns, sink });
        value
    }

    #[inline]
    pub fn wants(&self, name: &str) -> bool {
        self.columns.within(name).is_some()
    }

    /// Whether a value is being picked out, to sort by.
    #[inline]
    pub fn is_picking(&self) -> bool {
        matches!(self.sink, Sink::Value(_))
    }

    /// Whether the one value that is being picked out has been put, so that the rest can be skipped.
    #[inline]
    pub fn has_picked(&self) -> bool {
        matches!(&self.sink, Sink::Value(picked) if !picked.is_null())
    }

    /// Whether a field was asked for by its name.
    pub fn names(&self, name: &str) -> bool {
        self.columns.names(name)
    }

    #[inline]
    pub fn put<T: Serialize>(&mut self, name: &str, value: impl FnOnce() -> T) {
        if let Some(within) = self.columns.within(name) {
            self.put_chosen(name, within, value());
        }
    }

    fn put_chosen(&mut self, name: &str, within: &Columns, value: impl Serialize) {
        let json = || serde_json::to_value(&value).unwrap_or_default();
        if !within.0.is_empty() {
            if let Json::Object(object) = json() {
                self.nest(name, |inner| inner.put_all(&object));
            }
            return;
        }
        match &mut self.sink {
            Sink::Value(picked) => **picked = json(),
            Sink::Text(text) => {
                begin_field(text, name);
                append(text, &value);
                text.push(b',');
            }
        }
    }

    #[inline]
    pub fn nest(&mut self, name: &str, describe: impl FnOnce(&mut Fields<'_>)) {
        let Some(columns) = self.columns.within(name) else {
            return;
        };
        match &mut self.sink {
            Sink::Value(picked) => {
                let sink = Sink::Value(picked);
                describe(&mut Fields { columns, sink });
            }
            Sink::Text(text) => {
                begin_field(text, name);
                Self::write(columns, text, |out| {
                    describe(out);
                    Some(())
                });
            }
        }
    }

    /// Puts a list of objects. The choice of fields within it holds for each.
    pub fn list<I: IntoIterator>(
        &mut self,
        name: &str,
        items: impl FnOnce() -> I,
        describe: impl Fn(I::Item, &mut Fields<'_>) -> Option<()>,
    ) {
        if let (Some(columns), Sink::Text(text)) = (self.columns.within(name), &mut self.sink) {
            begin_field(text, name);
            text.push(b'[');
            for item in items() {
                Self::write(columns, text, |out| describe(item, out));
            }
            close(text, b']');
            text.push(b',');
        }
    }

    pub fn put_all(&mut self, object: &Map<String, Json>) {
        for (name, value) in object {
            self.put(name, || value);
        }
    }
}

fn begin_field(text: &mut Vec<u8>, name: &str) {
    append(text, name);
    text.push(b':');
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
