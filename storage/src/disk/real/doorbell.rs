//! Wakes the engine's thread when a write or a job has finished.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

/// Some systems' `poll` refuses a timeout of more than a few weeks.
const POLL_TIMEOUT_MAX: Duration = Duration::from_secs(3600);

pub(super) struct Doorbell {
    bell: OwnedFd,
    #[cfg(not(target_os = "linux"))]
    button: OwnedFd,
}

#[cfg(target_os = "linux")]
impl Doorbell {
    pub fn new() -> io::Result<Self> {
        use rustix::event::{EventfdFlags, eventfd};

        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { bell })
    }

    pub fn ring(&self) {
        // Every write to an eventfd is a new edge, and only a count of 2^64 makes one fail.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

#[cfg(not(target_os = "linux"))]
impl Doorbell {
    pub fn new() -> io::Result<Self> {
        let (bell, button) = std::os::unix::net::UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        button.set_nonblocking(true)?;
        Ok(Self {
            bell: bell.into(),
            button: button.into(),
        })
    }

    pub fn ring(&self) {
        // Event loops never read the socket, and a full one would give no more edges.
        self.silence();
        let _ = rustix::io::write(&self.button, &[1]);
    }
}

impl Doorbell {
    /// Returns whether it had rung.
    fn silence(&self) -> bool {
        rustix::io::read(&self.bell, &mut [0; 64]).is_ok()
    }

    /// Blocks until it has rung since the last call, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) {
        let started = Instant::now();
        loop {
            let left = timeout.saturating_sub(started.elapsed());
            let slice = left.min(POLL_TIMEOUT_MAX);
            let slice = Timespec {
                tv_sec: slice.as_secs() as _,
                tv_nsec: slice.subsec_nanos() as _,
            };
            // However the poll ends, the bell and the clock decide what follows.
            let _ = poll(&mut [PollFd::new(&self.bell, PollFlags::IN)], Some(&slice));
            if self.silence() || left.is_zero() {
                return;
            }
        }
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
