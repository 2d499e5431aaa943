//! Taken messages that have given up their slots, because a consumer holds very many. Each keeps
//! only its size, in about a tenth of the memory.

use std::collections::BTreeMap;

const CHUNK_LENGTH: u64 = 16;
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Spilled {
    /// Body sizes, by sequence divided by [`CHUNK_LENGTH`].
    chunks: BTreeMap<u64, [u32; CHUNK_LENGTH as usize]>,
    pub count: u64,
    pub body_bytes: u64,
}

impl Spilled {
    pub fn insert(&mut self, sequence: u64, body_bytes: u32) {
        let chunk = self
            .chunks
            .entry(sequence / CHUNK_LENGTH)
            .or_insert([ABSENT; _]);
        chunk[(sequence % CHUNK_LENGTH) as usize] = body_bytes;
        self.count += 1;
        self.body_bytes += u64::from(body_bytes);
    }

    pub fn contains(&self, sequence: u64) -> bool {
        let chunk = self.chunks.get(&(sequence / CHUNK_LENGTH));
        chunk.is_some_and(|chunk| chunk[(sequence % CHUNK_LENGTH) as usize] != ABSENT)
    }

    /// Returns the size of the message's body, if it was here.
    pub fn remove(&mut self, sequence: u64) -> Option<u32> {
        let chunk = self.chunks.get_mut(&(sequence / CHUNK_LENGTH))?;
        let body_bytes = std::mem::replace(&mut chunk[(sequence % CHUNK_LENGTH) as usize], ABSENT);
        if *chunk == [ABSENT; _] {
            self.chunks.remove(&(sequence / CHUNK_LENGTH));
        }
        (body_bytes != ABSENT).then(|| {
            self.count -= 1;
            self.body_bytes -= u64::from(body_bytes);
            body_bytes
        })
    }

    pub fn iter_from(&self, start: u64) -> impl Iterator<Item = u64> {
        (self.chunks.range(start / CHUNK_LENGTH..))
            .flat_map(|(&number, chunk)| (number * CHUNK_LENGTH..).zip(chunk))
            .filter(move |&(sequence, &body_bytes)| sequence >= start && body_bytes != ABSENT)
            .map(|(sequence, _)| sequence)
    }
}
