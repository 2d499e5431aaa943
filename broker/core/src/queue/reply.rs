//! Direct reply-to: replies that go straight to the requester's channel, through no queue.

use super::QueueStatus;
use crate::broker::Broker;
use crate::channel::{Channel, ChannelId};
use crate::encoder::Delivery;
use crate::error::{BrokerError, refuse};
use crate::message::Payload;
use crate::session::Session;

/// The name that a requester consumes from and puts in `reply_to`.
pub(crate) const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
/// Replies have nowhere to wait, so they are dropped while this much waits for their connection.
const WAITING_BYTES_MAX: usize = 16 << 20;

pub(crate) struct ReplyConsumer {
    tag: String,
    /// What `reply_to` is rewritten to.
    pub address: String,
}

pub(crate) fn is_reply_name(name: &str) -> bool {
    let token = name.strip_prefix(REPLY_QUEUE);
    token.is_some_and(|token| token.is_empty() || token.starts_with('.'))
}

impl Channel {
    pub(super) fn is_reply_consumer(&self, tag: &str) -> bool {
        self.reply_consumer
            .as_ref()
            .is_some_and(|consumer| consumer.tag == tag)
    }
}

impl Broker {
    pub(super) fn begin_reply_consumer(
        &mut self,
        id: ChannelId,
        tag: &str,
        auto_ack: bool,
    ) -> Result<(), BrokerError> {
        if self.channels[id].reply_consumer.is_some() {
            refuse!(PreconditionFailed, "reply consumer already set");
        }
        if !auto_ack {
            refuse!(PreconditionFailed, "reply consumer cannot acknowledge");
        }
        let (tag, address) = (tag.to_owned(), self.random_name(&format!("{REPLY_QUEUE}.")));
        self.reply_channels.insert(address.clone(), id);
        self.channels[id].reply_consumer = Some(ReplyConsumer { tag, address });
        Ok(())
    }

    pub(crate) fn end_reply_consumer(&mut self, id: ChannelId) {
        if let Some(consumer) = self.channels[id].reply_consumer.take() {
            self.reply_channels.remove(&consumer.address);
        }
    }

    /// Lets a server ask whether its requester is still there.
    pub(crate) fn reply_queue_status(
        &self,
        session: &Session,
        name: &str,
    ) -> Result<QueueStatus, BrokerError> {
        let is_here = |&id: &ChannelId| self.channels[id].session.vhost_key == session.vhost_key;
        if name != REPLY_QUEUE && !self.reply_channels.get(name).is_some_and(is_here) {
            return Err(session.queue(name).not_found());
        }
        Ok(QueueStatus {
            name: name.to_owned(),
            consumers: 1,
            ..QueueStatus::default()
        })
    }

    #[inline]
    pub(crate) fn deliver_replies(&mut self, channels: &[ChannelId], payload: Payload<'_>) {
        for &id in channels {
            if let Some(channel) = self.channels.get_mut(id)
                && channel.reply_consumer.is_some()
                && let connection = &mut self.connections[channel.session.connection]
                && connection.output.waiting_bytes() < WAITING_BYTES_MAX
                && let Some(envelope) = payload.envelope()
            {
                channel.counters.deliveries.count(false, true, false);
                let tag = channel.next_delivery_tag();
                let delivery = Delivery {
                    tag,
                    redelivered: false,
                    envelope,
                    payload,
                };
                let consumer = channel.reply_consumer.as_ref().expect("checked above");
                connection.output.write_delivery(|output| {
                    channel.encoder.deliver(output, &consumer.tag, &delivery);
                });
                connection.bell.ring();
            }
        }
    }
}
