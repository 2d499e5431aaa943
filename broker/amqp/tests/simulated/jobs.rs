//! Browsing, moving and deleting selections, and policies that reach many queues.

use std::time::Duration;

use amq_protocol::protocol::BasicProperties;
use amq_protocol::types::FieldTable;
use warren_core::{
    Action, BrokerError, Command, Filter, JobId, JobState, JobStatus, MoveTarget, Policy,
    PolicyKind, QueueDefinition, QueueJob, Selection,
};
use warren_routing::{Table, Value};

use crate::world::{World, declare, method, persistent, publish, text};

const BACKLOG: u64 = 10_000;
const BROWSE: Action = Action::Browse {
    body_bytes_max: 100,
};

/// The queue `q`, in which message `n` has the body `n`, the key `key-(n % 3)` and the header
/// `digit` set to `n % 10`. The second half is a second younger. Every `transient_every`th is transient.
fn with_backlog(seed: u64, transient_every: u64) -> World {
    let mut world = World::new(seed);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.call(client, declare("target", &[]));
    world.call(
        client,
        method!(
            Queue,
            queue::Bind {
                queue: "q".into(),
                exchange: "amq.fanout".into()
            }
        ),
    );
    let message = |number: u64| {
        let mut headers = FieldTable::default();
        headers.insert("digit".into(), (number as i32 % 10).into());
        let mode = if (number + 1).is_multiple_of(transient_every) {
            1
        } else {
            2
        };
        publish(
            method!(
                Basic,
                basic::Publish {
                    exchange: "amq.fanout".into(),
                    routing_key: format!("key-{}", number % 3).into()
                }
            ),
            BasicProperties::default()
                .with_headers(headers)
                .with_delivery_mode(mode),
            number.to_string().as_bytes(),
        )
    };
    for half in [0..BACKLOG / 2, BACKLOG / 2..BACKLOG] {
        world.send_bytes(client, half.flat_map(message).collect());
        world.settle();
        world.wait(Duration::from_secs(1));
    }
    world
}

fn start(
    world: &mut World,
    queue: &str,
    selection: Selection,
    action: Action,
) -> Result<JobId, BrokerError> {
    let (vhost, queue) = ("/".to_owned(), queue.to_owned());
    world.broker.start_job(
        Some("guest"),
        QueueJob {
            vhost,
            queue,
            selection,
            action,
        },
    )
}

fn run(world: &mut World, queue: &str, selection: Selection, action: Action) -> JobStatus {
    let id = start(world, queue, selection, action).unwrap();
    world.settle();
    let status = world.broker.take_job(id).expect("the job has ended");
    assert_eq!(status.state, JobState::Done);
    status
}

fn browse(world: &mut World, queue: &str, selection: Selection) -> Vec<u64> {
    let messages = run(world, queue, selection, BROWSE).messages;
    let bodies = messages
        .iter()
        .map(|message| str::from_utf8(&message.body).unwrap());
    bodies.map(|body| body.parse().unwrap()).collect()
}

fn matching(filter: Filter) -> Selection {
    Selection {
        filter,
        ..Selection::default()
    }
}

fn with_key(key: &str) -> Filter {
    Filter {
        routing_key: Some(key.to_owned()),
        ..Filter::default()
    }
}

fn numbers(is_wanted: impl Fn(&u64) -> bool) -> Vec<u64> {
    (0..BACKLOG).filter(is_wanted).collect()
}

fn to_target() -> Action {
    Action::Move(MoveTarget::Queue("target".to_owned()))
}

#[test]
fn any_page_can_be_browsed_and_the_queue_stays_as_it_was() {
    for transient_every in [1, 7, u64::MAX] {
        let mut world = with_backlog(0, transient_every);
        for offset in [9_990, 0, 4_321, 20_000] {
            let page = Selection {
                offset,
                count_max: Some(20),
                ..Selection::default()
            };
            let expected = numbers(|number| (offset..offset + 20).contains(number));
            assert_eq!(browse(&mut world, "q", page), expected);
        }
        let client = world.connect();
        world.send(client, method!(Basic, basic::Consume { queue: "q".into() }));
        world.settle();
        let expected = (0..BACKLOG).map(|number| number.to_string().into_bytes());
        assert!(world.bodies(client).into_iter().eq(expected));
    }
}

