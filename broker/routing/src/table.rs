//! Owned field tables: the arguments of declarations, and headers that the broker rewrites.

use std::fmt;

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use crate::table_ref::{TableError, TableRef};

/// A field value, with the types that RabbitMQ uses rather than the specification's.
///
/// Each variant names its tag on the wire. Values are stored by position, so new variants go last.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    /// `V`
    Void,
    /// `t`
    Bool(bool),
    /// `b`
    I8(i8),
    /// `B`
    U8(u8),
    /// `s`
    I16(i16),
    /// `u`
    U16(u16),
    /// `I`
    I32(i32),
    /// `i`
    U32(u32),
    /// `l`, and `L` when read.
    I64(i64),
    /// `f`, held as its bits so that every value equals itself.
    F32Bits(u32),
    /// `d`, held as its bits so that every value equals itself.
    F64Bits(u64),
    /// `D`: the number of decimal places, then the digits.
    Decimal(u8, u32),
    /// `T`: seconds since the Unix epoch.
    Timestamp(u64),
    /// `S`: usually text, but clients may put any bytes in it.
    String(Vec<u8>),
    /// `x`
    Bytes(Vec<u8>),
    /// `A`
    Array(Vec<Value>),
    /// `F`
    Table(Table),
}

impl Value {
    /// The value of an integer of any width.
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::I8(value) => Some(value.into()),
            Self::U8(value) => Some(value.into()),
            Self::I16(value) => Some(value.into()),
            Self::U16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::U32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }

    /// The value of a float of either width.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::F32Bits(bits) => Some(f32::from_bits(bits).into()),
            Self::F64Bits(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The bytes of a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The text of a string that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The elements of an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        match self {
            Self::Array(values) => Some(values),
            _ => None,
        }
    }

    /// The fields of a nested table.
    pub fn as_table(&self) -> Option<&Table> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    /// Whether a redeclaration may give `other` for this value. Client libraries choose the width
    /// of a number by themselves, so width does not count.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self == other
            || (self.as_int().is_some() && self.as_int() == other.as_int())
            || (self.as_float().is_some() && self.as_float() == other.as_float())
    }

    /// The type's name in RabbitMQ's reply texts.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32Bits(_) => "float",
            Self::F64Bits(_) => "double",
            Self::Decimal(..) => "decimal",
            Self::Timestamp(_) => "timestamp",
            Self::String(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
        }
    }

    /// Appends the tag and the value.
    pub fn encode(&self, out: &mut impl BufMut) {
        fn put(out: &mut impl BufMut, tag: u8, payload: &[u8]) {
            out.put_u8(tag);
            out.put_slice(payload);
        }
        match self {
            Self::Void => put(out, b'V', &[]),
            Self::Bool(value) => put(out, b't', &[u8::from(*value)]),
            Self::I8(value) => put(out, b'b', &value.to_be_bytes()),
            Self::U8(value) => put(out, b'B', &value.to_be_bytes()),
            Self::I16(value) => put(out, b's', &value.to_be_bytes()),
            Self::U16(value) => put(out, b'u', &value.to_be_bytes()),
            Self::I32(value) => put(out, b'I', &value.to_be_bytes()),
            Self::U32(value) => put(out, b'i', &value.to_be_bytes()),
            Self::I64(value) => put(out, b'l', &value.to_be_bytes()),
            Self::F32Bits(bits) => put(out, b'f', &bits.to_be_bytes()),
            Self::F64Bits(bits) => put(out, b'd', &bits.to_be_bytes()),
            Self::Timestamp(seconds) => put(out, b'T', &seconds.to_be_bytes()),
            Self::Decimal(places, digits) => {
                put(out, b'D', &[*places]);
                out.put_u32(*digits);
            }
            Self::String(bytes) => {
                put(out, b'S', &length_prefix(bytes.len()));
                out.put_slice(bytes);
            }
            Self::Bytes(bytes) => {
                put(out, b'x', &length_prefix(bytes.len()));
                out.put_slice(bytes);
            }
            Self::Array(values) => {
                put(out, b'A', &length_prefix(elements_bytes(values)));
                values.iter().for_each(|value| value.encode(out));
            }
            Self::Table(table) => {
                out.put_u8(b'F');
                table.encode(out);
            }
        }
    }

    fn encoded_bytes(&self) -> usize {
        1 + match self {
            Self::Void => 0,
            Self::Bool(_) | Self::I8(_) | Self::U8(_) => 1,
            Self::I16(_) | Self::U16(_) => 2,
            Self::I32(_) | Self::U32(_) | Self::F32Bits(_) => 4,
            Self::Decimal(..) => 5,
            Self::I64(_) | Self::F64Bits(_) | Self::Timestamp(_) => 8,
            Self::String(bytes) | Self::Bytes(bytes) => 4 + bytes.len(),
            Self::Array(values) => 4 + elements_bytes(values),
            Self::Table(table) => 4 + table.fields_bytes(),
        }
    }
}

fn elements_bytes(values: &[Value]) -> usize {
    values.iter().map(Value::encoded_bytes).sum()
}

