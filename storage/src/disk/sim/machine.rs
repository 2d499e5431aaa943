//! The simulated file system, with its capacity, its faults and its power switch.

use super::folder::{InodeId, SimFolder};
use super::inode::{Inode, Severity};
use crate::disk::{Access, BLOCK_BYTES, Folder};
use fastrand::Rng;
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::{fmt, io};

/// The chance, from 0 to 1, that each kind of call goes wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// EIO from reading, listing, measuring or opening for reading.
    pub read: f32,
    /// EIO from writing, allocating or truncating. Part of a write may have landed.
    pub write: f32,
    /// EIO from a sync. A file's unsynced blocks may be dropped, yet stay readable.
    pub sync: f32,
    /// EIO from creating, renaming or removing, which may have happened all the same.
    pub name: f32,
    /// EIO from a log write. Any part of it may have landed.
    pub log_write: f32,
    /// A log write stops early, and is carried on in a later step.
    pub short_write: f32,
}

/// How a run of the store ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// Whatever is not synced may be lost, torn or reordered.
    PowerCut,
    /// The process dies. Unsynced changes stay visible, and a later power cut can still lose them.
    Kill,
}

/// What a simulated disk has been through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskCounts {
    /// Calls of every kind.
    pub calls: u64,
    /// Calls that were given EIO, not counting those on a halted disk.
    pub io_errors: u64,
    /// Those among them that were syncs.
    pub failed_syncs: u64,
    /// Calls that were given ENOSPC.
    pub space_errors: u64,
    /// Log writes that took more than one step.
    pub short_writes: u64,
    /// Log writes that finished before an earlier one.
    pub reordered_writes: u64,
    /// Blocks that a power cut or a failed sync left part written.
    pub torn_blocks: u64,
    /// Those among them where garbage may have hit synced bytes that the write left as they were.
    pub spoiled_blocks: u64,
    /// Creations, renames and removals that a power cut undid.
    pub lost_names: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Read,
    Write,
    Sync,
    Name,
    LogWrite,
}

pub(super) struct Machine {
    pub rng: Rng,
    pub faults: Faults,
    pub counts: DiskCounts,
    pub capacity_bytes: u64,
    pub foreign_bytes: u64,
    pub has_folders: bool,
    calls_left: Option<u32>,
    folders: [SimFolder; Folder::ALL.len()],
    inodes: BTreeMap<InodeId, Inode>,
    inode_next: InodeId,
}

