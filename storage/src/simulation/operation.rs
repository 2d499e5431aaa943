//! The steps of a run. Any of them is valid at any time, so any bytes make a run.

use super::publish::EXPIRY_SPAN_MS;
use crate::disk::{Crash, Faults, Worker};
use fastrand::Rng;
use std::ops::Range;

const OPERATIONS_PER_RUN: Range<usize> = 50..600;

/// Kinds of operation with this weight or more are in every run.
const WEIGHT_COMMON: u32 = 50;

/// One step. A `queue`, `definition` or `nth` picks among those that exist, wrapping around.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Operation {
    /// Creates a queue.
    CreateQueue { durable: bool },
    /// Replaces a queue's metadata.
    SetMetadata { queue: u8 },
    /// Switches a queue between the default and lazy modes.
    SetMode { queue: u8, lazy: bool },
    /// Purges a queue.
    Purge { queue: u8 },
    /// Deletes a queue, and may declare its like in the same batch.
    DeleteQueue { queue: u8, redeclare: bool },
    /// Adds a definition.
    Define,
    /// Replaces a definition.
    Redefine { definition: u8 },
    /// Removes a definition.
    Undefine { definition: u8 },

    /// Appends `count` messages, each to `fanout` queues. With `mixed` they vary in priority and
    /// persistence, and otherwise they are persistent at priority zero.
    Publish {
        queue: u8,
        fanout: u8,
        count: u8,
        size: Size,
        mixed: bool,
    },
    /// Takes up to `count` messages.
    Take {
        queue: u8,
        count: u8,
        afterwards: Afterwards,
    },
    /// Deals with up to `count` of the messages that are held, in no particular order.
    Release {
        queue: u8,
        count: u8,
        afterwards: Afterwards,
    },
    /// Removes up to `count` ready messages by their heads, as expiry and length limits do.
    DropHeads {
        queue: u8,
        count: u8,
        lowest_priority: bool,
    },
    /// Reads a held message, or the next ready one.
    Read { queue: u8, nth: u8 },
    /// Makes up to `count` parked messages ready.
    Resume { queue: u8, count: u8 },
    /// Removes up to `count` messages whose deadlines have passed, with the wall clock at `clock_ms`.
    Expire {
        queue: u8,
        count: u8,
        clock_ms: u16,
        with_body: bool,
    },
    /// Walks over `count` ready messages with a cursor, after skipping some.
    Browse { queue: u8, skip: u8, count: u8 },
    /// Starts a backup, which is restored and checked once it is whole.
    Backup,
    /// Makes calls about a queue and a message that have gone.
    CallStale,

    /// Ends the batch after some time, and lets the disk do `steps` things.
    Commit { elapsed_ms: u16, steps: u8 },
    /// Asks for a ticket that covers every change so far.
    Ticket,
    /// Asks for a checkpoint.
    Checkpoint,
    /// Commits and runs the disk until it has nothing to do.
    Idle,
    /// Stops all faults, and checks that the engine catches up and keeps no waste.
    Settle,

    /// Starves one worker, or none.
    Stall(Option<Worker>),
    /// Sets how often the disk fails.
    SetFaults(Faults),
    /// Another program fills the disk but for some blocks, or gives the space back.
    Fill { left_blocks: Option<u8> },
    /// Sets the memory in use, as a percentage of the high watermark.
    UseMemory { percent: u8 },

    /// Carries on until the disk has had `calls` more calls, then crashes and restarts.
    CrashAfter { calls: u8, crash: Crash },
    /// Crashes with several log writes under way, and again soon after each restart, when what an
    /// earlier crash left beyond the tear could still pass for the next write.
    CrashMidWrite { times: u8, size: Size },
    /// Stops now and restarts, after tampering with the files.
    Restart { stop: Stop, tamper: Option<Tamper> },
}

/// How large messages are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Tens of bytes, or none.
    Tiny,
    /// Hundreds of bytes.
    Small,
    /// Up to two blocks.
    Blocks,
    /// Up to three segments.
    Oversized,
}

/// What becomes of a taken message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Afterwards {
    /// It stays taken.
    Hold,
    /// It is removed.
    Ack,
    /// Most are removed and a few held, which leaves sparse segments.
    AckMost,
    /// It goes back.
    Requeue,
    /// Its return is counted, and it goes back.
    Reject,
    /// Its return is counted, and it is parked.
    Park,
    /// It is appended to another queue and removed, in one batch.
    Move,
}

