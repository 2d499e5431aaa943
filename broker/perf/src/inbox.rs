//! Turns the frames of one channel into events, without keeping any body.

use warren_amqp::ContentHeader;
use warren_amqp::frame::{self, Frame};
use warren_client::{Confirm, Incoming, interpret, malformed, method};

use crate::error::Result;
use crate::message;

pub enum Event<'a> {
    /// All of a delivered or fetched message has come.
    Message {
        tag: u64,
        sent_ns: Option<u64>,
        /// Empty if there is none, or if replies are not wanted.
        reply_to: &'a [u8],
    },
    Returned,
    Confirmed(Confirm),
    Committed,
    /// A `basic.get` found nothing.
    Empty,
    /// The broker has agreed to close the channel.
    Closed,
}

#[derive(Default)]
pub struct Inbox {
    wants_reply_to: bool,
    // The message that is arriving. A returned one has no tag.
    tag: Option<u64>,
    body_bytes: u64,
    missing_bytes: u64,
    sent_ns: Option<u64>,
    reply_to: Vec<u8>,
}

impl Inbox {
    pub fn new(wants_reply_to: bool) -> Self {
        Self {
            wants_reply_to,
            ..Self::default()
        }
    }

    #[inline]
    pub fn read(&mut self, frame: Frame<'_>) -> Result<Option<Event<'_>>> {
        let bad = || malformed(frame);
        match frame.head.kind {
            frame::HEADER => {
                let header = ContentHeader::parse(frame.payload).ok_or_else(bad)?;
                (self.body_bytes, self.missing_bytes) = (header.body_bytes, header.body_bytes);
                self.sent_ns = None;
                if self.wants_reply_to {
                    message::reply_to(header.properties)
                        .unwrap_or_default()
                        .clone_into(&mut self.reply_to);
                }
            }
            frame::BODY => {
                if self.missing_bytes == self.body_bytes {
                    self.sent_ns = message::sent_ns(frame.payload);
                }
                self.missing_bytes = self
                    .missing_bytes
                    .checked_sub(frame.payload.len() as u64)
                    .ok_or_else(bad)?;
            }
            _ => return self.read_method(frame),
        }
        Ok((self.missing_bytes == 0).then(|| match self.tag {
            Some(tag) => Event::Message {
                tag,
                sent_ns: self.sent_ns,
                reply_to: &self.reply_to,
            },
            None => Event::Returned,
        }))
    }

    #[inline]
    fn read_method(&mut self, frame: Frame<'_>) -> Result<Option<Event<'static>>> {
        self.tag = match Incoming::parse(frame)? {
            Some(Incoming::Message { tag, .. }) => Some(tag),
            Some(Incoming::Returned { .. }) => None,
            Some(Incoming::Confirmed(confirm)) => return Ok(Some(Event::Confirmed(confirm))),
            None => {
                return Ok(match interpret(frame)? {
                    Some(method!(Tx, tx::CommitOk {})) => Some(Event::Committed),
                    Some(method!(Basic, basic::GetEmpty {})) => Some(Event::Empty),
                    Some(method!(Channel, channel::CloseOk {})) => Some(Event::Closed),
                    _ => None,
                });
            }
        };
        Ok(None)
    }
}
