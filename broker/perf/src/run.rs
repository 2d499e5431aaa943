//! A run from start to end: connect everyone, start them together, report, and close.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, interval_at, sleep_until, timeout};
use warren_client::Connection;

use crate::agent::{Agent, Idle, Role, Shared};
use crate::churn::Churner;
use crate::consumer::Consumer;
use crate::dial::Dialer;
use crate::error::Result;
use crate::pace::{Clock, Pacer, metronome};
use crate::plan::Plan;
use crate::producer::Producer;
use crate::report::Report;
use crate::tally::Tally;
use crate::topology::{self, Topology};

/// For `--exit-when idle`: the silence that ends a run, and how often it is looked for.
const IDLE_NS: u64 = 1_000_000_000;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A broker that has blocked a connection never reads its close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// How many idle connections are opened at once. RabbitMQ lets 128 wait to be accepted.
const DIALS_MAX: usize = 64;

pub fn run(plan: Plan) -> Result<()> {
    let dialer = Arc::new(Dialer::new(&plan.flags)?);
    // If the limit cannot be raised, the connection that passes it says so.
    let descriptors = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: descriptors.maximum,
            ..descriptors
        },
    );

    let half_of_cores =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let mut runtime = match plan.flags.threads.map_or(half_of_cores, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread(),
        threads => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(threads);
            builder
        }
    };
    runtime.enable_all().build()?.block_on(load(plan, dialer))
}

/// Every connection, ready to start.
#[derive(Default)]
struct Cast {
    consumers: Vec<(Connection, Vec<Consumer>)>,
    producers: Vec<(Connection, Vec<Producer>)>,
    idle: Vec<Connection>,
    churners: Vec<Churner>,
    /// Queues to delete at the end.
    leftovers: Vec<String>,
}

impl Cast {
    async fn connect(plan: &Plan, dialer: &Arc<Dialer>) -> Result<Self> {
        let (flags, mut cast) = (&plan.flags, Self::default());
        let name = |role, number| format!("{}-{role}-{number}", flags.id);
        let mut setup = dialer.dial(&name("setup", 0), 1).await?;
        let mut topology = Topology::declare(plan, &mut setup).await?;

        let channels = flags.consumer_channel_count.get();
        for number in 0..usize::from(flags.consumers) {
            let (mut link, mut roles) = (
                dialer.dial(&name("consumer", number), channels).await?,
                Vec::new(),
            );
            // Declaring can close a channel, so it all comes before any channel is set up.
            let mut queues = Vec::new();
            for index in (number * usize::from(channels)..).take(channels.into()) {
                queues.push(topology.queues_of(&mut link, index).await?);
            }
            for (queues, channel) in queues.iter().zip(1..=channels) {
                roles.push(Consumer::open(plan, &mut link, channel, queues).await?);
            }
            cast.consumers.push((link, roles));
        }
        topology.bind_many(&mut setup).await?;
        setup.close().await?;
        cast.leftovers = topology.leftovers();

        let channels = flags.producer_channel_count.get();
        for number in 0..usize::from(flags.producers) {
            let (mut link, mut roles) = (
                dialer.dial(&name("producer", number), channels).await?,
                Vec::new(),
            );
            for (channel, index) in (1..=channels).zip(number * usize::from(channels)..) {
                roles.push(Producer::open(plan, &mut link, channel, index).await?);
            }
            cast.producers.push((link, roles));
        }
        if let Some(subject) = flags.churning.churn {
            for _ in 0..flags.churning.churners.get() {
                cast.churners
                    .push(Churner::open(plan, subject, dialer.clone()).await?);
            }
        }
        let mut names = (0..flags.idle_connections as usize).map(|number| name("idle", number));
        let mut dials = JoinSet::new();
        loop {
            for name in names.by_ref().take(DIALS_MAX - dials.len()) {
                let dialer = dialer.clone();
                dials.spawn(async move { dialer.dial(&name, 1).await });
            }
            match dials.join_next().await {
                Some(link) => cast.idle.push(link.expect("dials are not cancelled")?),
                None => return Ok(cast),
            }
        }
    }

