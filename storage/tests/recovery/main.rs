//! The engine on the simulated disk: crashes, damage and full disks.

mod bad_blocks;
mod checkpoints;
mod compaction;
mod crashes;
mod damage;
mod full_disk;
mod large;
mod leftovers;
mod losses;
mod model;
mod paging;
mod rig;
