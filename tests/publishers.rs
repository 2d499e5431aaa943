//! Confirms, transactions and message properties.

use crate::support::*;

#[test]
fn every_publish_is_confirmed_once() -> Outcome {
    let (_broker, channel) = start();
    channel.bound_queue("durable", "amq.fanout", "")?;
    channel.declare_queue("transient", "", NONE)?;
    channel.bind("transient", "amq.fanout", "", NONE)?;
    channel.confirm_select()?;
    for _ in 0..500 {
        channel.publish("amq.fanout", "", "both")?;
        channel.publish("", "nowhere", "unroutable")?;
        channel.publish_with("", "durable", Properties::default(), "transient")?;
    }
    assert!(channel.confirms()?.is_empty());
    assert_eq!(
        (channel.depth("durable")?, channel.depth("transient")?),
        (1000, 500)
    );
    Ok(())
}

#[test]
fn properties_and_bodies_of_any_size_arrive_unchanged() -> Outcome {
    let (_broker, channel) = start();
    let headers = json!({"text": "é", "list": [1, null, {"deep": true}]});
    let properties = with_headers(headers.clone())
        .with_content_type("text/plain")
        .with_content_encoding("identity")
        .with_priority(3)
        .with_correlation_id("correlation")
        .with_reply_to("replies")
        .with_expiration("3600000")
        .with_message_id("id")
        .with_timestamp(1_700_000_000)
        .with_message_type("type")
        .with_user_id("guest")
        .with_app_id("app")
        .finish();
    channel.queue("q", json!({"x-queue-mode": "lazy"}))?;
    let consumer = channel.consume("q")?;
    for size_bytes in [0, 1, 131_064, 131_065, 20 << 20] {
        let body = &numbered(7, size_bytes)[..size_bytes];
        channel.publish_with("", "q", properties.clone(), body)?;
        let mut delivery = consumer.next();
        assert!(delivery.body == body, "{size_bytes} bytes");
        assert_eq!(delivery.headers(), headers);
        // A table's order is not kept by the client, so the rest is compared with one copy of it.
        delivery
            .properties
            .with_headers(properties.headers().unwrap().clone());
        assert_eq!(
            format!("{:?}", delivery.properties),
            format!("{properties:?}")
        );
    }
    Ok(())
}

#[test]
fn transaction_takes_effect_only_on_commit() -> Outcome {
    let (broker, observer) = start();
    observer.queue("in", NONE)?;
    observer.queue("out", NONE)?;
    observer.fill("in", ["job"])?;
    let worker = broker.channel();
    worker.tx_select()?;
    let job = worker.get("in")?;

    worker.ack(job.tag)?;
    worker.publish("", "out", "abandoned")?;
    worker.rollback()?;
    worker.ack(job.tag)?;
    worker.publish("", "out", "result")?;
    worker.sync()?;
    assert_eq!(observer.depth("out")?, 0);
    worker.commit()?;
    worker.publish("", "out", "never committed")?;
    worker.close();
    assert_eq!(observer.drain("out")?, ["result"]);
    assert_eq!(observer.depth("in")?, 0);
    Ok(())
}

#[test]
fn commit_succeeds_when_one_of_its_queues_has_gone() -> Outcome {
    let (_broker, channel) = start();
    channel.bound_queue("gone", "amq.fanout", "")?;
    channel.bound_queue("kept", "amq.fanout", "")?;
    channel.tx_select()?;
    channel.publish("amq.fanout", "", "m")?;
    channel.delete_queue("gone", "")?;
    channel.queue("gone", NONE)?;
    channel.commit()?;
    assert_eq!((channel.depth("gone")?, channel.depth("kept")?), (0, 1));
    Ok(())
}

#[test]
fn transactions_and_confirms_exclude_each_other() -> Outcome {
    let (broker, channel) = start();
    channel.tx_select()?;
    assert_refused(
        channel.confirm_select(),
        "406 PRECONDITION_FAILED - cannot switch from tx to confirm mode",
    );
    let channel = broker.channel();
    channel.confirm_select()?;
    assert_refused(
        channel.tx_select(),
        "406 PRECONDITION_FAILED - cannot switch from confirm to tx mode",
    );
    assert_refused(
        broker.channel().commit(),
        "406 PRECONDITION_FAILED - channel is not transactional",
    );
    Ok(())
}

#[test]
fn transaction_is_whole_or_absent_after_a_crash() -> Outcome {
    const BATCH: u32 = 20;
    let (mut broker, mut channel) = start();
    for queue in ["in", "left", "right"] {
        channel.queue(queue, NONE)?;
    }
    channel.fill("in", (0..400).map(|number| numbered(number, 12)))?;
    let mut committed = 0;
    for round in 0..6 {
        let mut client = broker.raw();
        client.call(1, method!("tx.select"))?;
        for is_last in [false, true] {
            for _ in 0..BATCH {
                let job = client.call(1, method!("basic.get", 0, "in"))?;
                client.send(1, method!("basic.ack", job.int(0)));
                for queue in ["left", "right"] {
                    client.publish(
                        1,
                        method!("basic.publish", 0, "", queue),
                        PERSISTENT,
                        &[0; 20_000],
                    );
                }
            }
            client.send(1, method!("tx.commit"));
            // The crash comes straight after the last commit's answer, or races with it.
            if !is_last || round % 2 == 0 {
                client.reply()?;
                committed += BATCH;
            }
        }
        channel = broker.crash();
        let done = channel.depth("left")?;
        assert!(
            done == committed || done == committed + BATCH,
            "{done} of {committed}"
        );
        assert_eq!(
            (channel.depth("right")?, channel.depth("in")?),
            (done, 400 - done)
        );
        committed = done;
    }
    Ok(())
}

#[test]
fn transaction_past_its_limit_is_refused_whole() -> Outcome {
    let (broker, channel) = start_with("max_transaction_size = 100kB");
    channel.queue("q", NONE)?;
    channel.tx_select()?;
    for _ in 0..3 {
        channel.publish("", "q", &numbered(0, 60_000))?;
        channel.commit()?;
    }
    let outcome = (0..2).try_for_each(|_| channel.publish("", "q", &numbered(0, 60_000)));
    assert_refused(
        outcome.and_then(|()| channel.commit()),
        "406 PRECONDITION_FAILED",
    );
    assert_eq!(broker.channel().depth("q")?, 3);
    Ok(())
}

#[test]
fn user_id_must_be_the_publishers() -> Outcome {
    let (_broker, channel) = start();
    channel.publish_with("", "q", persistent().with_user_id("other").finish(), "m")?;
    assert_refused(
        channel.sync(),
        "406 PRECONDITION_FAILED - user_id property set to 'other' but authenticated user was 'guest'",
    );
    Ok(())
}

#[test]
fn missing_exchange_is_named_before_a_bad_property() -> Outcome {
    let (_broker, channel) = start();
    let properties = persistent().with_expiration("soon").finish();
    channel.publish_with("missing", "", properties, "m")?;
    assert_refused(channel.sync(), "404 NOT_FOUND - no exchange 'missing'");
    Ok(())
}

#[test]
fn name_with_a_nul_is_escaped_in_the_reason() -> Outcome {
    let (_broker, channel) = start();
    channel.publish("a\0b", "", "m")?;
    assert_refused(channel.sync(), r"404 NOT_FOUND - no exchange 'a\0b'");
    Ok(())
}
