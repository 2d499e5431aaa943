//! The messages between the source's delivery and the destination's confirm.
//!
//! They are kept whole, so that one which the destination refuses or drops is sent again from here.
//! Giving it back to the source would count as a failed delivery, and a queue with a delivery limit
//! would discard it after a few tries.

use std::collections::{HashSet, VecDeque};

use warren_client::{Confirm, Error, Result};

/// What a window may hold, give or take one message.
const WINDOW_BYTES_MAX: usize = 16 << 20;
/// The destination returns only what it was sent, and the window holds no more than this.
const RETURNS_MAX: usize = WINDOW_BYTES_MAX / size_of::<Held>() + 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Sent,
    /// The destination has it.
    Passed,
    /// The source has been told so, ahead of earlier messages.
    Settled,
}

/// How long the parts of a message are. They lie one after another.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub exchange_bytes: u8,
    pub key_bytes: u8,
    pub properties_bytes: usize,
}

struct Held {
    tag: u64,
    /// Counted from the first byte that the window ever held.
    start: u64,
    total_bytes: usize,
    sizes: Sizes,
    stage: Stage,
}

pub struct Message<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

/// A return does not say which publish it is for, so the two are matched by their key and body.
/// Messages that share a fingerprint are all sent again, which may repeat one and never loses one.
pub fn fingerprint(key: &[u8]) -> crc32fast::Hasher {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher
}

/// Messages are numbered in the order in which they came.
pub struct Window {
    /// Those that have gone, those that are held, and then the one that is arriving.
    pub bytes: Vec<u8>,
    /// Where `bytes`, the held messages and the arriving one start.
    bytes_start: u64,
    held_start: u64,
    arriving_start: u64,
    held: VecDeque<Held>,
    first: u64,
    next_to_send: u64,

    /// The message of each of the latest publishes, from the oldest that awaits its answer.
    published: VecDeque<Option<u64>>,
    publish_count: u64,
    unanswered: usize,
    /// How many may await an answer. After a failure it starts at one and doubles with each round,
    /// so that a message which always fails makes few repeats of its neighbours.
    allowance: usize,
    returned: HashSet<u32>,
    is_refused: bool,
}

