//! Malformed and oversized input closes its own connection or channel, and harms nothing else.

use warren_routing::Table;

use crate::support::*;

fn method_frame(channel: u16, method: Method) -> Vec<u8> {
    encode_frame(1, channel, &method.encode())
}

fn publish_frame() -> Vec<u8> {
    method_frame(1, method!("basic.publish", 0, "", "q"))
}

fn nested(depth: usize) -> Table {
    (1..depth).fold(Table::new(), |inner, _| Table::from_iter([("n", inner)]))
}

fn headers_property(table: &Table) -> Vec<u8> {
    let mut properties = vec![0x20, 0];
    table.encode(&mut properties);
    properties
}

#[test]
fn malformed_frame_closes_its_connection_with_the_right_code() -> Outcome {
    let (broker, bystander) = start();
    bystander.queue("q", NONE)?;
    let qos = method_frame(1, method!("basic.qos"));
    let header = |body_bytes| encode_content_header(1, body_bytes, NO_PROPERTIES);
    let body = encode_frame(3, 1, b"body");
    let cases = [
        (
            "wrong end byte",
            [&qos[..qos.len() - 1], &[0]].concat(),
            501,
        ),
        ("unknown frame type", encode_frame(9, 1, b""), 501),
        (
            "frame past frame_max",
            vec![1, 0, 1, 0xff, 0xff, 0xff, 0xff],
            501,
        ),
        (
            "method cut short",
            encode_frame(1, 1, &[0, 50, 0, 10, 0]),
            501,
        ),
        ("empty method", encode_frame(1, 1, &[]), 501),
        ("unknown method", encode_frame(1, 1, &[0, 99, 0, 99]), 501),
        ("heartbeat on a channel", encode_frame(8, 1, b""), 505),
        ("header without a method", header(1), 505),
        (
            "body without a header",
            [publish_frame(), body.clone()].concat(),
            505,
        ),
        (
            "method inside content",
            [publish_frame(), header(9), qos.clone()].concat(),
            505,
        ),
        (
            "body past its size",
            [publish_frame(), header(1), body].concat(),
            501,
        ),
        (
            "properties cut short",
            [publish_frame(), encode_content_header(1, 0, &[0x80, 0, 9])].concat(),
            501,
        ),
        (
            "unopened channel",
            method_frame(2, method!("basic.qos")),
            504,
        ),
        (
            "channel opened twice",
            method_frame(1, method!("channel.open")),
            504,
        ),
        (
            "channel method on channel 0",
            method_frame(0, method!("basic.qos")),
            504,
        ),
        (
            "prefetch by size",
            method_frame(1, method!("basic.qos", 1)),
            540,
        ),
    ];
    let mut wrong = Vec::new();
    for (case, bytes, code) in cases {
        let mut client = broker.raw();
        client.write(&bytes);
        match client.receive() {
            Frame::Method(0, close) if close.name == "connection.close" && close.int(0) == code => {
            }
            other => wrong.push(format!("{case}: {other:?}")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    bystander.fill("q", ["unharmed"])?;
    assert_eq!(bystander.drain("q")?, ["unharmed"]);
    Ok(())
}

#[test]
fn mangled_conversations_harm_nothing_else() -> Outcome {
    let (broker, bystander) = start();
    let conversation = [
        method_frame(
            1,
            method!(
                "queue.declare",
                0,
                "q",
                false,
                false,
                true,
                false,
                false,
                nested(3)
            ),
        ),
        method_frame(
            1,
            method!("queue.bind", 0, "q", "amq.match", "", false, nested(2)),
        ),
        method_frame(1, method!("basic.consume", 0, "q")),
        method_frame(1, method!("basic.publish", 0, "amq.match", "q", true)),
        encode_content_header(1, 4, &headers_property(&nested(3))),
        encode_frame(3, 1, b"body"),
        method_frame(1, method!("basic.nack", 1, true)),
    ]
    .concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut mangled = conversation.clone();
        for _ in 0..random.usize(1..4) {
            mangled[random.usize(..conversation.len())] = random.u8(..);
        }
        let mut client = broker.raw();
        client.write(&mangled);
        let _ = client.socket.shutdown(std::net::Shutdown::Write);
        client.rest();
    }
    bystander.sync()
}

#[test]
fn frames_may_arrive_a_byte_at_a_time_and_interleave_across_channels() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    let mut client = broker.raw();
    client.open_channel(2)?;
    let frames = [
        publish_frame(),
        method_frame(2, method!("basic.publish", 0, "", "q")),
        encode_content_header(1, 4, NO_PROPERTIES),
        encode_frame(3, 1, b"on"),
        encode_content_header(2, 3, NO_PROPERTIES),
        encode_frame(8, 0, b""),
        encode_frame(3, 1, b"ce"),
        encode_frame(3, 2, b"two"),
    ];
    frames
        .concat()
        .chunks(1)
        .for_each(|byte| client.write(byte));
    let mut bodies = channel.consume("q")?.next_bodies(2);
    bodies.sort();
    assert_eq!(bodies, ["once", "two"]);
    Ok(())
}

#[test]
fn oversized_message_closes_only_its_channel() -> Outcome {
    let (_broker, channel) = start_with("max_message_size = 1000");
    channel.queue("q", NONE)?;
    channel.fill("q", [numbered(0, 1000)])?;
    assert_refused(
        channel.fill("q", [numbered(0, 1001)]),
        "406 PRECONDITION_FAILED - message size 1001 is larger than configured max size 1000",
    );
    assert_eq!(channel.connection.channel().depth("q")?, 1);
    Ok(())
}

#[test]
fn message_past_128_mib_is_refused_before_its_body() {
    let broker = Broker::start("");
    for body_bytes in [(128 << 20) + 1, u64::MAX] {
        let mut client = broker.raw();
        client.write(
            &[
                publish_frame(),
                encode_content_header(1, body_bytes, NO_PROPERTIES),
            ]
            .concat(),
        );
        assert_refused(client.reply(), "406 PRECONDITION_FAILED - message size");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn claimed_size_reserves_no_memory() -> Outcome {
    let broker = Broker::start("");
    let mut client = broker.raw();
    let before_bytes = broker.memory_bytes("VmData");
    for channel in 2..100 {
        client.open_channel(channel)?;
        client.send(channel, method!("basic.publish", 0, "", "q"));
        client.write(&encode_content_header(channel, 128 << 20, NO_PROPERTIES));
        client.write(&encode_frame(3, channel, b"a start"));
    }
    client.open_channel(100)?;
    assert!(broker.memory_bytes("VmData") < before_bytes + (64 << 20));
    Ok(())
}

#[test]
fn tables_nest_up_to_the_limit_and_no_deeper() -> Outcome {
    let broker = Broker::start("max_table_depth = 5");
    let declare = |depth| {
        method!(
            "queue.declare",
            0,
            "q",
            false,
            false,
            false,
            false,
            false,
            nested(depth)
        )
    };
    broker.raw().call(1, declare(5))?;
    assert_refused(broker.raw().call(1, declare(6)), "50");
    for (depth, is_allowed) in [(5, true), (6, false)] {
        let mut client = broker.raw();
        client.publish(
            1,
            method!("basic.publish", 0, "", "q"),
            &headers_property(&nested(depth)),
            b"",
        );
        assert_eq!(
            client.call(1, method!("basic.qos")).is_ok(),
            is_allowed,
            "{depth}"
        );
    }
    Ok(())
}

#[test]
fn table_as_deep_as_a_frame_allows_does_not_overflow_the_stack() -> Outcome {
    const DEPTH: u32 = 20_000;
    let (broker, bystander) = start();
    let mut payload = method!("queue.declare", 0, "q").encode();
    payload.truncate(payload.len() - 4);
    for inner_levels in (1..DEPTH).rev() {
        payload.extend((inner_levels * 6).to_be_bytes());
        payload.extend(b"\0F");
    }
    payload.extend([0; 4]);
    let mut client = broker.raw();
    client.write(&encode_frame(1, 1, &payload));
    assert_refused(client.reply(), "50");
    bystander.sync()
}
