//! Open files and maps of the simulated disk.

use super::Shared;
use super::folder::InodeId;
use super::machine::Call;
use crate::disk::{Access, BLOCK_BYTES, File, Map, clip};
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct SimFile {
    shared: Arc<Shared>,
    pub inode: InodeId,
    pub access: Access,
}

impl SimFile {
    /// Takes over a handle that the caller has counted.
    pub fn new(shared: Arc<Shared>, inode: InodeId, access: Access) -> Self {
        Self {
            shared,
            inode,
            access,
        }
    }

    pub fn assert_aligned(&self, buffer: &[u8], offset_bytes: u64) {
        let values = [buffer.as_ptr().addr(), buffer.len(), offset_bytes as usize];
        assert!(
            !self.access.is_direct() || values.iter().all(|value| value % BLOCK_BYTES == 0),
            "direct I/O of {} bytes at {offset_bytes} is not aligned",
            buffer.len(),
        );
    }

    fn assert_writable(&self) {
        assert!(self.access.is_writable(), "a read-only file was changed");
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.shared.machine().inode(self.inode).handles -= 1;
    }
}

impl File for SimFile {
    fn length_bytes(&self) -> io::Result<u64> {
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("measure #{}", self.inode))?;
        Ok(machine.inode(self.inode).bytes().len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset_bytes: u64) -> io::Result<usize> {
        self.assert_aligned(buffer, offset_bytes);
        let range = offset_bytes..offset_bytes.saturating_add(buffer.len() as u64);
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("read #{} {range:?}", self.inode))?;
        let inode = machine.inode(self.inode);
        let bytes = inode.read(clip(range, inode.bytes().len()))?;
        buffer[..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn read_from_device(&self, block: &mut [u8], offset_bytes: u64) -> io::Result<usize> {
        self.read_at(block, offset_bytes)
    }

    fn write_at(&self, bytes: &[u8], offset_bytes: u64) -> io::Result<()> {
        self.assert_writable();
        self.assert_aligned(bytes, offset_bytes);
        let range = offset_bytes..offset_bytes + bytes.len() as u64;
        let mut machine = self.shared.enter();
        let was_halted = machine.is_halted();
        let outcome = machine.call(Call::Write, format_args!("write #{} {range:?}", self.inode));
        let end_bytes = match outcome {
            Ok(()) => range.end,
            Err(_) if was_halted => return outcome,
            Err(_) => machine.rng.u64(range.start..=range.end),
        };
        let (end_bytes, room) = machine.room(self.inode, end_bytes);
        let mut written_bytes = end_bytes.saturating_sub(offset_bytes) as usize;
        if self.access == Access::Direct {
            written_bytes -= written_bytes % BLOCK_BYTES;
        }
        let inode = machine.inode(self.inode);
        inode.write(&bytes[..written_bytes], offset_bytes as usize);
        outcome.and(room)
    }

    fn allocate(&self, length_bytes: u64) -> io::Result<()> {
        self.assert_writable();
        let mut machine = self.shared.enter();
        let action = format_args!("allocate #{} to {length_bytes}", self.inode);
        machine.call(Call::Write, action)?;
        // Like ext4, keep what could be had.
        let (end_bytes, room) = machine.room(self.inode, length_bytes);
        let inode = machine.inode(self.inode);
        if end_bytes as usize > inode.bytes().len() {
            inode.set_length(end_bytes as usize);
        }
        room
    }

    fn truncate(&self, length_bytes: u64) -> io::Result<()> {
        self.assert_writable();
        let mut machine = self.shared.enter();
        let action = format_args!("truncate #{} to {length_bytes}", self.inode);
        machine.call(Call::Write, action)?;
        machine.inode(self.inode).set_length(length_bytes as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.shared.enter();
        let was_halted = machine.is_halted();
        let outcome = machine.call(Call::Sync, format_args!("sync #{}", self.inode));

        match outcome {
            Ok(()) => machine.inode(self.inode).sync(),
            Err(_) if was_halted => {}
            Err(_) => machine.fail_sync(self.inode),
        }
        outcome
    }

    fn forget_cached(&self) -> io::Result<()> {
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("forget #{}", self.inode))?;
        machine.inode(self.inode).forget_cached();
        Ok(())
    }

    fn map(&self) -> io::Result<Box<dyn Map>> {
        let mut machine = self.shared.enter();
        machine.call(Call::Read, format_args!("map #{}", self.inode))?;
        let inode = machine.inode(self.inode);
        inode.handles += 1;
        inode.maps += 1;
        Ok(Box::new(SimMap {
            length_bytes: inode.bytes().len(),
            file: Self::new(Arc::clone(&self.shared), self.inode, Access::Read),
        }))
    }
}

struct SimMap {
    file: SimFile,
    length_bytes: usize,
}

impl Drop for SimMap {
    fn drop(&mut self) {
        self.file.shared.machine().inode(self.file.inode).maps -= 1;
    }
}

impl Map for SimMap {
    fn length_bytes(&self) -> u64 {
        self.length_bytes as u64
    }

    fn prefetch(&self, _range: Range<u64>) {}

    fn copy(&self, range: Range<u64>, copy: &mut Vec<u8>) -> io::Result<()> {
        let (inode, range) = (self.file.inode, clip(range, self.length_bytes));
        let mut machine = self.file.shared.enter();
        machine.call(Call::Read, format_args!("copy #{inode} {range:?}"))?;
        copy.extend_from_slice(machine.inode(inode).read(range)?);
        Ok(())
    }
}
