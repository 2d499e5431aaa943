//! Gives shovels and federation links their way into the broker.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use warren_client::Socket;
use warren_core::{Broker, Login};
use warren_links::Host;
use warren_net::{Peer, Stream};

use super::connection;
use super::node::Node;

/// What a connection in memory holds in each direction, as a socket's buffer would.
const PIPE_BYTES: usize = 256 << 10;

/// Connections are listed by their addresses, so each in memory is given a port of its own.
static NEXT_PORT: AtomicU16 = AtomicU16::new(1);

impl Host for Node {
    fn visit(&self, visit: &mut dyn FnMut(&mut Broker)) {
        self.with_broker(|broker, _| visit(broker));
    }

    fn connect(self: Arc<Self>, login: Option<Login>) -> Box<dyn Socket> {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        let address = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let peer = Peer {
            address: address(NEXT_PORT.fetch_add(1, Ordering::Relaxed)),
            local_address: address(0),
            proxied: false,
            certificate_user: None,
        };
        tokio::spawn(connection::serve(self, Stream::Memory(server), peer, login));
        Box::new(client)
    }
}
