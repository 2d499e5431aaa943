//! Restarts that other brokers have got wrong. Each must find exactly the confirmed, unacked set.

use crate::rig::{Rig, SEGMENT_BYTES, delete_indexes, options};
use std::time::Duration;
use warren_storage::Store;
use warren_storage::disk::{Crash, Folder, SimDisk};

const SEEDS: u64 = 8;

fn segment_numbers(disk: &SimDisk) -> Vec<u32> {
    let names = disk.names(Folder::Log);
    let number = |name: &String| name.strip_suffix(".segment")?.parse::<u32>().ok();
    names.iter().filter_map(number).collect()
}

#[test]
fn empty_or_half_made_newest_file_is_harmless() {
    let whole_bytes = SEGMENT_BYTES as usize;
    for contents in [
        vec![],
        b"WARR".to_vec(),
        vec![0; 5000],
        vec![0; whole_bytes],
        vec![0xA5; whole_bytes],
    ] {
        let (mut rig, queue) = Rig::new(0);
        rig.publish(queue, 0..100);
        let disk = rig.cut_power();
        let next = format!("{:010}.segment", segment_numbers(&disk).pop().unwrap() + 1);
        disk.set_contents(Folder::Log, &next, Some(contents.clone()));
        disk.set_contents(Folder::Index, "checkpoint.next", Some(contents));

        let mut rig = Rig::open(disk);
        rig.publish(queue, 100..400);
        assert_eq!(rig.restart().drain(queue), Vec::from_iter(0..400));
    }
}

#[test]
fn second_restart_after_a_crash_finds_what_the_first_did() {
    for seed in 0..4 * SEEDS {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..20);
        (20..60).for_each(|number| rig.append(&[queue], number));
        rig.store.commit(Duration::ZERO);

        let mut rig = rig.restart();
        let survivors = rig.store.depth(queue).ready;
        assert!(
            [20, 60].contains(&survivors),
            "{survivors} is part of a batch"
        );
        rig.publish(queue, 100..101);
        let mut rig = rig.restart().restart();
        assert_eq!(
            rig.drain(queue),
            Vec::from_iter((0..survivors).chain([100]))
        );
        assert_eq!(rig.damage, [], "a torn tail is not damage");
    }
}

#[test]
fn acks_that_outlive_their_messages_remove_no_others() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..300);
        rig.drain(queue);
        rig.settle();
        assert!(rig.store.statistics().log_bytes <= 2 * SEGMENT_BYTES);

        let disk = rig.cut_power();
        delete_indexes(&disk);
        let mut rig = Rig::open(disk);
        rig.publish(queue, 300..310);
        assert_eq!(rig.restart().drain(queue), Vec::from_iter(300..310));
    }
}

#[test]
fn messages_that_outlive_their_acks_stay_acked() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = Rig::new(seed);
        let slow = rig.store.create_queue(true, b"slow");
        let busy = rig.store.create_queue(true, b"busy");
        rig.publish(queue, 0..5);
        rig.publish(slow, 0..40);
        // The acks land in a segment that dies long before the one with their messages.
        for round in 0..4 {
            rig.publish(busy, 0..150);
            rig.drain(busy);
            assert_eq!(rig.consume(queue, 1), [round]);
        }
        rig.settle();

        let disk = rig.cut_power();
        delete_indexes(&disk);
        let mut rig = Rig::open(disk);
        assert_eq!(rig.drain(queue), [4]);
        assert_eq!(rig.drain(slow), Vec::from_iter(0..40));
        assert_eq!(rig.drain(busy), []);
    }
}

#[test]
fn requeued_messages_do_not_return_after_a_purge() {
    for seed in 0..SEEDS {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..100);
        let taken = Vec::from_iter((0..10).map(|_| rig.take(queue).unwrap().head.id));
        taken[1..]
            .iter()
            .for_each(|id| rig.store.requeue(queue, *id));
        assert_eq!(rig.store.purge(queue), 99);
        rig.publish(queue, 100..101);

        let disk = rig.cut_power();
        if seed % 2 == 0 {
            delete_indexes(&disk);
        }
        assert_eq!(Rig::open(disk).drain(queue), [0, 100]);
    }
}

#[test]
fn acks_are_durable_within_100_ms_unasked() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..10);
    rig.settle();
    rig.consume(queue, 7);
    rig.run(Duration::ZERO);
    rig.run(Duration::from_millis(100));
    assert_eq!(rig.restart().drain(queue), [7, 8, 9]);
}

/// Recovery takes a gap as proof that all before it was synced.
#[test]
fn crash_in_recovery_leaves_no_gap_among_the_newest_segments() {
    let halted_recovery = |seed, calls| {
        let (mut rig, _) = Rig::new(seed);
        rig.settle();
        let disk = rig.cut_power();
        disk.halt_after(calls);
        drop(Store::open_on(disk.clone(), options()));
        disk
    };
    let has_dropped_both_ready_segments =
        |calls: &u32| segment_numbers(&halted_recovery(0, *calls)) == [1];
    let calls = (0..200).find(has_dropped_both_ready_segments).unwrap();
    for seed in 0..100 {
        let disk = halted_recovery(seed, calls);
        disk.reboot(Crash::PowerCut);
        assert_ne!(segment_numbers(&disk), [1, 3]);
    }
}
