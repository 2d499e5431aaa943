//! Bulk operations on a backlog, at small scale. `benches/` repeats them at full size.

use crate::support::*;

const BACKLOG: u32 = 10_000;

fn fill(channel: &Channel, queue: &str) -> Outcome {
    channel.fill(
        queue,
        (0..BACKLOG).map(|number| numbered(number.into(), 12)),
    )
}

fn numbers(channel: &Channel, queue: &str) -> Outcome<Vec<u64>> {
    let deliveries = channel.consume_all(queue)?;
    Ok(deliveries.iter().map(|it| number_of(&it.body)).collect())
}

#[test]
fn backlog_of_each_kind_drains_in_order_after_a_crash() -> Outcome {
    let (mut broker, channel) = start();
    let kinds = [
        ("plain", NONE),
        ("priority", json!({"x-max-priority": 255})),
        ("ttl", json!({"x-message-ttl": 3_600_000})),
    ];
    for (queue, arguments) in kinds.clone() {
        channel.queue(queue, arguments)?;
        fill(&channel, queue)?;
    }
    let channel = broker.crash();
    for (queue, _) in kinds {
        assert!(
            numbers(&channel, queue)?.into_iter().eq(0..BACKLOG.into()),
            "{queue}"
        );
    }
    Ok(())
}

#[test]
fn policy_trims_or_expires_a_backlog_that_was_there_before_it() -> Outcome {
    let (mut broker, channel) = start();
    for queue in ["trimmed", "moved", "expired"] {
        channel.queue(queue, NONE)?;
        fill(&channel, queue)?;
    }
    channel.bound_queue("dead", "amq.fanout", "")?;
    let policy =
        |name, keys| json!({"vhost": "/", "name": name, "pattern": name, "definition": keys});
    let policies = [
        policy("trimmed", json!({"max-length": 1000})),
        policy(
            "moved",
            json!({"max-length": 1000, "dead-letter-exchange": "amq.fanout"}),
        ),
        policy("expired", json!({"message-ttl": 1})),
    ];
    broker.write("policies.json", json!({"policies": policies}).to_string());
    broker.configure("load_definitions = {dir}/policies.json");

    let channel = broker.restart();
    let cut = BACKLOG - 1000;
    for (queue, expected) in [
        ("trimmed", cut..BACKLOG),
        ("moved", cut..BACKLOG),
        ("dead", 0..cut),
        ("expired", 0..0),
    ] {
        channel.wait_for_depth(queue, expected.len() as u32);
        assert!(
            numbers(&channel, queue)?
                .into_iter()
                .eq(expected.map(u64::from)),
            "{queue}"
        );
    }
    Ok(())
}

#[test]
fn unacknowledged_backlog_returns_in_order_when_the_socket_drops() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    fill(&channel, "q")?;
    let mut greedy = broker.raw();
    greedy.call(1, method!("basic.consume", 0, "q"))?;
    (0..BACKLOG).try_for_each(|_| greedy.reply().map(drop))?;
    let heir = channel.consume("q")?;
    drop(greedy);
    for number in 0..BACKLOG.into() {
        let delivery = heir.next();
        assert_eq!(
            (number_of(&delivery.body), delivery.redelivered),
            (number, true)
        );
    }
    Ok(())
}

#[test]
fn one_ack_of_more_than_any_prefetch_survives_a_restart() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    let (mut client, count) = (broker.raw(), 100_000);
    for _ in 0..count {
        client.publish(1, method!("basic.publish", 0, "", "q"), PERSISTENT, b"");
    }
    client.call(1, method!("basic.consume", 0, "q"))?;
    (0..count).try_for_each(|_| client.reply().map(drop))?;
    client.send(1, method!("basic.ack", count - 1, true));
    client.call(1, method!("channel.close"))?;
    assert_eq!(broker.restart().depth("q")?, 1);
    Ok(())
}

#[test]
fn queues_far_outnumber_descriptors() -> Outcome {
    let mut broker = Broker::new("");
    broker.descriptors_max = Some(128);
    broker.launch();
    let (mut client, names) = (
        broker.raw(),
        Vec::from_iter((0..2000).map(|it| format!("q{it}"))),
    );
    for name in &names {
        client.send(
            1,
            method!(
                "queue.declare",
                0,
                &name[..],
                false,
                true,
                false,
                false,
                true
            ),
        );
        client.publish(
            1,
            method!("basic.publish", 0, "", &name[..]),
            PERSISTENT,
            b"kept",
        );
    }
    client.call(0, method!("connection.close"))?;
    let channel = broker.crash();
    for name in names.iter().step_by(10) {
        assert_eq!(channel.drain(name)?, ["kept"]);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn idle_connection_takes_under_20_kb() {
    let broker = Broker::start("");
    let _warm = Vec::from_iter((0..50).map(|_| broker.raw()));
    let before_bytes = broker.memory_bytes("RssAnon");
    let idle = Vec::from_iter((0..200).map(|_| broker.raw()));
    let each_bytes =
        broker.memory_bytes("RssAnon").saturating_sub(before_bytes) / idle.len() as u64;
    assert!(each_bytes < 20_000, "{each_bytes}");
}
