//! Declaring queues, and their arguments.

use crate::support::*;

#[test]
fn messages_come_out_in_order_in_every_mode_and_type() -> Outcome {
    let (_broker, channel) = start();
    for (key, value) in [
        ("x-queue-mode", "default"),
        ("x-queue-mode", "lazy"),
        ("x-queue-type", "classic"),
        ("x-queue-type", "quorum"),
    ] {
        channel.queue(value, json!({key: value}))?;
        channel.fill(value, (0..3000).map(|number| numbered(number, 100)))?;
        let numbers = channel
            .consume_all(value)?
            .into_iter()
            .map(|it| number_of(&it.body));
        assert!(numbers.eq(0..3000), "{value}");
    }
    Ok(())
}

#[test]
fn server_named_queue_is_the_channels_default() -> Outcome {
    let (_broker, channel) = start();
    let (other, ..) = channel.declare_queue("", "exclusive", NONE)?;
    let (name, ..) = channel.declare_queue("", "exclusive", NONE)?;
    assert!(name.starts_with("amq.gen-") && name != other);
    channel.bind("", "amq.direct", "", NONE)?;
    channel.publish("amq.direct", &name, "m")?;
    assert_eq!(channel.drain("")?, ["m"]);
    Ok(())
}

#[test]
fn exclusive_queue_belongs_to_its_connection_and_goes_before_close_ok() -> Outcome {
    let (broker, other) = start();
    let mut owner = broker.raw();
    owner.call(1, method!("queue.declare", 0, "q", false, false, true))?;
    let locked =
        "405 RESOURCE_LOCKED - cannot obtain exclusive access to locked queue 'q' in vhost '/'";
    assert_refused(broker.channel().depth("q"), locked);
    assert_refused(broker.channel().purge("q"), locked);
    assert_refused(broker.channel().delete_queue("q", ""), locked);
    other.fill("q", ["from anyone"])?;
    owner.open_channel(2)?;
    assert_eq!(
        owner.call(2, method!("basic.get", 0, "q"))?.name,
        "basic.get-ok"
    );
    owner.call(0, method!("connection.close", 200))?;
    other.declare_queue("q", "exclusive", NONE).map(drop)
}

#[test]
fn auto_delete_queue_goes_with_its_last_consumer() -> Outcome {
    let (_broker, channel) = start();
    channel.declare_queue("q", "auto-delete", NONE)?;
    let (first, second) = (channel.consume("q")?, channel.consume("q")?);
    channel.cancel(&first)?;
    assert_eq!(channel.declare_queue("q", "passive", NONE)?.2, 1);
    channel.cancel(&second)?;
    assert_refused(channel.depth("q"), "404 NOT_FOUND - ");
    Ok(())
}

#[test]
fn redeclaration_must_be_equivalent() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", json!({"x-max-length": 5}))?;
    channel.queue(
        "q",
        json!({"x-max-length": 5, "x-queue-type": "classic", "note": "free"}),
    )?;
    let inequivalent = |argument: &str, detail: &str| {
        format!(
            "406 PRECONDITION_FAILED - inequivalent arg '{argument}' for queue 'q' in vhost '/': {detail}"
        )
    };
    assert_refused(
        broker
            .channel()
            .declare_queue("q", "", json!({"x-max-length": 5})),
        &inequivalent("durable", "received 'false' but current is 'true'"),
    );
    assert_refused(
        broker.channel().queue("q", json!({"x-max-length": 6})),
        &inequivalent("x-max-length", "received '6' but current is '5'"),
    );
    assert_refused(
        broker.channel().queue("q", NONE),
        &inequivalent(
            "x-max-length",
            "received none but current is the value '5' of type 'long'",
        ),
    );
    Ok(())
}

#[test]
fn bad_argument_is_refused_by_name() {
    let broker = Broker::start("");
    for (name, value) in [
        ("x-message-ttl", json!(-1)),
        ("x-message-ttl", json!("soon")),
        ("x-expires", json!(0)),
        ("x-max-length", json!(-1)),
        ("x-max-length-bytes", json!("many")),
        ("x-max-priority", json!(256)),
        ("x-overflow", json!("spill")),
        ("x-queue-mode", json!("idle")),
        ("x-queue-leader-locator", json!("nearest")),
        ("x-dead-letter-routing-key", json!("without an exchange")),
    ] {
        let start =
            format!("406 PRECONDITION_FAILED - invalid arg '{name}' for queue 'q' in vhost '/'");
        assert_refused(broker.channel().queue("q", json!({name: value})), &start);
    }
    assert_refused(
        broker.channel().queue("amq.q", NONE),
        "403 ACCESS_REFUSED - queue name 'amq.q' contains reserved prefix 'amq.*'",
    );
}

#[test]
fn queue_type_that_we_lack_is_refused_by_name() {
    let (_broker, channel) = start();
    let reply = channel
        .queue("q", json!({"x-queue-type": "stream"}))
        .unwrap_err();
    assert!(
        reply.starts_with("406") && reply.contains("stream"),
        "{reply}"
    );
}

