//! Log writes through io_uring: one system call to start a write and its sync, and none to end it.

#![allow(unsafe_code)]

use super::doorbell::Doorbell;
use super::file::RealFile;
use super::{Finished, LogWriter, lock};
use crate::disk::{BLOCK_BYTES, LogWrite, WRITES_IN_FLIGHT_MAX};
use io_uring::{IoUring, Probe, opcode, types};
use rustix::io::{Errno, ReadWriteFlags};
use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A request's length has 32 bits. A longer write goes on as a short one does.
const REQUEST_BYTES_MAX: usize = 1 << 30;

/// How often one write is taken over from a thread that has exited.
const ADOPTIONS_MAX: u32 = 8;

/// Another thread may answer the doorbell while `quiesce` waits on it.
const QUIESCE_RECHECK_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct UringWriter {
    state: Mutex<State>,
    doorbell: Arc<Doorbell>,
}

struct State {
    ring: IoUring,
    /// Owns the buffer and the file of each request until its completion is reaped.
    slots: [Option<InFlight>; WRITES_IN_FLIGHT_MAX],
    finished: VecDeque<Finished>,
    /// Why a submission failed. Its entry is still queued, and points to a buffer that has been
    /// handed back, so the ring must never be entered again.
    broken: Option<Errno>,
}

struct InFlight {
    write: LogWrite,
    written_bytes: usize,
    adoptions: u32,
}

impl UringWriter {
    pub fn new(doorbell: Arc<Doorbell>) -> io::Result<Self> {
        let ring = IoUring::new(WRITES_IN_FLIGHT_MAX as u32)?;
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        if !probe.is_supported(opcode::Write::CODE) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        ring.submitter()
            .register_eventfd(doorbell.as_fd().as_raw_fd())?;
        // A system call filter may allow the set-up and still forbid this.
        ring.submit()?;
        let state = Mutex::new(State {
            ring,
            slots: Default::default(),
            finished: VecDeque::new(),
            broken: None,
        });
        Ok(Self { state, doorbell })
    }
}

impl LogWriter for UringWriter {
    fn name(&self) -> &'static str {
        "io_uring"
    }

    fn start(&self, write: LogWrite) {
        let mut state = lock(&self.state);
        let finished_before = state.finished.len();
        state.submit(InFlight {
            write,
            written_bytes: 0,
            adoptions: 0,
        });
        if state.finished.len() > finished_before {
            self.doorbell.ring();
        }
    }

    fn finished(&self) -> Option<Finished> {
        let mut state = lock(&self.state);
        state.reap();
        state.finished.pop_front()
    }

    fn quiesce(&self) {
        loop {
            let mut state = lock(&self.state);
            state.reap();
            if state.slots.iter().all(Option::is_none) {
                return state.finished.clear();
            }
            drop(state);
            self.doorbell.wait(QUIESCE_RECHECK_INTERVAL);
        }
    }
}

impl Drop for UringWriter {
    fn drop(&mut self) {
        self.quiesce();
    }
}

impl State {
    fn submit(&mut self, flight: InFlight) {
        let slot = self.slots.iter().position(Option::is_none);
        let slot = slot.expect("too many log writes in flight");
        if self.broken.is_none() {
            let flight = self.slots[slot].insert(flight);
            let entry = flight.request().user_data(slot as u64);
            // SAFETY: the slot keeps the buffer and the descriptor alive and untouched until the
            // completion is reaped, which `drop` waits for. If the entry is not submitted below,
            // `broken` ensures that the kernel never sees it.
            let pushed = unsafe { self.ring.submission().push(&entry) };
            pushed.expect("each entry is submitted before the next is queued");
            self.broken = self.enter().err();
        } else {
            self.slots[slot] = Some(flight);
        }
        if let Some(errno) = self.broken
            && let Some(flight) = self.slots[slot].take()
        {
            self.finished.push_back((flight.write, Err(errno.into())));
        }
    }

    fn enter(&self) -> Result<(), Errno> {
        let submit = || {
            let to_errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
            self.ring.submit().map_err(to_errno)
        };
        match rustix::io::retry_on_intr(submit)? {
            0 => Err(Errno::AGAIN),
            _ => Ok(()),
        }
    }

    fn reap(&mut self) {
        loop {
            let Some(completion) = self.ring.completion().next() else {
                return;
            };
            let flight = self.slots[completion.user_data() as usize].take();
            let mut flight = flight.expect("each request completes once");
            match flight.advance(completion.result()) {
                Some(outcome) => self.finished.push_back((flight.write, outcome)),
                None => self.submit(flight),
            }
        }
    }
}

impl InFlight {
    fn request(&self) -> io_uring::squeue::Entry {
        let file: &dyn Any = &*self.write.file;
        let file: &RealFile = file.downcast_ref().expect("a file of another disk");
        let rest = &self.write.buffer[self.written_bytes..self.write.length_bytes];
        let length_bytes = rest.len().min(REQUEST_BYTES_MAX) as u32;
        let descriptor = types::Fd(file.as_fd().as_raw_fd());
        opcode::Write::new(descriptor, rest.as_ptr(), length_bytes)
            .offset(self.write.offset_bytes + self.written_bytes as u64)
            .rw_flags(ReadWriteFlags::DSYNC.bits() as _)
            .build()
    }

    /// Takes in a request's result, and returns the write's outcome unless more is to be written.
    fn advance(&mut self, result: i32) -> Option<io::Result<()>> {
        let Ok(written_bytes) = usize::try_from(result) else {
            return match Errno::from_raw_os_error(-result) {
                // The thread that submitted it has exited, which kernels report in these three ways.
                // The device has refused nothing.
                Errno::CANCELED | Errno::INTR | Errno::FAULT if self.adoptions < ADOPTIONS_MAX => {
                    self.adoptions += 1;
                    None
                }
                errno => Some(Err(errno.into())),
            };
        };
        // A direct write can go on only from a block boundary.
        let progress_bytes = written_bytes - written_bytes % BLOCK_BYTES;
        self.written_bytes += progress_bytes;
        if self.written_bytes == self.write.length_bytes {
            Some(Ok(()))
        } else {
            (progress_bytes == 0).then(|| Err(io::ErrorKind::WriteZero.into()))
        }
    }
}
