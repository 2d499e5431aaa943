//! The frame around every record: a checksum, a length and a kind.
//!
//! Checksums are seeded with the file's salt and the record's offset. So neither what a recycled
//! file held before, nor a copy of a record inside a message, can pass as a record.

/// Checksum (4), content length (4), kind (1) and a check on those two (2).
pub const FRAME_BYTES: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Opens each write to a segment.
    Write = 1,
    Message = 2,
    Control = 3,
    /// Ends a pack, or lists the gaps.
    Table = 4,
    /// One increment of the checkpoint.
    Increment = 5,
}

/// The fields of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub kind: Kind,
    /// The size of the frame and its content.
    pub record_bytes: u32,
}

#[inline]
pub fn seed(salt: u32, offset_bytes: u32) -> u32 {
    salt ^ offset_bytes
}

/// Fills in the frame at the start of `record`, whose content is already in place.
#[inline]
pub fn seal(record: &mut [u8], kind: Kind, seed: u32) {
    describe(record, kind, seed);
    sum(record, seed);
}

/// The first half of [`seal`]: all of the frame but its checksum.
#[inline]
pub fn describe(record: &mut [u8], kind: Kind, seed: u32) {
    let content_bytes = (record.len() - FRAME_BYTES) as u32;
    record[4..8].copy_from_slice(&content_bytes.to_le_bytes());
    record[8] = kind as u8;
    record[9..11].copy_from_slice(&check(seed, content_bytes, kind as u8).to_le_bytes());
}

/// The second half, for the record at the start of `bytes`. Returns the record's size.
#[inline]
pub fn sum(bytes: &mut [u8], seed: u32) -> usize {
    let content_bytes = u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]);
    let record_bytes = FRAME_BYTES + content_bytes as usize;
    let checksum = checksum(seed, &bytes[4..record_bytes]);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
    record_bytes
}

/// Reads a frame without its content. This is cheap enough to try at every byte of a damaged file.
#[inline]
pub fn peek(bytes: &[u8], seed: u32) -> Option<Frame> {
    let frame = peek_unchecked(bytes)?;
    let content_bytes = frame.record_bytes - FRAME_BYTES as u32;
    let stored = u16::from_le_bytes([bytes[9], bytes[10]]);
    (check(seed, content_bytes, frame.kind as u8) == stored).then_some(frame)
}

/// What `bytes` say, if they are a frame.
#[inline]
pub fn peek_unchecked(bytes: &[u8]) -> Option<Frame> {
    let &[_, _, _, _, l0, l1, l2, l3, kind, _, _] = bytes.first_chunk()?;
    let content_bytes = u32::from_le_bytes([l0, l1, l2, l3]);
    Some(Frame {
        kind: match kind {
            1 => Kind::Write,
            2 => Kind::Message,
            3 => Kind::Control,
            4 => Kind::Table,
            5 => Kind::Increment,
            _ => return None,
        },
        record_bytes: content_bytes.checked_add(FRAME_BYTES as u32)?,
    })
}

/// The one seed under which `record` matches its checksum, if the frame's check agrees with it.
pub fn seed_of(record: &[u8]) -> Option<u32> {
    const POLYNOMIAL: u32 = 0xEDB8_8320;

    let (stored, rest) = record.split_first_chunk()?;
    let undo_bit = |state: u32, _| match state >> 31 {
        0 => state << 1,
        _ => (state ^ POLYNOMIAL) << 1 | 1,
    };
    let undo_byte = |state, &byte| (0..u8::BITS).fold(state, undo_bit) ^ u32::from(byte);
    let seed = !rest.iter().rfold(!u32::from_le_bytes(*stored), undo_byte);
    peek(record, seed).map(|_| seed)
}

/// Whether `record`, which starts with a frame, matches its checksum.
#[inline]
pub fn is_whole(record: &[u8], seed: u32) -> bool {
    record
        .split_first_chunk()
        .is_some_and(|(stored, rest)| u32::from_le_bytes(*stored) == checksum(seed, rest))
}

#[inline]
pub fn checksum(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

#[inline]
fn check(seed: u32, content_bytes: u32, kind: u8) -> u16 {
    let fields = u64::from(seed) << 32 | u64::from(content_bytes);
    ((fields ^ u64::from(kind) << 24).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as u16
}
