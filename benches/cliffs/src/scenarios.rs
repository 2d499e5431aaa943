//! The runs. Counts are those of the full scale.

use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::Histogram;
use serde_json::{Value as Json, json};

use crate::node::{Node, wait_until};

const SMALL_MEMORY: u64 = 256 << 20;
const LARGE_MEMORY: u64 = 1 << 30;
const LONG: u64 = 100_000_000;
const TENTH: u64 = LONG / 10;
const SMALL_BODIES: &str = "-s 16 -c 20000";
const PERSISTENT: &str = "-s 16 -c 20000 -f persistent";
const PREFETCH: u16 = 20_000;
/// A fill is taken to be at least this fast, where it must end before its first message is due.
const FILL_PER_MS_MIN: u64 = 200;

pub struct Scenario {
    pub name: &'static str,
    pub memory_bytes: u64,
    pub run: fn(&mut Node),
}

const fn scenario(name: &'static str, memory_bytes: u64, run: fn(&mut Node)) -> Scenario {
    Scenario {
        name,
        memory_bytes,
        run,
    }
}

pub const SCENARIOS: &[Scenario] = &[
    scenario("small", SMALL_MEMORY, |node| {
        round_trip(node, LONG, json!({}), PERSISTENT, PREFETCH)
    }),
    scenario("large", SMALL_MEMORY, |node| {
        round_trip(
            node,
            20_000,
            json!({}),
            "-s 1000000 -c 16 -f persistent",
            16,
        )
    }),
    scenario("transient", SMALL_MEMORY, transient),
    scenario("priority", SMALL_MEMORY, priority),
    scenario("ttl", SMALL_MEMORY, |node| {
        let (arguments, flags) = (
            json!({"x-message-ttl": 86_400_000}),
            format!("{PERSISTENT} --ttl 3600000-7200000"),
        );
        round_trip(node, TENTH, arguments, &flags, PREFETCH);
    }),
    scenario("purge", SMALL_MEMORY, purge),
    scenario("delete", SMALL_MEMORY, delete),
    scenario("trim", SMALL_MEMORY, |node| {
        shrink(node, LONG, json!({"max-length": 1000}))
    }),
    scenario("trim-dlx", SMALL_MEMORY, |node| {
        shrink(node, LONG, dead_lettering(json!({"max-length": 1000})))
    }),
    scenario("expire", SMALL_MEMORY, |node| {
        shrink(node, TENTH, dead_lettering(json!({"message-ttl": 1})))
    }),
    scenario("expire-each", SMALL_MEMORY, expire_each),
    scenario("unacked", LARGE_MEMORY, unacked),
    scenario("queues", LARGE_MEMORY, queues),
    scenario("connections", LARGE_MEMORY, connections),
    scenario("priority-levels", LARGE_MEMORY, priority_levels),
    scenario("scheduled", LARGE_MEMORY, scheduled),
    scenario("move", SMALL_MEMORY, move_backlog),
];

fn dead_lettering(mut keys: Json) -> Json {
    keys["dead-letter-exchange"] = json!("");
    keys["dead-letter-routing-key"] = json!("other");
    keys
}

fn rate(count: u64, began: Instant) -> String {
    format!("{:.0} /s", count as f64 / began.elapsed().as_secs_f64())
}

/// Starts the broker with the queue `q`, and fills it. Returns the scaled count.
fn start_filled(node: &mut Node, count: u64, arguments: Json, flags: &str) -> u64 {
    node.start([("q".to_owned(), arguments)]);
    let count = node.scaled(count);
    node.step(&format!("fill {count}"), || {
        fill(node, count, &format!("-p -e amq.default -k q -u q {flags}"))
    });
    count
}

fn fill(node: &Node, count: u64, flags: &str) -> String {
    let confirmed = &node.perf(&format!("-y 0 -C {count} {flags}"))["confirmed"];
    assert_eq!(confirmed["messages"], count);
    format!("{} /s", confirmed["per_s"])
}

