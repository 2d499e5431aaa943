//! What happens at a set time: expiry, scheduled messages, retries and the consumer timeout.

use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, BasicProperties, basic};
use amq_protocol::types::{AMQPValue, FieldTable};
use warren_core::Operator;

use crate::world::{Client, World, declare, is_close, method, persistent, publish, text};

/// Longer than a 32-bit count of milliseconds can hold.
const SIXTY_DAYS_MS: u64 = 60 * 24 * 3600 * 1000;

fn wait_ms(world: &mut World, time_ms: u64) {
    world.wait(Duration::from_millis(time_ms));
}

fn table(name: &str, value: AMQPValue) -> FieldTable {
    let mut table = FieldTable::default();
    table.insert(name.into(), value);
    table
}

fn consume(world: &mut World, queue: &str, no_ack: bool) -> Client {
    let client = world.connect();
    world.send(
        client,
        method!(
            Basic,
            basic::Consume {
                queue: queue.into(),
                no_ack: no_ack
            }
        ),
    );
    world.settle();
    client
}

/// A delayed exchange `later` that leads to the queue `q`.
fn with_delayed_exchange(seed: u64) -> (World, Client) {
    let mut world = World::new(seed);
    let client = world.connect();
    let arguments = table("x-delayed-type", text("fanout"));
    world.call(client, declare("q", &[]));
    world.call(
        client,
        method!(
            Exchange,
            exchange::Declare {
                exchange: "later".into(),
                kind: "x-delayed-message".into(),
                durable: true,
                arguments: arguments
            }
        ),
    );
    world.call(
        client,
        method!(
            Queue,
            queue::Bind {
                queue: "q".into(),
                exchange: "later".into()
            }
        ),
    );
    (world, client)
}

/// A message whose body is its delay.
fn delayed(delay_ms: u64) -> Vec<u8> {
    delayed_by(delay_ms.cast_signed().into(), &delay_ms.to_be_bytes())
}

fn delayed_by(delay: AMQPValue, body: &[u8]) -> Vec<u8> {
    let headers = table("x-delay", delay);
    let properties = BasicProperties::default()
        .with_headers(headers)
        .with_delivery_mode(2);
    publish(
        method!(
            Basic,
            basic::Publish {
                exchange: "later".into()
            }
        ),
        properties,
        body,
    )
}

fn expiring(ttl_ms: u64, delivery_mode: u8) -> Vec<u8> {
    let properties = BasicProperties::default()
        .with_expiration(ttl_ms.to_string().into())
        .with_delivery_mode(delivery_mode);
    publish(
        method!(
            Basic,
            basic::Publish {
                routing_key: "source".into()
            }
        ),
        properties,
        &ttl_ms.to_be_bytes(),
    )
}

/// Shuffled multiples of 100 ms, up to five seconds, and one far ahead.
fn scattered_times_ms() -> impl Iterator<Item = u64> {
    let near = (0..20_000).map(|number| 100 + number * 37 % 50 * 100);
    [SIXTY_DAYS_MS].into_iter().chain(near)
}

/// Checks that `q` gets each of [`scattered_times_ms`] a millisecond after that time, if no sooner.
fn assert_each_arrives_on_time(mut world: World) {
    let client = consume(&mut world, "q", true);
    let mut now_ms = 0;
    for (time_ms, count) in (1..=50)
        .map(|step| (step * 100, 400))
        .chain([(SIXTY_DAYS_MS, 1)])
    {
        wait_ms(&mut world, time_ms - 1 - now_ms);
        assert_eq!(world.bodies(client).len(), 0, "early, before {time_ms}");
        wait_ms(&mut world, 2);
        assert!(
            world.bodies(client) == vec![time_ms.to_be_bytes(); count],
            "late, at {time_ms}"
        );
        now_ms = time_ms + 1;
    }
}

#[test]
fn scheduled_messages_are_released_on_time_with_or_without_a_power_cut() {
    for is_cut in [false, true] {
        let (mut world, client) = with_delayed_exchange(0);
        world.send_bytes(client, scattered_times_ms().flat_map(delayed).collect());
        world.settle();
        assert_each_arrives_on_time(if is_cut { world.crash() } else { world });
    }
}