fn length_prefix(length_bytes: usize) -> [u8; 4] {
    u32::try_from(length_bytes)
        .expect("tables come from frames, which are under 4 GiB")
        .to_be_bytes()
}

/// The value as it appears in a reply text: a string bare, and anything else as a literal.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.as_int(), self.as_float()) {
            (_, Some(integer), _) => write!(formatter, "{integer}"),
            (_, _, Some(float)) => write!(formatter, "{float:?}"),
            (Self::Void, ..) => formatter.write_str("undefined"),
            (Self::Bool(value), ..) => write!(formatter, "{value}"),
            (Self::Timestamp(seconds), ..) => write!(formatter, "{seconds}"),
            (Self::String(bytes) | Self::Bytes(bytes), ..) => {
                formatter.write_str(&String::from_utf8_lossy(bytes))
            }
            _ => write!(formatter, "{self:?}"),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $convert:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )*};
}

value_from! {
    bool => Self::Bool,
    i32 => Self::I32,
    i64 => Self::I64,
    f64 => |float: f64| Self::F64Bits(float.to_bits()),
    &str => |text: &str| Self::String(text.into()),
    String => |text: String| Self::String(text.into()),
    &[u8] => |bytes: &[u8]| Self::String(bytes.into()),
    Vec<Value> => Self::Array,
    Table => Self::Table,
}

/// Named values, in the order in which they were given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    fields: Vec<(Vec<u8>, Value)>,
}

impl Table {
    /// The longest name that the wire format can carry.
    pub const NAME_BYTES_MAX: usize = 255;

    /// A table with no fields.
    pub const fn new() -> Self {
        Self { fields: Vec::new() }
    }

    /// Decodes the bytes that follow a table's length. A table with nothing nested has depth 1.
    pub fn decode(fields: &[u8], depth_max: usize) -> Result<Self, TableError> {
        Ok(TableRef::validate(fields, depth_max)?.to_table())
    }

    /// Appends the table's length and its fields.
    pub fn encode(&self, out: &mut impl BufMut) {
        out.put_slice(&length_prefix(self.fields_bytes()));
        self.encode_fields(out);
    }

    /// Appends the fields alone, which is what [`TableRef`] reads.
    pub fn encode_fields(&self, out: &mut impl BufMut) {
        for (name, value) in &self.fields {
            out.put_u8(name.len() as u8);
            out.put_slice(name);
            value.encode(out);
        }
    }

    /// The size of the encoded fields, without the length before them.
    pub fn fields_bytes(&self) -> usize {
        self.iter()
            .map(|(name, value)| 1 + name.len() + value.encoded_bytes())
            .sum()
    }

    /// The first field called `name`.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Value> {
        Some(&self.fields[self.position(name.as_ref())?].1)
    }

    /// The first field called `name`, to change in place.
    pub fn get_mut(&mut self, name: impl AsRef<[u8]>) -> Option<&mut Value> {
        let position = self.position(name.as_ref())?;
        Some(&mut self.fields[position].1)
    }

    /// Replaces the field called `name`, or else adds it at the end.
    ///
    /// # Panics
    ///
    /// If the name is longer than [`Self::NAME_BYTES_MAX`], which no decoded name is.
    pub fn insert(&mut self, name: impl AsRef<[u8]>, value: impl Into<Value>) {
        match self.get_mut(&name) {
            Some(existing) => *existing = value.into(),
            None => self.push(name.as_ref(), value.into()),
        }
    }

    /// Removes every field called `name`, and returns the first.
    pub fn remove(&mut self, name: impl AsRef<[u8]>) -> Option<Value> {
        self.fields
            .extract_if(.., |(field, _)| field == name.as_ref())
            .map(|(_, value)| value)
            .reduce(|first, _| first)
    }

    /// The fields in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Value)> {
        self.fields.iter().map(|(name, value)| (&name[..], value))
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The same fields ordered by name: the form in which binding arguments are compared.
    pub fn sorted(mut self) -> Self {
        self.fields.sort_by(|left, right| left.0.cmp(&right.0));
        self
    }

    /// Whether both tables lack `name` or give it [equivalent](Value::is_equivalent) values.
    pub fn agrees_on(&self, other: &Self, name: impl AsRef<[u8]>) -> bool {
        match (self.get(&name), other.get(&name)) {
            (Some(ours), Some(theirs)) => ours.is_equivalent(theirs),
            (ours, theirs) => ours == theirs,
        }
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        self.fields.iter().position(|(field, _)| field == name)
    }

    fn push(&mut self, name: &[u8], value: Value) {
        assert!(name.len() <= Self::NAME_BYTES_MAX, "field name too long");
        self.fields.push((name.to_vec(), value));
    }
}

/// Keeps repeated names, as the wire does. Panics where [`Table::insert`] would.
impl<N: AsRef<[u8]>, V: Into<Value>> FromIterator<(N, V)> for Table {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Self {
        let mut table = Self::new();
        for (name, value) in fields {
            table.push(name.as_ref(), value.into());
        }
        table
    }
}
