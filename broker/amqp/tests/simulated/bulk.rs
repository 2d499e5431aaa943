//! Work on many messages is done in steps, and shared out fairly.

use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, basic};
use amq_protocol::types::AMQPValue;

use crate::world::{Client, World, declare, method, persistent, text};

const BACKLOG: u32 = 20_000;

fn fill(world: &mut World, client: Client, queue: &str) {
    let messages = (0..BACKLOG).flat_map(|number| persistent(queue, &number.to_be_bytes()));
    world.send_bytes(client, messages.collect());
    world.settle();
}

fn assert_whole_backlog(bodies: &[Vec<u8>]) {
    assert!(
        bodies
            .iter()
            .map(|body| &body[..])
            .eq((0..BACKLOG).map(u32::to_be_bytes))
    );
}

fn dead_letters_to(
    queue: &str,
    more: &[(&'static str, AMQPValue)],
) -> Vec<(&'static str, AMQPValue)> {
    [
        &[
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(queue)),
        ],
        more,
    ]
    .concat()
}

#[test]
fn others_are_served_while_a_backlog_expires() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("dead", &[]));
    world.call(
        client,
        declare(
            "q",
            &dead_letters_to("dead", &[("x-message-ttl", 1000_i32.into())]),
        ),
    );
    fill(&mut world, client, "q");

    world.skip(Duration::from_secs(2));
    world.round();
    world.send(
        client,
        method!(
            Queue,
            queue::Declare {
                queue: "dead".into(),
                passive: true
            }
        ),
    );
    world.round();
    let [AMQPClass::Queue(amq_protocol::protocol::queue::AMQPMethod::DeclareOk(ok))] =
        &world.methods(client)[..]
    else {
        panic!("the request had to wait");
    };
    assert!(ok.message_count < BACKLOG / 10);

    world.send(
        client,
        method!(
            Basic,
            basic::Consume {
                queue: "dead".into(),
                no_ack: true
            }
        ),
    );
    world.settle();
    assert_whole_backlog(&world.bodies(client));
}

#[test]
fn mass_requeue_reaches_a_waiting_consumer_in_order() {
    let mut world = World::new(0);
    let (first, second) = (world.connect(), world.connect());
    world.call(first, declare("q", &[]));
    fill(&mut world, first, "q");
    world.call(first, method!(Basic, basic::Consume { queue: "q".into() }));
    world.call(second, method!(Basic, basic::Consume { queue: "q".into() }));

    world.call(first, method!(Channel, channel::Close {}));
    assert_whole_backlog(&world.bodies(second));
}

#[test]
fn purge_takes_messages_that_are_still_on_their_way_back() {
    let mut world = World::new(0);
    let (consumer, other) = (world.connect(), world.connect());
    world.call(consumer, declare("q", &[]));
    fill(&mut world, consumer, "q");
    world.call(
        consumer,
        method!(Basic, basic::Consume { queue: "q".into() }),
    );

    world.send(consumer, method!(Channel, channel::Close {}));
    let purged = world.call(other, method!(Queue, queue::Purge { queue: "q".into() }));
    assert_eq!(
        purged,
        method!(
            Queue,
            queue::PurgeOk {
                message_count: BACKLOG
            }
        )
    );
    assert_eq!(world.depth("q"), 0);
}

#[test]
fn queues_that_share_a_connection_take_turns_at_its_output() {
    let mut world = World::new(0);
    let client = world.connect();
    let names = ["a", "b", "c"];
    for name in names {
        world.call(client, declare(name, &[]));
        fill(&mut world, client, name);
    }
    for name in names {
        world.send(
            client,
            method!(
                Basic,
                basic::Consume {
                    queue: name.into(),
                    consumer_tag: name.into(),
                    no_ack: true
                }
            ),
        );
    }
    world.settle();

    let tag_of = |method| match method {
        AMQPClass::Basic(basic::AMQPMethod::Deliver(deliver)) => Some(deliver.consumer_tag),
        _ => None,
    };
    let tags: Vec<_> = world
        .methods(client)
        .into_iter()
        .filter_map(tag_of)
        .collect();
    assert_eq!(tags.len(), names.len() * BACKLOG as usize);
    for name in names {
        assert!(
            tags[..tags.len() / 2].contains(&name.into()),
            "{name} was starved"
        );
    }
}

