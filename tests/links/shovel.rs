//! What a shovel moves, and what it does with what it cannot.

use super::cable::Cable;
use super::*;

fn await_total(broker: &Broker, queue: &str, total: u64) {
    wait_until(&format!("{queue} holds {total} in all"), || {
        broker.http().get(&format!("/queues/%2F/{queue}"))["messages"] == total
    });
}

/// Headers that a client which decodes them would change or refuse.
fn odd_properties() -> (Vec<u8>, Vec<u8>) {
    let fields: [&[u8]; 8] = [
        b"\x01zL\0\0\0\0\0\0\0\x07",
        b"\x02\xff\xfeS\0\0\0\x02\xc3\x28",
        b"\x01zt\x02",
        b"\x01ff\x7f\xa0\0\x01",
        b"\x01xx\0\0\0\x01\0",
        b"\x01dD\x02\0\0\x01\x3b",
        b"\x01aA\0\0\0\x04VB\xffV",
        b"\0u\xff\xff",
    ];
    let fields = fields.concat();
    let length = (fields.len() as u32).to_be_bytes();
    let properties = [b"\xb0\x04\x02\xff\0", &length[..], &fields, b"\x02\x01\x80"].concat();
    (properties, fields)
}

#[test]
fn messages_cross_byte_for_byte_in_every_ack_mode() -> Outcome {
    let ((source, sending), (destination, receiving)) = (start(), start());
    sending.queue("from", NONE)?;
    receiving.queue("to", NONE)?;
    let (mut publisher, mut consumer) = (source.raw(), destination.raw());
    consumer.call(1, method!("basic.consume", 0, "to"))?;
    let (properties, fields) = odd_properties();
    let long = Vec::from_iter((0..700_001_u32).map(|at| (at % 251) as u8));
    for (mode, adds_headers) in [
        ("on-confirm", false),
        ("on-publish", false),
        ("no-ack", false),
        ("on-confirm", true),
    ] {
        let keys = json!({
            "dest-uri": uri(destination.ports[0]) + "?frame_max=4096",
            "ack-mode": mode, "dest-add-forward-headers": adds_headers,
        });
        set_shovel(&source, keys);
        await_links(&source.http(), "/shovels", 1, |it| {
            is_running(it) && it["forwarded"] == 0
        });
        for body in [&b""[..], b"\xff\0\xce", &long] {
            publisher.publish(
                1,
                method!("basic.publish", 0, "", "from"),
                &properties,
                body,
            );
            let Frame::Message(_, _, arrived, arrived_body) = consumer.receive() else {
                panic!("expected a message");
            };
            assert!(arrived_body == body);
            assert_eq!(arrived == properties, !adds_headers);
            assert_eq!(arrived[9..][..fields.len()], fields);
        }
        await_total(&source, "from", 0);
    }
    Ok(())
}

#[test]
fn unroutable_message_is_kept_until_it_has_a_route() -> Outcome {
    let (broker, channel) = start();
    // A message that went back to this queue even once would be dropped.
    channel.queue(
        "from",
        json!({"x-queue-type": "quorum", "x-delivery-limit": 0}),
    )?;
    channel.bind("from", "amq.topic", "#", NONE)?;
    channel.bound_queue("to", "amq.direct", "known")?;
    for key in ["known", "strange", "known"] {
        channel.publish("amq.topic", key, key)?;
    }
    channel.wait_for_depth("from", 3);
    set_shovel(
        &broker,
        json!({"dest-queue": null, "dest-exchange": "amq.direct"}),
    );
    let status = await_reason(
        &broker,
        r#"exchange "amq.direct" has no route for "strange""#,
    );
    assert_eq!(status["blocked_status"], "blocked");
    broker.wait_for_log("is stalled");
    await_total(&broker, "from", 1);

    channel.bind("to", "amq.direct", "strange", NONE)?;
    await_total(&broker, "from", 0);
    assert_eq!(channel.drain("to")?, ["known", "known", "strange"]);
    await_links(&broker.http(), "/shovels", 1, |it| {
        it["reason"].is_null() && it["forwarded"] == 3
    });
    Ok(())
}

#[test]
fn refused_messages_wait_for_room() -> Outcome {
    let (broker, channel) = start();
    channel.queue("from", NONE)?;
    channel.fill("from", bodies(0..3000))?;
    limit_length(&broker, "to", 100);
    set_shovel(&broker, NONE);
    await_reason(&broker, "refused a message");
    await_total(&broker, "from", 2900);
    broker.wait_for_log("is stalled");
    limit_length(&broker, "to", 5000);
    await_total(&broker, "from", 0);
    assert!(take_bodies(&channel, "to")? == bodies(0..3000));
    Ok(())
}

