//! The simulator must be as cruel as a real disk may be, and no more.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use warren_storage::disk::{
    Access, AlignedBuffer, BLOCK_BYTES, Crash, Disk, Faults, File, Folder, LogWrite, SimDisk,
};

const CAPACITY_BYTES: u64 = 16 * BLOCK_BYTES as u64;

/// A disk with a durable file of two blocks of ones.
fn disk_with_file(seed: u64, access: Access) -> (Arc<SimDisk>, Arc<dyn File>) {
    let disk = SimDisk::new(seed, CAPACITY_BYTES);
    disk.set_contents(Folder::Log, "file", Some(vec![1; 2 * BLOCK_BYTES]));
    let file = disk.open(Folder::Log, "file", access).unwrap();
    (disk, file)
}

/// The different results of a scenario over many seeds.
fn outcomes<T: Ord>(scenario: impl Fn(u64) -> T) -> BTreeSet<T> {
    (0..300).map(scenario).collect()
}

fn block_states(disk: &SimDisk) -> Vec<&'static str> {
    let state = |block: &[u8]| match BTreeSet::from_iter(block.iter().copied()) {
        values if values == [1].into() => "old",
        values if values == [2].into() => "new",
        values if values == [1, 2].into() => "torn",
        _ => "garbage",
    };
    let bytes = disk.contents(Folder::Log, "file");
    bytes.chunks(BLOCK_BYTES).map(state).collect()
}

fn start_block_write(disk: &SimDisk, file: Arc<dyn File>) {
    let mut buffer = AlignedBuffer::new(BLOCK_BYTES);
    buffer.fill(2);
    disk.start_write(LogWrite {
        number: 0,
        file,
        offset_bytes: 0,
        buffer,
        length_bytes: BLOCK_BYTES,
    });
}

#[test]
fn power_cut_may_do_anything_to_a_touched_block_and_nothing_to_others() {
    let seen = outcomes(|seed| {
        let (disk, file) = disk_with_file(seed, Access::Direct);
        start_block_write(&disk, file);
        disk.reboot(Crash::PowerCut);
        block_states(&disk)
    });
    let expected = ["garbage", "new", "old", "torn"].map(|first| vec![first, "old"]);
    assert_eq!(seen, expected.into());
}

#[test]
fn finished_and_synced_writes_survive() {
    let seen = outcomes(|seed| {
        let (disk, file) = disk_with_file(seed, Access::Direct);
        let buffered = disk.open(Folder::Log, "file", Access::Write).unwrap();
        let second_block = BLOCK_BYTES as u64;
        buffered.write_at(&[2; BLOCK_BYTES], second_block).unwrap();
        buffered.sync().unwrap();
        drop(buffered);
        start_block_write(&disk, file);
        assert!(disk.step());
        disk.finished_write().unwrap().1.unwrap();
        disk.reboot(Crash::PowerCut);
        block_states(&disk)
    });
    assert_eq!(seen, [vec!["new", "new"]].into());
}

#[test]
fn kill_keeps_what_a_later_power_cut_can_still_lose() {
    let seen = outcomes(|seed| {
        let (disk, file) = disk_with_file(seed, Access::Write);
        file.write_at(&[2; 2 * BLOCK_BYTES], 0).unwrap();
        drop(file);
        disk.reboot(Crash::Kill);
        assert_eq!(block_states(&disk), ["new", "new"]);
        disk.reboot(Crash::PowerCut);
        block_states(&disk)
    });
    assert!(seen.contains(&vec!["old", "new"]));
}

#[test]
fn failed_sync_hides_its_loss_until_the_cache_is_dropped() {
    let seen = outcomes(|seed| {
        let (disk, file) = disk_with_file(seed, Access::Write);
        file.write_at(&[2; BLOCK_BYTES], 0).unwrap();
        disk.set_faults(Faults {
            sync: 1.0,
            ..Faults::default()
        });
        file.sync().unwrap_err();
        disk.set_faults(Faults::default());
        file.sync().unwrap();
        assert_eq!(block_states(&disk)[0], "new");
        file.forget_cached().unwrap();
        block_states(&disk)[0]
    });
    assert!(seen.contains("old"));
}

#[test]
fn any_subset_of_unsynced_names_survives_and_renames_are_atomic() {
    let seen = outcomes(|seed| {
        let (disk, _) = disk_with_file(seed, Access::Read);
        disk.rename(Folder::Log, "file", "moved").unwrap();
        disk.open(Folder::Log, "new", Access::Write).unwrap();
        disk.reboot(Crash::PowerCut);
        disk.names(Folder::Log).join(" ")
    });
    let expected = ["file", "file new", "moved", "moved new"].map(String::from);
    assert_eq!(seen, expected.into());
}

#[test]
fn full_disk_spares_allocated_blocks_and_frees_only_closed_files() {
    let (disk, file) = disk_with_file(0, Access::Write);
    disk.fill(0);
    file.write_at(&[2; 2 * BLOCK_BYTES], 0).unwrap();
    let refusal = file.allocate(CAPACITY_BYTES).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::StorageFull);

    disk.remove(Folder::Log, "file").unwrap();
    assert_eq!(disk.space().unwrap().free_bytes, 0);
    drop(file);
    assert_eq!(disk.space().unwrap().free_bytes, 2 * BLOCK_BYTES as u64);
}

#[test]
fn halted_disk_fails_every_call_until_the_reboot() {
    let disk = SimDisk::new(0, CAPACITY_BYTES);
    disk.halt_after(1);
    disk.create_folders().unwrap();
    disk.list(Folder::Log).unwrap_err();
    disk.reboot(Crash::Kill);
    disk.list(Folder::Log).unwrap();
}

#[test]
#[should_panic(expected = "shrank while it was mapped")]
fn shrinking_a_mapped_file_is_caught() {
    let (_disk, file) = disk_with_file(0, Access::Write);
    let _map = file.map().unwrap();
    file.truncate(0).unwrap();
}
