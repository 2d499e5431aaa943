//! The checkpoint: the catalog as it stood at one point of the log, so that a start replays only
//! what came after.
//!
//! It is a journal of increments, each with the queues and definitions that changed. Any run of
//! increments from the first is a true checkpoint, so a torn one costs only a longer replay.

pub mod image;
pub mod journal;
