//! What the broker promises, it promises only once the disk has it.

use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use warren_storage::disk::Faults;

use crate::world::{World, declare, encode, is_close, method, persistent, text};

#[test]
fn replies_about_durable_things_wait_for_the_sync() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, method!(Tx, tx::Select {}));
    for (publishes, request) in [
        (
            false,
            method!(
                Exchange,
                exchange::Declare {
                    exchange: "e".into(),
                    kind: "topic".into(),
                    durable: true
                }
            ),
        ),
        (false, declare("q", &[])),
        (
            false,
            method!(
                Queue,
                queue::Bind {
                    queue: "q".into(),
                    exchange: "e".into()
                }
            ),
        ),
        (true, method!(Tx, tx::Commit {})),
        (false, method!(Queue, queue::Purge { queue: "q".into() })),
        (
            false,
            method!(
                Queue,
                queue::Unbind {
                    queue: "q".into(),
                    exchange: "e".into()
                }
            ),
        ),
        (false, method!(Queue, queue::Delete { queue: "q".into() })),
        (
            false,
            method!(
                Exchange,
                exchange::Delete {
                    exchange: "e".into()
                }
            ),
        ),
    ] {
        if publishes {
            world.send_bytes(client, persistent("q", b"body"));
        }
        world.send(client, request.clone());
        world.run_without_disk();
        assert_eq!(world.methods(client), [], "{request:?} was answered early");
        world.settle();
        assert_eq!(world.methods(client).len(), 1, "{request:?}");
    }
}

#[test]
fn redeclaring_what_another_has_just_declared_waits_for_the_sync_too() {
    let mut world = World::new(0);
    let clients = [world.connect(), world.connect()];
    for client in clients {
        world.send(client, declare("q", &[]));
    }
    world.run_without_disk();
    assert_eq!(world.methods(clients[1]), []);
    world.settle();
    assert_eq!(
        world.methods(clients[1]),
        [method!(Queue, queue::DeclareOk { queue: "q".into() })]
    );
}

#[test]
fn delivery_comes_before_the_sync_and_the_confirm_after() {
    let mut world = World::new(0);
    let (publisher, consumer) = (world.connect(), world.connect());
    world.call(publisher, declare("q", &[]));
    world.call(publisher, method!(Confirm, confirm::Select {}));
    world.call(
        consumer,
        method!(Basic, basic::Consume { queue: "q".into() }),
    );

    world.send_bytes(publisher, persistent("q", b"body"));
    world.run_without_disk();
    assert_eq!(world.bodies(consumer), [b"body"]);
    assert_eq!(world.methods(publisher), []);
    world.settle();
    assert_eq!(
        world.methods(publisher),
        [method!(Basic, basic::Ack { delivery_tag: 1 })]
    );
}

#[test]
fn answered_close_means_that_acks_survive_a_power_cut() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.send_bytes(client, persistent("q", b"body"));
    world.call(client, method!(Basic, basic::Get { queue: "q".into() }));
    world.send(client, method!(Basic, basic::Ack { delivery_tag: 1 }));
    world.send_bytes(
        client,
        encode([AMQPFrame::Method(
            0,
            method!(Connection, connection::Close {}),
        )]),
    );
    world.run_without_disk();
    world.skip(Duration::from_millis(10));
    world.run_without_disk();
    assert_eq!(world.methods(client), []);

    world.settle();
    assert_eq!(
        world.methods(client),
        [method!(Connection, connection::CloseOk {})]
    );
    assert_eq!(world.crash().depth("q"), 0);
}

#[test]
fn close_is_answered_at_once_except_to_the_client_that_needs_a_pause() {
    for (product, is_prompt) in [("any", true), ("aiormq", false)] {
        let mut world = World::new(0);
        let client = world.start_connecting_as(product);
        world.settle();
        world.methods(client);
        let close = method!(Connection, connection::Close {});
        world.send_bytes(client, encode([AMQPFrame::Method(0, close)]));
        world.run_without_disk();
        let mut answers = world.methods(client);
        assert_eq!(answers.len(), usize::from(is_prompt), "{product}");
        world.wait(Duration::from_millis(10));
        answers.extend(world.methods(client));
        assert_eq!(answers, [method!(Connection, connection::CloseOk {})]);
    }
}

#[test]
fn failed_write_nacks_what_is_unconfirmed_and_promises_nothing() {
    let mut world = World::new(0);
    let (publisher, declarer) = (world.connect(), world.connect());
    world.call(publisher, declare("q", &[]));
    world.call(publisher, method!(Confirm, confirm::Select {}));

    world.disk.set_faults(Faults {
        log_write: 1.0,
        ..Faults::default()
    });
    world.send_bytes(publisher, persistent("q", b"body").repeat(2));
    world.send(declarer, declare("other", &[]));
    world.settle();

    let to_publisher = world.methods(publisher);
    assert_eq!(
        to_publisher[0],
        method!(
            Basic,
            basic::Nack {
                delivery_tag: 2,
                multiple: true
            }
        )
    );
    assert!(matches!(&to_publisher[1..], [close] if is_close(close, 541)));
    assert!(matches!(&world.methods(declarer)[..], [close] if is_close(close, 541)));
}

