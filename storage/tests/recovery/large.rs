//! Messages that are larger than a segment, and than the whole cache.

use crate::rig::{Rig, SEGMENT_BYTES};
use std::time::Duration;
use warren_storage::{Fetch, QueueId};

const BODY: &[u8] = &[7; 10 * SEGMENT_BYTES as usize];

fn rig_with(messages: usize) -> (Rig, QueueId) {
    let (mut rig, queue) = Rig::new(0);
    for _ in 0..messages {
        rig.append_body(&[queue], 0, BODY, 0);
        rig.settle();
    }
    (rig, queue)
}

#[test]
fn large_message_is_delivered_however_slow_its_read() {
    let (mut rig, queue) = rig_with(1);
    let delivered = (10_000..10_020).find_map(|seconds| {
        while rig.disk.step() {}
        rig.store.commit(Duration::from_secs(seconds));
        match rig.store.take(queue) {
            Fetch::Ready(message) => Some(message),
            _ => None,
        }
    });
    assert!(delivered.expect("it is never delivered").body() == BODY);
}

#[test]
fn space_of_large_messages_is_returned() {
    let (mut rig, queue) = rig_with(6);
    rig.store.purge(queue);
    rig.settle();
    let used_segments = rig.disk.used_bytes() / SEGMENT_BYTES;
    assert!(used_segments <= 10, "{used_segments} segments");
}