/// Consumes all of a queue, which must hold `count` consecutive messages.
fn drain(node: &Node, queue: &str, count: u64, prefetch: u16, redelivered: bool) {
    node.step(&format!("drain {count}"), || {
        let (mut client, mut previous, began) = (node.client(), None, Instant::now());
        client.consume(queue, count, prefetch, |delivery| {
            assert!(
                previous.is_none_or(|previous| delivery.sequence == previous + 1),
                "out of order"
            );
            assert!(
                delivery.redelivered || !redelivered,
                "not flagged as redelivered"
            );
            previous = Some(delivery.sequence);
        });
        assert_eq!(client.inspect(queue).0, 0);
        format!("{}, in order", rate(count, began))
    });
}

fn wait_for_depth(node: &Node, queue: &str, depth: u64) {
    let mut client = node.client();
    wait_until(&format!("{queue} holds {depth}"), || {
        client.inspect(queue).0 == depth
    });
}

fn round_trip(node: &mut Node, count: u64, arguments: Json, flags: &str, prefetch: u16) {
    let count = start_filled(node, count, arguments, flags);
    node.crash(Duration::ZERO);
    drain(node, "q", count, prefetch, false);
}

fn transient(node: &mut Node) {
    let count = start_filled(node, TENTH, json!({}), SMALL_BODIES);
    drain(node, "q", count, PREFETCH, false);
    fill(
        node,
        count,
        &format!("-p -e amq.default -k q -u q {SMALL_BODIES}"),
    );
    node.crash(Duration::ZERO);
    assert_eq!(node.client().inspect("q").0, 0);
}

fn priority(node: &mut Node) {
    let flags = format!("{PERSISTENT} --priority 0-9");
    let count = start_filled(node, TENTH, json!({"x-max-priority": 255}), &flags);
    node.crash(Duration::ZERO);
    node.step(&format!("drain {count}"), || {
        let (mut previous, mut levels, began) = (0, 1, Instant::now());
        node.client().consume("q", count, PREFETCH, |delivery| {
            levels += u32::from(delivery.sequence < previous);
            previous = delivery.sequence;
        });
        assert!(levels <= 10, "out of order");
        format!("{}, in order", rate(count, began))
    });
}

fn purge(node: &mut Node) {
    start_filled(node, LONG, json!({}), PERSISTENT);
    let mut client = node.client();
    node.step("purge", || {
        client.purge("q");
        format!("{} left", client.inspect("q").0)
    });
}

fn delete(node: &mut Node) {
    start_filled(node, LONG, json!({}), PERSISTENT);
    let mut client = node.client();
    node.step("delete", || {
        client.delete("q");
        String::new()
    });
}

/// Puts a policy with these keys on a full queue.
fn shrink(node: &mut Node, count: u64, keys: Json) {
    let count = start_filled(node, count, json!({}), PERSISTENT);
    let kept = keys["max-length"].as_u64().unwrap_or(0).min(count);
    node.step("apply the policy", || {
        let began = Instant::now();
        node.ctl(&["set_policy", "shrink", "^q$", &keys.to_string()]);
        wait_for_depth(node, "q", kept);
        rate(count - kept, began)
    });
    if keys.get("dead-letter-exchange").is_some() {
        drain(node, "other", count - kept, PREFETCH, false);
    }
}

/// Each message has an expiration of its own, and all of them pass while the broker is down.
fn expire_each(node: &mut Node) {
    let ttl_ms = 2000 + node.scaled(TENTH) / FILL_PER_MS_MIN;
    let arguments = json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "other"});
    let count = start_filled(
        node,
        TENTH,
        arguments,
        &format!("{PERSISTENT} --ttl {}-{ttl_ms}", ttl_ms - 1000),
    );
    node.crash(Duration::from_millis(ttl_ms));
    node.step("expire", || {
        wait_for_depth(node, "other", count);
        format!("{count} dead-lettered")
    });
}

fn unacked(node: &mut Node) {
    let count = start_filled(node, 5_000_000, json!({}), PERSISTENT);
    let mut greedy = node.client();
    node.step("take all, ack none", || {
        greedy.consume("q", count, 0, |_| {});
        String::new()
    });
    node.step("drop the socket", || {
        drop(greedy);
        wait_for_depth(node, "q", count);
        node.client()
            .consume("q", 1, 0, |first| assert!(first.redelivered));
        "until the first redelivery".to_owned()
    });
    wait_for_depth(node, "q", count);
    drain(node, "q", count, PREFETCH, true);
}

