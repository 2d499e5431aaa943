//! What operators can ask of the process itself.

use tokio::sync::Notify;
use tracing::level_filters::LevelFilter;
use warren_management::Process;

use super::logging::Log;

pub struct Controls {
    log: Log,
    stop: Notify,
}

impl Controls {
    pub fn new(log: Log) -> Self {
        let stop = Notify::new();
        Self { log, stop }
    }

    /// Waits until an operator asks the broker to stop.
    pub async fn stopping(&self) {
        self.stop.notified().await;
    }
}

impl Process for Controls {
    fn stop(&self) {
        self.stop.notify_one();
    }

    fn set_log_level(&self, level: LevelFilter) {
        self.log.set_level(level);
    }

    fn reopen_log(&self) {
        self.log.reopen();
    }
}
