//! Field tables read in place, so that looking at a header allocates nothing.

use std::iter;

use crate::table::{Table, Value};

/// No table is read deeper than this, whatever limit is asked for. It bounds the stack.
pub const TABLE_DEPTH_CEILING: usize = 256;

/// Why bytes are not a field table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    /// A name or value runs past the end of the table or array that holds it.
    #[error("a field runs past the end of its table")]
    Truncated,
    /// A value has a tag that no type uses.
    #[error("unknown field type 0x{0:02x}")]
    UnknownType(u8),
    /// Tables and arrays nest deeper than the limit given.
    #[error("tables and arrays are nested more than {0} deep")]
    TooDeep(usize),
}

/// The encoded fields of a table, without the length that precedes them on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableRef<'a> {
    fields: &'a [u8],
}

impl<'a> TableRef<'a> {
    /// A table with no fields.
    pub const EMPTY: Self = Self { fields: &[] };

    /// Checks every field. A table with nothing nested has depth 1.
    pub fn validate(fields: &'a [u8], depth_max: usize) -> Result<Self, TableError> {
        let table = ValueRef {
            tag: b'F',
            payload: fields,
        };
        table.validate(1, depth_max.min(TABLE_DEPTH_CEILING))?;
        Ok(Self { fields })
    }

    /// Wraps bytes that were validated earlier. If they were not, reading stops at the fault.
    pub const fn new(fields: &'a [u8]) -> Self {
        Self { fields }
    }

    /// The encoded fields.
    pub fn as_bytes(self) -> &'a [u8] {
        self.fields
    }

    /// Whether there are no fields.
    pub fn is_empty(self) -> bool {
        self.fields.is_empty()
    }

    /// The fields in order.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], ValueRef<'a>)> {
        let mut rest = self.fields;
        iter::from_fn(move || Some((take_name(&mut rest).ok()?, take_value(&mut rest).ok()?)))
    }

    /// The first field called `name`.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<ValueRef<'a>> {
        self.iter()
            .find_map(|(field, value)| (field == name.as_ref()).then_some(value))
    }

    /// An owned copy.
    pub fn to_table(self) -> Table {
        self.copy(TABLE_DEPTH_CEILING)
    }

    fn copy(self, depth_left: usize) -> Table {
        self.iter()
            .map(|(name, value)| (name, value.copy(depth_left - 1)))
            .collect()
    }
}

/// One encoded value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueRef<'a> {
    pub(crate) tag: u8,
    /// Exactly as long as the tag demands, and without any length before it.
    pub(crate) payload: &'a [u8],
}

impl<'a> ValueRef<'a> {
    /// The bytes of a string.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        (self.tag == b'S').then_some(self.payload)
    }

    /// The value of an integer of any width.
    pub fn as_int(self) -> Option<i64> {
        self.scalar()?.as_int()
    }

    /// The elements of an array.
    pub fn as_array(self) -> Option<impl Iterator<Item = ValueRef<'a>>> {
        (self.tag == b'A').then(|| self.elements())
    }

    /// The fields of a nested table.
    pub fn as_table(self) -> Option<TableRef<'a>> {
        (self.tag == b'F').then_some(TableRef::new(self.payload))
    }

    /// An owned copy.
    pub fn to_value(self) -> Value {
        self.copy(TABLE_DEPTH_CEILING)
    }

    /// Appends the tag and the value, exactly as they were read.
    pub fn encode(self, out: &mut Vec<u8>) {
        out.push(self.tag);
        if matches!(self.tag, b'S' | b'x' | b'A' | b'F') {
            out.extend_from_slice(&(self.payload.len() as u32).to_be_bytes());
        }
        out.extend_from_slice(self.payload);
    }

    /// The value, if it is of a type that owns no memory.
    pub(crate) fn scalar(self) -> Option<Value> {
        Some(match (self.tag, self.payload) {
            (b'V', _) => Value::Void,
            (b't', &[byte]) => Value::Bool(byte != 0),
            (b'b', &[byte]) => Value::I8(byte.cast_signed()),
            (b'B', &[byte]) => Value::U8(byte),
            (b's', bytes) => Value::I16(i16::from_be_bytes(*bytes.first_chunk()?)),
            (b'u', bytes) => Value::U16(u16::from_be_bytes(*bytes.first_chunk()?)),
            (b'I', bytes) => Value::I32(i32::from_be_bytes(*bytes.first_chunk()?)),
            (b'i', bytes) => Value::U32(u32::from_be_bytes(*bytes.first_chunk()?)),
            (b'l' | b'L', bytes) => Value::I64(i64::from_be_bytes(*bytes.first_chunk()?)),
            (b'f', bytes) => Value::F32Bits(u32::from_be_bytes(*bytes.first_chunk()?)),
            (b'd', bytes) => Value::F64Bits(u64::from_be_bytes(*bytes.first_chunk()?)),
            (b'T', bytes) => Value::Timestamp(u64::from_be_bytes(*bytes.first_chunk()?)),
            (b'D', [places, digits @ ..]) => {
                Value::Decimal(*places, u32::from_be_bytes(*digits.first_chunk()?))
            }
            _ => return None,
        })
    }

    fn elements(self) -> impl Iterator<Item = ValueRef<'a>> {
        let mut rest = self.payload;
        iter::from_fn(move || take_value(&mut rest).ok())
    }

    fn copy(self, depth_left: usize) -> Value {
        match self.tag {
            b'S' => Value::String(self.payload.to_vec()),
            b'x' => Value::Bytes(self.payload.to_vec()),
            b'A' if depth_left > 0 => {
                Value::Array(self.elements().map(|e| e.copy(depth_left - 1)).collect())
            }
            b'F' if depth_left > 0 => Value::Table(TableRef::new(self.payload).copy(depth_left)),
            _ => self.scalar().unwrap_or(Value::Void),
        }
    }

    /// Checks a table or an array.
    fn validate(self, depth: usize, depth_max: usize) -> Result<(), TableError> {
        if depth > depth_max {
            return Err(TableError::TooDeep(depth_max));
        }
        let mut rest = self.payload;
        while !rest.is_empty() {
            if self.tag == b'F' {
                take_name(&mut rest)?;
            }
            let value = take_value(&mut rest)?;
            if matches!(value.tag, b'F' | b'A') {
                value.validate(depth + 1, depth_max)?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn take<'a>(rest: &mut &'a [u8], length_bytes: usize) -> Result<&'a [u8], TableError> {
    rest.split_off(..length_bytes).ok_or(TableError::Truncated)
}

#[inline(always)]
fn take_name<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], TableError> {
    let length_bytes = take(rest, 1)?[0];
    take(rest, length_bytes.into())
}

#[inline(always)]
fn take_value<'a>(rest: &mut &'a [u8]) -> Result<ValueRef<'a>, TableError> {
    let tag = take(rest, 1)?[0];
    let length_bytes = match tag {
        b'V' => 0,
        b't' | b'b' | b'B' => 1,
        b's' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'l' | b'L' | b'd' | b'T' => 8,
        b'S' | b'x' | b'A' | b'F' => {
            let (length, tail) = rest.split_first_chunk().ok_or(TableError::Truncated)?;
            *rest = tail;
            u32::from_be_bytes(*length) as usize
        }
        _ => return Err(TableError::UnknownType(tag)),
    };
    let payload = take(rest, length_bytes)?;
    Ok(ValueRef { tag, payload })
}
