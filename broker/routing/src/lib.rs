//! Field tables, and the routing table of one exchange.
//!
//! Nothing here knows what a destination is, so the same code routes to queues and to other
//! exchanges.
//!
//! ```
//! use warren_routing::{Bindings, ExchangeKind, Table, TableRef};
//!
//! let mut bindings = Bindings::new(ExchangeKind::Topic, &Table::new())?;
//! bindings.bind(7, b"errors", b"*.error.#", &Table::new())?;
//!
//! let mut destinations = Vec::new();
//! bindings.route(b"disk.error.full", TableRef::EMPTY, &mut destinations);
//! assert_eq!(destinations, [7]);
//! # Ok::<(), warren_routing::RoutingError>(())
//! ```

mod bindings;
mod consistent_hash;
mod destinations;
mod headers;
mod hops;
mod kind;
mod table;
mod table_ref;
mod topic;
mod trie;

pub use bindings::{Bindings, RoutingError};
pub use consistent_hash::HashProperty;
pub use destinations::Destination;
pub use hops::{HopLimit, RECEIVED_FROM};
pub use kind::ExchangeKind;
pub use table::{Table, Value};
pub use table_ref::{TABLE_DEPTH_CEILING, TableError, TableRef, ValueRef};
