//! Fills a queue, drops the store as a crash would, opens it again and drains the queue in order.
//!
//! `cargo run --release -p warren-storage --example long_queue -- [MESSAGES]`

use std::error::Error;
use std::time::{Duration, Instant};
use warren_storage::disk::IoKind;
use warren_storage::{Content, Fetch, NewMessage, Options, QueueId, Store, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let count = std::env::args()
        .nth(1)
        .map_or(Ok(1_000_000), |text| text.parse())?;
    let directory = tempfile::tempdir_in(".")?;
    let open = || Store::open(directory.path(), IoKind::Auto, Options::default());
    let clock = Instant::now();

    let mut store = open()?;
    let queue = store.create_queue(true, b"numbers");
    fill(&mut store, queue, count, clock)?;
    println!(
        "{:.2?}: stored {count} messages, {:?}",
        clock.elapsed(),
        store.paging(queue)
    );
    drop(store);

    let mut store = open()?;
    println!(
        "{:.2?}: recovered {}",
        clock.elapsed(),
        store.depth(queue).ready
    );
    drain(&mut store, queue, clock);
    println!("{:.2?}: drained them in order", clock.elapsed());
    Ok(store.close()?)
}

fn fill(
    store: &mut Store,
    queue: QueueId,
    count: u64,
    clock: Instant,
) -> Result<(), Box<dyn Error>> {
    let targets = [Target {
        queue,
        priority: 0,
        persistent: true,
    }];
    for number in 0..count {
        let message = NewMessage {
            content: Content::Borrowed {
                envelope: &[],
                body: &number.to_le_bytes(),
            },
            enqueued_ms: 0,
            expires_ms: None,
        };
        store.append(&targets, message)?;
        if number % 1000 == 0 {
            commit(store, clock);
        }
        // Waiting for credit is what keeps memory flat.
        while !store.has_credit() && store.failure().is_none() {
            store.wait(Duration::from_millis(100));
            commit(store, clock);
        }
    }
    Ok(store.sync()?)
}

fn drain(store: &mut Store, queue: QueueId, clock: Instant) {
    let mut expected = 0_u64;
    loop {
        match store.take(queue) {
            Fetch::Ready(message) => {
                assert_eq!(message.body(), expected.to_le_bytes());
                store.remove(queue, message.head.id);
                expected += 1;
                if expected.is_multiple_of(1000) {
                    commit(store, clock);
                }
            }
            Fetch::Loading => {
                if !commit(store, clock) {
                    store.wait(Duration::from_millis(100));
                }
            }
            Fetch::Empty => return,
        }
    }
}

/// Returns whether anything happened.
fn commit(store: &mut Store, clock: Instant) -> bool {
    store.commit(clock.elapsed());
    std::iter::from_fn(|| store.next_event()).count() > 0
}