#[test]
fn transaction_and_its_dead_letter_are_whole_or_absent_wherever_the_power_is_cut() {
    let mut outcomes = Vec::new();
    for seed in 0..40 {
        let mut world = World::new(seed);
        let client = world.connect();
        let to_dead = [
            // A lazy queue has to read the body back before it can be moved.
            ("x-queue-mode", text(["default", "lazy"][seed as usize % 2])),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text("dead")),
        ];
        for (name, arguments) in [
            ("source", &to_dead[..]),
            ("dead", &[]),
            ("left", &[]),
            ("right", &[]),
        ] {
            world.call(client, declare(name, arguments));
        }
        world.send_bytes(client, persistent("source", b"body"));
        world.call(
            client,
            method!(
                Basic,
                basic::Get {
                    queue: "source".into()
                }
            ),
        );
        world.call(client, method!(Tx, tx::Select {}));
        for name in ["left", "right"] {
            world.send_bytes(client, persistent(name, &[7; 200_000]));
        }
        world.send(client, method!(Basic, basic::Reject { delivery_tag: 1 }));
        world.send(client, method!(Tx, tx::Commit {}));
        world.run_without_disk();
        for _ in 0..seed / 2 {
            world.disk.step();
            world.run_without_disk();
        }

        let was_promised = !world.methods(client).is_empty();
        let mut world = world.crash();
        let depths = ["source", "dead", "left", "right"].map(|name| world.depth(name));
        assert!(
            depths == [0, 1, 1, 1] || (depths == [1, 0, 0, 0] && !was_promised),
            "seed {seed}: {depths:?}"
        );
        outcomes.push(depths[0]);
    }
    assert!(
        outcomes.contains(&0) && outcomes.contains(&1),
        "the cuts missed the commit"
    );
}

#[test]
fn transaction_that_a_full_queue_would_refuse_stores_nothing() {
    let mut world = World::new(0);
    let client = world.connect();
    let limits = [
        ("x-max-length", 1_i32.into()),
        ("x-overflow", text("reject-publish")),
    ];
    world.call(client, declare("small", &limits));
    world.call(client, declare("large", &[]));
    world.call(client, method!(Tx, tx::Select {}));
    for name in ["large", "small", "small"] {
        world.send_bytes(client, persistent(name, b"body"));
    }
    assert!(is_close(
        &world.call(client, method!(Tx, tx::Commit {})),
        406
    ));
    assert_eq!([world.depth("small"), world.depth("large")], [0, 0]);
}

#[test]
fn transaction_that_the_disk_cannot_hold_stores_nothing() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.call(client, method!(Tx, tx::Select {}));
    world.disk.fill(6 << 20);
    world.wait(Duration::from_secs(2));
    world.send_bytes(client, persistent("q", &[7; 1 << 20]).repeat(8));
    assert!(is_close(
        &world.call(client, method!(Tx, tx::Commit {})),
        406
    ));
    assert_eq!(world.depth("q"), 0);
}

#[test]
fn fetches_from_a_cold_queue_wait_for_the_disk_and_keep_their_order() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.send_bytes(
        client,
        (0..3).flat_map(|body| persistent("q", &[body])).collect(),
    );
    world.settle();

    let mut world = world.crash();
    let client = world.connect();
    let get = AMQPFrame::Method(
        1,
        method!(
            Basic,
            basic::Get {
                queue: "q".into(),
                no_ack: true
            }
        ),
    );
    world.send_bytes(client, encode(vec![get; 4]));
    world.settle();
    let bodies: Vec<_> = world
        .receive(client)
        .into_iter()
        .map(|received| received.body)
        .collect();
    assert_eq!(bodies, [vec![0], vec![1], vec![2], vec![]]);
}

#[test]
fn at_least_once_dead_letter_is_kept_until_its_target_exists() {
    let mut world = World::new(0);
    let client = world.connect();
    let arguments = [
        ("x-queue-type", text("quorum")),
        ("x-message-ttl", 10_i32.into()),
        ("x-overflow", text("reject-publish")),
        ("x-dead-letter-strategy", text("at-least-once")),
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text("late")),
    ];
    world.call(client, declare("q", &arguments));
    world.send_bytes(client, persistent("q", b"body").repeat(3));
    world.settle();
    world.wait(Duration::from_secs(5));

    world.call(client, declare("late", &[]));
    world.wait(Duration::from_secs(1));
    assert_eq!([world.depth("q"), world.depth("late")], [0, 3]);
}

#[test]
fn committed_reject_stays_gone_when_the_dead_letter_exchange_is_missing() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(
        client,
        declare("q", &[("x-dead-letter-exchange", text("missing"))]),
    );
    world.send_bytes(client, persistent("q", b"body"));
    world.call(client, method!(Basic, basic::Get { queue: "q".into() }));
    world.call(client, method!(Tx, tx::Select {}));
    world.send(client, method!(Basic, basic::Reject { delivery_tag: 1 }));
    let answer = world.call(client, method!(Tx, tx::Commit {}));
    assert_eq!(answer, method!(Tx, tx::CommitOk {}));
    assert_eq!(world.crash().depth("q"), 0);
}

#[test]
fn close_ok_waits_for_an_ack_that_is_carried_out_in_steps() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.send_bytes(client, persistent("q", b"").repeat(90_000));
    world.call(client, method!(Basic, basic::Consume { queue: "q".into() }));

    let ack = method!(Basic, basic::Ack { multiple: true });
    let close = method!(Connection, connection::Close {});
    world.send_bytes(
        client,
        encode([AMQPFrame::Method(1, ack), AMQPFrame::Method(0, close)]),
    );
    while world.methods(client).is_empty() {
        world.round();
        while world.disk.step() {}
        world.skip(Duration::from_millis(2));
    }
    assert_eq!(world.crash().depth("q"), 0);
}

#[test]
fn connection_and_channel_open_without_the_disk_or_the_clock() {
    let mut world = World::new(0);
    let busy = world.connect();
    world.send(busy, declare("q", &[]));
    world.run_without_disk();

    let client = world.start_connecting();
    world.run_without_disk();
    let opened = world.methods(client).pop();
    assert_eq!(opened, Some(method!(Channel, channel::OpenOk {})));
}
