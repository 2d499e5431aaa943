//! The handshake, heartbeats, and limits on connections and channels.

use warren_routing::Value;

use crate::support::*;

#[test]
fn handshake_says_what_clients_look_for() -> Outcome {
    let broker = Broker::start("");
    let start = broker.socket().greet()?;
    let properties = start.fields[2].as_table().unwrap();
    assert_eq!(properties.get("product"), Some(&"RabbitMQ".into()));
    assert_eq!(properties.get("version"), Some(&"3.13.7".into()));
    assert!(
        properties
            .get("platform")
            .unwrap()
            .to_string()
            .contains("Warren")
    );
    let capabilities = properties
        .get("capabilities")
        .and_then(Value::as_table)
        .unwrap();
    for name in [
        "publisher_confirms",
        "exchange_exchange_bindings",
        "basic.nack",
        "consumer_cancel_notify",
        "connection.blocked",
        "consumer_priorities",
        "authentication_failure_close",
        "per_consumer_qos",
        "direct_reply_to",
    ] {
        assert_eq!(capabilities.get(name), Some(&Value::Bool(true)), "{name}");
    }
    assert_eq!(start.text(3), "PLAIN AMQPLAIN");
    Ok(())
}

#[test]
fn other_protocols_are_told_which_one_we_speak() {
    let broker = Broker::start("");
    for header in [b"AMQP\0\x01\0\0", b"GET / HT"] {
        let mut client = broker.socket();
        client.write(header);
        assert_eq!(client.rest(), b"AMQP\0\0\x09\x01");
    }
}

#[test]
fn configured_limits_are_proposed_and_enforced() -> Outcome {
    let broker = Broker::start("channel_max = 2\nframe_max = 8192\nheartbeat = 7");
    assert!(
        broker.socket().log_in(&Login::default()).is_err(),
        "frame_max was exceeded"
    );
    let mut client = broker.socket();
    let tune = client.log_in(&Login {
        frame_bytes_max: 8192,
        ..Login::default()
    })?;
    assert_eq!([tune.int(0), tune.int(1), tune.int(2)], [2, 8192, 7]);
    client.open_channel(1)?;
    client.open_channel(2)?;
    assert_refused(client.open_channel(3), "530 NOT_ALLOWED");
    Ok(())
}

#[test]
fn client_with_the_smallest_frames_gets_large_bodies_in_pieces() -> Outcome {
    let (broker, channel) = start();
    let body = numbered(1, 50_000);
    channel.queue("q", NONE)?;
    channel.fill("q", [&body])?;
    let mut client = broker.raw_with(&Login {
        frame_bytes_max: 4096,
        ..Login::default()
    });
    client.send(1, method!("basic.get", 0, "q"));
    assert!(matches!(client.receive(), Frame::Message(.., got) if got == body.as_bytes()));
    Ok(())
}

#[test]
fn connection_past_the_limit_is_refused_until_another_goes() {
    let broker = Broker::start("connection_max = 2");
    let (first, _second) = (broker.raw(), broker.raw());
    assert!(broker.socket().log_in(&Login::default()).is_err());
    drop(first);
    wait_until("there is room", || {
        broker.socket().log_in(&Login::default()).is_ok()
    });
}

#[test]
fn unfinished_handshake_is_cut_off() -> Outcome {
    let broker = Broker::start("handshake_timeout = 1000");
    let mut finished = broker.raw();
    let (mut silent, mut halfway) = (broker.socket(), broker.socket());
    halfway.greet()?;
    assert!(silent.reply().is_err() && halfway.reply().is_err());
    finished.open_channel(2)
}

#[test]
fn heartbeats_keep_a_client_alive_and_silence_ends_it() -> Outcome {
    let broker = Broker::start("");
    let login = Login {
        heartbeat_seconds: 1,
        ..Login::default()
    };
    let (mut silent, mut alive) = (broker.raw_with(&login), broker.raw_with(&login));
    for _ in 0..7 {
        assert_eq!(alive.receive(), Frame::Heartbeat);
        alive.write(&encode_frame(8, 0, &[]));
    }
    alive.open_channel(2)?;
    assert!(silent.reply().is_err());
    Ok(())
}

#[test]
fn update_secret_is_answered() -> Outcome {
    let broker = Broker::start("");
    let reply = broker
        .raw()
        .call(0, method!("connection.update-secret", "guest", "renewal"))?;
    assert_eq!(reply.name, "connection.update-secret-ok");
    Ok(())
}

#[test]
fn closed_channel_ignores_frames_until_close_ok_and_can_reopen() -> Outcome {
    let broker = Broker::start("");
    let mut client = broker.raw();
    client.send(1, method!("basic.get", 0, "missing"));
    client.publish(
        1,
        method!("basic.publish", 0, "missing"),
        NO_PROPERTIES,
        b"in flight",
    );
    let close = method!(
        "channel.close",
        404_i64,
        "NOT_FOUND - no queue 'missing' in vhost '/'",
        60_i64,
        70_i64
    );
    assert_eq!(client.receive(), Frame::Method(1, close));
    client.send(1, method!("channel.close-ok"));
    client.open_channel(1)
}

#[test]
fn running_out_of_descriptors_only_delays_new_connections() -> Outcome {
    let mut broker = Broker::new("");
    broker.descriptors_max = Some(128);
    broker.launch();
    let channel = broker.channel();
    channel.queue("q", NONE)?;
    let crowd: Vec<_> = (0..150).map(|_| broker.socket()).collect();
    broker.wait_for_log("cannot accept connections");
    // More than a segment, so the store has to open files meanwhile.
    channel.fill("q", (0..400).map(|number| numbered(number, 100_000)))?;
    drop(crowd);
    assert_eq!(broker.channel().depth("q")?, 400);
    Ok(())
}
