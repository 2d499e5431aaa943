//! Operation sequences with crashes, against the model.

#![no_main]

use warren_storage::simulation::{self, Operation};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((seed, operations)) = input.split_first_chunk() {
        let operations = operations
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(Operation::from_bytes);
        simulation::run(u64::from_le_bytes(*seed), &Vec::from_iter(operations));
    }
});
