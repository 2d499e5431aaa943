//! One client cannot take an unbounded share of the broker's time or memory.

use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::BasicProperties;
use amq_protocol::types::FieldTable;
use warren_core::{Action, MoveTarget, QueueJob, Selection};
use warren_storage::disk::Worker;

use crate::world::{
    Client, DISK_FREE_BYTES_MIN, FRAME_BYTES, MEMORY_BYTES_MAX, World, declare, encode, is_close,
    method, persistent, publish, text,
};

const SUBSCRIBERS: u32 = 500;
const BURST: u32 = 400;

/// A publisher with a burst to send, for an exchange with many queues.
fn wide_fanout() -> (World, Client, Vec<u8>) {
    wide_fanout_in(World::new(0))
}

fn wide_fanout_in(mut world: World) -> (World, Client, Vec<u8>) {
    let client = world.connect();
    for name in (0..SUBSCRIBERS).map(|number| number.to_string()) {
        let bind = method!(
            Queue,
            queue::Bind {
                queue: name.as_str().into(),
                exchange: "amq.fanout".into()
            }
        );
        let requests = [declare(&name, &[]), bind];
        world.send_bytes(client, encode(requests.map(|it| AMQPFrame::Method(1, it))));
    }
    world.settle();
    let method = method!(
        Basic,
        basic::Publish {
            exchange: "amq.fanout".into()
        }
    );
    let properties = BasicProperties::default().with_delivery_mode(2);
    let message = |number: u32| publish(method.clone(), properties.clone(), &number.to_be_bytes());
    (world, client, (0..BURST).flat_map(message).collect())
}

#[test]
fn burst_to_many_queues_is_taken_over_several_turns_and_in_order() {
    let (mut world, client, burst) = wide_fanout();
    world.send_bytes(client, burst);
    world.round();
    assert!(world.broker.counters().published < u64::from(BURST) / 2);

    world.send(client, method!(Basic, basic::Consume { queue: "7".into() }));
    world.settle();
    let expected = Vec::from_iter((0..BURST).map(u32::to_be_bytes));
    assert_eq!(world.bodies(client), expected);
}

#[test]
fn rest_of_a_burst_waits_while_the_log_lags() {
    let (mut world, client, burst) = wide_fanout();
    world.send_bytes(client, burst);
    world.run_without_disk();
    assert!(!world.broker.has_credit());
    assert!(world.broker.counters().published < BURST.into());

    world.settle();
    assert_eq!(world.depth("7"), BURST);
}

#[test]
fn unfinished_messages_stop_growing_under_an_alarm() {
    const BODY_BYTES: usize = 1 << 20;
    let mut world = World::new(0);
    let client = world.connect();
    let channels = 2..=13;
    for channel in channels.clone() {
        let header = AMQPContentHeader {
            class_id: 60,
            body_size: BODY_BYTES as u64,
            properties: BasicProperties::default(),
        };
        let frames = [
            AMQPFrame::Method(channel, method!(Channel, channel::Open {})),
            AMQPFrame::Method(channel, method!(Basic, basic::Publish {})),
            AMQPFrame::Header(channel, header),
        ];
        world.send_bytes(client, encode(frames));
    }
    world.settle();
    world.disk.fill(DISK_FREE_BYTES_MIN / 2);
    world.wait(Duration::from_secs(2));
    world.receive(client);

    for channel in channels {
        let parts = [0; BODY_BYTES - 1].chunks(FRAME_BYTES - 8);
        world.send_bytes(
            client,
            encode(parts.map(|part| AMQPFrame::Body(channel, part.to_vec()))),
        );
    }
    world.settle();
    let answers = world.methods(client);
    assert_eq!(answers.len(), 4, "8 MiB may stay: {answers:?}");
    assert!(answers.iter().all(|answer| is_close(answer, 406)));
}

#[test]
fn consumers_that_outlast_many_others_still_take_turns() {
    const CONSUMERS: u32 = 40_000;
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.send_bytes(client, persistent("q", b"fills the shared prefetch"));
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

    let tag = |number: u32| number.to_string().into();
    let consume = |number| {
        method!(
            Basic,
            basic::Consume {
                queue: "q".into(),
                consumer_tag: tag(number),
                nowait: true
            }
        )
    };
    let cancel = |number| {
        method!(
            Basic,
            basic::Cancel {
                consumer_tag: tag(number),
                nowait: true
            }
        )
    };
    let doomed = (0..CONSUMERS)
        .rev()
        .filter(|number| ![5, 600].contains(number));
    let requests = (0..CONSUMERS).map(consume).chain(doomed.map(cancel));
    world.send_bytes(client, encode(requests.map(|it| AMQPFrame::Method(1, it))));
    world.call(
        client,
        method!(
            Basic,
            basic::Qos {
                prefetch_count: 0,
                global: true
            }
        ),
    );

    world.send_bytes(client, persistent("q", b"").repeat(4));
    world.settle();
    let deliver = |(delivery_tag, number)| {
        method!(
            Basic,
            basic::Deliver {
                delivery_tag: delivery_tag,
                consumer_tag: tag(number),
                routing_key: "q".into()
            }
        )
    };
    let orders = [[5, 600, 5, 600], [600, 5, 600, 5]];
    let orders = orders.map(|order| Vec::from_iter((2..).zip(order).map(deliver)));
    assert!(orders.contains(&world.methods(client)));
}

