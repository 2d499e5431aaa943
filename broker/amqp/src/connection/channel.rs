//! Opening and closing channels, and sorting the frames that arrive on them.

use amq_protocol::protocol::channel;
use warren_core::{Broker, ChannelId};

use super::input::Progress;
use super::publish::Expecting;
use super::{Connection, State};
use crate::exception::{Code, Exception};
use crate::wire::MethodId;
use crate::wire::decode::Settlement;
use crate::wire::encode::ChannelEncoder;
use crate::wire::frame::{self, Frame};
use crate::wire::method::{self, of};

pub(super) struct Channel {
    pub id: ChannelId,
    pub expecting: Expecting,
    /// What an empty queue name stands for.
    pub last_declared_queue: Option<String>,
    /// The count for a purge whose answer has been put off.
    pub purged: Option<u64>,
}

impl Connection {
    #[inline]
    pub(super) fn handle_on_channel(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
        rest: &mut &[u8],
    ) -> Result<Progress, Exception> {
        let number = frame.head.channel;
        let Some(Some(channel)) = self.channels.get_mut(&number) else {
            self.handle_on_closed_channel(broker, frame)?;
            self.is_paused = broker.output(self.id).is_congested();
            return Ok(Progress::Done);
        };
        let id = frame.method_id();
        if let Some(Settlement {
            tag,
            multiple,
            outcome,
        }) = Settlement::parse(frame)
            && matches!(channel.expecting, Expecting::Method)
        {
            broker.settle(channel.id, tag, multiple, outcome)?;
        } else if !matches!(channel.expecting, Expecting::Method) {
            self.is_publishing = true;
            if let Err(exception) = channel.add_content(broker, frame) {
                self.raise(broker, number, &exception, MethodId::PUBLISH);
            }
        } else if id == MethodId::PUBLISH {
            self.is_publishing = true;
            channel.begin_publish(
                broker,
                frame,
                rest,
                self.frame_bytes_max,
                &mut self.envelope,
            )?;
        } else if frame.head.kind == frame::METHOD {
            broker.flush();
            let progress = self.serve_request(broker, frame)?;
            self.is_paused = broker.output(self.id).is_congested();
            return Ok(progress);
        } else {
            return Err(Code::UnexpectedFrame
                .because("expected method frame, got non method frame instead"));
        }
        Ok(Progress::Done)
    }

    pub(super) fn close_overdue_channels(&mut self, broker: &mut Broker) {
        while let Some((id, timeout)) = broker.overdue_channel(self.id)
            && let Some((&number, _)) = (self.channels.iter())
                .find(|(_, open)| open.as_ref().is_some_and(|open| open.id == id))
        {
            let exception = Code::PreconditionFailed.because(format!(
                "delivery acknowledgement on channel {number} timed out. Timeout value used: {} ms. \
                 This timeout value can be configured, see consumers doc guide to learn more",
                timeout.as_millis()
            ));
            self.raise(broker, number, &exception, MethodId::NONE);
        }
    }

    /// Closes the channel or the whole connection, as the exception demands.
    #[cold]
    pub(super) fn raise(
        &mut self,
        broker: &mut Broker,
        number: u16,
        exception: &Exception,
        cause: MethodId,
    ) {
        let slot = self
            .channels
            .get_mut(&number)
            .filter(|_| exception.code.spares_connection());
        let Some(channel) = slot.and_then(Option::take) else {
            return self.close(broker, exception, cause);
        };
        let text = exception.to_string();
        tracing::info!(peer = %self.peer.address, "closing channel {number}: {text:?}");
        broker.flush();
        broker.close_channel(channel.id);
        let close = channel::Close {
            reply_code: exception.code as u16,
            reply_text: method::short(&text),
            class_id: cause.0,
            method_id: cause.1,
        };
        self.send(broker, number, of!(Channel, channel, Close, close));
    }

    fn handle_on_closed_channel(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
    ) -> Result<(), Exception> {
        let number = frame.head.channel;
        let is_closing = self.channels.contains_key(&number);
        match frame.method_id() {
            MethodId::CHANNEL_CLOSE_OK if is_closing => {
                self.channels.remove(&number);
            }
            // The two closes crossed. The client's answer to ours is still to come.
            MethodId::CHANNEL_CLOSE if is_closing => {
                self.send(broker, number, of!(Channel, channel, CloseOk))
            }
            // Some clients, when closes cross, give no answer and use the number again.
            MethodId::CHANNEL_OPEN => self.open_channel(broker, frame)?,
            _ if is_closing => {}
            _ => return Err(Code::ChannelError.because("expected 'channel.open'")),
        }
        Ok(())
    }

    fn open_channel(&mut self, broker: &mut Broker, frame: Frame<'_>) -> Result<(), Exception> {
        let State::Running(session) = &self.state else {
            return Err(self.unexpected_method());
        };
        method::parse(frame)?;
        let (number, limit) = (frame.head.channel, self.channel_max);
        self.channels.remove(&number);
        if self.channels.len() >= limit.into() {
            return Err(Code::NotAllowed.because(format!(
                "number of channels opened ({limit}) has reached the negotiated channel_max ({limit})"
            )));
        }
        let encoder = ChannelEncoder {
            channel: number,
            frame_bytes_max: self.frame_bytes_max,
            notifies_cancel: self.capabilities.cancel_notify,
        };
        let channel = Channel {
            id: broker.open_channel(session, Box::new(encoder))?,
            expecting: Expecting::Method,
            last_declared_queue: None,
            purged: None,
        };
        self.channels.insert(number, Some(channel));
        self.send(broker, number, of!(Channel, channel, OpenOk));
        Ok(())
    }
}
