//! Delivery to consumers, and what they do with it.

use crate::support::*;

fn filled(count: u32) -> Outcome<(Broker, Channel)> {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", (1..=count).map(|number| number.to_string()))?;
    Ok((broker, channel))
}

#[test]
fn consumers_take_turns() -> Outcome {
    let (broker, channel) = filled(0)?;
    let channels = [broker.channel(), broker.channel(), broker.channel()];
    let consumers = channels.each_ref().map(|it| it.consume("q").unwrap());
    channel.fill("q", (0..300).map(|number| number.to_string()))?;
    for (turn, consumer) in consumers.iter().enumerate() {
        let expected = (turn..300).step_by(3).map(|number| number.to_string());
        assert_eq!(consumer.next_bodies(100), Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn prefetch_limits_each_consumer() -> Outcome {
    let (_broker, channel) = filled(10)?;
    channel.prefetch(2, false)?;
    let first = channel.consume("q")?;
    assert_eq!(first.next_bodies(2), ["1", "2"]);
    let second = channel.consume("q")?;
    assert_eq!(second.next_bodies(2), ["3", "4"]);
    assert_eq!(channel.depth("q")?, 6);
    channel.ack(1)?;
    assert_eq!(first.next().body, "5");
    assert_eq!(channel.depth("q")?, 5);
    Ok(())
}

#[test]
fn global_prefetch_is_shared_and_may_change_while_consuming() -> Outcome {
    let (_broker, channel) = filled(10)?;
    channel.queue("other", NONE)?;
    channel.prefetch(2, true)?;
    let first = channel.consume("q")?;
    assert_eq!(first.next_bodies(2), ["1", "2"]);
    channel.prefetch(3, true)?;
    assert_eq!(first.next().body, "3");

    let second = channel.consume("other")?;
    channel.fill("other", ["waits"])?;
    assert_eq!((channel.depth("q")?, channel.depth("other")?), (7, 1));
    channel.cancel(&first)?;
    channel.ack(1)?;
    assert_eq!(second.next().body, "waits");
    Ok(())
}

#[test]
fn lower_priority_consumer_gets_only_the_overflow() -> Outcome {
    let (_broker, channel) = filled(0)?;
    channel.prefetch(2, false)?;
    let low = channel.consume_with("q", "", json!({"x-priority": -1}))?;
    let high = channel.consume_with("q", "", json!({"x-priority": 5}))?;
    channel.fill("q", ["1", "2", "3"])?;
    assert_eq!(high.next_bodies(2), ["1", "2"]);
    assert_eq!(low.next().body, "3");
    Ok(())
}

#[test]
fn exclusive_consumer_is_alone() -> Outcome {
    let (broker, channel) = filled(0)?;
    let in_use = "403 ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use";
    let exclusive = channel.consume_with("q", "exclusive", NONE)?;
    assert_refused(broker.channel().consume("q").map(drop), in_use);
    channel.cancel(&exclusive)?;
    let _shared = channel.consume("q")?;
    assert_refused(
        broker
            .channel()
            .consume_with("q", "exclusive", NONE)
            .map(drop),
        in_use,
    );
    Ok(())
}

#[test]
fn single_active_consumer_hands_over_when_it_goes() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", json!({"x-single-active-consumer": true}))?;
    let leaving = broker.channel();
    let active = leaving.consume("q")?;
    let standby = channel.consume("q")?;
    channel.fill("q", ["1", "2", "3"])?;
    assert_eq!(active.next_bodies(3), ["1", "2", "3"]);
    leaving.ack(1)?;
    leaving.close();
    assert_eq!(standby.next_bodies(2), ["2", "3"]);
    Ok(())
}

#[test]
fn consumer_is_told_when_its_queue_is_deleted() -> Outcome {
    let (broker, channel) = filled(1)?;
    let consumer = channel.consume("q")?;
    let held = consumer.next();
    broker.channel().delete_queue("q", "")?;
    assert_eq!(channel.next_event(), Event::Cancelled(consumer.tag));
    channel.ack(held.tag)?;
    channel.sync()
}

#[test]
fn requeued_messages_return_to_their_places() -> Outcome {
    let (_broker, channel) = filled(5)?;
    for _ in 0..4 {
        channel.get("q")?;
    }
    channel.reject(4, true)?;
    channel.ack(2)?;
    channel.nack_up_to(3, true)?;
    channel.wait_for_depth("q", 4);
    let rest = channel.consume_all("q")?;
    let rest: Vec<_> = rest
        .iter()
        .map(|it| (&it.body[..], it.redelivered))
        .collect();
    assert_eq!(rest, [("1", true), ("3", true), ("4", true), ("5", false)]);
    Ok(())
}

#[test]
fn recover_redelivers_what_is_unacknowledged() -> Outcome {
    let (_broker, channel) = filled(2)?;
    let consumer = channel.consume("q")?;
    assert_eq!(consumer.next_bodies(2), ["1", "2"]);
    channel.ack(1)?;
    channel.call(channel.inner.basic_recover(true))?;
    let again = consumer.next();
    assert_eq!(
        (&again.body[..], again.tag, again.redelivered),
        ("2", 3, true)
    );
    assert_refused(
        channel.call(channel.inner.basic_recover(false)),
        "540 NOT_IMPLEMENTED - requeue=false",
    );
    Ok(())
}

#[test]
fn dropped_socket_requeues_its_deliveries() -> Outcome {
    let (broker, channel) = filled(3)?;
    let mut client = broker.raw();
    client.call(1, method!("basic.consume", 0, "q"))?;
    channel.wait_for_depth("q", 0);
    drop(client);
    channel.wait_for_depth("q", 3);
    assert!(channel.get("q")?.redelivered);
    assert_eq!(channel.drain("q")?, ["2", "3"]);
    Ok(())
}

#[test]
fn second_ack_of_a_delivery_closes_the_channel() -> Outcome {
    let (_broker, channel) = filled(1)?;
    channel.ack(channel.get("q")?.tag)?;
    channel.ack(1)?;
    assert_refused(
        channel.sync(),
        "406 PRECONDITION_FAILED - unknown delivery tag 1",
    );
    Ok(())
}

#[test]
fn direct_reply_to_reaches_the_requester() -> Outcome {
    let (broker, server) = filled(0)?;
    let request = Properties::default()
        .with_reply_to("amq.rabbitmq.reply-to")
        .finish();
    let client = broker.channel();
    let replies = client.consume_with("amq.rabbitmq.reply-to", "no-ack", NONE)?;
    client.publish_with("", "q", request.clone(), "ping")?;

    let reply_to = server
        .consume("q")?
        .next()
        .properties
        .reply_to()
        .unwrap()
        .clone();
    assert!(reply_to.starts_with("amq.rabbitmq.reply-to."));
    assert_eq!(server.declare_queue(&reply_to, "passive", NONE)?.2, 1);
    server.publish("", &reply_to, "pong")?;
    assert_eq!(replies.next().body, "pong");

    server.publish_with("", "q", request, "nobody listens")?;
    assert_refused(
        server.sync(),
        "406 PRECONDITION_FAILED - fast reply consumer does not exist",
    );
    assert_refused(
        broker.channel().consume("amq.rabbitmq.reply-to").map(drop),
        "406 PRECONDITION_FAILED - reply consumer cannot acknowledge",
    );
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn consumer_that_stops_reading_stalls_nobody_and_holds_little() -> Outcome {
    const COUNT: u64 = 2000;
    let (broker, channel) = start();
    channel.queue("q", json!({"x-queue-mode": "lazy"}))?;
    let mut stuck = broker.raw();
    stuck.call(1, method!("basic.consume", 0, "q", "", false, true))?;
    for batch in 0..COUNT / 100 {
        channel.fill(
            "q",
            (0..100).map(|number| numbered(batch * 100 + number, 100_000)),
        )?;
    }
    assert!(broker.memory_bytes("RssAnon") < 100 << 20);
    assert!(channel.depth("q")? > 1700);
    let consumer = channel.consume_with("q", "no-ack", NONE)?;
    while number_of(&consumer.next().body) < COUNT - 1 {}
    Ok(())
}

#[test]
fn cancelling_a_tag_with_a_nul_is_answered() -> Outcome {
    let (broker, _channel) = start();
    let reply = broker.raw().call(1, method!("basic.cancel", "a\0b"))?;
    assert_eq!(reply.text(0), r"a\0b");
    Ok(())
}