impl Machine {
    pub fn new(seed: u64, capacity_bytes: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            faults: Faults::default(),
            counts: DiskCounts::default(),
            capacity_bytes,
            foreign_bytes: 0,
            has_folders: false,
            calls_left: None,
            folders: Default::default(),
            inodes: BTreeMap::new(),
            inode_next: 0,
        }
    }

    pub fn folder(&mut self, folder: Folder) -> &mut SimFolder {
        &mut self.folders[folder as usize]
    }

    pub fn inode(&mut self, inode: InodeId) -> &mut Inode {
        self.inodes
            .get_mut(&inode)
            .expect("a named or open file exists")
    }

    pub fn fail_sync(&mut self, inode: InodeId) {
        let inode = self.inodes.get_mut(&inode).expect("an open file exists");
        inode.fail_sync(&mut self.rng, &mut self.counts);
    }

    pub fn chance(&mut self, probability: f32) -> bool {
        probability > 0.0 && self.rng.f32() < probability
    }

    pub fn halt_after(&mut self, calls: u32) {
        if !self.is_halted() {
            self.calls_left = Some(calls);
        }
    }

    pub fn is_halted(&self) -> bool {
        self.calls_left == Some(0)
    }

    /// Counts a call, and decides whether it fails.
    pub fn call(&mut self, call: Call, action: fmt::Arguments<'_>) -> io::Result<()> {
        if self.is_halted() {
            return Err(Errno::IO.into());
        }
        self.counts.calls += 1;
        self.calls_left = self.calls_left.map(|calls| calls - 1);
        let fails = self.chance(match call {
            Call::Read => self.faults.read,
            Call::Write => self.faults.write,
            Call::Sync => self.faults.sync,
            Call::Name => self.faults.name,
            Call::LogWrite => self.faults.log_write,
        });
        tracing::trace!(
            "  disk: {action}{}{}",
            if fails { ": EIO" } else { "" },
            if self.is_halted() { ", then halt" } else { "" },
        );
        if fails {
            self.counts.io_errors += 1;
            self.counts.failed_syncs += u64::from(call == Call::Sync);
            return Err(Errno::IO.into());
        }
        Ok(())
    }

    pub fn used_bytes(&self) -> u64 {
        let inodes = self.inodes.values();
        let held = inodes.filter(|inode| inode.is_linked || inode.handles > 0);
        held.map(Inode::reserved_bytes).sum()
    }

    pub fn handles(&self) -> usize {
        self.inodes.values().map(|inode| inode.handles).sum()
    }

    pub fn free_bytes(&self) -> u64 {
        let taken_bytes = self.used_bytes() + self.foreign_bytes;
        let free_bytes = self.capacity_bytes.saturating_sub(taken_bytes);
        free_bytes - free_bytes % BLOCK_BYTES as u64
    }

    /// How far towards `end_bytes` the file can grow, and ENOSPC if that falls short.
    pub fn room(&mut self, inode: InodeId, end_bytes: u64) -> (u64, io::Result<()>) {
        let reserved_bytes = self.inode(inode).reserved_bytes();
        if end_bytes <= reserved_bytes || end_bytes <= reserved_bytes + self.free_bytes() {
            return (end_bytes, Ok(()));
        }
        tracing::trace!("  disk: ENOSPC");
        self.counts.space_errors += 1;
        (reserved_bytes + self.free_bytes(), Err(Errno::NOSPC.into()))
    }

    /// Returns the file with one more handle counted.
    pub fn open(&mut self, folder: Folder, name: &str, access: Access) -> io::Result<InodeId> {
        let found = self.folder(folder).find(name);
        let creates = found.is_none() && access.is_writable() && self.has_folders;
        let inode = found.unwrap_or(self.inode_next);
        let action = format_args!("open {folder:?}/{name} for {access:?} as #{inode}");
        if creates {
            self.change_name(action, |machine| machine.create(folder, name, Vec::new()))?;
        } else {
            self.call(Call::Read, action)?;
            found.ok_or(Errno::NOENT)?;
        }
        self.inode(inode).handles += 1;
        Ok(inode)
    }

    pub fn rename(&mut self, folder: Folder, from: &str, to: &str) -> io::Result<()> {
        let inode = self.folder(folder).find(from);
        let action = format_args!("rename {folder:?}/{from} to {to}");
        self.change_name(action, |machine| {
            let replaced = inode.and_then(|inode| machine.folder(folder).link(to, inode));
            machine.orphan(replaced);
        })?;
        inode.ok_or(Errno::NOENT)?;
        Ok(())
    }

    pub fn link(&mut self, from: Folder, to: Folder, name: &str) -> io::Result<()> {
        let inode = self.folder(from).find(name).ok_or(Errno::NOENT)?;
        self.change_name(format_args!("link {from:?}/{name} in {to:?}"), |machine| {
            if machine.folder(to).find(name).is_none() {
                machine.folder(to).link(name, inode);
            }
        })
    }

    pub fn remove(&mut self, folder: Folder, name: &str) -> io::Result<()> {
        self.change_name(format_args!("remove {folder:?}/{name}"), |machine| {
            let removed = machine.folder(folder).unlink(name);
            machine.orphan(removed);
        })
    }

    /// POSIX leaves it open whether a call that fails with EIO has changed the folder.
    fn change_name(
        &mut self,
        action: fmt::Arguments<'_>,
        change: impl FnOnce(&mut Self),
    ) -> io::Result<()> {
        let was_halted = self.is_halted();
        let outcome = self.call(Call::Name, action);
        if outcome.is_ok() || (!was_halted && self.chance(0.25)) {
            change(self);
        }
        outcome
    }

    fn create(&mut self, folder: Folder, name: &str, bytes: Vec<u8>) {
        let inode = self.inode_next;
        self.inode_next += 1;
        self.inodes.insert(inode, Inode::durable(bytes));
        self.folder(folder).link(name, inode);
    }

    fn orphan(&mut self, inode: Option<InodeId>) {
        if let Some(inode) = inode {
            let mut linked = self.folders.iter().flat_map(SimFolder::linked);
            let is_linked = linked.any(|other| other == inode);
            drop(linked);
            self.inode(inode).is_linked = is_linked;
        }
    }

    pub fn sync_folder(&mut self, folder: Folder) -> io::Result<()> {
        self.call(Call::Sync, format_args!("sync {folder:?}"))?;
        if !self.has_folders {
            return Err(Errno::NOENT.into());
        }
        self.folder(folder).sync();
        self.drop_unreachable();
        Ok(())
    }

    pub fn set_contents(&mut self, folder: Folder, name: &str, bytes: Option<Vec<u8>>) {
        self.has_folders = true;
        let removed = self.folder(folder).unlink(name);
        self.orphan(removed);
        if let Some(bytes) = bytes {
            self.create(folder, name, bytes);
        }
        self.folder(folder).sync();
        self.drop_unreachable();
    }

    pub fn reboot(&mut self, crash: Crash) {
        assert_eq!(self.handles(), 0, "a file outlived its store");
        self.calls_left = None;
        if crash == Crash::Kill {
            return;
        }
        let severity = Severity::choose(&mut self.rng);
        for inode in self.inodes.values_mut() {
            inode.cut_power(severity, &mut self.rng, &mut self.counts);
            inode.is_linked = false;
        }
        for folder in &mut self.folders {
            let survival = Severity::choose(&mut self.rng).survival;
            self.counts.lost_names += folder.cut_power(survival, &mut self.rng);
            for inode in folder.linked() {
                self.inodes
                    .entry(inode)
                    .and_modify(|inode| inode.is_linked = true);
            }
        }
        self.drop_unreachable();
    }

    fn drop_unreachable(&mut self) {
        self.inodes.retain(|id, inode| {
            let may_revive = |folder: &SimFolder| folder.may_revive(*id);
            inode.is_linked || inode.handles > 0 || self.folders.iter().any(may_revive)
        });
    }
}
