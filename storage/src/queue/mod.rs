//! A queue: its lanes, and how they take turns.

pub mod arena;
pub mod cache;
pub mod deadlines;
pub mod lane;
pub mod marks;
pub mod spilled;

use crate::log::Extent;
use crate::log::control::Control;
use crate::{LaneId, QueueId};
use lane::Lane;
use std::borrow::Cow;
use std::collections::VecDeque;

/// How much of a queue is kept in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Keep as much as the queue's consumers are about to take.
    #[default]
    Default,
    /// Keep a new message only for a consumer that is waiting for it.
    Lazy,
}

/// The kinds of work that a queue can be waiting for. The store keeps a list of queues for each, so
/// that no chore has to look at idle queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// The next checkpoint must include it.
    Checkpoint,
    /// It has removals to log.
    Removals,
    /// It has claims to release.
    Release,
    /// It has a read to start.
    Load,
    /// It has cached messages that it may stop deserving.
    Sweep,
}

#[derive(Default)]
pub struct Chores([VecDeque<QueueId>; 5]);

impl Chores {
    #[inline]
    pub fn add(&mut self, chore: Chore, queue: &mut Queue) {
        if queue.chores & 1 << chore as u8 == 0 {
            queue.chores |= 1 << chore as u8;
            self.0[chore as usize].push_back(queue.id);
        }
    }

    /// Notes a change that both the log and the next checkpoint must hear of.
    #[inline]
    pub fn add_removal(&mut self, queue: &mut Queue) {
        self.add(Chore::Removals, queue);
        self.add(Chore::Checkpoint, queue);
    }

    #[inline]
    pub fn has(&self, chore: Chore) -> bool {
        !self.0[chore as usize].is_empty()
    }

    /// Takes a queue off the list. It is listed again only after [`Queue::start`].
    #[inline]
    pub fn pop(&mut self, chore: Chore) -> Option<QueueId> {
        self.0[chore as usize].pop_back()
    }

    pub fn count(&self, chore: Chore) -> usize {
        self.0[chore as usize].len()
    }

    /// Takes up to `count` of those that have waited longest, on the same terms.
    pub fn take_oldest(&mut self, chore: Chore, count: usize) -> Vec<QueueId> {
        let list = &mut self.0[chore as usize];
        list.drain(..count.min(list.len())).collect()
    }
}

/// Which lane has the next message.
pub enum Next {
    Lane(usize),
    /// That depends on the first entry of this transient lane, which is not in memory.
    Unknown(usize),
    None,
}

pub struct Queue {
    pub id: QueueId,
    pub durable: bool,
    pub metadata: Box<[u8]>,
    /// Its latest [`Control::Queue`] record.
    pub anchor: Extent,
    /// The log has removals for it that are newer than its anchor.
    pub needs_restating: bool,
    /// A message has been taken for the first time since its anchor.
    pub has_new_takes: bool,
    /// A deleted queue lingers, out of sight, until its claims are released.
    pub deleted: bool,
    /// Highest priority first, and durable before transient.
    pub lanes: Vec<Lane>,

    pub mode: Mode,
    /// About what was taken in the last two sweeps.
    pub consumed_bytes: u64,
    /// A consumer found it empty.
    pub awaited: bool,
    /// A read has finished since the last sweep, and its caller may not have come back yet. This has
    /// the size of the largest payload read, which may be more than the whole cache.
    pub freshly_loaded: Option<u64>,
    chores: u8,
}

impl Queue {
    pub fn new(id: QueueId, durable: bool, metadata: Box<[u8]>) -> Self {
        Self {
            id,
            durable,
            metadata,
            anchor: Extent::default(),
            needs_restating: false,
            has_new_takes: false,
            deleted: false,
            lanes: Vec::new(),
            mode: Mode::Default,
            consumed_bytes: 0,
            awaited: false,
            freshly_loaded: None,
            chores: 0,
        }
    }

    /// Marks a chore as begun, so that new work lists the queue again.
    #[inline]
    pub fn start(&mut self, chore: Chore) {
        self.chores &= !(1 << chore as u8);
    }

    /// The lane's place in `lanes`, or where it would go.
    #[inline]
    pub fn search(&self, id: LaneId) -> Result<usize, usize> {
        self.lanes.binary_search_by(|lane| id.cmp(&lane.id))
    }

    #[inline]
    pub fn lane_mut(&mut self, id: LaneId) -> Option<&mut Lane> {
        self.search(id).ok().map(|at| &mut self.lanes[at])
    }

    /// Lanes are made on first use, so unused priorities cost nothing.
    #[inline]
    pub fn search_or_add(&mut self, id: LaneId) -> usize {
        self.search(id).unwrap_or_else(|at| self.add_lane(at, id))
    }

    #[cold]
    fn add_lane(&mut self, at: usize, id: LaneId) -> usize {
        self.lanes.reserve_exact(1);
        self.lanes.insert(at, Lane::new(id));
        at
    }

    pub fn durable_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.id.is_durable())
    }

    pub fn cached_bytes(&self) -> u64 {
        self.lanes
            .iter()
            .map(|lane| lane.cache.totals().bytes)
            .sum()
    }

    pub fn record(&self) -> Control<'_> {
        Control::Queue {
            id: self.id,
            metadata: Cow::Borrowed(&self.metadata),
            lanes: self.durable_lanes().map(Lane::state).collect(),
        }
    }

    /// The lane with the oldest ready message of `priority`, or else of the highest priority.
    #[inline]
    pub fn next(&self, priority: Option<u8>) -> Next {
        let Some(at) = self.lanes.iter().position(|lane| {
            lane.ready_count() > 0 && priority.is_none_or(|wanted| lane.id.priority() == wanted)
        }) else {
            return Next::None;
        };
        let lane = &self.lanes[at];
        let rival =
            (self.lanes.get(at + 1)).filter(|next| next.id.priority() == lane.id.priority());
        let Some((transient, first)) =
            rival.and_then(|rival| Some((rival, rival.ready().first()?)))
        else {
            return Next::Lane(at);
        };
        match transient.cache.find(first) {
            Some((_, slot)) if Some(slot.entry.precedes) <= lane.ready().first() => {
                Next::Lane(at + 1)
            }
            Some(_) => Next::Lane(at),
            None => Next::Unknown(at + 1),
        }
    }
}
