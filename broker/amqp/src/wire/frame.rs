//! Frames: a type, a channel and a length, then the payload and an end byte.

use super::MethodId;
use crate::exception::{Code, Exception};

/// The type of a method frame.
pub const METHOD: u8 = 1;
/// The type of a content header frame.
pub const HEADER: u8 = 2;
/// The type of a body frame.
pub const BODY: u8 = 3;
/// The type of a heartbeat.
pub const HEARTBEAT: u8 = 8;
/// The last byte of every frame.
pub const END: u8 = 0xCE;

/// The size of an encoded [`Head`].
pub const HEAD_BYTES: usize = 7;
/// The size of a frame without its payload.
pub const OVERHEAD_BYTES: usize = HEAD_BYTES + 1;
pub(crate) const HEARTBEAT_FRAME: [u8; OVERHEAD_BYTES] = [HEARTBEAT, 0, 0, 0, 0, 0, 0, END];

/// What precedes a frame's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The frame's type.
    pub kind: u8,
    /// Its channel, or 0 for the connection itself.
    pub channel: u16,
    /// The size of its payload.
    pub payload_bytes: usize,
}

impl Head {
    #[inline]
    pub(crate) fn parse(input: &[u8]) -> Option<Self> {
        let &[kind, c0, c1, l0, l1, l2, l3] = input.first_chunk()?;
        Some(Self {
            kind,
            channel: u16::from_be_bytes([c0, c1]),
            payload_bytes: u32::from_be_bytes([l0, l1, l2, l3]) as usize,
        })
    }

    /// As it is on the wire.
    #[inline]
    pub fn to_bytes(self) -> [u8; HEAD_BYTES] {
        let [c0, c1] = self.channel.to_be_bytes();
        let [l0, l1, l2, l3] = (self.payload_bytes as u32).to_be_bytes();
        [self.kind, c0, c1, l0, l1, l2, l3]
    }

    /// Like RabbitMQ, this lets pass a client that leaves the frame's own bytes out of the limit.
    #[inline]
    pub(crate) fn check_size(self, frame_bytes_max: usize) -> Result<(), Exception> {
        if self.payload_bytes > frame_bytes_max {
            let (size, limit) = (self.payload_bytes, frame_bytes_max - OVERHEAD_BYTES);
            return Err(self.fault(format_args!("{{frame_too_large,{size},{limit}}}")));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_end(self, byte: u8) -> Result<(), Exception> {
        if byte != END {
            return Err(self.fault(format_args!("{{invalid_frame_end_marker,{byte}}}")));
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn fault(self, cause: impl std::fmt::Display) -> Exception {
        Code::FrameError.because(format!("type {}: {cause}", self.kind))
    }
}

/// A whole frame.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Its type, channel and size.
    pub head: Head,
    /// What lies between the head and the end byte.
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Splits off the first frame, or gives `None` until all of it has arrived.
    #[inline(always)]
    pub fn split(
        input: &'a [u8],
        frame_bytes_max: usize,
    ) -> Result<Option<(Self, &'a [u8])>, Exception> {
        let Some(head) = Head::parse(input) else {
            return Ok(None);
        };
        head.check_size(frame_bytes_max)?;
        let Some((payload, [end, rest @ ..])) =
            input[HEAD_BYTES..].split_at_checked(head.payload_bytes)
        else {
            return Ok(None);
        };
        head.check_end(*end)?;
        Ok(Some((Self { head, payload }, rest)))
    }

    /// [`MethodId::NONE`] unless this is a method.
    #[inline]
    pub fn method_id(self) -> MethodId {
        match *self.payload {
            [c0, c1, m0, m1, ..] if self.head.kind == METHOD => {
                MethodId(u16::from_be_bytes([c0, c1]), u16::from_be_bytes([m0, m1]))
            }
            _ => MethodId::NONE,
        }
    }

    /// What follows a method's id.
    #[inline]
    pub fn arguments(self) -> &'a [u8] {
        self.payload.get(4..).unwrap_or_default()
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.head.to_bytes());
        out.extend_from_slice(self.payload);
        out.push(END);
    }
}

/// How many more bytes the start of a frame needs before more can be told from it.
pub(crate) fn missing_bytes(start: &[u8]) -> usize {
    let whole_bytes =
        Head::parse(start).map_or(HEAD_BYTES, |head| head.payload_bytes + OVERHEAD_BYTES);
    whole_bytes.saturating_sub(start.len()).max(1)
}
