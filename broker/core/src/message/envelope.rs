//! The stored form of everything in a message but its body.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | The format version in the high four bits, flags in the low four |
//! | 4 + n | Only with `EXTRA_KEYS`: a length, and a field table of the `CC` and `BCC` keys |
//! | 1 + n | The exchange |
//! | 1 + n | The routing key |
//! | rest | The properties, as in an AMQP 0-9-1 content header |

use warren_routing::{Table, TableRef, ValueRef};

use crate::error::{BrokerError, refuse};

const VERSION: u8 = 1 << 4;
const VERSION_MASK: u8 = 0xF0;
const EXTRA_KEYS: u8 = 1;
/// The broker wrote the `x-death` header. One that a client sent is not believed.
const DEAD_LETTERED: u8 = 2;

/// A message's address and properties, read in place.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    flags: u8,
    extra_keys: ExtraKeys<'a>,
    address: &'a [u8],
    properties: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// Appends the start of an envelope, to which the caller adds the properties.
    ///
    /// `address` is the exchange and then the routing key, each after a byte that gives its length.
    #[inline]
    pub fn begin(out: &mut Vec<u8>, address: &[u8]) {
        out.push(VERSION);
        out.extend_from_slice(address);
    }

    /// Like [`Self::begin`], for a message that the broker has changed.
    pub(crate) fn begin_rewritten(
        [exchange, routing_key]: [&[u8]; 2],
        extra_keys: &Table,
        is_dead_lettered: bool,
    ) -> Vec<u8> {
        let mut out = vec![VERSION | if is_dead_lettered { DEAD_LETTERED } else { 0 }];
        if !extra_keys.is_empty() {
            out[0] |= EXTRA_KEYS;
            extra_keys.encode(&mut out);
        }
        for name in [exchange, routing_key] {
            out.push(u8::try_from(name.len()).expect("names are checked when they come in"));
            out.extend_from_slice(name);
        }
        out
    }

    /// Returns `None` for a format that this version does not know.
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&flags, mut rest) = bytes.split_first()?;
        if flags & VERSION_MASK != VERSION {
            return None;
        }
        let mut extra_keys = TableRef::EMPTY;
        if flags & EXTRA_KEYS != 0 {
            let (length, tail) = rest.split_first_chunk()?;
            let (fields, tail) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            (extra_keys, rest) = (TableRef::new(fields), tail);
        }
        let key_at = 1 + usize::from(*rest.first()?);
        let address_bytes = key_at + 1 + usize::from(*rest.get(key_at)?);
        let (address, properties) = rest.split_at_checked(address_bytes)?;
        Some(Self {
            flags,
            extra_keys: ExtraKeys(extra_keys),
            address,
            properties,
        })
    }

    /// The exchange and then the routing key, each after a byte that gives its length.
    #[inline]
    pub fn address(&self) -> &'a [u8] {
        self.address
    }

    /// The exchange that the message was published to.
    pub fn exchange(&self) -> &'a [u8] {
        &self.address[1..][..self.address[0].into()]
    }

    /// The key that the message was published with.
    pub fn routing_key(&self) -> &'a [u8] {
        &self.address[2 + usize::from(self.address[0])..]
    }

    /// That key, and those of the `CC` and `BCC` headers.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        std::iter::once(self.routing_key()).chain(self.extra_keys.all())
    }

    /// The property flags and list of an AMQP 0-9-1 content header.
    #[inline]
    pub fn properties(&self) -> &'a [u8] {
        self.properties
    }

    #[inline]
    pub(crate) fn extra_keys(&self) -> ExtraKeys<'a> {
        self.extra_keys
    }

    pub(crate) fn is_dead_lettered(&self) -> bool {
        self.flags & DEAD_LETTERED != 0
    }
}

/// The further routing keys that a publisher gave in the `CC` and `BCC` headers. They are kept
/// apart from the headers, since consumers must not see `BCC` and dead-lettering still needs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExtraKeys<'a>(TableRef<'a>);

impl<'a> ExtraKeys<'a> {
    pub const VISIBLE: &'static str = "CC";
    pub const HIDDEN: &'static str = "BCC";

    /// The table to store for a message with these headers.
    pub fn from_headers(headers: TableRef<'_>) -> Result<Table, BrokerError> {
        let mut keys = Table::new();
        for (name, value) in headers.iter() {
            if name == Self::VISIBLE.as_bytes() || name == Self::HIDDEN.as_bytes() {
                let value = value.to_value();
                if value.as_array().is_none() {
                    let (name, kind) = (name.escape_ascii(), value.type_name());
                    refuse!(
                        PreconditionFailed,
                        "invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}"
                    );
                }
                keys.insert(name, value);
            }
        }
        Ok(keys)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn to_table(self) -> Table {
        self.0.to_table()
    }

    pub fn visible(self) -> impl Iterator<Item = &'a [u8]> {
        self.under(Self::VISIBLE)
    }

    pub fn all(self) -> impl Iterator<Item = &'a [u8]> {
        self.visible().chain(self.under(Self::HIDDEN))
    }

    fn under(self, header: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let keys = self.0.get(header).and_then(ValueRef::as_array);
        keys.into_iter().flatten().filter_map(ValueRef::as_bytes)
    }
}
