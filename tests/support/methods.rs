//! The methods of AMQP 0-9-1, encoded from one table.

use std::fmt;

use bytes::{Buf, BufMut};
use warren_routing::{Table, Value};

/// Name, class, id and fields: **o**ctet, s**h**ort, **l**ong, **q**uad, **b**it, **s**hort string,
/// long **S**tring and **t**able.
const METHODS: &[(&str, u16, u16, &str)] = &[
    ("connection.start", 10, 10, "ootSS"),
    ("connection.start-ok", 10, 11, "tsSs"),
    ("connection.tune", 10, 30, "hlh"),
    ("connection.tune-ok", 10, 31, "hlh"),
    ("connection.open", 10, 40, "ssb"),
    ("connection.open-ok", 10, 41, "s"),
    ("connection.close", 10, 50, "hshh"),
    ("connection.close-ok", 10, 51, ""),
    ("connection.blocked", 10, 60, "s"),
    ("connection.unblocked", 10, 61, ""),
    ("connection.update-secret", 10, 70, "Ss"),
    ("connection.update-secret-ok", 10, 71, ""),
    ("channel.open", 20, 10, "s"),
    ("channel.open-ok", 20, 11, "S"),
    ("channel.flow", 20, 20, "b"),
    ("channel.flow-ok", 20, 21, "b"),
    ("channel.close", 20, 40, "hshh"),
    ("channel.close-ok", 20, 41, ""),
    ("exchange.declare", 40, 10, "hssbbbbbt"),
    ("exchange.declare-ok", 40, 11, ""),
    ("exchange.delete", 40, 20, "hsbb"),
    ("exchange.delete-ok", 40, 21, ""),
    ("exchange.bind", 40, 30, "hsssbt"),
    ("exchange.bind-ok", 40, 31, ""),
    ("exchange.unbind", 40, 40, "hsssbt"),
    ("exchange.unbind-ok", 40, 51, ""),
    ("queue.declare", 50, 10, "hsbbbbbt"),
    ("queue.declare-ok", 50, 11, "sll"),
    ("queue.bind", 50, 20, "hsssbt"),
    ("queue.bind-ok", 50, 21, ""),
    ("queue.purge", 50, 30, "hsb"),
    ("queue.purge-ok", 50, 31, "l"),
    ("queue.delete", 50, 40, "hsbbb"),
    ("queue.delete-ok", 50, 41, "l"),
    ("queue.unbind", 50, 50, "hssst"),
    ("queue.unbind-ok", 50, 51, ""),
    ("basic.qos", 60, 10, "lhb"),
    ("basic.qos-ok", 60, 11, ""),
    ("basic.consume", 60, 20, "hssbbbbt"),
    ("basic.consume-ok", 60, 21, "s"),
    ("basic.cancel", 60, 30, "sb"),
    ("basic.cancel-ok", 60, 31, "s"),
    ("basic.publish", 60, 40, "hssbb"),
    ("basic.return", 60, 50, "hsss"),
    ("basic.deliver", 60, 60, "sqbss"),
    ("basic.get", 60, 70, "hsb"),
    ("basic.get-ok", 60, 71, "qbssl"),
    ("basic.get-empty", 60, 72, "s"),
    ("basic.ack", 60, 80, "qb"),
    ("basic.reject", 60, 90, "qb"),
    ("basic.recover", 60, 110, "b"),
    ("basic.recover-ok", 60, 111, ""),
    ("basic.nack", 60, 120, "qbb"),
    ("confirm.select", 85, 10, "b"),
    ("confirm.select-ok", 85, 11, ""),
    ("tx.select", 90, 10, ""),
    ("tx.select-ok", 90, 11, ""),
    ("tx.commit", 90, 20, ""),
    ("tx.commit-ok", 90, 21, ""),
    ("tx.rollback", 90, 30, ""),
    ("tx.rollback-ok", 90, 31, ""),
];