/// Puts one message in each of the queues whose names are `prefix` and a number.
fn publish_to_each(node: &Node, prefix: &str, count: u64) -> String {
    let queues = format!(
        "--queue-pattern {prefix}%d --queue-pattern-from 1 --queue-pattern-to {count} --all-queues"
    );
    fill(
        node,
        count,
        &format!("-p -e amq.default {queues} {PERSISTENT}"),
    )
}

fn queues(node: &mut Node) {
    let count = node.scaled(100_000);
    node.descriptors_max = Some(1024);
    node.start((1..=count).map(|number| (format!("q{number}"), json!({}))));
    node.step(&format!("publish to {count} queues"), || {
        publish_to_each(node, "q", count)
    });
    node.crash(Duration::ZERO);
    let last = format!("q{count}");
    assert_eq!(node.client().inspect(&last).0, 1);
    node.step("apply a policy to all", || {
        node.ctl(&["set_policy", "empty", "^q\\d+$", r#"{"max-length": 0}"#]);
        wait_for_depth(node, &last, 0);
        String::new()
    });
}

fn connections(node: &mut Node) {
    let count = node.scaled(10_000);
    node.start([]);
    let mut idle = Vec::new();
    node.step(&format!("open {count} connections"), || {
        let before_bytes = node.memory_bytes();
        idle.extend((0..count).map(|_| node.client().into_socket()));
        format!(
            "{} bytes each",
            node.memory_bytes().saturating_sub(before_bytes) / count
        )
    });
    node.step("hold them", String::new);
    node.step("drop them all at once", || {
        drop(idle);
        String::new()
    });
}

fn priority_levels(node: &mut Node) {
    let count = node.scaled(10_000);
    let kinds = [
        ("warm", json!({})),
        ("plain", json!({})),
        ("levels", json!({"x-max-priority": 255})),
    ];
    let named = |(prefix, arguments): &(&str, Json)| {
        Vec::from_iter((1..=count).map(|number| (format!("{prefix}{number}"), arguments.clone())))
    };
    node.start(kinds.iter().flat_map(named));
    publish_to_each(node, "warm", count);
    for (prefix, arguments) in &kinds[1..] {
        node.step(&format!("use {count} queues with {arguments}"), || {
            let before_bytes = node.memory_bytes();
            publish_to_each(node, prefix, count);
            format!(
                "{} more bytes each",
                node.memory_bytes().saturating_sub(before_bytes) / count
            )
        });
    }
}

/// All are pending before the first is due, and then 100,000 are due each second, in random order.
fn scheduled(node: &mut Node) {
    let count = node.scaled(TENTH);
    let first_ms = 5000 + count / FILL_PER_MS_MIN;
    node.start([]);
    node.step(&format!("schedule {count}"), || {
        let delays = format!("--delay {first_ms}-{}", first_ms + count / 100);
        fill(node, count, &format!("-p -e later {delays} {PERSISTENT}"))
    });
    node.crash(Duration::ZERO);
    assert_eq!(node.client().inspect("other").0, 0, "the fill was too slow");
    node.step("release", || {
        let mut lateness_us = Histogram::<u64>::new(3).expect("a histogram");
        node.client().consume("other", count, PREFETCH, |delivery| {
            let delay_ms = delivery.delay_ms.expect("an x-delay header").unsigned_abs();
            let due = Duration::from_nanos(delivery.sent_ns) + Duration::from_millis(delay_ms);
            let late = (SystemTime::UNIX_EPOCH + due)
                .elapsed()
                .expect("released early");
            lateness_us += late.as_micros() as u64;
        });
        let [p50, p99, max] =
            [0.5, 0.99, 1.0].map(|at| lateness_us.value_at_quantile(at) as f64 / 1e3);
        format!(
            "none early; ms late from publish to delivery: p50 {p50:.1}, p99 {p99:.1}, max {max:.1}"
        )
    });
}

fn move_backlog(node: &mut Node) {
    let count = start_filled(node, TENTH, json!({}), PERSISTENT);
    node.step("browse the last page", || {
        node.ctl(&[
            "browse",
            "q",
            "--offset",
            &count.saturating_sub(20).to_string(),
        ]);
        String::new()
    });
    node.step("move all", || {
        let began = Instant::now();
        node.ctl(&["move_messages", "q", "other"]);
        rate(count, began)
    });
    drain(node, "other", count, PREFETCH, false);
}
