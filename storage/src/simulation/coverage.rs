//! Counts what the runs have reached, to show that passing them means something.

use std::ops::{AddAssign, Index};

macro_rules! reached {
    ($($name:ident: $label:literal,)*) => {
        /// Something that a run can reach.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reached {
            $(#[doc = $label] $name,)*
        }

        impl Reached {
            /// Everything that is counted.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// What is counted, in words.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$name => $label,)*
                }
            }
        }
    };
}

reached! {
    Operation: "operations",
    Crash: "crashes",
    PowerCut: "power cuts",
    Kill: "process kills",
    RecoveryCrash: "crashes in recovery",
    CleanClose: "clean closes",
    LogFailure: "failed logs",
    Rollback: "restarts that lost unconfirmed batches",
    Audit: "full reads after a restart",
    Publish: "messages published",
    Fanout: "fanouts",
    Oversized: "messages larger than a segment",
    Refused: "publishes and declares refused or blocked",
    Take: "messages taken",
    Ack: "acks",
    Requeue: "requeues",
    Move: "atomic moves",
    Park: "messages parked",
    Expiry: "messages expired",
    Browse: "messages browsed",
    Backup: "backups restored",
    Purge: "purges",
    Delete: "queues deleted",
    Alpha: "queues seen with alpha messages",
    Beta: "queues seen with beta messages",
    Gamma: "queues seen with gamma messages",
    Delta: "queues seen with delta messages",
    Checkpoint: "checkpoints",
    Compaction: "compactions",
    Recycled: "recycled segments",
    Rebuild: "rebuilds",
    IndexTamper: "index and checkpoint files deleted or damaged",
    LogTamper: "log bytes flipped",
    DamageReport: "damage reports",
    DiskAlarm: "disk alarms",
    MemoryAlarm: "memory alarms",
    DiskCall: "disk calls",
    TornBlock: "torn blocks",
    LostName: "lost directory changes",
    ReorderedWrite: "reordered log writes",
    ShortWrite: "short log writes",
    SpaceError: "ENOSPC errors",
    IoError: "EIO errors",
    FailedSync: "failed syncs",
}

/// How often each thing was reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage([u64; Reached::ALL.len()]);

impl Coverage {
    pub(super) fn count(&mut self, reached: Reached, times: impl Into<u64>) {
        self.0[reached as usize] += times.into();
    }
}

impl Default for Coverage {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Index<Reached> for Coverage {
    type Output = u64;

    fn index(&self, reached: Reached) -> &u64 {
        &self.0[reached as usize]
    }
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        for reached in Reached::ALL {
            self.count(*reached, other[*reached]);
        }
    }
}
