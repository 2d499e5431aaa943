//! A crash-safe storage engine for very long message queues.

pub mod disk;
