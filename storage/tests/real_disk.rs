//! The promises of the real disk, under each kind of I/O.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, io, thread};
use warren_storage::disk::{
    self, Access, AlignedBuffer, BLOCK_BYTES, Disk, File, Folder, IoKind, LogWrite, OpenError,
    WRITES_IN_FLIGHT_MAX, Worker,
};

/// `Auto` is io_uring wherever the machine allows it.
fn on_each_kind(test: impl Fn(&Arc<dyn Disk>)) {
    for kind in [IoKind::Auto, IoKind::Plain] {
        let directory = tempfile::tempdir().unwrap();
        let disk = disk::open(directory.path(), kind).unwrap();
        disk.create_folders().unwrap();
        test(&disk);
    }
}

fn block_write(file: &Arc<dyn File>, number: u64) -> LogWrite {
    let mut buffer = AlignedBuffer::new(2 * BLOCK_BYTES);
    buffer.fill(number as u8 + 1);
    LogWrite {
        number,
        file: Arc::clone(file),
        offset_bytes: number * BLOCK_BYTES as u64,
        buffer,
        length_bytes: BLOCK_BYTES,
    }
}

fn next_finished(disk: &dyn Disk) -> (LogWrite, io::Result<()>) {
    loop {
        if let Some(finished) = disk.finished_write() {
            return finished;
        }
        disk.wait(Duration::MAX);
    }
}

#[test]
fn log_writes_land_where_asked_even_if_their_thread_exits() {
    on_each_kind(|disk| {
        let file = disk.open(Folder::Log, "log", Access::Direct).unwrap();
        let count = WRITES_IN_FLIGHT_MAX as u64;
        file.allocate(count * BLOCK_BYTES as u64).unwrap();
        for number in 0..count {
            let (disk, write) = (Arc::clone(disk), block_write(&file, number));
            let starter = thread::spawn(move || disk.start_write(write));
            starter.join().unwrap();
        }
        for _ in 0..count {
            next_finished(&**disk).1.unwrap();
        }
        assert!(disk.finished_write().is_none());

        let reader = disk.open(Folder::Log, "log", Access::Read).unwrap();
        let mut bytes = Vec::new();
        let map = reader.map().unwrap();
        map.prefetch(0..u64::MAX);
        map.copy(0..u64::MAX, &mut bytes).unwrap();
        let expected = (1..=count as u8).flat_map(|fill| [fill; BLOCK_BYTES]);
        assert!(bytes.into_iter().eq(expected));
    });
}

#[test]
fn refused_log_write_is_an_error() {
    on_each_kind(|disk| {
        disk.open(Folder::Log, "log", Access::Write).unwrap();
        let read_only = disk.open(Folder::Log, "log", Access::Read).unwrap();
        disk.start_write(block_write(&read_only, 0));
        next_finished(&**disk).1.unwrap_err();
    });
}

#[test]
fn quiesce_waits_for_writes() {
    on_each_kind(|disk| {
        let file = disk.open(Folder::Log, "log", Access::Direct).unwrap();
        disk.start_write(block_write(&file, 0));
        disk.quiesce();
        assert_eq!(file.length_bytes().unwrap(), BLOCK_BYTES as u64);
        assert!(disk.finished_write().is_none());
    });
}

#[test]
fn jobs_run_in_order_and_ring_the_doorbell() {
    on_each_kind(|disk| {
        let (sender, receiver) = mpsc::channel();
        for number in 0..100 {
            let sender = sender.clone();
            let job = move || sender.send(number).unwrap();
            disk.spawn(Worker::Reads, Box::new(job));
        }
        let mut seen = Vec::new();
        while seen.len() < 100 {
            disk.wait(Duration::MAX);
            seen.extend(receiver.try_iter());
        }
        assert!(seen.into_iter().eq(0..100));
    });
}

