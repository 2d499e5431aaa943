//! Messages on their way into and out of the store.

use crate::{MessageId, QueueId};
use bytes::Bytes;

/// The largest envelope and body, together.
pub const MESSAGE_BYTES_MAX: u64 = 1 << 30;

/// A queue that is to get a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The queue.
    pub queue: QueueId,
    /// Higher priorities are taken first.
    pub priority: u8,
    /// The message outlives a restart if this is set and the queue is durable.
    pub persistent: bool,
}

/// The bytes of a message. The envelope holds whatever the caller keeps beside the body.
#[derive(Clone, Debug)]
pub enum Content<'a> {
    /// Bytes that the store copies.
    Borrowed {
        /// The envelope.
        envelope: &'a [u8],
        /// The body.
        body: &'a [u8],
    },
    /// Bytes in an allocation of their own, which the store caches without a copy.
    Shared {
        /// The envelope, then the body.
        payload: Bytes,
        /// How much of the payload is body.
        body_bytes: u32,
    },
}

impl Content<'_> {
    /// The envelope and the body.
    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        match self {
            Self::Borrowed { envelope, body } => (envelope, body),
            Self::Shared {
                payload,
                body_bytes,
            } => split_payload(payload, *body_bytes),
        }
    }
}

/// A message to append.
#[derive(Clone, Debug)]
pub struct NewMessage<'a> {
    /// Its bytes.
    pub content: Content<'a>,
    /// When it was enqueued, in milliseconds since the Unix epoch.
    pub enqueued_ms: u64,
    /// When it expires, on the same clock. The store keeps this and the caller acts on it.
    pub expires_ms: Option<u64>,
}

/// What the index knows of a message, which is all but its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The message.
    pub id: MessageId,
    /// The length of its body.
    pub body_bytes: u32,
    /// When it was enqueued.
    pub enqueued_ms: u64,
    /// When it expires.
    pub expires_ms: Option<u64>,
    /// Whether it may have been taken before.
    pub redelivered: bool,
    /// How often [`Store::count_return`](crate::Store::count_return) has been called for it.
    pub returns: u32,
}

/// A stored message, whose checksum has been verified if it came from disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its identity, size and times.
    pub head: Head,
    /// The envelope, then the body.
    pub payload: Bytes,
}

impl Message {
    /// The bytes that were appended as the envelope.
    #[inline]
    pub fn envelope(&self) -> &[u8] {
        split_payload(&self.payload, self.head.body_bytes).0
    }

    /// The body.
    #[inline]
    pub fn body(&self) -> &[u8] {
        split_payload(&self.payload, self.head.body_bytes).1
    }
}

#[inline]
pub(crate) fn split_payload(payload: &[u8], body_bytes: u32) -> (&[u8], &[u8]) {
    payload.split_at(payload.len().saturating_sub(body_bytes as usize))
}

/// The answer to a request that may need the disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fetch<T> {
    /// It was in memory.
    Ready(T),
    /// It is being read. Ask again after [`Event::Readable`](crate::Event::Readable).
    Loading,
    /// There is no such message.
    Empty,
}

/// The answer of [`Store::due`](crate::Store::due).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// This message's time has come.
    Now(Head),
    /// Ask again after [`Event::Readable`](crate::Event::Readable).
    Loading,
    /// Ask again at this time, or when the queue has gained a message.
    At(u64),
    /// No ready message has a deadline.
    Never,
}
