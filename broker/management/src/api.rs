//! What all requests share, and how they reach the broker.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::{JoinHandle, yield_now};
use tracing::level_filters::LevelFilter;
use warren_config::Config;
use warren_core::{Broker, BrokerError, Census, Clock, Survey};
use warren_links::Links;
use warren_net::CertificateFile;

use crate::pace;

/// Whatever owns the broker.
pub trait Host: Send + Sync {
    /// Calls `visit` once with the broker and the time, after anyone else who waits for it.
    fn lend(&self, visit: &mut dyn FnMut(&mut Broker, Clock));
}

/// The process that the broker runs in.
pub trait Process: Send + Sync {
    /// Has it stop cleanly, as on SIGTERM.
    fn stop(&self);

    /// Sets the level of every output of its log.
    fn set_log_level(&self, level: LevelFilter);

    /// Opens its log file anew.
    fn reopen_log(&self);
}

/// A port that the node listens on.
pub(crate) struct Endpoint {
    /// As RabbitMQ names it.
    pub protocol: &'static str,
    pub address: SocketAddr,
    pub is_tls: bool,
    /// Empty unless it uses TLS.
    pub certificates: Vec<CertificateFile>,
}

pub(crate) struct Api {
    pub host: Arc<dyn Host>,
    pub process: Arc<dyn Process>,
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

    /// Takes steps for as long as they say that there is more, and lets go of the broker between
    /// slices of them.
    pub async fn in_slices(&self, mut step: impl FnMut(&mut Broker) -> bool) {
        let mut paused = Instant::now();
        loop {
            let has_more = self.with(|broker| {
                let end = pace::slice_end(paused);
                while step(broker) {
                    if Instant::now() >= end {
                        return true;
                    }
                }
                false
            });
            if !has_more {
                return;
            }
            yield_now().await;
            paused = pace::give_way();
        }
    }

    /// Visits any number of objects in that way.
    pub async fn for_each<K>(&self, objects: &[K], mut visit: impl FnMut(&mut Broker, &K)) {
        let mut objects = objects.iter();
        let step = |broker: &mut _| objects.next().map(|it| visit(broker, it)).is_some();
        self.in_slices(step).await;
    }

    /// The keys of the queues or exchanges that `begin` starts to list, each once, in the order of
    /// their objects in memory.
    pub async fn census<K: Copy + Ord>(
        &self,
        begin: impl FnOnce(&mut Broker) -> Result<Census<K>, BrokerError>,
    ) -> Result<Vec<K>, BrokerError> {
        let mut census = self.with(begin)?;
        (self.in_slices(|broker| broker.advance_census(&mut census))).await;
        let mut keys = census.into_keys();
        keys.sort_unstable_by(|left, right| {
            pace::step();
            left.cmp(right)
        });
        keys.dedup();
        Ok(keys)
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
        (self.in_slices(|broker| broker.advance_survey(&mut survey))).await;
    }
}

/// Runs work that would hold up other requests on a thread of its own.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

pub(crate) async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await {
        Ok(result) => result,
        // The server is stopping, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}
