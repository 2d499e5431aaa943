//! Memory that direct I/O accepts.

use super::BLOCK_BYTES;
use std::ops::{Deref, DerefMut};

/// Zeroed bytes that start on a block boundary and are a whole number of blocks long.
#[derive(Debug, Default)]
pub struct AlignedBuffer {
    memory: Vec<u8>,
    start: usize,
    length_bytes: usize,
}

impl AlignedBuffer {
    /// A buffer of at least `length_bytes`.
    pub fn new(length_bytes: usize) -> Self {
        let length_bytes = length_bytes.next_multiple_of(BLOCK_BYTES);
        let memory = vec![0; length_bytes + BLOCK_BYTES];
        let address = memory.as_ptr().addr();
        Self {
            start: address.next_multiple_of(BLOCK_BYTES) - address,
            memory,
            length_bytes,
        }
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.length_bytes]
    }
}

impl DerefMut for AlignedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.length_bytes]
    }
}
