//! How much of a queue is durable, and how much is in memory.

use super::Store;
use crate::QueueId;
use crate::queue::cache::State;

/// Some of a queue's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Portion {
    /// How many they are.
    pub count: u64,
    /// The size of their bodies.
    pub body_bytes: u64,
}

impl Store {
    /// The messages, in any state, that a restart would keep.
    pub fn durable_portion(&self, id: QueueId) -> Portion {
        let (queue, mut portion) = (self.catalog.queues.get(&id), Portion::default());
        for lane in queue.into_iter().flat_map(|queue| queue.durable_lanes()) {
            portion.count += lane.ready_count() + lane.taken_count() + lane.marks.parked.len();
            portion.body_bytes += lane.ready_body_bytes() + lane.taken_body_bytes();
        }
        portion
    }

    /// The ready and then the taken messages whose bodies are in memory. This looks at each one.
    pub fn cached_portions(&self, id: QueueId) -> [Portion; 2] {
        let (queue, mut portions) = (self.catalog.queues.get(&id), [Portion::default(); 2]);
        let lanes = queue.into_iter().flat_map(|queue| &queue.lanes);
        let slots = lanes.flat_map(|lane| lane.cache.slots());
        for slot in slots.filter(|slot| slot.payload.is_some()) {
            let portion = &mut portions[usize::from(slot.state == State::Taken)];
            portion.count += 1;
            portion.body_bytes += u64::from(slot.entry.body_bytes);
        }
        portions
    }
}
