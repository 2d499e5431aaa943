//! A crash-safe storage engine for very long message queues.
//!
//! A [`Store`] keeps any number of queues in one checksummed, append-only log. Its memory and its
//! restart time do not grow with the backlog, one sync serves every queue, and a message that goes
//! to many queues is written once. It knows nothing of protocols or sockets.
//!
//! ```
//! use warren_storage::disk::IoKind;
//! use warren_storage::{Content, Fetch, NewMessage, Options, Store, Target};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut store = Store::open(directory.path(), IoKind::Auto, Options::default())?;
//! let queue = store.create_queue(true, b"orders");
//! let message = NewMessage {
//!     content: Content::Borrowed { envelope: b"", body: b"hello" },
//!     enqueued_ms: 0,
//!     expires_ms: None,
//! };
//! store.append(&[Target { queue, priority: 0, persistent: true }], message)?;
//! store.sync()?; // It now survives a power cut.
//!
//! let Fetch::Ready(message) = store.take(queue) else { panic!("a new message is cached") };
//! assert_eq!(message.body(), b"hello");
//! store.remove(queue, message.head.id);
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `examples/long_queue.rs` shows the loop for a queue that does not fit in memory.

mod catalog;
mod checkpoint;
pub mod disk;
mod error;
mod header;
mod ids;
mod index;
pub mod inspect;
mod latencies;
mod log;
mod memory;
mod message;
mod options;
mod queue;
mod recovery;
mod salvage;
mod sequence_set;
pub mod simulation;
mod status;
mod store;
mod varint;
mod whole_file;

pub use error::StoreError;
pub use ids::{DefinitionId, LaneId, MessageId, QueueId, Ticket};
pub use latencies::Latencies;
pub use memory::anonymous_bytes;
pub use message::{Content, Due, Fetch, Head, MESSAGE_BYTES_MAX, Message, NewMessage, Target};
pub use options::{Options, Watermark};
pub use queue::Mode;
pub use status::{Alarms, Damage, Depth, Event, Paging, Statistics};
pub use store::{BackupProgress, Cursor, Portion, Store};

/// The version of the files that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u16 = 1;