/// How a store is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// At once.
    Crash(Crash),
    /// By closing it.
    Close,
    /// By a power cut this many calls into closing it.
    CrashInClose(u8),
    /// By a power cut after a quiet spell.
    CrashWhenQuiet,
}

/// What is done to the files of a stopped store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tamper {
    /// Every index and the checkpoint are deleted.
    DeleteIndexes,
    /// One of them is deleted.
    DeleteIndex,
    /// One of them is cut short.
    TruncateIndex,
    /// A byte changes in one of them.
    FlipIndex,
    /// A byte changes in the log.
    FlipLog,
    /// A byte changes in the log, and every index and the checkpoint are deleted.
    FlipLogAndDeleteIndexes,
}

/// The bytes that an operation's fields are drawn from.
struct Draw<'a>(std::slice::Iter<'a, u8>);

impl Draw<'_> {
    fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or_default()
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.byte() % chances == chances - 1
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    fn count(&mut self) -> u8 {
        self.among(&[1, 1, 2, 3, 5, 8, 13, 21, 40])
    }

    fn afterwards(&mut self) -> Afterwards {
        use Afterwards::{Ack, AckMost, Hold, Move, Park, Reject, Requeue};
        self.among(&[
            Ack, Ack, Ack, Ack, AckMost, AckMost, AckMost, Hold, Hold, Requeue, Reject, Park, Move,
        ])
    }

    fn crash(&mut self) -> Crash {
        self.among(&[Crash::PowerCut, Crash::PowerCut, Crash::Kill])
    }

    fn faults(&mut self) -> Faults {
        let (kinds, rate) = (self.byte(), self.among(&[0.01, 0.05, 0.3]));
        let rate = |bit: u8| if kinds >> bit & 1 == 1 { rate } else { 0.0 };
        Faults {
            read: rate(0),
            write: rate(1),
            sync: rate(2),
            name: rate(3),
            log_write: rate(4),
            short_write: rate(5) * 3.0,
        }
    }

    fn stop(&mut self) -> Stop {
        let crash = Stop::Crash(self.crash());
        let in_close = Stop::CrashInClose(self.byte() % 24);
        self.among(&[
            crash,
            crash,
            crash,
            Stop::Close,
            in_close,
            Stop::CrashWhenQuiet,
        ])
    }
}

