//! One client's connection, from the protocol header to the close.

mod channel;
mod handshake;
mod heartbeat;
mod hold;
mod input;
mod publish;
mod requests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, connection};
use bytes::Buf;
use rustc_hash::FxHashMap;
use warren_config::Config;
use warren_core::{Broker, Clock, ConnectionId, Login, Outgoing, Pace, Session, Stop};

use crate::exception::{Code, Exception};
use crate::wire::MethodId;
use crate::wire::frame::{self, Frame};
use crate::wire::method::{self, of};
use channel::Channel;
pub use handshake::CLUSTER_IDENTITY;
use handshake::{Capabilities, Handshake};
use heartbeat::Heartbeat;
use hold::Held;
use publish::BodyFrame;

/// How long a client has to take the last of its output and answer a close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the answer to a close is put off, for a client that needs it to be.
const CLOSE_OK_DELAY: Duration = Duration::from_millis(2);
/// The longest that a streaming publisher's input is left to gather, however slow the sync.
const GATHERING_MAX: Duration = Duration::from_millis(10);
/// A connection whose reads are shorter than this publishes little.
const LIGHT_INPUT_BYTES_MAX: usize = 16 << 10;

/// The other end of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Its address.
    pub address: SocketAddr,
    /// The address that it connected to.
    pub local_address: SocketAddr,
    /// Whether it uses TLS.
    pub is_tls: bool,
    /// Whether it is known to be on this machine.
    pub is_loopback: bool,
    /// The user that its verified certificate names.
    pub certificate_user: Option<String>,
}

/// What the caller should do with the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Keep serving it.
    Open,
    /// Close it once the outgoing bytes are sent.
    Finished,
    /// Close it now.
    TimedOut,
}

enum State {
    Opening(Handshake),
    Running(Session),
    /// One side has sent a close, and everything else is ignored.
    Closing,
    /// No more input matters.
    Closed,
}

/// The protocol state of one connection.
pub struct Connection {
    id: ConnectionId,
    config: Arc<Config>,
    peer: Peer,
    /// Stands in for whatever credentials the client gives.
    vouched: Option<Login>,
    state: State,
    status: Status,
    now: Duration,
    /// When the handshake or the close must be over.
    time_limit: Option<Duration>,
    close_ok_at: Option<Duration>,
    heartbeat: Heartbeat,

    capabilities: Capabilities,
    frame_bytes_max: usize,
    channel_max: u16,
    /// Channels that the broker has closed are `None` until the client answers.
    channels: FxHashMap<u16, Option<Channel>>,

    /// Input that could not be acted on yet, which is usually the start of a frame.
    unread: Vec<u8>,
    /// Whether `unread` waits for the broker, and not for more input.
    is_paused: bool,
    /// Whether that is because a turn was spent before the input was.
    is_yielding: bool,
    /// When it then goes on, which is as soon as the others have had a turn.
    resume_at: Option<Duration>,
    gathers_until: Option<Duration>,
    body_frame: Option<BodyFrame>,
    held: Held,
    /// Whether the last input had any part of a publish.
    is_publishing: bool,
    /// Whether that input was short, and whether the last turn left spare credit for such input.
    is_light: bool,
    has_spare_credit: bool,
    /// Where the envelope of each message is put together.
    envelope: Vec<u8>,
}

impl Connection {
    /// Joins the broker. `waker` fires when the connection should take a turn without new input.
    pub fn new(
        broker: &mut Broker,
        config: Arc<Config>,
        peer: Peer,
        waker: Waker,
        now: Duration,
    ) -> Self {
        Self {
            id: broker.connect(waker),
            peer,
            vouched: None,
            state: State::Opening(Handshake::ProtocolHeader),
            status: Status::Open,
            now,
            time_limit: Some(now + config.handshake_timeout),
            close_ok_at: None,
            heartbeat: Heartbeat::default(),
            capabilities: Capabilities::default(),
            frame_bytes_max: config.frame_bytes_max as usize,
            channel_max: config.channel_max,
            channels: FxHashMap::default(),
            unread: Vec::new(),
            is_paused: false,
            is_yielding: false,
            resume_at: None,
            gathers_until: None,
            body_frame: None,
            held: Held::default(),
            is_publishing: false,
            is_light: false,
            has_spare_credit: false,
            envelope: Vec::new(),
            config,
        }
    }

    /// Lets a client within this process in as `login`, whatever credentials it gives.
    pub fn vouch(&mut self, login: Login) {
        self.vouched = Some(login);
    }

