//! What a restart keeps, and what it must not bring back.

use crate::support::*;

/// Runs `check` after a kill, and again after each further kill and clean stop.
fn after_every_restart(
    broker: &mut Broker,
    check: impl Fn(&Broker, Channel) -> Outcome,
) -> Outcome {
    for restart in [Broker::crash, Broker::crash, Broker::restart] {
        let channel = restart(broker);
        check(broker, channel)?;
    }
    Ok(())
}

#[test]
fn confirmed_messages_survive_in_order() -> Outcome {
    for mode in ["default", "lazy"] {
        let (mut broker, channel) = start();
        channel.queue("q", json!({"x-queue-mode": mode}))?;
        channel.fill("q", (0..20_000).map(|number| numbered(number, 1000)))?;
        after_every_restart(&mut broker, |_, channel| {
            let consumer = channel.consume("q")?;
            assert!((0..20_000).all(|number| number_of(&consumer.next().body) == number));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn durable_definitions_survive_and_transient_ones_do_not() -> Outcome {
    let (mut broker, channel) = start();
    channel.exchange("outer", "topic")?;
    channel.exchange("inner", "fanout")?;
    channel.bind_exchange("inner", "outer", "a.*")?;
    channel.queue("q", json!({"x-max-length": 1}))?;
    channel.bind("q", "inner", "", NONE)?;
    channel.declare_exchange("transient", "fanout", "", NONE)?;
    channel.bind("q", "transient", "", NONE)?;
    channel.declare_queue("transient", "", NONE)?;
    channel.declare_queue("exclusive", "durable exclusive", NONE)?;
    after_every_restart(&mut broker, |broker, channel| {
        channel.publish("outer", "a.1", "dropped")?;
        channel.publish("outer", "a.2", "kept")?;
        assert_eq!(channel.drain("q")?, ["kept"]);
        assert_refused(broker.channel().depth("transient"), "404");
        assert_refused(broker.channel().depth("exclusive"), "404");
        assert_refused(
            channel.declare_exchange("transient", "fanout", "passive", NONE),
            "404",
        );
        Ok(())
    })
}

#[test]
fn deleted_definitions_stay_deleted() -> Outcome {
    let (mut broker, channel) = start();
    channel.exchange("gone", "fanout")?;
    channel.bound_queue("gone", "gone", "")?;
    channel.bound_queue("reborn", "amq.fanout", "")?;
    channel.fill("reborn", ["old life"])?;
    channel.delete_queue("reborn", "")?;
    channel.bound_queue("reborn", "amq.direct", "k")?;
    channel.fill("reborn", ["new life"])?;
    channel.unbind("reborn", "amq.direct", "k")?;
    channel.delete_exchange("gone", "")?;
    channel.delete_queue("gone", "")?;
    after_every_restart(&mut broker, |broker, channel| {
        channel.publish("amq.fanout", "", "unbound")?;
        channel.publish("amq.direct", "k", "unbound")?;
        assert_eq!(channel.depth("reborn")?, 1);
        assert_eq!(channel.get("reborn")?.body, "new life");
        assert_refused(broker.channel().depth("gone"), "404");
        assert_refused(
            channel.declare_exchange("gone", "fanout", "passive", NONE),
            "404",
        );
        Ok(())
    })
}

#[test]
fn transient_messages_survive_only_on_a_quorum_queue() -> Outcome {
    let (mut broker, channel) = start();
    let queues = [
        ("classic", json!({})),
        ("lazy", json!({"x-queue-mode": "lazy"})),
        ("quorum", json!({"x-queue-type": "quorum"})),
    ];
    for (queue, arguments) in queues {
        channel.queue(queue, arguments)?;
        channel.confirm_select()?;
        channel.publish_with("", queue, Properties::default(), "transient")?;
        channel.fill(queue, ["persistent"])?;
    }
    after_every_restart(&mut broker, |_, channel| {
        assert_eq!(
            ["classic", "lazy", "quorum"].map(|it| channel.depth(it).unwrap()),
            [1, 1, 2]
        );
        assert_eq!(channel.get("classic")?.body, "persistent");
        Ok(())
    })
}

#[test]
fn acked_messages_stay_gone_and_unacked_ones_return_flagged() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["1", "2", "3", "4"])?;
    for _ in 0..4 {
        channel.get("q")?;
    }
    channel.ack(1)?;
    channel.ack(3)?;
    // The log is in order, so this confirm covers the acks too.
    channel.fill("q", ["5"])?;
    after_every_restart(&mut broker, |_, channel| {
        let deliveries = [channel.get("q")?, channel.get("q")?, channel.get("q")?];
        assert_eq!(
            deliveries.each_ref().map(|it| &it.body[..]),
            ["2", "4", "5"]
        );
        assert!(deliveries[0].redelivered && deliveries[1].redelivered);
        assert_eq!(channel.depth("q")?, 0);
        Ok(())
    })
}

#[test]
fn clean_stop_keeps_the_last_acks_and_flags_only_what_was_delivered() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["acked", "held", "untouched"])?;
    channel.ack(channel.get("q")?.tag)?;
    channel.get("q")?;
    let rest = broker.restart().consume_all("q")?;
    let rest: Vec<_> = rest
        .iter()
        .map(|it| (&it.body[..], it.redelivered))
        .collect();
    assert_eq!(rest, [("held", true), ("untouched", false)]);
    Ok(())
}

#[test]
fn requeued_messages_do_not_return_after_a_purge() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["held", "requeued", "ready"])?;
    channel.get("q")?;
    channel.reject(channel.get("q")?.tag, true)?;
    assert_eq!(channel.purge("q")?, 2);
    after_every_restart(&mut broker, |_, channel| {
        assert_eq!(channel.depth("q")?, 1);
        assert_eq!(channel.get("q")?.body, "held");
        Ok(())
    })
}

#[test]
fn priorities_survive() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", json!({"x-max-priority": 9}))?;
    channel.confirm_select()?;
    for priority in [1, 9, 5] {
        channel.publish_with(
            "",
            "q",
            persistent().with_priority(priority).finish(),
            &priority.to_string(),
        )?;
    }
    channel.confirms()?;
    assert_eq!(broker.crash().drain("q")?, ["9", "5", "1"]);
    Ok(())
}

#[test]
fn disk_is_freed_beside_a_queue_that_nobody_consumes() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("slow", NONE)?;
    channel.queue("fast", NONE)?;
    for round in 0..40 {
        channel.fill("slow", [numbered(round, 100)])?;
        channel.fill("fast", vec![numbered(round, 100_000); 100])?;
        channel.purge("fast")?;
    }
    let size_bytes = || -> u64 {
        broker
            .files("")
            .iter()
            .flat_map(|it| it.metadata())
            .map(|it| it.len())
            .sum()
    };
    wait_until("most of the 400 MB is freed", || size_bytes() < 200_000_000);
    assert!(
        broker
            .crash()
            .drain("slow")?
            .iter()
            .map(|body| number_of(body))
            .eq(0..40)
    );
    Ok(())
}
