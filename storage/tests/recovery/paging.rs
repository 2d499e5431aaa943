//! What stays in memory.

use crate::rig::Rig;
use warren_storage::Fetch;

#[test]
fn message_that_overtakes_a_backlog_needs_no_read() {
    let (mut rig, queue) = Rig::new(0);
    rig.publish(queue, 0..200);
    rig.consume(queue, 5);
    rig.append_body(&[queue], 1, b"urgent", 0);
    assert!(matches!(rig.store.take(queue), Fetch::Ready(taken) if taken.body() == b"urgent"));
}
