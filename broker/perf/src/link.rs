//! One connection: its buffers, its handshake, and the methods that are not sent for each message.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::{AMQPClass, parse_class};
use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use amq_protocol::uri::AMQPUri;
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use warren_amqp::frame::{self, Frame};
use warren_routing::{Table, Value};

use crate::error::{Error, Result, require};

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
const FRAME_BYTES_MIN: u32 = 4096;
const FRAME_BYTES_MAX: u32 = 128 << 10;
/// Reads start small, so that an idle connection costs little, and double while they come back full.
const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES_MAX: usize = 256 << 10;
pub const REPLY_SUCCESS: u16 = 200;

/// A method within its class, as a value or as a pattern: `method!(Tx, tx::Select {})`.
macro_rules! method {
    ($class:ident, $module:ident :: $name:ident $fields:tt) => {
        amq_protocol::protocol::AMQPClass::$class(amq_protocol::protocol::$module::AMQPMethod::$name(
            amq_protocol::protocol::$module::$name $fields,
        ))
    };
}
pub(crate) use method;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Link {
    socket: Box<dyn Socket>,
    pub input: BytesMut,
    pub output: Vec<u8>,
    /// How much of the output the socket has taken.
    written_bytes: usize,
    /// Whether the socket would not take all of the output.
    backed_up: bool,
    read_bytes: usize,
    pub frame_bytes_max: usize,
    /// RabbitMQ from 4.3 refuses a queue that is neither durable nor exclusive.
    pub refuses_transient_queues: bool,
}

impl Link {
    pub async fn open(
        socket: Box<dyn Socket>,
        uri: &AMQPUri,
        name: &str,
        channels: u16,
    ) -> Result<Self> {
        let mut link = Self {
            socket,
            input: BytesMut::new(),
            output: PROTOCOL_HEADER.to_vec(),
            written_bytes: 0,
            backed_up: false,
            read_bytes: READ_BYTES_MIN,
            frame_bytes_max: FRAME_BYTES_MAX as usize,
            refuses_transient_queues: false,
        };
        let start = link.receive().await?;
        let method!(
            Connection,
            connection::Start {
                server_properties,
                ..
            }
        ) = &start
        else {
            return Err(unexpected(&start));
        };
        link.refuses_transient_queues = rabbitmq_version(server_properties) >= Some((4, 3));

        let capabilities = [
            "authentication_failure_close",
            "basic.nack",
            "connection.blocked",
            "consumer_cancel_notify",
            "publisher_confirms",
        ];
        let properties = [
            ("product", Value::from("warren perf")),
            ("connection_name", name.into()),
            (
                "capabilities",
                Table::from_iter(capabilities.map(|name| (name, true))).into(),
            ),
        ];
        let login = &uri.authority.userinfo;
        let start_ok = method!(
            Connection,
            connection::StartOk {
                client_properties: table(&properties),
                mechanism: "PLAIN".into(),
                response: format!("\0{}\0{}", login.username, login.password).into(),
                locale: "en_US".into(),
            }
        );
        let tune = link.call(0, start_ok).await?;
        let method!(
            Connection,
            connection::Tune {
                channel_max,
                frame_max,
                ..
            }
        ) = tune
        else {
            return Err(unexpected(&tune));
        };
        require(
            channel_max == 0 || channels <= channel_max,
            format!("the broker allows {channel_max} channels on a connection"),
        )?;
        let frame_max = if frame_max == 0 {
            FRAME_BYTES_MAX
        } else {
            frame_max.clamp(FRAME_BYTES_MIN, FRAME_BYTES_MAX)
        };
        link.frame_bytes_max = frame_max as usize;

        // Without heartbeats, a consumer may leave its socket unread for as long as its rate asks.
        link.send(
            0,
            method!(
                Connection,
                connection::TuneOk {
                    channel_max,
                    frame_max,
                    heartbeat: 0
                }
            ),
        )?;
        link.call(
            0,
            method!(
                Connection,
                connection::Open {
                    virtual_host: short(&uri.vhost)?
                }
            ),
        )
        .await?;
        for channel in 1..=channels {
            link.call(channel, method!(Channel, channel::Open {}))
                .await?;
        }
        Ok(link)
    }

    pub async fn close(mut self) -> Result<()> {
        let close = method!(
            Connection,
            connection::Close {
                reply_code: REPLY_SUCCESS,
                reply_text: "".into(),
                class_id: 0,
                method_id: 0
            }
        );
        self.call(0, close).await.map(drop)
    }

    pub fn is_backed_up(&self) -> bool {
        self.backed_up
    }

    /// Queues a method, which goes out with the next transfer.
    pub fn send(&mut self, channel: u16, method: AMQPClass) -> Result<()> {
        self.output.extend(encode(channel, method)?);
        Ok(())
    }

    /// Sends a method and returns the answer. No message may be on its way to this connection.
    pub async fn call(&mut self, channel: u16, method: AMQPClass) -> Result<AMQPClass> {
        self.send(channel, method)?;
        self.receive().await
    }

