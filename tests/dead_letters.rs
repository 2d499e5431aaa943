//! Dead-lettering, and the history that it leaves in headers.

use crate::support::*;

/// Declares `queue` with these arguments, and with the queue `target` for its dead letters.
fn feed(channel: &Channel, queue: &str, target: &str, mut arguments: Json) -> Outcome {
    arguments["x-dead-letter-exchange"] = json!("");
    arguments["x-dead-letter-routing-key"] = json!(target);
    channel.queue(queue, arguments)
}

#[test]
fn rejected_message_carries_its_history() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", json!({"x-dead-letter-exchange": "amq.fanout"}))?;
    channel.bind("q", "amq.direct", "key", NONE)?;
    channel.bound_queue("dead", "amq.fanout", "")?;
    let properties = with_headers(json!({"own": 1}))
        .with_expiration("3600000")
        .finish();
    channel.publish_with("amq.direct", "key", properties, "m")?;
    channel.reject(channel.get("q")?.tag, false)?;

    let dead = channel.consume("dead")?.next();
    assert_eq!(dead.route, ("amq.fanout".into(), "key".into()));
    assert_eq!(dead.properties.expiration(), None);
    let expected = json!({
        "own": 1,
        "x-death": [{
            "count": 1, "reason": "rejected", "queue": "q", "time": "a timestamp",
            "exchange": "amq.direct", "routing-keys": ["key"], "original-expiration": "3600000",
        }],
        "x-first-death-reason": "rejected", "x-first-death-queue": "q", "x-first-death-exchange": "amq.direct",
        "x-last-death-reason": "rejected", "x-last-death-queue": "q", "x-last-death-exchange": "amq.direct",
    });
    assert_eq!(dead.headers(), expected);
    Ok(())
}

#[test]
fn expiry_and_overflow_give_their_reasons() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("dead", NONE)?;
    let dead = channel.consume("dead")?;
    feed(&channel, "ttl", "dead", json!({"x-message-ttl": 10}))?;
    feed(&channel, "zero", "dead", json!({"x-message-ttl": 0}))?;
    feed(&channel, "head", "dead", json!({"x-max-length": 1}))?;
    feed(
        &channel,
        "tail",
        "dead",
        json!({"x-max-length": 1, "x-overflow": "reject-publish-dlx"}),
    )?;
    for (queue, bodies, dies, reason) in [
        ("ttl", &["1"][..], "1", "expired"),
        ("zero", &["1"], "1", "expired"),
        ("head", &["1", "2"], "1", "maxlen"),
        ("tail", &["1", "2"], "2", "maxlen"),
    ] {
        bodies
            .iter()
            .try_for_each(|body| channel.publish("", queue, body))?;
        let letter = dead.next();
        assert_eq!(letter.body, dies, "{queue}");
        assert_eq!(letter.headers()["x-death"][0]["reason"], reason, "{queue}");
    }
    Ok(())
}

#[test]
fn retry_loop_counts_its_rounds() -> Outcome {
    let (_broker, channel) = start();
    feed(&channel, "work", "wait", json!({}))?;
    feed(&channel, "wait", "work", json!({"x-message-ttl": 1}))?;
    let consumer = channel.consume("work")?;
    channel.publish("", "work", "m")?;
    for _ in 0..3 {
        channel.reject(consumer.next().tag, false)?;
    }
    let headers = consumer.next().headers();
    let deaths = headers["x-death"].as_array().unwrap().iter();
    let deaths: Json = deaths
        .map(|it| json!([it["queue"], it["reason"], it["count"]]))
        .collect();
    assert_eq!(
        deaths,
        json!([["wait", "expired", 3], ["work", "rejected", 3]])
    );
    assert_eq!(headers["x-first-death-queue"], "work");
    assert_eq!(headers["x-last-death-queue"], "wait");
    Ok(())
}

#[test]
fn two_full_queues_that_feed_each_other_come_to_rest() -> Outcome {
    let (_broker, channel) = start();
    feed(&channel, "a", "b", json!({"x-max-length": 2}))?;
    feed(&channel, "b", "a", json!({"x-max-length": 2}))?;
    channel.fill("a", (0..500).map(|number| number.to_string()))?;
    channel.wait_for_depth("b", 2);
    assert_eq!(channel.drain("a")?, ["498", "499"]);
    Ok(())
}

#[test]
fn message_falls_through_a_chain_of_a_thousand_queues() -> Outcome {
    let (_broker, channel) = start();
    for link in 0..1000 {
        let arguments = json!({
            "x-max-length": 0,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": (link + 1).to_string(),
        });
        channel.declare_queue(&link.to_string(), "", arguments)?;
    }
    channel.queue("1000", NONE)?;
    channel.publish("", "0", "m")?;
    let letter = channel.consume("1000")?.next();
    assert_eq!(letter.headers()["x-death"].as_array().unwrap().len(), 1000);
    Ok(())
}

#[test]
fn message_is_dropped_if_the_dead_letter_exchange_is_missing() -> Outcome {
    let (_broker, channel) = start();
    channel.queue("q", json!({"x-dead-letter-exchange": "missing"}))?;
    channel.fill("q", ["m"])?;
    channel.reject(channel.get("q")?.tag, false)?;
    assert_eq!(channel.depth("q")?, 0);
    Ok(())
}

#[test]
fn dead_letter_is_in_exactly_one_queue_after_a_crash() -> Outcome {
    const COUNT: u64 = 2000;
    let (mut broker, mut channel) = start();
    channel.queue("dead", NONE)?;
    feed(&channel, "q", "dead", json!({}))?;
    channel.fill("q", (0..COUNT).map(|number| numbered(number, 500)))?;
    for round in 0..5 {
        let moved = channel.depth("dead")?;
        let consumer = channel.consume("q")?;
        for _ in 0..150 {
            channel.reject(consumer.next().tag, false)?;
        }
        // A move waits if its body has to be read back first.
        channel.wait_for_depth("dead", moved + 150);
        // The confirm makes these moves durable, and the crash lands among the next ones.
        channel.fill("dead", [numbered(COUNT + round, 12)])?;
        for _ in 0..150 {
            channel.reject(consumer.next().tag, false)?;
        }
        channel = broker.crash();
    }
    assert!(channel.depth("dead")? >= 750);
    let deliveries = [channel.consume_all("q")?, channel.consume_all("dead")?];
    let mut numbers: Vec<_> = deliveries
        .iter()
        .flatten()
        .map(|it| number_of(&it.body))
        .collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..COUNT + 5));
    Ok(())
}

#[test]
fn expiry_carries_on_after_a_crash() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("dead", NONE)?;
    feed(&channel, "q", "dead", json!({"x-message-ttl": 500}))?;
    channel.fill("q", ["m"])?;
    assert_eq!(broker.crash().consume("dead")?.next().body, "m");
    Ok(())
}

#[test]
fn dead_letter_of_a_refused_publish_follows_the_original_to_a_waiting_consumer() -> Outcome {
    let (broker, channel) = start();
    let refusing = json!({"x-max-length": 0, "x-overflow": "reject-publish-dlx",
        "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "short"});
    channel.queue("full", refusing)?;
    channel.queue(
        "short",
        json!({"x-max-length": 1, "x-overflow": "reject-publish"}),
    )?;
    let mut consumer = broker.raw();
    consumer.call(1, method!("basic.consume", 0, "short"))?;
    for queue in ["full", "short"] {
        channel.bind(queue, "amq.fanout", "", NONE)?;
    }
    channel.publish("amq.fanout", "", "m")?;
    channel.sync()?;
    drop(consumer);
    channel.wait_for_depth("short", 2);
    Ok(())
}
