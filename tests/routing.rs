//! Exchanges and bindings.

use crate::support::*;

#[test]
fn direct_fanout_and_default_exchanges_route() -> Outcome {
    let (_broker, channel) = start();
    for queue in ["a", "b"] {
        channel.bound_queue(queue, "amq.direct", &format!("to-{queue}"))?;
        channel.bind(queue, "amq.fanout", "ignored", NONE)?;
    }
    channel.publish("amq.direct", "to-a", "direct")?;
    channel.publish("amq.fanout", "any", "fanout")?;
    channel.publish("", "b", "default")?;
    channel.unbind("a", "amq.direct", "to-a")?;
    channel.publish("amq.direct", "to-a", "unbound")?;
    assert_eq!(channel.drain("a")?, ["direct", "fanout"]);
    assert_eq!(channel.drain("b")?, ["fanout", "default"]);
    Ok(())
}

#[test]
fn topic_patterns_match_words() -> Outcome {
    let (_broker, channel) = start();
    let keys = ["", "a", "a.b", "a.b.c", "a..c", "b.c"];
    let cases: [(&str, &[&str]); 5] = [
        ("#", &keys),
        ("*", &["a"]),
        ("a.#", &["a", "a.b", "a.b.c", "a..c"]),
        ("a.*.c", &["a.b.c", "a..c"]),
        ("#.b.#", &["a.b", "a.b.c", "b.c"]),
    ];
    for (pattern, _) in cases {
        channel.bound_queue(pattern, "amq.topic", pattern)?;
    }
    for key in keys {
        channel.publish("amq.topic", key, &format!("<{key}>"))?;
    }
    for (pattern, keys) in cases {
        let expected = Vec::from_iter(keys.iter().map(|key| format!("<{key}>")));
        assert_eq!(channel.drain(pattern)?, expected, "{pattern}");
    }
    Ok(())
}

#[test]
fn headers_match_in_all_four_modes() -> Outcome {
    let (_broker, channel) = start();
    let cases: [(&str, &[&str]); 4] = [
        ("all", &["plain", "everything"]),
        ("any", &["one", "plain", "everything"]),
        ("all-with-x", &["everything"]),
        ("any-with-x", &["one", "plain", "x", "everything"]),
    ];
    for (mode, _) in cases {
        channel.queue(mode, NONE)?;
        channel.bind(
            mode,
            "amq.match",
            "",
            json!({"x-match": mode, "a": 1, "b": null, "x-c": "c"}),
        )?;
    }
    for (body, headers) in [
        ("none", json!({"a": 2})),
        ("one", json!({"a": 1})),
        ("plain", json!({"a": 1, "b": "present"})),
        ("x", json!({"x-c": "c"})),
        ("everything", json!({"a": 1, "b": 0, "x-c": "c"})),
    ] {
        channel.publish_with("amq.match", "", with_headers(headers), body)?;
    }
    for (mode, expected) in cases {
        assert_eq!(channel.drain(mode)?, expected, "{mode}");
    }
    assert_refused(
        channel.bind("all", "amq.headers", "", json!({"x-match": "some"})),
        "406 PRECONDITION_FAILED - Invalid x-match field value <<\"some\">>; expected all, any,",
    );
    Ok(())
}

#[test]
fn consistent_hash_keeps_each_key_on_its_queue_across_a_restart() -> Outcome {
    let (mut broker, channel) = start();
    let spread = |channel: &Channel| -> Outcome<_> {
        for key in (0..200).map(|key| key.to_string()) {
            channel.publish("hash", &key, &key)?;
        }
        Ok((channel.drain("light")?, channel.drain("heavy")?))
    };
    channel.exchange("hash", "x-consistent-hash")?;
    channel.bound_queue("light", "hash", "1")?;
    channel.bound_queue("heavy", "hash", "4")?;
    let (light, heavy) = spread(&channel)?;
    assert_eq!(light.len() + heavy.len(), 200);
    assert!(!light.is_empty() && light.len() * 2 < heavy.len());
    assert_eq!(spread(&broker.restart())?, (light, heavy));
    Ok(())
}

#[test]
fn consistent_hash_can_use_a_header_or_a_property() -> Outcome {
    let (_broker, channel) = start();
    let properties = with_headers(json!({"user": "ann"}))
        .with_message_id("7")
        .finish();
    for arguments in [
        json!({"hash-header": "user"}),
        json!({"hash-property": "message_id"}),
    ] {
        channel.declare_exchange("hash", "x-consistent-hash", "", arguments)?;
        channel.bound_queue("a", "hash", "1")?;
        channel.bound_queue("b", "hash", "1")?;
        for key in 0..40 {
            channel.publish_with("hash", &key.to_string(), properties.clone(), "m")?;
        }
        let counts = [channel.drain("a")?.len(), channel.drain("b")?.len()];
        assert!(counts == [0, 40] || counts == [40, 0], "{counts:?}");
        channel.delete_exchange("hash", "")?;
    }
    channel.exchange("hash", "x-consistent-hash")?;
    assert_refused(
        channel.bind("a", "hash", "heavy", NONE),
        "406 PRECONDITION_FAILED - The binding key must be an integer",
    );
    Ok(())
}

#[test]
fn cycle_of_exchanges_delivers_once() -> Outcome {
    let (_broker, channel) = start();
    for name in ["a", "b", "c"] {
        channel.exchange(name, "fanout")?;
        channel.bound_queue("q", name, "")?;
    }
    for (destination, source) in [("b", "a"), ("c", "b"), ("a", "c"), ("a", "a")] {
        channel.bind_exchange(destination, source, "")?;
    }
    channel.publish("a", "", "once")?;
    assert_eq!(channel.drain("q")?, ["once"]);
    Ok(())
}