#[test]
fn filters_combine_and_the_offset_counts_matches() {
    let mut world = with_backlog(0, 7);
    let filter = Filter {
        headers: vec![("digit".to_owned(), Some("4".to_owned()))],
        since_ms: Some(1000),
        body_text: Some("77".to_owned()),
        ..with_key("key-1")
    };
    let expected =
        numbers(|&n| n % 3 == 1 && n % 10 == 4 && n >= BACKLOG / 2 && n.to_string().contains("77"));
    assert_eq!(
        browse(
            &mut world,
            "q",
            Selection {
                offset: 1,
                ..matching(filter)
            }
        ),
        expected[1..]
    );
}

#[test]
fn delete_takes_only_ready_messages_of_its_selection_and_is_durable_when_done() {
    let mut world = with_backlog(0, u64::MAX);
    assert_eq!(world.broker.oldest_enqueued_ms("/", "q"), Ok(Some(0)));
    let all = run(&mut world, "q", Selection::default(), BROWSE).messages;
    let client = world.connect();
    world.call(client, method!(Basic, basic::Get { queue: "q".into() }));

    let ids = Some([9_000, 0, 7_000, 9_000].map(|at| all[at].head.id).into());
    let listed = Selection {
        ids,
        ..Selection::default()
    };
    assert_eq!(run(&mut world, "q", listed, Action::Delete).completed, 2);
    let older = Filter {
        until_ms: Some(1000),
        ..Filter::default()
    };
    let id = start(&mut world, "q", matching(older), Action::Delete).unwrap();
    while world.broker.job(id).unwrap().state == JobState::Running {
        world.disk.step();
        world.round();
    }
    assert_eq!(world.broker.oldest_enqueued_ms("/", "q"), Ok(Some(1000)));

    let expected = numbers(|&n| n == 0 || (n >= BACKLOG / 2 && n != 7_000 && n != 9_000));
    assert_eq!(
        browse(&mut world.crash(), "q", Selection::default()),
        expected
    );
}

#[test]
fn moved_message_is_in_exactly_one_queue_wherever_the_power_is_cut() {
    let mut moved_counts = Vec::new();
    for seed in 0..5 {
        let mut world = with_backlog(seed, u64::MAX);
        let id = start(&mut world, "q", matching(with_key("key-0")), to_target()).unwrap();
        let cut_at = seed * BACKLOG / 4;
        while world
            .broker
            .job(id)
            .is_some_and(|job| job.state == JobState::Running && job.progress <= cut_at)
        {
            world.round();
            world.disk.step();
        }
        let mut world = world.crash();
        let moved = browse(&mut world, "target", Selection::default());
        assert_eq!(moved, numbers(|n| n % 3 == 0)[..moved.len()]);
        let left = numbers(|n| moved.binary_search(n).is_err());
        assert!(
            browse(&mut world, "q", Selection::default()) == left,
            "seed {seed}"
        );
        moved_counts.push(moved.len());
    }
    assert!(
        moved_counts[2] > 0 && moved_counts[2] < 3334,
        "{moved_counts:?}"
    );
    assert_eq!(moved_counts[4], 3334);
}

#[test]
fn unroutable_and_refused_messages_stay_where_they_are() {
    let mut world = with_backlog(0, 7);
    let client = world.connect();
    let limit = [
        ("x-max-length", 5_i32.into()),
        ("x-overflow", text("reject-publish")),
    ];
    world.call(client, declare("small", &limit));
    world.call(
        client,
        method!(
            Queue,
            queue::Bind {
                queue: "small".into(),
                exchange: "amq.direct".into(),
                routing_key: "key-2".into()
            }
        ),
    );
    let by_exchange = |name: &str, key: Option<&str>| {
        let (name, routing_key) = (name.to_owned(), key.map(str::to_owned));
        Action::Move(MoveTarget::Exchange { name, routing_key })
    };

    let status = run(
        &mut world,
        "q",
        Selection::default(),
        by_exchange("amq.direct", None),
    );
    assert_eq!((status.completed, status.kept), (5, BACKLOG - 5));
    assert_eq!(
        browse(&mut world, "small", Selection::default()),
        [2, 5, 8, 11, 14]
    );
    run(
        &mut world,
        "small",
        Selection::default(),
        by_exchange("", Some("target")),
    );
    assert_eq!(
        browse(&mut world, "target", matching(with_key("target"))),
        [2, 5, 8, 11, 14]
    );
    assert_eq!(u64::from(world.depth("q")), BACKLOG - 5);
}

