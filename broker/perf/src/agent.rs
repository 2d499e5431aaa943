//! The loop of one connection, which gives its channels their turns.

use std::sync::{Arc, Mutex};

use bytes::Buf;
use tokio::sync::{Notify, watch};
use warren_amqp::frame::Frame;
use warren_client::{Connection, encode, interpret, malformed, method, printable, split};

use crate::error::Result;
use crate::inbox::{Event, Inbox};
use crate::pace::{Clock, Pacer};
use crate::plan::Plan;
use crate::tally::{Notes, Tally};
use crate::topology::close_channel;

/// The size of a full write, and what a connection moves before it lets the others run.
pub const BATCH_BYTES: usize = 64 << 10;

/// What every agent of a run has in common.
pub struct Shared {
    pub plan: Plan,
    pub clock: Clock,
    pub tally: Mutex<Tally>,
    pub stop: watch::Sender<bool>,
}

/// What a role works with.
pub struct Turn<'a> {
    pub plan: &'a Plan,
    pub now_ns: u64,
    pub output: &'a mut Vec<u8>,
    pub notes: &'a mut Notes,
}

/// When a role will next have something to write.
pub enum Next {
    /// After an event, or once the socket has taken what it wrote.
    Later,
    At(u64),
    /// It has reached its limit, and its channel can close.
    Never,
}

/// What one channel does. The defaults do nothing.
pub trait Role: Send {
    /// Called whenever the socket has taken all earlier output.
    fn write(&mut self, _turn: &mut Turn<'_>) -> Next {
        Next::Later
    }

    fn handle(&mut self, _event: Event<'_>, _turn: &mut Turn<'_>) -> Result<()> {
        Ok(())
    }

    /// Settles what is outstanding, just before the channel closes.
    fn finish(&mut self, _turn: &mut Turn<'_>) {}
}

pub struct Idle;
impl Role for Idle {}

struct Channel<R> {
    inbox: Inbox,
    /// `None` once the channel is closing.
    role: Option<R>,
}

pub struct Agent<R> {
    link: Connection,
    /// The first is channel 1.
    channels: Vec<Channel<R>>,
    open_channels: usize,
    notes: Notes,
    /// Limits the rate of deliveries, by leaving them unread.
    pub intake: Option<Pacer>,
    /// Stands in for the timer.
    pub metronome: Option<Arc<Notify>>,
}

impl<R: Role> Agent<R> {
    pub fn new(link: Connection, roles: Vec<R>, wants_reply_to: bool) -> Self {
        let channel = |role| Channel {
            inbox: Inbox::new(wants_reply_to),
            role: Some(role),
        };
        Self {
            link,
            open_channels: roles.len(),
            channels: roles.into_iter().map(channel).collect(),
            notes: Notes::default(),
            intake: None,
            metronome: None,
        }
    }

    /// Runs until every role is done or the run is stopped, and returns the link with its channels
    /// closed. The broker's answer to a close shows that it has taken all that came before.
    pub async fn run(mut self, shared: Arc<Shared>) -> Result<Connection> {
        let mut stop = shared.stop.subscribe();
        tokio::select! {
            outcome = self.take_turns(&shared, false) => outcome?,
            () = async { drop(stop.wait_for(|stop| *stop).await) } => {}
        }
        self.take_turns(&shared, true).await?;
        Ok(self.link)
    }

    async fn take_turns(&mut self, shared: &Shared, stopping: bool) -> Result<()> {
        let mut moved_bytes = 0;
        while self.open_channels > 0 {
            if stopping || self.channels.iter().all(|channel| channel.role.is_none()) {
                self.intake = None;
            }
            let now_ns = shared.clock.now_ns();
            let unread_until = self.read(&shared.plan, now_ns)?;
            let write_at = self.write(&shared.plan, now_ns, stopping)?;
            if !self.notes.is_empty() {
                shared
                    .tally
                    .lock()
                    .expect("panics abort")
                    .record(&mut self.notes, now_ns);
            }
            if self.open_channels == 0 {
                break;
            }
            let alarm = async {
                match (
                    unread_until.into_iter().chain(write_at).min(),
                    &self.metronome,
                ) {
                    (None, _) => std::future::pending().await,
                    (Some(_), Some(ticks)) => ticks.notified().await,
                    (Some(at_ns), None) => {
                        tokio::time::sleep_until(shared.clock.instant(at_ns).into()).await
                    }
                }
            };
            tokio::select! {
                biased;
                bytes = self.link.transfer(unread_until.is_none()) => moved_bytes += bytes?,
                () = alarm => {}
            }
            if moved_bytes >= BATCH_BYTES {
                moved_bytes = 0;
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Hands the input to the roles. Returns when to go on, if the intake's rate stopped it.
    fn read(&mut self, plan: &Plan, now_ns: u64) -> Result<Option<u64>> {
        let Connection {
            input,
            output,
            frame_bytes_max,
            ..
        } = &mut self.link;
        let mut turn = Turn {
            plan,
            now_ns,
            output,
            notes: &mut self.notes,
        };
        let (mut unread, mut unread_until) = (&input[..], None);
        while let Some((frame, rest)) = split(unread, *frame_bytes_max)? {
            unread_until = self
                .intake
                .as_ref()
                .and_then(|pacer| pacer.holds_until(now_ns));
            if unread_until.is_some() {
                break;
            }
            unread = rest;
            let Some(index) = frame.head.channel.checked_sub(1) else {
                report_alarm(frame)?;
                continue;
            };
            let channel = self
                .channels
                .get_mut(usize::from(index))
                .ok_or_else(|| malformed(frame))?;
            match (channel.inbox.read(frame)?, &mut channel.role) {
                (Some(Event::Closed), _) => {
                    self.open_channels = self.open_channels.saturating_sub(1)
                }
                (Some(event), Some(role)) => {
                    if let (Event::Message { .. }, Some(pacer)) = (&event, &mut self.intake) {
                        pacer.count(now_ns);
                    }
                    role.handle(event, &mut turn)?;
                }
                _ => {}
            }
        }
        input.advance(input.len() - unread.len());
        Ok(unread_until)
    }

    /// Lets the roles write. Returns the earliest time that one of them asked for.
    fn write(&mut self, plan: &Plan, now_ns: u64, stopping: bool) -> Result<Option<u64>> {
        if self.link.is_backed_up() && !stopping {
            return Ok(None);
        }
        let mut turn = Turn {
            plan,
            now_ns,
            output: &mut self.link.output,
            notes: &mut self.notes,
        };
        let mut earliest_ns = None;
        for (channel, number) in self.channels.iter_mut().zip(1..=u16::MAX) {
            let Some(role) = &mut channel.role else {
                continue;
            };
            match if stopping {
                Next::Never
            } else {
                role.write(&mut turn)
            } {
                Next::Later => {}
                Next::At(at_ns) => earliest_ns = Some(at_ns.min(earliest_ns.unwrap_or(at_ns))),
                Next::Never => {
                    role.finish(&mut turn);
                    channel.role = None;
                    turn.output.extend(encode(number, close_channel())?);
                }
            }
        }
        Ok(earliest_ns)
    }
}

/// Deals with a frame on channel 0.
fn report_alarm(frame: Frame<'_>) -> Result<()> {
    match interpret(frame)? {
        Some(method!(Connection, connection::Blocked { reason })) => {
            eprintln!(
                "the broker has blocked a connection: {}",
                printable(&reason)
            )
        }
        Some(method!(Connection, connection::Unblocked {})) => {
            eprintln!("the broker has unblocked a connection")
        }
        _ => {}
    }
    Ok(())
}
