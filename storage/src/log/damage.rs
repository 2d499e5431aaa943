//! Reports damaged bytes and keeps a copy of them.

use super::frame::FRAME_BYTES;
use super::name::FileName;
use super::reader::{ORIGIN_BYTES, Reader};
use super::record::MessageRecord;
use crate::disk::{Access, BLOCK_BYTES, Disk, Folder};
use crate::error::{Context, Result};
use crate::{Damage, QueueId};
use std::io::ErrorKind;
use std::ops::Range;

/// Describes `range`. Its queues are read from the damaged bytes, so they are only a good guess.
pub fn describe(reader: &mut Reader, range: Range<u32>) -> Damage {
    let skipped = FRAME_BYTES
        + if reader.name().packed {
            ORIGIN_BYTES
        } else {
            0
        };
    let mut places = Vec::new();
    let start = reader.bytes(range.start..range.end.min(range.start + BLOCK_BYTES as u32));
    if let Some(content) = start.ok().and_then(|start| start.get(skipped..))
        && MessageRecord::decode(content, &mut places).is_none()
    {
        places.clear();
    }
    Damage {
        path: Folder::Log.path(&reader.name().to_string()),
        offset_bytes: range.start.into(),
        length_bytes: range.len() as u64,
        queues: places.iter().map(|place| place.queue).collect(),
    }
}

/// Copies `range` aside and logs it. `queue` is the one known to have lost a message there.
pub fn report(
    disk: &dyn Disk,
    reader: &mut Reader,
    range: Range<u32>,
    queue: Option<QueueId>,
) -> Damage {
    let mut damage = describe(reader, range.clone());
    if let Some(queue) = queue.filter(|queue| !damage.queues.contains(queue)) {
        damage.queues = vec![queue];
    }
    if range.is_empty() {
        let (path, length_bytes) = (damage.path.display(), reader.length_bytes());
        tracing::error!("{path} ends early, at {length_bytes} bytes, and the rest of it is lost");
        return damage;
    }
    let copy = format!("{}-{}-{}", reader.name(), range.start, range.end);
    let kept = match keep(disk, reader, range, &copy) {
        Ok(()) => format!("a copy is in {}", Folder::Damaged.path(&copy).display()),
        Err(error) => error.to_string(),
    };
    tracing::error!(
        "{} is damaged at offset {} for {} bytes, and the records there are lost (queue ids {:?}); {kept}",
        damage.path.display(),
        damage.offset_bytes,
        damage.length_bytes,
        damage
            .queues
            .iter()
            .map(|queue| queue.0)
            .collect::<Vec<_>>(),
    );
    damage
}

/// Whether a file may have been kept whole, so that its blocks must not be written again.
pub fn may_be_kept(disk: &dyn Disk, file: FileName) -> bool {
    let opened = disk.open(Folder::Damaged, &file.to_string(), Access::Read);
    !opened.is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn keep(disk: &dyn Disk, reader: &mut Reader, range: Range<u32>, copy: &str) -> Result<()> {
    if reader.has_lost_blocks() {
        // Their copy is zeros, and the device may yet return them.
        let name = reader.name().to_string();
        (disk.link(Folder::Log, Folder::Damaged, &name)).context("keep", Folder::Log, &name)?;
    }
    let file = disk.open(Folder::Damaged, copy, Access::Write);
    let file = file.context("create", Folder::Damaged, copy)?;
    reader.copy_out(range, |bytes, offset_bytes| {
        file.write_at(bytes, offset_bytes)
            .context("write", Folder::Damaged, copy)
    })?;
    let synced = file.sync().and_then(|()| disk.sync_folder(Folder::Damaged));
    synced.context("sync", Folder::Damaged, copy)
}
