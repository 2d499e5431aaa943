//! Keeps one task running for each link that the definitions call for.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::dial::Dialer;
use crate::host::{Bell, Host};
use crate::link::Link;
use crate::plan::{LinkName, Plan, Snapshot};
use crate::source::buffer::{self, Leftovers};
use crate::status::{SharedStatus, Status};

/// After a review the supervisor rests this many times as long as it took, so that a stream of
/// changes to a great many links leaves the broker its time.
const REST_FACTOR: u32 = 10;
/// How long a stopping broker waits for its links.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Board {
    statuses: BTreeMap<LinkName, SharedStatus>,
    restarts: BTreeSet<LinkName>,
}

/// The links of one node.
#[derive(Clone, Default)]
pub struct Links {
    board: Arc<Mutex<Board>>,
    bell: Arc<Bell>,
}

impl Links {
    /// Every link, in the order of their names.
    pub fn statuses(&self) -> Vec<Status> {
        let board = self.board();
        Vec::from_iter(board.statuses.values().map(|status| status.lock().clone()))
    }

    /// Has a link pass what it holds, close its connections and start again.
    pub fn restart(&self, name: LinkName) {
        self.board().restarts.insert(name);
        self.bell.0.notify_one();
    }

    /// Runs the links until `stop`, and then winds them down.
    pub async fn supervise(self, host: Arc<dyn Host>, stop: impl Future<Output = ()>) {
        host.with(|broker| broker.set_links_waker(Arc::clone(&self.bell).into()));
        let mut crew = Crew {
            host,
            running: BTreeMap::new(),
            leaving: BTreeMap::new(),
        };
        let mut stop = pin!(stop);
        loop {
            let began = Instant::now();
            // These are the links of the whole cluster, and this node runs them all.
            let plans = crew.host.with(|broker| Snapshot::of(broker)).plans();
            crew.review(plans, &mut self.board());
            let news = async {
                sleep(REST_FACTOR * began.elapsed()).await;
                self.bell.0.notified().await;
            };
            tokio::select! {
                () = news => {}
                () = &mut stop => return crew.stop().await,
            }
        }
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().expect("a panic ends the process")
    }
}

struct Running {
    plan: Arc<Plan>,
    /// Dropping it stops the link.
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

struct Crew {
    host: Arc<dyn Host>,
    running: BTreeMap<LinkName, Running>,
    /// The links that are winding down. A link of the same name starts only after that.
    leaving: BTreeMap<LinkName, JoinHandle<()>>,
}

impl Crew {
    fn review(&mut self, plans: BTreeMap<LinkName, Plan>, board: &mut Board) {
        self.leaving.retain(|_, task| !task.is_finished());
        let restarts = mem::take(&mut board.restarts);
        let is_outdated = |name: &LinkName, running: &mut Running| {
            restarts.contains(name) || plans.get(name) != Some(&running.plan)
        };
        let buffers = BTreeSet::from_iter(plans.values().flat_map(buffer_places));
        for (name, old) in Vec::from_iter(self.running.extract_if(.., is_outdated)) {
            board.statuses.remove(&name);
            let successor = successor(&plans, &name).map(|plan| &plan.source.queue.name);
            let is_needed = successor == Some(&old.plan.source.queue.name)
                || buffer_places(&old.plan).any(|place| buffers.contains(&place));
            let leftovers = match successor {
                _ if is_needed || !buffer::is_removable(&old.plan) => None,
                Some(_) => Some(Leftovers::Keep),
                None => Some(Leftovers::Delete),
            };
            let task = tokio::spawn(retire(Arc::clone(&self.host), old, leftovers));
            self.leaving.insert(name, task);
        }
        for (name, plan) in plans {
            if !self.running.contains_key(&name) {
                let status = SharedStatus::new(&plan);
                board.statuses.insert(name.clone(), status.clone());
                let running = self.start(plan.into(), status);
                self.running.insert(name, running);
            }
        }
    }

    fn start(&mut self, plan: Arc<Plan>, status: SharedStatus) -> Running {
        let predecessor = self.leaving.remove(&plan.name);
        let dialer = Dialer {
            host: Arc::clone(&self.host),
            plan: Arc::clone(&plan),
        };
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            if let Some(task) = predecessor {
                let _ = task.await;
            }
            Link::new(dialer, status)
                .run(async { drop(stopped.await) })
                .await;
        });
        Running { plan, stop, task }
    }

    async fn stop(self) {
        let running = Vec::from_iter(self.running.into_values().map(|running| running.task));
        let all = async {
            for task in running.into_iter().chain(self.leaving.into_values()) {
                let _ = task.await;
            }
        };
        // A link that is cut off loses nothing.
        let _ = timeout(STOP_TIMEOUT, all).await;
    }
}

/// The plan that takes a link's place. An upstream whose `exchange` is changed gives its links
/// other names, and that is a change of settings all the same.
fn successor<'a>(plans: &'a BTreeMap<LinkName, Plan>, name: &LinkName) -> Option<&'a Plan> {
    let without_origin = |name: &LinkName| LinkName {
        origin: String::new(),
        ..name.clone()
    };
    let wanted = without_origin(name);
    let (next, plan) = plans.range(&wanted..).next()?;
    (plans.get(name)).or((without_origin(next) == wanted).then_some(plan))
}

/// Where a link consumes from. Two upstreams that name one broker share a buffer there.
fn buffer_places(plan: &Plan) -> impl Iterator<Item = (&str, u16, &str, &str)> {
    plan.source.addresses.iter().map(|address| {
        let (authority, queue) = (&address.uri.authority, &plan.source.queue.name);
        (
            &*authority.host,
            authority.port,
            &*address.uri.vhost,
            &**queue,
        )
    })
}

/// Stops a link, and removes its buffer if there are `leftovers` to think of.
async fn retire(host: Arc<dyn Host>, old: Running, leftovers: Option<Leftovers>) {
    let Running { plan, stop, task } = old;
    drop(stop);
    let _ = task.await;
    let dialer = Dialer { host, plan };
    if let Some(leftovers) = leftovers
        && let Err(error) = buffer::remove(&dialer, leftovers).await
    {
        let (link, queue) = (&dialer.plan.name, &dialer.plan.source.queue.name);
        let cause = error.to_string();
        tracing::warn!(
            "{link} cannot delete its buffer {queue:?}, which may go on filling: {cause:?}"
        );
    }
}
