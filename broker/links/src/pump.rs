//! Moves bytes between a relay and whichever of its two connections are there.

use std::future::{pending, poll_fn};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Buf;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};
use warren_client::Connection;

use crate::error::{Fault, Result};
use crate::relay::{CHANNEL, Relay};
use crate::source::Source;
use crate::status::{SharedStatus, State};

/// The wait before a refused message is sent again doubles from the first to the second.
const RETRY_DELAY_MIN: Duration = Duration::from_millis(10);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(1);
/// How long a link is quiet before it gives back its buffers.
const SHRINK_DELAY: Duration = Duration::from_secs(2);

pub struct Pump {
    pub relay: Relay,
    pub source: Option<Source>,
    pub destination: Option<Connection>,
    pub status: SharedStatus,
    retry_at: Option<Instant>,
    retry_delay: Duration,
    /// Whether the present stall is in the log.
    has_warned: bool,
    /// How many messages had passed when the buffers were last given back.
    shrunk_at_count: u64,
}

impl Pump {
    pub fn new(relay: Relay, status: SharedStatus) -> Self {
        Self {
            relay,
            source: None,
            destination: None,
            status,
            retry_at: None,
            retry_delay: RETRY_DELAY_MIN,
            has_warned: false,
            shrunk_at_count: 0,
        }
    }

    /// Runs until `is_done` or a fault. Cancelling it loses nothing.
    pub async fn run_until(
        &mut self,
        is_done: impl Fn(&Self) -> bool,
    ) -> std::result::Result<(), Fault> {
        loop {
            self.turn()?;
            self.report();
            if is_done(self) {
                return Ok(());
            }
            let (news, alarm) = (self.source.as_ref().map(Source::news), self.next_alarm());
            tokio::select! {
                moved = poll_fn(|context| self.poll_transfer(context)) => moved?,
                () = or_never(news) => self.source.iter_mut().for_each(|it| it.has_news = true),
                () = or_never(alarm.map(sleep_until)) => self.wake(),
            }
            yield_now().await;
        }
    }

    fn turn(&mut self) -> std::result::Result<(), Fault> {
        // Answers come first, because they make room for what the source has sent.
        self.read_answers().map_err(Fault::Destination)?;
        if let Some(source) = &mut self.source {
            let connection = &mut source.connection;
            (self.relay).write_acks(Some((connection.framer(CHANNEL), &mut connection.output)));
            source.read(&mut self.relay).map_err(Fault::Source)?;
            if self.relay.remaining == Some(self.relay.pending()) {
                source.stop();
            }
            source.follow_guide();
        } else {
            self.relay.write_acks(None);
        }
        if let Some(destination) = self.destination.as_mut().filter(|it| !it.is_backed_up()) {
            (self.relay).write_publishes(destination.framer(CHANNEL), &mut destination.output);
        }
        Ok(())
    }

    fn read_answers(&mut self) -> Result<()> {
        let Some(destination) = &mut self.destination else {
            return Ok(());
        };
        let used_bytes =
            (self.relay).take_answers(&destination.input, destination.frame_bytes_max)?;
        destination.input.advance(used_bytes);
        if destination.output.is_empty() {
            self.relay.note_written();
        }
        Ok(())
    }

    fn poll_transfer(&mut self, context: &mut Context<'_>) -> Poll<std::result::Result<(), Fault>> {
        let mut has_moved = false;
        if let Some(destination) = &mut self.destination {
            let moved = destination.poll_transfer(context, true);
            has_moved |= moved
                .map_err(|it| Fault::Destination(it.into()))?
                .is_ready();
        }
        if let Some(source) = &mut self.source {
            let reading = self.relay.has_room() && source.is_listening();
            let moved = source.connection.poll_transfer(context, reading);
            has_moved |= moved.map_err(|it| Fault::Source(it.into()))?.is_ready();
        }
        match has_moved {
            true => Poll::Ready(Ok(())),
            false => Poll::Pending,
        }
    }

    fn next_alarm(&mut self) -> Option<Instant> {
        if self.relay.stall().is_none() {
            (self.retry_delay, self.has_warned) = (RETRY_DELAY_MIN, false);
        }
        if self.relay.awaits_retry() {
            let delay = self.retry_delay;
            return Some(*self.retry_at.get_or_insert_with(|| Instant::now() + delay));
        }
        self.retry_at = None;
        let is_quiet = self.relay.is_empty() && self.relay.forwarded != self.shrunk_at_count;
        is_quiet.then(|| Instant::now() + SHRINK_DELAY)
    }

    fn wake(&mut self) {
        if self.retry_at.take().is_some() {
            self.retry_delay = RETRY_DELAY_MAX.min(2 * self.retry_delay);
            return self.relay.retry();
        }
        self.shrunk_at_count = self.relay.forwarded;
        self.relay.shrink();
        (self.destination.iter_mut()).for_each(|it| it.output.shrink_to_fit());
    }

    fn report(&mut self) {
        let mut status = self.status.lock();
        (status.forwarded, status.pending) = (self.relay.forwarded, self.relay.pending());
        status.remaining = self.relay.remaining;
        if self.source.is_none() || self.destination.is_none() {
            return;
        }
        let Some(reason) = self.relay.stall() else {
            status.enter(State::Running);
            return;
        };
        status.enter(State::Stalled(reason.to_owned()));
        // A full queue that is being drained refuses a message every moment, which is no news.
        let is_lasting = self.retry_delay == RETRY_DELAY_MAX || !self.relay.is_refused();
        if is_lasting && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{} is stalled: {reason}", status.name);
        }
    }
}

pub async fn or_never(future: Option<impl Future<Output = ()>>) {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
