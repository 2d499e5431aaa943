//! Clients that do anything in any order, across alarms, timers and a disk that lags.

use std::collections::BTreeSet;
use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::{AMQPClass, BasicProperties, channel, connection};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use fastrand::Rng;

use crate::world::{Client, DISK_FREE_BYTES_MIN, World, declare, encode, method, persistent, text};

const SEEDS: u64 = 12;
const STEPS: u32 = 1500;
/// The clients consume from this queue, and never publish to it, purge it or delete it.
const AUDITED: &str = "audited";
const QUEUES: &[&str] = &["a", "b", "c"];
const EXCHANGES: &[&str] = &["x", "y", "amq.fanout"];

fn pick(random: &mut Rng, names: &[&str]) -> ShortString {
    names[random.usize(..names.len())].into()
}

fn some_of(random: &mut Rng, fields: Vec<(&str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in fields.into_iter().filter(|_| random.u8(..3) == 0) {
        table.insert(name.into(), value);
    }
    table
}

fn queue_arguments(random: &mut Rng) -> FieldTable {
    let overflow = pick(
        random,
        &["drop-head", "reject-publish", "reject-publish-dlx"],
    );
    let fields = vec![
        ("x-message-ttl", random.i32(0..300).into()),
        ("x-expires", random.i32(1..3000).into()),
        ("x-max-length", random.i32(0..4).into()),
        ("x-overflow", text(overflow.as_str())),
        ("x-max-priority", 3_i32.into()),
        ("x-queue-mode", text("lazy")),
        ("x-single-active-consumer", true.into()),
        (
            "x-dead-letter-exchange",
            text(pick(random, EXCHANGES).as_str()),
        ),
        ("x-delivery-limit", 1_i32.into()),
        ("x-delayed-retry-type", text("all")),
        ("x-delayed-retry-min", 50_i32.into()),
        ("x-consumer-timeout", 200_i32.into()),
    ];
    some_of(random, fields)
}

fn publish(random: &mut Rng, channel: u16) -> Vec<AMQPFrame> {
    let method = method!(
        Basic,
        basic::Publish {
            exchange: pick(random, &["", "", "x", "amq.fanout"]),
            routing_key: pick(random, QUEUES),
            mandatory: random.bool(),
        }
    );
    let copies = AMQPValue::FieldArray(vec![text("a"), text("b")].into());
    let headers = some_of(random, vec![("BCC", copies), ("x-delay", 80_i32.into())]);
    let mut properties = BasicProperties::default()
        .with_headers(headers)
        .with_delivery_mode(random.u8(1..=2))
        .with_priority(random.u8(..5));
    if random.bool() {
        properties = properties.with_expiration(pick(random, &["0", "100"]));
    }
    let body = vec![0; random.usize(5..6000)];
    let header = AMQPContentHeader {
        class_id: 60,
        body_size: body.len() as u64,
        properties,
    };
    vec![
        AMQPFrame::Method(channel, method),
        AMQPFrame::Header(channel, header),
        AMQPFrame::Body(channel, body),
    ]
}

fn request(random: &mut Rng) -> AMQPClass {
    let (queue, exchange) = (pick(random, QUEUES), pick(random, EXCHANGES));
    let source = pick(random, &["a", "b", "c", AUDITED]);
    let (flag, rare, tag) = (random.bool(), random.u8(..5) == 0, random.u64(..4));
    match random.u8(..27) {
        0..4 => method!(
            Queue,
            queue::Declare {
                queue: queue,
                durable: flag,
                exclusive: rare,
                auto_delete: random.u8(..4) == 0,
                arguments: queue_arguments(random),
            }
        ),
        4..6 => method!(
            Exchange,
            exchange::Declare {
                exchange: exchange,
                durable: flag,
                auto_delete: rare,
                kind: pick(random, &["fanout", "topic", "x-delayed-message"]),
                arguments: some_of(
                    random,
                    vec![
                        ("x-delayed-type", text("fanout")),
                        ("alternate-exchange", text("y"))
                    ]
                ),
            }
        ),
        6..9 => method!(
            Queue,
            queue::Bind {
                queue: queue,
                exchange: exchange,
                routing_key: "#".into()
            }
        ),
        9 => method!(
            Queue,
            queue::Unbind {
                queue: queue,
                exchange: exchange,
                routing_key: "#".into()
            }
        ),
        10 => method!(
            Exchange,
            exchange::Bind {
                source: exchange,
                destination: pick(random, EXCHANGES)
            }
        ),
        11 if rare => method!(Exchange, exchange::Delete { exchange: exchange }),
        11 if flag => method!(Queue, queue::Delete { queue: queue }),
        11 => method!(Queue, queue::Purge { queue: queue }),
        12..15 => method!(
            Basic,
            basic::Consume {
                queue: source,
                no_ack: rare,
                consumer_tag: pick(random, &["", "", "", "", "named"]),
                arguments: some_of(random, vec![("x-priority", 1_i32.into())]),
            }
        ),
        15 => method!(
            Basic,
            basic::Cancel {
                consumer_tag: "named".into()
            }
        ),
        16..18 => method!(
            Basic,
            basic::Get {
                queue: source,
                no_ack: rare
            }
        ),
        18 => method!(
            Basic,
            basic::Qos {
                prefetch_count: tag as u16,
                global: flag
            }
        ),
        19 => method!(
            Basic,
            basic::Ack {
                delivery_tag: tag,
                multiple: true
            }
        ),
        20..23 => method!(
            Basic,
            basic::Nack {
                multiple: true,
                requeue: flag
            }
        ),
        23 => method!(Basic, basic::Recover { requeue: true }),
        24 if flag => method!(Confirm, confirm::Select {}),
        24 => method!(Tx, tx::Select {}),
        25 if rare => method!(Tx, tx::Rollback {}),
        25 => method!(Tx, tx::Commit {}),
        _ => method!(
            Basic,
            basic::Reject {
                delivery_tag: tag,
                requeue: flag
            }
        ),
    }
}

/// Takes what has come for a client, notes the audited messages, and returns the methods.
fn audit(world: &mut World, client: Client, seen: &mut BTreeSet<u32>) -> Vec<(u16, AMQPClass)> {
    let received = world.receive_on_channels(client);
    let bodies = received.iter().map(|(_, received)| &received.body[..]);
    seen.extend(bodies.filter_map(|body| Some(u32::from_be_bytes(body.try_into().ok()?))));
    received
        .into_iter()
        .map(|(channel, received)| (channel, received.method))
        .collect()
}

fn join(world: &mut World) -> Client {
    let client = world.start_connecting();
    world.send_bytes(
        client,
        encode([AMQPFrame::Method(2, method!(Channel, channel::Open {}))]),
    );
    client
}

fn run(seed: u64) {
    let (mut world, random) = (World::new(seed), &mut Rng::with_seed(seed));
    let publisher = world.connect();
    world.call(publisher, declare(AUDITED, &[]));
    let mut clients = [(); 3].map(|()| join(&mut world));
    let (mut published, mut seen) = (0_u32, BTreeSet::new());

    for _ in 0..STEPS {
        let (at, channel) = (random.usize(..clients.len()), random.u16(1..=2));
        match random.u8(..100) {
            0..45 => world.send_bytes(
                clients[at],
                encode([AMQPFrame::Method(channel, request(random))]),
            ),
            45..70 => {
                let mut bytes = encode(publish(random, channel));
                let rest = bytes.split_off(random.usize(..bytes.len()));
                world.send_bytes(clients[at], bytes);
                world.send_bytes(clients[at], rest);
            }
            70..78 => {
                world.send_bytes(publisher, persistent(AUDITED, &published.to_be_bytes()));
                published += 1;
            }
            78..88 => world.settle(),
            88..96 => world.skip(Duration::from_millis(random.u64(..400))),
            96 => world.disk.fill(DISK_FREE_BYTES_MIN / 2),
            _ => world.disk.unfill(),
        }
        world.round();
        for client in &mut clients {
            for (number, method) in audit(&mut world, *client, &mut seen) {
                match method {
                    AMQPClass::Channel(channel::AMQPMethod::Close(_)) => {
                        let reopen = [
                            method!(Channel, channel::CloseOk {}),
                            method!(Channel, channel::Open {}),
                        ];
                        world.send_bytes(
                            *client,
                            encode(reopen.map(|it| AMQPFrame::Method(number, it))),
                        );
                    }
                    AMQPClass::Connection(connection::AMQPMethod::Close(_)) => {
                        *client = join(&mut world)
                    }
                    _ => {}
                }
            }
        }
    }

    world.disk.unfill();
    world.wait(Duration::from_secs(2));
    for client in clients {
        world.send_bytes(
            client,
            encode([AMQPFrame::Method(
                0,
                method!(Connection, connection::Close {}),
            )]),
        );
        world.settle();
        world.wait(Duration::from_millis(10));
        let last = audit(&mut world, client, &mut seen).pop();
        assert_eq!(
            last,
            Some((0, method!(Connection, connection::CloseOk {}))),
            "seed {seed}"
        );
    }
    world.send(
        publisher,
        method!(
            Basic,
            basic::Consume {
                queue: AUDITED.into()
            }
        ),
    );
    world.settle();
    audit(&mut world, publisher, &mut seen);
    assert!(seen.into_iter().eq(0..published), "seed {seed}");
    // Whatever was left must also be fit to start from.
    world.crash().wait(Duration::from_secs(5));
}

#[test]
fn no_order_of_requests_stalls_a_connection_or_loses_a_message() {
    (0..SEEDS).for_each(run);
}
