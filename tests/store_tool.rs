//! `warren store check`, `dump` and `bench`, on directories that a real broker has written.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// Enough for two segments.
const COUNT: u64 = 200;
const BODY_BYTES: usize = 100_000;

/// Runs `warren store`, and returns its exit code and all that it printed.
fn store(arguments: &str, directory: &Path) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warren"));
    command.arg("store").args(arguments.split(' '));
    let output = command.arg(directory).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{arguments}:\n{text:.2000}");
    (output.status.code().unwrap(), text)
}

fn stopped_broker() -> Outcome<Broker> {
    let (mut broker, channel) = start();
    channel.queue("orders", NONE)?;
    channel.fill("orders", (0..COUNT).map(|it| numbered(it, BODY_BYTES)))?;
    broker.stop();
    Ok(broker)
}

fn dump(broker: &Broker, kind: &str) -> Vec<Json> {
    let (code, text) = store("dump --data-dir", &broker.data_directory);
    assert_eq!(code, 0);
    let records = text.lines().map(|line| line.parse::<Json>().unwrap());
    records.filter(|record| record["kind"] == kind).collect()
}

fn segment(broker: &Broker, number: u32) -> PathBuf {
    let name = format!("msg_store/{number:010}.segment");
    broker.data_directory.join(name)
}

fn open(path: &Path) -> fs::File {
    fs::File::options().write(true).open(path).unwrap()
}

fn overwrite(path: &Path, offset_bytes: u64, bytes: &[u8]) {
    open(path).write_all_at(bytes, offset_bytes).unwrap();
}

fn checksums(broker: &Broker) -> Vec<(u32, PathBuf)> {
    let checksum = |path| (crc32fast::hash(&fs::read(&path).unwrap()), path);
    broker.files("").into_iter().map(checksum).collect()
}

#[test]
fn sound_store_is_described_and_left_as_it_is() -> Outcome {
    let mut broker = stopped_broker()?;
    let before = checksums(&broker);
    let (code, text) = store("check --repair --data-dir", &broker.data_directory);
    assert_eq!(code, 0);
    assert!(text.contains("a clean stop") && text.contains("200 messages in 1 queues"));
    let messages = dump(&broker, "message");
    let sequences = messages.iter().map(|it| &it["places"][0]["sequence"]);
    assert!(sequences.map(Json::as_u64).eq((0..COUNT).map(Some)));
    assert_eq!(checksums(&broker), before);

    let (code, text) = store("check --data-dir", &broker.path("elsewhere"));
    assert!(code == 2 && text.contains("is not a data directory"));
    broker.launch();
    let (code, text) = store("dump --data-dir", &broker.data_directory);
    assert!(code == 2 && text.contains("in use by another process"));
    Ok(())
}

#[test]
fn repair_keeps_all_that_the_harm_did_not_touch() -> Outcome {
    const MIB: u64 = 1 << 20;
    /// A segment, the bytes of it that are harmed, and how.
    type Harm = (u32, Range<u64>, fn(&Path));
    let harms: [Harm; 6] = [
        (1, MIB..MIB + 4096, |path| overwrite(path, MIB, &[0; 4096])),
        // The header, and with it the queue's declaration and every other definition.
        (1, 0..MIB, |path| overwrite(path, 0, &[0; MIB as usize])),
        (2, 0..8192, |path| overwrite(path, 0, &[0; 8192])),
        (1, MIB..u64::MAX, |path| open(path).set_len(MIB).unwrap()),
        (1, 0..u64::MAX, |path| fs::remove_file(path).unwrap()),
        (5, 0..0, |path| fs::write(path, [7; 100_000]).unwrap()),
    ];
    for (number, harmed, harm) in harms {
        let mut broker = stopped_broker()?;
        let path = segment(&broker, number);
        let is_spared = |(_, record): &(u64, Json)| {
            let [offset, length] = ["offset", "length"].map(|it| record[it].as_u64().unwrap());
            !path.ends_with(record["file"].as_str().unwrap())
                || offset >= harmed.end
                || offset + length <= harmed.start
        };
        let records = (0..).zip(dump(&broker, "message"));
        let spared: Vec<_> = records.filter(is_spared).map(|it| it.0).collect();
        harm(&path);

        let before = checksums(&broker);
        let (code, text) = store("check --data-dir", &broker.data_directory);
        assert_eq!(code, 1);
        let lost = COUNT - spared.len() as u64;
        assert!(lost == 0 || text.contains(&format!("lost: {lost} messages")));
        assert_eq!(dump(&broker, "message").len(), spared.len());
        assert_eq!(checksums(&broker), before);
        assert_eq!(
            store("check --repair --data-dir", &broker.data_directory).0,
            0
        );

        broker.launch();
        let channel = broker.channel();
        let consumer = channel.consume("orders")?;
        for number in spared {
            assert_eq!(number_of(&consumer.next().body), number);
        }
        assert_eq!(channel.depth("orders")?, 0);
        assert!(!broker.log().contains("ERROR"));
    }
    Ok(())
}

