//! Takes, reads and removes messages.

use super::Store;
use super::checkpoints::Checkpoints;
use crate::catalog::visible;
use crate::index::page::Entry;
use crate::log::Location;
use crate::log::files::FileTable;
use crate::queue::cache::{SLOT_BYTES, State};
use crate::queue::lane::{Lane, Load, Want};
use crate::queue::{Chore, Chores, Next, Queue};
use crate::{Fetch, Head, LaneId, Message, MessageId, QueueId};

impl Store {
    /// Takes the oldest ready message of the highest priority. It stays in the queue, taken, until
    /// [`Store::remove`] or [`Store::requeue`].
    #[inline]
    pub fn take(&mut self, id: QueueId) -> Fetch<Message> {
        self.take_and_remove_if(id, |_| false)
    }

    /// Like [`Store::take`] followed by [`Store::remove`] if `is_done` says so, and quicker.
    #[inline]
    pub fn take_and_remove_if(
        &mut self,
        id: QueueId,
        is_done: impl FnOnce(&Message) -> bool,
    ) -> Fetch<Message> {
        let chores = &mut self.catalog.chores;
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return Fetch::Empty;
        };
        let lane_at = match queue.next(None) {
            Next::Lane(at) => at,
            Next::Unknown(at) => return want(queue, at, Want::Ready(0), chores),
            Next::None => {
                queue.awaited = true;
                return Fetch::Empty;
            }
        };
        let lane = &mut queue.lanes[lane_at];
        let found = lane
            .ready()
            .first()
            .and_then(|first| lane.cache.find(first));
        let Some((at, slot)) = found.filter(|(_, slot)| slot.payload.is_some()) else {
            return want(queue, lane_at, Want::Ready(0), chores);
        };
        let (sequence, logged) = (slot.entry.sequence, slot.entry.is_logged());
        let head = head_of(lane, &slot.entry, self.catalog.roster.crashed_at);