type Maker = fn(&mut Draw<'_>) -> Operation;

/// Each kind of operation, and how common it is.
#[rustfmt::skip]
const KINDS: &[(u32, Maker)] = {
    use Operation as O;
    use Size::{Blocks, Oversized, Small, Tiny};
    use Tamper::{DeleteIndex, DeleteIndexes, FlipIndex, FlipLog, FlipLogAndDeleteIndexes, TruncateIndex};
    use Worker::{Checkpoints, Compaction, Reads, Segments};
    &[
        (6, |draw| O::CreateQueue { durable: !draw.one_in(5) }),
        (2, |draw| O::SetMetadata { queue: draw.byte() }),
        (4, |draw| O::SetMode { queue: draw.byte(), lazy: !draw.one_in(3) }),
        (3, |draw| O::Purge { queue: draw.byte() }),
        (2, |draw| O::DeleteQueue { queue: draw.byte(), redeclare: draw.one_in(2) }),
        (3, |_| O::Define),
        (2, |draw| O::Redefine { definition: draw.byte() }),
        (2, |draw| O::Undefine { definition: draw.byte() }),
        (50, |draw| O::Publish {
            queue: draw.byte(),
            fanout: draw.among(&[1, 1, 1, 1, 2, 5]),
            count: draw.count(),
            size: draw.among(&[Tiny, Tiny, Small, Small, Small, Blocks]),
            mixed: draw.one_in(3),
        }),
        (2, |draw| O::Publish {
            queue: draw.byte(),
            fanout: draw.among(&[1, 2]),
            count: 1,
            size: Oversized,
            mixed: draw.one_in(3),
        }),
        (40, |draw| O::Take { queue: draw.byte(), count: draw.count(), afterwards: draw.afterwards() }),
        (10, |draw| O::Release { queue: draw.byte(), count: draw.count(), afterwards: draw.afterwards() }),
        (6, |draw| O::DropHeads { queue: draw.byte(), count: draw.count(), lowest_priority: draw.one_in(2) }),
        (5, |draw| O::Read { queue: draw.byte(), nth: draw.byte() }),
        (3, |draw| O::Resume { queue: draw.byte(), count: draw.count() }),
        (5, |draw| O::Expire {
            queue: draw.byte(),
            count: draw.count(),
            clock_ms: u16::from(draw.byte()) * (EXPIRY_SPAN_MS / 250),
            with_body: draw.one_in(2),
        }),
        (3, |draw| O::Browse { queue: draw.byte(), skip: draw.count() - 1, count: draw.count() }),
        (1, |_| O::Backup),
        (2, |_| O::CallStale),
        (80, |draw| O::Commit {
            elapsed_ms: draw.among(&[0, 0, 0, 1, 10, 60, 110, 1100]),
            steps: draw.among(&[0, 1, 1, 2, 3, 5, 9]),
        }),
        (8, |_| O::Ticket),
        (6, |_| O::Checkpoint),
        (10, |_| O::Idle),
        (2, |_| O::Settle),
        (4, |draw| O::Stall(draw.among(&[
            None, None, None, Some(Segments), Some(Checkpoints), Some(Compaction), Some(Reads),
        ]))),
        (3, |draw| O::SetFaults(draw.faults())),
        (3, |_| O::SetFaults(Faults::default())),
        (2, |draw| O::Fill { left_blocks: draw.among(&[None, None, Some(0), Some(3), Some(20), Some(90)]) }),
        (3, |draw| O::UseMemory { percent: draw.among(&[0, 0, 0, 70, 110]) }),
        (14, |draw| O::CrashAfter { calls: draw.byte() % 64, crash: draw.crash() }),
        (6, |draw| O::CrashMidWrite { times: draw.among(&[1, 2, 3, 5]), size: draw.among(&[Small, Blocks, Blocks, Oversized]) }),
        (5, |draw| O::Restart { stop: draw.stop(), tamper: None }),
        (3, |draw| O::Restart {
            stop: draw.stop(),
            tamper: Some(draw.among(&[DeleteIndexes, DeleteIndexes, DeleteIndex, TruncateIndex, FlipIndex, FlipIndex])),
        }),
        (1, |draw| O::Restart {
            stop: draw.among(&[Stop::Close, Stop::CrashWhenQuiet]),
            tamper: Some(draw.among(&[FlipLog, FlipLog, FlipLogAndDeleteIndexes])),
        }),
    ]
};

impl Operation {
    /// How many bytes stand for one operation.
    pub const BYTES: usize = 7;

    /// The operation that `bytes` stand for. Random bytes give a useful mix.
    pub fn from_bytes([low, high, fields @ ..]: [u8; Self::BYTES]) -> Self {
        let weights = KINDS.iter().map(|kind| kind.0);
        let point = u32::from(u16::from_le_bytes([low, high])) % weights.clone().sum::<u32>();
        Self::make(weights, point, &fields)
    }

    /// The operations of a seeded run. Each run leaves some kinds out and favours others, which
    /// reaches states that an even mix seldom does, such as a long backlog.
    pub fn sequence(seed: u64) -> Vec<Self> {
        let mut rng = Rng::with_seed(seed);
        let skew = |kind: &(u32, Maker)| match kind.0 {
            ..WEIGHT_COMMON => kind.0 * [0, 1, 1, 1, 3][rng.usize(..5)],
            _ => kind.0 * rng.u32(1..=2),
        };
        let weights = Vec::from_iter(KINDS.iter().map(skew));
        let total: u32 = weights.iter().sum();
        let length = rng.usize(OPERATIONS_PER_RUN);
        let next = |_| {
            let fields = rng.u64(..).to_le_bytes();
            Self::make(weights.iter().copied(), rng.u32(..total), &fields)
        };
        (0..length).map(next).collect()
    }

    fn make(mut weights: impl Iterator<Item = u32>, point: u32, fields: &[u8]) -> Self {
        let mut sum = 0;
        let kind = weights.position(|weight| {
            sum += weight;
            point < sum
        });
        let (_, maker) = KINDS[kind.expect("the point is below the total")];
        maker(&mut Draw(fields.iter()))
    }
}
