//! Looks inside a stopped store. Only [`repair`] changes anything.

mod check;
mod dump;

pub use check::{QueueSummary, Report, check, repair};
pub use dump::{Item, ItemKind, dump};