#[test]
fn messages_expire_on_time_wherever_they_are_in_the_queue() {
    for (delivery_mode, is_cut) in [(1, false), (2, false), (2, true)] {
        let mut world = World::new(0);
        let client = world.connect();
        let to_q = [
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text("q")),
        ];
        world.call(client, declare("q", &[]));
        world.call(client, declare("source", &to_q));
        let messages = scattered_times_ms().flat_map(|ttl_ms| expiring(ttl_ms, delivery_mode));
        world.send_bytes(client, messages.collect());
        world.settle();
        assert_each_arrives_on_time(if is_cut { world.crash() } else { world });
    }
}

#[test]
fn scheduled_message_is_confirmed_only_once_it_is_synced() {
    let (mut world, client) = with_delayed_exchange(0);
    world.call(client, method!(Confirm, confirm::Select {}));
    world.send_bytes(client, delayed(1000));
    world.run_without_disk();
    assert_eq!(world.methods(client), []);
    world.settle();
    assert_eq!(
        world.methods(client),
        [method!(Basic, basic::Ack { delivery_tag: 1 })]
    );
}

#[test]
fn scheduled_message_arrives_exactly_once_wherever_the_power_is_cut() {
    for seed in 0..12 {
        let (mut world, client) = with_delayed_exchange(seed);
        world.send_bytes(client, (1..=1500).flat_map(delayed).collect());
        world.settle();
        world.skip(Duration::from_secs(2));
        for _ in 0..seed * 2 {
            world.round();
            world.disk.step();
        }
        let mut world = world.crash();
        let client = consume(&mut world, "q", true);
        assert!(
            world.bodies(client) == Vec::from_iter((1..=1500).map(u64::to_be_bytes)),
            "seed {seed}"
        );
    }
}

fn with_retries(seed: u64, kind: &str) -> World {
    let mut world = World::new(seed);
    let client = world.connect();
    let arguments = [
        ("x-delayed-retry-type", text(kind)),
        ("x-delayed-retry-min", 1000_i32.into()),
        ("x-delayed-retry-max", 2500_i32.into()),
    ];
    world.call(client, declare("q", &arguments));
    world.send_bytes(client, persistent("q", b"body"));
    world.settle();
    world
}

fn reject() -> AMQPClass {
    method!(
        Basic,
        basic::Reject {
            delivery_tag: 1,
            requeue: true
        }
    )
}

/// Takes the message on a new connection, and answers it.
fn fetch_and(world: &mut World, answer: AMQPClass) {
    let client = world.connect();
    let fetched = world.call(client, method!(Basic, basic::Get { queue: "q".into() }));
    assert!(matches!(
        fetched,
        AMQPClass::Basic(basic::AMQPMethod::GetOk(_))
    ));
    world.send(client, answer);
    world.settle();
}

#[test]
fn retry_delay_grows_up_to_its_maximum_across_power_cuts() {
    let mut world = with_retries(0, "all");
    for delay_ms in [1000, 2000, 2500, 2500] {
        fetch_and(&mut world, reject());
        world = world.crash();
        wait_ms(&mut world, delay_ms - 1);
        assert_eq!(world.depth("q"), 0);
        wait_ms(&mut world, 2);
        assert_eq!(world.depth("q"), 1);
    }
}

#[test]
fn retry_type_picks_the_returns_that_are_delayed() {
    let nack = method!(
        Basic,
        basic::Nack {
            delivery_tag: 1,
            requeue: true
        }
    );
    let answers = [nack, reject(), method!(Channel, channel::Close {})];
    for (kind, expected) in [
        ("all", [0, 0, 0]),
        ("failed", [1, 0, 0]),
        ("returned", [0, 1, 1]),
        ("disabled", [1, 1, 1]),
    ] {
        let ready = answers.clone().map(|answer| {
            let mut world = with_retries(0, kind);
            fetch_and(&mut world, answer);
            world.depth("q")
        });
        assert_eq!(ready, expected, "{kind}");
    }
}

#[test]
fn purge_takes_a_message_that_waits_for_its_retry() {
    let mut world = with_retries(0, "all");
    fetch_and(&mut world, reject());
    let client = world.connect();
    let purged = world.call(client, method!(Queue, queue::Purge { queue: "q".into() }));
    assert_eq!(purged, method!(Queue, queue::PurgeOk { message_count: 1 }));
    let mut world = world.crash();
    wait_ms(&mut world, 5000);
    assert_eq!(world.depth("q"), 0);
}

