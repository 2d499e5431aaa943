//! Reading the frames that come with every message.

use warren_core::Outcome;

use super::frame::{self, Frame};
use super::{BASIC_CLASS, MethodId};

/// `basic.publish`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Publish<'a> {
    /// The exchange and the routing key, as two short strings.
    pub address: &'a [u8],
    pub mandatory: bool,
    pub immediate: bool,
}

impl<'a> Publish<'a> {
    #[inline]
    pub fn parse(arguments: &'a [u8]) -> Option<Self> {
        let [_, _, address @ .., flags] = arguments else {
            return None;
        };
        let key_at = 1 + usize::from(*address.first()?);
        (key_at + 1 + usize::from(*address.get(key_at)?) == address.len()).then_some(Self {
            address,
            mandatory: flags & 1 != 0,
            immediate: flags & 2 != 0,
        })
    }
}

/// The payload of a content header frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    /// The class of the method that the content belongs to.
    pub class: u16,
    /// The size of the body frames' payloads, together.
    pub body_bytes: u64,
    /// The flags that say which properties are present, then those properties.
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    /// Gives `None` if the payload is too short.
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Option<Self> {
        let (&[c0, c1, _, _, body_bytes @ ..], properties) = payload.split_first_chunk::<12>()?;
        Some(Self {
            class: u16::from_be_bytes([c0, c1]),
            body_bytes: u64::from_be_bytes(body_bytes),
            properties,
        })
    }
}

/// The content of a publish that has arrived whole, with its body in one frame or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WholeContent<'a> {
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> WholeContent<'a> {
    /// Splits it off the bytes that follow the method. Anything else, faults included, gives `None`
    /// and is left to be read frame by frame.
    #[inline]
    pub fn split(
        input: &'a [u8],
        channel: u16,
        frame_bytes_max: usize,
    ) -> Option<(Self, &'a [u8])> {
        let (header, rest) = payload_of(input, frame::HEADER, channel, frame_bytes_max)?;
        let ContentHeader {
            class,
            body_bytes,
            properties,
        } = ContentHeader::parse(header)?;
        let (body, rest) = if body_bytes == 0 {
            (&[][..], rest)
        } else {
            payload_of(rest, frame::BODY, channel, frame_bytes_max)?
        };
        (class == BASIC_CLASS && body.len() as u64 == body_bytes)
            .then_some((Self { properties, body }, rest))
    }
}

/// The payload of the first frame, if it is whole and of this kind and channel, and what follows.
#[inline(always)]
fn payload_of(
    input: &[u8],
    kind: u8,
    channel: u16,
    frame_bytes_max: usize,
) -> Option<(&[u8], &[u8])> {
    let (frame, rest) = Frame::split(input, frame_bytes_max).ok()??;
    (frame.head.kind == kind && frame.head.channel == channel).then_some((frame.payload, rest))
}

/// `basic.ack`, `basic.nack` or `basic.reject`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settlement {
    pub tag: u64,
    pub multiple: bool,
    pub outcome: Outcome,
}

impl Settlement {
    #[inline]
    pub fn parse(frame: Frame<'_>) -> Option<Self> {
        let (tag, &[flags]) = frame.arguments().split_first_chunk()? else {
            return None;
        };
        let refusal = |requeue, back| if requeue { back } else { Outcome::Reject };
        let (multiple, outcome) = match frame.method_id() {
            MethodId::ACK => (flags & 1 != 0, Outcome::Acknowledge),
            MethodId::NACK => (flags & 1 != 0, refusal(flags & 2 != 0, Outcome::Requeue)),
            MethodId::REJECT => (false, refusal(flags & 1 != 0, Outcome::RequeueFailed)),
            _ => return None,
        };
        Some(Self {
            tag: u64::from_be_bytes(*tag),
            multiple,
            outcome,
        })
    }
}
