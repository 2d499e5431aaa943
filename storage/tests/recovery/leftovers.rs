//! Log files that a start does not expect: put back by hand, or left beside their pack by a crash.

use crate::rig::{Rig, body, check, delete_indexes, find};
use warren_storage::disk::{Folder, SimDisk};

const MESSAGES: u64 = 400;

#[test]
fn file_put_back_after_a_start_without_it_is_never_freed() {
    // The last is in the newest segment, whose number a careless start would use again.
    for (number, rebuilds_before, rebuilds_after) in [
        (140, false, false),
        (140, true, false),
        (140, false, true),
        (MESSAGES - 1, false, false),
        (MESSAGES - 1, true, true),
    ] {
        let (mut rig, queue) = Rig::new(0);
        rig.publish(queue, 0..MESSAGES);
        rig.settle();
        let disk = rig.close();
        let name = find(&disk, &body(number)).unwrap().0;
        let bytes = disk.contents(Folder::Log, &name);
        disk.set_contents(Folder::Log, &name, None);
        if rebuilds_before {
            delete_indexes(&disk);
        }

        // What is held ends up in a pack that spans the gap.
        let mut rig = Rig::open(disk).restart();
        rig.publish(queue, 1000..1200);
        let held = rig.thin(queue, 20);
        rig.settle();
        let disk = rig.close();
        assert!(!disk.names(Folder::Log).contains(&name));
        disk.set_contents(Folder::Log, &name, Some(bytes.clone()));
        if rebuilds_after {
            delete_indexes(&disk);
        }
        assert_eq!(check(&disk).returned_files, [Folder::Log.path(&name)]);

        let mut rig = Rig::open(disk);
        assert_eq!(rig.drain(queue), held);
        rig.settle();
        assert!(rig.close().contents(Folder::Log, &name) == bytes);
    }
}

fn log_files(disk: &SimDisk) -> Vec<(String, Vec<u8>)> {
    let names = disk.names(Folder::Log).into_iter();
    Vec::from_iter(names.map(|name| (name.clone(), disk.contents(Folder::Log, &name))))
}

#[test]
fn damaged_pack_is_mended_from_the_sources_that_a_crash_left() {
    let harms: [fn(&mut Vec<u8>, usize); 4] = [
        |bytes, at| bytes[at] ^= 1,
        |bytes, at| bytes[..at].fill(0),
        |bytes, at| bytes.truncate(at),
        |bytes, _| bytes.clear(),
    ];
    for (harm, has_all_sources) in harms.into_iter().zip([false, true, true, true]) {
        let (mut rig, queue) = Rig::new(0);
        rig.publish(queue, 0..MESSAGES);
        rig.settle();
        let (sources, needed) = (log_files(&rig.disk), find(&rig.disk, &body(141)).unwrap().0);
        let held = rig.thin(queue, 20);
        rig.settle();
        let disk = rig.cut_power();

        let (pack, at) = find(&disk, &body(141)).unwrap();
        let (first, last) = pack.strip_suffix(".pack").unwrap().split_once('-').unwrap();
        assert!(first < last);
        let mut bytes = disk.contents(Folder::Log, &pack);
        harm(&mut bytes, at);
        disk.set_contents(Folder::Log, &pack, Some(bytes));
        for (name, bytes) in sources {
            let is_source = !name.ends_with(".spare")
                && name
                    .get(..first.len())
                    .is_some_and(|it| (first..=last).contains(&it));
            if is_source && (has_all_sources || name == needed) {
                disk.set_contents(Folder::Log, &name, Some(bytes));
            }
        }

        let mut rig = Rig::open(disk);
        assert_eq!(rig.store.statistics().damaged_records, 1);
        rig.settle();
        let disk = rig.close();
        let report = check(&disk);
        assert!(report.is_sound(), "{report:?}");
        assert!(!disk.names(Folder::Log).contains(&needed));
        assert_eq!(Rig::open(disk).drain(queue), held);
    }
}
