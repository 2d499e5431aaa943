//! Consumers that wait for room in their channel's prefetch or their connection's output.
//!
//! Room for one message must not cost a visit to thousands of queues. So in a long list it is
//! offered to one queue's consumers at a time, oldest first, until it is used up.

use std::collections::VecDeque;

use super::ConsumerId;
use super::rotation::Consumers;
use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::connection::ConnectionId;

/// A list up to this long is resumed all at once.
const SHORT_LIST_MAX: usize = 16;

/// What consumers wait for.
#[derive(Clone, Copy)]
pub(crate) enum Room {
    Prefetch(ChannelId),
    Output(ConnectionId),
}

/// Consumers that wait for the same room. As in a rotation, one that has ended stays listed.
#[derive(Default)]
pub(crate) struct Stalled {
    ids: VecDeque<ConsumerId>,
    ended_count: usize,
    /// Whether some have been offered the room, and the schedule will come back for the others.
    has_offer_out: bool,
}

impl Stalled {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub(super) fn push(&mut self, id: ConsumerId) {
        self.ids.push_back(id);
    }

    /// Notes that a consumer which may be listed has ended.
    pub(super) fn note_end(&mut self, consumers: &Consumers) {
        self.ended_count += 1;
        if 2 * self.ended_count > self.ids.len() {
            self.ids.retain(|&id| consumers.contains_key(id));
            self.ended_count = 0;
        }
    }

    /// Takes those who are next. A queue's consumers stall one after another, and are resumed
    /// together so that they keep their turns and priorities.
    fn take_next(&mut self, consumers: &Consumers) -> Vec<ConsumerId> {
        let queue_of = |id: &ConsumerId| consumers.get(*id).map(|consumer| consumer.queue);
        let first_queue = self.ids.front().map(queue_of);
        let is_next =
            |id: &_| self.ids.len() <= SHORT_LIST_MAX || Some(queue_of(id)) == first_queue;
        let count = self.ids.iter().take_while(|id| is_next(id)).count();
        let next = self.ids.drain(..count);
        next.filter(|&id| consumers.contains_key(id)).collect()
    }
}

impl Broker {
    /// Resumes consumers that wait for `room`, if there is any of it.
    pub(crate) fn offer_room(&mut self, room: Room) {
        self.make_offer(room, false);
    }

    /// Passes on what is left of `room`, once those who were offered it have had their turn.
    pub(super) fn renew_offer(&mut self, room: Room) {
        self.make_offer(room, true);
    }

    fn make_offer(&mut self, room: Room, is_renewal: bool) {
        let waiting = match room {
            Room::Prefetch(id) => (self.channels.get_mut(id))
                .map(|it| (&mut it.stalled, !it.shared_prefetch.is_full())),
            Room::Output(id) => (self.connections.get_mut(id))
                .map(|it| (&mut it.stalled, it.output.has_room_for_delivery())),
        };
        let Some((stalled, has_room)) = waiting else {
            return;
        };
        stalled.has_offer_out &= !is_renewal;
        if stalled.has_offer_out || !has_room {
            return;
        }
        let next = stalled.take_next(&self.consumers);
        if !stalled.is_empty() {
            stalled.has_offer_out = true;
            self.schedule.offers.push_back(room);
        }
        // The first may take all of it, and then all stall again in the same order.
        for &id in next.iter().skip(1).chain(next.first()) {
            self.resume_consumer(id);
        }
    }
}
