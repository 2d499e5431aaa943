//! One folder's names: those that calls see, those on the medium, and the changes between the two.

use fastrand::Rng;
use std::collections::BTreeMap;

pub(super) type InodeId = u64;

type Names = BTreeMap<String, InodeId>;

enum Change {
    /// A creation or a rename: the file has this name and no other.
    Name(String, InodeId),
    Removal(String, InodeId),
}

impl Change {
    fn apply(&self, names: &mut Names) {
        match self {
            Self::Name(name, inode) => {
                names.retain(|_, other| other != inode);
                names.insert(name.clone(), *inode);
            }
            Self::Removal(name, inode) if names.get(name) == Some(inode) => _ = names.remove(name),
            Self::Removal(..) => {}
        }
    }
}

#[derive(Default)]
pub(super) struct SimFolder {
    visible: Names,
    medium: Names,
    unsynced: Vec<Change>,
}

impl SimFolder {
    pub fn names(&self) -> Vec<String> {
        self.visible.keys().cloned().collect()
    }

    pub fn find(&self, name: &str) -> Option<InodeId> {
        self.visible.get(name).copied()
    }

    pub fn linked(&self) -> impl Iterator<Item = InodeId> {
        self.visible.values().copied()
    }

    /// Whether a power cut could leave the file with a name here.
    pub fn may_revive(&self, inode: InodeId) -> bool {
        let names_it =
            |change: &Change| matches!(change, Change::Name(_, named) if *named == inode);
        self.medium.values().any(|other| *other == inode) || self.unsynced.iter().any(names_it)
    }

    /// Names or renames a file, and returns the file that had the name.
    pub fn link(&mut self, name: &str, inode: InodeId) -> Option<InodeId> {
        let replaced = self.find(name).filter(|other| *other != inode);
        self.change(Change::Name(name.to_owned(), inode));
        replaced
    }

    pub fn unlink(&mut self, name: &str) -> Option<InodeId> {
        let inode = self.find(name)?;
        self.change(Change::Removal(name.to_owned(), inode));
        Some(inode)
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.medium);
        }
    }

    /// Keeps any subset of the unsynced changes, and returns how many it lost.
    pub fn cut_power(&mut self, survival: f32, rng: &mut Rng) -> u64 {
        let changes = self.unsynced.len();
        self.unsynced.retain(|_| rng.f32() < survival);
        let lost = changes - self.unsynced.len();
        self.sync();
        if lost > 0 {
            self.visible.clone_from(&self.medium);
        }
        lost as u64
    }
}
