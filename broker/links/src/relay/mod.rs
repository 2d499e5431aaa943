//! From deliveries to publishes, and from confirms to acks. It takes bytes and gives bytes.

mod content;
mod stamp;
mod window;

use amq_protocol::protocol::AMQPClass;
use warren_amqp::MethodId;
use warren_client::{
    Confirm, Framer, Incoming, Result, interpret, malformed, method, printable, split,
};

pub use stamp::{Stamp, Trail};

use content::{Content, Piece};
use stamp::Arrival;
use window::{Sizes, Window, fingerprint};

/// The channel that messages use, on both connections.
pub const CHANNEL: u16 = 1;
/// The size of a full write.
pub const BATCH_BYTES: usize = 256 << 10;

/// When the source is told that it may forget a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AckMode {
    /// Once the destination has confirmed it.
    #[default]
    OnConfirm,
    /// Once it is written to the destination's socket.
    OnPublish,
    /// The source forgets it as it sends it.
    NoAck,
}

/// What a relay does with each message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// When to acknowledge it.
    pub ack_mode: AckMode,
    /// Where to publish it, in at most 255 bytes. Without one, it keeps its own.
    pub exchange: Option<String>,
    /// Its routing key, likewise.
    pub key: Option<String>,
    /// Whether a confirm counts only if the destination has routed it.
    pub needs_route: bool,
    /// The largest body that may be held.
    pub message_bytes_max: u64,
    /// What to change in it.
    pub stamp: Stamp,
}

/// The state of a link between its two connections, which outlives either.
pub struct Relay {
    /// What it does with each message.
    pub rules: Rules,
    /// How many more messages to pass. What the source sends beyond those is left unacknowledged.
    pub remaining: Option<u64>,
    /// How many have passed.
    pub forwarded: u64,
    window: Window,
    /// The messages in the window that have not passed.
    pending: u64,

    from_source: Content,
    arrival: Arrival,
    /// `None` while the message that is arriving is not wanted.
    sizes: Option<Sizes>,
    headers: Vec<u8>,
    /// Why the next message cannot be taken.
    obstacle: Option<String>,

    from_destination: Content,
    returning: crc32fast::Hasher,
    refusal: Option<String>,
    alarm: Option<String>,
}