    async fn receive(&mut self) -> Result<AMQPClass> {
        loop {
            while let Some((frame, rest)) = split(&self.input, self.frame_bytes_max)? {
                let (method, used_bytes) = (interpret(frame), self.input.len() - rest.len());
                self.input.advance(used_bytes);
                if let Some(method) = method? {
                    return Ok(method);
                }
            }
            self.transfer(true).await?;
        }
    }

    /// Writes, and reads if `reading`, until the output is all out or some input has come.
    /// Returns the number of bytes moved. Cancelling it loses nothing.
    pub async fn transfer(&mut self, reading: bool) -> Result<usize> {
        let moved = poll_fn(|context| {
            let wrote = self.poll_write(context);
            // A broker says why before it hangs up, so input comes before a failure to write.
            let failed = matches!(wrote, Poll::Ready(Err(_)));
            let read = if reading || failed {
                self.poll_read(context)?
            } else {
                Poll::Pending
            };
            match (wrote, read) {
                (Poll::Ready(Ok(wrote)), Poll::Ready(read)) => Poll::Ready(Ok(wrote + read)),
                (_, Poll::Ready(read)) => Poll::Ready(Ok(read)),
                (wrote, Poll::Pending) => wrote,
            }
        });
        moved.await.map_err(Error::Dropped)
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.output.is_empty() {
            return Poll::Pending;
        }
        self.backed_up = true;
        while self.written_bytes < self.output.len() {
            let rest = &self.output[self.written_bytes..];
            match ready!(Pin::new(&mut self.socket).poll_write(context, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                bytes => self.written_bytes += bytes,
            }
        }
        ready!(Pin::new(&mut self.socket).poll_flush(context))?;
        self.backed_up = false;
        self.output.clear();
        Poll::Ready(Ok(std::mem::take(&mut self.written_bytes)))
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.input.reserve(self.read_bytes);
        let bytes = ready!(pin!(self.socket.read_buf(&mut self.input)).poll(context))?;
        if bytes >= self.read_bytes {
            self.read_bytes = (2 * self.read_bytes).min(READ_BYTES_MAX);
        }
        Poll::Ready(if bytes == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(bytes)
        })
    }
}

#[inline]
pub fn split(input: &[u8], frame_bytes_max: usize) -> Result<Option<(Frame<'_>, &[u8])>> {
    Frame::split(input, frame_bytes_max).map_err(|fault| Error::Protocol(fault.to_string()))
}

/// Decodes a method, and deals with those that the broker may send at any time.
pub fn interpret(frame: Frame<'_>) -> Result<Option<AMQPClass>> {
    if frame.head.kind == frame::HEARTBEAT {
        return Ok(None);
    }
    let (frame::METHOD, Ok((_, method))) = (frame.head.kind, parse_class(frame.payload)) else {
        return Err(malformed(frame));
    };
    let closed = |what, code, text| {
        Err(Error::Closed {
            what,
            code,
            text: printable(text),
        })
    };
    match &method {
        method!(
            Connection,
            connection::Close {
                reply_code,
                reply_text,
                ..
            }
        ) => return closed("connection", *reply_code, reply_text),
        method!(
            Channel,
            channel::Close {
                reply_code,
                reply_text,
                ..
            }
        ) => return closed("channel", *reply_code, reply_text),
        method!(Basic, basic::Cancel { .. }) => return Err(Error::Cancelled),
        method!(Connection, connection::Blocked { reason }) => {
            eprintln!("the broker has blocked a connection: {}", printable(reason))
        }
        method!(Connection, connection::Unblocked {}) => {
            eprintln!("the broker has unblocked a connection")
        }
        _ => return Ok(Some(method)),
    }
    Ok(None)
}

pub fn encode(channel: u16, method: AMQPClass) -> Result<Vec<u8>> {
    let encoded = gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new()));
    encoded
        .map(|context| context.write)
        .map_err(|cause| Error::Usage(format!("cannot encode a method: {cause}")))
}

pub fn short(text: &str) -> Result<ShortString> {
    ShortString::try_new(text).map_err(|cause| Error::Usage(format!("{text:?}: {cause}")))
}

/// Of two pairs with one name, the later counts.
pub fn table(pairs: &[(impl AsRef<[u8]>, Value)]) -> FieldTable {
    let (mut table, mut encoded) = (Table::new(), Vec::new());
    pairs
        .iter()
        .for_each(|(name, value)| table.insert(name, value.clone()));
    table.encode(&mut encoded);
    parse_field_table(&encoded[..])
        .expect("a table that was just encoded")
        .1
}

#[cold]
pub fn malformed(frame: Frame<'_>) -> Error {
    Error::Protocol(format!(
        "a frame of type {} on channel {} is malformed or out of place",
        frame.head.kind, frame.head.channel
    ))
}

pub fn unexpected(method: &AMQPClass) -> Error {
    Error::Protocol(format!("unexpected {method:?}"))
}

fn printable(text: &ShortString) -> String {
    text.as_str().replace(char::is_control, " ")
}

fn rabbitmq_version(properties: &FieldTable) -> Option<(u32, u32)> {
    let text = |name| match properties.inner().get(name)? {
        AMQPValue::LongString(text) => Some(text.to_string()),
        _ => None,
    };
    let version = text("version").filter(|_| text("product").as_deref() == Some("RabbitMQ"))?;
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
