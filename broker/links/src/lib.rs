//! Shovels, federated exchanges and federated queues.
//!
//! All three are one thing, a *link*: a consumer on one connection and a publisher on another, with
//! a [`Relay`] between them that acknowledges a message only once the destination has it. An end
//! on this broker is a connection too, in memory, so a link meets every check that a client does.
//!
//! `settings` reads the parameters, and `plan` turns them and the policies into the links that ought
//! to run. The `supervisor` keeps a task running for each. Plans follow from the definitions alone,
//! and a link keeps nothing that it cannot find again at its two ends.

mod declare;
mod dial;
mod error;
mod host;
mod link;
mod plan;
mod pump;
mod relay;
mod settings;
mod source;
mod status;
mod supervisor;

pub use host::Host;
pub use plan::{Kind, LinkName};
pub use relay::{AckMode, Relay, Rules, Stamp, Trail};
pub use settings::{check, check_reach, without_passwords};
pub use status::{State, Status};
pub use supervisor::Links;
