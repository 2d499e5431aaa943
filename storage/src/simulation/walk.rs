//! Reaches messages out of turn: by deadline, and with a cursor.

use super::consume::{check_flags, turn_of};
use super::coverage::Reached;
use super::harness::Harness;
use super::publish::EPOCH_MS;
use crate::{Due, Fetch, QueueId};

impl Harness {
    /// Removes up to `count` messages that are due `after_ms` past the epoch.
    pub fn expire(&mut self, queue: QueueId, count: u8, after_ms: u16, with_body: bool) {
        let now_ms = EPOCH_MS + u64::from(after_ms);
        for _ in 0..count {
            let ready = self.model.queue(queue).ready.values();
            let earliest_ms = ready.filter_map(|entry| entry.sent.expires_ms).min();
            let answer = self.fetch(queue, |store| match store.due(queue, now_ms, with_body) {
                Due::Now(head) => Fetch::Ready(head),
                Due::Loading => Fetch::Loading,
                Due::At(at_ms) => {
                    let in_time = now_ms < at_ms && at_ms <= earliest_ms.unwrap_or(u64::MAX);
                    assert!(
                        in_time,
                        "{earliest_ms:?} is put off from {now_ms} to {at_ms}"
                    );
                    Fetch::Empty
                }
                Due::Never => {
                    assert_eq!(earliest_ms, None, "queue {queue} has forgotten a deadline");
                    Fetch::Empty
                }
            });
            let Ok(Some(head)) = answer else {
                return;
            };
            let due_ms = earliest_ms.filter(|at_ms| *at_ms <= now_ms);
            assert!(
                due_ms.is_some() && head.expires_ms == due_ms,
                "{head:?} is not due next"
            );
            if with_body {
                let Fetch::Ready(message) = self.store().read(queue, head.id) else {
                    panic!("{head:?} is due without its body");
                };
                self.check_content(&message);
            }
            self.store().remove(queue, head.id);
            self.model.remove(queue, turn_of(&head));
            self.count(Reached::Expiry);
        }
    }

    /// Skips some ready messages and looks at the next `count`, of which it removes a few.
    pub fn browse(&mut self, queue: QueueId, skip: u8, count: u8) {
        let mut cursor = self.store().cursor(queue);
        // A skip would also count a damaged message, which the model lacks.
        let skip = if self.harm.is_some() { 0 } else { skip.into() };
        let skipped = self.store().skip(&mut cursor, skip) as usize;
        let turns = self.model.queue(queue).ready.keys().copied().map(Some);
        let turns = Vec::from_iter(turns.chain([None]).skip(skipped).take(count.into()));
        assert!(
            !turns.is_empty(),
            "a cursor skipped messages that queue {queue} lacks"
        );
        for turn in turns {
            let Ok(head) = self.fetch(queue, |store| store.peek(&mut cursor)) else {
                return;
            };
            assert_eq!(
                head.as_ref().map(turn_of),
                turn,
                "a cursor left the order of queue {queue}"
            );
            let Some((head, turn)) = head.zip(turn) else {
                return;
            };
            check_flags(&head, &self.model.queue(queue).ready[&turn]);
            if self.rng.u8(..8) == 0 {
                self.store().remove(queue, head.id);
                self.model.remove(queue, turn);
            }
            self.store().advance(&mut cursor, head.id);
            self.count(Reached::Browse);
        }
    }
}