#[test]
fn delete_honours_if_empty_and_if_unused() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    let consumer = channel.consume("q")?;
    assert_refused(
        broker.channel().delete_queue("q", "if-unused"),
        "406 PRECONDITION_FAILED - queue 'q' in vhost '/' in use",
    );
    channel.cancel(&consumer)?;
    channel.fill("q", ["1", "2"])?;
    assert_refused(
        broker.channel().delete_queue("q", "if-empty"),
        "406 PRECONDITION_FAILED - queue 'q' in vhost '/' not empty",
    );
    assert_eq!(channel.delete_queue("q", "if-unused")?, 2);
    assert_eq!(channel.delete_queue("q", "")?, 0);
    Ok(())
}

#[test]
fn purge_spares_unacknowledged_messages() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["held", "2", "3"])?;
    let held = channel.get("q")?;
    assert_eq!(channel.purge("q")?, 2);
    channel.reject(held.tag, true)?;
    assert_eq!(channel.drain("q")?, ["held"]);
    Ok(())
}

#[test]
fn messages_expire_by_the_shorter_of_the_two_lifetimes() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("short", json!({"x-message-ttl": 20}))?;
    channel.queue("long", json!({"x-message-ttl": 134_217_728_000_i64}))?;
    let expiring = |after| persistent().with_expiration(after).finish();
    channel.publish_with("", "short", expiring("3600000"), "queue's")?;
    channel.publish_with("", "long", expiring("20"), "own")?;
    channel.fill("long", ["stays"])?;
    channel.wait_for_depth("short", 0);
    channel.wait_for_depth("long", 1);
    assert_eq!(channel.drain("long")?, ["stays"]);

    channel.publish_with("", "long", expiring("soon"), "m")?;
    assert_refused(
        channel.sync(),
        "406 PRECONDITION_FAILED - invalid expiration 'soon'",
    );
    Ok(())
}

#[test]
fn lifetime_of_zero_reaches_only_a_waiting_consumer() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", json!({"x-message-ttl": 0}))?;
    channel.fill("q", ["nobody waits"])?;
    let consumer = channel.consume("q")?;
    channel.fill("q", ["somebody waits"])?;
    assert_eq!(consumer.next().body, "somebody waits");
    Ok(())
}

#[test]
fn unused_queue_expires_and_a_consumed_one_stays() -> Outcome {
    let (broker, channel) = start();
    channel.queue("used", json!({"x-expires": 1000}))?;
    let _consumer = channel.consume("used")?;
    channel.queue("idle", json!({"x-expires": 1000}))?;
    // Declaring a queue would count as using it, and binding it does not.
    let probe = broker.channel();
    wait_until("idle expires", || {
        probe.bind("idle", "amq.direct", "", NONE).is_err()
    });
    channel.depth("used").map(drop)
}

#[test]
fn drop_head_keeps_the_newest_by_count_and_by_bytes() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("count", json!({"x-max-length": 2}))?;
    channel.queue(
        "bytes",
        json!({"x-max-length-bytes": 5, "x-overflow": "drop-head"}),
    )?;
    for queue in ["count", "bytes"] {
        channel.fill(queue, ["a", "bb", "cc", "ddd"])?;
        assert_eq!(channel.drain(queue)?, ["cc", "ddd"]);
    }
    Ok(())
}

#[test]
fn length_limit_spares_what_a_consumer_can_take_at_once() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", json!({"x-max-length": 0}))?;
    let consumer = channel.consume("q")?;
    channel.fill("q", ["1", "2"])?;
    assert_eq!(consumer.next_bodies(2), ["1", "2"]);
    channel.nack_up_to(2, true)?;
    assert_eq!(consumer.next_bodies(2), ["1", "2"]);
    Ok(())
}

#[test]
fn reject_publish_nacks_the_newest_and_other_queues_still_get_it() -> Outcome {
    let (_broker, channel) = start();
    channel.queue(
        "full",
        json!({"x-max-length": 2, "x-overflow": "reject-publish"}),
    )?;
    channel.bind("full", "amq.fanout", "", NONE)?;
    channel.bound_queue("roomy", "amq.fanout", "")?;
    channel.confirm_select()?;
    for body in ["1", "2", "3"] {
        channel.publish("amq.fanout", "", body)?;
    }
    assert_eq!(channel.confirms()?, [3]);
    assert_eq!(channel.drain("full")?, ["1", "2"]);
    assert_eq!(channel.drain("roomy")?, ["1", "2", "3"]);
    Ok(())
}

#[test]
fn higher_priority_goes_first_up_to_the_queues_maximum() -> Outcome {
    let (_broker, channel) = start();
    for (maximum, expected) in [
        (255, ["255", "9", "5", "1", "0"]),
        (5, ["5", "255", "9", "1", "0"]),
    ] {
        let queue = maximum.to_string();
        channel.queue(&queue, json!({"x-max-priority": maximum}))?;
        for priority in [0, 5, 255, 1, 9] {
            let properties = persistent().with_priority(priority).finish();
            channel.publish_with("", &queue, properties, &priority.to_string())?;
        }
        assert_eq!(channel.drain(&queue)?, expected);
    }
    Ok(())
}
