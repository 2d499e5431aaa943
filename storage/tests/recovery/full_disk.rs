//! On a full disk publishers block, a restart works, consumers drain, and publishing resumes.

use crate::rig::{DISK_BYTES, Rig, SEGMENT_BYTES, delete_indexes, options};
use std::time::Duration;
use warren_storage::disk::{Folder, SimDisk};
use warren_storage::{Options, QueueId, Store};

const SEEDS: u64 = 4;

fn may_publish(store: &Store) -> bool {
    store.has_credit() && !store.alarms().disk
}

/// Publishes from `first` until the disk alarm is raised, and returns the next number.
fn publish_until_blocked(rig: &mut Rig, queue: QueueId, first: u64) -> u64 {
    let mut next = first;
    while !rig.store.alarms().disk {
        rig.publish(queue, next..next + 10);
        rig.run(Duration::ZERO);
        next += 10;
    }
    next
}

fn assert_publishing_resumes(mut rig: Rig, queue: QueueId) {
    rig.run_until("the alarm to clear", may_publish);
    rig.publish(queue, 0..200);
    assert_eq!(rig.restart().drain(queue), Vec::from_iter(0..200));
}

#[test]
fn disk_filled_by_the_store_drains_after_a_restart() {
    let (mut rig, queue) = Rig::new(0);
    let published = publish_until_blocked(&mut rig, queue, 0);
    assert!(rig.disk.used_bytes() > DISK_BYTES * 9 / 10);

    let mut rig = rig.restart();
    rig.run_until("the alarm", |store| store.alarms().disk);
    assert_eq!(rig.drain(queue), Vec::from_iter(0..published));
    assert_publishing_resumes(rig, queue);
}

#[test]
fn disk_filled_by_another_program_drains_and_so_makes_room() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..1000);
        rig.disk.fill(0);
        let published = publish_until_blocked(&mut rig, queue, 1000);

        let disk = rig.cut_power();
        if seed % 2 == 0 {
            delete_indexes(&disk);
        }
        disk.fill(0);
        let mut rig = Rig::open(disk);
        assert_eq!(rig.drain(queue), Vec::from_iter(0..published));
        assert_publishing_resumes(rig, queue);
    }
}

#[test]
fn restarts_on_a_full_disk_never_run_out() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..50);
    rig.settle();
    for _ in 0..60 {
        rig.disk.fill(0);
        rig = rig.restart();
        rig.run(Duration::from_secs(1));
        assert!(rig.store.alarms().disk);
    }
    assert_eq!(rig.drain(queue), Vec::from_iter(0..50));
    rig.disk.unfill();
    assert_publishing_resumes(rig, queue);
}

/// A backlog on a disk with no space left, which nobody else will give back.
fn full_of_live_messages(seed: u64, options: Options) -> (Rig, QueueId) {
    let disk = SimDisk::new(seed, DISK_BYTES);
    let mut rig = Rig::with(Store::open_on(disk.clone(), options).unwrap(), disk);
    let queue = rig.store.create_queue(true, b"queue");
    rig.publish(queue, 0..1000);
    rig.settle();
    rig.disk.fill(0);
    (rig, queue)
}

fn assert_draining_makes_room(mut rig: Rig, queue: QueueId) {
    assert_eq!(rig.drain(queue), Vec::from_iter(0..1000));
    assert_publishing_resumes(rig, queue);
}

#[test]
fn crash_loop_on_a_full_disk_leaves_room_for_acks() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = full_of_live_messages(seed, options());
        for _ in 0..60 {
            rig = rig.restart();
        }
        assert_draining_makes_room(rig, queue);
    }
}

#[test]
fn burst_of_small_confirms_on_a_full_disk_leaves_room_for_acks() {
    for seed in 0..SEEDS {
        // The smallest segments that a store chooses for itself.
        let options = Options {
            segment_bytes: Some(256 << 10),
            ..options()
        };
        let (mut rig, queue) = full_of_live_messages(seed, options);
        // No time passes, so no checkpoint falls due by the clock.
        for round in 0..1000 {
            rig.store.set_metadata(queue, b"queue");
            if round % 50 == 0 {
                // It keeps its segment from dying whole.
                rig.store.define(b"definition");
            }
            rig.sync();
        }
        assert_draining_makes_room(rig, queue);
    }
}

#[test]
fn definitions_that_stop_when_told_leave_room_for_acks() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = full_of_live_messages(seed, options());
        rig.run(Duration::from_secs(1));
        while rig.store.has_room_for_definitions() {
            rig.store.define(&[7; 1500]);
            rig.sync();
        }
        assert_draining_makes_room(rig, queue);
    }
}

#[test]
fn definitions_that_are_stated_again_at_every_start_leave_room_for_acks() {
    let (mut rig, queue) = full_of_live_messages(0, options());
    let id = rig.store.define(&[7; 1500]);
    rig.sync();
    for _ in 0..60 {
        rig = rig.restart();
        let before = rig.store.ticket();
        rig.store.redefine(id, &[7; 1500]);
        assert_eq!(rig.store.ticket(), before);
    }
    assert_draining_makes_room(rig, queue);
}

