//! Opens a store whose files have been changed, then reads, writes and restarts it.
//!
//! Some changes come with a corrected checksum, so that they reach the decoders behind it. Nothing
//! may panic or hang, and unless a checksum was forged, no altered body may be delivered.

#![no_main]

#[allow(dead_code)]
#[path = "../../storage/tests/recovery/rig.rs"]
mod rig;

use rig::{DISK_BYTES, Rig};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use warren_storage::disk::{BLOCK_BYTES, Folder, SimDisk};
use warren_storage::{Fetch, QueueId, Store};

const MUTATIONS_MAX: usize = 16;
/// A forged count can promise any number of messages.
const TAKES_MAX: usize = 2000;

// From docs/format.md.
const FILE_HEADER_BYTES: usize = 2 * BLOCK_BYTES;
const FILE_HEADER_CHECKED_BYTES: usize = 28;
const FRAME_BYTES: usize = 11;
const INDEX_PAGE_BYTES: usize = 2048;

/// Bytes under one checksum.
#[derive(Clone)]
struct Sealed {
    checked: Range<usize>,
    checksum_at: usize,
    /// The part that is worth changing.
    fields: Range<usize>,
}

#[derive(Clone)]
struct File {
    folder: Folder,
    name: String,
    bytes: Vec<u8>,
    sealed: Arc<[Sealed]>,
    /// Offsets at which reads fail.
    lost: Vec<u64>,
}

static STORES: LazyLock<[Vec<File>; 2]> = LazyLock::new(|| [false, true].map(make_store));

/// A store with packs, index files, a checkpoint and a tail to replay. A rebuild adds a list of gaps.
fn make_store(was_rebuilt: bool) -> Vec<File> {
    let (mut rig, slow) = Rig::new(0);
    let fast = rig.store.create_queue(true, b"fast");
    rig.store.define(b"definition");
    for round in 0..5 {
        rig.publish(slow, round * 6..round * 6 + 6);
        rig.publish(fast, 0..40);
        rig.drain(fast);
    }
    if was_rebuilt {
        rig.settle();
        let disk = rig.close();
        rig::delete_indexes(&disk);
        rig = Rig::open(disk);
    }
    rig.publish(fast, 0..20);
    let parked = rig.take(slow).unwrap().head.id;
    rig.store.count_return(slow, parked);
    rig.store.park(slow, parked);
    rig.settle();
    rig.consume(slow, 2);
    let rejected = rig.take(fast).unwrap().head.id;
    rig.store.count_return(fast, rejected);
    let deleted = rig.store.create_queue(true, b"deleted");
    rig.store.delete_queue(deleted);
    rig.publish(slow, 30..33);

    let disk = rig.cut_power();
    let mut files = Vec::new();
    for folder in Folder::ALL {
        for name in disk.names(folder) {
            let bytes = disk.contents(folder, &name);
            let sealed = find_sealed(&name, &bytes).into();
            files.push(File {
                folder,
                name,
                bytes,
                sealed,
                lost: Vec::new(),
            });
        }
    }
    assert!(files.iter().any(|file| file.name.ends_with(".pack")));
    assert_eq!(files.iter().any(|file| file.name == "gaps"), was_rebuilt);
    files
}

fn find_sealed(name: &str, bytes: &[u8]) -> Vec<Sealed> {
    let before_checksum = |start: usize, checked_bytes: usize| Sealed {
        checked: start..start + checked_bytes,
        checksum_at: start + checked_bytes,
        fields: start..start + checked_bytes.min(128),
    };
    if name.ends_with(".index") {
        let pages = (0..bytes.len()).step_by(INDEX_PAGE_BYTES);
        return pages
            .map(|start| before_checksum(start, INDEX_PAGE_BYTES - 4))
            .collect();
    }
    let mut sealed = vec![before_checksum(0, FILE_HEADER_CHECKED_BYTES)];
    let mut at = FILE_HEADER_BYTES;
    while let Some(frame) = bytes.get(at..at + FRAME_BYTES) {
        let end = at + FRAME_BYTES + u32::from_le_bytes(frame[4..8].try_into().unwrap()) as usize;
        if frame[8] == 0 || end > bytes.len() {
            at = (at + 1).next_multiple_of(BLOCK_BYTES);
            continue;
        }
        let body = bytes[at..end]
            .windows(8)
            .position(|bytes| bytes == b"<message");
        sealed.push(Sealed {
            checked: at + 4..end,
            checksum_at: at,
            fields: at + FRAME_BYTES..body.map_or(end, |body| at + body),
        });
        at = end;
    }
    sealed
}