#[test]
fn internal_exchange_is_reached_only_through_another() -> Outcome {
    let (_broker, channel) = start();
    channel.declare_exchange("inner", "fanout", "internal", NONE)?;
    channel.bind_exchange("inner", "amq.fanout", "")?;
    channel.bound_queue("q", "inner", "")?;
    channel.publish("amq.fanout", "", "through")?;
    assert_eq!(channel.drain("q")?, ["through"]);
    channel.publish("inner", "", "straight")?;
    assert_refused(
        channel.sync(),
        "403 ACCESS_REFUSED - cannot publish to internal exchange 'inner' in vhost '/'",
    );
    Ok(())
}

#[test]
fn auto_delete_exchanges_go_with_their_last_binding() -> Outcome {
    let (broker, channel) = start();
    for name in ["outer", "inner"] {
        channel.declare_exchange(name, "direct", "auto-delete", NONE)?;
    }
    channel.bind_exchange("inner", "outer", "")?;
    channel.bound_queue("q", "inner", "1")?;
    channel.bind("q", "inner", "2", NONE)?;
    channel.unbind("q", "inner", "1")?;
    channel.declare_exchange("inner", "direct", "passive", NONE)?;
    channel.delete_queue("q", "")?;
    for name in ["outer", "inner"] {
        assert_refused(
            broker
                .channel()
                .declare_exchange(name, "direct", "passive", NONE),
            "404",
        );
    }
    Ok(())
}

#[test]
fn alternate_exchange_takes_what_no_binding_does() -> Outcome {
    let (_broker, channel) = start();
    for (name, alternate) in [("first", "second"), ("second", "first")] {
        channel.declare_exchange(name, "direct", "", json!({"alternate-exchange": alternate}))?;
        channel.bound_queue(name, name, name)?;
    }
    for key in ["first", "second", "neither"] {
        channel.publish_mandatory("first", key, key)?;
    }
    assert_eq!(
        channel.next_event(),
        Event::Returned("312 NO_ROUTE".into(), "neither".into())
    );
    assert_eq!(channel.drain("first")?, ["first"]);
    assert_eq!(
        channel.get("second")?.route,
        ("first".into(), "second".into())
    );
    Ok(())
}

#[test]
fn cc_and_bcc_add_keys_and_bcc_stays_hidden() -> Outcome {
    let (_broker, channel) = start();
    let queues = ["to", "cc", "bcc"];
    for queue in queues {
        channel.queue(queue, NONE)?;
    }
    channel.publish_with(
        "",
        "to",
        with_headers(json!({"CC": ["cc", "to"], "BCC": ["bcc"]})),
        "m",
    )?;
    for queue in queues {
        assert_eq!(channel.get(queue)?.headers(), json!({"CC": ["cc", "to"]}));
        assert_eq!(channel.depth(queue)?, 0);
    }
    channel.publish_with("", "to", with_headers(json!({"CC": "cc"})), "m")?;
    assert_refused(channel.sync(), "406 PRECONDITION_FAILED - invalid message");
    Ok(())
}

#[test]
fn unroutable_mandatory_message_is_returned_before_its_confirm() -> Outcome {
    let broker = Broker::start("");
    let mut client = broker.raw();
    client.call(1, method!("confirm.select"))?;
    client.publish(
        1,
        method!("basic.publish", 0, "amq.direct", "k", true),
        PERSISTENT,
        b"m",
    );
    let returned = method!("basic.return", 312_i64, "NO_ROUTE", "amq.direct", "k");
    assert_eq!(
        client.receive(),
        Frame::Message(1, returned, PERSISTENT.into(), b"m".into())
    );
    assert_eq!(client.reply()?.name, "basic.ack");

    client.publish(
        1,
        method!("basic.publish", 0, "", "k", false, true),
        PERSISTENT,
        b"m",
    );
    assert_eq!(
        client.reply().unwrap_err(),
        "540 NOT_IMPLEMENTED - immediate=true"
    );
    Ok(())
}

#[test]
fn misuse_of_exchanges_gets_rabbitmqs_replies() -> Outcome {
    let (broker, channel) = start();
    channel.exchange("e", "topic")?;
    channel.bound_queue("q", "e", "#")?;
    channel.delete_exchange("missing", "")?;
    let fresh = || broker.channel();
    assert_refused(
        fresh().exchange("e", "direct"),
        "406 PRECONDITION_FAILED - inequivalent arg 'type' for exchange 'e' in vhost '/': received 'direct' but current is 'topic'",
    );
    assert_refused(
        fresh().exchange("x", "odd"),
        "406 PRECONDITION_FAILED - unknown exchange type 'odd'",
    );
    assert_refused(
        fresh().exchange("amq.x", "direct"),
        "403 ACCESS_REFUSED - exchange name 'amq.x' contains reserved prefix 'amq.*'",
    );
    assert_refused(
        fresh().delete_exchange("amq.topic", ""),
        "403 ACCESS_REFUSED - deletion of system exchange 'amq.topic' in vhost '/' not allowed",
    );
    assert_refused(
        fresh().delete_exchange("e", "if-unused"),
        "406 PRECONDITION_FAILED - exchange 'e' in vhost '/' in use",
    );
    assert_refused(
        fresh().bind("q", "", "k", NONE),
        "403 ACCESS_REFUSED - operation not permitted on the default exchange",
    );
    assert_refused(
        fresh().bind("q", "x", "k", NONE),
        "404 NOT_FOUND - no exchange 'x' in vhost '/'",
    );
    channel.publish("x", "", "m")?;
    assert_refused(
        channel.sync(),
        "404 NOT_FOUND - no exchange 'x' in vhost '/'",
    );
    Ok(())
}
