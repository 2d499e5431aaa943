//! Checkpoints that take many commits, and those that fail.

use crate::rig::{DISK_BYTES, Rig, options};
use std::time::Duration;
use warren_storage::disk::{Faults, SimDisk, Worker};
use warren_storage::{Options, Store};

#[test]
fn checkpoint_in_steps_overtakes_publishers_and_misses_nothing() {
    let disk = SimDisk::new(1, DISK_BYTES);
    let options = Options {
        step_queues_max: 1,
        ..options()
    };
    let mut rig = Rig::with(Store::open_on(disk.clone(), options).unwrap(), disk);
    let queues = Vec::from_iter((0..12).map(|_| rig.store.create_queue(true, b"queue")));
    rig.store.request_checkpoint();

    // Each commit changes more queues than a step takes.
    let mut rounds = 0;
    while rig.store.statistics().checkpoints == 0 {
        rig.append(&queues[..5], rounds);
        rig.run(Duration::ZERO);
        rounds += 1;
        assert!(rounds < 20, "the checkpoint never catches up");
    }
    assert!(rounds > 1, "one commit did it all");
    rig.sync();

    let mut rig = rig.restart();
    assert_eq!(rig.store.statistics().rebuilds, 0);
    for (at, &queue) in queues.iter().enumerate() {
        let count = if at < 5 { rounds } else { 0 };
        assert_eq!(rig.drain(queue), Vec::from_iter(0..count));
    }
}

#[test]
fn checkpoints_are_never_added_behind_one_whose_sync_failed() {
    for seed in 0..20 {
        let (mut rig, queue) = Rig::new(seed);
        // So large that the file is added to, and not replaced.
        rig.store.define(&[0; 60_000]);
        rig.settle();
        rig.publish(queue, 0..10);
        rig.settle();
        rig.disk.set_stalled(Worker::Checkpoints, true);
        rig.store.define(&[1; 10_000]);
        rig.sync();
        rig.store.request_checkpoint();
        rig.run(Duration::ZERO);
        rig.disk.set_faults(Faults {
            sync: 1.0,
            ..Faults::default()
        });
        rig.disk.set_stalled(Worker::Checkpoints, false);
        rig.run(Duration::ZERO);
        rig.disk.set_faults(Faults::default());

        // The page cache outlives the process.
        drop(rig.store);
        let mut rig = Rig::open(rig.disk);
        rig.publish(queue, 10..30);
        rig.settle();
        let statistics = rig.restart().store.statistics();
        assert!(
            statistics.replayed_bytes < 10_000,
            "seed {seed}: {statistics:?}"
        );
    }
}