#[test]
fn open_transactions_cannot_raise_the_memory_alarm_that_would_hold_their_commits() {
    let mut world = World::new(0);
    let clients = [(); 3].map(|()| world.connect());
    let share = persistent("q", &[0; 1 << 20]).repeat((MEMORY_BYTES_MAX >> 20) as usize / 3);
    let fill = |world: &mut World, client| {
        world.call(client, method!(Tx, tx::Select {}));
        world.send_bytes(client, share.clone());
        world.settle();
        world.methods(client).iter().any(|it| is_close(it, 406))
    };
    assert_eq!(clients.map(|it| fill(&mut world, it)), [false, false, true]);

    // The room comes back however a transaction ends.
    world.call(clients[0], method!(Tx, tx::Commit {}));
    world.call(clients[1], method!(Tx, tx::Rollback {}));
    assert!(!fill(&mut world, clients[0]) && !fill(&mut world, clients[1]));
}

/// The most messages that one round adds to the subscribers, while a burst is passed on to them.
fn copies_per_round_max(world: &mut World) -> u64 {
    let total = |world: &World| -> u64 {
        let store = world.broker.store();
        store.queues().map(|(id, _)| store.depth(id).ready).sum()
    };
    let mut most = 0;
    while total(world) < u64::from(SUBSCRIBERS * BURST) {
        let before = total(world);
        world.round();
        most = most.max(total(world) - before);
        while world.disk.step() {}
    }
    most
}

#[test]
fn dead_letters_for_many_queues_are_moved_in_short_steps() {
    let (mut world, client, _) = wide_fanout_in(World::with_segments(0, 4 << 20));
    let arguments = [
        ("x-message-ttl", 1000_i32.into()),
        ("x-dead-letter-exchange", text("amq.fanout")),
    ];
    world.call(client, declare("source", &arguments));
    world.send_bytes(client, persistent("source", b"").repeat(BURST as usize));
    world.settle();
    world.skip(Duration::from_secs(2));
    let most = copies_per_round_max(&mut world);
    assert!(most <= 1 << 16, "{most} copies");
}

#[test]
fn scheduled_messages_for_many_queues_are_released_in_short_steps() {
    let (mut world, client, _) = wide_fanout_in(World::with_segments(0, 4 << 20));
    let (mut arguments, mut headers) = (FieldTable::default(), FieldTable::default());
    arguments.insert("x-delayed-type".into(), text("fanout"));
    headers.insert("x-delay".into(), 1000_i32.into());
    world.call(
        client,
        method!(
            Exchange,
            exchange::Declare {
                exchange: "later".into(),
                kind: "x-delayed-message".into(),
                arguments: arguments
            }
        ),
    );
    world.call(
        client,
        method!(
            Exchange,
            exchange::Bind {
                source: "later".into(),
                destination: "amq.fanout".into()
            }
        ),
    );
    let method = method!(
        Basic,
        basic::Publish {
            exchange: "later".into()
        }
    );
    let message = publish(
        method,
        BasicProperties::default().with_headers(headers),
        b"",
    );
    world.send_bytes(client, message.repeat(BURST as usize));
    world.settle();
    world.skip(Duration::from_secs(2));
    let most = copies_per_round_max(&mut world);
    assert!(most <= 1 << 16, "{most} copies");
}

#[test]
fn move_to_many_queues_goes_in_short_steps() {
    let (mut world, client, _) = wide_fanout_in(World::with_segments(0, 4 << 20));
    world.call(client, declare("source", &[]));
    world.send_bytes(client, persistent("source", b"").repeat(BURST as usize));
    world.settle();
    let job = QueueJob {
        vhost: "/".to_owned(),
        queue: "source".to_owned(),
        selection: Selection::default(),
        action: Action::Move(MoveTarget::Exchange {
            name: "amq.fanout".to_owned(),
            routing_key: None,
        }),
    };
    world.broker.start_job(None, job).unwrap();
    let most = copies_per_round_max(&mut world);
    assert!(most <= 1 << 16, "{most} copies");
}

#[test]
fn spare_credit_counts_every_copy_of_a_small_message() {
    let (mut world, client, burst) = wide_fanout();
    world.disk.set_stalled(Worker::Checkpoints, true);
    for message in burst.chunks(burst.len() / BURST as usize) {
        world.send_bytes(client, message.to_vec());
        world.settle();
    }
    assert!(!world.broker.has_spare_credit());
}
