//! The PROXY header, read from a loopback socket.

#![no_main]

// The parser is private to its crate, and taking the file alone spares a build of TLS.
#[path = "../../broker/net/src/proxy.rs"]
mod proxy;

use std::io;
use std::sync::LazyLock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_io().build().unwrap());

/// Little enough to send before anything is read.
const INPUT_BYTES_MAX: usize = 4096;

/// Returns what was left in the socket after a good header.
async fn rest_after_header(input: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = TcpStream::connect(listener.local_addr()?).await?;
    let (mut server, _) = listener.accept().await?;
    // Ending with a reset leaves no port waiting.
    server.set_zero_linger()?;
    client.write_all(input).await?;
    client.shutdown().await?;
    if proxy::read_header(&mut server).await.is_err() {
        return Ok(None);
    }
    let mut rest = Vec::new();
    server.read_to_end(&mut rest).await?;
    Ok(Some(rest))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = &input[..input.len().min(INPUT_BYTES_MAX)];
    if let Some(rest) = RUNTIME.block_on(rest_after_header(input)).unwrap() {
        let header_bytes = if input.starts_with(b"PROXY") {
            input.iter().position(|byte| *byte == b'\n').unwrap() + 1
        } else {
            16 + usize::from(u16::from_be_bytes([input[14], input[15]]))
        };
        assert_eq!(
            rest,
            input[header_bytes..],
            "the header's end was misjudged"
        );
    }
});