#[test]
fn many_queues_share_one_prefetch_in_turn_and_none_of_it_goes_unused() {
    const QUEUES: u8 = 40;
    let mut world = World::new(0);
    let client = world.connect();
    world.call(
        client,
        method!(
            Basic,
            basic::Qos {
                prefetch_count: 1,
                global: true
            }
        ),
    );
    world.call(client, declare("first", &[]));
    world.send_bytes(client, persistent("first", b"fills the prefetch"));
    world.send(
        client,
        method!(
            Basic,
            basic::Consume {
                queue: "first".into()
            }
        ),
    );
    // Every other queue is empty, and has to pass the room on.
    for number in 0..2 * QUEUES {
        let name = number.to_string();
        world.send(client, declare(&name, &[]));
        for _ in 0..3 * (number % 2) {
            world.send_bytes(client, persistent(&name, &[number / 2]));
        }
        world.send(
            client,
            method!(Basic, basic::Consume { queue: name.into() }),
        );
    }
    world.settle();
    assert_eq!(world.bodies(client).len(), 1);

    let mut served = Vec::new();
    for tag in 1..=3 * u64::from(QUEUES) {
        world.send(client, method!(Basic, basic::Ack { delivery_tag: tag }));
        world.settle();
        let bodies = world.bodies(client);
        assert_eq!(bodies.len(), 1, "after ack {tag}");
        served.push(bodies[0][0]);
    }
    for round in served.chunks_mut(QUEUES.into()).take(2) {
        round.sort_unstable();
        assert_eq!(round, Vec::from_iter(0..QUEUES));
    }
}

#[test]
fn refusals_among_many_full_queues_come_to_an_end() {
    let mut world = World::new(0);
    let client = world.connect();
    let arguments = [
        ("x-max-length", 0_i32.into()),
        ("x-overflow", text("reject-publish-dlx")),
        ("x-dead-letter-exchange", text("amq.fanout")),
    ];
    // The paths that visit no queue twice number about twenty factorial.
    for name in (0..20).map(|number| format!("full-{number}")) {
        world.call(client, declare(&name, &arguments));
        world.call(
            client,
            method!(
                Queue,
                queue::Bind {
                    queue: name.into(),
                    exchange: "amq.fanout".into()
                }
            ),
        );
    }
    world.call(client, method!(Confirm, confirm::Select {}));
    world.send_bytes(client, persistent("full-0", b"body"));
    world.settle();
    assert_eq!(
        world.methods(client),
        [method!(Basic, basic::Nack { delivery_tag: 1 })]
    );
}

#[test]
fn purge_of_a_mass_return_goes_in_steps_and_is_durable_once_answered() {
    let mut world = World::new(0);
    let (consumer, other) = (world.connect(), world.connect());
    world.call(consumer, declare("q", &[]));
    for _ in 0..4 {
        fill(&mut world, consumer, "q");
    }
    world.call(
        consumer,
        method!(Basic, basic::Consume { queue: "q".into() }),
    );

    world.send(consumer, method!(Channel, channel::Close {}));
    world.send(other, method!(Queue, queue::Purge { queue: "q".into() }));
    world.round();
    let store = world.broker.store();
    let (queue, _) = store.queues().next().unwrap();
    assert!(store.depth(queue).taken > BACKLOG.into());

    while world.methods(other).is_empty() {
        world.round();
        while world.disk.step() {}
    }
    assert_eq!(world.crash().depth("q"), 0);
}

#[test]
fn one_nack_in_a_transaction_dead_letters_a_whole_backlog_in_order() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("dead", &[]));
    world.call(client, declare("q", &dead_letters_to("dead", &[])));
    fill(&mut world, client, "q");
    world.call(client, method!(Basic, basic::Consume { queue: "q".into() }));
    world.call(client, method!(Tx, tx::Select {}));
    world.send(client, method!(Basic, basic::Nack { multiple: true }));
    world.call(client, method!(Tx, tx::Commit {}));

    let mut world = world.crash();
    assert_eq!(world.depth("q"), 0);
    let client = world.connect();
    world.send(
        client,
        method!(
            Basic,
            basic::Consume {
                queue: "dead".into()
            }
        ),
    );
    world.settle();
    assert_whole_backlog(&world.bodies(client));
}
