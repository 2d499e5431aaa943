//! How much memory the process has, and how much it uses.

use std::sync::LazyLock;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

fn with_own_process<T>(read: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let kind = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, kind);
    read(system.process(pid)?)
}

/// The limit of the process's cgroup, or else the machine's memory.
pub(crate) fn total_bytes() -> u64 {
    static TOTAL_BYTES: LazyLock<u64> = LazyLock::new(|| {
        let machine_bytes = System::new().map_or(u64::MAX, |mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        with_own_process(|process| process.cgroup_limits())
            .map_or(u64::MAX, |limits| limits.total_memory)
            .min(machine_bytes)
    });
    *TOTAL_BYTES
}

/// The resident memory that the kernel cannot reclaim, which leaves out mapped files.
#[cfg(target_os = "linux")]
pub fn anonymous_bytes() -> u64 {
    use std::os::unix::fs::FileExt;

    // Kept open, so that the gauge still works when the process has run out of descriptors.
    static STATM: LazyLock<Option<std::fs::File>> =
        LazyLock::new(|| std::fs::File::open("/proc/self/statm").ok());
    let pages = || {
        let mut line = [0; 128];
        let length = STATM.as_ref()?.read_at(&mut line, 0).ok()?;
        let mut fields = str::from_utf8(&line[..length]).ok()?.split(' ').skip(1);
        let resident: u64 = fields.next()?.parse().ok()?;
        let file_backed: u64 = fields.next()?.parse().ok()?;
        Some(resident.saturating_sub(file_backed))
    };
    pages().unwrap_or(0) * rustix::param::page_size() as u64
}

/// The resident memory of the process.
#[cfg(not(target_os = "linux"))]
pub fn anonymous_bytes() -> u64 {
    with_own_process(|process| Some(process.memory())).unwrap_or(0)
}
