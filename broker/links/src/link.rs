//! The life of one link: it connects, reconnects whichever end it loses, and winds down.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};
use warren_client::{Connection, method};
use warren_core::{Command, LinkComponent, LinkParameterName};
use warren_routing::Table;

use crate::declare::{ask, ensure_queue, has_exchange};
use crate::dial::Dialer;
use crate::error::{Error, Fault, Result};
use crate::plan::Kind;
use crate::pump::{Pump, or_never};
use crate::relay::{AckMode, Relay, Trail};
use crate::settings::{Address, DeleteAfter};
use crate::source::{Ghost, Source};
use crate::status::{SharedStatus, State};

const RECONNECT_DELAY_MIN: Duration = Duration::from_millis(100);
/// How long a stopping link has to pass what it holds, and then to close its connections. If that
/// is not enough, the source delivers those messages again.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a link stopped moving messages.
enum Pause {
    Fault(Fault),
    /// It has moved as many as it should, or run for as long.
    Complete,
}

pub struct Link {
    dialer: Dialer,
    pump: Pump,
    /// How often each end has been dialled, so that a list of URIs is used in turn.
    source_turns: usize,
    destination_turns: usize,
    ghost: Option<Ghost>,
    ends_at: Option<Instant>,
}

impl Link {
    pub fn new(dialer: Dialer, status: SharedStatus) -> Self {
        let mut relay = Relay::new(dialer.plan.rules.clone());
        if let DeleteAfter::Count(count) = dialer.plan.delete_after {
            relay.remaining = Some(count);
        }
        Self {
            dialer,
            pump: Pump::new(relay, status),
            source_turns: 0,
            destination_turns: 0,
            ghost: None,
            ends_at: None,
        }
    }

