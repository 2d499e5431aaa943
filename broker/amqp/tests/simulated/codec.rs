//! What `amq-protocol` writes, the broker's own codec reads, and the other way round.

use amq_protocol::protocol::BasicProperties;
use amq_protocol::types::{AMQPValue, FieldTable};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{FRAME_BYTES, Received, World, declare, method, persistent, publish, text};

/// Sets the properties whose bits are in `present`.
fn properties(present: u16, word: &str) -> BasicProperties {
    let mut headers = FieldTable::default();
    headers.insert("text".into(), text(word));
    headers.insert(
        "list".into(),
        AMQPValue::FieldArray(vec![AMQPValue::Void, AMQPValue::ShortInt(-2)].into()),
    );
    let setters: [&dyn Fn(BasicProperties) -> BasicProperties; 14] = [
        &|all| all.with_content_type(word.into()),
        &|all| all.with_content_encoding(word.into()),
        &|all| all.with_headers(headers.clone()),
        &|all| all.with_delivery_mode(2),
        &|all| all.with_priority(7),
        &|all| all.with_correlation_id(word.into()),
        &|all| all.with_reply_to(word.into()),
        &|all| all.with_expiration("60000".into()),
        &|all| all.with_message_id(word.into()),
        &|all| all.with_timestamp(1 << 40),
        &|all| all.with_type(word.into()),
        &|all| all.with_user_id("guest".into()),
        &|all| all.with_app_id(word.into()),
        &|all| all.with_cluster_id(word.into()),
    ];
    let chosen = setters
        .iter()
        .enumerate()
        .filter(|(bit, _)| present >> bit & 1 == 1);
    chosen.fold(BasicProperties::default(), |all, (_, set)| set(all))
}

fn body_bytes() -> impl Strategy<Value = usize> {
    prop_oneof![
        0..3_usize,
        0..300_usize,
        FRAME_BYTES - 10..FRAME_BYTES,
        0..5 * FRAME_BYTES
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn messages_come_back_unchanged_wherever_the_input_is_cut(
        messages in prop::collection::vec((any::<u16>(), "[a-z]{0,255}", body_bytes()), 1..5),
        read_sizes in prop::collection::vec(prop_oneof![1..9_usize, 1..3 * FRAME_BYTES], 1..6),
    ) {
        let mut world = World::new(0);
        let client = world.connect();
        world.call(client, declare("q", &[]));
        world.call(client, method!(Basic, basic::Consume { queue: "q".into(), consumer_tag: "c".into() }));

        let (mut input, mut expected) = (Vec::new(), Vec::new());
        for (tag, (present, word, body_bytes)) in (1..).zip(messages) {
            let properties = properties(present, &word);
            let body: Vec<u8> = (0..body_bytes).map(|at| (at % 251) as u8).collect();
            let method = method!(Basic, basic::Publish { routing_key: "q".into() });
            input.extend(publish(method, properties.clone(), &body));
            let method = method!(Basic, basic::Deliver {
                consumer_tag: "c".into(),
                delivery_tag: tag,
                routing_key: "q".into(),
            });
            expected.push(Received { method, properties, body });
        }
        let mut rest = &input[..];
        for &size in read_sizes.iter().cycle() {
            let (read, after) = rest.split_at(size.min(rest.len()));
            world.send_bytes(client, read.to_vec());
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        world.settle();
        prop_assert_eq!(world.receive(client), expected);
    }
}

#[test]
fn returns_confirms_and_fetches_are_written_as_the_library_reads_them() {
    let mut world = World::new(0);
    let client = world.connect();
    let limits = [
        ("x-max-length", AMQPValue::LongInt(2)),
        ("x-overflow", text("reject-publish")),
    ];
    world.call(client, declare("q", &limits));
    world.call(client, method!(Confirm, confirm::Select {}));

    let lost = method!(
        Basic,
        basic::Publish {
            exchange: "amq.direct".into(),
            routing_key: "k".into(),
            mandatory: true
        }
    );
    world.send_bytes(client, publish(lost, BasicProperties::default(), b"lost"));
    world.send_bytes(
        client,
        [b"1", b"2", b"3"]
            .map(|body| persistent("q", body))
            .concat(),
    );
    world.settle();
    world.send(client, method!(Basic, basic::Get { queue: "q".into() }));
    world.settle();

    let expected = [
        method!(
            Basic,
            basic::Return {
                reply_code: 312,
                reply_text: "NO_ROUTE".into(),
                exchange: "amq.direct".into(),
                routing_key: "k".into(),
            }
        ),
        method!(Basic, basic::Ack { delivery_tag: 1 }),
        method!(
            Basic,
            basic::Ack {
                delivery_tag: 3,
                multiple: true
            }
        ),
        method!(Basic, basic::Nack { delivery_tag: 4 }),
        method!(
            Basic,
            basic::GetOk {
                delivery_tag: 1,
                routing_key: "q".into(),
                message_count: 1
            }
        ),
    ];
    assert_eq!(world.methods(client), expected);
}

#[test]
fn acks_nacks_and_rejects_are_read_as_the_library_writes_them() {
    let mut world = World::new(0);
    let client = world.connect();
    world.call(client, declare("q", &[]));
    world.send_bytes(
        client,
        (1..=9).flat_map(|body| persistent("q", &[body])).collect(),
    );
    world.call(client, method!(Basic, basic::Consume { queue: "q".into() }));

    for settlement in [
        method!(
            Basic,
            basic::Reject {
                delivery_tag: 9,
                requeue: true
            }
        ),
        method!(Basic, basic::Reject { delivery_tag: 8 }),
        method!(Basic, basic::Ack { delivery_tag: 7 }),
        method!(
            Basic,
            basic::Ack {
                delivery_tag: 2,
                multiple: true
            }
        ),
        method!(
            Basic,
            basic::Nack {
                delivery_tag: 4,
                multiple: true,
                requeue: true
            }
        ),
        method!(Basic, basic::Nack { delivery_tag: 6 }),
    ] {
        world.send(client, settlement);
    }
    world.settle();
    assert_eq!(world.bodies(client), [[9], [3], [4]]);

    world.send(client, method!(Basic, basic::Recover { requeue: true }));
    world.settle();
    assert_eq!(world.bodies(client), [[3], [4], [5], [9]]);
}