#[test]
fn page_that_cannot_be_read_is_an_error_and_not_a_signal() {
    on_each_kind(|disk| {
        let file = disk.open(Folder::Index, "index", Access::Write).unwrap();
        assert_eq!(file.map().unwrap().length_bytes(), 0);
        file.write_at(&vec![7; 1 << 18], 0).unwrap();
        let map = file.map().unwrap();
        file.truncate(0).unwrap();
        map.copy(0..1 << 18, &mut Vec::new()).unwrap_err();
    });
}

#[test]
fn block_read_from_the_device_leaves_the_file_readable_at_any_offset() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let disk = disk::open(directory.path(), IoKind::Plain).unwrap();
    disk.create_folders().unwrap();
    fs::write(directory.path().join(Folder::Log.path("log")), [7; 5000]).unwrap();
    let file = disk.open(Folder::Log, "log", Access::Read).unwrap();

    let mut block = AlignedBuffer::new(BLOCK_BYTES);
    match file.read_from_device(&mut block, BLOCK_BYTES as u64) {
        Ok(read_bytes) => assert_eq!(block[..read_bytes], [7; 5000 - BLOCK_BYTES]),
        Err(_) => assert!(disk.description().ends_with("through the page cache")),
    }
    assert_eq!(file.read_at(&mut [0; 10], 4995).unwrap(), 5);
}

#[test]
fn allocate_reserves_blocks_and_never_shrinks() {
    let directory = tempfile::tempdir().unwrap();
    let disk = disk::open(directory.path(), IoKind::Auto).unwrap();
    disk.create_folders().unwrap();
    let file = disk.open(Folder::Log, "log", Access::Direct).unwrap();
    file.allocate(1 << 20).unwrap();
    file.allocate(4096).unwrap();

    let metadata = fs::metadata(directory.path().join(Folder::Log.path("log"))).unwrap();
    assert_eq!(metadata.len(), 1 << 20);
    assert!(metadata.blocks() * 512 >= 1 << 20);
}

#[test]
fn directory_is_private_and_held_by_one_store() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("new/data");
    let first = disk::open(&path, IoKind::Auto).unwrap();
    assert!(!first.description().is_empty());
    let mode = fs::metadata(&path).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);

    let refusal = disk::open(&path, IoKind::Auto).err().unwrap();
    assert!(matches!(refusal, OpenError::Locked { .. }), "{refusal}");
    assert_eq!(fs::read_dir(&path).unwrap().count(), 0);

    drop(first);
    disk::open(&path, IoKind::Auto).unwrap();
}

#[test]
fn open_waits_for_a_log_file_that_outlived_its_owner() {
    let directory = tempfile::tempdir().unwrap();
    let first = disk::open(directory.path(), IoKind::Auto).unwrap();
    first.create_folders().unwrap();
    let orphan = first.open(Folder::Log, "log", Access::Direct).unwrap();
    drop(first);

    let late_write = thread::spawn(move || {
        for _ in 0..20 {
            orphan.sync().unwrap();
        }
        orphan.write_at(&AlignedBuffer::new(1), 0).unwrap();
    });
    let second = disk::open(directory.path(), IoKind::Auto).unwrap();
    let file = second.open(Folder::Log, "log", Access::Read).unwrap();
    assert_eq!(file.length_bytes().unwrap(), BLOCK_BYTES as u64);
    late_write.join().unwrap();
}

#[test]
fn file_in_place_of_the_directory_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal = disk::open(file.path(), IoKind::Plain).err().unwrap();
    let line = refusal.to_string();
    assert!(line.contains(file.path().to_str().unwrap()), "{line}");
    assert!(line.contains("not a directory"), "{line}");
}

#[test]
fn io_kinds_parse_as_they_print() {
    for kind in [IoKind::Auto, IoKind::Uring, IoKind::Plain] {
        assert_eq!(kind.to_string().to_uppercase().parse(), Ok(kind));
    }
    "aio".parse::<IoKind>().unwrap_err();
}
