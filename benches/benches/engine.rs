//! The storage engine on a real disk. Each iteration is a job of fixed size, prepared off the clock.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use tempfile::TempDir;
use warren_benches::{Driver, evict, noise, scratch};
use warren_storage::{Mode, Options, QueueId, Store};

const BODY_SIZES: [usize; 2] = [64, 4096];
/// The bodies in one job. It is twice the default cache, so that no job is served from that.
const JOB_BYTES: usize = 64 << 20;

/// A new store with one durable queue.
fn fresh(options: Options) -> (TempDir, Driver, QueueId) {
    let directory = scratch();
    let mut driver = Driver::open(directory.path(), options);
    let queue = driver.store.create_queue(true, b"bench");
    driver.run_until(Store::is_settled);
    (directory, driver, queue)
}

fn timed(job: impl FnOnce()) -> Duration {
    let started = Instant::now();
    job();
    started.elapsed()
}

/// Registers a job that says how long its measured part took.
fn measure(
    criterion: &mut Criterion,
    (group, case): (&str, &str),
    messages: Option<u64>,
    mut job: impl FnMut() -> Duration,
) {
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat);
    if let Some(messages) = messages {
        group.throughput(Throughput::Elements(messages));
    }
    group.bench_function(case, |bencher| {
        bencher.iter_custom(|iterations| (0..iterations).map(|_| job()).sum());
    });
    group.finish();
}

/// Appends and waits for the device, in a store that is already recycling its segments.
fn append(criterion: &mut Criterion) {
    const SYNCS_MAX: u64 = 200;
    for body in BODY_SIZES.map(noise) {
        for per_sync in [1, 100, 10_000] {
            let syncs = ((JOB_BYTES / body.len()) as u64 / per_sync).min(SYNCS_MAX);
            let case = format!("{} B, {per_sync} per sync", body.len());
            let mut store = None;
            measure(criterion, ("append", &case), Some(syncs * per_sync), || {
                let (_, driver, queue) = store.get_or_insert_with(|| fresh(Options::default()));
                driver.store.purge(*queue);
                driver.run_until(Store::is_settled);
                timed(|| (0..syncs).for_each(|_| driver.fill(*queue, &body, per_sync)))
            });
            // The store must stop before its directory goes.
            if let Some((_directory, driver, _)) = store {
                driver.store.close().expect("close");
            }
        }
    }
}

/// Drains a backlog of which nothing is in memory or in the page cache.
fn cold_read(criterion: &mut Criterion) {
    for body in BODY_SIZES.map(noise) {
        let count = (JOB_BYTES / body.len()) as u64;
        measure(
            criterion,
            ("cold read", &format!("{} B", body.len())),
            Some(count),
            || {
                let (directory, mut driver, queue) = fresh(Options::default());
                driver.fill(queue, &body, count);
                driver.store.close().expect("close");
                evict(directory.path());
                let mut driver = Driver::open(directory.path(), Options::default());
                timed(|| assert_eq!(driver.drain(queue, |read| assert_eq!(read, body)), count))
            },
        );
    }
}

/// Removes taken messages, and waits until the removals are durable.
fn ack(criterion: &mut Criterion) {
    const COUNT: u64 = 200_000;
    let body = noise(64);
    for (case, shuffled) in [("in order", false), ("shuffled", true)] {
        measure(criterion, ("ack", case), Some(COUNT), || {
            let (_directory, mut driver, queue) = fresh(Options::default());
            driver.fill(queue, &body, COUNT);
            let taken = std::iter::from_fn(|| driver.take(queue));
            let mut ids: Vec<_> = taken.map(|message| message.head.id).collect();
            if shuffled {
                fastrand::Rng::with_seed(0).shuffle(&mut ids);
            }
            let elapsed = timed(|| {
                ids.iter().for_each(|&id| driver.store.remove(queue, id));
                driver.sync();
            });
            assert_eq!(driver.store.depth(queue), Default::default());
            elapsed
        });
    }
}

/// Sends a burst out to the log and the index files, and brings it back.
fn paging(criterion: &mut Criterion) {
    let body = noise(256);
    let count = (JOB_BYTES / body.len()) as u64;
    for (case, mode) in [("default", Mode::Default), ("lazy", Mode::Lazy)] {
        measure(criterion, ("paging", case), Some(count), || {
            let (_directory, mut driver, queue) = fresh(Options::default());
            driver.store.set_mode(queue, mode);
            timed(|| {
                driver.fill(queue, &body, count);
                driver.run_until(|store| store.paging(queue).delta > count / 2);
                assert_eq!(driver.drain(queue, |read| assert_eq!(read, body)), count);
            })
        });
    }
}

/// Reclaims a log in which a tenth of every segment is still needed.
fn compaction(criterion: &mut Criterion) {
    const KEEP_ONE_IN: u64 = 10;
    let body = noise(1024);
    let count = (JOB_BYTES / body.len()) as u64;
    // The waste that is let be scales with the segment, and at the usual size would cover the job.
    let options = Options {
        segment_bytes: Some(1 << 20),
        ..Options::default()
    };
    measure(
        criterion,
        ("compaction", "a tenth live"),
        Some(count),
        || {
            let (_directory, mut driver, kept) = fresh(options.clone());
            let dropped = driver.store.create_queue(true, b"dropped");
            for number in 0..count {
                driver.append(
                    if number % KEEP_ONE_IN == 0 {
                        kept
                    } else {
                        dropped
                    },
                    &body,
                );
            }
            driver.sync();
            driver.run_until(Store::is_settled);
            let elapsed = timed(|| {
                driver.store.purge(dropped);
                driver.store.request_checkpoint();
                driver.run_until(|store| {
                    store.is_settled() && store.statistics().log_bytes < JOB_BYTES as u64 / 2
                });
            });
            assert!(driver.store.statistics().compactions > 0);
            let intact = driver.drain(kept, |read| assert_eq!(read, body));
            assert_eq!(intact, count.div_ceil(KEEP_ONE_IN));
            elapsed
        },
    );
}

/// From a crash to the first message, with a cold page cache.
fn recovery(criterion: &mut Criterion) {
    let body = noise(64);
    for backlog in [30_000, 300_000, 3_000_000] {
        measure(
            criterion,
            ("recovery", &format!("{backlog} messages")),
            None,
            || {
                let (directory, mut driver, queue) = fresh(Options::default());
                driver.fill(queue, &body, backlog);
                drop(driver);
                evict(directory.path());
                let started = Instant::now();
                let mut driver = Driver::open(directory.path(), Options::default());
                black_box(driver.take(queue).expect("the first message"));
                let elapsed = started.elapsed();
                assert_eq!(driver.store.depth(queue).ready, backlog - 1);
                elapsed
            },
        );
    }
}

criterion_group! {
    name = engine;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(3));
    targets = append, cold_read, ack, paging, compaction, recovery
}
criterion_main!(engine);
