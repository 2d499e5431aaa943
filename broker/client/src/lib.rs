//! A small AMQP 0-9-1 client that leaves messages as bytes.
//!
//! A [`Connection`] dials, logs in and makes calls. After that its owner works on the two buffers
//! itself: it [`split`]s frames off the input, and appends to the output with a [`Framer`]. There
//! is no task, lock or allocation for a message, and properties are never decoded.
//!
//! The broker at the other end is not trusted. Whatever it sends gives at worst an [`Error`].

mod connection;
mod dial;
mod error;
mod handshake;
mod heartbeat;
mod methods;
mod tls;
mod wire;

pub use connection::{Connection, Socket};
pub use dial::connect;
pub use error::{Error, Result};
pub use handshake::{Identity, Server};
pub use methods::{REPLY_SUCCESS, encode, field_table, interpret, printable, short, unexpected};
pub use tls::{Tls, TlsError, TlsOptions, Trust};
pub use wire::{Confirm, Framer, Incoming, malformed, split};
