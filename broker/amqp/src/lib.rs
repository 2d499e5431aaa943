//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! A [`Connection`] is given the bytes that arrived and the time, acts on the
//! [`Broker`](warren_core::Broker), and hands back the bytes to send. It holds no broker logic,
//! touches no socket and reads no clock.

mod connection;
mod exception;
mod wire;

pub use connection::{CLUSTER_IDENTITY, Connection, Peer, Status};
pub use exception::Exception;
pub use wire::decode::ContentHeader;
pub use wire::{MethodId, frame};
