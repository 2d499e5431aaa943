//! A link's other end sends what no broker should.

use std::io::{self, Write};
use std::net::TcpListener;
use std::thread;

use warren_routing::Table;

use super::*;

fn frame(channel: u16, method: Method) -> Vec<u8> {
    encode_frame(1, channel, &method.encode())
}

fn deliver(body_bytes: u64) -> Vec<u8> {
    let method = frame(1, method!("basic.deliver", "tag", 1));
    [method, encode_content_header(1, body_bytes, NO_PROPERTIES)].concat()
}

/// Answers a shovel that comes to consume, and then sends `bytes` this many times.
fn source_that_sends(bytes: Vec<u8>, times: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = uri(listener.local_addr().unwrap().port());
    let opening = [
        frame(
            0,
            method!("connection.start", 0, 9, Table::new(), "PLAIN", "en_US"),
        ),
        frame(0, method!("connection.tune", 0, 1)),
        frame(0, method!("connection.open-ok")),
        frame(1, method!("channel.open-ok")),
        frame(1, method!("queue.declare-ok", "from")),
        frame(1, method!("basic.qos-ok")),
        frame(1, method!("basic.consume-ok", "tag")),
    ];
    thread::spawn(move || -> io::Result<u64> {
        let (mut socket, _) = listener.accept()?;
        socket.write_all(&opening.concat())?;
        (0..times).try_for_each(|_| socket.write_all(&bytes))?;
        io::copy(&mut socket, &mut io::sink())
    });
    address
}

#[test]
fn nonsense_from_the_source_stops_only_the_link() {
    let broker = Broker::start("");
    for (bytes, reason) in [
        (b"HTTP/1.1 400 Bad Request\r\n".to_vec(), "frame_too_large"),
        (encode_frame(3, 1, b"body"), "type 3 on channel 1"),
        (
            deliver(u64::MAX),
            "the next message has 18446744073709551615 bytes",
        ),
        (
            [deliver(1), encode_frame(3, 1, b"more")].concat(),
            "type 3 on channel 1",
        ),
        (frame(1, method!("basic.ack", 1)), "type 1 on channel 1"),
    ] {
        set_shovel(
            &broker,
            json!({"src-uri": source_that_sends(bytes, 1), "reconnect-delay": 0}),
        );
        await_reason(&broker, reason);
    }
}

#[test]
fn source_that_ignores_the_prefetch_is_left_unread() {
    let broker = Broker::start("");
    limit_length(&broker, "to", 0);
    let message = [deliver(4000), encode_frame(3, 1, &[0; 4000])].concat();
    set_shovel(
        &broker,
        json!({"src-uri": source_that_sends(message, 100_000)}),
    );
    broker.wait_for_log("is stalled");
    let status = await_links(&broker.http(), "/shovels", 1, |it| {
        it["pending"].as_u64() > Some(4000)
    });
    assert!(status["pending"].as_u64() < Some(4200), "{status}");
}
