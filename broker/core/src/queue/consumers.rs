//! Consumers: how they start and end, and when they may be given messages.

use std::mem;

use warren_access::Access;
use warren_routing::Table;

use super::{QueueKey, REPLY_QUEUE};
use crate::broker::Broker;
use crate::channel::{ChannelId, Prefetch};
use crate::definitions::Arguments;
use crate::encoder::Notice;
use crate::error::{BrokerError, refuse};

slotmap::new_key_type! {
    /// One consumer, until it ends.
    pub struct ConsumerId;
}

/// A request to consume.
#[derive(Clone, Copy, Debug)]
pub struct Subscription<'a> {
    /// The queue's name.
    pub queue: &'a str,
    /// The consumer's name within its channel. If it is empty, the broker picks one.
    pub tag: &'a str,
    /// Whether each message is settled as it is sent.
    pub auto_ack: bool,
    /// Whether the queue may have no other consumer.
    pub exclusive: bool,
    /// Its optional arguments.
    pub arguments: &'a Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    InRotation,
    /// Another is the queue's single active consumer.
    Standby,
    AtPrefetch,
    /// Its channel or connection lists it, and will resume it when there is room.
    Stalled,
}

pub(crate) struct Consumer {
    pub(super) tag: String,
    pub(super) channel: ChannelId,
    pub(super) auto_ack: bool,
    pub(super) priority: i64,
    pub(super) prefetch: Prefetch,
    pub(super) standing: Standing,
    pub(super) queue: QueueKey,
    /// Its key among its queue's consumers.
    ordinal: u64,
    pub(super) exclusive: bool,
    pub(super) arguments: Table,
    /// Its own limit on how long a delivery may stay unsettled.
    pub timeout_ms: Option<u64>,
}

impl Broker {
    /// Starts a consumer and returns its tag. Deliveries begin at the next flush.
    pub fn consume(
        &mut self,
        id: ChannelId,
        request: Subscription<'_>,
    ) -> Result<String, BrokerError> {
        let channel = &self.channels[id];
        let tag = match request.tag {
            "" => self.random_name("amq.ctag-"),
            tag => tag.to_owned(),
        };
        if channel.consumers.contains_key(&tag) || channel.is_reply_consumer(&tag) {
            refuse!(NotAllowed, "attempt to reuse consumer tag '{tag}'");
        }
        let limit = self.limits.channel_consumers_max;
        if let Some(limit) = limit.filter(|&it| channel.consumers.len() >= it) {
            refuse!(
                NotAllowed,
                "reached maximum ({limit}) of consumers per channel"
            );
        }
        if request.queue == REPLY_QUEUE {
            self.begin_reply_consumer(id, &tag, request.auto_ack)?;
            return Ok(tag);
        }

        let key = self.accessible_queue(&channel.session, Access::Read, request.queue)?;
        let (queue, resource) = (&self.queues[key], channel.session.queue(request.queue));
        let arguments = Arguments {
            table: request.arguments,
            resource,
        };
        let priority = arguments.integer("x-priority")?.unwrap_or(0);
        let timeout_ms = arguments.count("x-consumer-timeout")?;
        let first = queue
            .consumers
            .values()
            .next()
            .map(|&id| &self.consumers[id]);
        let is_single = queue.settings.single_active_consumer;
        if first.is_some_and(|first| first.exclusive)
            || (request.exclusive && (first.is_some() || is_single))
        {
            refuse!(AccessRefused, "{resource} in exclusive use");
        }

        let is_active = !is_single || first.is_none();
        let ordinal = queue
            .consumers
            .last_key_value()
            .map_or(0, |last| last.0 + 1);
        let consumer = self.consumers.insert(Consumer {
            tag: tag.clone(),
            channel: id,
            auto_ack: request.auto_ack,
            priority,
            prefetch: Prefetch {
                limit: channel.consumer_prefetch,
                outstanding: 0,
            },
            standing: Standing::Standby,
            timeout_ms,
            queue: key,
            ordinal,
            exclusive: request.exclusive,
            arguments: request.arguments.clone(),
        });
        self.channels[id].consumers.insert(tag.clone(), consumer);
        self.queues[key].consumers.insert(ordinal, consumer);
        if is_active {
            self.resume_consumer(consumer);
        }
        Ok(tag)
    }

    /// Ends the consumer called `tag`, if there is one. Its deliveries stay unsettled.
    pub fn cancel(&mut self, id: ChannelId, tag: &str) {
        if self.channels[id].is_reply_consumer(tag) {
            self.end_reply_consumer(id);
        } else if let Some(consumer) = self.channels[id].consumers.remove(tag) {
            self.end_consumer(consumer);
        }
    }

    /// Ends a consumer that its channel no longer lists.
    pub(crate) fn end_consumer(&mut self, id: ConsumerId) {
        let consumer = self.forget_consumer(id);
        let queue = &mut self.queues[consumer.queue];
        queue.consumers.remove(&consumer.ordinal);
        queue
            .rotation
            .note_end(queue.consumers.len(), &self.consumers);
        match queue.consumers.values().next() {
            Some(&next) if self.consumers[next].standing == Standing::Standby => {
                self.resume_consumer(next);
            }
            // It may have been the only one that wanted messages from a federation link.
            Some(_) => self.touch(consumer.queue),
            // Consumers that the broker itself sends away have not given the queue up.
            None if queue.definition.auto_delete && self.stop.is_none() => {
                self.retire_queue(consumer.queue);
            }
            None => {
                queue.last_used = self.clock.monotonic;
                self.touch(consumer.queue);
            }
        }
    }

    /// Tells everyone who reads from a queue that it is going.
    pub(crate) fn dismiss_readers(&mut self, key: QueueKey) {
        self.wake_fetchers(key);
        for id in mem::take(&mut self.queues[key].consumers).into_values() {
            let consumer = self.forget_consumer(id);
            self.channels[consumer.channel]
                .consumers
                .remove(&consumer.tag);
            self.notify(consumer.channel, Notice::Cancelled(&consumer.tag));
        }
    }

    /// Notes that some of a consumer's deliveries are settled. The consumer may have ended.
    #[inline]
    pub(crate) fn credit_consumer(&mut self, id: ConsumerId, count: u64) {
        if let Some(consumer) = self.consumers.get_mut(id) {
            consumer.prefetch.outstanding -= count;
            if consumer.standing == Standing::AtPrefetch {
                self.resume_consumer(id);
            }
        }
    }

    pub(super) fn resume_consumer(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        let queue = &mut self.queues[consumer.queue];
        consumer.standing = Standing::InRotation;
        queue.rotation.join(consumer.priority, id);
        self.schedule.touch(consumer.queue, &mut queue.slot);
    }

    fn forget_consumer(&mut self, id: ConsumerId) -> Consumer {
        let consumer = self.consumers.remove(id).expect("a consumer ends once");
        if consumer.standing == Standing::Stalled {
            let channel = &mut self.channels[consumer.channel];
            channel.stalled.note_end(&self.consumers);
            let connection = &mut self.connections[channel.session.connection];
            connection.stalled.note_end(&self.consumers);
        }
        consumer
    }
}
