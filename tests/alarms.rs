//! Under an alarm publishers wait, and consumers carry on.

use crate::support::*;

const MEMORY_ALARM: &str = "vm_memory_high_watermark.absolute = 1";
const DISK_ALARM: &str = "disk_free_limit.absolute = 1000TB";

#[test]
fn alarm_blocks_publishers_and_lets_consumers_drain() -> Outcome {
    for (config, reason) in [(MEMORY_ALARM, "low on memory"), (DISK_ALARM, "low on disk")] {
        let (mut broker, channel) = start();
        channel.queue("q", NONE)?;
        channel.fill("q", (0..3000).map(|number| numbered(number, 1000)))?;
        broker.configure(config);
        let consumer = broker.restart();

        let mut publisher = broker.raw();
        publisher.publish(1, method!("basic.publish", 0, "", "q"), PERSISTENT, b"held");
        assert_eq!(publisher.reply()?, method!("connection.blocked", reason));
        assert_eq!(consumer.consume_all("q")?.len(), 3000);

        assert_eq!(broker.restart().depth("q")?, 0);
    }
    Ok(())
}

#[test]
fn dead_peer_is_found_while_it_is_blocked() -> Outcome {
    let (broker, observer) = start_with(DISK_ALARM);
    observer.queue("q", NONE)?;
    let mut silent = broker.raw_with(&Login {
        heartbeat_seconds: 1,
        ..Login::default()
    });
    let mut hanging_up = broker.raw();
    for client in [&mut silent, &mut hanging_up] {
        client.call(1, method!("basic.consume", 0, "q"))?;
        client.publish(1, method!("basic.publish", 0, "", "q"), PERSISTENT, b"held");
        assert_eq!(client.reply()?.name, "connection.blocked");
    }
    drop(hanging_up);
    wait_until("both consumers are gone", || {
        observer.declare_queue("q", "passive", NONE).unwrap().2 == 0
    });
    Ok(())
}

#[test]
fn live_peer_outlasts_its_heartbeat_timeout_while_it_is_blocked() -> Outcome {
    let broker = Broker::start(DISK_ALARM);
    let mut client = broker.raw_with(&Login {
        heartbeat_seconds: 1,
        ..Login::default()
    });
    client.publish(1, method!("basic.publish", 0, "", "q"), PERSISTENT, b"held");
    assert_eq!(client.reply()?.name, "connection.blocked");
    for _ in 0..7 {
        assert_eq!(client.receive(), Frame::Heartbeat);
        client.write(&encode_frame(8, 0, &[]));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn blocked_publisher_is_slowed_and_not_buffered() {
    use std::io::Write;
    use std::time::Duration;

    let broker = Broker::start(DISK_ALARM);
    let mut client = broker.raw();
    let message = [
        encode_frame(1, 1, &method!("basic.publish", 0, "", "q").encode()),
        encode_content_header(1, 100_000, PERSISTENT),
        encode_frame(3, 1, &[0; 100_000]),
    ]
    .concat();
    client
        .socket
        .set_write_timeout(Some(Duration::from_millis(300)))
        .unwrap();
    assert!((0..2000).any(|_| client.socket.write_all(&message).is_err()));
    assert!(broker.memory_bytes("RssAnon") < 50 << 20);
}

#[cfg(target_os = "linux")]
#[test]
fn backlog_far_past_the_memory_watermark_is_paged_out() -> Outcome {
    let (broker, channel) = start_with("vm_memory_high_watermark.absolute = 64MiB");
    channel.queue("q", NONE)?;
    let body = numbered(1, 50_000);
    for _ in 0..40 {
        channel.fill("q", [&body; 50])?;
        (0..50).try_for_each(|_| channel.publish_with("", "q", Properties::default(), &body))?;
    }
    assert_eq!(channel.depth("q")?, 4000);
    assert!(broker.memory_bytes("RssAnon") < 64 << 20);
    Ok(())
}
