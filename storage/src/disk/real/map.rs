//! Read-only mappings, whose faults are taken in a call that can fail.

#![allow(unsafe_code)]

use crate::disk::{Map, clip};
use memmap2::{Advice, Mmap};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fs, io};

/// Linux cuts each request for read-ahead to the device's window, which is this by default.
const PREFETCH_STEP_BYTES: usize = 128 * 1024;
/// A fault maps the pages around it too, and they must be unmapped again. For a lone small record,
/// such as one that is due out of order, that costs more than the read.
const MAPPED_COPY_BYTES_MIN: usize = 1024;

pub(super) struct RealMap {
    memory: Mmap,
    file: Arc<fs::File>,
}

impl RealMap {
    pub fn new(file: Arc<fs::File>) -> io::Result<Self> {
        // SAFETY: the directory's lock keeps other stores out, and the engine neither shrinks a
        // mapped file nor rewrites the part that it reads. Bytes leave only as copies, which are
        // checksummed afterwards.
        let memory = unsafe { Mmap::map(&*file)? };
        Ok(Self { memory, file })
    }

    /// Faults `range` in, and returns false if the system has no way to.
    #[cfg(target_os = "linux")]
    fn populate(&self, range: &Range<usize>) -> io::Result<bool> {
        use rustix::io::Errno;

        loop {
            let advice = Advice::PopulateRead;
            let Err(error) = self.memory.advise_range(advice, range.start, range.len()) else {
                return Ok(true);
            };
            match Errno::from_io_error(&error) {
                Some(Errno::INTR) => {}
                // Linux before 5.14.
                Some(Errno::INVAL) => return Ok(false),
                // This stands for the SIGBUS that a bare access would have raised.
                Some(Errno::FAULT) => return Err(Errno::IO.into()),
                _ => return Err(error),
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn populate(&self, _: &Range<usize>) -> io::Result<bool> {
        Ok(false)
    }

    fn copy_by_reading(&self, range: Range<usize>, copy: &mut Vec<u8>) -> io::Result<()> {
        let start = copy.len();
        copy.resize(start + range.len(), 0);
        self.file
            .read_exact_at(&mut copy[start..], range.start as u64)
            .inspect_err(|_| copy.truncate(start))
    }
}

impl Map for RealMap {
    fn length_bytes(&self) -> u64 {
        self.memory.len() as u64
    }

    fn prefetch(&self, range: Range<u64>) {
        let range = clip(range, self.memory.len());
        for start in range.clone().step_by(PREFETCH_STEP_BYTES) {
            let step_bytes = PREFETCH_STEP_BYTES.min(range.end - start);
            // Only a hint: the copy reports a failing device.
            let _ = self
                .memory
                .advise_range(Advice::WillNeed, start, step_bytes);
        }
    }

    fn copy(&self, range: Range<u64>, copy: &mut Vec<u8>) -> io::Result<()> {
        let range = clip(range, self.memory.len());
        if range.len() < MAPPED_COPY_BYTES_MIN || !self.populate(&range)? {
            return self.copy_by_reading(range, copy);
        }
        copy.extend_from_slice(&self.memory[range]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copy_without_populate_appends_all_or_nothing() {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(b"0123456789", 0).unwrap();
        let map = RealMap::new(Arc::new(file)).unwrap();

        let mut copy = b"x".to_vec();
        map.copy_by_reading(2..5, &mut copy).unwrap();
        map.copy_by_reading(8..12, &mut copy).unwrap_err();
        assert_eq!(copy, b"x234");
    }
}
