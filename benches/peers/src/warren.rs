//! Warren, with its default options.

use std::path::Path;

use warren_benches::Driver;
use warren_storage::{Options, QueueId};

pub struct Warren {
    driver: Driver,
    queue: QueueId,
}

impl crate::Log for Warren {
    fn open(directory: &Path) -> Self {
        let mut driver = Driver::open(directory, Options::default());
        let recovered = driver.store.queues().next().map(|(queue, _)| queue);
        let queue = recovered.unwrap_or_else(|| driver.store.create_queue(true, b"bench"));
        Self { driver, queue }
    }

    fn append<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]>) {
        bodies.for_each(|body| self.driver.append(self.queue, body));
        self.driver.sync();
    }

    /// This also removes each message, which the peers are not asked to do.
    fn read(&mut self, visit: impl FnMut(&[u8])) {
        self.driver.drain(self.queue, visit);
    }

    fn close(self) {
        self.driver.store.close().expect("close");
    }
}