impl Window {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            bytes_start: 0,
            held_start: 0,
            arriving_start: 0,
            held: VecDeque::new(),
            first: 0,
            next_to_send: 0,
            published: VecDeque::new(),
            publish_count: 0,
            unanswered: 0,
            allowance: usize::MAX,
            returned: HashSet::new(),
            is_refused: false,
        }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn has_room(&self) -> bool {
        let message_bytes = (self.arriving_start - self.held_start) as usize;
        message_bytes + self.held.len() * size_of::<Held>() < WINDOW_BYTES_MAX
    }

    /// Makes a message of what has been appended to `bytes` since the last one.
    #[inline]
    pub fn finish_arrival(&mut self, tag: u64, sizes: Sizes) {
        let end = self.bytes_start + self.bytes.len() as u64;
        self.held.push_back(Held {
            tag,
            start: self.arriving_start,
            total_bytes: (end - self.arriving_start) as usize,
            sizes,
            stage: Stage::Waiting,
        });
        self.arriving_start = end;
    }

    pub fn abandon_arrival(&mut self) {
        (self.bytes).truncate((self.arriving_start - self.bytes_start) as usize);
    }

    /// The next message to publish, which then counts as published.
    #[inline]
    pub fn publish_next(&mut self) -> Option<Message<'_>> {
        if self.is_refused || self.unanswered >= self.allowance {
            return None;
        }
        loop {
            let number = self.next_to_send;
            let held = self.held.get_mut((number - self.first) as usize)?;
            self.next_to_send += 1;
            if held.stage == Stage::Waiting {
                held.stage = Stage::Sent;
                self.published.push_back(Some(number));
                self.publish_count += 1;
                self.unanswered += 1;
                return Some(self.message(number));
            }
        }
    }

    pub fn note_return(&mut self, fingerprint: u32) -> Result<()> {
        self.returned.insert(fingerprint);
        self.is_refused = true;
        if self.returned.len() > RETURNS_MAX {
            return Err(Error::Protocol("it returns what was never sent".into()));
        }
        Ok(())
    }

    /// Returns how many messages have passed by this.
    pub fn answer(&mut self, confirm: Confirm) -> Result<u64> {
        let tag = match confirm {
            Confirm {
                tag: 0,
                multiple: true,
                ..
            } => self.publish_count,
            Confirm { tag, .. } if tag <= self.publish_count => tag,
            _ => return Err(Error::Protocol("it confirms what was never sent".into())),
        };
        let end = tag.saturating_sub(self.publish_count - self.published.len() as u64) as usize;
        let start = if confirm.multiple {
            0
        } else {
            end.saturating_sub(1)
        };
        let mut passed = 0;
        for at in start..end {
            let Some(number) = self.published[at].take() else {
                continue;
            };
            let has_passed = confirm.accepted && !self.was_returned(number);
            self.held[(number - self.first) as usize].stage = match has_passed {
                true => Stage::Passed,
                false => Stage::Waiting,
            };
            self.is_refused |= !has_passed;
            self.unanswered -= 1;
            passed += u64::from(has_passed);
        }
        while self.published.pop_front_if(|it| it.is_none()).is_some() {}
        self.allowance = self.allowance.saturating_add(passed as usize);
        Ok(passed)
    }

    /// Lets go of the messages that have passed, and has `ack` called with tags and `multiple`.
    pub fn settle(&mut self, mut ack: impl FnMut(u64, bool)) {
        let mut last_tag = None;
        let is_over = |held: &mut Held| matches!(held.stage, Stage::Passed | Stage::Settled);
        while let Some(held) = self.held.pop_front_if(is_over) {
            last_tag = (held.stage == Stage::Passed)
                .then_some(held.tag)
                .or(last_tag);
            self.first += 1;
            self.held_start += held.total_bytes as u64;
        }
        if let Some(tag) = last_tag {
            ack(tag, true);
        }
        if self.awaits_retry() {
            // The first may wait for a long time, and these must not be repeated with it.
            for held in self.held.iter_mut().filter(|it| it.stage == Stage::Passed) {
                held.stage = Stage::Settled;
                ack(held.tag, false);
            }
        }
        self.next_to_send = self.next_to_send.max(self.first);
        // Moving the rest costs no more than was spent on what has gone.
        let gone_bytes = (self.held_start - self.bytes_start) as usize;
        if 2 * gone_bytes >= self.bytes.len() {
            self.bytes.drain(..gone_bytes);
            self.bytes_start = self.held_start;
        }
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused
    }

    /// Whether something was refused, and all else that was sent has been answered.
    pub fn awaits_retry(&self) -> bool {
        self.is_refused && self.unanswered == 0
    }

    /// Starts again from the first message that has not passed.
    pub fn retry(&mut self) {
        self.next_to_send = self.first;
        self.allowance = 1;
        self.returned = HashSet::new();
        self.is_refused = false;
    }

    /// Prepares for a new channel, on which publishes are counted afresh.
    pub fn lose_destination(&mut self) {
        for number in self.published.drain(..).flatten() {
            self.held[(number - self.first) as usize].stage = Stage::Waiting;
        }
        (self.publish_count, self.unanswered) = (0, 0);
        self.retry();
    }

    /// Drops every message. Answers to those that were sent are then ignored.
    pub fn clear(&mut self) {
        *self = Self {
            publish_count: self.publish_count,
            ..Self::new()
        };
    }

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.held.shrink_to_fit();
        self.published.shrink_to_fit();
    }

    #[inline]
    fn was_returned(&self, number: u64) -> bool {
        !self.returned.is_empty() && {
            let message = self.message(number);
            let mut hasher = fingerprint(message.key);
            hasher.update(message.body);
            self.returned.contains(&hasher.finalize())
        }
    }

    #[inline]
    fn message(&self, number: u64) -> Message<'_> {
        let held = &self.held[(number - self.first) as usize];
        let whole = &self.bytes[(held.start - self.bytes_start) as usize..][..held.total_bytes];
        let (exchange, rest) = whole.split_at(held.sizes.exchange_bytes.into());
        let (key, rest) = rest.split_at(held.sizes.key_bytes.into());
        let (properties, body) = rest.split_at(held.sizes.properties_bytes);
        Message {
            exchange,
            key,
            properties,
            body,
        }
    }
}
