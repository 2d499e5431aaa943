//! The frames that come and go with every message, read and written in place.

use warren_amqp::MethodId;
use warren_amqp::frame::{self, Frame, Head};

use crate::error::{Error, Result};

/// Splits off the first frame, or gives `None` until all of it has arrived.
#[inline]
pub fn split(input: &[u8], frame_bytes_max: usize) -> Result<Option<(Frame<'_>, &[u8])>> {
    Frame::split(input, frame_bytes_max).map_err(|fault| Error::Protocol(fault.to_string()))
}

/// Blames the broker for `frame`.
#[cold]
pub fn malformed(frame: Frame<'_>) -> Error {
    Error::Protocol(format!(
        "a frame of type {} on channel {} is malformed or out of place",
        frame.head.kind, frame.head.channel
    ))
}

/// A broker's answer to publishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Confirm {
    /// Publishes are numbered from 1.
    pub tag: u64,
    /// Whether it also answers all before `tag`. With tag 0, that is all so far.
    pub multiple: bool,
    /// `basic.ack`, as opposed to `basic.nack`.
    pub accepted: bool,
}

/// A method that a broker sends for each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incoming<'a> {
    /// `basic.deliver` or `basic.get-ok`. Content follows.
    Message {
        /// What to settle it by.
        tag: u64,
        /// Whether it may have been delivered before.
        redelivered: bool,
        /// The exchange that it was published to.
        exchange: &'a [u8],
        /// Its routing key.
        key: &'a [u8],
    },
    /// `basic.return`. Content follows.
    Returned {
        /// The exchange that it was published to.
        exchange: &'a [u8],
        /// Its routing key.
        key: &'a [u8],
    },
    /// `basic.ack` or `basic.nack`.
    Confirmed(Confirm),
}

impl<'a> Incoming<'a> {
    /// Gives `None` for any other frame.
    #[inline]
    pub fn parse(frame: Frame<'a>) -> Result<Option<Self>> {
        let rest = &mut frame.arguments();
        let parsed = match frame.method_id() {
            MethodId::DELIVER => take_short(rest).and_then(|_consumer| Self::message(rest)),
            MethodId::GET_OK => Self::message(rest),
            MethodId::RETURN => Self::returned(rest),
            MethodId::ACK => Self::confirmed(rest, true),
            MethodId::NACK => Self::confirmed(rest, false),
            _ => return Ok(None),
        };
        parsed.map(Some).ok_or_else(|| malformed(frame))
    }

    #[inline]
    fn message(rest: &mut &'a [u8]) -> Option<Self> {
        let (tag, redelivered) = take_tag_and_bit(rest)?;
        Some(Self::Message {
            tag,
            redelivered,
            exchange: take_short(rest)?,
            key: take_short(rest)?,
        })
    }

    fn returned(rest: &mut &'a [u8]) -> Option<Self> {
        let (_code, _text) = (rest.split_off(..size_of::<u16>())?, take_short(rest)?);
        Some(Self::Returned {
            exchange: take_short(rest)?,
            key: take_short(rest)?,
        })
    }

    #[inline]
    fn confirmed(rest: &mut &[u8], accepted: bool) -> Option<Self> {
        let (tag, multiple) = take_tag_and_bit(rest)?;
        Some(Self::Confirmed(Confirm {
            tag,
            multiple,
            accepted,
        }))
    }
}

#[inline]
fn take_short<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length_bytes = usize::from(*rest.split_off_first()?);
    rest.split_off(..length_bytes)
}

#[inline]
fn take_tag_and_bit(rest: &mut &[u8]) -> Option<(u64, bool)> {
    let tag = *rest.split_off(..size_of::<u64>())?.first_chunk()?;
    Some((u64::from_be_bytes(tag), rest.split_off_first()? & 1 != 0))
}

/// Where one channel's frames go.
#[derive(Clone, Copy, Debug)]
pub struct Framer {
    /// The channel's number.
    pub channel: u16,
    /// The size of the largest frame that the broker takes.
    pub frame_bytes_max: usize,
}

impl Framer {
    /// Writes a frame whose payload is `parts`, one after another.
    #[inline(always)]
    pub fn write<const PARTS: usize>(self, output: &mut Vec<u8>, kind: u8, parts: [&[u8]; PARTS]) {
        let head = Head {
            kind,
            channel: self.channel,
            payload_bytes: parts.iter().map(|part| part.len()).sum(),
        };
        output.extend_from_slice(&head.to_bytes());
        parts.iter().for_each(|part| output.extend_from_slice(part));
        output.push(frame::END);
    }

    /// Writes a body, or part of one, in as many frames as it takes.
    #[inline]
    pub fn write_body(self, output: &mut Vec<u8>, body: &[u8]) {
        for piece in body.chunks(self.frame_bytes_max - frame::OVERHEAD_BYTES) {
            self.write(output, frame::BODY, [piece]);
        }
    }

    /// Writes `basic.publish`. Each name must fit a short string.
    #[inline]
    pub fn write_publish(self, output: &mut Vec<u8>, exchange: &[u8], key: &[u8], mandatory: bool) {
        let parts = [
            &MethodId::PUBLISH.to_bytes()[..],
            // The first two are reserved.
            &[0, 0, exchange.len() as u8],
            exchange,
            &[key.len() as u8],
            key,
            &[mandatory.into()],
        ];
        self.write(output, frame::METHOD, parts);
    }

    /// Writes the content header that follows a publish.
    #[inline]
    pub fn write_header(self, output: &mut Vec<u8>, body_bytes: u64, properties: &[u8]) {
        let class_and_weight = MethodId(MethodId::PUBLISH.0, 0).to_bytes();
        let parts = [&class_and_weight[..], &body_bytes.to_be_bytes(), properties];
        self.write(output, frame::HEADER, parts);
    }

    /// Writes `basic.ack`, `basic.nack` or `basic.reject`, whose flags are `bits`.
    #[inline]
    pub fn write_settlement(self, output: &mut Vec<u8>, id: MethodId, tag: u64, bits: u8) {
        let parts = [&id.to_bytes()[..], &tag.to_be_bytes(), &[bits]];
        self.write(output, frame::METHOD, parts);
    }
}
