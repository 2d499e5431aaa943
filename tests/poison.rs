//! Messages that keep coming back, and consumers that never answer.

use crate::support::*;

#[test]
fn delivery_count_survives_restarts_and_ends_at_the_limit() -> Outcome {
    for kind in ["classic", "quorum"] {
        let (mut broker, mut channel) = start();
        channel.bound_queue("dead", "amq.fanout", "")?;
        let arguments = json!({"x-queue-type": kind, "x-delivery-limit": 2, "x-dead-letter-exchange": "amq.fanout"});
        channel.queue("q", arguments)?;
        channel.fill("q", ["poison"])?;
        for count in [Json::Null, json!(1), json!(2)] {
            let delivery = channel.get("q")?;
            assert_eq!(delivery.headers()["x-delivery-count"], count);
            channel.reject(delivery.tag, true)?;
            // A confirm covers all that came before it.
            channel.queue("synced", NONE)?;
            channel.fill("synced", ["marker"])?;
            channel = broker.crash();
        }
        let letter = channel.consume("dead")?.next();
        assert_eq!(letter.headers()["x-death"][0]["reason"], "delivery_limit");
        assert_eq!(channel.depth("q")?, 0);
    }
    Ok(())
}

#[test]
fn there_is_no_delivery_limit_by_default() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", json!({"x-queue-type": "quorum"}))?;
    channel.fill("q", ["stubborn"])?;
    let consumer = channel.consume("q")?;
    for _ in 0..50 {
        channel.nack_up_to(consumer.next().tag, true)?;
    }
    assert_eq!(consumer.next().headers()["x-delivery-count"], 50);
    Ok(())
}

#[test]
fn message_that_waits_for_its_retry_lets_others_pass() -> Outcome {
    let (_broker, channel) = start();
    channel.queue(
        "q",
        json!({"x-delayed-retry-type": "all", "x-delayed-retry-min": 1000}),
    )?;
    channel.publish_with("", "q", Properties::default(), "transient")?;
    channel.fill("q", ["persistent", "fine"])?;
    channel.prefetch(1, false)?;
    let consumer = channel.consume("q")?;
    for _ in 0..2 {
        channel.reject(consumer.next().tag, true)?;
    }
    for (body, redelivered) in [("fine", false), ("transient", true), ("persistent", true)] {
        let delivery = consumer.next();
        assert_eq!(
            (&delivery.body[..], delivery.redelivered),
            (body, redelivered)
        );
        channel.ack(delivery.tag)?;
    }
    Ok(())
}

#[test]
fn channel_that_sits_on_a_delivery_is_closed_and_the_message_returns() -> Outcome {
    let timeout = || json!({"x-consumer-timeout": 100});
    for (config, on_queue, on_consumer) in [
        ("consumer_timeout = 100", NONE, NONE),
        ("consumer_timeout = 31622400000", timeout(), NONE),
        ("", json!({"x-consumer-timeout": 3_600_000}), timeout()),
    ] {
        let (broker, channel) = start_with(config);
        channel.queue("q", on_queue)?;
        channel.fill("q", ["slow"])?;
        let idle = broker.channel();
        idle.consume_with("q", "", on_consumer)?.next();
        channel.wait_for_depth("q", 1);
        wait_until("the client sees the close", || !idle.inner.is_open());
        assert_refused(
            idle.depth("q"),
            "406 PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: 100 ms.",
        );
    }
    Ok(())
}
