//! A small file system on a loop device fills up. Mounting one needs root.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const DISK_BYTES: u64 = 128 << 20;
const BODY_BYTES: usize = 20_000;

struct SmallDisk {
    mount_point: PathBuf,
    _directory: TempDir,
}

impl SmallDisk {
    fn mount() -> Outcome<Self> {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (image, mount_point) = (
            directory.path().join("image"),
            directory.path().join("disk"),
        );
        File::create(&image).unwrap().set_len(DISK_BYTES).unwrap();
        fs::create_dir(&mount_point).unwrap();
        run(Command::new("mkfs.ext4")
            .args(["-q", "-m", "0", "-b", "4096"])
            .arg(&image))?;
        run(Command::new("mount")
            .args(["-o", "loop"])
            .args([&image, &mount_point]))?;
        Ok(Self {
            mount_point,
            _directory: directory,
        })
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = run(Command::new("umount").arg("--lazy").arg(&self.mount_point));
    }
}

fn run(command: &mut Command) -> Outcome {
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        Err(cause) => Err(format!("{:?}: {cause}", command.get_program())),
    }
}

fn on_small_disk(config: &str, test: fn(&SmallDisk, &mut Broker) -> Outcome) -> Outcome {
    let disk = match SmallDisk::mount() {
        Ok(disk) => disk,
        Err(cause) => return skip(&format!("a loop device needs root on Linux: {cause}")),
    };
    let mut broker = Broker::new(config);
    broker.data_directory = disk.mount_point.join("data");
    broker.launch();
    broker.channel().queue("q", NONE)?;
    test(&disk, &mut broker)
}

/// Publishes one by one from number `first` until it is blocked. Returns the client, and the
/// number of its one unconfirmed message.
fn publish_until_blocked(broker: &Broker, first: u64) -> Outcome<(RawClient, u64)> {
    let mut client = broker.raw();
    client.call(1, method!("confirm.select"))?;
    for number in first..first + DISK_BYTES / BODY_BYTES as u64 {
        let body = numbered(number, BODY_BYTES);
        client.publish(
            1,
            method!("basic.publish", 0, "", "q"),
            PERSISTENT,
            body.as_bytes(),
        );
        match client.reply()?.name {
            "basic.ack" => {}
            "connection.blocked" => return Ok((client, number)),
            other => panic!("unexpected {other}"),
        }
    }
    panic!("more was confirmed than the disk holds");
}

fn assert_resumes(mut publisher: RawClient) -> Outcome {
    let mut awaited = vec!["connection.unblocked", "basic.ack"];
    while !awaited.is_empty() {
        let heard = publisher.reply()?.name;
        awaited.retain(|name| *name != heard);
    }
    Ok(())
}

fn assert_drains(broker: &Broker, confirmed: u64) -> Outcome {
    let channel = broker.channel();
    channel.prefetch(100, false)?;
    let consumer = channel.consume("q")?;
    for number in 0..confirmed {
        let delivery = consumer.next();
        assert_eq!(number_of(&delivery.body), number);
        channel.ack(delivery.tag)?;
    }
    channel.sync()
}

fn fills_restarts_drains_and_resumes(_: &SmallDisk, broker: &mut Broker) -> Outcome {
    let (_, confirmed) = publish_until_blocked(broker, 0)?;
    assert!(
        confirmed * BODY_BYTES as u64 > DISK_BYTES / 3,
        "blocked after only {confirmed}"
    );
    broker.crash();
    let (publisher, _) = publish_until_blocked(broker, confirmed + 1)?;
    assert_drains(broker, confirmed)?;
    assert_resumes(publisher)?;
    broker.channel().fill("q", ["resumed"])
}

#[test]
fn disk_that_warren_fills_blocks_publishers_until_consumers_drain_it() -> Outcome {
    on_small_disk(
        "disk_free_limit.absolute = 10MB",
        fills_restarts_drains_and_resumes,
    )
}

#[test]
fn room_for_acks_is_kept_even_with_no_limit_set() -> Outcome {
    on_small_disk(
        "disk_free_limit.absolute = 0",
        fills_restarts_drains_and_resumes,
    )
}

#[test]
fn declares_on_a_full_disk_are_refused_before_they_take_the_room_for_acks() -> Outcome {
    on_small_disk("disk_free_limit.absolute = 0", |_, broker| {
        let channel = broker.channel();
        channel.bound_queue("old", "amq.direct", "key")?;
        let (publisher, confirmed) = publish_until_blocked(broker, 0)?;
        let bulk = json!({"note": "x".repeat(BODY_BYTES)});
        let mut declares =
            (0..1000).map(|number| channel.queue(&format!("q{number}"), bulk.clone()));
        let refusal = declares.find(Result::is_err).expect("the room never ends");
        assert_refused(refusal, "541 INTERNAL_ERROR - the disk is full");

        let added = broker.http().put("/vhosts/new", json!({}));
        added.expect_refusal(503, "the disk is full");

        broker.channel().bound_queue("old", "amq.direct", "key")?;
        assert_drains(broker, confirmed)?;
        assert_resumes(publisher)?;
        broker.channel().queue("new", NONE)
    })
}

#[test]
fn import_larger_than_the_free_space_is_refused_whole() -> Outcome {
    on_small_disk("disk_free_limit.absolute = 2MB", |_, broker| {
        let (publisher, confirmed) = publish_until_blocked(broker, 0)?;
        let import = |count: usize| {
            let parameter =
                |number| json!({"name": format!("p{number}"), "value": "x".repeat(BODY_BYTES)});
            let file = json!({"global_parameters": Vec::from_iter((0..count).map(parameter))});
            broker.http().post("/definitions", file)
        };
        import(200).expect_refusal(400, "the disk is too full for this import");
        let first = || broker.http().send("GET /api/global-parameters/p0", "");
        first().expect(404);

        assert_drains(broker, confirmed)?;
        assert_resumes(publisher)?;
        import(1).expect(204);
        first().expect(200);
        Ok(())
    })
}

#[test]
fn disk_that_another_program_fills_loses_nothing_and_can_be_drained() -> Outcome {
    on_small_disk("disk_free_limit.absolute = 10MB", |disk, broker| {
        broker
            .channel()
            .fill("q", (0..1000).map(|number| numbered(number, BODY_BYTES)))?;
        let ballast = disk.mount_point.join("ballast");
        let fill_up = || {
            let mut file = File::options()
                .append(true)
                .create(true)
                .open(&ballast)
                .unwrap();
            while file.write_all(&[1; 4096]).is_ok() {}
        };
        fill_up();
        let (_, confirmed) = publish_until_blocked(broker, 1000)?;
        broker.kill();
        fill_up();
        broker.launch();
        let (publisher, _) = publish_until_blocked(broker, confirmed + 1)?;
        assert_drains(broker, confirmed)?;

        fs::remove_file(&ballast).unwrap();
        assert_resumes(publisher)?;
        broker.channel().fill("q", ["resumed"])?;
        assert!(broker.crash().depth("q")? < 1000, "the acks were lost");
        Ok(())
    })
}
