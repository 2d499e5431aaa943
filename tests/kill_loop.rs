//! SIGKILL, over and over, while clients publish and consume.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use crate::support::*;

const ROUNDS: u64 = 8;
const UNCONFIRMED_MAX: u64 = 200;
/// Each round numbers its messages from a multiple of this.
pub const ROUND_SPAN: u64 = 1_000_000;

/// Publishes until the broker dies. `confirmed` counts the messages confirmed without a gap.
pub fn publish(mut client: RawClient, first: u64, confirmed: &AtomicU64) -> Outcome {
    client.call(1, method!("confirm.select"))?;
    for count in 0.. {
        while count - confirmed.load(Ordering::Relaxed) >= UNCONFIRMED_MAX {
            let confirm = client.reply()?;
            assert_eq!(confirm.name, "basic.ack");
            confirmed.store(confirm.int(0) as u64, Ordering::Relaxed);
        }
        let body = numbered(first + count, 12 + (count * 977 % 6000) as usize);
        client.publish(
            1,
            method!("basic.publish", 0, "amq.fanout"),
            PERSISTENT,
            body.as_bytes(),
        );
    }
    Ok(())
}

/// Consumes and acknowledges until the broker dies.
fn consume(mut client: RawClient, seen: &mut BTreeSet<u64>) -> Outcome {
    client.call(1, method!("basic.qos", 0, 100))?;
    client.call(1, method!("basic.consume", 0, "flowing"))?;
    let mut previous = None;
    while let Frame::Message(_, deliver, _, body) = client.receive() {
        let number = number_of(str::from_utf8(&body).unwrap());
        assert!(
            previous.replace(number) < Some(number),
            "{number} is out of order"
        );
        assert!(
            seen.insert(number) || deliver.flag(2),
            "{number} came again unflagged"
        );
        client.send(1, method!("basic.ack", deliver.int(1)));
    }
    Ok(())
}

fn nothing_confirmed_is_lost(mut broker: Broker) -> Outcome {
    let mut channel = broker.channel();
    channel.bound_queue("flowing", "amq.fanout", "")?;
    channel.bound_queue("backlog", "amq.fanout", "")?;
    let mut random = fastrand::Rng::with_seed(7);
    let (mut promised, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for first in (0..ROUNDS).map(|round| round * ROUND_SPAN) {
        let (publisher, consumer) = (broker.raw(), broker.raw());
        let (confirmed, enough) = (AtomicU64::new(0), random.u64(1..4000));
        broker = thread::scope(|scope| {
            // Owned here so that a failure kills the broker, and with it the threads.
            let mut doomed = broker;
            scope.spawn(|| publish(publisher, first, &confirmed));
            scope.spawn(|| consume(consumer, &mut seen));
            wait_until("enough is confirmed", || {
                confirmed.load(Ordering::Relaxed) >= enough
            });
            doomed.kill();
            doomed
        });
        promised.extend(first..first + confirmed.into_inner());
        broker.launch();
        channel = broker.channel();
    }

    let numbers = |queue| -> Outcome<Vec<u64>> {
        Ok(channel
            .consume_all(queue)?
            .iter()
            .map(|it| number_of(&it.body))
            .collect())
    };
    let backlog = numbers("backlog")?;
    assert!(backlog.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(
        promised.difference(&BTreeSet::from_iter(backlog)).next(),
        None
    );
    seen.extend(numbers("flowing")?);
    assert_eq!(promised.difference(&seen).next(), None);
    Ok(())
}

#[test]
fn nothing_confirmed_is_lost_with_plain_io() -> Outcome {
    nothing_confirmed_is_lost(Broker::start("storage.io = plain"))
}

#[test]
fn nothing_confirmed_is_lost_with_io_uring() -> Outcome {
    let broker = Broker::start("storage.io = auto");
    if broker.log().contains("plain") {
        return skip("the kernel refuses io_uring");
    }
    nothing_confirmed_is_lost(broker)
}
