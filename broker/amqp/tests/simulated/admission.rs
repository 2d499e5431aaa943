//! Publishers wait for the store, and consumers never do.

use std::time::Duration;

use warren_storage::disk::Worker;

use crate::world::{Client, DISK_FREE_BYTES_MIN, World, declare, method, persistent};

const MEASUREMENT: Duration = Duration::from_secs(2);

/// A client under a disk alarm, with the first of three messages delivered at a prefetch of 1.
fn consumer_under_alarm() -> (World, Client) {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("in", &[]));
    world.call(client, declare("out", &[]));
    world.send_bytes(
        client,
        (1..=3).flat_map(|body| persistent("in", &[body])).collect(),
    );
    world.call(client, method!(Basic, basic::Qos { prefetch_count: 1 }));
    world.call(
        client,
        method!(Basic, basic::Consume { queue: "in".into() }),
    );
    world.disk.fill(DISK_FREE_BYTES_MIN / 2);
    world.wait(MEASUREMENT);
    assert!(world.broker.alarms().disk);
    (world, client)
}

#[test]
fn acks_overtake_held_publishes_which_then_arrive_in_order() {
    let (mut world, client) = consumer_under_alarm();
    world.send_bytes(client, persistent("out", &[1; 20_000]));
    world.settle();
    assert_eq!(
        world.methods(client),
        [method!(
            Connection,
            connection::Blocked {
                reason: "low on disk".into()
            }
        )]
    );

    for tag in 1..=2 {
        world.send(
            client,
            method!(
                Basic,
                basic::Ack {
                    delivery_tag: tag.into()
                }
            ),
        );
        world.send_bytes(client, persistent("out", &[tag + 1; 20_000]));
        world.settle();
        assert_eq!(world.bodies(client), [[tag + 1]]);
    }
    assert_eq!(world.depth("out"), 0);

    world.disk.unfill();
    world.wait(MEASUREMENT);
    assert_eq!(
        world.methods(client),
        [method!(Connection, connection::Unblocked {})]
    );
    world.send(
        client,
        method!(
            Basic,
            basic::Consume {
                queue: "out".into(),
                no_ack: true
            }
        ),
    );
    world.settle();
    assert_eq!(
        world.bodies(client),
        [[1; 20_000], [2; 20_000], [3; 20_000]]
    );
}

#[test]
fn ack_in_a_transaction_stays_behind_the_publish_before_it() {
    let (mut world, client) = consumer_under_alarm();
    world.call(client, method!(Tx, tx::Select {}));
    world.send_bytes(client, persistent("out", b"reply"));
    world.send(client, method!(Basic, basic::Ack { delivery_tag: 1 }));
    world.send(client, method!(Tx, tx::Commit {}));
    world.settle();
    assert!(world.bodies(client).is_empty());

    world.disk.unfill();
    world.wait(MEASUREMENT);
    assert_eq!(world.bodies(client), [[2]]);
    assert_eq!(world.depth("out"), 1);
}

#[test]
fn reading_stops_once_the_bound_is_held() {
    let (mut world, client) = consumer_under_alarm();
    for mebibytes in 1..=9 {
        world.send_bytes(client, persistent("out", &[0; 1 << 20]));
        world.settle();
        assert_eq!(world.has_unsent(client), mebibytes > 8);
    }
    world.disk.unfill();
    world.wait(MEASUREMENT);
    assert_eq!(world.depth("out"), 9);
}

#[test]
fn publisher_is_not_read_while_the_log_lags() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    for _ in 0..200 {
        world.send_bytes(client, persistent("q", &[0; 50_000]));
    }
    world.run_without_disk();
    assert!(world.has_unsent(client));
    world.settle();
    assert_eq!(world.depth("q"), 200);
}

#[test]
fn light_publisher_goes_on_for_a_while_when_checkpoints_lag() {
    let mut world = World::new(0);
    let (heavy, light) = (world.connect(), world.connect());
    world.call(heavy, declare("heavy", &[]));
    world.call(light, declare("light", &[]));
    world.disk.set_stalled(Worker::Checkpoints, true);
    for _ in 0..200 {
        world.send_bytes(heavy, persistent("heavy", &[0; 50_000]));
    }
    world.settle();
    assert!(world.has_unsent(heavy));

    let mut taken = 0;
    while !world.has_unsent(light) {
        world.send_bytes(light, persistent("light", &[0; 4000]));
        world.settle();
        taken += 1;
        assert!(taken < 100, "more than a segment has been taken");
    }
    assert!(taken > 20, "only {taken} were taken");

    world.disk.set_stalled(Worker::Checkpoints, false);
    world.settle();
    assert_eq!((world.depth("heavy"), world.depth("light")), (200, taken));
}

#[test]
fn light_publishers_that_all_burst_while_the_log_lags_add_little() {
    let mut world = World::new(0);
    let (heavy, lights) = (world.connect(), [(); 20].map(|()| world.connect()));
    world.call(heavy, declare("q", &[]));
    for light in lights {
        world.send_bytes(light, persistent("q", b""));
    }
    world.settle();
    while world.broker.has_credit() {
        world.send_bytes(heavy, persistent("q", &[0; 50_000]));
        world.run_without_disk();
    }

    let before = world.broker.counters().published;
    for light in lights {
        world.send_bytes(light, persistent("q", &[0; 10_000]).repeat(25));
    }
    world.run_without_disk();
    assert!(world.broker.counters().published - before <= 20);
    world.settle();
    assert_eq!(u64::from(world.depth("q")), before + 20 * 25);
}
