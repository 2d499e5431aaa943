//! A memory cgroup, of version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

use crate::node::wait_until;

const ROOT: &str = "/sys/fs/cgroup";

/// It is removed when this is dropped, once its processes have ended.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// The limit covers the page cache too.
    pub fn new(memory_bytes: u64) -> Self {
        let own = fs::read_to_string("/proc/self/cgroup").expect("cgroups need Linux");
        let (parent, limit_file) = match own.lines().find_map(|line| line.split_once(":memory:/")) {
            Some((_, path)) => (
                Path::new(ROOT).join("memory").join(path),
                "memory.limit_in_bytes",
            ),
            // In version 2, a cgroup that has processes cannot limit its children.
            None => (ROOT.into(), "memory.max"),
        };
        let path = parent.join(format!("warren-cliffs-{}", std::process::id()));
        fs::create_dir(&path).unwrap_or_else(|error| {
            panic!("cannot make {path:?}: {error}; run as root, or pass --no-cgroup")
        });
        let cgroup = Self(path);
        fs::write(cgroup.0.join(limit_file), memory_bytes.to_string())
            .expect("setting the memory limit");
        cgroup
    }

    /// A process joins by writing its id to this file.
    pub fn members(&self) -> PathBuf {
        self.0.join("cgroup.procs")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let is_empty = || fs::read(self.members()).map_or(true, |members| members.is_empty());
        wait_until("the cgroup is empty", is_empty);
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {:?}: {error}", self.0);
        }
    }
}
