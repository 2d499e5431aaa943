//! Binding ports, and turning the connections that reach them into streams.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};
use warren_config::{Config, SocketOptions, TlsOptions};

use crate::error::NetError;
use crate::proxy;
use crate::stream::{Peer, Stream};
use crate::tls::Tls;

/// With no descriptor free the port stays readable, so retrying at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Loads the certificates and binds every configured port. None accepts connections yet.
pub fn bind(config: &Config) -> Result<Vec<Port>, NetError> {
    let tls = config.tls.as_ref().map(Tls::load).transpose()?;
    let proxy_timeout = config.proxy_protocol.then_some(config.handshake_timeout);
    bind_all(&config.listeners, tls, config.socket_options, proxy_timeout)
}

/// The same for HTTP, whose ports take no PROXY header and have TLS settings of their own.
pub fn bind_http(
    listeners: &[warren_config::Listener],
    tls: Option<&TlsOptions>,
) -> Result<Vec<Port>, NetError> {
    let mut tls = tls.map(Tls::load).transpose();
    if let Err(NetError::TlsFile { section, .. }) = &mut tls {
        *section = "management.ssl";
    }
    bind_all(listeners, tls?, SocketOptions::default(), None)
}

fn bind_all(
    listeners: &[warren_config::Listener],
    tls: Option<Tls>,
    options: SocketOptions,
    proxy_timeout: Option<Duration>,
) -> Result<Vec<Port>, NetError> {
    let mut ports = Vec::new();
    for listener in listeners {
        let (socket, address) = match bind_socket(listener.address, options) {
            Ok(bound) => bound,
            Err(cause) if listener.optional && cause.kind() != ErrorKind::AddrInUse => continue,
            Err(cause) => {
                let address = listener.address;
                return Err(NetError::Listen { address, cause });
            }
        };
        let preamble = Preamble {
            no_delay: options.no_delay,
            proxy_timeout,
            tls: tls.clone().filter(|_| listener.tls),
        };
        ports.push(Port {
            socket,
            address,
            backlog_connections: options.backlog_connections,
            preamble,
        });
    }
    Ok(ports)
}

fn bind_socket(address: SocketAddr, options: SocketOptions) -> io::Result<(Socket, SocketAddr)> {
    let is_everywhere = address.is_ipv6() && address.ip().is_unspecified();
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        // On a machine without IPv6, every interface means every IPv4 one.
        Err(_) if is_everywhere => {
            return bind_socket((Ipv4Addr::UNSPECIFIED, address.port()).into(), options);
        }
        socket => socket?,
    };
    if is_everywhere {
        socket.set_only_v6(false)?;
    }
    // A restart must not wait for the last run's connections to leave TIME_WAIT.
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit these, and the receive buffer must be set before their handshake.
    socket.set_keepalive(options.keepalive)?;
    if let Some(size_bytes) = options.send_buffer_bytes {
        socket.set_send_buffer_size(size_bytes)?;
    }
    if let Some(size_bytes) = options.receive_buffer_bytes {
        socket.set_recv_buffer_size(size_bytes)?;
    }
    socket.bind(&address.into())?;
    let bound = socket.local_addr()?.as_socket().unwrap_or(address);
    Ok((socket, bound))
}

/// A port that is bound, but still refuses connections.
pub struct Port {
    socket: Socket,
    address: SocketAddr,
    backlog_connections: i32,
    preamble: Preamble,
}

impl Port {
    /// Opens the port to clients. It must be called within a tokio runtime.
    pub fn listen(self) -> Result<Listener, NetError> {
        let address = self.address;
        let socket = (self.socket.listen(self.backlog_connections))
            .and_then(|()| TcpListener::from_std(self.socket.into()))
            .map_err(|cause| NetError::Listen { address, cause })?;
        Ok(Listener {
            socket,
            address,
            preamble: Arc::new(self.preamble),
        })
    }
}

/// An open port.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    preamble: Arc<Preamble>,
}

impl Listener {
    /// The address, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether connections use TLS.
    pub fn is_tls(&self) -> bool {
        self.preamble.tls.is_some()
    }

    /// Accepts connections until the future is dropped. Each gets a task of its own, in which its
    /// PROXY header and TLS handshake are dealt with and `handle` then runs.
    pub async fn serve<Handle, Handling>(self, handle: Handle)
    where
        Handle: FnOnce(Stream, Peer) -> Handling + Clone + Send + 'static,
        Handling: Future<Output = ()> + Send,
    {
        loop {
            let (socket, address) = self.accept().await;
            let (preamble, handle) = (Arc::clone(&self.preamble), handle.clone());
            tokio::spawn(async move {
                // Boxed, or every idle connection would keep room for a TLS handshake.
                match Box::pin(preamble.run(socket, address)).await {
                    Ok((stream, peer)) => handle(stream, peer).await,
                    // Load balancers check health by connecting and hanging up.
                    Err(cause) if is_hang_up(&cause) => debug!("{address} hung up: {cause}"),
                    Err(cause) => warn!("refused a connection from {address}: {cause}"),
                }
            });
        }
    }

    async fn accept(&self) -> (TcpStream, SocketAddr) {
        let mut is_failing = false;
        loop {
            match self.socket.accept().await {
                Ok((socket, address)) => {
                    if is_failing {
                        info!("accepting connections on {} again", self.address);
                    }
                    return (socket, canonical(address));
                }
                Err(cause) if is_hang_up(&cause) => {}
                Err(cause) => {
                    if !is_failing {
                        warn!("cannot accept connections on {}: {cause}", self.address);
                    }
                    is_failing = true;
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }
}

/// What comes before the application protocol on one port.
struct Preamble {
    no_delay: bool,
    /// Present if a PROXY header is expected.
    proxy_timeout: Option<Duration>,
    tls: Option<Tls>,
}

impl Preamble {
    async fn run(&self, mut socket: TcpStream, address: SocketAddr) -> io::Result<(Stream, Peer)> {
        socket.set_nodelay(self.no_delay)?;
        let mut peer = Peer {
            address,
            local_address: canonical(socket.local_addr()?),
            proxied: self.proxy_timeout.is_some(),
            certificate_user: None,
        };
        if let Some(limit) = self.proxy_timeout
            && let Some(ends) =
                within(limit, "PROXY header", proxy::read_header(&mut socket)).await?
        {
            (peer.address, peer.local_address) = ends;
        }
        let Some(tls) = &self.tls else {
            return Ok((Stream::Plain(socket), peer));
        };
        let (stream, user) =
            within(tls.handshake_timeout, "TLS handshake", tls.accept(socket)).await?;
        peer.certificate_user = user;
        Ok((stream, peer))
    }
}

async fn within<T>(
    limit: Duration,
    step: &str,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| {
        let cause = format!("no {step} within {limit:?}");
        Err(io::Error::new(ErrorKind::TimedOut, cause))
    })
}

/// A socket for both families shows an IPv4 client as `::ffff:a.b.c.d`.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

fn is_hang_up(cause: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
    [ConnectionAborted, ConnectionReset, UnexpectedEof].contains(&cause.kind())
}
