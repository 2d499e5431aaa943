//! Holding publishes during an alarm, while the rest of the connection goes on.
//!
//! The connection is still read, up to a bound. That lets a client that also consumes drain its
//! queues, and lets the broker see a blocked client's heartbeats stop.

use std::mem;

use amq_protocol::protocol::connection;
use rustc_hash::FxHashMap;
use warren_core::{Alarms, Broker};

use super::{Connection, State};
use crate::wire::MethodId;
use crate::wire::decode::Settlement;
use crate::wire::frame::{self, Frame};
use crate::wire::method::of;

/// Reading stops once this much is held for a connection that consumes.
const CONSUMING_BYTES_MAX: usize = 8 << 20;
/// The same for one that only publishes, and so has nothing to contribute.
const PUBLISHING_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Held {
    pub is_alarmed: bool,
    /// Whole frames, in the order in which they came.
    frames: Vec<u8>,
    /// The channels that have frames here, and whether an ack may overtake those frames.
    channels: FxHashMap<u16, bool>,
    bytes_max: usize,
}

impl Held {
    /// Whether any frame might have to be held.
    #[inline]
    pub fn is_in_force(&self) -> bool {
        self.is_alarmed || self.is_blocking()
    }

    #[inline]
    pub fn is_blocking(&self) -> bool {
        !self.frames.is_empty()
    }
}

fn reason(alarms: Alarms) -> &'static str {
    match (alarms.memory, alarms.disk) {
        (true, true) => "low on disk & memory",
        (true, false) => "low on memory",
        (false, _) => "low on disk",
    }
}

impl Connection {
    /// Keeps `frame` for later if it is a publish, or must stay behind one. Returns whether it did.
    pub(super) fn hold(&mut self, broker: &mut Broker, frame: Frame<'_>) -> bool {
        let (number, id) = (frame.head.channel, frame.method_id());
        let channel = self.channels.get(&number).and_then(Option::as_ref);
        match self.held.channels.get_mut(&number) {
            Some(true) if Settlement::parse(frame).is_some() => return false,
            Some(may_overtake) => {
                *may_overtake &= frame.head.kind != frame::METHOD || id == MethodId::PUBLISH;
            }
            None => {
                let may_overtake = match (id, channel) {
                    // In a transaction, an ack takes effect only with the commit behind the publish.
                    (MethodId::PUBLISH, Some(channel)) => !broker.is_transactional(channel.id),
                    (MethodId::CONNECTION_CLOSE, _) if self.held.is_blocking() => false,
                    _ => return false,
                };
                self.held.channels.insert(number, may_overtake);
            }
        }
        if !self.held.is_blocking() && self.capabilities.blocked {
            let blocked = connection::Blocked {
                reason: reason(broker.alarms()).into(),
            };
            self.send(broker, 0, of!(Connection, connection, Blocked, blocked));
        }
        frame.write(&mut self.held.frames);
        true
    }

    /// Once no alarm is left, puts the held frames back in front of the input. Returns whether it did.
    pub(super) fn release_held(&mut self, broker: &mut Broker) -> bool {
        if !self.held.is_blocking() || !matches!(self.state, State::Running(_)) {
            return false;
        }
        if self.held.is_alarmed || self.body_frame.is_some() {
            let is_consuming = broker.is_consuming(self.id);
            self.held.bytes_max = if is_consuming {
                CONSUMING_BYTES_MAX
            } else {
                PUBLISHING_BYTES_MAX
            };
            return false;
        }
        if self.capabilities.blocked {
            self.send(broker, 0, of!(Connection, connection, Unblocked));
        }
        let mut frames = mem::take(&mut self.held).frames;
        frames.append(&mut self.unread);
        self.unread = frames;
        true
    }

    /// Whether as much is held as may be. A body frame that was begun earlier is still finished.
    pub(super) fn is_saturated(&self) -> bool {
        self.held.is_blocking()
            && self.held.frames.len() >= self.held.bytes_max
            && self.body_frame.is_none()
    }
}
