//! Runs the same durable appends and the same cold read-back on three logs, and prints one table.

mod mrecordlog;
mod raft_engine;
mod warren;

use std::path::Path;
use std::time::Instant;

use clap::Parser;
use warren_benches::{evict, noise, scratch};

/// Each body starts with its number.
const NUMBER_BYTES: usize = size_of::<u64>();

/// One queue of messages in a directory.
trait Log {
    fn open(directory: &Path) -> Self;
    /// Returns once every body would survive a power cut.
    fn append<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]>);
    /// Visits every body, oldest first.
    fn read(&mut self, visit: impl FnMut(&[u8]));
    fn close(self);
}

/// Compares Warren's storage engine with raft-engine and mrecordlog.
#[derive(Parser)]
struct Arguments {
    /// Stop each run of appends after this many syncs
    #[arg(long, default_value_t = 5000)]
    syncs: usize,
    /// Or after this many megabytes of bodies
    #[arg(long, default_value_t = 256)]
    megabytes: usize,
    /// Report the median of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy)]
struct Shape {
    body_bytes: usize,
    per_sync: usize,
}

/// Messages per second: appended, then read back.
type Rates = [f64; 2];

fn number_of(body: &[u8]) -> u64 {
    u64::from_le_bytes(*body.first_chunk().expect("a numbered body"))
}

fn measure<L: Log>(shape: Shape, arguments: &Arguments) -> Rates {
    let directory = scratch();
    let mut batch = noise(shape.body_bytes * shape.per_sync);
    let syncs = (arguments.megabytes * 1_000_000 / batch.len()).min(arguments.syncs);

    let mut log = L::open(directory.path());
    let (started, mut count) = (Instant::now(), 0_u64);
    for _ in 0..syncs.max(1) {
        for body in batch.chunks_mut(shape.body_bytes) {
            body[..NUMBER_BYTES].copy_from_slice(&count.to_le_bytes());
            count += 1;
        }
        log.append(batch.chunks(shape.body_bytes));
    }
    let appending = started.elapsed();
    log.close();
    evict(directory.path());

    // Opening is on the clock, because that is when mrecordlog does all of its reading.
    let (started, mut read) = (Instant::now(), 0);
    let mut log = L::open(directory.path());
    let mut originals = batch.chunks(shape.body_bytes).cycle();
    log.read(|body| {
        let original = originals.next().expect("a cycle has no end");
        assert!(number_of(body) == read && body[NUMBER_BYTES..] == original[NUMBER_BYTES..]);
        read += 1;
    });
    let reading = started.elapsed();
    log.close();
    assert_eq!(read, count, "messages were lost");
    [appending, reading].map(|elapsed| count as f64 / elapsed.as_secs_f64())
}

fn main() {
    let arguments = Arguments::parse();
    let logs = [
        measure::<warren::Warren>,
        measure::<raft_engine::RaftEngine>,
        measure::<mrecordlog::Mrecordlog>,
    ];
    println!("| Messages per second | Bytes | Per sync | Warren | raft-engine | mrecordlog |");
    println!("|---|--:|--:|--:|--:|--:|");
    for body_bytes in [64, 4096] {
        for per_sync in [1, 100, 10_000] {
            let shape = Shape {
                body_bytes,
                per_sync,
            };
            // The logs take turns, so that a disk that slows down does so for all of them.
            let runs: Vec<_> = (0..arguments.runs)
                .map(|_| logs.map(|measure| measure(shape, &arguments)))
                .collect();
            for (phase, name) in ["append", "reopen and read"].into_iter().enumerate() {
                print!("| {name} | {body_bytes} | {per_sync} |");
                for log in 0..logs.len() {
                    let mut rates: Vec<f64> = runs.iter().map(|run| run[log][phase]).collect();
                    rates.sort_by(f64::total_cmp);
                    print!(" {:.0} |", rates[rates.len() / 2]);
                }
                println!();
            }
        }
    }
}
