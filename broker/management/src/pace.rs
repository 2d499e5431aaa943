//! Long work that leaves room for clients.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long work of any size goes on before clients come first again.
const SLICE_MIN: Duration = Duration::from_micros(50);
/// On a busy machine a slice is as long as the wait for it was, up to this. Otherwise the work
/// would crawl, and clients there wait that long for each other anyway.
const SLICE_MAX: Duration = Duration::from_millis(2);
/// Reading the clock costs as much as a small step.
const STEPS_PER_LOOK: u32 = 32;

/// Lets any other thread that waits for this core have it. One that was woken here for a client
/// would otherwise wait for the kernel's next tick, which may be 4 ms away. Returns the time from
/// which the wait for the next slice counts.
pub(crate) fn give_way() -> Instant {
    let paused = Instant::now();
    std::thread::yield_now();
    paused
}

/// When a slice that begins now is over.
pub(crate) fn slice_end(paused: Instant) -> Instant {
    let now = Instant::now();
    now + (now - paused).clamp(SLICE_MIN, SLICE_MAX)
}

/// Counts a small step of work that does not need the broker, and gives way after each slice of them.
#[inline]
pub(crate) fn step() {
    thread_local! {
        static STEP_COUNT: Cell<u32> = const { Cell::new(0) };
        static SLICE_END: Cell<Instant> = Cell::new(Instant::now());
    }
    STEP_COUNT.set((STEP_COUNT.get() + 1) % STEPS_PER_LOOK);
    if STEP_COUNT.get() == 0 && Instant::now() >= SLICE_END.get() {
        SLICE_END.set(slice_end(give_way()));
    }
}

/// Drops a long list in steps.
pub(crate) fn discard<T>(list: Vec<T>) {
    list.into_iter().for_each(|_| step());
}
