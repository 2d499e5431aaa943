//! An accepted connection, and who is at its other end.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

/// The client of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The client's address, as the PROXY header gives it if there is one.
    pub address: SocketAddr,
    /// The address that the client connected to, likewise.
    pub local_address: SocketAddr,
    /// Whether a PROXY header came first.
    pub proxied: bool,
    /// The user that a verified client certificate names, for EXTERNAL.
    pub certificate_user: Option<String>,
}

impl Peer {
    /// Whether the client is known to be on this machine. A proxied one never is: the proxy's own
    /// address says nothing about the client, and the header is only a claim.
    pub fn is_loopback(&self) -> bool {
        !self.proxied && self.address.ip().is_loopback()
    }
}

/// A connection whose next byte belongs to the application protocol.
#[derive(Debug)]
pub enum Stream {
    /// In the clear.
    Plain(TcpStream),
    /// Over TLS. Written bytes may wait in its buffer until it is flushed.
    Tls(Box<TlsStream<TcpStream>>),
    /// To a client within this process.
    Memory(DuplexStream),
}

impl Stream {
    /// The socket underneath, for its options and readiness.
    pub fn socket(&self) -> Option<&TcpStream> {
        match self {
            Self::Plain(socket) => Some(socket),
            Self::Tls(stream) => Some(stream.get_ref().0),
            Self::Memory(_) => None,
        }
    }

    /// Keeps the socket from waking its reader until `bytes` have arrived, or it is closed.
    ///
    /// When this is lowered, Linux wakes the reader for what is already there. Other systems may
    /// not, so on those a reader is always woken.
    pub fn wake_reader_at(&self, bytes: usize) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(socket) = self.socket() {
            nix::sys::socket::setsockopt(socket, low_water::ReceiveLowWater, &bytes)?;
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod low_water {
    use nix::{libc, setsockopt_impl, sockopt_impl};

    sockopt_impl!(
        ReceiveLowWater,
        SetOnly,
        libc::SOL_SOCKET,
        libc::SO_RCVLOWAT,
        usize
    );
}

macro_rules! forward {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match $stream.get_mut() {
            Stream::Plain(inner) => Pin::new(inner).$method($($argument),*),
            Stream::Tls(inner) => Pin::new(inner).$method($($argument),*),
            Stream::Memory(inner) => Pin::new(inner).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        forward!(self.poll_read(context, buffer))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        forward!(self.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        forward!(self.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_shutdown(context))
    }
}
