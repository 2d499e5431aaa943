//! Gives small payloads a home without an allocation each.

use bytes::{Bytes, BytesMut};

/// One kept payload keeps its whole chunk alive, so chunks stay small.
const CHUNK_BYTES_MAX: usize = 32 << 10;

#[derive(Default)]
pub struct Arena {
    chunk: BytesMut,
    chunk_bytes: usize,
}

impl Arena {
    /// Joins an envelope and a body.
    #[inline]
    pub fn copy(&mut self, envelope: &[u8], body: &[u8]) -> Bytes {
        let payload_bytes = envelope.len() + body.len();
        if payload_bytes > CHUNK_BYTES_MAX / 4 {
            return copy_alone(envelope, body);
        }
        if self.chunk.capacity() < payload_bytes && !self.chunk.try_reclaim(payload_bytes) {
            // Chunks start small, so that a queue with one message pays for one.
            self.chunk_bytes = (2 * self.chunk_bytes).clamp(payload_bytes, CHUNK_BYTES_MAX);
            self.chunk = BytesMut::with_capacity(self.chunk_bytes);
        }
        self.chunk.extend_from_slice(envelope);
        self.chunk.extend_from_slice(body);
        self.chunk.split().freeze()
    }
}

/// Joins an envelope and a body in an allocation of their own.
pub fn copy_alone(envelope: &[u8], body: &[u8]) -> Bytes {
    [envelope, body].concat().into()
}