        // A copy saves a read if the message comes back. Without the log, it is the only one.
        let keeps_copy = !logged || self.paging.has_room_for_taken();
        let (message, removed) = self.paging.track(lane, |lane| {
            lane.take(at, |slot| {
                let payload = slot.payload.take().expect("it was just seen");
                let message = Message { head, payload };
                if is_done(&message) {
                    slot.state = State::Gone;
                } else {
                    slot.state = State::Taken;
                    slot.payload = keeps_copy.then(|| message.payload.clone());
                }
                message
            })
        });
        if sequence >= lane.taken_below {
            lane.taken_below = sequence + 1;
            queue.has_new_takes |= lane.id.is_durable();
        }
        if sequence >= lane.read_ahead_at && lane.cache.totals().ready_payloads < lane.ready_count()
        {
            want::<()>(queue, lane_at, Want::Ahead, chores);
        }
        queue.consumed_bytes += message.payload.len() as u64 + SLOT_BYTES;
        chores.add(Chore::Sweep, queue);
        if let Some(entry) = removed.filter(Entry::is_logged) {
            release(
                &mut self.catalog.files,
                &mut self.checkpoints,
                head.id.lane,
                &entry,
            );
            chores.add_removal(queue);
        }
        Fetch::Ready(message)
    }

    /// Describes the message that [`Store::take`] would return, without reading its body.
    pub fn head(&mut self, queue: QueueId) -> Fetch<Head> {
        self.find_head(queue, None)
    }

    /// Describes the oldest ready message of one priority.
    pub fn head_at(&mut self, queue: QueueId, priority: u8) -> Fetch<Head> {
        self.find_head(queue, Some(priority))
    }

    /// The priorities that have ready messages, highest first.
    pub fn priorities(&self, id: QueueId) -> impl Iterator<Item = u8> {
        let lanes = self.lanes_of(id);
        (lanes.chunk_by(|one, other| one.id.priority() == other.id.priority()))
            .filter(|pair| pair.iter().any(|lane| lane.ready_count() > 0))
            .map(|pair| pair[0].id.priority())
    }

    fn find_head(&mut self, id: QueueId, priority: Option<u8>) -> Fetch<Head> {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return Fetch::Empty;
        };
        let at = match queue.next(priority) {
            Next::Lane(at) | Next::Unknown(at) => at,
            Next::None => return Fetch::Empty,
        };
        let lane = &queue.lanes[at];
        match lane
            .ready()
            .first()
            .and_then(|first| lane.cache.find(first))
        {
            Some((_, slot)) => {
                Fetch::Ready(head_of(lane, &slot.entry, self.catalog.roster.crashed_at))
            }
            None => want(queue, at, Want::Entries(0), &mut self.catalog.chores),
        }
    }

    /// Reads a ready or taken message, and leaves it as it is.
    pub fn read(&mut self, id: QueueId, message: MessageId) -> Fetch<Message> {
        let Some(queue) = visible(&mut self.catalog.queues, id) else {
            return Fetch::Empty;
        };
        let Ok(at) = queue.search(message.lane) else {
            return Fetch::Empty;
        };
        let (lane, sequence) = (&queue.lanes[at], message.sequence);
        let slot = lane.cache.find(sequence).map(|found| found.1);
        let wanted = match slot.map(|slot| (slot, &slot.payload)) {
            Some((slot, Some(payload))) => {
                let head = head_of(lane, &slot.entry, self.catalog.roster.crashed_at);
                let payload = payload.clone();
                queue.consumed_bytes += payload.len() as u64;
                return Fetch::Ready(Message { head, payload });
            }
            Some((slot, None)) if slot.state == State::Taken => Want::Taken(sequence),
            _ if lane.ready().contains(sequence) => Want::Ready(sequence),
            _ if lane.spilled.contains(sequence) => Want::Taken(sequence),
            _ => return Fetch::Empty,
        };
        want(queue, at, wanted, &mut self.catalog.chores)
    }

    /// Removes a taken message, or a ready one that [`Store::head`] or [`Store::read`] has returned
    /// since the last commit. The removal is durable within 100 ms, or with the next ticket.
    #[inline]
    pub fn remove(&mut self, id: QueueId, message: MessageId) {
        let catalog = &mut self.catalog;
        let Some(queue) = catalog.queues.get_mut(&id) else {
            return;
        };
        let Some(lane) = queue.lane_mut(message.lane) else {
            return;
        };
        match self
            .paging
            .track(lane, |lane| lane.remove(message.sequence))
        {
            Some(entry) if entry.is_logged() => release(
                &mut catalog.files,
                &mut self.checkpoints,
                message.lane,
                &entry,
            ),
            None if lane.remove_spilled(message.sequence) => {
                catalog.chores.add(Chore::Release, queue)
            }
            _ => return,
        }
        queue.consumed_bytes += SLOT_BYTES;
        catalog.chores.add_removal(queue);
    }
}

#[inline]
fn release(files: &mut FileTable, checkpoints: &mut Checkpoints, lane: LaneId, entry: &Entry) {
    files.release(entry.location.segment, lane.is_durable(), entry.claim());
    checkpoints.note_freed(entry.record_bytes);
}

#[inline]
pub(super) fn head_of(lane: &Lane, entry: &Entry, crashed_at: Location) -> Head {
    let survived_crash = lane.id.is_durable() && entry.location < crashed_at;
    Head {
        id: MessageId {
            lane: lane.id,
            sequence: entry.sequence,
        },
        body_bytes: entry.body_bytes,
        enqueued_ms: entry.enqueued_ms,
        expires_ms: entry.expires_ms(),
        redelivered: entry.sequence < lane.taken_below || survived_crash,
        returns: lane.marks.count(entry.sequence),
    }
}

/// Asks for a read. A lane has one at a time, and whoever else is waiting asks again after it.
pub(super) fn want<T>(
    queue: &mut Queue,
    lane_at: usize,
    wanted: Want,
    chores: &mut Chores,
) -> Fetch<T> {
    let load = &mut queue.lanes[lane_at].load;
    // Reads that someone is waiting for go before those that only look ahead.
    let is_waited_for = |want| !matches!(want, Want::Ahead | Want::Deadlines);
    let gives_way = match *load {
        Load::Idle | Load::Wanted(Want::Ahead) => true,
        Load::Wanted(other) => is_waited_for(wanted) && !is_waited_for(other),
        Load::Busy => false,
    };
    if gives_way {
        *load = Load::Wanted(wanted);
        chores.add(Chore::Load, queue);
    }
    Fetch::Loading
}
