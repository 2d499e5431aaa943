//! Repeats the bindings of a federated exchange on its upstream.
//!
//! They lead from the upstream exchange to a gate, an `x-federation-upstream` exchange that counts
//! hops and feeds the buffer. AMQP cannot list bindings, so a link that connects cannot tell which
//! are out of date. It makes a second gate with all that are current, and only then deletes the
//! first. At every moment one of the two has every binding, so no message is missed.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use warren_client::{Connection, encode, field_table, method, short};
use warren_core::{BindingChanges, Broker, ExchangeDefinition, ExchangeKey, INTERNAL_PURPOSE};
use warren_routing::{ExchangeKind, HopLimit, Table, Value};

use crate::declare::{bind_queue, declare_exchange, delete_exchange, has_exchange, in_time};
use crate::dial::Dialer;
use crate::error::Result;
use crate::host::Watch;
use crate::plan::Plan;
use crate::relay::CHANNEL;
use crate::settings::Upstream;

/// What tells the two gates apart.
pub const SUFFIXES: [&str; 2] = ["A", "B"];
/// The argument in which each link notes where it got a binding, latest first.
const BOUND_FROM: &str = "x-bound-from";
/// How many bindings are written before the upstream's answers are read.
const BINDINGS_PER_WRITE: usize = 256;

/// What a mirror is made from.
pub struct Sides<'a> {
    pub key: ExchangeKey,
    pub exchange: &'a ExchangeDefinition,
    pub upstream: &'a Upstream,
    pub upstream_vhost: &'a str,
}

pub struct Mirror {
    pub watch: Watch,
    plan: Arc<Plan>,
    /// The upstream's cluster and vhost.
    there: [Value; 2],
    hops_max: i16,
    nowait: bool,
    channel: u16,
    suffix: &'static str,
    /// How many local bindings have each key and arguments.
    counts: BindingChanges,
    /// What is still to be bound or unbound, last first.
    unsent: Vec<((String, Table), bool)>,
}

impl Mirror {
    /// Brings the upstream's bindings up to date. The buffer must exist.
    pub async fn open(
        connection: &mut Connection,
        dialer: &Dialer,
        sides: Sides<'_>,
    ) -> Result<Self> {
        let Sides {
            key,
            exchange,
            upstream,
            upstream_vhost,
        } = sides;
        let name = dialer.plan.name.origin.clone();
        if !has_exchange(connection, &name).await? {
            declare_exchange(
                connection,
                &ExchangeDefinition {
                    name,
                    ..exchange.clone()
                },
            )
            .await?;
        }
        let cluster = connection.server.text("cluster_name").unwrap_or_default();
        let mut mirror = Self {
            watch: Watch::begin(&dialer.host, |broker, bell| {
                broker.watch_bindings(key, bell)
            }),
            plan: Arc::clone(&dialer.plan),
            there: [cluster.into(), upstream_vhost.into()],
            hops_max: upstream.hops_max,
            nowait: upstream.binds_without_waiting,
            channel: CHANNEL,
            suffix: SUFFIXES[0],
            counts: BindingChanges::new(),
            unsent: Vec::new(),
        };
        mirror.take_changes();
        let [first, second] = SUFFIXES;
        let has_first = has_exchange(connection, &mirror.gate(first)).await?;
        // With both there, a change was cut short, and neither is known to be whole.
        if !has_first || has_exchange(connection, &mirror.gate(second)).await? {
            mirror.change_gate(connection, second, first).await?;
        }
        if has_first {
            mirror.change_gate(connection, first, second).await?;
        }
        if upstream.binds_on_own_channel {
            mirror.channel += 1;
            in_time(connection.call(mirror.channel, method!(Channel, channel::Open {}))).await?;
        }
        Ok(mirror)
    }

    /// Writes some of what has changed. Call it again whenever the output has been sent.
    pub fn write_changes(&mut self, output: &mut Vec<u8>, has_news: &mut bool) {
        let mut written = 0;
        while written < BINDINGS_PER_WRITE
            && let Some(((key, arguments), is_bind)) = self.next_change(has_news)
        {
            let Some(arguments) = self.one_hop_on(arguments) else {
                continue;
            };
            let request = self.request(&key, &arguments, is_bind);
            match request.and_then(|request| encode(self.channel, request)) {
                Ok(frame) => output.extend(frame),
                Err(cause) => {
                    tracing::warn!("{} cannot pass on a binding: {cause}", self.plan.name);
                    continue;
                }
            }
            written += 1;
        }
    }

    fn next_change(&mut self, has_news: &mut bool) -> Option<((String, Table), bool)> {
        if self.unsent.is_empty() && std::mem::take(has_news) {
            self.take_changes();
        }
        self.unsent.pop()
    }

