//! Takes, reads and removes messages, and checks each answer against the model.

use super::coverage::Reached;
use super::harness::{Harness, ROUNDS_MAX, pick};
use super::model::{Entry, Turn};
use super::operation::Afterwards;
use super::publish::serial_of;
use crate::disk::Faults;
use crate::{Depth, Fetch, Head, Message, MessageId, QueueId, Store, Target};
use bytes::Bytes;
use std::cmp::Reverse;
use std::time::Duration;

/// How long a consumer bears with a faulty disk before it turns to something else.
const IMPATIENT_ROUNDS: u32 = 12;
const ROUND_INTERVAL: Duration = Duration::from_millis(50);

/// What `take`, `read` and the heads have in common.
pub trait Answer {
    fn head(&self) -> &Head;
    fn payload(&self) -> Option<&Bytes>;
}

impl Answer for Head {
    fn head(&self) -> &Head {
        self
    }

    fn payload(&self) -> Option<&Bytes> {
        None
    }
}

impl Answer for Message {
    fn head(&self) -> &Head {
        &self.head
    }

    fn payload(&self) -> Option<&Bytes> {
        Some(&self.payload)
    }
}

pub fn turn_of(head: &Head) -> Turn {
    Turn {
        priority: Reverse(head.id.lane.priority()),
        serial: serial_of(head.enqueued_ms),
    }
}

/// A fault or a crash kept the store from answering.
pub struct Hindered;

impl Harness {
    /// Asks until the store has a message or says that there is none. A full disk is no excuse.
    pub fn fetch<T: Answer>(
        &mut self,
        queue: QueueId,
        mut ask: impl FnMut(&mut Store) -> Fetch<T>,
    ) -> Result<Option<T>, Hindered> {
        let has_excuse = self.faults != Faults::default() || self.stalled.is_some();
        let mut is_waiting = false;
        for round in 0..ROUNDS_MAX {
            // Like a real consumer, ask again only when told to.
            if !is_waiting {
                match ask(self.store()) {
                    Fetch::Empty => return Ok(None),
                    Fetch::Loading => _ = self.loading.insert(queue),
                    Fetch::Ready(answer) => {
                        self.check_content(&answer);
                        if self.lost_serial() != Some(turn_of(answer.head()).serial) {
                            return Ok(Some(answer));
                        }
                        // Its head is intact, or a copy was. The model has already let it go.
                        self.store().remove(queue, answer.head().id);
                        continue;
                    }
                }
            }
            if self.is_down() || (has_excuse && round > IMPATIENT_ROUNDS) {
                return Err(Hindered);
            }
            let is_stuck = !self.disk.step() && is_waiting;
            self.commit(if is_stuck {
                ROUND_INTERVAL
            } else {
                Duration::ZERO
            });
            is_waiting = self.loading.contains(&queue);
        }
        panic!("queue {queue} never becomes readable");
    }

    pub fn check_content(&self, answer: &impl Answer) {
        let head = answer.head();
        let sent = self.sent.get(&serial_of(head.enqueued_ms));
        let sent = sent.unwrap_or_else(|| panic!("{head:?} was never published"));
        assert_eq!(
            (head.body_bytes, head.enqueued_ms, head.expires_ms),
            (sent.body_bytes, sent.enqueued_ms, sent.expires_ms),
            "the head of message {} was altered",
            sent.serial,
        );
        let is_intact = answer
            .payload()
            .is_none_or(|payload| *payload == sent.payload);
        assert!(is_intact, "the body of message {} was altered", sent.serial);
    }

    /// Checks that `head` is the queue's next message, or its next at `priority`.
    pub fn check_next(&mut self, queue: QueueId, priority: Option<u8>, head: Option<&Head>) {
        let mut ready = self.model.queue(queue).ready.iter();
        let expected = ready.find(|(turn, _)| priority.is_none_or(|at| at == turn.priority.0));
        assert_eq!(
            head.map(turn_of),
            expected.map(|(turn, _)| *turn),
            "queue {queue} gave the wrong message",
        );
        if let Some((head, (_, entry))) = head.zip(expected) {
            check_flags(head, entry);
        }
    }

    fn take(&mut self, queue: QueueId) -> Option<Turn> {
        let message = self.fetch(queue, |store| store.take(queue)).ok()?;
        let head = message.map(|message| message.head);
        self.check_next(queue, None, head.as_ref());
        let Some(head) = head else {
            let depth = self.store().depth(queue);
            assert_eq!(
                depth.ready, 0,
                "queue {queue} counts messages that it lacks"
            );
            return None;
        };
        self.model.take(queue, turn_of(&head), head.id);
        self.count(Reached::Take);
        Some(turn_of(&head))
    }

    pub fn take_some(&mut self, queue: QueueId, count: impl Into<u32>, afterwards: Afterwards) {
        // A requeued message would be the next one taken, so those wait for the end.
        let mut to_requeue = Vec::new();
        for _ in 0..count.into() {
            match self.take(queue) {
                Some(turn) if matches!(afterwards, Afterwards::Requeue | Afterwards::Reject) => {
                    to_requeue.push(turn)
                }
                Some(turn) => self.release(queue, turn, afterwards),
                None => break,
            }
        }
        self.rng.shuffle(&mut to_requeue);
        for turn in to_requeue {
            self.release(queue, turn, afterwards);
        }
    }

    pub fn release_some(&mut self, queue: QueueId, count: impl Into<u32>, afterwards: Afterwards) {
        let mut held = Vec::from_iter(self.model.queue(queue).taken.keys().copied());
        self.rng.shuffle(&mut held);
        for turn in held.into_iter().take(count.into() as usize) {
            self.release(queue, turn, afterwards);
        }
    }

