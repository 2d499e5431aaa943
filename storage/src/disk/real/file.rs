//! An open file.

use super::map::RealMap;
use crate::disk::{Access, AlignedBuffer, BLOCK_BYTES, File, Map};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

const ZEROS_BYTES: usize = 256 * 1024;

pub(super) struct RealFile {
    file: Arc<fs::File>,
    is_direct: bool,
}

impl RealFile {
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        let writable = access.is_writable();
        let file = fs::File::options()
            .read(true)
            .write(writable)
            .create(writable)
            .mode(0o600)
            .open(path)?;
        if access == Access::Direct {
            // The next process to open the directory waits for this lock, and so for our writes.
            file.lock_shared()?;
        }
        Ok(Self {
            is_direct: access.is_direct() && bypass_cache(&file),
            file: Arc::new(file),
        })
    }

    /// Reserves blocks where the file system has no call for it.
    fn grow_with_zeros(&self, length_bytes: u64) -> io::Result<()> {
        let old_length_bytes = self.length_bytes()?;
        if old_length_bytes >= length_bytes {
            return Ok(());
        }
        let zeros = AlignedBuffer::new(ZEROS_BYTES);
        let start = old_length_bytes.next_multiple_of(BLOCK_BYTES as u64);
        for offset_bytes in (start..length_bytes).step_by(ZEROS_BYTES) {
            let chunk_bytes = (length_bytes - offset_bytes).min(ZEROS_BYTES as u64);
            self.write_at(&zeros[..chunk_bytes as usize], offset_bytes)?;
        }
        self.file.set_len(length_bytes)
    }
}

/// Turns on direct I/O, and returns whether the file system agreed.
pub(super) fn bypass_cache(file: &fs::File) -> bool {
    set_direct(file, true).is_ok()
}

fn set_direct(file: &fs::File, is_direct: bool) -> io::Result<()> {
    cfg_select! {
        target_vendor = "apple" => { Ok(rustix::fs::fcntl_nocache(file, is_direct)?) }
        _ => {
            let mut flags = rustix::fs::OFlags::empty();
            flags.set(rustix::fs::OFlags::DIRECT, is_direct);
            Ok(rustix::fs::fcntl_setfl(file, flags)?)
        }
    }
}

impl AsFd for RealFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl File for RealFile {
    fn length_bytes(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset_bytes: u64) -> io::Result<usize> {
        let mut filled_bytes = 0;
        while filled_bytes < buffer.len() {
            let position = offset_bytes + filled_bytes as u64;
            let read = || rustix::io::pread(self, &mut buffer[filled_bytes..], position);
            let read_bytes = rustix::io::retry_on_intr(read)?;
            filled_bytes += read_bytes;
            // Only the file's end stops a direct read within a block.
            if read_bytes == 0 || (self.is_direct && read_bytes % BLOCK_BYTES != 0) {
                break;
            }
        }
        Ok(filled_bytes)
    }

    fn read_from_device(&self, block: &mut [u8], offset_bytes: u64) -> io::Result<usize> {
        // Opening the name again could find another file: a pack is replaced under its own name.
        set_direct(&self.file, true)?;
        let read = rustix::io::retry_on_intr(|| rustix::io::pread(self, &mut *block, offset_bytes));
        set_direct(&self.file, self.is_direct)?;
        Ok(read?)
    }

    fn write_at(&self, bytes: &[u8], offset_bytes: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset_bytes)
    }

    fn allocate(&self, length_bytes: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if length_bytes > 0 {
            use rustix::fs::{FallocateFlags, fallocate};
            use rustix::io::{Errno, retry_on_intr};

            match retry_on_intr(|| fallocate(self, FallocateFlags::empty(), 0, length_bytes)) {
                Err(Errno::OPNOTSUPP | Errno::NOSYS) => {}
                outcome => return Ok(outcome?),
            }
        }
        self.grow_with_zeros(length_bytes)
    }

    fn truncate(&self, length_bytes: u64) -> io::Result<()> {
        self.file.set_len(length_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        // `fdatasync`, or `F_FULLFSYNC` on macOS, where `fsync` stops at the drive's cache.
        self.file.sync_data()
    }

    fn forget_cached(&self) -> io::Result<()> {
        cfg_select! {
            target_vendor = "apple" => {
                // There is no call for it, but the log is written past the cache.
                Ok(())
            }
            _ => { Ok(rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?) }
        }
    }

    fn map(&self) -> io::Result<Box<dyn Map>> {
        Ok(Box::new(RealMap::new(Arc::clone(&self.file))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn zeros_reserve_the_new_part_and_spare_the_old() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        fs::write(&path, b"kept").unwrap();

        let file = RealFile::open(&path, Access::Direct).unwrap();
        let length_bytes = ZEROS_BYTES + 3 * BLOCK_BYTES;
        file.grow_with_zeros(length_bytes as u64).unwrap();
        file.grow_with_zeros(BLOCK_BYTES as u64).unwrap();

        let mut expected = b"kept".to_vec();
        expected.resize(length_bytes, 0);
        assert!(fs::read(&path).unwrap() == expected);
        assert!(fs::metadata(&path).unwrap().blocks() * 512 >= length_bytes as u64);
    }
}
