//! Compaction ends, and leaves nothing behind, whatever fails on the way.

use crate::rig::{DISK_BYTES, Rig};
use std::time::Duration;
use warren_storage::disk::{Faults, Folder, SimDisk, Worker};

#[test]
fn pack_from_a_failed_job_does_not_stay() {
    for seed in 0..8 {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..600);
        let held = rig.thin(queue, 10);
        rig.disk.set_faults(Faults {
            sync: 0.4,
            ..Faults::default()
        });
        (0..5).for_each(|_| rig.run(Duration::from_secs(1)));
        rig.disk.set_faults(Faults::default());
        rig.settle();

        let names = rig.disk.names(Folder::Log);
        let mut next = 0;
        for name in names
            .iter()
            .filter(|name| name.ends_with(".pack") || name.ends_with(".segment"))
        {
            let numbers = Vec::from_iter(
                name.split(['-', '.'])
                    .filter_map(|part| part.parse::<u32>().ok()),
            );
            assert!(numbers[0] >= next, "{names:?} overlap");
            next = numbers[numbers.len() - 1] + 1;
        }
        assert_eq!(rig.restart().drain(queue), held);
    }
}

#[test]
fn small_pack_of_fanout_does_not_hold_up_its_neighbours() {
    let (mut rig, queue) = Rig::new(0);
    let fans = [(); 6].map(|()| rig.store.create_queue(true, b"fan"));
    (0..3).for_each(|number| rig.append(&fans, number));
    for step in [1000, 1000, 6, 6] {
        rig.publish(queue, 2..300);
        rig.thin(queue, step);
        rig.settle();
    }
    assert!(rig.store.statistics().compactions > 1);
    assert_eq!(rig.restart().drain(fans[5]), [0, 1, 2]);
}

#[test]
fn backup_outlives_the_compaction_and_death_of_its_files() {
    for seed in 0..2 {
        let (mut rig, queue) = Rig::new(seed);
        rig.publish(queue, 0..1500);
        rig.thin(queue, 4);
        rig.settle();
        let mut rig = rig.restart();
        rig.disk.set_stalled(Worker::Compaction, true);
        let held = rig.thin(queue, 100);
        rig.run(Duration::from_secs(2));

        // The packs are now due to be compacted, and then die with their queue.
        let copy = SimDisk::new(seed, DISK_BYTES);
        rig.store.start_backup(copy.clone()).unwrap();
        rig.store.delete_queue(queue);
        rig.disk.set_stalled(Worker::Compaction, false);
        rig.run_until("the backup", |store| store.backup_progress().is_none());
        assert_eq!(Rig::open(copy).drain(queue), held);
    }
}
