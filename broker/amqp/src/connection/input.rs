//! Cutting the input into frames, and passing each to where it belongs.

use std::mem;

use warren_core::Broker;

use super::handshake::{Handshake, PROTOCOL_HEADER};
use super::{Connection, State};
use crate::exception::{Code, Exception};
use crate::wire::MethodId;
use crate::wire::frame::{self, Frame};

/// Whether a frame has been acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    /// It must be tried again once the connection is woken.
    Paused,
}

impl Connection {
    pub(super) fn receive(&mut self, broker: &mut Broker, input: &[u8]) {
        self.is_publishing &= input.is_empty();
        self.held.is_alarmed = broker.alarms().any();
        self.resume_with(broker, input);
        if self.release_held(broker) {
            self.resume_with(broker, &[]);
        }
        if self.held.is_alarmed && self.is_publishing && !input.is_empty() {
            self.limit_unfinished_messages(broker);
        }
    }

    /// Whether input that was put off may be acted on. Under an alarm its publishes are only held.
    pub(super) fn may_resume(&self, broker: &Broker) -> bool {
        broker.has_credit() || self.held.is_alarmed
    }

    /// Acts on what was left unread and then on `input`, of which only the ends are ever copied.
    fn resume_with(&mut self, broker: &mut Broker, mut input: &[u8]) {
        let mut unread = mem::take(&mut self.unread);
        self.is_yielding &= !self.may_resume(broker);
        self.is_paused = self.is_yielding || broker.output(self.id).is_congested();
        while !unread.is_empty() {
            let left_bytes = self.consume(broker, &unread).len();
            unread.drain(..unread.len() - left_bytes);
            if unread.is_empty() || input.is_empty() {
                break;
            }
            let wanted_bytes = if self.is_paused {
                input.len()
            } else {
                frame::missing_bytes(&unread)
            };
            let (more, rest) = input.split_at(wanted_bytes.min(input.len()));
            unread.extend_from_slice(more);
            input = rest;
        }
        self.unread = if unread.is_empty() {
            self.consume(broker, input).to_vec()
        } else {
            unread
        };
    }

    /// Returns what must wait for more input, or for a pause to end.
    fn consume<'a>(&mut self, broker: &mut Broker, mut input: &'a [u8]) -> &'a [u8] {
        while !input.is_empty() {
            match self.state {
                State::Closed => return &[],
                _ if self.is_paused => break,
                _ if broker.is_turn_spent() => {
                    (self.is_yielding, self.is_paused) = (true, true);
                    break;
                }
                _ => {}
            }
            match self.step(broker, input) {
                Ok(Some(rest)) => input = rest,
                Ok(None) => break,
                Err(exception) => {
                    self.close(broker, &exception, MethodId::NONE);
                    // With the framing lost, the client's answer could not be found.
                    self.state = State::Closed;
                }
            }
        }
        input
    }

    /// Acts on the start of `input`. Returns the rest, or `None` if nothing can be done yet. An
    /// error is one of framing.
    #[inline]
    fn step<'a>(
        &mut self,
        broker: &mut Broker,
        input: &'a [u8],
    ) -> Result<Option<&'a [u8]>, Exception> {
        if let State::Opening(Handshake::ProtocolHeader) = self.state {
            let split = input.split_first_chunk::<{ PROTOCOL_HEADER.len() }>();
            return Ok(split.map(|(header, rest)| {
                self.greet(broker, header);
                rest
            }));
        }
        if self.body_frame.is_some() {
            return self.continue_body_frame(broker, input).map(Some);
        }
        let Some((frame, mut rest)) = Frame::split(input, self.frame_bytes_max)? else {
            return Ok(self.begin_body_frame(input));
        };
        match self.handle(broker, frame, &mut rest) {
            Ok(Progress::Done) => {}
            Ok(Progress::Paused) => {
                self.is_paused = true;
                return Ok(None);
            }
            Err(exception) => self.raise(broker, frame.head.channel, &exception, frame.method_id()),
        }
        Ok(Some(rest))
    }

    /// A publish may also take its content from the start of `rest`.
    #[inline]
    fn handle(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
        rest: &mut &[u8],
    ) -> Result<Progress, Exception> {
        match (&self.state, frame.head.kind, frame.head.channel) {
            (State::Closing, ..) => self.await_close_ok(broker, frame),
            (_, frame::HEARTBEAT, 0) => {}
            (_, frame::HEARTBEAT, _) => {
                return Err(Code::UnexpectedFrame.because("heartbeat on a channel other than 0"));
            }
            (_, frame::METHOD | frame::HEADER | frame::BODY, channel) => {
                if self.held.is_in_force() && self.hold(broker, frame) {
                    return Ok(Progress::Done);
                }
                if channel != 0 {
                    return self.handle_on_channel(broker, frame, rest);
                }
                // The answer to a close promises that the connection's acks are durable.
                if frame.method_id() == MethodId::CONNECTION_CLOSE
                    && broker.is_acknowledging(self.id)
                {
                    return Ok(Progress::Paused);
                }
                self.control(broker, frame)?;
                self.is_paused = broker.output(self.id).is_congested();
            }
            _ => return Err(frame.head.fault("unknown_frame")),
        }
        Ok(Progress::Done)
    }
}