    fn start(self, shared: &Arc<Shared>) -> Agents {
        let (flags, clock) = (&shared.plan.flags, shared.clock);
        let mut agents = Agents::default();
        for link in self.idle {
            agents.spawn(Agent::new(link, vec![Idle], false), false, shared);
        }
        for churner in self.churners {
            agents.limited += usize::from(flags.churning.churn_count.is_some());
            agents.running.spawn(churner.run(shared.clone()));
        }
        for (link, roles) in self.consumers {
            let rate = flags
                .consumer_rate
                .filter(|&rate| rate > 0.0)
                .map(|rate| rate * roles.len() as f64);
            let mut agent = Agent::new(link, roles, flags.rpc.is_some());
            agent.intake = rate.map(|rate| Pacer::new(rate, clock));
            agents.spawn(agent, flags.cmessages > 0, shared);
        }
        let rate = flags.rate.filter(|&rate| rate > 0.0);
        let ticks = rate.and_then(|rate| metronome(rate, clock));
        for (link, mut roles) in self.producers {
            roles
                .iter_mut()
                .for_each(|role| role.pacer = rate.map(|rate| Pacer::new(rate, clock)));
            let mut agent = Agent::new(link, roles, false);
            agent.metronome = ticks.clone();
            agents.spawn(agent, flags.pmessages > 0, shared);
        }
        agents
    }
}

#[derive(Default)]
struct Agents {
    running: JoinSet<Result<Connection>>,
    /// How many have a message limit. Only those end before the run does.
    limited: usize,
    /// Their connections stay open, since exclusive queues would go with them.
    finished: Vec<Connection>,
}

impl Agents {
    fn spawn(&mut self, agent: Agent<impl Role + 'static>, limited: bool, shared: &Arc<Shared>) {
        self.limited += usize::from(limited);
        self.running.spawn(agent.run(shared.clone()));
    }

    async fn close(mut self) -> Result<()> {
        while let Some(outcome) = self.running.join_next().await {
            self.finished
                .push(outcome.expect("agents are not cancelled")?);
        }
        let closes: JoinSet<_> = self.finished.into_iter().map(Connection::close).collect();
        Ok(closes.join_all().await.into_iter().try_for_each(|it| it)?)
    }
}

async fn load(plan: Plan, dialer: Arc<Dialer>) -> Result<()> {
    let mut cast = Cast::connect(&plan, &dialer).await?;
    let leftovers = std::mem::take(&mut cast.leftovers);
    let shared = Arc::new(Shared {
        plan,
        tally: Mutex::default(),
        stop: watch::Sender::new(false),
        clock: Clock::start(),
    });
    let mut agents = cast.start(&shared);
    let mut report = Report::new(&shared.plan.flags, shared.clock);
    let elapsed = watch_over(&shared, &mut agents, &mut report).await?;
    report.total.extend(&take_tally(&shared));

    shared.stop.send_replace(true);
    match timeout(CLOSE_TIMEOUT, agents.close()).await {
        Ok(outcome) => outcome?,
        Err(_) => eprintln!("the broker did not answer every close within {CLOSE_TIMEOUT:?}"),
    }
    if !leftovers.is_empty() {
        let mut link = dialer
            .dial(&format!("{}-cleanup", shared.plan.flags.id), 1)
            .await?;
        topology::delete(&mut link, &leftovers).await?;
        link.close().await?;
    }
    Ok(report.summary(elapsed)?)
}

/// Prints a line at each interval until the run is over, and returns how long it lasted.
async fn watch_over(
    shared: &Shared,
    agents: &mut Agents,
    report: &mut Report<'_>,
) -> Result<Duration> {
    let (flags, clock) = (&shared.plan.flags, shared.clock);
    let mut lines = interval_at((clock.origin + flags.interval).into(), flags.interval);
    lines.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut idle_checks = interval(IDLE_CHECK_INTERVAL);
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    loop {
        tokio::select! {
            biased;
            Some(outcome) = agents.running.join_next() => {
                agents.finished.push(outcome.expect("agents are not cancelled")?);
                if agents.finished.len() == agents.limited && flags.exit_when.is_none() {
                    break;
                }
            }
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            () = sleep_until((clock.origin + flags.time).into()), if !flags.time.is_zero() => break,
            _ = lines.tick() => report.line(&take_tally(shared))?,
            _ = idle_checks.tick(), if flags.exit_when.is_some() => {
                let latest = shared.tally.lock().expect("panics abort").receiving_ns;
                let last_ns = latest.or(report.total.receiving_ns).map(|(_, last_ns)| last_ns);
                let producing = flags.pmessages > 0 && agents.finished.len() < flags.producers.into();
                if !producing && clock.now_ns() >= last_ns.unwrap_or(clock.origin_ns) + IDLE_NS {
                    // The silence is no part of the load.
                    return Ok(last_ns.map_or(clock.origin.elapsed(), |at_ns| clock.instant(at_ns) - clock.origin));
                }
            }
        }
    }
    Ok(clock.origin.elapsed())
}

fn take_tally(shared: &Shared) -> Tally {
    let fresh = Tally::default();
    std::mem::replace(&mut shared.tally.lock().expect("panics abort"), fresh)
}