    fn release(&mut self, queue: QueueId, turn: Turn, afterwards: Afterwards) {
        let id = self.model.queue(queue).taken[&turn].0;
        match afterwards {
            Afterwards::Hold => return,
            Afterwards::AckMost if self.rng.u8(..8) == 0 => return,
            Afterwards::Ack | Afterwards::AckMost => {}
            Afterwards::Move if self.copy_elsewhere(queue, turn) => self.count(Reached::Move),
            Afterwards::Move => return,
            Afterwards::Reject => {
                self.count_return(queue, turn, id);
                return self.release(queue, turn, Afterwards::Requeue);
            }
            Afterwards::Park => {
                self.count_return(queue, turn, id);
                self.store().park(queue, id);
                self.model.park(queue, turn);
                return self.count(Reached::Park);
            }
            Afterwards::Requeue => {
                self.store().requeue(queue, id);
                self.model.requeue(queue, turn);
                return self.count(Reached::Requeue);
            }
        }
        tracing::trace!("  remove {} from queue {queue}", turn.serial);
        self.store().remove(queue, id);
        self.model.remove(queue, turn);
        self.removed_message = Some((queue, id));
        self.count(Reached::Ack);
    }

    fn count_return(&mut self, queue: QueueId, turn: Turn, id: MessageId) {
        let returns = self.store().count_return(queue, id);
        assert_eq!(
            returns,
            self.model.count_return(queue, turn),
            "{id:?} miscounts its returns"
        );
    }

    pub fn resume_some(&mut self, queue: QueueId, count: impl Into<u32>) {
        let parked = self.model.queue(queue).parked.iter();
        let mut parked = Vec::from_iter(parked.map(|(turn, (id, _))| (*turn, *id)));
        self.rng.shuffle(&mut parked);
        for (turn, id) in parked.into_iter().take(count.into() as usize) {
            self.store().resume(queue, id);
            self.model.resume(queue, turn);
        }
    }

    fn copy_elsewhere(&mut self, queue: QueueId, turn: Turn) -> bool {
        let nth = self.rng.u8(..);
        let target = Target {
            queue: self.pick_queue(nth).unwrap_or(queue),
            priority: turn.priority.0,
            persistent: true,
        };
        let original = &self.sent[&turn.serial];
        let copy = self.stamp(original.body_bytes, original.payload.clone());
        self.may_publish() && self.append(&[target], copy)
    }

    pub fn drop_heads(&mut self, queue: QueueId, count: u8, lowest_priority: bool) {
        for _ in 0..count {
            let last = self.model.queue(queue).ready.last_key_value();
            let priority = last
                .filter(|_| lowest_priority)
                .map(|last| last.0.priority.0);
            let Some(head) = self.head(queue, priority) else {
                return;
            };
            self.store().remove(queue, head.id);
            self.model.remove(queue, turn_of(&head));
        }
    }

    fn head(&mut self, queue: QueueId, priority: Option<u8>) -> Option<Head> {
        let ask = |store: &mut Store| match priority {
            Some(priority) => store.head_at(queue, priority),
            None => store.head(queue),
        };
        let head = self.fetch(queue, ask).ok()?;
        self.check_next(queue, priority, head.as_ref());
        head
    }

    pub fn read(&mut self, queue: QueueId, nth: u8) {
        let taken = &self.model.queue(queue).taken;
        let held = pick(taken.keys(), nth / 2).filter(|_| nth.is_multiple_of(2));
        let held = held.map(|turn| (turn, taken[&turn].0));
        let next = |head: Head| (turn_of(&head), head.id);
        let Some((turn, id)) = held.or_else(|| self.head(queue, None).map(next)) else {
            return;
        };
        if let Ok(message) = self.fetch(queue, |store| store.read(queue, id)) {
            let found = message.map(|message| turn_of(&message.head));
            assert_eq!(found, Some(turn), "queue {queue} read the wrong message");
        }
    }

    pub fn purge(&mut self, queue: QueueId) {
        let depth = self.store().depth(queue);
        assert_eq!(
            self.store().purge(queue),
            depth.ready + depth.parked,
            "a purge miscounted"
        );
        self.model.purge(queue);
        self.count(Reached::Purge);
    }

    /// None of these calls may have any effect.
    pub fn call_stale(&mut self) {
        if let Some((queue, id)) = self.removed_message {
            let store = self.store();
            store.requeue(queue, id);
            store.remove(queue, id);
            store.park(queue, id);
            store.resume(queue, id);
            assert_eq!(
                store.read(queue, id),
                Fetch::Empty,
                "a removed message was read"
            );
        }
        if let Some(queue) = self.deleted_queue {
            let store = self.store();
            store.set_metadata(queue, b"stale");
            assert_eq!(
                store.take(queue),
                Fetch::Empty,
                "a deleted queue has messages"
            );
            assert_eq!(
                (store.purge(queue), store.depth(queue)),
                (0, Depth::default())
            );
            store.delete_queue(queue);
        }
        self.check_catalog();
    }
}

pub fn check_flags(head: &Head, entry: &Entry) {
    let is_right = entry
        .redelivered
        .is_none_or(|flag| flag == head.redelivered);
    assert!(is_right, "{head:?} has the wrong redelivered flag");
    assert_eq!(
        head.returns, entry.returns,
        "{head:?} miscounts its returns"
    );
    let is_durable = head.id.lane.is_durable();
    assert_eq!(
        is_durable, entry.is_durable,
        "{head:?} is in the wrong lane"
    );
}