#[test]
fn message_that_ends_the_channel_makes_few_repeats_and_costs_no_delivery() -> Outcome {
    let ((source, sending), (mut destination, _)) = (start(), start_with("max_message_size = 100"));
    let cable = Cable::to(destination.ports[0]);
    sending.queue(
        "from",
        json!({"x-queue-type": "quorum", "x-delivery-limit": 0}),
    )?;
    sending.fill(
        "from",
        bodies(0..20).into_iter().chain([numbered(20, 1000)]),
    )?;
    set_shovel(&source, json!({"dest-uri": uri(cable.port)}));
    await_reason(&source, "larger than configured max size");
    await_total(&source, "from", 1);
    destination.configure("");
    let receiving = destination.restart();
    cable.plug_into(destination.ports[0]);
    await_total(&source, "from", 0);
    let arrived = take_bodies(&receiving, "to")?;
    assert!(arrived.len() < 60 && arrived.last() == Some(&numbered(20, 1000)));
    Ok(())
}

#[test]
fn alarm_holds_a_full_window_and_loses_nothing() -> Outcome {
    let ((source, sending), (runner, receiving)) = (start(), start());
    sending.queue("from", NONE)?;
    sending.fill("from", bodies(0..3000))?;
    let set_limit = |bytes: u64| {
        put(
            &runner.http(),
            "/watermarks",
            json!({"disk_free_limit": {"absolute": bytes}}),
        )
    };
    set_limit(1 << 60);
    wait_until("the alarm is raised", || {
        runner
            .http()
            .call("GET", "/health/checks/alarms", NONE)
            .status
            == 503
    });
    set_shovel(&runner, json!({"src-uri": uri(source.ports[0])}));
    await_reason(&runner, "low on disk");
    await_links(&runner.http(), "/shovels", 1, |it| it["pending"] == 1000);
    assert_eq!((sending.depth("from")?, receiving.depth("to")?), (2000, 0));
    set_limit(1);
    await_total(&source, "from", 0);
    assert!(take_bodies(&receiving, "to")? == bodies(0..3000));
    Ok(())
}

#[test]
fn shovel_deletes_itself_after_its_count_or_time() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("from", NONE)?;
    channel.queue("to", NONE)?;
    channel.fill("from", bodies(0..5000))?;
    for (keys, moved) in [
        (json!({"src-delete-after": 0}), 0..0),
        (json!({"src-delete-after": 7}), 0..7),
        (
            json!({"delete-after": 2500, "prefetch-count": 0, "ack-mode": "on-publish"}),
            7..2507,
        ),
        (
            json!({"src-delete-after": "queue-length", "ack-mode": "no-ack"}),
            2507..5000,
        ),
        (json!({"src-delete-after": "queue-length"}), 0..0),
        (json!({"src-delete-after-duration": 0.2}), 0..0),
    ] {
        set_shovel(&broker, keys);
        await_links(&broker.http(), "/parameters", 0, |_| true);
        assert!(take_bodies(&channel, "to")? == bodies(moved));
    }
    await_links(&broker.http(), "/shovels", 0, |_| true);
    broker.restart();
    assert_eq!(broker.http().get("/parameters"), json!([]));
    Ok(())
}

#[test]
fn headers_and_properties_are_set_as_asked() -> Outcome {
    let (broker, channel) = start_with("cluster_name = east");
    channel.bound_queue("to", "amq.direct", "new")?;
    let keys = json!({
        "src-queue": null, "src-exchange": "amq.topic", "src-exchange-key": "a.*",
        "dest-uri": uri(broker.ports[0]), "dest-queue": null, "dest-exchange": "amq.direct",
        "dest-exchange-key": "new", "add-forward-headers": true, "add-timestamp-header": true,
        "publish-properties": {"app_id": "mover", "delivery_mode": 1},
        "src-consumer-name": "tag", "src-consumer-args": {"x-priority": 3},
    });
    set_shovel(&broker, keys);
    await_links(&broker.http(), "/shovels", 1, is_running);
    let consumer = &broker.http().get("/consumers")[0];
    assert_eq!(consumer["consumer_tag"], "tag");
    assert_eq!(consumer["arguments"], json!({"x-priority": 3}));
    let earlier = json!({"own": 1, "x-shovelled": [{"shovel-name": "earlier"}]});
    channel.publish_with("amq.topic", "a.b", with_headers(earlier), "body")?;
    channel.wait_for_depth("to", 1);

    let message = channel.get("to")?;
    assert_eq!(message.properties.app_id().unwrap(), "mover");
    assert_eq!(message.properties.delivery_mode(), Some(1));
    let headers = message.headers();
    assert!(headers["own"] == 1 && headers["x-shovelled-timestamp"].as_i64() > Some(1 << 30));
    let trail = json!([{
        "shovelled-by": "east", "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": "/",
        "src-uri": "amqp://", "src-exchange": "amq.topic", "src-exchange-key": "a.*",
        "dest-uri": format!("amqp://127.0.0.1:{}", broker.ports[0]),
        "dest-exchange": "amq.direct", "dest-exchange-key": "new",
    }, {"shovel-name": "earlier"}]);
    assert_eq!(headers["x-shovelled"], trail);

    broker.http().delete("/parameters/shovel/%2F/s").expect(204);
    wait_until("its buffer is gone", || {
        broker.http().column("/queues", "name") == json!(["to"])
    });
    Ok(())
}

