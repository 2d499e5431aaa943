//! The broker in one thread, on a simulated disk and a clock that the test moves.
//!
//! These tests cover what cannot be arranged around a real process: a sync that has not finished, a
//! power cut at every step, and input cut at any byte. The client side is `amq-protocol`, so they
//! also check the broker's own codec against an independent one.

mod admission;
mod bounds;
mod bulk;
mod codec;
mod deadlines;
mod definitions;
mod disorder;
mod durability;
mod jobs;
mod world;
