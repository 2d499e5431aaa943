//! The task that moves bytes between one socket and its AMQP connection.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use warren_amqp::{Connection, Peer, Status};
use warren_core::{Login, Outgoing};
use warren_net::Stream;

use super::node::{Node, Timer, give_way};

/// The most that a connection reads before the others get a turn.
const READ_BYTES_MAX: usize = 256 << 10;
/// How many batches it may write meanwhile. More than one, so that consumers outpace publishers.
const WRITE_BATCHES_MAX: usize = 4;
const WRITE_SLICES_MAX: usize = 256;
/// How much of a stream of small writes may gather before it wakes the broker. Each wake-up would
/// cost the client more than the write did.
const GATHERED_BYTES: usize = 32 << 10;
/// How long a finished connection waits for the client to close its side.
const LINGER: Duration = Duration::from_secs(1);

thread_local! {
    /// Input is acted on as soon as it is read, so all of a thread's connections share one buffer.
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES_MAX]);
}

/// A client with a `login` is within this process, and needs no credentials.
pub async fn serve(node: Arc<Node>, stream: Stream, peer: warren_net::Peer, login: Option<Login>) {
    let _presence = node.presence();
    let peer = Peer {
        address: peer.address,
        local_address: peer.local_address,
        is_tls: matches!(stream, Stream::Tls(_)),
        is_loopback: peer.is_loopback(),
        certificate_user: peer.certificate_user,
    };
    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let mut link = Link {
        connection: node.with_broker(|broker, clock| {
            Connection::new(
                broker,
                Arc::clone(&node.config),
                peer,
                waker,
                clock.monotonic,
            )
        }),
        node: &node,
        stream,
        outgoing: Outgoing::default(),
        timer: node.timer(),
        had_credit: true,
        now: Duration::ZERO,
        transport_timeout: None,
        is_gathering: false,
    };
    if let Some(login) = login {
        link.connection.vouch(login);
    }

    let ended = loop {
        match poll_fn(|context| link.poll_round(context)).await {
            Ok(ControlFlow::Continue(())) => give_way().await,
            ended => break ended,
        }
    };
    node.with_broker(|broker, clock| link.connection.disconnect(broker, clock));
    match ended {
        // Whether the client closes its side in time makes no difference any more.
        Ok(ControlFlow::Break(Status::Finished)) => {
            drop(tokio::time::timeout(LINGER, linger(link.stream)).await)
        }
        Ok(_) => {}
        Err(cause) => tracing::debug!("a socket failed: {cause}"),
    }
}

/// Closing a socket that has unread input resets it, which could destroy the last bytes sent.
async fn linger(mut stream: Stream) -> io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

struct Link<'a> {
    node: &'a Node,
    connection: Connection,
    stream: Stream,
    outgoing: Outgoing,
    timer: Timer,
    /// As of the last turn. If there was none, the broker will wake the task when there is.
    had_credit: bool,
    /// The time of the last turn.
    now: Duration,
    transport_timeout: Option<Duration>,
    is_gathering: bool,
}

impl Link<'_> {
    /// Reads once, and writes what it can. `Continue` means that there is more to do straight away.
    fn poll_round(&mut self, context: &mut Context<'_>) -> Poll<io::Result<ControlFlow<Status>>> {
        if self.outgoing.has_remaining() {
            // Whether this finishes is seen below.
            let _ = self.poll_send(context)?;
        }
        let (is_awaiting_input, read_bytes, mut again) = READ_BUFFER.with_borrow_mut(|buffer| {
            let has_credit = self.node.has_credit();
            let bytes_max = READ_BYTES_MAX.min(self.connection.input_bytes_max(has_credit));
            let mut input = ReadBuf::new(&mut buffer[..bytes_max]);
            let is_awaiting_input =
                self.connection.wants_input(has_credit) && self.read(context, &mut input)?;
            let input = input.filled();
            io::Result::Ok((is_awaiting_input, input.len(), self.turn(input)))
        })?;

        let mut is_sent = self.poll_send(context)?.is_ready();
        for _ in 1..WRITE_BATCHES_MAX {
            if !(again && is_sent) {
                break;
            }
            again = self.turn(&[]);
            is_sent = self.poll_send(context)?.is_ready();
        }

        match self.connection.status() {
            Status::Finished if !is_sent => {}
            Status::Open => {}
            ended => return Poll::Ready(Ok(ControlFlow::Break(ended))),
        }
        self.apply_transport_timeout()?;
        self.apply_gathering(read_bytes)?;
        if (again && is_sent)
            || (self.connection.wants_input(self.had_credit) && !is_awaiting_input)
            || self
                .timer
                .poll(context, self.connection.deadline(), self.now)
        {
            return Poll::Ready(Ok(ControlFlow::Continue(())));
        }
        Poll::Pending
    }

    fn turn(&mut self, input: &[u8]) -> bool {
        self.node.with_broker(|broker, clock| {
            let again = self
                .connection
                .turn(broker, clock, input, &mut self.outgoing);
            (self.had_credit, self.now) = (broker.has_credit(), clock.monotonic);
            again
        })
    }

    /// Reads until the buffer is full or the socket is empty. Returns whether it is empty, in which
    /// case the task will be woken by more.
    ///
    /// After a short read, tokio knows that the socket is empty without another system call.
    fn read(&mut self, context: &mut Context<'_>, input: &mut ReadBuf<'_>) -> io::Result<bool> {
        while input.remaining() > 0 {
            let filled_bytes = input.filled().len();
            let ended = match Pin::new(&mut self.stream).poll_read(context, input) {
                Poll::Pending => return Ok(true),
                Poll::Ready(Ok(())) if input.filled().len() > filled_bytes => continue,
                Poll::Ready(Ok(())) => io::ErrorKind::UnexpectedEof.into(),
                Poll::Ready(Err(cause)) => cause,
            };
            // What came before the end is acted on first. The next read meets the end again.
            return if filled_bytes == 0 {
                Err(ended)
            } else {
                Ok(false)
            };
        }
        Ok(false)
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut stream = Pin::new(&mut self.stream);
        while self.outgoing.has_remaining() {
            let written = if self.outgoing.chunk().len() == self.outgoing.remaining() {
                stream.as_mut().poll_write(context, self.outgoing.chunk())
            } else {
                let mut slices = [IoSlice::new(&[]); WRITE_SLICES_MAX];
                let count = self.outgoing.chunks_vectored(&mut slices);
                stream
                    .as_mut()
                    .poll_write_vectored(context, &slices[..count])
            };
            match ready!(written)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written_bytes => self.outgoing.advance(written_bytes),
            }
        }
        stream.poll_flush(context)
    }

    fn apply_gathering(&mut self, read_bytes: usize) -> io::Result<()> {
        let gathers = self.connection.lets_input_gather() && read_bytes < GATHERED_BYTES;
        if std::mem::replace(&mut self.is_gathering, gathers) != gathers {
            (self.stream).wake_reader_at(if gathers { GATHERED_BYTES } else { 1 })?;
        }
        Ok(())
    }

    /// Has the kernel give up on a peer that does not acknowledge the broker's heartbeats.
    fn apply_transport_timeout(&mut self) -> io::Result<()> {
        let timeout = self.connection.transport_timeout();
        if std::mem::replace(&mut self.transport_timeout, timeout) != timeout {
            #[cfg(target_os = "linux")]
            if let Some(socket) = self.stream.socket() {
                socket2::SockRef::from(socket).set_tcp_user_timeout(timeout)?;
            }
        }
        Ok(())
    }
}
