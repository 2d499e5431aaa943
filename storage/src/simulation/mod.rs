//! Runs the real engine on the simulated disk, and compares it with a plain model.
//!
//! A run is a list of [`Operation`]s and a seed for everything that they leave open, so it replays
//! exactly. A broken invariant is a panic, like the engine's own assertions.
//!
//! ```
//! use warren_storage::simulation::{Reached, run_seed};
//!
//! let coverage = run_seed(7);
//! assert!(coverage[Reached::Publish] > 0);
//! ```

mod backup;
mod checks;
mod consume;
mod coverage;
mod harness;
mod model;
mod operation;
mod publish;
mod restart;
mod tamper;
mod walk;

pub use coverage::{Coverage, Reached};
pub use operation::{Afterwards, Operation, Size, Stop, Tamper};

use harness::Harness;

/// Runs the operations that `seed` stands for.
///
/// # Panics
/// If the engine breaks a promise.
pub fn run_seed(seed: u64) -> Coverage {
    run(seed, &Operation::sequence(seed))
}

/// Runs `operations`, then stops the faults, and checks that every queue drains and that the disk
/// is given back. The seed chooses the options, the scheduling and what each crash destroys.
///
/// # Panics
/// If the engine breaks a promise.
pub fn run(seed: u64, operations: &[Operation]) -> Coverage {
    let mut harness = Harness::new(seed);
    for operation in operations {
        harness.apply(*operation);
    }
    harness.finish()
}