#[test]
fn broker_names_the_queues_that_lost_messages() -> Outcome {
    let mut broker = stopped_broker()?;
    fs::remove_file(segment(&broker, 1)).unwrap();
    broker.launch();
    broker.wait_for_log(r#"queue "orders" in vhost "/""#);
    Ok(())
}

#[test]
fn store_with_only_its_log_is_sound_as_a_backup_is() -> Outcome {
    let broker = stopped_broker()?;
    fs::remove_dir_all(broker.data_directory.join("index")).unwrap();
    let (code, text) = store("check --data-dir", &broker.data_directory);
    assert!(code == 0 && text.contains("the next start builds them"));
    Ok(())
}

#[test]
fn file_put_back_too_late_is_kept_and_can_be_dumped() -> Outcome {
    let mut broker = stopped_broker()?;
    let (path, elsewhere) = (segment(&broker, 1), broker.path("segment"));
    fs::rename(&path, &elsewhere).unwrap();
    broker.launch();
    let left = broker.channel().drain("orders")?.len();
    broker.stop();
    fs::rename(&elsewhere, &path).unwrap();
    broker.launch();
    broker.wait_for_log("0000000001.segment was missing at an earlier start");
    broker.stop();
    let (code, text) = store("check --data-dir", &broker.data_directory);
    assert!(code == 0 && text.contains("unused: msg_store/0000000001.segment"));
    let mut kept = dump(&broker, "message");
    kept.retain(|record| path.ends_with(record["file"].as_str().unwrap()));
    assert!(left > 0 && kept.len() + left == COUNT as usize);
    Ok(())
}

#[test]
fn newer_format_is_neither_served_nor_repaired() -> Outcome {
    let mut broker = stopped_broker()?;
    for offset_bytes in [6, 4096 + 6] {
        overwrite(&segment(&broker, 1), offset_bytes, &[2]);
    }
    let before = checksums(&broker);
    for arguments in ["check --repair --data-dir", "dump --data-dir"] {
        let (code, text) = store(arguments, &broker.data_directory);
        assert!(code == 2 && text.contains("has format version 2"));
    }
    assert!(broker.refusal().contains("has format version 2"));
    assert_eq!(checksums(&broker), before);
    Ok(())
}

#[test]
fn bench_moves_every_message_and_leaves_nothing_behind() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let arguments = "bench --json --size 64 --queues 3 --fanout 2 --backlog 500 --flow 500 --dir";
    let (code, text) = store(arguments, directory.path());
    assert_eq!(code, 0);
    let figures: Json = text.parse().unwrap();
    let moved = ["fill", "drain", "flow"].map(|phase| &figures[phase]["messages"]);
    assert_eq!(moved, [500, 1000, 500]);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);

    let (code, text) = store("bench --fanout 2 --dir", directory.path());
    assert!(code == 2 && text.contains("--fanout 2 needs"));
}