#[test]
fn job_ends_when_it_is_cancelled_or_its_queue_is_deleted() {
    let mut world = with_backlog(0, u64::MAX);
    let id = start(&mut world, "q", Selection::default(), to_target()).unwrap();
    while world.broker.job(id).unwrap().completed == 0 {
        world.round();
        world.disk.step();
    }
    world.broker.cancel_job(id);
    world.settle();
    let status = world.broker.take_job(id).unwrap();
    assert_eq!(status.state, JobState::Cancelled);
    assert_eq!(u64::from(world.depth("q")), BACKLOG - status.completed);
    assert_eq!(u64::from(world.depth("target")), status.completed);

    let id = start(&mut world, "q", Selection::default(), to_target()).unwrap();
    let (vhost, name) = ("/".to_owned(), "q".to_owned());
    world
        .broker
        .apply(&Command::DeleteQueue { vhost, name })
        .unwrap();
    world.settle();
    assert!(matches!(
        world.broker.job(id).unwrap().state,
        JobState::Failed(_)
    ));
}

#[test]
fn policy_reaches_many_queues_in_steps() {
    let mut world = World::new(0);
    let names = Vec::from_iter((0..3000).map(|number| format!("q{number}")));
    for name in names.clone() {
        let queue = QueueDefinition {
            vhost: "/".to_owned(),
            name,
            durable: false,
            exclusive: false,
            auto_delete: false,
            arguments: Table::new(),
        };
        world.broker.apply(&Command::DeclareQueue(queue)).unwrap();
    }
    let definition = Table::from_iter([("max-length", 1)]);
    let fields = Table::from_iter([
        ("pattern", Value::from("^q")),
        ("definition", definition.into()),
    ]);
    let policy = Policy::from_fields(PolicyKind::Regular, "/", "cap", &fields).unwrap();
    world.broker.apply(&Command::PutPolicy(policy)).unwrap();
    let reached = |world: &World| {
        let applied = names
            .iter()
            .map(|name| world.broker.queue_policies("/", name).unwrap());
        applied.filter(|applied| applied.policy.is_some()).count()
    };
    assert!(reached(&world) < 1000 && !world.broker.policies_are_applied());
    world.settle();
    assert!(reached(&world) == names.len() && world.broker.policies_are_applied());
}

#[test]
fn walk_that_reaches_its_end_says_so_even_if_messages_have_gone() {
    let mut world = with_backlog(0, u64::MAX);
    let ids = Some(vec!["1-99999999".parse().unwrap()]);
    let selection = Selection {
        ids,
        ..Selection::default()
    };
    let id = start(&mut world, "q", selection, BROWSE).unwrap();
    world.settle();
    let status = world.broker.take_job(id).unwrap();
    assert_eq!((status.completed, status.progress, status.total), (0, 1, 1));
}

#[test]
fn moved_dead_letter_can_go_the_same_way_again() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("dead", &[]));
    for (name, next) in [("q", "second"), ("second", "dead")] {
        let arguments = [
            ("x-message-ttl", 0_i32.into()),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(next)),
        ];
        world.call(client, declare(name, &arguments));
    }
    world.send_bytes(client, persistent("q", b"7"));
    world.settle();

    let by_exchange = MoveTarget::Exchange {
        name: String::new(),
        routing_key: Some("q".to_owned()),
    };
    for target in [MoveTarget::Queue("q".to_owned()), by_exchange] {
        let status = run(
            &mut world,
            "dead",
            Selection::default(),
            Action::Move(target),
        );
        assert_eq!(status.completed, 1);
        assert_eq!(browse(&mut world, "dead", Selection::default()), [7]);
    }
}