impl Relay {
    /// A relay that holds nothing.
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            remaining: None,
            forwarded: 0,
            window: Window::new(),
            pending: 0,
            from_source: Content::None,
            arrival: Arrival::default(),
            sizes: None,
            headers: Vec::new(),
            obstacle: None,
            from_destination: Content::None,
            returning: crc32fast::Hasher::new(),
            refusal: None,
            alarm: None,
        }
    }

    /// How many messages it has taken and the destination does not have yet.
    pub fn pending(&self) -> u64 {
        self.pending
    }

    /// Whether it holds no message.
    pub fn is_empty(&self) -> bool {
        self.window.len() == 0 && self.from_source == Content::None
    }

    /// Why messages do not move although both ends are there.
    pub fn stall(&self) -> Option<&str> {
        (self.alarm.as_deref())
            .or(self.refusal.as_deref())
            .or(self.obstacle.as_deref())
    }

    /// Whether to read from the source.
    pub fn has_room(&self) -> bool {
        self.obstacle.is_none() && self.window.has_room()
    }

    /// Takes the whole frames of the source's `input` that there is room for, and returns their
    /// size. Methods that come with no message go to `hear`.
    pub fn take_deliveries(
        &mut self,
        input: &[u8],
        frame_bytes_max: usize,
        now_seconds: i64,
        mut hear: impl FnMut(AMQPClass),
    ) -> Result<usize> {
        let mut unread = input;
        while self.has_room()
            && let Some((frame, rest)) = split(unread, frame_bytes_max)?
        {
            unread = rest;
            match self.from_source.follow(frame)? {
                Piece::Method(Incoming::Message {
                    tag,
                    redelivered,
                    exchange,
                    key,
                }) => {
                    (self.arrival.tag, self.arrival.redelivered) = (tag, redelivered);
                    exchange.clone_into(&mut self.arrival.exchange);
                    key.clone_into(&mut self.arrival.key);
                }
                Piece::Method(_) => return Err(malformed(frame)),
                Piece::Header(header) => {
                    let is_wanted = self.remaining.is_none_or(|count| self.pending < count);
                    self.sizes = is_wanted
                        .then(|| {
                            self.begin_message(header.body_bytes, header.properties, now_seconds)
                        })
                        .flatten();
                }
                Piece::Body(bytes) if self.sizes.is_some() => {
                    self.window.bytes.extend_from_slice(bytes)
                }
                Piece::Body(_) => {}
                Piece::Other => interpret(frame)?.into_iter().for_each(&mut hear),
            }
            if self.from_source == Content::None
                && let Some(sizes) = self.sizes.take()
            {
                self.window.finish_arrival(self.arrival.tag, sizes);
                self.pending += 1;
            }
        }
        Ok(input.len() - unread.len())
    }

    /// A message that cannot be taken stops the link where it is. Hanging up would only bring it
    /// again, and use up the deliveries that it and those behind it are allowed.
    #[inline]
    fn begin_message(
        &mut self,
        body_bytes: u64,
        properties: &[u8],
        now_seconds: i64,
    ) -> Option<Sizes> {
        let Self {
            rules,
            arrival,
            window,
            ..
        } = self;
        if body_bytes > rules.message_bytes_max {
            self.obstacle = Some(format!(
                "the next message has {body_bytes} bytes, and max_message_size here is {}",
                rules.message_bytes_max
            ));
            return None;
        }
        let exchange = rules
            .exchange
            .as_ref()
            .map_or(&arrival.exchange[..], |it| it.as_bytes());
        let key = rules
            .key
            .as_ref()
            .map_or(&arrival.key[..], |it| it.as_bytes());
        let out = &mut window.bytes;
        out.extend_from_slice(exchange);
        out.extend_from_slice(key);
        let start = out.len();
        let stamped = (rules.stamp).apply(properties, arrival, now_seconds, &mut self.headers, out);
        if stamped.is_none() {
            self.obstacle = Some("the properties of the next message are malformed".into());
        }
        stamped.map(|()| Sizes {
            exchange_bytes: exchange.len() as u8,
            key_bytes: key.len() as u8,
            properties_bytes: out.len() - start,
        })
    }

    /// Takes the whole frames of the destination's `input`, and returns their size.
    pub fn take_answers(&mut self, input: &[u8], frame_bytes_max: usize) -> Result<usize> {
        let mut unread = input;
        while let Some((frame, rest)) = split(unread, frame_bytes_max)? {
            unread = rest;
            let was_returning = self.from_destination != Content::None;
            match self.from_destination.follow(frame)? {
                Piece::Method(Incoming::Confirmed(confirm)) => self.answer(confirm)?,
                Piece::Method(Incoming::Returned { exchange, key }) => {
                    self.returning = fingerprint(key);
                    let [exchange, key] = [exchange, key].map(String::from_utf8_lossy);
                    self.refusal = Some(format!(
                        "a message is unroutable: exchange {exchange:?} has no route for {key:?}"
                    ));
                }
                Piece::Method(Incoming::Message { .. }) => return Err(malformed(frame)),
                Piece::Header(_) => {}
                Piece::Body(bytes) => self.returning.update(bytes),
                Piece::Other => match interpret(frame)? {
                    Some(method!(Connection, connection::Blocked { reason })) => {
                        self.alarm = Some(format!("the destination is {}", printable(&reason)));
                    }
                    Some(method!(Connection, connection::Unblocked {})) => self.alarm = None,
                    _ => {}
                },
            }
            if was_returning && self.from_destination == Content::None {
                self.window.note_return(self.returning.clone().finalize())?;
            }
        }
        Ok(input.len() - unread.len())
    }

    fn answer(&mut self, confirm: Confirm) -> Result<()> {
        let passed = self.window.answer(confirm)?;
        self.pending -= passed;
        self.forwarded += passed;
        self.remaining = self.remaining.map(|count| count.saturating_sub(passed));
        if !self.window.is_refused() && passed > 0 {
            self.refusal = None;
        } else if self.window.is_refused() && !confirm.accepted {
            self.refusal = Some("the destination refused a message, as a full queue does".into());
        }
        Ok(())
    }

    /// Notes that the destination's socket has taken every publish so far.
    pub fn note_written(&mut self) {
        if self.rules.ack_mode != AckMode::OnConfirm {
            let all = Confirm {
                tag: 0,
                multiple: true,
                accepted: true,
            };
            self.answer(all).expect("tag 0 is always in range");
        }
    }

    /// Appends about one write's worth of publishes for the destination.
    pub fn write_publishes(&mut self, framer: Framer, output: &mut Vec<u8>) {
        let mandatory = self.rules.ack_mode == AckMode::OnConfirm && self.rules.needs_route;
        while output.len() < BATCH_BYTES
            && let Some(message) = self.window.publish_next()
        {
            framer.write_publish(output, message.exchange, message.key, mandatory);
            framer.write_header(output, message.body.len() as u64, message.properties);
            framer.write_body(output, message.body);
        }
    }

    /// Lets go of the messages that have passed, and tells the source if it is there.
    pub fn write_acks(&mut self, mut source: Option<(Framer, &mut Vec<u8>)>) {
        source.take_if(|_| self.rules.ack_mode == AckMode::NoAck);
        self.window.settle(|tag, multiple| {
            if let Some((framer, output)) = &mut source {
                framer.write_settlement(output, MethodId::ACK, tag, multiple.into());
            }
        });
    }

    /// Whether the destination has refused a message, and taken none since.
    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// Whether nothing more is sent until [`Self::retry`].
    pub fn awaits_retry(&self) -> bool {
        self.window.awaits_retry()
    }

    /// Sends what was refused again, if [`Self::awaits_retry`].
    pub fn retry(&mut self) {
        if self.awaits_retry() {
            self.window.retry();
            self.refusal.take_if(|_| self.pending == 0);
        }
    }

    /// Notes that the source's connection has ended.
    pub fn lose_source(&mut self) {
        (self.from_source, self.sizes, self.obstacle) = (Content::None, None, None);
        self.window.abandon_arrival();
        // Unless it has forgotten them, the source will deliver them all again.
        if self.rules.ack_mode != AckMode::NoAck {
            self.window.clear();
            (self.pending, self.refusal) = (0, None);
        }
    }

    /// Notes that the destination's connection has ended. What it did not confirm goes to the next.
    pub fn lose_destination(&mut self) {
        (self.from_destination, self.refusal, self.alarm) = (Content::None, None, None);
        self.window.lose_destination();
    }

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        self.window.shrink();
    }
}
