//! Walks a queue's ready messages without taking them.

use super::Store;
use super::consume::{head_of, want};
use crate::catalog::visible;
use crate::queue::Chore;
use crate::queue::cache::{SLOT_BYTES, State};
use crate::queue::lane::Want;
use crate::{Fetch, Head, LaneId, MessageId, QueueId};
use std::collections::VecDeque;
use std::ops::Range;

/// A place among a queue's ready messages, in the order that they would be taken. It never reaches
/// messages that were appended after it was made, so a walk always ends.
#[derive(Clone, Debug)]
pub struct Cursor {
    queue: QueueId,
    /// What is left of each lane.
    lanes: VecDeque<(LaneId, Range<u64>)>,
}

impl Store {
    /// A cursor at the head of a queue.
    pub fn cursor(&self, id: QueueId) -> Cursor {
        let lanes = self
            .catalog
            .queues
            .get(&id)
            .into_iter()
            .flat_map(|queue| &queue.lanes);
        Cursor {
            queue: id,
            lanes: lanes.map(|lane| (lane.id, 0..lane.next_sequence)).collect(),
        }
    }

    /// A cursor that reaches one message, if that is ready.
    pub fn cursor_at(&self, queue: QueueId, message: MessageId) -> Cursor {
        let only = message.sequence..message.sequence.saturating_add(1);
        let lanes = [(message.lane, only)].into();
        Cursor { queue, lanes }
    }

    /// Describes the message at a cursor. [`Store::read`] gives its bytes, and [`Store::remove`]
    /// deletes it. Then call [`Store::advance`].
    pub fn peek(&mut self, cursor: &mut Cursor) -> Fetch<Head> {
        let Some(queue) = visible(&mut self.catalog.queues, cursor.queue) else {
            return Fetch::Empty;
        };
        let first_in = |part: Option<&(LaneId, Range<u64>)>| {
            let (lane, left) = part?;
            let at = queue.search(*lane).ok()?;
            let first = queue.lanes[at].ready().first_from(left.start)?;
            left.contains(&first).then_some((at, first))
        };
        let (mut at, mut sequence) = loop {
            if let Some(found) = first_in(cursor.lanes.front()) {
                break found;
            } else if cursor.lanes.pop_front().is_none() {
                return Fetch::Empty;
            }
        };
        let priority = queue.lanes[at].id.priority();
        if let Some(rival) = first_in(
            cursor
                .lanes
                .get(1)
                .filter(|next| next.0.priority() == priority),
        ) {
            let slot = queue.lanes[rival.0].cache.find(rival.1);
            if slot.is_none_or(|(_, slot)| slot.entry.precedes <= sequence) {
                (at, sequence) = rival;
            }
        }
        let lane = &queue.lanes[at];
        match lane.cache.find(sequence) {
            Some((_, slot)) => {
                Fetch::Ready(head_of(lane, &slot.entry, self.catalog.roster.crashed_at))
            }
            None => want(queue, at, Want::Entries(sequence), &mut self.catalog.chores),
        }
    }

    /// Moves a cursor past the message that [`Store::peek`] gave.
    pub fn advance(&mut self, cursor: &mut Cursor, past: MessageId) {
        if let Some((_, left)) = cursor.lanes.iter_mut().find(|part| part.0 == past.lane) {
            left.start = past.sequence + 1;
        }
        let Some(queue) = visible(&mut self.catalog.queues, cursor.queue) else {
            return;
        };
        queue.consumed_bytes += SLOT_BYTES;
        self.catalog.chores.add(Chore::Sweep, queue);
        let ahead_bytes = self.paging.read_ahead_bytes(queue);
        // A walk must not leave a long queue in memory behind it.
        if let Some(lane) = queue.lane_mut(past.lane)
            && lane.cache.totals().bytes > ahead_bytes
            && let Some((at, slot)) = lane.cache.find(past.sequence)
            && slot.state == State::Ready
            && slot.entry.is_logged()
        {
            lane.note_oldest();
            self.paging
                .track(lane, |lane| lane.cache.update(at, |slot| slot.clear()));
            lane.cache.tidy();
        }
    }

    /// Moves a cursor past up to `count` messages without reading anything, and returns how many.
    /// It stops short where durable and transient messages mingle: step through those.
    pub fn skip(&self, cursor: &mut Cursor, count: u64) -> u64 {
        let Some(queue) = self.catalog.queues.get(&cursor.queue) else {
            return 0;
        };
        let ready = |lane: LaneId| queue.search(lane).ok().map(|at| queue.lanes[at].ready());
        let length = |(lane, left): &(LaneId, Range<u64>)| {
            ready(*lane).map_or(0, |ready| ready.count_in(left.clone()))
        };
        let mut to_skip = count;
        while let Some(part) = cursor.lanes.front() {
            let rival = cursor
                .lanes
                .get(1)
                .filter(|next| next.0.priority() == part.0.priority());
            let (own, rivals) = (length(part), rival.map_or(0, length));
            if own == 0 || own + rivals <= to_skip {
                to_skip -= own;
                cursor.lanes.pop_front();
                continue;
            }
            if let Some(next) = ready(part.0)
                .filter(|_| rivals == 0)
                .and_then(|ready| ready.nth_from(part.1.start, to_skip))
            {
                (cursor.lanes[0].1.start, to_skip) = (next, 0);
            }
            break;
        }
        count - to_skip
    }

    /// When the oldest ready message was enqueued. This never waits: if that message's entry is not
    /// in memory, it answers for the one before, and has it read for the next call.
    pub fn oldest_enqueued_ms(&mut self, id: QueueId) -> Option<u64> {
        let queue = visible(&mut self.catalog.queues, id)?;
        let mut oldest_ms = None;
        for at in 0..queue.lanes.len() {
            let lane = &mut queue.lanes[at];
            let Some(first) = lane.ready().first() else {
                continue;
            };
            lane.note_oldest();
            let (known, enqueued_ms) = lane.oldest;
            oldest_ms = Some(enqueued_ms.min(oldest_ms.unwrap_or(u64::MAX)));
            if known != first {
                want::<()>(queue, at, Want::Entries(0), &mut self.catalog.chores);
            }
        }
        oldest_ms
    }
}
