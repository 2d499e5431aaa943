//! Connections that make something and remove it again, over and over.

use std::num::{NonZeroU16, NonZeroU64};
use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use clap::ValueEnum;
use warren_client::{Connection, method, short};

use crate::agent::Shared;
use crate::dial::Dialer;
use crate::error::Result;
use crate::flags::rate;
use crate::pace::Pacer;
use crate::plan::Plan;
use crate::tally::{Count, Notes};
use crate::topology::{self, CHANNEL, table};

#[derive(clap::Args)]
#[command(next_help_heading = "Churn, which PerfTest lacks")]
pub struct ChurnFlags {
    /// Add connections that each make one of these and remove it, over and over
    #[arg(long, value_name = "WHAT")]
    pub churn: Option<Subject>,
    /// How many such connections
    #[arg(long, default_value = "1", value_name = "N", requires = "churn")]
    pub churners: NonZeroU16,
    /// Rounds per second of each; 0 is unlimited
    #[arg(long, value_name = "RATE", value_parser = rate, requires = "churn")]
    pub churn_rate: Option<f64>,
    /// Each stops after N rounds
    #[arg(long, value_name = "N", requires = "churn")]
    pub churn_count: Option<NonZeroU64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Subject {
    Connection,
    Channel,
    Queue,
    Binding,
    Consumer,
}

pub struct Churner {
    subject: Subject,
    link: Connection,
    dialer: Arc<Dialer>,
    /// Of its connections and its queue. It is random, so that runs side by side do not meet.
    name: String,
}

impl Churner {
    pub async fn open(plan: &Plan, subject: Subject, dialer: Arc<Dialer>) -> Result<Self> {
        let name = format!("{}-churn-{:016x}", plan.flags.id, fastrand::u64(..));
        let mut churner = Self {
            subject,
            link: dialer.dial(&name, 1).await?,
            dialer,
            name,
        };
        if churner.keeps_a_queue() {
            churner
                .link
                .call(CHANNEL, churner.declaration(plan)?)
                .await?;
        }
        Ok(churner)
    }

    /// Runs to its count, or until the run is stopped. No round is left half done.
    pub async fn run(mut self, shared: Arc<Shared>) -> Result<Connection> {
        let (flags, clock) = (&shared.plan.flags.churning, shared.clock);
        let rate = flags.churn_rate.filter(|&rate| rate > 0.0);
        let mut pacer = rate.map(|rate| Pacer::new(rate, clock));
        let (mut stop, mut notes) = (shared.stop.subscribe(), Notes::default());
        for round in 0..flags.churn_count.map_or(u64::MAX, u64::from) {
            if let Some(pacer) = &mut pacer {
                if let Some(due_ns) = pacer.holds_until(clock.now_ns()) {
                    let due = clock.instant(due_ns).into();
                    let _ = tokio::time::timeout_at(due, stop.wait_for(|stop| *stop)).await;
                }
                pacer.count(clock.now_ns());
            }
            if *stop.borrow() {
                break;
            }
            let began_ns = clock.now_ns();
            self.round(&shared.plan, round).await?;
            notes.add(Count::Churned, Some(began_ns), 1);
            let mut tally = shared.tally.lock().expect("panics abort");
            tally.record(&mut notes, clock.now_ns());
        }
        if self.keeps_a_queue() {
            topology::delete(&mut self.link, &[self.name]).await?;
        }
        Ok(self.link)
    }

    fn keeps_a_queue(&self) -> bool {
        matches!(self.subject, Subject::Binding | Subject::Consumer)
    }

    async fn round(&mut self, plan: &Plan, round: u64) -> Result<()> {
        let queue = || short(&self.name);
        let (channel, requests) = match self.subject {
            Subject::Connection => {
                return Ok(self.dialer.dial(&self.name, 1).await?.close().await?);
            }
            Subject::Channel => (
                CHANNEL + 1,
                [
                    method!(Channel, channel::Open {}),
                    topology::close_channel(),
                ],
            ),
            Subject::Queue => (
                CHANNEL,
                [
                    self.declaration(plan)?,
                    topology::deletion(&self.name, false)?,
                ],
            ),
            Subject::Binding => {
                let exchange = short(&plan.exchange)?;
                let routing_key = short(&format!("{}.{round}", self.name))?;
                let bind = method!(
                    Queue,
                    queue::Bind {
                        queue: queue()?,
                        exchange: exchange.clone(),
                        routing_key: routing_key.clone(),
                        ..Default::default()
                    }
                );
                let unbind = method!(
                    Queue,
                    queue::Unbind {
                        queue: queue()?,
                        exchange,
                        routing_key,
                        ..Default::default()
                    }
                );
                (CHANNEL, [bind, unbind])
            }
            Subject::Consumer => {
                let consume = method!(
                    Basic,
                    basic::Consume {
                        queue: queue()?,
                        consumer_tag: "churn".into(),
                        arguments: table(&plan.flags.consumer_args)?,
                        ..Default::default()
                    }
                );
                let cancel = method!(
                    Basic,
                    basic::Cancel {
                        consumer_tag: "churn".into(),
                        nowait: false
                    }
                );
                (CHANNEL, [consume, cancel])
            }
        };
        for request in requests {
            self.link.call(channel, request).await?;
        }
        Ok(())
    }

    fn declaration(&self, plan: &Plan) -> Result<AMQPClass> {
        Ok(method!(
            Queue,
            queue::Declare {
                queue: short(&self.name)?,
                durable: plan.persistent,
                exclusive: !plan.persistent,
                arguments: table(&plan.flags.queue_args)?,
                ..Default::default()
            }
        ))
    }
}