    /// Acts on `input`, which may be empty, and on the time. If `outgoing` has been sent, it is
    /// refilled.
    ///
    /// Returns whether to take another turn as soon as `outgoing` is sent. Otherwise the next is
    /// due on input, on the waker, or at [`Self::deadline`].
    pub fn turn(
        &mut self,
        broker: &mut Broker,
        clock: Clock,
        input: &[u8],
        outgoing: &mut Outgoing,
    ) -> bool {
        self.now = clock.monotonic;
        broker.begin_turn(self.id, clock);
        let was_listening = self.wants_input(broker.has_credit());
        self.heartbeat.observe(
            self.now,
            !input.is_empty(),
            was_listening,
            outgoing.remaining(),
        );
        match broker.stop() {
            Some(stop) if matches!(self.state, State::Opening(_) | State::Running(_)) => {
                let exception = match stop {
                    Stop::Shutdown => Code::ConnectionForced
                        .because("broker forced connection closure with reason 'shutdown'"),
                    Stop::Failure(_) => Code::InternalError.because("the message store has failed"),
                };
                self.close(broker, &exception, MethodId::NONE);
            }
            _ => {}
        }
        if let (State::Running(_), Some(reason)) = (&self.state, broker.eviction(self.id)) {
            let exception = Code::ConnectionForced.because(reason);
            self.close(broker, &exception, MethodId::NONE);
        }

        self.close_overdue_channels(broker);
        self.receive(broker, input);
        if self.close_ok_at.take_if(|time| *time <= self.now).is_some() {
            self.send(broker, 0, of!(Connection, connection, CloseOk));
        }

        let is_idle = !outgoing.has_remaining();
        let mut again = broker.end_turn(self.id, outgoing);
        if !input.is_empty() {
            self.is_light = input.len() < LIGHT_INPUT_BYTES_MAX;
        }
        self.has_spare_credit = self.is_light && broker.has_spare_credit();
        if self.awaits_admission(broker.has_credit()) {
            broker.await_admission(self.id);
        }
        self.resume_at = (self.is_yielding && self.may_resume(broker)).then_some(self.now);
        // Acks are never left waiting.
        let gathers = broker.pace(self.id) == Pace::Streaming && !broker.is_consuming(self.id);
        let renewed = (!input.is_empty()).then(|| self.now + GATHERING_MAX);
        self.gathers_until =
            (renewed.or(self.gathers_until)).filter(|&until| gathers && self.now < until);
        // What has just been handed over may be what the input was waiting for.
        again |= self.is_paused && is_idle && outgoing.has_remaining();
        // Around the broker's output, which may be held for a sync.
        if self
            .heartbeat
            .should_beat(self.now, outgoing.has_remaining())
        {
            outgoing.buffer().extend_from_slice(&frame::HEARTBEAT_FRAME);
        }
        self.heartbeat.note_unsent(outgoing.remaining());
        let new_bytes = if is_idle { outgoing.remaining() } else { 0 };
        broker.count_bytes(self.id, input.len(), new_bytes);
        self.status = self.find_status(broker);
        again
    }

    /// Whether to read from the socket, given what [`Broker::has_credit`] last said.
    pub fn wants_input(&self, has_credit: bool) -> bool {
        if self.is_paused {
            false
        } else if self.held.is_in_force() {
            !self.is_saturated()
        } else {
            has_credit || self.has_spare_credit || !self.is_publishing
        }
    }

    /// How much to read then. A connection that has published little so far may be about to publish
    /// much, and thousands may do so at once.
    pub fn input_bytes_max(&self, has_credit: bool) -> usize {
        if has_credit || !self.is_publishing || self.held.is_in_force() {
            usize::MAX
        } else {
            LIGHT_INPUT_BYTES_MAX
        }
    }

    /// Whether a little more input can wait for the next turn, which a confirm will soon bring.
    pub fn lets_input_gather(&self) -> bool {
        self.gathers_until.is_some()
    }

    /// While an alarm keeps the connection from being read, its heartbeats cannot be seen. This is
    /// then the time after which the transport should give up on a peer that does not answer.
    pub fn transport_timeout(&self) -> Option<Duration> {
        self.heartbeat.timeout().filter(|_| self.is_saturated())
    }

    /// When to take a turn even if nothing happens.
    pub fn deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.time_limit,
            self.close_ok_at,
            self.resume_at,
            self.gathers_until,
            self.heartbeat.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// What to do with the socket after the last turn.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Leaves the broker, which requeues what the client has not settled.
    pub fn disconnect(self, broker: &mut Broker, clock: Clock) {
        if matches!(self.state, State::Running(_)) && self.status == Status::Open {
            tracing::warn!(peer = %self.peer.address, "the client went away without closing its connection");
        }
        broker.disconnect(self.id, clock);
    }

