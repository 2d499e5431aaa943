//! Follows the frames of one message: its method, its header, and then its body.

use warren_amqp::ContentHeader;
use warren_amqp::frame::{self, Frame};
use warren_client::{Incoming, Result, malformed};

use super::CHANNEL;

pub enum Piece<'a> {
    Method(Incoming<'a>),
    Header(ContentHeader<'a>),
    Body(&'a [u8]),
    /// A heartbeat, or a method that comes with no message.
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    None,
    AwaitsHeader,
    AwaitsBytes(u64),
}

impl Content {
    /// Refuses a frame that is out of place.
    #[inline]
    pub fn follow<'a>(&mut self, frame: Frame<'a>) -> Result<Piece<'a>> {
        if frame.head.channel != CHANNEL {
            return Ok(Piece::Other);
        }
        let (piece, missing_bytes) = match (*self, frame.head.kind) {
            (Self::None, frame::METHOD) => {
                let incoming = Incoming::parse(frame)?;
                if let Some(Incoming::Message { .. } | Incoming::Returned { .. }) = incoming {
                    *self = Self::AwaitsHeader;
                }
                return Ok(incoming.map_or(Piece::Other, Piece::Method));
            }
            (Self::AwaitsHeader, frame::HEADER) => {
                let header = ContentHeader::parse(frame.payload).ok_or_else(|| malformed(frame))?;
                (Piece::Header(header), Some(header.body_bytes))
            }
            (Self::AwaitsBytes(bytes), frame::BODY) => (
                Piece::Body(frame.payload),
                bytes.checked_sub(frame.payload.len() as u64),
            ),
            _ => return Err(malformed(frame)),
        };
        *self = match missing_bytes.ok_or_else(|| malformed(frame))? {
            0 => Self::None,
            bytes => Self::AwaitsBytes(bytes),
        };
        Ok(piece)
    }
}
