//! On a full disk publishers block, a restart works, consumers drain, and publishing resumes.

use crate::rig::{DISK_BYTES, Rig, delete_indexes};
use std::time::Duration;
use warren_storage::{QueueId, Store};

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

    let mut held = Vec::new();
    while let Some(message) = rig.take(queue) {
        match message.head.enqueued_ms {
            number if number % 25 == 0 => held.push(number),
            _ => rig.store.remove(queue, message.head.id),
        }
    }
    rig.run_until("the alarm to clear", may_publish);
    assert!(rig.store.statistics().compactions > 0);
    assert_eq!(rig.restart().drain(queue), held);
}
