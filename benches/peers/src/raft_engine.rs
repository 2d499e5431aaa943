//! raft-engine, whose `write(batch, true)` ends with an `fdatasync` of the log file.

use std::path::Path;

use protobuf::well_known_types::BytesValue;
use raft_engine::{Config, Engine, LogBatch, MessageExt, ReadableSize};

const GROUP: u64 = 1;
const FETCH_ENTRIES: u64 = 1024;

/// Entries must be protobuf messages, and this is the thinnest there is.
struct Numbered;

impl MessageExt for Numbered {
    type Entry = BytesValue;

    /// Raft counts from 1.
    fn index(entry: &BytesValue) -> u64 {
        crate::number_of(&entry.value) + 1
    }
}

pub struct RaftEngine {
    engine: Engine,
    // Both are reused, so that the peer is not charged for our allocations.
    batch: LogBatch,
    entries: Vec<BytesValue>,
}

impl crate::Log for RaftEngine {
    fn open(directory: &Path) -> Self {
        let config = Config {
            dir: directory.to_str().expect("a UTF-8 path").into(),
            // Off: the bodies are noise, so trying to compress them would only cost it time.
            batch_compression_threshold: ReadableSize(0),
            ..Config::default()
        };
        Self {
            engine: Engine::open(config).expect("open"),
            batch: LogBatch::default(),
            entries: Vec::new(),
        }
    }

    fn append<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]>) {
        let mut count = 0;
        for body in bodies {
            if count == self.entries.len() {
                self.entries.push(BytesValue::new());
            }
            body.clone_into(&mut self.entries[count].value);
            count += 1;
        }
        self.batch
            .add_entries::<Numbered>(GROUP, &self.entries[..count])
            .expect("encode");
        self.engine.write(&mut self.batch, true).expect("write");
    }

    fn read(&mut self, mut visit: impl FnMut(&[u8])) {
        let end = self.engine.last_index(GROUP).unwrap_or(0) + 1;
        for first in (1..end).step_by(FETCH_ENTRIES as usize) {
            self.entries.clear();
            let until = end.min(first + FETCH_ENTRIES);
            self.engine
                .fetch_entries_to::<Numbered>(GROUP, first, until, None, &mut self.entries)
                .expect("fetch");
            self.entries.iter().for_each(|entry| visit(&entry.value));
        }
    }

    fn close(self) {}
}
