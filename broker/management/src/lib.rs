//! RabbitMQ's HTTP API and Prometheus metrics, on top of the core's operations.
//!
//! A [`Server`] runs on a thread of its own. It takes the broker for about 50 µs at a time,
//! and sorts, filters and encodes in between, so that looking at a large broker does not slow it.
//! Tags and permissions are checked by the core, and nothing here decides what a request may do.

mod api;
mod call;
mod error;
mod fields;
mod guard;
mod import;
mod link;
mod listing;
mod metrics;
mod pace;
mod routes;
mod server;
mod socket;
mod trends;

pub use api::{Host, Process};
pub use import::{Import, ImportError};
pub use server::{Ports, Server, ServerError, Site};
