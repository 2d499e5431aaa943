//! Putting a published message together from its frames.
//!
//! A message that has arrived whole goes to the broker straight from the read buffer. Any other
//! gathers in one allocation, which the store then keeps as it is.

use std::collections::BinaryHeap;
use std::mem;

use bytes::Bytes;
use warren_core::{Broker, Envelope, Payload};

use super::Connection;
use super::channel::Channel;
use crate::exception::{Code, Exception};
use crate::wire::decode::{ContentHeader, Publish, WholeContent};
use crate::wire::frame::{self, Frame, Head};
use crate::wire::{BASIC_CLASS, MethodId, method};

/// A body's allocation is at most this many times what has arrived, whatever size was claimed.
const GROWTH_FACTOR: usize = 8;
/// A connection keeps no larger buffer for its next envelope.
const IDLE_ENVELOPE_BYTES_MAX: usize = 4 << 10;

/// Under an alarm, a connection's unfinished bodies may total twice the largest one, or else this.
const UNFINISHED_BYTES_MIN: u64 = 8 << 20;

/// The frame that must come next on a channel.
pub(super) enum Expecting {
    Method,
    Header { envelope: Vec<u8>, mandatory: bool },
    Body(Assembly),
}

pub(super) struct Assembly {
    /// The envelope, then the body so far.
    payload: Vec<u8>,
    body_bytes: usize,
    missing_bytes: usize,
    mandatory: bool,
}

impl Assembly {
    fn arrived_bytes(&self) -> usize {
        self.body_bytes - self.missing_bytes
    }

    fn extend(&mut self, part: &[u8]) {
        if self.payload.capacity() - self.payload.len() < part.len() {
            let arrived_bytes = self.arrived_bytes() + part.len();
            self.payload
                .reserve_exact(self.missing_bytes.min(arrived_bytes * GROWTH_FACTOR));
        }
        self.payload.extend_from_slice(part);
        self.missing_bytes -= part.len();
    }
}

/// A body frame that is taken in as it arrives, so that it need not be gathered twice.
#[derive(Clone, Copy)]
pub(super) struct BodyFrame {
    head: Head,
    missing_bytes: usize,
}

impl Channel {
    #[inline]
    pub(super) fn begin_publish(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
        rest: &mut &[u8],
        frame_bytes_max: usize,
        envelope: &mut Vec<u8>,
    ) -> Result<(), Exception> {
        let Publish {
            address,
            mandatory,
            immediate,
        } = Publish::parse(frame.arguments()).ok_or_else(|| method::undecodable(frame))?;
        if immediate {
            return Err(Code::NotImplemented.because("immediate=true"));
        }
        envelope.clear();
        Envelope::begin(envelope, address);
        let Some((content, after)) = WholeContent::split(rest, frame.head.channel, frame_bytes_max)
        else {
            let envelope = envelope.clone();
            self.expecting = Expecting::Header {
                envelope,
                mandatory,
            };
            return Ok(());
        };
        *rest = after;
        envelope.extend_from_slice(content.properties);
        let published = broker.publish(
            self.id,
            Payload::borrowed(envelope, content.body),
            mandatory,
        );
        if envelope.capacity() > IDLE_ENVELOPE_BYTES_MAX {
            *envelope = Vec::new();
        }
        Ok(published?)
    }

    /// Takes the next frame of a publish that has begun.
    pub(super) fn add_content(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
    ) -> Result<(), Exception> {
        let unexpected = |cause: &str| Err(Code::UnexpectedFrame.because(cause));
        match (&mut self.expecting, frame.head.kind) {
            (
                Expecting::Header {
                    envelope,
                    mandatory,
                },
                frame::HEADER,
            ) => {
                let header = ContentHeader::parse(frame.payload);
                let header = header.ok_or_else(|| frame.head.fault("truncated content header"))?;
                if header.class != BASIC_CLASS {
                    let class = header.class;
                    return unexpected(&format!(
                        "expected content header for class 60, got one for class {class} instead"
                    ));
                }
                broker.check_body_size(header.body_bytes)?;
                self.expecting = Expecting::Body(Assembly {
                    payload: [envelope, header.properties].concat(),
                    body_bytes: header.body_bytes as usize,
                    missing_bytes: header.body_bytes as usize,
                    mandatory: *mandatory,
                });
            }
            (Expecting::Body(assembly), frame::BODY)
                if frame.payload.len() <= assembly.missing_bytes =>
            {
                assembly.extend(frame.payload);
            }
            (Expecting::Body(_), frame::BODY) => {
                return Err(frame
                    .head
                    .fault("the body is longer than its content header says"));
            }
            (Expecting::Body(_), _) => {
                return unexpected("expected content body, got non content body frame instead");
            }
            _ => {
                return unexpected(
                    "expected content header for class 60, got non content header frame instead",
                );
            }
        }
        self.publish_if_complete(broker)
    }

