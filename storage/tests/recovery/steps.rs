//! Upkeep over many queues is spread over many commits.

use crate::rig::{DISK_BYTES, Rig, options};
use std::time::Duration;
use warren_storage::disk::SimDisk;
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
