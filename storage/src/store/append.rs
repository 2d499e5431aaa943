//! Adds a message to its queues.

use super::Store;
use super::paging::page_out;
use crate::catalog::visible;
use crate::error::Result;
use crate::index::page::Entry;
use crate::log::Extent;
use crate::log::record::{MessageRecord, Place};
use crate::message::MESSAGE_BYTES_MAX;
use crate::queue::Chore;
use crate::queue::arena::copy_alone;
use crate::{Content, LaneId, NewMessage, StoreError, Target, Ticket};

/// Lists that are kept between appends, so that none allocates.
#[derive(Default)]
pub struct Scratch {
    placements: Vec<Placement>,
    /// The places that the record names.
    logged: Vec<Place>,
}

struct Placement {
    place: Place,
    cached: bool,
}

impl Placement {
    /// A transient message stays out of the log for as long as it fits in memory.
    #[inline]
    fn is_logged(&self) -> bool {
        self.place.lane.is_durable() || !self.cached
    }
}

impl Store {
    /// Appends a message to each of `targets`, and writes its bytes at most once.
    ///
    /// The message can be taken at once, and survives a crash once the ticket is durable. The ticket
    /// is [`Ticket::NONE`] if no target is durable. After an error nothing has been stored.
    #[inline]
    pub fn append(&mut self, targets: &[Target], message: NewMessage<'_>) -> Result<Ticket> {
        let (envelope, body) = message.content.parts();
        let payload_bytes = envelope.len() + body.len();
        if self.writer.is_large(payload_bytes) || self.failure.is_some() {
            self.check_room(payload_bytes as u64)?;
        }
        let record = MessageRecord {
            enqueued_ms: message.enqueued_ms,
            expires_ms: message.expires_ms,
            envelope,
            body,
        };
        self.place(targets, payload_bytes as u64);
        let (extent, ticket) = self.log(&record);
        self.counters.appended_bytes += payload_bytes as u64;

        let holders = self.scratch.logged.len() as u32;
        let mut shared = match &message.content {
            Content::Shared { payload, .. } => Some(payload.clone()),
            Content::Borrowed { .. } => None,
        };
        for placement in &self.scratch.placements {
            let place = &placement.place;
            let queue = (self.catalog.queues.get_mut(&place.queue)).expect("it was just placed");
            let lane = queue.lane_mut(place.lane).expect("it was just placed");
            let extent = if placement.is_logged() {
                extent
            } else {
                Extent::default()
            };
            let entry = Entry::new(place, &record, extent, holders);
            lane.enqueue(&entry, self.catalog.page_entries_max);
            if placement.cached {
                let payload = match (&shared, targets.len()) {
                    (Some(payload), _) => payload.clone(),
                    (None, 1) => lane.arena.copy(envelope, body),
                    (None, _) => shared.insert(copy_alone(envelope, body)).clone(),
                };
                self.paging
                    .track(lane, |lane| lane.cache.push(entry, Some(payload)));
                self.catalog.chores.add(Chore::Sweep, queue);
            }
            if placement.is_logged() {
                self.catalog.chores.add(Chore::Checkpoint, queue);
            }
        }
        Ok(ticket)
    }

    /// A large record makes its segment grow, and the whole log would wait if that failed.
    #[cold]
    fn check_room(&self, message_bytes: u64) -> Result<()> {
        let free_bytes = self.disk_free_bytes();
        if let Some(failure) = &self.failure {
            Err(StoreError::Failed(failure.clone()))
        } else if message_bytes > MESSAGE_BYTES_MAX {
            Err(StoreError::TooLarge {
                message_bytes,
                message_bytes_max: MESSAGE_BYTES_MAX,
            })
        } else if message_bytes > free_bytes {
            Err(StoreError::NoSpace {
                message_bytes,
                free_bytes,
            })
        } else {
            Ok(())
        }
    }

    /// Gives the message its number in each queue, and decides where it is cached.
    #[inline]
    fn place(&mut self, targets: &[Target], payload_bytes: u64) {
        self.scratch.placements.clear();
        self.scratch.logged.clear();
        let catalog = &mut self.catalog;
        for target in targets {
            let Some(queue) = visible(&mut catalog.queues, target.queue) else {
                continue;
            };
            let cached = self.paging.admits(queue, target.priority, payload_bytes);
            let lane = LaneId::new(target.priority, target.persistent && queue.durable);
            let at = queue.search_or_add(lane);
            let sibling = at.checked_sub(1).map(|before| &queue.lanes[before]);
            let place = Place {
                queue: target.queue,
                lane,
                sequence: queue.lanes[at].next_sequence,
                precedes: sibling
                    .filter(|sibling| sibling.id.priority() == target.priority)
                    .map_or(0, |durable| durable.next_sequence),
            };
            let placement = Placement { place, cached };
            if placement.is_logged() {
                if !lane.is_durable() {
                    // An index takes entries in order, so those still in memory go first.
                    let (files, entries_max) = (&mut catalog.files, catalog.page_entries_max);
                    self.checkpoints.tail_bytes +=
                        page_out(queue, at, &mut self.writer, files, entries_max);
                }
                self.scratch.logged.push(place);
            }
            queue.lanes[at].next_sequence += 1;
            self.scratch.placements.push(placement);
        }
    }

    #[inline]
    fn log(&mut self, record: &MessageRecord<'_>) -> (Extent, Ticket) {
        let places = &self.scratch.logged;
        if places.is_empty() {
            return (Extent::default(), Ticket::NONE);
        }
        let extent = self.writer.append_message(record, places);
        let holders = places.len() as u32;
        let durable = places
            .iter()
            .filter(|place| place.lane.is_durable())
            .count() as u32;
        self.catalog
            .files
            .claim(extent, holders, durable, holders - durable);
        let cost_bytes = super::checkpoints::replay_cost(extent, holders);
        self.checkpoints.tail_bytes += cost_bytes;
        self.lagging_bytes += cost_bytes;
        let ticket = match durable {
            0 => Ticket::NONE,
            _ => self.writer.issued().next(),
        };
        (extent, ticket)
    }
}