#[test]
fn hidden_queues_go_with_their_owners() {
    let mut retrying = with_retries(0, "all");
    fetch_and(&mut retrying, reject());
    let (mut delaying, client) = with_delayed_exchange(0);
    delaying.send_bytes(client, delayed(1000));
    for mut world in [retrying, delaying] {
        assert_eq!(world.broker.store().queues().count(), 2);
        let client = world.connect();
        world.call(client, method!(Queue, queue::Delete { queue: "q".into() }));
        world.call(
            client,
            method!(
                Exchange,
                exchange::Delete {
                    exchange: "later".into()
                }
            ),
        );
        wait_ms(&mut world, 5000);
        assert_eq!(world.crash().broker.store().queues().count(), 0);
    }
}

#[test]
fn consumer_timeout_counts_from_each_delivery() {
    let mut world = World::new(0);
    let publisher = world.connect();
    world.call(
        publisher,
        declare("q", &[("x-consumer-timeout", 1000_i32.into())]),
    );
    let consumer = consume(&mut world, "q", false);
    for _ in 0..2 {
        world.send_bytes(publisher, persistent("q", b"body"));
        world.settle();
        wait_ms(&mut world, 450);
    }
    world.send(consumer, method!(Basic, basic::Ack { delivery_tag: 1 }));
    world.settle();
    wait_ms(&mut world, 549);
    assert!(!world.methods(consumer).iter().any(|it| is_close(it, 406)));
    wait_ms(&mut world, 101);
    assert!(is_close(&world.methods(consumer)[0], 406));
    assert_eq!(world.depth("q"), 1);
}

#[test]
fn queue_is_not_empty_while_a_message_waits_for_its_retry() {
    let mut world = with_retries(0, "all");
    fetch_and(&mut world, reject());
    let delete = |if_empty| {
        method!(
            Queue,
            queue::Delete {
                queue: "q".into(),
                if_empty: if_empty
            }
        )
    };
    let (careful, careless) = (world.connect(), world.connect());
    assert!(is_close(&world.call(careful, delete(true)), 406));
    assert_eq!(
        world.call(careless, delete(false)),
        method!(Queue, queue::DeleteOk { message_count: 1 })
    );
}

#[test]
fn delay_too_long_for_any_integer_is_still_a_delay() {
    let (mut world, client) = with_delayed_exchange(0);
    world.send_bytes(client, delayed_by(text(&"9".repeat(50)), b""));
    world.settle();
    wait_ms(&mut world, SIXTY_DAYS_MS);
    assert_eq!(world.depth("q"), 0);
    wait_ms(&mut world, 70 * SIXTY_DAYS_MS);
    assert_eq!(world.depth("q"), 1);
}

#[test]
fn scheduled_message_waits_for_disk_space_even_if_one_of_its_queues_is_full() {
    let (mut world, client) = with_delayed_exchange(0);
    let full = [
        ("x-max-length", 0_i32.into()),
        ("x-overflow", text("reject-publish")),
    ];
    world.call(client, declare("full", &full));
    world.call(
        client,
        method!(
            Queue,
            queue::Bind {
                queue: "full".into(),
                exchange: "later".into()
            }
        ),
    );
    world.send_bytes(client, delayed_by(5000_i32.into(), &[7; 1 << 20]));
    world.settle();
    world.disk.fill(256 << 10);
    wait_ms(&mut world, 2000);
    wait_ms(&mut world, 4000);
    assert_eq!(world.depth("q"), 0);

    world.disk.unfill();
    for _ in 0..2 {
        wait_ms(&mut world, 2000);
    }
    assert_eq!(world.depth("q"), 1);
}

#[test]
fn scheduled_messages_are_counted_at_once() {
    let count = |world: &mut World| {
        let found = world.broker.find_exchange(&Operator::owner(), "/", "later");
        world.broker.exchange_view(found.unwrap()).unwrap().delayed
    };
    let (mut world, client) = with_delayed_exchange(0);
    world.send_bytes(client, (1..=100).flat_map(delayed).collect());
    world.round();
    assert_eq!(count(&mut world), Some(100));
    world.settle();
    let mut world = world.crash();
    assert_eq!(count(&mut world), Some(100));
    wait_ms(&mut world, 41);
    assert_eq!(count(&mut world), Some(60));
}
