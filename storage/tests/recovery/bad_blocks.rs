//! Reads that fail: for good in some blocks, or for a while everywhere.

use crate::rig::{Rig, body, check, delete_indexes, find, repair};
use rustix::io::Errno;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use warren_storage::disk::{BLOCK_BYTES, Faults, Folder, SimDisk};
use warren_storage::{Fetch, QueueId};

const MESSAGES: u64 = 200;
/// The most that a record has in front of its body.
const RECORD_HEAD_BYTES: usize = 24;

fn backlog() -> (Rig, QueueId) {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..MESSAGES);
    rig.settle();
    (rig, queue)
}

/// Loses the block in which a message's body starts, and returns the messages that it spares.
fn lose_block_of(disk: &SimDisk, number: u64, numbers: Range<u64>) -> Vec<u64> {
    let (name, at) = find(disk, &body(number)).unwrap();
    disk.lose_block(Folder::Log, &name, at as u64);
    let is_spared = |other: &u64| {
        let (file, start) = find(disk, &body(*other)).unwrap();
        let blocks = (start - RECORD_HEAD_BYTES) / BLOCK_BYTES
            ..=(start + body(*other).len() - 1) / BLOCK_BYTES;
        file != name || !blocks.contains(&(at / BLOCK_BYTES))
    };
    numbers.filter(is_spared).collect()
}

#[test]
fn lost_block_costs_only_its_messages_and_is_reported() {
    // The last is in the segment that is being written.
    for number in [3, 77, MESSAGES - 2] {
        let (rig, queue) = backlog();
        let mut rig = rig.restart();
        let spared = lose_block_of(&rig.disk, number, 0..MESSAGES);
        assert_eq!(rig.drain(queue), spared);
        rig.settle();
        assert!(rig.damage.iter().any(|damage| damage.queues == [queue]));
    }
}

#[test]
fn lost_block_stops_no_start_check_or_repair() {
    let preparations: [fn(&Arc<SimDisk>); 3] = [|_| {}, |disk| delete_indexes(disk), repair];
    for prepare in preparations {
        let (mut rig, queue) = backlog();
        rig.publish(queue, MESSAGES..MESSAGES + 30);
        let disk = rig.cut_power();
        let spared = lose_block_of(&disk, MESSAGES + 5, 0..MESSAGES + 30);
        assert!(!check(&disk).damage.is_empty());
        prepare(&disk);
        assert_eq!(Rig::open(disk).drain(queue), spared);
    }
}

#[test]
fn lost_block_stops_no_compaction_or_backup() {
    let (rig, queue) = backlog();
    let mut rig = rig.restart();
    let mut held = rig.thin(queue, 20);
    let spared = lose_block_of(&rig.disk, 41, 0..MESSAGES);
    held.retain(|number| spared.contains(number));
    let copy = SimDisk::new(0, u64::MAX);
    rig.store.start_backup(copy.clone()).unwrap();
    rig.settle();
    assert!(rig.store.statistics().compactions > 0);
    assert_eq!(rig.restart().drain(queue), held);
    assert_eq!(Rig::open(copy).drain(queue), held);
}

#[test]
fn lost_block_of_a_header_index_or_checkpoint_costs_nothing() {
    for block in 0..3 {
        let (rig, queue) = backlog();
        let disk = rig.close();
        for name in disk.names(Folder::Index) {
            disk.lose_block(Folder::Index, &name, block * BLOCK_BYTES as u64);
        }
        for name in disk.names(Folder::Log) {
            disk.lose_block(Folder::Log, &name, block % 2 * BLOCK_BYTES as u64);
        }
        assert_eq!(Rig::open(disk).drain(queue), Vec::from_iter(0..MESSAGES));
    }
}

#[test]
fn errors_that_pass_lose_nothing_however_long_they_last() {
    for read in [0.3, 0.6, 1.0] {
        let (rig, queue) = backlog();
        let mut rig = rig.restart();
        let mut numbers = rig.consume(queue, 10);
        rig.disk.set_faults(Faults {
            read,
            ..Faults::default()
        });
        for _ in 0..300 {
            if let Fetch::Ready(message) = rig.store.take(queue) {
                numbers.push(message.head.enqueued_ms);
            }
            rig.run(Duration::from_secs(1));
        }
        rig.disk.set_faults(Faults::default());
        numbers.extend(rig.drain(queue));
        assert_eq!(numbers, Vec::from_iter(0..MESSAGES));
        assert_eq!(rig.damage, []);
    }
}

#[test]
fn file_that_cannot_be_read_at_all_is_waited_for() {
    let (rig, queue) = backlog();
    let mut rig = rig.restart();
    let name = find(&rig.disk, &body(0)).unwrap().0;
    let bytes = rig.disk.contents(Folder::Log, &name);
    for offset_bytes in (0..bytes.len() as u64).step_by(BLOCK_BYTES) {
        rig.disk.lose_block(Folder::Log, &name, offset_bytes);
    }
    for _ in 0..100 {
        assert_eq!(rig.store.take(queue), Fetch::Loading);
        rig.run(Duration::from_secs(1));
    }
    rig.disk.set_contents(Folder::Log, &name, Some(bytes));
    assert_eq!(rig.drain(queue), Vec::from_iter(0..MESSAGES));
}

#[test]
fn block_that_fails_for_another_cause_than_the_medium_is_waited_for() {
    for error in [Errno::TIMEDOUT, Errno::NOLINK, Errno::NOMEM, Errno::INVAL] {
        let (rig, queue) = backlog();
        let mut rig = rig.restart();
        let (name, at) = find(&rig.disk, &body(0)).unwrap();
        let bytes = rig.disk.contents(Folder::Log, &name);
        (rig.disk).fail_block(Folder::Log, &name, at as u64, error.raw_os_error());
        for _ in 0..10 {
            assert_eq!(rig.store.take(queue), Fetch::Loading);
            rig.run(Duration::from_secs(1));
        }
        rig.disk.set_contents(Folder::Log, &name, Some(bytes));
        assert_eq!(rig.drain(queue), Vec::from_iter(0..MESSAGES));
    }
}

#[test]
fn search_past_a_lost_block_reads_by_the_block() {
    let (mut rig, queue) = Rig::new(0);
    let large = vec![b'#'; 25 * BLOCK_BYTES];
    rig.append_body(&[queue], 0, &large, 0);
    rig.settle();
    let disk = rig.close();
    let (name, at) = find(&disk, &large[..100]).unwrap();
    disk.lose_block(Folder::Log, &name, at as u64);

    let calls_before = disk.counts().calls;
    assert!(!check(&disk).damage.is_empty());
    let calls = disk.counts().calls - calls_before;
    assert!(calls < 1000, "{calls} calls");
}

#[test]
fn file_with_a_lost_block_outlives_its_messages_unchanged() {
    let (rig, queue) = backlog();
    let mut rig = rig.restart();
    let (name, _) = find(&rig.disk, &body(3)).unwrap();
    let contents = rig.disk.contents(Folder::Log, &name);
    lose_block_of(&rig.disk, 3, 0..MESSAGES);
    rig.drain(queue);
    rig.settle();
    rig.publish(queue, 0..3 * MESSAGES);
    rig.settle();

    let disk = rig.cut_power();
    assert!(!disk.names(Folder::Log).contains(&name));
    assert!(disk.contents(Folder::Damaged, &name) == contents);
}
