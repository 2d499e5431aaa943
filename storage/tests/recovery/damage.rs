//! Bytes that change, and files that vanish, while the store is stopped.

use crate::rig::{Rig, body, delete_indexes};
use std::sync::Arc;
use warren_storage::disk::{Folder, SimDisk};
use warren_storage::{QueueId, Store, StoreError};

const MESSAGES: u64 = 200;

fn stopped_store() -> (Arc<SimDisk>, QueueId) {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..MESSAGES);
    rig.settle();
    (rig.close(), queue)
}

fn flip(disk: &SimDisk, folder: Folder, name: &str, at: usize) {
    let mut bytes = disk.contents(folder, name);
    bytes[at] ^= 0x10;
    disk.set_contents(folder, name, Some(bytes));
}

/// Flips the last byte of a message's body, and returns the file and the offset.
fn flip_message(disk: &SimDisk, number: u64) -> (String, u64) {
    let body = body(number);
    let find = |name: String| {
        let bytes = disk.contents(Folder::Log, &name);
        let start = bytes.windows(body.len()).position(|bytes| bytes == body)?;
        Some((name, start + body.len() - 1))
    };
    let (name, at) = disk.names(Folder::Log).into_iter().find_map(find).unwrap();
    flip(disk, Folder::Log, &name, at);
    (name, at as u64)
}

fn all_but(lost: u64, end: u64) -> Vec<u64> {
    (0..end).filter(|number| *number != lost).collect()
}

#[test]
fn flipped_byte_costs_one_message_and_is_reported_and_kept() {
    for rebuilds in [false, true] {
        let (disk, queue) = stopped_store();
        let (name, at) = flip_message(&disk, 77);
        let bytes = disk.contents(Folder::Log, &name);
        if rebuilds {
            delete_indexes(&disk);
        }

        let mut rig = Rig::open(disk);
        assert_eq!(rig.drain(queue), all_but(77, MESSAGES));
        rig.settle();
        let [damage] = &rig.damage[..] else {
            panic!("expected one report: {:?}", rig.damage);
        };
        let range = damage.offset_bytes..damage.offset_bytes + damage.length_bytes;
        assert_eq!(damage.path, Folder::Log.path(&name));
        assert!(range.contains(&at), "{damage:?}");
        assert_eq!(damage.queues, [queue]);
        assert_eq!(rig.store.statistics().damaged_records, 1);

        let disk = rig.cut_power();
        let copy = disk.contents(Folder::Damaged, &disk.names(Folder::Damaged)[0]);
        assert!(copy == bytes[range.start as usize..range.end as usize]);
    }
}

#[test]
fn flipped_byte_in_the_replayed_tail_is_not_taken_for_a_torn_write() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..30);
    let disk = rig.cut_power();
    flip_message(&disk, 12);

    let mut rig = Rig::open(disk);
    assert_eq!(rig.drain(queue), all_but(12, 30));
    assert_eq!(rig.store.statistics().damaged_records, 1);
}

#[test]
fn compaction_carries_on_past_a_damaged_message() {
    let (disk, queue) = stopped_store();
    flip_message(&disk, 40);
    let mut rig = Rig::open(disk);
    let held = rig.thin(queue, 20);
    rig.settle();
    assert!(rig.store.statistics().compactions > 0);
    assert_eq!(rig.restart().drain(queue), held);
}

#[test]
fn damaged_or_missing_index_or_checkpoint_is_rebuilt() {
    let names = stopped_store().0.names(Folder::Index);
    assert!(names.len() > 2, "{names:?}");
    let harms: [fn(&SimDisk, &str); 3] = [
        |disk, name| disk.set_contents(Folder::Index, name, None),
        |disk, name| disk.set_contents(Folder::Index, name, Some(Vec::new())),
        |disk, name| {
            // Past the checkpoint's header, which has a spare copy.
            let at = if name == "checkpoint" { 8192 + 20 } else { 40 };
            flip(disk, Folder::Index, name, at);
        },
    ];
    for (name, harm) in names.iter().flat_map(|name| harms.map(|harm| (name, harm))) {
        let (disk, queue) = stopped_store();
        harm(&disk, name);
        let mut rig = Rig::open(disk);
        assert_eq!(rig.drain(queue), Vec::from_iter(0..MESSAGES), "{name}");
        assert_eq!(rig.store.statistics().rebuilds, 1, "{name}");
        assert_eq!(rig.damage, []);
    }
}

#[test]
fn newer_format_is_refused_untouched() {
    let snapshot = |disk: &SimDisk| {
        let files = |folder| {
            disk.names(folder)
                .into_iter()
                .map(move |name| (disk.contents(folder, &name), name))
        };
        Vec::from_iter(Folder::ALL.into_iter().flat_map(files))
    };
    let whole = stopped_store().0;
    let log = whole.names(Folder::Log).into_iter();
    let log = log.filter(|name| name.ends_with(".segment"));
    let files = log.map(|name| (Folder::Log, name));
    for (folder, name) in files.chain([(Folder::Index, "checkpoint".to_owned())]) {
        let (disk, _) = stopped_store();
        for version_at in [6, 4096 + 6] {
            flip(&disk, folder, &name, version_at);
        }
        let before = snapshot(&disk);
        let refusal = Store::open_on(disk.clone(), crate::rig::options()).err();
        assert!(
            matches!(refusal, Some(StoreError::NewerFormat { .. })),
            "{name}: {refusal:?}"
        );
        assert!(snapshot(&disk) == before);
    }
}

#[test]
fn newer_pack_deep_in_a_long_log_is_refused() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..1000);
    rig.settle();
    let disk = rig.close();
    // As a later release would leave it, had it crashed before it wrote a checkpoint.
    let pack = "0000000030-0000000031.pack";
    let newer_header = [&b"WARREN\xFF\0"[..], &[0; 4088]].concat();
    disk.set_contents(Folder::Log, pack, Some(newer_header.repeat(2)));
    let refusal = Store::open_on(disk, crate::rig::options()).err();
    assert!(
        matches!(&refusal, Some(StoreError::NewerFormat { path, .. }) if path.ends_with(pack)),
        "{refusal:?}"
    );
}
