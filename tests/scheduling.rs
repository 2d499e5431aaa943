//! Expiry on time, and the delayed exchange. That nothing is early or late is checked on a
//! simulated clock, in the AMQP crate.

use crate::support::*;

const HOUR_MS: i64 = 3_600_000;
const BEYOND_32_BITS_MS: i64 = (1 << 32) + 1;

fn delayed_exchange(channel: &Channel, kind: &str) -> Outcome {
    let arguments = json!({"x-delayed-type": kind});
    channel.declare_exchange("later", "x-delayed-message", "durable", arguments)
}

fn schedule(channel: &Channel, key: &str, delay: Json, body: &str) -> Outcome {
    channel.publish_with("later", key, with_headers(json!({"x-delay": delay})), body)
}

#[test]
fn short_lived_message_expires_behind_long_lived_ones() -> Outcome {
    for kind in ["classic", "quorum"] {
        let (_broker, channel) = start();
        channel.bound_queue("dead", "amq.fanout", "")?;
        channel.queue(
            "q",
            json!({"x-queue-type": kind, "x-dead-letter-exchange": "amq.fanout"}),
        )?;
        channel.fill("q", (0..5000).map(|number| numbered(number, 100)))?;
        for ttl_ms in [BEYOND_32_BITS_MS, 50].map(|ttl_ms| ttl_ms.to_string()) {
            channel.publish_with(
                "",
                "q",
                persistent().with_expiration(&ttl_ms).finish(),
                &ttl_ms,
            )?;
        }
        assert_eq!(channel.consume("dead")?.next().body, "50");
        assert_eq!(channel.depth("q")?, 5001);
    }
    Ok(())
}

#[test]
fn scheduled_messages_come_in_order_of_time_with_the_delay_negated() -> Outcome {
    let (_broker, channel) = start();
    delayed_exchange(&channel, "topic")?;
    channel.bound_queue("q", "later", "a.*")?;
    // Within a transaction they all have the same starting time.
    channel.tx_select()?;
    schedule(&channel, "a.b", json!(BEYOND_32_BITS_MS), "far")?;
    schedule(&channel, "a.b", json!("200"), "third")?;
    schedule(&channel, "b.b", json!(50), "unroutable")?;
    schedule(&channel, "a.b", json!(100), "second")?;
    schedule(&channel, "a.b", json!("soon"), "first")?;
    channel.commit()?;

    let consumer = channel.consume("q")?;
    assert_eq!(consumer.next_bodies(2), ["first", "second"]);
    let third = consumer.next();
    assert_eq!(third.route, ("later".into(), "a.b".into()));
    assert_eq!(third.headers(), json!({"x-delay": "I(-200)"}));
    assert_eq!(channel.depth("q")?, 0);
    Ok(())
}

#[test]
fn scheduled_message_survives_a_crash_and_is_routed_by_the_bindings_of_its_release() -> Outcome {
    let (mut broker, channel) = start();
    delayed_exchange(&channel, "direct")?;
    channel.queue("q", NONE)?;
    channel.confirm_select()?;
    schedule(&channel, "key", json!(HOUR_MS), "far")?;
    schedule(&channel, "key", json!(2000), "near")?;
    channel.confirms()?;
    channel.bind("q", "later", "key", NONE)?;

    let channel = broker.crash();
    channel.wait_for_depth("q", 1);
    assert_eq!(channel.drain("q")?, ["near"]);
    Ok(())
}

#[test]
fn dead_letter_can_be_delayed() -> Outcome {
    let (_broker, channel) = start();
    delayed_exchange(&channel, "fanout")?;
    channel.bound_queue("dead", "later", "")?;
    channel.queue(
        "q",
        json!({"x-dead-letter-exchange": "later", "x-message-ttl": 0}),
    )?;
    for (delay_ms, body) in [(HOUR_MS, "far"), (20, "near")] {
        channel.publish_with("", "q", with_headers(json!({"x-delay": delay_ms})), body)?;
    }
    let letter = channel.consume("dead")?.next();
    assert_eq!(letter.body, "near");
    assert_eq!(letter.headers()["x-death"][0]["reason"], "expired");
    Ok(())
}

#[test]
fn delayed_exchange_must_say_how_it_routes() {
    let broker = Broker::start("");
    for kind in ["other", "x-delayed-message"] {
        let outcome = delayed_exchange(&broker.channel(), kind);
        assert_refused(
            outcome,
            "406 PRECONDITION_FAILED - Invalid argument, 'x-delayed-",
        );
    }
}
