//! The task that commits the store and does the broker's background work.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::unix::pipe::Receiver;
use warren_core::Stop;

use super::node::{Node, give_way};

/// Runs until the store fails.
pub async fn run(node: Arc<Node>) -> io::Result<()> {
    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let disk = node.with_broker(|broker, _| {
        broker.set_pump_waker(waker);
        Arc::clone(broker.store().disk())
    });
    let doorbell = disk.doorbell().expect("a real disk has a doorbell");
    // It is no pipe, but it is never read, and this is tokio's safe way to watch a descriptor.
    let doorbell = Receiver::from_owned_fd_unchecked(doorbell.try_clone_to_owned()?)?;
    let mut timer = node.timer();

    loop {
        let has_failed = poll_fn(|context| {
            // Cleared before the commit, so that whatever finishes after it rings again.
            while let Poll::Ready(ready) = doorbell.poll_read_ready(context) {
                ready?;
                let _ = doorbell.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            }
            let (deadline, now, has_failed) = node.with_broker(|broker, clock| {
                let deadline = broker.pump(clock);
                (
                    deadline,
                    clock.monotonic,
                    matches!(broker.stop(), Some(Stop::Failure(_))),
                )
            });
            if has_failed || timer.poll(context, deadline, now) {
                return Poll::Ready(io::Result::Ok(has_failed));
            }
            Poll::Pending
        });
        if has_failed.await? {
            return Ok(());
        }
        give_way().await;
    }
}