    fn publish_if_complete(&mut self, broker: &mut Broker) -> Result<(), Exception> {
        if let Expecting::Body(Assembly {
            missing_bytes: 0, ..
        }) = self.expecting
            && let Expecting::Body(assembly) = mem::replace(&mut self.expecting, Expecting::Method)
        {
            let payload = Bytes::from(assembly.payload);
            broker.publish(
                self.id,
                Payload::shared(&payload, assembly.body_bytes),
                assembly.mandatory,
            )?;
        }
        Ok(())
    }
}

impl Connection {
    /// If `input` is the start of a body frame that fits its message, returns what follows the head.
    pub(super) fn begin_body_frame<'a>(&mut self, input: &'a [u8]) -> Option<&'a [u8]> {
        let head = Head::parse(input).filter(|head| head.kind == frame::BODY)?;
        let missing_bytes = head.payload_bytes;
        if self.assembly(head.channel)?.missing_bytes < missing_bytes {
            return None;
        }
        self.body_frame = Some(BodyFrame {
            head,
            missing_bytes,
        });
        Some(&input[frame::HEAD_BYTES..])
    }

    /// Takes what `input` has of the body frame in progress, and returns the rest.
    pub(super) fn continue_body_frame<'a>(
        &mut self,
        broker: &mut Broker,
        input: &'a [u8],
    ) -> Result<&'a [u8], Exception> {
        let Some(BodyFrame {
            head,
            missing_bytes,
        }) = self.body_frame.take()
        else {
            return Ok(input);
        };
        self.is_publishing = true;
        let (part, rest) = input.split_at(missing_bytes.min(input.len()));
        if let Some(assembly) = self.assembly(head.channel) {
            assembly.extend(part);
        }
        let Some((&end, rest)) = rest.split_first() else {
            let missing_bytes = missing_bytes - part.len();
            self.body_frame = Some(BodyFrame {
                head,
                missing_bytes,
            });
            return Ok(rest);
        };
        head.check_end(end)?;
        if let Some(Some(channel)) = self.channels.get_mut(&head.channel)
            && let Err(exception) = channel.publish_if_complete(broker)
        {
            self.raise(broker, head.channel, &exception, MethodId::PUBLISH);
        }
        Ok(rest)
    }

    /// An alarm lets a message that has begun be finished, and a client can begin one on every
    /// channel. Holding them instead would keep the memory that the alarm waits for.
    #[cold]
    pub(super) fn limit_unfinished_messages(&mut self, broker: &mut Broker) {
        let limit = UNFINISHED_BYTES_MIN.max(2 * broker.limits().message_bytes_max);
        let size_on = |(&number, open): (&u16, &Option<Channel>)| match &open.as_ref()?.expecting {
            Expecting::Body(assembly) => Some((assembly.arrived_bytes() as u64, number)),
            _ => None,
        };
        let mut sizes = BinaryHeap::from_iter(self.channels.iter().filter_map(size_on));
        let mut total_bytes: u64 = sizes.iter().map(|size| size.0).sum();
        while total_bytes > limit
            && let Some((arrived_bytes, number)) = sizes.pop()
        {
            let exception = Code::PreconditionFailed.because(format!(
                "the connection's unfinished messages exceed {limit} bytes during a resource alarm"
            ));
            self.raise(broker, number, &exception, MethodId::PUBLISH);
            total_bytes -= arrived_bytes;
        }
    }

    fn assembly(&mut self, number: u16) -> Option<&mut Assembly> {
        match &mut self.channels.get_mut(&number)?.as_mut()?.expecting {
            Expecting::Body(assembly) => Some(assembly),
            _ => None,
        }
    }
}
