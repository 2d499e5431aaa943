//! Watches memory and free disk space, and raises the alarms.

use super::Store;
use crate::disk::{self, Space, Worker};
use crate::{Alarms, Event, Options, Watermark};
use std::time::Duration;

/// Our own use of the disk is measured as each segment is made. This catches other programs'.
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);
/// An alarm clears only this fraction of its limit past the limit, so that it does not flap.
const HYSTERESIS_DIVISOR: u64 = 10;

pub struct Watermarks {
    memory_gauge: fn() -> u64,
    paging_ratio: f64,
    pub memory_bytes: u64,
    pub memory_bytes_max: u64,
    measured_free_bytes: u64,
    pub disk_free_bytes_min: u64,
    alarms: Alarms,
    pub due: Duration,
    /// Returning free memory takes time on a large heap, so it is not done at every measurement.
    trim_due: Duration,
    measuring: bool,
    /// A count that grows with use, as it was at the last measurement.
    activity: u64,
    was_busy: bool,
}

impl Watermarks {
    pub fn new(options: &Options, space: Space) -> Self {
        Self {
            memory_gauge: options.memory_gauge,
            paging_ratio: options.memory_paging_ratio,
            memory_bytes: 0,
            memory_bytes_max: options.memory_high_watermark.bytes(),
            measured_free_bytes: space.free_bytes,
            disk_free_bytes_min: options.disk_free_limit.bytes(),
            alarms: Alarms::default(),
            due: Duration::ZERO,
            trim_due: Duration::ZERO,
            measuring: false,
            activity: 0,
            was_busy: false,
        }
    }

    fn paging_bytes(&self) -> u64 {
        (self.memory_bytes_max as f64 * self.paging_ratio) as u64
    }
}

impl Store {
    /// The alarms that are raised. The caller should then hold publishers, and let consumers drain.
    #[inline]
    pub fn alarms(&self) -> Alarms {
        self.watermarks.alarms
    }

    /// Changes the limits of a running store.
    pub fn set_watermarks(&mut self, memory_high_watermark: Watermark, disk_free_limit: Watermark) {
        self.watermarks.memory_bytes_max = memory_high_watermark.bytes();
        self.watermarks.disk_free_bytes_min = disk_free_limit.bytes();
        self.measure_memory();
    }

    pub(super) fn disk_free_bytes(&self) -> u64 {
        (self.watermarks.measured_free_bytes).saturating_sub(self.writer.unallocated_bytes())
    }

    pub(super) fn measure_if_due(&mut self) {
        let marks = &mut self.watermarks;
        if self.now < marks.due {
            return;
        }
        marks.due = self.now + MEASURE_INTERVAL;
        let activity = self.writer.writes + self.counters.appended_bytes;
        let is_busy = std::mem::replace(&mut marks.activity, activity) != activity;
        if std::mem::replace(&mut marks.was_busy, is_busy) && !is_busy {
            self.writer.release_buffers();
            disk::release_free_memory();
        }
        if !std::mem::replace(&mut marks.measuring, true) {
            self.spawn(
                Worker::Segments,
                |disk| disk.space().ok(),
                |store, space| {
                    store.watermarks.measuring = false;
                    store.note_space(space);
                },
            );
        }
        self.remove_strays();
        self.keep_reserve();
        self.retry_loads();
        self.retry_releases();
    }

    pub(super) fn measure_memory(&mut self) {
        let marks = &mut self.watermarks;
        marks.memory_bytes = (marks.memory_gauge)();
        let is_tight = marks.memory_bytes > marks.paging_bytes().min(marks.memory_bytes_max);
        if is_tight && marks.trim_due <= self.now {
            marks.trim_due = self.now + MEASURE_INTERVAL;
            // What the allocator merely keeps must not hold an alarm up.
            self.writer.release_buffers();
            disk::release_free_memory();
            marks.memory_bytes = (marks.memory_gauge)();
        }
        self.apply_measurements();
    }

    fn apply_measurements(&mut self) {
        let marks = &self.watermarks;
        let paging_bytes = marks.paging_bytes();
        let by_memory = if marks.memory_bytes <= paging_bytes {
            paging_bytes / 2
        } else {
            0
        };
        // Cached transient messages may all be paged out at once. If they overran the disk, the log
        // would wait for space with the removals that could free some queued behind them.
        let by_disk = self.disk_free_bytes().max(marks.disk_free_bytes_min) / 2;
        if self.paging.limit(by_memory.min(by_disk)) {
            self.sweep_all();
        }
        self.update_alarms();
    }

    pub(super) fn note_space(&mut self, space: Option<Space>) {
        if let Some(space) = space {
            self.watermarks.measured_free_bytes = space.free_bytes;
        }
        self.apply_measurements();
    }

    fn update_alarms(&mut self) {
        let (free_bytes, marks) = (self.disk_free_bytes(), &mut self.watermarks);
        let (memory_max, free_min) = (marks.memory_bytes_max, marks.disk_free_bytes_min);
        let margin = |raised: bool, limit: u64| {
            if raised {
                limit / HYSTERESIS_DIVISOR
            } else {
                0
            }
        };
        let alarms = Alarms {
            memory: marks.memory_bytes > memory_max - margin(marks.alarms.memory, memory_max),
            disk: free_bytes < free_min.saturating_add(margin(marks.alarms.disk, free_min))
                || self.supply.is_starved(),
        };
        let before = std::mem::replace(&mut marks.alarms, alarms);
        let word = |raised| if raised { "raised" } else { "cleared" };
        if alarms.memory != before.memory {
            let (word, used) = (word(alarms.memory), marks.memory_bytes);
            tracing::warn!(
                "memory alarm {word}: {used} bytes in use, and the limit is {memory_max}"
            );
        }
        if alarms.disk != before.disk {
            let word = word(alarms.disk);
            tracing::warn!(
                "disk alarm {word}: {free_bytes} bytes free, and the limit is {free_min}"
            );
            // Under the alarm no garbage is let lie.
            self.checkpoints.stale = true;
        }
        if alarms != before {
            self.events.push_back(Event::Alarms(alarms));
        }
    }
}