/// A method with its fields in wire order. Fields left off the end are zero, false or empty.
macro_rules! method {
    ($name:expr $(, $field:expr)* $(,)?) => {
        $crate::support::Method { name: $name, fields: vec![$($field.into()),*] }
    };
}
pub(crate) use method;

#[derive(Clone, Debug, PartialEq)]
pub struct Method {
    pub name: &'static str,
    pub fields: Vec<Value>,
}

impl Method {
    pub fn int(&self, index: usize) -> i64 {
        self.fields.get(index).map_or(0, |it| it.as_int().unwrap())
    }

    pub fn flag(&self, index: usize) -> bool {
        self.fields
            .get(index)
            .is_some_and(|it| it.as_bool().unwrap())
    }

    pub fn text(&self, index: usize) -> &str {
        self.fields.get(index).map_or("", |it| it.as_str().unwrap())
    }

    pub fn has_content(&self) -> bool {
        ["basic.deliver", "basic.get-ok", "basic.return"].contains(&self.name)
    }

    pub fn encode(&self) -> Vec<u8> {
        let (_, class, id, layout) = METHODS.iter().find(|it| it.0 == self.name).unwrap();
        let mut out = [class.to_be_bytes(), id.to_be_bytes()].concat();
        let mut bit = 0;
        for (index, kind) in layout.chars().enumerate() {
            let field = self.fields.get(index);
            match kind {
                'b' => {
                    out.extend((bit == 0).then_some(0));
                    *out.last_mut().unwrap() |= u8::from(self.flag(index)) << bit;
                }
                's' | 'S' => {
                    let bytes = field.map_or(&[][..], |it| it.as_bytes().unwrap());
                    out.put_uint(bytes.len() as u64, width_bytes(kind));
                    out.put_slice(bytes);
                }
                't' => field
                    .map_or(&Table::new(), |it| it.as_table().unwrap())
                    .encode(&mut out),
                _ => out.put_int(self.int(index), width_bytes(kind)),
            }
            bit = if kind == 'b' { bit + 1 } else { 0 };
        }
        out
    }

    pub fn decode(mut payload: &[u8]) -> Self {
        let ids = (payload.get_u16(), payload.get_u16());
        let (name, _, _, layout) = METHODS.iter().find(|it| (it.1, it.2) == ids).unwrap();
        let (mut bits, mut bit) = (0, 0);
        let mut fields = Vec::new();
        for kind in layout.chars() {
            if kind != 'b' || bit == 0 {
                bits = payload.get_uint(width_bytes(kind));
            }
            fields.push(match kind {
                'b' => Value::Bool(bits >> bit & 1 == 1),
                's' | 'S' => Value::String(payload.copy_to_bytes(bits as usize).to_vec()),
                't' => Table::decode(&payload.copy_to_bytes(bits as usize), 8)
                    .unwrap()
                    .into(),
                _ => Value::I64(bits as i64),
            });
            bit = if kind == 'b' { bit + 1 } else { 0 };
        }
        assert!(payload.is_empty(), "{name} has bytes left over");
        Self { name, fields }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.fields.iter().map(show).collect();
        write!(formatter, "{}({})", self.name, fields.join(", "))
    }
}

/// A value with its tables sorted and its times hidden, since those may differ between brokers.
pub fn show(value: &Value) -> String {
    match value {
        Value::String(_) => format!("{:?}", value.to_string()),
        Value::Timestamp(_) => "time".to_owned(),
        Value::Array(list) => format!("[{}]", Vec::from_iter(list.iter().map(show)).join(", ")),
        Value::Table(table) => {
            let sorted = table.clone().sorted();
            let field =
                |(name, value): (&[u8], _)| format!("{}: {}", name.escape_ascii(), show(value));
            format!(
                "{{{}}}",
                Vec::from_iter(sorted.iter().map(field)).join(", ")
            )
        }
        _ => value.to_string(),
    }
}

/// The width of a number, or of the length before a string or table.
fn width_bytes(kind: char) -> usize {
    match kind {
        'o' | 's' | 'b' => 1,
        'h' => 2,
        'q' => 8,
        _ => 4,
    }
}
