//! Gives taken messages back: at once, or after a time parked.

use super::Store;
use super::paging::page_out;
use crate::catalog::visible;
use crate::queue::Chore;
use crate::queue::lane::Lane;
use crate::{MessageId, QueueId};

impl Store {
    /// Puts a taken message back in its original place.
    pub fn requeue(&mut self, id: QueueId, message: MessageId) {
        self.change_lane(id, message, false, |lane| lane.requeue(message.sequence));
    }

    /// Adds one to a taken message's [`Head::returns`](crate::Head::returns), and returns that. The
    /// count becomes durable as a removal does.
    pub fn count_return(&mut self, id: QueueId, message: MessageId) -> u32 {
        let counted = self.change_lane(id, message, true, |lane| {
            lane.count_return(message.sequence)
        });
        counted.flatten().unwrap_or(0)
    }

    /// Sets a taken message aside until [`Store::resume`]. It stays parked over a restart, takes no
    /// memory of its own, and goes with a purge.
    pub fn park(&mut self, id: QueueId, message: MessageId) {
        let catalog = &mut self.catalog;
        if let Some(queue) = visible(&mut catalog.queues, id)
            && let Ok(at) = queue.search(message.lane)
            && message.sequence >= queue.lanes[at].paged_below
        {
            let (files, entries_max) = (&mut catalog.files, catalog.page_entries_max);
            self.checkpoints.tail_bytes +=
                page_out(queue, at, &mut self.writer, files, entries_max);
        }
        self.change_lane(id, message, true, |lane| lane.park(message.sequence));
    }

    /// Makes a parked message ready, in its original place.
    pub fn resume(&mut self, id: QueueId, message: MessageId) {
        self.change_lane(id, message, true, |lane| lane.resume(message.sequence));
    }

    /// One of a queue's parked messages, for a caller that has lost track of them.
    pub fn first_parked(&self, id: QueueId) -> Option<MessageId> {
        self.catalog.queues.get(&id)?.lanes.iter().find_map(|lane| {
            let sequence = lane.marks.parked.first()?;
            Some(MessageId {
                lane: lane.id,
                sequence,
            })
        })
    }

    fn change_lane<T>(
        &mut self,
        id: QueueId,
        message: MessageId,
        changes_marks: bool,
        change: impl FnOnce(&mut Lane) -> T,
    ) -> Option<T> {
        let queue = visible(&mut self.catalog.queues, id)?;
        let result = self.paging.track(queue.lane_mut(message.lane)?, change);
        self.catalog.chores.add(Chore::Sweep, queue);
        if changes_marks {
            self.catalog.chores.add_removal(queue);
        }
        Some(result)
    }
}
