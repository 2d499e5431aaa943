//! The engine against the model.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warren_storage::simulation::{self, Coverage, Operation, Reached};

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    let operation = any::<[u8; Operation::BYTES]>().prop_map(Operation::from_bytes);
    proptest::collection::vec(operation, 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn engine_matches_the_model_through_crashes(seed: u64, operations in operations()) {
        simulation::run(seed, &operations);
    }
}

#[test]
fn seeded_runs_pass_and_reach_everything() {
    let mut coverage = Coverage::default();
    for seed in 0..30 {
        coverage += simulation::run_seed(seed);
    }
    for reached in Reached::ALL {
        assert!(coverage[*reached] > 0, "no {}", reached.label());
    }
}

#[test]
fn seed_replays_exactly() {
    for seed in 100..102 {
        assert_eq!(simulation::run_seed(seed), simulation::run_seed(seed));
    }
}
