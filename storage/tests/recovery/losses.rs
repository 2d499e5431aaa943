//! Damage wider than a byte: zeroed blocks, and log files that are cut short or gone.

use crate::rig::{Rig, body, delete_indexes, find, repair};
use std::ops::Range;
use std::sync::Arc;
use warren_storage::QueueId;
use warren_storage::disk::{Folder, SimDisk};

const MESSAGES: u64 = 400;
const HEADER_BYTES: usize = 8192;
const ACCOUNT: &[u8] = b"<an account>";

/// A stopped store with one definition. Only the messages that `keeps` picks are not acked.
fn stopped_store(keeps: fn(u64) -> bool) -> (Arc<SimDisk>, QueueId, Vec<u64>) {
    let (mut rig, queue) = Rig::new(0);
    rig.store.define(ACCOUNT);
    rig.publish(queue, 0..MESSAGES);
    while let Some(message) = rig.take(queue) {
        if !keeps(message.head.enqueued_ms) {
            rig.store.remove(queue, message.head.id);
        }
    }
    rig.settle();
    let kept = (0..MESSAGES).filter(|&number| keeps(number)).collect();
    (rig.close(), queue, kept)
}

fn zeroed(disk: &SimDisk, name: &str, range: Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = disk.contents(Folder::Log, name);
    bytes[range].fill(0);
    Some(bytes)
}

/// Replaces or removes a file, and returns those of `numbers` whose bodies that spares.
fn harm(disk: &SimDisk, name: &str, left: Option<Vec<u8>>, mut numbers: Vec<u64>) -> Vec<u64> {
    let text = || String::from_utf8_lossy(&disk.contents(Folder::Log, name)).into_owned();
    let before = text();
    disk.set_contents(Folder::Log, name, left);
    let after = text();
    numbers.retain(|number| {
        let label = format!("<message {number}>");
        after.contains(&label) || !before.contains(&label)
    });
    numbers
}

fn assert_has_definitions(rig: &Rig) {
    assert!(rig.store.definitions().map(|it| it.1).eq([ACCOUNT]));
    assert!(rig.store.queues().map(|it| it.1).eq([b"queue"]));
}

const IN_SEGMENTS: fn(u64) -> bool = |_| true;
const IN_PACKS: fn(u64) -> bool = |number| number % 7 == 0;

#[test]
fn zeroed_start_of_a_file_costs_only_the_records_there() {
    for keeps in [IN_SEGMENTS, IN_PACKS] {
        for (zeroed_bytes, repairs) in [(HEADER_BYTES, false), (HEADER_BYTES + 700, true)] {
            let (disk, queue, kept) = stopped_store(keeps);
            let name = find(&disk, &body(140)).unwrap().0;
            let expected = harm(&disk, &name, zeroed(&disk, &name, 0..zeroed_bytes), kept);
            if repairs {
                repair(&disk);
            }
            assert_eq!(Rig::open(disk).drain(queue), expected);
        }
    }
}

#[test]
fn rebuild_finds_the_newest_segment_behind_a_gap_and_a_damaged_first_write() {
    let (mut rig, queue) = Rig::new(0);
    let other = rig.store.create_queue(true, b"other");
    rig.publish(queue, 0..30);
    rig.publish(other, 1000..1100);
    rig.drain(other);
    rig.settle();
    // Until the segment is new, and then until those before it are gone.
    let mut end = 1100;
    while find(&rig.disk, &body(end - 1)).is_none_or(|found| found.1 > 2 * HEADER_BYTES) {
        rig.publish(other, end..end + 1);
        end += 1;
    }
    rig.publish(queue, 30..31);
    rig.drain(other);
    rig.store.request_checkpoint();
    rig.run(std::time::Duration::ZERO);
    let disk = rig.cut_power();
    let newest = find(&disk, &body(30)).unwrap().0;
    let harmed = zeroed(&disk, &newest, HEADER_BYTES..HEADER_BYTES + 4);
    disk.set_contents(Folder::Log, &newest, harmed);
    delete_indexes(&disk);

    assert_eq!(Rig::open(disk).drain(queue), Vec::from_iter(0..31));
}

#[test]
fn messages_in_a_short_or_missing_file_are_reported_lost() {
    for keeps in [IN_SEGMENTS, IN_PACKS] {
        for left_bytes in [None, Some(0), Some(HEADER_BYTES)] {
            for repairs in [false, true] {
                let (disk, queue, kept) = stopped_store(keeps);
                let name = find(&disk, &body(140)).unwrap().0;
                let bytes = disk.contents(Folder::Log, &name);
                let left = left_bytes.map(|length| bytes[..length].to_vec());
                let expected = harm(&disk, &name, left, kept);
                if repairs {
                    repair(&disk);
                }

                let mut rig = Rig::open(disk);
                assert_eq!(rig.drain(queue), expected);
                rig.settle();
                let is_reported = rig.damage.iter().any(|it| it.queues == [queue]);
                assert_eq!(is_reported, !repairs, "{name} cut to {left_bytes:?}");
            }
        }
    }
}

#[test]
fn log_that_ends_before_its_checkpoint_is_reported() {
    let (disk, _, _) = stopped_store(IN_SEGMENTS);
    let last = find(&disk, &body(MESSAGES - 1)).unwrap().0;
    for name in disk.names(Folder::Log).iter().filter(|name| **name >= last) {
        disk.set_contents(Folder::Log, name, None);
    }
    assert_eq!(Rig::open(disk).store.statistics().damaged_records, 1);
}

#[test]
fn rebuild_keeps_what_only_the_checkpoint_still_knows() {
    for is_missing in [false, true] {
        let (disk, queue, kept) = stopped_store(IN_SEGMENTS);
        let (name, at) = find(&disk, ACCOUNT).unwrap();
        let left = zeroed(&disk, &name, HEADER_BYTES..at + ACCOUNT.len() + 30);
        let expected = harm(&disk, &name, left.filter(|_| !is_missing), kept);
        if !is_missing {
            repair(&disk);
        }
        let rig = Rig::open(disk);
        assert_has_definitions(&rig);

        // They are in the log again.
        let disk = rig.cut_power();
        delete_indexes(&disk);
        let mut rig = Rig::open(disk);
        assert_has_definitions(&rig);
        assert_eq!(rig.drain(queue), expected);
    }
}
