//! The wire format.
//!
//! What each message needs, which is publish, deliver, ack and content frames, is read and written
//! here in place and without allocating. The other methods are `amq-protocol`'s.

pub(crate) mod decode;
pub(crate) mod encode;
pub mod frame;
pub(crate) mod method;

/// A method's class and its number within that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

pub(crate) const BASIC_CLASS: u16 = 60;

#[allow(missing_docs, reason = "the constants have the protocol's names")]
impl MethodId {
    pub const NONE: Self = Self(0, 0);
    pub const CONNECTION_CLOSE: Self = Self(10, 50);
    pub const CONNECTION_CLOSE_OK: Self = Self(10, 51);
    pub const CHANNEL_OPEN: Self = Self(20, 10);
    pub const CHANNEL_CLOSE: Self = Self(20, 40);
    pub const CHANNEL_CLOSE_OK: Self = Self(20, 41);
    pub const QOS: Self = Self(BASIC_CLASS, 10);
    pub const PUBLISH: Self = Self(BASIC_CLASS, 40);
    pub const DELIVER: Self = Self(BASIC_CLASS, 60);
    pub const GET_OK: Self = Self(BASIC_CLASS, 71);
    pub const RETURN: Self = Self(BASIC_CLASS, 50);
    pub const ACK: Self = Self(BASIC_CLASS, 80);
    pub const REJECT: Self = Self(BASIC_CLASS, 90);
    pub const NACK: Self = Self(BASIC_CLASS, 120);

    /// As it starts a method frame's payload.
    #[inline]
    pub const fn to_bytes(self) -> [u8; 4] {
        ((self.0 as u32) << 16 | self.1 as u32).to_be_bytes()
    }
}
