//! From a host and a port to a socket.

use std::io;

use tokio::net::TcpStream;

use crate::connection::Socket;
use crate::tls::Tls;

/// Connects, and shakes hands if there is `tls`. The caller sets the time limit.
pub async fn connect(host: &str, port: u16, tls: Option<&Tls>) -> io::Result<Box<dyn Socket>> {
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    Ok(match tls {
        Some(tls) => Box::new(tls.connector.connect(tls.name.clone(), socket).await?),
        None => Box::new(socket),
    })
}
