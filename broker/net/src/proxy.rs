//! The PROXY protocol, versions 1 and 2.

use std::io;
use std::net::SocketAddr;

use ppp::{HeaderResult, v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Enough to tell the versions apart, and no more than AMQP clients send before they wait.
const OPENING_BYTES: usize = 6;
const V1_BYTES_MAX: usize = 107;
/// The signature, command and family, which the length of the rest follows.
const V2_LENGTH_OFFSET: usize = 14;

/// Reads the header and not a byte more, so that the socket can be handed on as it is. Returns the
/// source and destination, unless the proxy speaks for itself or does not know them.
pub(crate) async fn read_header(
    socket: &mut TcpStream,
) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    let mut header = Vec::new();
    read_more(socket, &mut header, OPENING_BYTES).await?;
    if header == b"PROXY " {
        while !header.ends_with(b"\n") && header.len() < V1_BYTES_MAX {
            let mut ahead = [0; V1_BYTES_MAX];
            let ahead_bytes = socket.peek(&mut ahead[header.len()..]).await?;
            let ahead = &ahead[header.len()..][..ahead_bytes];
            let line = ahead.split_inclusive(|&byte| byte == b'\n').next();
            read_more(socket, &mut header, line.map_or(1, <[u8]>::len)).await?;
        }
    } else if v2::PROTOCOL_PREFIX.starts_with(&header) {
        read_more(socket, &mut header, V2_LENGTH_OFFSET - OPENING_BYTES).await?;
        let rest_bytes = socket.read_u16().await?;
        header.extend(rest_bytes.to_be_bytes());
        read_more(socket, &mut header, rest_bytes.into()).await?;
    } else {
        return Err(invalid("it is missing, and proxy_protocol is on"));
    }
    addresses(&header)
}

/// Grows `header` only as bytes arrive.
async fn read_more(socket: &mut TcpStream, header: &mut Vec<u8>, count: usize) -> io::Result<()> {
    if socket.take(count as u64).read_to_end(header).await? < count {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

fn addresses(header: &[u8]) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    macro_rules! ends {
        ($ends:ident) => {
            Some((
                ($ends.source_address, $ends.source_port).into(),
                ($ends.destination_address, $ends.destination_port).into(),
            ))
        };
    }
    Ok(match HeaderResult::parse(header) {
        HeaderResult::V1(header) => match header.map_err(invalid)?.addresses {
            v1::Addresses::Tcp4(ends) => ends!(ends),
            v1::Addresses::Tcp6(ends) => ends!(ends),
            v1::Addresses::Unknown => None,
        },
        HeaderResult::V2(header) => {
            let header = header.map_err(invalid)?;
            match (header.command, header.addresses) {
                (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => ends!(ends),
                (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => ends!(ends),
                _ => None,
            }
        }
    })
}

fn invalid(cause: impl ToString) -> io::Error {
    let cause = format!("bad PROXY header: {}", cause.to_string());
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
