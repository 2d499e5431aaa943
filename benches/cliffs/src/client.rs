//! A blocking client for what `warren perf` does not do: single requests, and checking deliveries.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::{AMQPClass, parse_class, queue};
use warren_amqp::frame::{self, Frame};
use warren_amqp::{ContentHeader, MethodId};
use warren_routing::TableRef;

const FRAME_BYTES_MAX: u32 = 128 << 10;
const BUFFER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(600);
/// The flag of the headers, in the first byte of the properties. No earlier property is ever set.
const HEADERS_FLAG: u8 = 0x20;

macro_rules! method {
    ($class:ident, $module:ident::$name:ident { $($field:ident: $value:expr),* }) => {{
        use amq_protocol::protocol::$module;
        #[allow(clippy::needless_update)]
        AMQPClass::$class($module::AMQPMethod::$name($module::$name { $($field: $value,)* ..Default::default() }))
    }};
}

/// What `warren perf` wrote in a message, and how it arrived.
pub struct Delivery {
    pub redelivered: bool,
    pub sequence: u32,
    /// Since the Unix epoch.
    pub sent_ns: u64,
    /// The `x-delay` header.
    pub delay_ms: Option<i64>,
}

/// One connection, with one channel.
pub struct Client {
    socket: TcpStream,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(b"AMQP\0\0\x09\x01")?;
        let mut client = Self {
            socket,
            buffer: vec![0; BUFFER_BYTES],
            unread: 0..0,
        };
        client.next_frame();
        client.call(
            0,
            method!(
                Connection,
                connection::StartOk {
                    mechanism: "PLAIN".into(),
                    response: "\0guest\0guest".into()
                }
            ),
        );
        client.send(
            0,
            method!(
                Connection,
                connection::TuneOk {
                    frame_max: FRAME_BYTES_MAX
                }
            ),
        );
        client.call(
            0,
            method!(
                Connection,
                connection::Open {
                    virtual_host: "/".into()
                }
            ),
        );
        client.call(1, method!(Channel, channel::Open {}));
        Ok(client)
    }

    /// Keeps the connection open, without the buffer.
    pub fn into_socket(self) -> TcpStream {
        self.socket
    }

    /// How many messages are ready in a queue, and how many consumers it has.
    pub fn inspect(&mut self, name: &str) -> (u64, u32) {
        match self.call(
            1,
            method!(
                Queue,
                queue::Declare {
                    queue: name.into(),
                    passive: true
                }
            ),
        ) {
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(ok)) => {
                (ok.message_count.into(), ok.consumer_count)
            }
            other => panic!("inspecting {name}: {other:?}"),
        }
    }

    pub fn purge(&mut self, name: &str) {
        self.call(1, method!(Queue, queue::Purge { queue: name.into() }));
    }

    pub fn delete(&mut self, name: &str) {
        self.call(1, method!(Queue, queue::Delete { queue: name.into() }));
    }

    /// Takes `count` messages and acknowledges them, unless `prefetch` is 0.
    pub fn consume(
        &mut self,
        name: &str,
        count: u64,
        prefetch: u16,
        mut check: impl FnMut(&Delivery),
    ) {
        self.call(
            1,
            method!(
                Basic,
                basic::Qos {
                    prefetch_count: prefetch
                }
            ),
        );
        self.call(
            1,
            method!(
                Basic,
                basic::Consume {
                    queue: name.into(),
                    consumer_tag: "c".into()
                }
            ),
        );
        for tag in 1..=count {
            check(&self.next_delivery());
            if prefetch > 0 && (tag.is_multiple_of(u64::from(prefetch).div_ceil(4)) || tag == count)
            {
                self.send(
                    1,
                    method!(
                        Basic,
                        basic::Ack {
                            delivery_tag: tag,
                            multiple: true
                        }
                    ),
                );
            }
        }
    }

    fn next_delivery(&mut self) -> Delivery {
        let method = self.next_frame();
        assert_eq!(method.method_id(), MethodId::DELIVER);
        // After the consumer's tag and the delivery's.
        let redelivered = method.arguments()[2 + 8] == 1;

        let header = ContentHeader::parse(self.next_frame().payload).expect("a content header");
        let delay_ms = match header.properties {
            [flags, _, _, _, _, _, fields @ ..] if flags & HEADERS_FLAG != 0 => {
                TableRef::new(fields).get("x-delay")
            }
            _ => None,
        };
        let (delay_ms, mut missing_bytes) = (
            delay_ms.and_then(|value| value.as_int()),
            header.body_bytes as usize,
        );

        let body = self.next_frame().payload;
        let (&sequence, rest) = body.split_first_chunk().expect("a stamp");
        let sent_ns = u64::from_be_bytes(*rest.first_chunk().expect("a stamp"));
        missing_bytes -= body.len();
        while missing_bytes > 0 {
            missing_bytes -= self.next_frame().payload.len();
        }
        Delivery {
            redelivered,
            sequence: u32::from_be_bytes(sequence),
            sent_ns,
            delay_ms,
        }
    }

    fn send(&mut self, channel: u16, method: AMQPClass) {
        let frame = AMQPFrame::Method(channel, method);
        let encoded = gen_frame(&frame)(WriteContext::from(Vec::new())).expect("encoding");
        self.socket
            .write_all(&encoded.write)
            .expect("writing to the broker");
    }

    fn call(&mut self, channel: u16, method: AMQPClass) -> AMQPClass {
        self.send(channel, method);
        let reply = self.next_frame();
        let is_close =
            [MethodId::CHANNEL_CLOSE, MethodId::CONNECTION_CLOSE].contains(&reply.method_id());
        let reply = parse_class(reply.payload).expect("a method").1;
        assert!(!is_close, "{reply:?}");
        reply
    }

    #[inline]
    fn next_frame(&mut self) -> Frame<'_> {
        let (head, end) = loop {
            let split = Frame::split(&self.buffer[self.unread.clone()], FRAME_BYTES_MAX as usize);
            if let Some((frame, rest)) = split.expect("a valid frame") {
                break (frame.head, self.unread.end - rest.len());
            }
            self.buffer.copy_within(self.unread.clone(), 0);
            let kept_bytes = self.unread.len();
            let read_bytes = self
                .socket
                .read(&mut self.buffer[kept_bytes..])
                .expect("reading from the broker");
            assert!(read_bytes > 0, "the broker hung up");
            self.unread = 0..kept_bytes + read_bytes;
        };
        let payload = &self.buffer[self.unread.start + frame::HEAD_BYTES..][..head.payload_bytes];
        self.unread.start = end;
        Frame { head, payload }
    }
}
