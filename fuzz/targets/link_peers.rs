//! All that the brokers at the two ends of a link can send it, in any order.

#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use warren_amqp::{MethodId, frame};
use warren_client::{Connection, Framer, Identity, split};
use warren_links::{AckMode, Relay, Rules, Trail};
use warren_routing::Table;

const FRAME_BYTES_MAX: usize = 4096;
const FRAMER: Framer = Framer {
    channel: 1,
    frame_bytes_max: FRAME_BYTES_MAX,
};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fn shake_hands(answers: &[u8]) {
    let socket = tokio::io::join(Cursor::new(answers.to_vec()), tokio::io::sink());
    let identity = Identity {
        product: "fuzz",
        name: "fuzz",
    };
    let _ = RUNTIME.block_on(async {
        let connection =
            Connection::open(Box::new(socket), &Default::default(), identity, 1).await?;
        connection.server.rabbitmq_version();
        connection.close().await
    });
}

fn rules(choice: u8) -> Rules {
    let modes = [
        AckMode::OnConfirm,
        AckMode::OnConfirm,
        AckMode::OnPublish,
        AckMode::NoAck,
    ];
    let trails = [Trail::Shovel, Trail::Exchange, Trail::Queue];
    let mut rules = Rules {
        ack_mode: modes[usize::from(choice & 3)],
        needs_route: true,
        message_bytes_max: 1000,
        ..Rules::default()
    };
    let place = Table::from_iter([("uri", "u")]);
    rules.stamp.trail = trails
        .get(usize::from(choice >> 2 & 3))
        .map(|trail| trail(place));
    rules.stamp.adds_timestamp = choice & 16 != 0;
    rules.stamp.edit.drops_user_id = choice & 32 != 0;
    rules
}

/// Writes a method, and then a message whose key and body are one byte.
fn message(id: MethodId, before_address: &[u8], mark: u8, properties: &[u8], out: &mut Vec<u8>) {
    FRAMER.write(
        out,
        frame::METHOD,
        [&id.to_bytes(), before_address, &[0, 1, mark]],
    );
    FRAMER.write_header(out, 1, properties);
    FRAMER.write_body(out, &[mark]);
}

/// Counts the frames of one method, and checks that the output is whole frames.
fn count(mut output: &[u8], id: MethodId) -> u64 {
    let mut count = 0;
    while !output.is_empty() {
        let (frame, rest) = split(output, usize::MAX).unwrap().unwrap();
        (count, output) = (count + u64::from(frame.method_id() == id), rest);
    }
    count
}

fn relay(mut script: &[u8]) -> Option<()> {
    let choice = *script.split_off_first()?;
    let mut relay = Relay::new(rules(choice));
    relay.remaining = (choice & 64 != 0).then_some(5);
    let (mut from_source, mut from_destination) = (Vec::new(), Vec::new());
    let (mut tag, mut publishes, mut acks) = (0_u64, 0, 0);
    loop {
        let &[step, argument] = script.split_off(..2)?.first_chunk()?;
        let mut bytes = || script.split_off(..argument.into());
        match step % 10 {
            0 => from_source.extend(bytes()?),
            1 => from_destination.extend(bytes()?),
            kind @ (2 | 3) => {
                tag += 1;
                let properties = if kind == 2 { &[0, 0] } else { bytes()? };
                let start = [&[0], &tag.to_be_bytes()[..], &[0]].concat();
                message(
                    MethodId::DELIVER,
                    &start,
                    argument,
                    properties,
                    &mut from_source,
                );
            }
            4 => message(
                MethodId::RETURN,
                &[1, 56, 0],
                argument,
                &[0, 0],
                &mut from_destination,
            ),
            kind @ (5 | 6) => {
                let id = if kind == 5 {
                    MethodId::ACK
                } else {
                    MethodId::NACK
                };
                FRAMER.write_settlement(
                    &mut from_destination,
                    id,
                    (argument / 2).into(),
                    argument & 1,
                );
            }
            7 => relay.retry(),
            8 => relay.note_written(),
            _ => relay.shrink(),
        }
        match relay.take_answers(&from_destination, FRAME_BYTES_MAX) {
            Ok(used_bytes) => drop(from_destination.drain(..used_bytes)),
            Err(_) => {
                from_destination.clear();
                relay.lose_destination();
            }
        }
        let mut output = Vec::new();
        relay.write_acks(Some((FRAMER, &mut output)));
        match relay.take_deliveries(&from_source, FRAME_BYTES_MAX, 0, drop) {
            Ok(used_bytes) => drop(from_source.drain(..used_bytes)),
            Err(_) => {
                from_source.clear();
                relay.lose_source();
            }
        }
        relay.write_publishes(FRAMER, &mut output);
        acks += count(&output, MethodId::ACK);
        publishes += count(&output, MethodId::PUBLISH);
        assert!(acks <= relay.forwarded && relay.forwarded <= publishes);
        assert!(relay.remaining.is_none() || relay.forwarded <= 5);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    // Every method frame starts so.
    [frame::METHOD, ..] => shake_hands(input),
    _ => drop(relay(input)),
});