    /// Runs until `stop`, or until there is nothing left to do.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let is_complete = tokio::select! {
            biased;
            () = stop => false,
            is_complete = self.work() => is_complete,
        };
        self.wind_down().await;
        if is_complete {
            self.delete_parameter();
        }
    }

    /// Returns whether the link is complete, as opposed to not allowed to reconnect.
    async fn work(&mut self) -> bool {
        let mut delay = Duration::ZERO;
        loop {
            let Err(pause) = self.connect_and_pump(delay).await;
            let Pause::Fault(fault) = pause else {
                return true;
            };
            self.note(&fault);
            match self.dialer.plan.reconnect_delay {
                Some(wanted) => delay = wanted.max(RECONNECT_DELAY_MIN),
                None => return false,
            }
        }
    }

    /// The end that is there is served while the other is dialled. The destination comes first, so
    /// that no message is taken from the source with nowhere to go.
    async fn connect_and_pump(
        &mut self,
        delay: Duration,
    ) -> std::result::Result<std::convert::Infallible, Pause> {
        let dialer = self.dialer.clone();
        self.alongside(sleep(delay)).await?;
        if self.pump.destination.is_none() {
            let opening = open_destination(&dialer, next(&mut self.destination_turns));
            let (connection, address) =
                self.alongside(opening).await?.map_err(Fault::Destination)?;
            self.pump.destination = Some(connection);
            self.pump.status.lock().destination_uri = address.to_string();
        }
        if self.pump.source.is_none() {
            let opening = Source::open(&dialer, next(&mut self.source_turns), self.ghost);
            let source = self.alongside(opening).await?.map_err(Fault::Source)?;
            self.adopt(source);
        }
        tracing::info!("{} is connected", dialer.plan.name);
        self.alongside(std::future::pending()).await
    }

    async fn alongside<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> std::result::Result<T, Pause> {
        tokio::select! {
            outcome = work => Ok(outcome),
            pumped = self.pump.run_until(|it| it.relay.remaining == Some(0)) => {
                Err(pumped.map_or_else(Pause::Fault, |()| Pause::Complete))
            }
            () = or_never(self.ends_at.map(sleep_until)) => Err(Pause::Complete),
        }
    }

    fn adopt(&mut self, source: Source) {
        let plan = &self.dialer.plan;
        self.pump.status.lock().source_uri = source.address.to_string();
        self.pump.relay.rules.stamp.trail = plan.leaves_trail.then(|| self.trail(&source));
        if plan.delete_after == DeleteAfter::QueueLength {
            // Acks that were lost with a connection have put messages back.
            let remaining = &mut self.pump.relay.remaining;
            *remaining = (*remaining).max(Some(source.found.ready.into()));
        }
        self.ends_at = plan.lifetime.map(|lifetime| Instant::now() + lifetime);
        self.pump.source = Some(source);
    }

    fn trail(&self, source: &Source) -> Trail {
        let (plan, status) = (&self.dialer.plan, self.pump.status.lock());
        let cluster = source.connection.server.text("cluster_name");
        let upstream = Table::from_iter([
            ("uri", &*status.source_uri),
            (plan.name.kind.name(), &plan.name.origin),
            ("cluster-name", cluster.as_deref().unwrap_or("unknown")),
            ("vhost", &source.address.uri.vhost),
        ]);
        let shovel = [
            ("shovelled-by", &*plan.cluster),
            ("shovel-type", "dynamic"),
            ("shovel-name", &plan.name.name),
            ("shovel-vhost", &plan.name.vhost),
            ("src-uri", &status.source_uri),
            ("dest-uri", &status.destination_uri),
        ];
        let terminals = plan
            .terminals
            .iter()
            .map(|(key, value)| (&key[..], &value[..]));
        match plan.name.kind {
            Kind::Shovel => Trail::Shovel(shovel.into_iter().chain(terminals).collect()),
            Kind::Exchange => Trail::Exchange(upstream),
            Kind::Queue => Trail::Queue(upstream),
        }
    }

    fn note(&mut self, fault: &Fault) {
        let pump = &mut self.pump;
        match fault {
            Fault::Source(error) => {
                let ghost = pump.source.take().map(Source::into_ghost);
                self.ghost = ghost.filter(|_| !error.is_announced()).or(self.ghost);
                self.ends_at = None;
                pump.relay.lose_source();
            }
            Fault::Destination(_) => {
                pump.destination = None;
                pump.relay.lose_destination();
            }
        }
        let (mut status, reason) = (pump.status.lock(), fault.to_string());
        status.failures += 1;
        if status.enter(State::Failed(reason.clone())) {
            tracing::warn!("{} is down: {reason:?}", status.name);
        }
    }

    /// Passes what is on its way, so that an orderly stop repeats nothing.
    async fn wind_down(&mut self) {
        let pump = &mut self.pump;
        pump.source.iter_mut().for_each(Source::stop);
        let drained = pump.run_until(|pump| {
            let has_stopped = pump.source.as_ref().is_none_or(Source::has_stopped);
            pump.destination.is_none()
                || pump.relay.stall().is_some()
                || (has_stopped && pump.relay.is_empty())
        });
        // Whatever fails here, the source still has what it was not told to forget.
        let _ = timeout(DRAIN_TIMEOUT, drained).await;
        let close = |connection: Option<Connection>| async {
            timeout(CLOSE_TIMEOUT, connection?.close()).await.ok()
        };
        let source = pump.source.take().map(|source| source.connection);
        tokio::join!(close(source), close(pump.destination.take()));
    }

    fn delete_parameter(&self) {
        let plan = &self.dialer.plan;
        let id = LinkParameterName {
            vhost: plan.name.vhost.clone(),
            component: LinkComponent::Shovel,
            name: plan.name.name.clone(),
        };
        self.dialer.host.with(|broker| {
            // It may have been set again meanwhile, and is then another shovel.
            if (broker.link_parameter(&id)).is_some_and(|(_, revision)| revision == plan.revision) {
                let deleted = broker.apply(&Command::DeleteLinkParameter(id));
                deleted.expect("a parameter can always be cleared");
            }
        });
        let count = self.pump.relay.forwarded;
        tracing::info!(
            "{} has moved {count} messages, and deletes itself",
            plan.name
        );
    }
}

impl From<Fault> for Pause {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

fn next(turns: &mut usize) -> usize {
    *turns += 1;
    *turns - 1
}

async fn open_destination(dialer: &Dialer, turn: usize) -> Result<(Connection, &Address)> {
    let (plan, rules) = (&dialer.plan.destination, &dialer.plan.rules);
    let (mut connection, address) = dialer.dial(&plan.addresses, turn).await?;
    if let Some(queue) = &plan.queue {
        ensure_queue(&mut connection, queue).await?;
    }
    if let Some(exchange) = &rules.exchange
        && !has_exchange(&mut connection, exchange).await?
    {
        return Err(Error::Missing("exchange", exchange.clone()));
    }
    if rules.ack_mode == AckMode::OnConfirm {
        ask(
            &mut connection,
            method!(Confirm, confirm::Select { nowait: false }),
        )
        .await?;
    }
    Ok((connection, address))
}
