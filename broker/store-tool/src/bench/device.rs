//! Measures the device with the writes that the log uses, and no engine.

use super::figures::Figures;
use crate::Outcome;
use std::sync::Arc;
use std::time::{Duration, Instant};
use warren_storage::disk::{Access, AlignedBuffer, BLOCK_BYTES, Disk, File, Folder, LogWrite};

const NAME: &str = "probe";
const FILE_BYTES_MAX: u64 = 1 << 30;
const LARGE_WRITE_BYTES: usize = 1 << 20;
const TIME_MAX: Duration = Duration::from_secs(1);

pub fn measure(disk: &dyn Disk, figures: &mut Figures) -> Outcome<()> {
    disk.create_folders()?;
    let file = disk.open(Folder::Log, NAME, Access::Direct)?;
    let file_bytes = FILE_BYTES_MAX.min(disk.space()?.free_bytes / 2);
    file.allocate(file_bytes)?;
    file.sync()?;
    let (fresh_bytes, fresh_per_s) = write(disk, &file, LARGE_WRITE_BYTES, file_bytes)?;
    let (_, rewritten_per_s) = write(disk, &file, LARGE_WRITE_BYTES, fresh_bytes)?;
    let (_, small_per_s) = write(disk, &file, BLOCK_BYTES, fresh_bytes)?;
    drop(file);
    disk.remove(Folder::Log, NAME)?;
    disk.sync_folder(Folder::Log)?;

    let megabytes = LARGE_WRITE_BYTES as f64 / 1e6;
    figures.add("device", "io", disk.description())?;
    figures.add("device", "syncs_per_s", small_per_s)?;
    figures.add("device", "fresh_mb_per_s", fresh_per_s * megabytes)?;
    figures.add("device", "rewritten_mb_per_s", rewritten_per_s * megabytes)?;
    Ok(())
}

/// Makes synced writes one after another, and returns how far they got and how many a second.
fn write(
    disk: &dyn Disk,
    file: &Arc<dyn File>,
    length_bytes: usize,
    end_bytes: u64,
) -> Outcome<(u64, f64)> {
    let mut buffer = AlignedBuffer::new(length_bytes);
    fastrand::fill(&mut buffer);
    let (started, step_bytes, mut number) = (Instant::now(), length_bytes as u64, 0);
    while (number + 1) * step_bytes <= end_bytes && started.elapsed() < TIME_MAX {
        disk.start_write(LogWrite {
            number,
            file: file.clone(),
            offset_bytes: number * step_bytes,
            buffer,
            length_bytes,
        });
        buffer = loop {
            match disk.finished_write() {
                Some((write, outcome)) => break outcome.map(|()| write.buffer)?,
                None => disk.wait(TIME_MAX),
            }
        };
        number += 1;
    }
    Ok((
        number * step_bytes,
        number as f64 / started.elapsed().as_secs_f64(),
    ))
}
