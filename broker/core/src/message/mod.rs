//! A message as the broker holds it: an envelope of raw bytes, and a body.

mod edit;
mod envelope;
mod named;
mod properties;

use bytes::Bytes;
use warren_routing::Value;
use warren_storage::{Content, Message};

pub use edit::PropertyEdit;
pub use envelope::Envelope;
pub(crate) use envelope::ExtraKeys;
pub(crate) use properties::{Properties, Property};

/// The longest time to live, ten years, which is RabbitMQ's limit too.
pub(crate) const TTL_MS_MAX: i64 = 315_360_000_000;

/// An encoded [`Envelope`] and a body.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    envelope: &'a [u8],
    body: &'a [u8],
    allocation: Option<&'a Bytes>,
}

impl<'a> Payload<'a> {
    /// A message in a buffer that will be used again, so that keeping it takes a copy.
    #[inline]
    pub fn borrowed(envelope: &'a [u8], body: &'a [u8]) -> Self {
        Self {
            envelope,
            body,
            allocation: None,
        }
    }

    /// A message whose envelope and then body fill `allocation`, which is kept without a copy.
    #[inline]
    pub fn shared(allocation: &'a Bytes, body_bytes: usize) -> Self {
        let (envelope, body) = allocation.split_at(allocation.len() - body_bytes);
        Self {
            envelope,
            body,
            allocation: Some(allocation),
        }
    }

    /// The body.
    #[inline]
    pub fn body(self) -> &'a [u8] {
        self.body
    }

    #[inline]
    pub(crate) fn stored(message: &'a Message) -> Self {
        Self::shared(&message.payload, message.head.body_bytes as usize)
    }

    #[inline]
    pub(crate) fn envelope(self) -> Option<Envelope<'a>> {
        Envelope::parse(self.envelope)
    }

    /// Returns `None` for a format that this version does not know.
    pub(crate) fn parse(self) -> Option<(Envelope<'a>, Properties<'a>)> {
        let envelope = self.envelope()?;
        Some((envelope, Properties::parse(envelope.properties())?))
    }

    /// A copy of the encoded envelope in which one header is set.
    pub(crate) fn envelope_with_header(self, name: &str, value: Value) -> Option<Vec<u8>> {
        let (envelope, properties) = self.parse()?;
        let mut headers = properties.headers().to_table();
        headers.insert(name, value);
        let mut fields = Vec::new();
        headers.encode_fields(&mut fields);
        let mut out = self.envelope[..self.envelope.len() - envelope.properties().len()].to_vec();
        properties.write_changed(&mut out, &[(Property::Headers, Some(&fields))]);
        Some(out)
    }

    #[inline]
    pub(crate) fn allocation(self) -> Option<&'a Bytes> {
        self.allocation
    }

    /// The body, without a copy if it is in an allocation of its own.
    pub fn to_body(self) -> Bytes {
        match self.allocation {
            Some(allocation) => allocation.slice_ref(self.body),
            None => Bytes::copy_from_slice(self.body),
        }
    }

    pub(crate) fn to_bytes(self) -> Bytes {
        match self.allocation {
            Some(allocation) => allocation.clone(),
            None => [self.envelope, self.body].concat().into(),
        }
    }

    #[inline]
    pub(crate) fn content(self) -> Content<'a> {
        let Self { envelope, body, .. } = self;
        match self.allocation {
            Some(allocation) => Content::Shared {
                payload: allocation.clone(),
                body_bytes: body.len() as u32,
            },
            None => Content::Borrowed { envelope, body },
        }
    }
}

/// What queues need to know of a message's properties.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handling {
    pub persistent: bool,
    pub priority: u8,
    pub ttl_ms: Option<u64>,
}

impl Handling {
    #[inline]
    pub fn new(properties: &Properties<'_>, ttl_ms: Option<u64>) -> Self {
        Self {
            persistent: properties.octet(Property::DeliveryMode) == Some(2),
            priority: properties.octet(Property::Priority).unwrap_or(0),
            ttl_ms,
        }
    }
}
