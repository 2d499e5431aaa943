//! What the tasks of a running broker share.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Context;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tokio::time::Sleep;
use warren_config::Config;
use warren_core::{Broker, Clock};
use warren_management::Host;

const NO_PANIC: &str = "a panic ends the process";
/// How long the management server lets others go first, and how often it looks whether they have.
const COURTESY_MAX: Duration = Duration::from_millis(2);
const COURTESY_STEP: Duration = Duration::from_micros(20);

pub struct Node {
    pub config: Arc<Config>,
    /// Locked once for each read from a socket, and never during a socket's system call.
    broker: Mutex<Broker>,
    /// How many threads wait for that lock. It is touched only when the lock is taken.
    waiting: AtomicUsize,
    /// A copy of [`Broker::has_credit`], so that deciding whether to read takes no lock.
    has_credit: AtomicBool,
    origin: Instant,
    /// Each connection holds a receiver. Nothing is ever sent.
    presence: watch::Sender<()>,
}

pub fn read_clock(origin: Instant) -> Clock {
    Clock {
        monotonic: origin.elapsed(),
        wall_ms: SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as u64,
    }
}

impl Node {
    pub fn new(config: Config, broker: Broker, origin: Instant) -> Self {
        Self {
            config: Arc::new(config),
            has_credit: AtomicBool::new(broker.has_credit()),
            broker: Mutex::new(broker),
            waiting: AtomicUsize::new(0),
            origin,
            presence: watch::Sender::new(()),
        }
    }

    pub fn with_broker<T>(&self, act: impl FnOnce(&mut Broker, Clock) -> T) -> T {
        let mut broker = self.broker.try_lock().unwrap_or_else(|_| {
            self.waiting.fetch_add(1, Ordering::Relaxed);
            let broker = self.broker.lock().expect(NO_PANIC);
            self.waiting.fetch_sub(1, Ordering::Relaxed);
            broker
        });
        // Read under the lock, so that the broker never sees time go back.
        let result = act(&mut broker, read_clock(self.origin));
        self.has_credit
            .store(broker.has_credit(), Ordering::Relaxed);
        result
    }

    pub fn has_credit(&self) -> bool {
        self.has_credit.load(Ordering::Relaxed)
    }

    pub fn into_broker(self) -> Broker {
        self.broker.into_inner().expect(NO_PANIC)
    }

    /// Counts as a connection until it is dropped.
    pub fn presence(&self) -> impl Send + use<> {
        self.presence.subscribe()
    }

    pub async fn all_disconnected(&self) {
        self.presence.closed().await;
    }

    pub fn timer(&self) -> Timer {
        Timer {
            origin: self.origin,
            sleep: Box::pin(tokio::time::sleep(Duration::ZERO)),
        }
    }
}

impl Host for Node {
    /// The lock is not fair. A listing that took it slice after slice would have it back before a
    /// waiting thread had woken, and so would hold clients up from its start to its end.
    fn lend(&self, visit: &mut dyn FnMut(&mut Broker, Clock)) {
        let began = Instant::now();
        while self.waiting.load(Ordering::Relaxed) > 0 && began.elapsed() < COURTESY_MAX {
            std::thread::sleep(COURTESY_STEP);
        }
        self.with_broker(visit);
    }
}

/// Waits until the runtime has polled its sockets, and the tasks that they woke have had a turn.
///
/// A plain yield ends as soon as anything wakes the task. A publisher and the pump wake each other,
/// and would keep the runtime from its sockets for dozens of turns.
pub async fn give_way() {
    // This fails only when the runtime stops, and the caller with it.
    let _ = tokio::spawn(tokio::task::yield_now()).await;
}

/// Wakes a task at a time on the broker's clock.
pub struct Timer {
    origin: Instant,
    sleep: Pin<Box<Sleep>>,
}

impl Timer {
    /// Has the task woken at `deadline` or sooner. Returns whether that time has come.
    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        deadline: Option<Duration>,
        now: Duration,
    ) -> bool {
        // The runtime's timers would round this up to the next millisecond.
        if deadline.is_some_and(|deadline| deadline <= now) {
            return true;
        }
        let Some(deadline) = deadline.map(|deadline| (self.origin + deadline).into()) else {
            return false;
        };
        // Moving a timer costs more than an early wake-up, so it only ever moves closer.
        if self.sleep.is_elapsed() || deadline < self.sleep.deadline() {
            self.sleep.as_mut().reset(deadline);
        }
        self.sleep.as_mut().poll(context).is_ready()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[tokio::test]
    async fn giving_way_lets_a_socket_in_however_often_the_task_is_woken() {
        let (near, mut far) = UnixStream::pair().unwrap();
        near.set_nonblocking(true).unwrap();
        let near = tokio::net::UnixStream::from_std(near).unwrap();
        let reader = tokio::spawn(async move { near.readable().await });
        far.write_all(b"x").unwrap();

        let busy = tokio::spawn(async move {
            for _ in 0..2 {
                let mut giving_way = std::pin::pin!(give_way());
                std::future::poll_fn(|context| {
                    let outcome = giving_way.as_mut().poll(context);
                    context.waker().wake_by_ref();
                    outcome
                })
                .await;
            }
            reader.is_finished()
        });
        assert!(busy.await.unwrap());
    }
}