#[test]
fn queues_are_declared_unless_they_are_predeclared() -> Outcome {
    let keys = json!({"src-predeclared": true, "dest-queue-args": {"x-max-length": 5}});
    let parameter = merged(
        local_shovel(keys),
        json!({"vhost": "/", "component": "shovel", "name": "s"}),
    );
    let mut broker = Broker::start("");
    broker.write("file.json", json!({"parameters": [parameter]}).to_string());
    broker.configure("load_definitions = {dir}/file.json");
    let channel = broker.restart();
    await_reason(&broker, "source: there is no queue 'from'");
    assert_eq!(
        broker.http().get("/queues/%2F/to")["arguments"]["x-max-length"],
        5
    );
    channel.queue("from", json!({"x-max-priority": 2}))?;
    channel.fill("from", ["a"])?;
    channel.wait_for_depth("to", 1);
    Ok(())
}

#[test]
fn key_that_cannot_be_honoured_is_refused_by_name() {
    let broker = Broker::start("");
    let secret = |rest: &str| format!("amqp://user:{PASSWORD}{rest}");
    for (keys, cause) in [
        (json!({"src-uri": null}), "src-uri"),
        (json!({"dest-uri": []}), "dest-uri should be a URI"),
        (
            json!({"dest-uri": "amqp:///gone"}),
            "may not connect to vhost",
        ),
        (json!({"src-queue": null}), "Must specify"),
        (
            json!({"src-exchange": "x"}),
            "Cannot specify 'src-exchange' and 'src-queue'",
        ),
        (
            json!({"dest-exchange-key": "k"}),
            "Cannot specify 'dest-exchange-key'",
        ),
        (json!({"src-ur": secret("@host")}), "src-ur"),
        (
            json!({"src-protocol": "amqp10"}),
            "src-protocol should be one of",
        ),
        (
            json!({"ack-mode": secret("@host")}),
            "ack-mode should be one of",
        ),
        (json!({"prefetch-count": 65536}), "prefetch-count should be"),
        (json!({"reconnect-delay": -1}), "reconnect-delay should be"),
        (
            json!({"dest-queue": "q".repeat(256)}),
            "dest-queue should be",
        ),
        (
            json!({"ack-mode": "no-ack", "delete-after": 1}),
            "Cannot specify 'no-ack'",
        ),
        (json!({"publish-properties": {"colour": 1}}), "colour"),
        (json!({"src-uri": secret("/x@host")}), "percent-encoded"),
        (json!({"src-uri": secret("")}), "src-uri is not a valid URI"),
        (
            json!({"src-uri": secret("@host?verify=verify_peer")}),
            "needs amqps://",
        ),
        (
            json!({"src-uri": format!("amqps://host?password={PASSWORD}")}),
            "password",
        ),
        (
            json!({"src-uri": "amqp://host?heartbeat=soon"}),
            "src-uri is not a valid URI",
        ),
    ] {
        let answer = broker
            .http()
            .put("/parameters/shovel/%2F/s", local_shovel(keys));
        answer.expect_refusal(400, cause);
        assert!(!answer.body.contains(PASSWORD), "{}", answer.body);
    }
    for (path, value, cause) in [
        ("federation-upstream/%2F/u", json!({}), "uri"),
        (
            "federation-upstream/%2F/u",
            json!({"uri": "amqp://", "ha-policy": "all"}),
            "ha-policy",
        ),
        (
            "federation-upstream-set/%2F/u",
            json!([{"upstream": "u", "max-hops": -1}]),
            "max-hops",
        ),
        ("federation-upstream-set/%2F/u", json!([{}]), "upstream"),
        (
            "federation-upstream-set/%2F/all",
            json!([]),
            "every upstream",
        ),
    ] {
        let answer = (broker.http()).put(&format!("/parameters/{path}"), json!({"value": value}));
        answer.expect_refusal(400, cause);
    }
    assert_eq!(broker.http().get("/parameters"), json!([]));
}