#[test]
fn many_definitions_that_are_said_to_fit_leave_room_for_acks() {
    for free_segments in [0, 3, 20] {
        let (mut rig, queue) = full_of_live_messages(0, options());
        rig.disk.unfill();
        rig.disk.fill(free_segments * SEGMENT_BYTES);
        rig.run(Duration::from_secs(1));
        let fits = |count: &u64| (rig.store).has_room_for_many_definitions(*count, count * 500);
        let count = (1..).take_while(fits).count();
        assert!(count > 10 * free_segments as usize, "only {count} fit");
        for _ in 0..count {
            rig.store.define(&[7; 500]);
        }
        rig.sync();
        assert_draining_makes_room(rig, queue);
    }
}

#[test]
fn acks_wait_for_no_checkpoint_early_in_the_last_segment() {
    let options = Options {
        segment_bytes: Some(1 << 20),
        ..options()
    };
    let disk = SimDisk::new(0, 4 * DISK_BYTES);
    let mut rig = Rig::with(Store::open_on(disk.clone(), options).unwrap(), disk);
    let queue = rig.store.create_queue(true, b"queue");
    rig.publish(queue, 0..2);
    rig.settle();
    rig.disk.fill(0);
    rig.run(Duration::from_secs(1));
    while rig.store.has_room_for_definitions() {
        rig.store.define(&[7; 30_000]);
        rig.sync();
    }
    rig.run(Duration::from_secs(1));
    let messages = [rig.take(queue).unwrap(), rig.take(queue).unwrap()];

    // The disk stands still, so the checkpoint stays under way.
    rig.store.request_checkpoint();
    rig.store.commit(Duration::ZERO);
    let [first, second] = messages.map(|message| {
        rig.store.remove(queue, message.head.id);
        let ticket = rig.store.ticket();
        rig.store.commit(Duration::ZERO);
        ticket
    });
    assert!(first < second, "the first ack was held back");
}

#[test]
fn slow_consumer_on_a_full_disk_keeps_its_acks() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..300);
    rig.settle();
    // Each ack takes a block of log, which is far more than it frees.
    for number in 0..299 {
        rig.disk.fill(0);
        assert_eq!(rig.consume(queue, 1), [number]);
        rig.run(Duration::ZERO);
        rig.run(Duration::from_millis(300));
    }
    rig.run(Duration::from_secs(1));
    assert_eq!(rig.restart().drain(queue), [299]);
}

#[test]
fn compaction_frees_a_full_disk() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..2000);
    rig.settle();
    rig.disk.fill(0);
    rig.run_until("the alarm", |store| store.alarms().disk);

    let held = rig.thin(queue, 25);
    rig.run_until("the alarm to clear", may_publish);
    assert!(rig.store.statistics().compactions > 0);
    assert_eq!(rig.restart().drain(queue), held);
}

/// Appends one batch, unconfirmed, that is too long for the segments held ready.
fn exhaust_log(rig: &mut Rig, queue: QueueId, first: u64) -> u64 {
    rig.settle();
    rig.disk.fill(0);
    let end = first + 5 * SEGMENT_BYTES / 500;
    (first..end).for_each(|number| rig.append(&[queue], number));
    let ticket = rig.store.ticket();
    rig.run(Duration::from_secs(2));
    assert!(rig.store.durable() < ticket && !rig.store.has_credit());
    end
}

#[test]
fn messages_that_wait_for_space_can_be_consumed() {
    let (mut rig, queue) = Rig::new(0);
    let end = exhaust_log(&mut rig, queue, 0);
    assert_eq!(rig.drain(queue), Vec::from_iter(0..end));
}

#[test]
fn damaged_index_is_rebuilt_without_space() {
    for log_is_stuck in [false, true] {
        let (mut rig, queue) = Rig::new(0);
        rig.publish(queue, 0..200);
        rig.settle();
        for name in rig.disk.names(Folder::Index) {
            if name.ends_with(".index") {
                rig.disk
                    .set_contents(Folder::Index, &name, Some(Vec::new()));
            }
        }
        let end = if log_is_stuck {
            exhaust_log(&mut rig, queue, 200)
        } else {
            200
        };
        rig.disk.fill(0);
        assert_eq!(rig.drain(queue), Vec::from_iter(0..end));
    }
}

#[test]
fn store_starts_when_the_log_has_no_room_at_all() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..5);
    // Definitions stay live, so they take the room for good.
    rig.disk.fill(0);
    while rig.store.sync().is_ok() {
        rig.store.define(&[7; 1500]);
    }
    let mut rig = rig.restart().restart();
    assert_eq!(rig.drain(queue), Vec::from_iter(0..5));
    rig.disk.unfill();
    assert_publishing_resumes(rig, queue);
}

#[test]
fn restart_keeps_its_blocks_when_freed_ones_would_go_to_others() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..5);
    rig.settle();
    let disk = rig.close();
    disk.fill(0);
    // Like the blocks that only root may use, this leaves less than nothing free.
    disk.set_contents(
        Folder::Damaged,
        "ballast",
        Some(vec![0; 4 * SEGMENT_BYTES as usize]),
    );

    let mut rig = Rig::open(disk);
    assert_eq!(rig.consume(queue, 4), Vec::from_iter(0..4));
    rig.sync();
    assert_eq!(rig.restart().drain(queue), [4]);
}
