//! Files that a crash left half made, or that were damaged or deleted while the broker was down.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// Enough to fill a segment and several index pages.
const COUNT: u64 = 10_000;
const ACKED: u64 = 100;
const BODY_BYTES: usize = 2000;

/// A stopped broker whose queue holds the messages from `ACKED` to `COUNT`.
fn backlog(end: fn(&mut Broker)) -> Outcome<Broker> {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill(
        "q",
        (0..COUNT - 1).map(|number| numbered(number, BODY_BYTES)),
    )?;
    for _ in 0..ACKED {
        channel.ack(channel.get("q")?.tag)?;
    }
    channel.fill("q", [numbered(COUNT - 1, BODY_BYTES)])?;
    end(&mut broker);
    Ok(broker)
}

/// Starts the broker, crashes it once more, and checks that only `lost` is missing.
fn assert_recovers(broker: &mut Broker, lost: &[u64]) -> Outcome<String> {
    broker.launch();
    broker.channel().fill("q", [numbered(COUNT, BODY_BYTES)])?;
    let first_log = broker.log();
    let channel = broker.crash();
    let consumer = channel.consume("q")?;
    for number in (ACKED..=COUNT).filter(|number| !lost.contains(number)) {
        assert_eq!(number_of(&consumer.next().body), number);
    }
    assert_eq!(channel.depth("q")?, 0);
    Ok(first_log + &broker.log())
}

fn segments(broker: &Broker) -> Vec<PathBuf> {
    let mut files = broker.files("msg_store");
    files.retain(|path| path.extension().is_some_and(|it| it == "segment"));
    files
}

/// Flips a byte in the body of message `number`, and returns the name of its file.
fn flip_a_byte(broker: &Broker, number: u64) -> String {
    let start = numbered(number, 12);
    for path in segments(broker) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(offset) = bytes.windows(12).position(|it| it == start.as_bytes()) {
            bytes[offset + 500] ^= 1;
            fs::write(&path, bytes).unwrap();
            return path.file_name().unwrap().display().to_string();
        }
    }
    panic!("message {number} is in no segment");
}

#[test]
fn empty_or_half_made_newest_file_needs_no_help() -> Outcome {
    for remains in [&b""[..], b"WARR", &[0; 100_000]] {
        let mut broker = backlog(Broker::kill)?;
        let newest = segments(&broker).pop().unwrap();
        let number: u32 = newest
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        fs::write(
            newest.with_file_name(format!("{:010}.segment", number + 1)),
            remains,
        )
        .unwrap();
        assert_recovers(&mut broker, &[])?;
    }
    Ok(())
}

#[test]
fn flipped_byte_costs_one_message_and_is_reported() -> Outcome {
    // The first is found only when it is read. The second is in the tail that recovery replays.
    for victim in [ACKED + 50, COUNT - 50] {
        let mut broker = backlog(Broker::kill)?;
        let file = flip_a_byte(&broker, victim);
        let log = assert_recovers(&mut broker, &[victim])?;
        assert!(log.contains(&format!("{file} is damaged at offset")));
        assert!(!broker.files("damaged").is_empty());
    }
    Ok(())
}

#[test]
fn deleted_indexes_and_checkpoint_are_rebuilt() -> Outcome {
    for end in [Broker::kill, Broker::stop] {
        let mut broker = backlog(end)?;
        fs::remove_dir_all(broker.data_directory.join("index")).unwrap();
        assert_recovers(&mut broker, &[])?;
    }
    Ok(())
}

#[test]
fn any_one_index_file_may_be_damaged_cut_short_or_missing() -> Outcome {
    let harms: [fn(PathBuf); 3] = [
        |path| {
            let mut bytes = fs::read(&path).unwrap();
            bytes
                .iter_mut()
                .skip(9000)
                .step_by(5000)
                .for_each(|byte| *byte ^= 1);
            fs::write(path, bytes).unwrap();
        },
        |path| fs::write(&path, &fs::read(&path).unwrap()[..100]).unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for harm in harms {
        for position in 0.. {
            let mut broker = backlog(Broker::stop)?;
            let files = broker.files("index");
            assert!(files.len() >= 2, "expected an index and a checkpoint");
            harm(files[position].clone());
            assert_recovers(&mut broker, &[])?;
            if position + 1 == files.len() {
                break;
            }
        }
    }
    Ok(())
}
