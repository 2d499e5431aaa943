//! What stays in memory.

use crate::rig::Rig;
use warren_storage::{Content, Fetch, NewMessage, Target};

#[test]
fn message_that_overtakes_a_backlog_needs_no_read() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..200);
    rig.consume(queue, 5);
    let target = Target {
        queue,
        priority: 1,
        persistent: true,
    };
    let message = NewMessage {
        content: Content::Borrowed {
            envelope: b"",
            body: b"urgent",
        },
        enqueued_ms: 0,
        expires_ms: None,
    };
    rig.store.append(&[target], message).unwrap();
    assert!(matches!(rig.store.take(queue), Fetch::Ready(taken) if taken.body() == b"urgent"));
}
