//! Delayed retries. The message is parked in its own queue, where it keeps its place and its body
//! is not copied. A timer of a few bytes, written in the same batch, says when to resume it.

use warren_storage::{Content, Message, MessageId, NewMessage, QueueId, Target};

use super::Owner;
use crate::broker::Broker;
use crate::definitions::encode_retry_line;
use crate::queue::QueueKey;

/// A timer is this byte, and then the parked message's id in postcard's encoding.
const TIMER_VERSION: u8 = 1;

impl Broker {
    /// Keeps a taken message from consumers for `delay_ms`.
    pub(crate) fn retry_later(&mut self, key: QueueKey, message: MessageId, delay_ms: u64) {
        let (id, line) = (self.queues[key].id, self.retry_line(key));
        let envelope =
            postcard::to_extend(&message, vec![TIMER_VERSION]).expect("ids can be encoded");
        let target = Target {
            queue: line,
            priority: 0,
            persistent: message.lane.is_durable(),
        };
        let timer = NewMessage {
            content: Content::Borrowed {
                envelope: &envelope,
                body: &[],
            },
            enqueued_ms: self.clock.wall_ms,
            expires_ms: self.deadline_after(delay_ms),
        };
        match self.store.append(&[target], timer) {
            Ok(_) => self.store.park(id, message),
            Err(_) => self.store.requeue(id, message),
        }
        self.delay_lines.visit_at(line, self.clock.monotonic);
    }

    /// Gives each stored line back to its queue, given as the pair of their ids.
    pub(crate) fn restore_retry_lines(&mut self, lines: Vec<(QueueId, QueueId)>) {
        for (line, owner) in lines {
            match self.queue_keys.get(&owner) {
                Some(&key) if self.queues[key].retry_line.is_none() => {
                    self.adopt_retry_line(key, line)
                }
                _ => self.store.delete_queue(line),
            }
        }
        // Damage may have taken a line, and what was parked must still come back.
        let has_parked = |key: &QueueKey| self.store.depth(self.queues[*key].id).parked > 0;
        for key in Vec::from_iter(self.queues.keys().filter(has_parked)) {
            self.retry_line(key);
        }
    }

    pub(super) fn resume_retry(&mut self, key: QueueKey, timer: &Message) {
        if let [TIMER_VERSION, id @ ..] = timer.envelope()
            && let Ok(message) = postcard::from_bytes(id)
        {
            self.resume(key, message);
        }
    }

    /// Once no timer is left, resumes one message that has lost its own. Returns whether it did.
    pub(super) fn resume_orphan(&mut self, key: QueueKey) -> bool {
        let orphan = self.store.first_parked(self.queues[key].id);
        orphan
            .inspect(|&message| self.resume(key, message))
            .is_some()
    }

    fn resume(&mut self, key: QueueKey, message: MessageId) {
        self.store.resume(self.queues[key].id, message);
        self.touch(key);
    }

    /// A queue gets its line when it first needs one.
    fn retry_line(&mut self, key: QueueKey) -> QueueId {
        let queue = &self.queues[key];
        if let Some(line) = queue.retry_line {
            return line;
        }
        let line =
            (self.store).create_queue(queue.definition.is_stored(), &encode_retry_line(queue.id));
        self.adopt_retry_line(key, line);
        line
    }

    fn adopt_retry_line(&mut self, key: QueueKey, line: QueueId) {
        self.queues[key].retry_line = Some(line);
        self.delay_lines.add(line, Owner::Queue(key));
    }
}