    fn awaits_admission(&self, has_credit: bool) -> bool {
        if self.held.is_alarmed {
            self.held.is_blocking()
        } else {
            (self.is_publishing || self.is_yielding) && !has_credit
        }
    }

    fn find_status(&self, broker: &Broker) -> Status {
        if self.time_limit.is_some_and(|limit| limit <= self.now) {
            if matches!(self.state, State::Opening(_)) {
                tracing::warn!(peer = %self.peer.address, "closing a connection: its handshake timed out");
            }
            Status::TimedOut
        } else if self.heartbeat.has_expired(self.now) {
            tracing::warn!(peer = %self.peer.address, "closing a connection: it missed its heartbeats");
            Status::TimedOut
        } else if matches!(self.state, State::Closed) && !broker.has_output(self.id) {
            Status::Finished
        } else {
            Status::Open
        }
    }

    fn send(&self, broker: &mut Broker, channel: u16, method: AMQPClass) {
        method::write(broker.output(self.id), channel, method);
    }

    /// Handles a frame on channel 0.
    fn control(&mut self, broker: &mut Broker, frame: Frame<'_>) -> Result<(), Exception> {
        use connection::AMQPMethod::{Close, UpdateSecret};

        if frame.head.kind != frame::METHOD {
            let kind = frame.head.kind;
            return Err(Code::UnexpectedFrame.because(format!("type {kind} on channel 0")));
        }
        match (method::parse(frame)?, &self.state) {
            (AMQPClass::Connection(Close(_)), _) => {
                tracing::info!(peer = %self.peer.address, "the client closed its connection");
                broker.flush();
                // The client hangs up. If the broker did, some clients would report that as an error.
                self.enter_closing_state(broker, State::Closing);
                broker.hold_output_until_synced(self.id);
                let delay = self.capabilities.needs_slow_close.then_some(CLOSE_OK_DELAY);
                self.close_ok_at = Some(self.now + delay.unwrap_or_default());
            }
            (AMQPClass::Connection(method), State::Opening(_)) => {
                self.shake_hands(broker, method)?
            }
            // Passwords do not expire, so there is nothing to renew.
            (AMQPClass::Connection(UpdateSecret(_)), _) => {
                self.send(broker, 0, of!(Connection, connection, UpdateSecretOk));
            }
            _ => return Err(self.unexpected_method()),
        }
        Ok(())
    }

    fn unexpected_method(&self) -> Exception {
        let state = match self.state {
            State::Opening(_) => "opening",
            _ => "running",
        };
        Code::ChannelError.because(format!("unexpected method in connection state {state}"))
    }

    /// Handles a frame that comes after a close.
    fn await_close_ok(&mut self, broker: &mut Broker, frame: Frame<'_>) {
        match (frame.head.channel, frame.method_id()) {
            (0, MethodId::CONNECTION_CLOSE) => {
                self.send(broker, 0, of!(Connection, connection, CloseOk));
            }
            (0, MethodId::CONNECTION_CLOSE_OK) => self.state = State::Closed,
            _ => {}
        }
    }

    /// Closes the connection from the broker's side, blaming the method `cause`.
    fn close(&mut self, broker: &mut Broker, exception: &Exception, cause: MethodId) {
        if matches!(
            self.state,
            State::Opening(Handshake::ProtocolHeader) | State::Closing | State::Closed
        ) {
            return self.enter_closing_state(broker, State::Closed);
        }
        let text = exception.to_string();
        if broker.stop().is_none() {
            tracing::warn!(peer = %self.peer.address, "closing a connection: {text:?}");
        }
        broker.flush();
        self.enter_closing_state(broker, State::Closing);
        let close = connection::Close {
            reply_code: exception.code as u16,
            reply_text: method::short(&text),
            class_id: cause.0,
            method_id: cause.1,
        };
        self.send(broker, 0, of!(Connection, connection, Close, close));
    }

    fn enter_closing_state(&mut self, broker: &mut Broker, state: State) {
        // First, because clients declare their exclusive queues again as soon as they see a close.
        broker.end_session(self.id);
        self.channels.clear();
        self.held = Held::default();
        self.heartbeat = Heartbeat::default();
        self.is_publishing = false;
        self.is_yielding = false;
        self.time_limit = Some(self.now + CLOSE_TIMEOUT);
        self.state = state;
    }
}
