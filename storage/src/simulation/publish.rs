//! Invents messages and appends them.

use super::coverage::Reached;
use super::harness::{Harness, SEGMENT_BYTES};
use super::model::Sent;
use super::operation::Size;
use crate::disk::BLOCK_BYTES;
use crate::{Content, NewMessage, QueueId, Store, StoreError, Target};
use bytes::Bytes;
use std::rc::Rc;

const SERIAL_BITS: u32 = 24;
pub const EPOCH_MS: u64 = 100_000 << SERIAL_BITS;
/// Deadlines fall within this long after the epoch.
pub const EXPIRY_SPAN_MS: u16 = 20_000;

pub fn serial_of(enqueued_ms: u64) -> u32 {
    (enqueued_ms % (1 << SERIAL_BITS)) as u32
}

impl Harness {
    fn invent(&mut self, size: Size) -> Sent {
        let length_bytes_max = match size {
            Size::Tiny => 40,
            Size::Small => 700,
            Size::Blocks => 2 * BLOCK_BYTES,
            Size::Oversized => 3 * SEGMENT_BYTES as usize,
        };
        let mut payload = vec![0; self.rng.usize(..length_bytes_max)];
        // Zeros look like padding and like blocks that were never written.
        if self.rng.u8(..8) > 0 {
            self.rng.fill(&mut payload);
        }
        let envelope_bytes = self.rng.usize(..=payload.len().min(30));
        self.stamp((payload.len() - envelope_bytes) as u32, payload.into())
    }

    pub fn stamp(&mut self, body_bytes: u32, payload: Bytes) -> Sent {
        let serial = self.serial_next;
        self.serial_next += 1;
        // Wall clocks jump, both ways.
        let clock_ms = match self.rng.u8(..32) {
            0 => self.rng.u64(..2 * EPOCH_MS) >> SERIAL_BITS << SERIAL_BITS,
            _ => EPOCH_MS,
        };
        Sent {
            serial,
            payload,
            body_bytes,
            enqueued_ms: clock_ms + u64::from(serial),
            expires_ms: (self.rng.u8(..4) == 0)
                .then(|| EPOCH_MS + u64::from(self.rng.u16(..EXPIRY_SPAN_MS))),
        }
    }

    pub fn publish(&mut self, first_queue: u8, fanout: u8, count: u8, size: Size, mixed: bool) {
        if self.model.queues.is_empty() {
            self.create_queue(true);
        }
        let fanout = fanout.min(self.model.queues.len() as u8);
        let Some(first_queue) = first_queue.checked_rem(self.model.queues.len() as u8) else {
            return;
        };
        let queues = (0..fanout).filter_map(|nth| self.pick_queue(first_queue + nth));
        let queues = Vec::from_iter(queues);
        // One batch may go far past its credit, but not where that alone would fill the disk.
        let heeds_credit = self.is_small || self.is_filled || self.rng.bool();
        for published in 0..count {
            if (published == 0 || heeds_credit) && !self.may_publish() {
                self.count(Reached::Refused);
                break;
            }
            let target = |queue: &QueueId| Target {
                queue: *queue,
                priority: if mixed {
                    [0, 0, 1, 255][self.rng.usize(..4)]
                } else {
                    0
                },
                persistent: !mixed || self.rng.bool(),
            };
            let targets = Vec::from_iter(queues.iter().map(target));
            let sent = self.invent(size);
            self.append(&targets, sent);
        }
        queues.into_iter().for_each(|queue| self.check_queue(queue));
    }

    pub fn may_publish(&mut self) -> bool {
        let is_allowed = |store: &Store| store.has_credit() && !store.alarms().disk;
        is_allowed(self.store()) || (self.run_dry() && is_allowed(self.store()))
    }

    /// Returns whether the store accepted the message.
    pub fn append(&mut self, targets: &[Target], sent: Sent) -> bool {
        let (envelope, body) = sent
            .payload
            .split_at(sent.payload.len() - sent.body_bytes as usize);
        let content = match self.rng.u8(..4) {
            0 => Content::Shared {
                payload: sent.payload.clone(),
                body_bytes: sent.body_bytes,
            },
            _ => Content::Borrowed { envelope, body },
        };
        let message = NewMessage {
            content,
            enqueued_ms: sent.enqueued_ms,
            expires_ms: sent.expires_ms,
        };
        let ticket = match self.store().append(targets, message) {
            Ok(ticket) => ticket,
            Err(StoreError::NoSpace { .. } | StoreError::Failed(_)) => {
                self.count(Reached::Refused);
                return false;
            }
            Err(error) => panic!("message {} was refused: {error}", sent.serial),
        };
        tracing::trace!(
            "  append {} of {} bytes to {targets:?}",
            sent.serial,
            sent.payload.len()
        );
        self.count(Reached::Publish);
        self.coverage.count(Reached::Fanout, targets.len() > 1);
        let is_oversized = sent.payload.len() as u64 > SEGMENT_BYTES;
        self.coverage.count(Reached::Oversized, is_oversized);

        let sent = Rc::new(sent);
        let mut is_durable = false;
        for target in targets {
            is_durable |=
                (self.model).append(target.queue, target.priority, target.persistent, &sent);
        }
        if is_durable {
            self.model.promise(ticket);
        }
        self.sent.insert(sent.serial, sent);
        true
    }
}
