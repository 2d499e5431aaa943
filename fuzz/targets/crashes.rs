//! Operation sequences with crashes, against the model.
//!
//! With `WARREN_TRACE` set, it prints every operation and disk call.

#![no_main]

use tracing_subscriber::filter::LevelFilter;
use warren_storage::simulation::{self, Operation};

fn trace_if_asked() {
    if std::env::var_os("WARREN_TRACE").is_some() {
        let log = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE);
        log.without_time().with_target(false).init();
    }
}

fn run(input: &[u8]) {
    if let Some((seed, operations)) = input.split_first_chunk() {
        let operations = operations.as_chunks().0.iter().copied();
        let operations = Vec::from_iter(operations.map(Operation::from_bytes));
        simulation::run(u64::from_le_bytes(*seed), &operations);
    }
}

libfuzzer_sys::fuzz_target!(init: trace_if_asked(), |input: &[u8]| run(input));
