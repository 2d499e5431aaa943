//! The queue between those who log and the thread that writes for them.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

/// Lines past this much are dropped, and counted.
const QUEUED_BYTES_MAX: usize = 1 << 20;
const NO_PANIC: &str = "a panic ends the process";

/// Where an outlet's lines go.
pub trait Sink: Write + Send + 'static {
    /// Lets go of a file that may have been renamed.
    fn reopen(&mut self) {}
}

impl Sink for io::Stderr {}
impl Sink for io::Stdout {}

#[derive(Default)]
pub struct Outlet {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: VecDeque<Vec<u8>>,
    /// Of those lines, and of the one that is being written.
    queued_bytes: usize,
    lost_lines: u64,
    must_reopen: bool,
}

impl Outlet {
    pub fn start(sink: impl Sink) -> io::Result<Arc<Self>> {
        let outlet = Arc::new(Self::default());
        let writer = Arc::clone(&outlet);
        let thread = thread::Builder::new().name("log".to_owned());
        thread.spawn(move || writer.pour(sink))?;
        Ok(outlet)
    }

    /// Takes effect before the next line.
    pub fn reopen(&self) {
        self.lock().must_reopen = true;
        self.changed.notify_all();
    }

    /// Waits until every line is written, or until `deadline`.
    pub fn drain(&self, deadline: Instant) {
        let patience = deadline.saturating_duration_since(Instant::now());
        let is_busy = |state: &mut State| state.queued_bytes > 0;
        drop(
            self.changed
                .wait_timeout_while(self.lock(), patience, is_busy),
        );
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(NO_PANIC)
    }

    fn pour(&self, mut sink: impl Sink) {
        loop {
            let is_idle = |state: &mut State| state.lines.is_empty() && !state.must_reopen;
            let mut state = self
                .changed
                .wait_while(self.lock(), is_idle)
                .expect(NO_PANIC);
            if std::mem::take(&mut state.must_reopen) {
                drop(state);
                sink.reopen();
                continue;
            }
            let line = state.lines.pop_front().expect("the wait has ended");
            drop(state);
            let is_written = sink.write_all(&line).is_ok();

            let mut state = self.lock();
            state.queued_bytes -= line.len();
            state.lost_lines += u64::from(!is_written);
            self.changed.notify_all();
            // Said only once the output works again and has caught up, or it would be lost too.
            if is_written && state.lines.is_empty() && state.lost_lines > 0 {
                let lost_lines = std::mem::take(&mut state.lost_lines);
                drop(state);
                tracing::error!(
                    "an output of the log was slow or full, and lost {lost_lines} lines"
                );
            }
        }
    }
}

/// The formatter writes each line with one call, which neither blocks nor fails.
impl Write for &Outlet {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.lock();
        if state.queued_bytes + line.len() > QUEUED_BYTES_MAX {
            state.lost_lines += 1;
        } else {
            state.queued_bytes += line.len();
            state.lines.push_back(line.to_vec());
            self.changed.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
