//! What all requests share, and how they reach the broker.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::yield_now;
use warren_config::Config;
use warren_core::{Broker, Clock, Survey};
use warren_links::Links;

/// How long a listing keeps the broker before clients have it again.
const SLICE: Duration = Duration::from_millis(1);
/// How many objects it visits between two looks at the clock.
const OBJECTS_PER_LOOK: usize = 8;

/// Whatever owns the broker.
pub trait Host: Send + Sync {
    /// Calls `visit` once with the broker and the time, after anyone else who waits for it.
    fn lend(&self, visit: &mut dyn FnMut(&mut Broker, Clock));
}

/// A port that the node listens on.
pub(crate) struct Endpoint {
    /// As RabbitMQ names it.
    pub protocol: &'static str,
    pub address: SocketAddr,
    pub is_tls: bool,
}

pub(crate) struct Api {
    pub host: Arc<dyn Host>,
    pub config: Arc<Config>,
    pub links: Links,
    pub machine: String,
    pub node: String,
    pub endpoints: Vec<Endpoint>,
    pub data_directory: PathBuf,
}

impl Api {
    pub fn with_clock<T>(&self, act: impl FnOnce(&mut Broker, Clock) -> T) -> T {
        let (mut act, mut result) = (Some(act), None);
        self.host.lend(&mut |broker, clock| {
            broker.set_clock(clock);
            result = act.take().map(|act| act(broker, clock));
        });
        result.expect("the host calls once")
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut Broker) -> T) -> T {
        self.with_clock(|broker, _| act(broker))
    }

    /// Visits any number of objects, and lets go of the broker between slices of them.
    pub async fn for_each<K>(&self, objects: &[K], mut visit: impl FnMut(&mut Broker, &K)) {
        let mut runs = objects.chunks(OBJECTS_PER_LOOK);
        loop {
            self.with(|broker| {
                let began = Instant::now();
                while began.elapsed() < SLICE
                    && let Some(run) = runs.next()
                {
                    run.iter().for_each(|object| visit(broker, object));
                }
            });
            if runs.len() == 0 {
                return;
            }
            yield_now().await;
        }
    }

    /// Brings the totals of vhosts and of the node up to date.
    pub async fn survey(&self) {
        self.finish(self.with(|broker| broker.begin_survey())).await;
    }

    pub async fn keep_sampling(self: Arc<Self>) {
        loop {
            match self.with(|broker| broker.begin_sampling()) {
                Ok(survey) => self.finish(survey).await,
                Err(pause) => tokio::time::sleep(pause).await,
            }
        }
    }

    pub fn cluster_name(&self, broker: &Broker) -> String {
        broker.cluster_name().unwrap_or(&self.node).to_owned()
    }

    async fn finish(&self, mut survey: Survey) {
        while self.with(|broker| broker.advance_survey(&mut survey)) {
            yield_now().await;
        }
    }
}

/// Runs work that would hold up other requests on a thread of its own.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        // The server is stopping, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}