/// Overwrites bytes and corrects their checksum. A CRC changes by the same amount whatever it is
/// seeded with, so this needs no salt.
fn forge(bytes: &mut [u8], sealed: &Sealed, offset: usize, new: &[u8]) {
    if sealed.fields.is_empty() || sealed.checked.end.max(sealed.checksum_at + 4) > bytes.len() {
        return;
    }
    let before = crc32fast::hash(&bytes[sealed.checked.clone()]);
    let fields = &mut bytes[sealed.fields.clone()];
    overwrite(fields, offset, new);
    let change = before ^ crc32fast::hash(&bytes[sealed.checked.clone()]);
    let checksum = bytes[sealed.checksum_at..].iter_mut();
    checksum
        .zip(change.to_le_bytes())
        .for_each(|(byte, change)| *byte ^= change);
}

fn overwrite(bytes: &mut [u8], offset: usize, new: &[u8]) {
    let start = offset.checked_rem(bytes.len()).unwrap_or(0);
    bytes[start..]
        .iter_mut()
        .zip(new)
        .for_each(|(old, new)| *old = *new);
}

/// Returns whether it forged a checksum.
fn mutate(files: &mut Vec<File>, mutation: &[u8; 16]) -> bool {
    let [kind, file, other, low, high, length, new @ ..] = *mutation;
    let (at, other) = (usize::from(file) % files.len(), usize::from(other));
    let offset = usize::from(u16::from_le_bytes([low, high]));
    let new = &new[..1 + usize::from(length) % new.len()];
    let donor = files[other % files.len()].bytes.clone();
    let may_remove = files.len() > 1;
    let file = &mut files[at];
    match kind % 12 {
        _ if kind >= 240 => file.lost.push(offset as u64),
        // Under another segment's name, it may look like a pack's source or a file put back.
        _ if kind >= 228 => {
            let name = format!("{low:010}.segment");
            let copy = File {
                name,
                ..file.clone()
            };
            files.push(copy);
        }
        0 => overwrite(&mut file.bytes, offset, new),
        1 => overwrite(&mut file.bytes, offset / 512 * 512, &[new[0]; BLOCK_BYTES]),
        2 => file.bytes.resize(offset, new[0]),
        3 => file.bytes = donor,
        4 if may_remove => _ = files.remove(at),
        5 => {
            file.name = file.name.replacen(
                char::from(b'0' + new[0] % 10),
                &(low % 10).to_string(),
                1 + other % 12,
            )
        }
        _ => {
            forge(
                &mut file.bytes,
                &file.sealed[other % file.sealed.len()],
                offset,
                new,
            );
            return true;
        }
    }
    false
}

fn drain(rig: &mut Rig, queue: QueueId, is_forged: bool) {
    for _ in 0..TAKES_MAX {
        if let Some(parked) = rig.store.first_parked(queue) {
            rig.store.resume(queue, parked);
        }
        match rig.store.take(queue) {
            Fetch::Ready(message) => {
                assert!(is_forged || message.body() == rig::body(message.head.enqueued_ms));
                rig.store.remove(queue, message.head.id);
            }
            Fetch::Loading => rig.run(Duration::from_millis(300)),
            Fetch::Empty => return,
        }
    }
    assert!(is_forged, "queue {queue} never drains");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut files, mut is_forged) = (STORES[input.len() % 2].clone(), false);
    for mutation in input.as_chunks().0.iter().take(MUTATIONS_MAX) {
        is_forged |= mutate(&mut files, mutation);
    }
    let mut disk = SimDisk::new(0, DISK_BYTES);
    for file in files {
        disk.set_contents(file.folder, &file.name, Some(file.bytes));
        for offset_bytes in file.lost {
            disk.lose_block(file.folder, &file.name, offset_bytes);
        }
    }
    for _ in 0..2 {
        let Ok(store) = Store::open_on(disk.clone(), rig::options()) else {
            return;
        };
        let mut rig = Rig::with(store, disk);
        for queue in Vec::from_iter(rig.store.queues().map(|queue| queue.0)) {
            drain(&mut rig, queue, is_forged);
            rig.publish(queue, 100..103);
        }
        rig.run(Duration::from_secs(2));
        disk = rig.cut_power();
    }
});
