//! One connection: its socket, its two buffers, and calls.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use amq_protocol::protocol::AMQPClass;
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use warren_amqp::frame::{self, Frame};

use crate::error::{Error, Result};
use crate::handshake::Server;
use crate::heartbeat::Heartbeat;
use crate::method;
use crate::methods::{REPLY_SUCCESS, encode, interpret};
use crate::wire::{Framer, split};

/// Reads start small, so that an idle connection costs little, and double while they come back full.
const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES_MAX: usize = 256 << 10;

/// Any stream of bytes that leads to a broker.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A connection to a broker.
pub struct Connection {
    socket: Box<dyn Socket>,
    /// What has arrived. Whoever acts on a frame removes it.
    pub input: BytesMut,
    /// Whole frames to send. It is emptied once the socket has taken all of them.
    pub output: Vec<u8>,
    /// How much of the output the socket has taken.
    written_bytes: usize,
    backed_up: bool,
    read_bytes: usize,
    heartbeat: Option<Heartbeat>,
    /// The size of the largest frame, in either direction.
    pub frame_bytes_max: usize,
    /// What the broker said of itself.
    pub server: Server,
}

impl Connection {
    pub(crate) fn new(socket: Box<dyn Socket>, frame_bytes_max: usize) -> Self {
        Self {
            socket,
            input: BytesMut::new(),
            output: Vec::new(),
            written_bytes: 0,
            backed_up: false,
            read_bytes: READ_BYTES_MIN,
            heartbeat: None,
            frame_bytes_max,
            server: Server::default(),
        }
    }

    pub(crate) fn set_heartbeat(&mut self, interval_seconds: u16) {
        self.heartbeat = Heartbeat::new(interval_seconds);
    }

    /// Sends what is left of the output, and waits until the broker has acted on all of it.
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
        self.send(0, close)?;
        // Messages may still be on their way. The broker takes back those that are not settled.
        self.receive_where(|frame| frame.head.channel == 0)
            .await
            .map(drop)
    }

    /// Whether the socket would not take all of the output.
    pub fn is_backed_up(&self) -> bool {
        self.backed_up
    }

    /// Writes frames for `channel`.
    pub fn framer(&self, channel: u16) -> Framer {
        Framer {
            channel,
            frame_bytes_max: self.frame_bytes_max,
        }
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

    /// Makes a passive declare, and gives `None` if there is no such thing. That answer closes the
    /// channel, which is then opened anew.
    pub async fn find(&mut self, channel: u16, declare: AMQPClass) -> Result<Option<AMQPClass>> {
        match self.call(channel, declare).await {
            Err(error) if error.is_not_found() => self.reopen(channel).await.map(|()| None),
            outcome => outcome.map(Some),
        }
    }

    /// Opens a channel that the broker has just closed.
    pub async fn reopen(&mut self, channel: u16) -> Result<()> {
        self.send(channel, method!(Channel, channel::CloseOk {}))?;
        let open = method!(Channel, channel::Open {});
        self.call(channel, open).await.map(drop)
    }

    /// The next method, other than news of an alarm.
    pub async fn receive(&mut self) -> Result<AMQPClass> {
        self.receive_where(|_| true).await
    }

    async fn receive_where(&mut self, matters: fn(Frame<'_>) -> bool) -> Result<AMQPClass> {
        loop {
            while let Some((frame, rest)) = split(&self.input, self.frame_bytes_max)? {
                let method = if matters(frame) {
                    interpret(frame)
                } else {
                    Ok(None)
                };
                self.input.advance(self.input.len() - rest.len());
                match method? {
                    None
                    | Some(method!(Connection, connection::Blocked { .. }))
                    | Some(method!(Connection, connection::Unblocked {})) => {}
                    Some(method) => return Ok(method),
                }
            }
            self.transfer(true).await?;
        }
    }

    /// Writes, and reads if `reading`, until the output is all out or some input has come.
    /// Returns the number of bytes moved. Cancelling it loses nothing.
    pub async fn transfer(&mut self, reading: bool) -> Result<usize> {
        poll_fn(|context| self.poll_transfer(context, reading)).await
    }

    /// [`Self::transfer`], for a caller that watches several connections.
    pub fn poll_transfer(
        &mut self,
        context: &mut Context<'_>,
        reading: bool,
    ) -> Poll<Result<usize>> {
        self.poll_socket(context, reading).map_err(Error::Dropped)
    }

    fn poll_socket(&mut self, context: &mut Context<'_>, reading: bool) -> Poll<io::Result<usize>> {
        if let Some(heartbeat) = &mut self.heartbeat
            && heartbeat.poll(context, reading)?
            && self.output.is_empty()
        {
            self.framer(0).write(&mut self.output, frame::HEARTBEAT, []);
        }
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
        if bytes == 0 {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        if bytes >= self.read_bytes {
            self.read_bytes = (2 * self.read_bytes).min(READ_BYTES_MAX);
        }
        if let Some(heartbeat) = &mut self.heartbeat {
            heartbeat.hear();
        }
        Poll::Ready(Ok(bytes))
    }
}