    fn take_changes(&mut self) {
        for (binding, change) in self.watch.look(Broker::take_binding_changes) {
            match self.counts.entry(binding) {
                Entry::Vacant(entry) => {
                    self.unsent.push((entry.key().clone(), true));
                    entry.insert(change);
                }
                Entry::Occupied(entry) if *entry.get() == -change => {
                    self.unsent.push((entry.remove_entry().0, false));
                }
                Entry::Occupied(mut entry) => *entry.get_mut() += change,
            }
        }
        // One binding may replace another, and there must be no gap between them.
        self.unsent.sort_by_key(|&(_, is_bind)| is_bind);
    }

    async fn change_gate(
        &mut self,
        connection: &mut Connection,
        old: &str,
        new: &'static str,
    ) -> Result<()> {
        self.suffix = new;
        let gate = self.gate_definition();
        declare_exchange(connection, &gate).await?;
        bind_queue(connection, &self.plan.source.queue.name, &gate.name, "").await?;
        self.unsent = Vec::from_iter(self.counts.keys().map(|binding| (binding.clone(), true)));
        while !self.unsent.is_empty() {
            self.write_changes(&mut connection.output, &mut false);
            in_time(catch_up(connection, &gate.name)).await?;
        }
        delete_exchange(connection, &self.gate(old)).await
    }

    fn gate(&self, suffix: &str) -> String {
        format!("{} {suffix}", self.plan.source.queue.name)
    }

    fn gate_definition(&self) -> ExchangeDefinition {
        let limit = HopLimit {
            hops_max: self.hops_max.into(),
            cluster: self.plan.cluster.clone().into(),
            vhost: self.plan.name.vhost.clone().into(),
        };
        let mut arguments = limit.to_arguments();
        arguments.insert(INTERNAL_PURPOSE, "federation");
        ExchangeDefinition {
            vhost: String::new(),
            name: self.gate(self.suffix),
            kind: ExchangeKind::FederationUpstream,
            durable: true,
            // It goes with a buffer that expires.
            auto_delete: true,
            internal: true,
            arguments,
        }
    }

    /// A binding's arguments upstream, unless it has no hop left or has been there.
    fn one_hop_on(&self, mut arguments: Table) -> Option<Table> {
        let trail = arguments.get(BOUND_FROM).and_then(Value::as_array);
        let trail = trail.unwrap_or_default();
        let mut entries = trail.iter().filter_map(Value::as_table).peekable();
        let earlier_hops = entries.peek().and_then(|last| last.get("hops")?.as_int());
        let hops = earlier_hops.map_or(i64::MAX, |hops| hops.saturating_sub(1));
        let hops = hops.clamp(0, self.hops_max.into()) as i16;
        let there = self.there.each_ref().map(Some);
        if hops == 0 || entries.any(|it| [it.get("cluster-name"), it.get("vhost")] == there) {
            return None;
        }
        let (vhost, name) = (&self.plan.name.vhost, &self.plan.name.name);
        let here = Table::from_iter([
            ("cluster-name", Value::from(&*self.plan.cluster)),
            ("vhost", vhost[..].into()),
            ("exchange", format!("{vhost}:{name} {}", self.suffix).into()),
            ("hops", Value::I16(hops)),
        ]);
        arguments.insert(BOUND_FROM, [&[here.into()], trail].concat());
        Some(arguments)
    }

    fn request(
        &self,
        key: &str,
        arguments: &Table,
        is_bind: bool,
    ) -> warren_client::Result<AMQPClass> {
        let (source, destination) = (
            short(&self.plan.name.origin)?,
            short(&self.gate(self.suffix))?,
        );
        let (routing_key, arguments, nowait) = (short(key)?, field_table(arguments)?, self.nowait);
        Ok(match is_bind {
            true => method!(
                Exchange,
                exchange::Bind {
                    destination,
                    source,
                    routing_key,
                    nowait,
                    arguments
                }
            ),
            false => method!(
                Exchange,
                exchange::Unbind {
                    destination,
                    source,
                    routing_key,
                    nowait,
                    arguments
                }
            ),
        })
    }
}

/// Waits until the upstream has acted on all that was written.
async fn catch_up(connection: &mut Connection, gate: &str) -> warren_client::Result<()> {
    let look = method!(
        Exchange,
        exchange::Declare {
            exchange: short(gate)?,
            passive: true,
            ..Default::default()
        }
    );
    connection.send(CHANNEL, look)?;
    while !matches!(
        connection.receive().await?,
        method!(Exchange, exchange::DeclareOk {})
    ) {}
    Ok(())
}
