//! The consumer timeout: a channel that sits on a delivery for too long is closed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Channel, ChannelId};
use crate::broker::Broker;
use crate::connection::ConnectionId;

const TICK_MS: u64 = 100;

/// When a delivery must be settled. It is coarse, so that deliveries made together share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline(u32);

impl Deadline {
    pub const NEVER: Self = Self(u32::MAX);

    fn time(self) -> Duration {
        Duration::from_millis(u64::from(self.0) * TICK_MS)
    }
}

/// Each channel has at most one check ahead, no later than its earliest deadline.
#[derive(Default)]
pub(crate) struct Timeouts {
    /// For queues and consumers that set none.
    pub default_ms: Option<u64>,
    checks: BTreeSet<(Deadline, ChannelId)>,
    /// Channels that their front end has yet to close, with the timeout that each has passed.
    overdue: Vec<(ConnectionId, ChannelId, Duration)>,
}

impl Timeouts {
    /// The deadline of what `channel` is about to be given, which will be checked.
    #[inline]
    pub fn arm(
        &mut self,
        id: ChannelId,
        channel: &mut Channel,
        timeout_ms: Option<u64>,
        now: Duration,
    ) -> Deadline {
        let Some(timeout_ms) = timeout_ms.or(self.default_ms) else {
            return Deadline::NEVER;
        };
        let ticks = (now.as_millis() as u64).saturating_add(timeout_ms) / TICK_MS + 1;
        let deadline = ticks.try_into().map_or(Deadline::NEVER, Deadline);
        self.check_by(id, channel, deadline);
        deadline
    }

    pub fn check_by(&mut self, id: ChannelId, channel: &mut Channel, deadline: Deadline) {
        if deadline < channel.next_check {
            self.checks.remove(&(channel.next_check, id));
            self.checks.insert((deadline, id));
            channel.next_check = deadline;
        }
    }

    pub fn forget(&mut self, id: ChannelId, channel: &Channel) {
        self.checks.remove(&(channel.next_check, id));
        self.overdue.retain(|overdue| overdue.1 != id);
    }

    pub fn next_check(&self) -> Option<Duration> {
        self.checks.first().map(|check| check.0.time())
    }
}

impl Broker {
    /// Sets how long a delivery may stay unsettled, where its queue and consumer do not say.
    pub fn set_consumer_timeout(&mut self, timeout: Option<Duration>) {
        self.timeouts.default_ms = timeout.map(|timeout| timeout.as_millis() as u64);
    }

    /// A channel that has held a delivery for longer than the timeout given. The connection is woken
    /// when there is one, and its front end must close it.
    #[inline]
    pub fn overdue_channel(&self, connection: ConnectionId) -> Option<(ChannelId, Duration)> {
        let found = self
            .timeouts
            .overdue
            .iter()
            .find(|overdue| overdue.0 == connection);
        found.map(|&(_, channel, timeout)| (channel, timeout))
    }

    pub(crate) fn check_timeouts(&mut self) {
        let now = self.clock.monotonic;
        while self.timeouts.next_check().is_some_and(|time| time <= now)
            && let Some((_, id)) = self.timeouts.checks.pop_first()
        {
            let channel = &mut self.channels[id];
            channel.next_check = Deadline::NEVER;
            match channel.unacked.most_urgent() {
                Some(source) if source.deadline.time() <= now => {
                    let own = source
                        .consumer
                        .and_then(|id| self.consumers.get(id)?.timeout_ms);
                    let by_queue = || self.queues.get(source.queue)?.settings.consumer_timeout_ms;
                    let timeout_ms = own.or_else(by_queue).or(self.timeouts.default_ms);
                    let timeout = Duration::from_millis(timeout_ms.unwrap_or(0));
                    let connection = channel.session.connection;
                    self.timeouts.overdue.push((connection, id, timeout));
                    self.connections[connection].bell.ring_anyway();
                }
                Some(source) => self.timeouts.check_by(id, channel, source.deadline),
                None => {}
            }
        }
    }
}
