//! The links that the definitions call for, each as a description of its two ends.

mod federation;
mod shovel;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use warren_core::{Broker, ExchangeDefinition, ExchangeKey, Federated, INTERNAL_PURPOSE};
use warren_core::{LinkComponent, LinkParameter, Policy, QueueKey};
use warren_routing::Table;

use crate::relay::Rules;
use crate::settings::{Address, DeleteAfter, Upstream};

/// Leaves room for the suffix that makes a buffer's name that of its exchange.
const NAME_BYTES_MAX: usize = 253;

/// What a link is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A shovel.
    Shovel,
    /// One upstream of a federated exchange.
    Exchange,
    /// One upstream of a federated queue.
    Queue,
}

impl Kind {
    /// `shovel`, `exchange` or `queue`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shovel => "shovel",
            Self::Exchange => "exchange",
            Self::Queue => "queue",
        }
    }
}

/// Tells one link from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkName {
    /// The vhost that it is defined in.
    pub vhost: String,
    /// What it is for.
    pub kind: Kind,
    /// The name of the shovel, or of the federated exchange or queue.
    pub name: String,
    /// The upstream's name. It is empty for a shovel.
    pub upstream: String,
    /// The name of the exchange or queue upstream. It is empty for a shovel.
    pub origin: String,
}

impl LinkName {
    /// A short name that is the same on every node and after every restart.
    pub fn id(&self) -> String {
        let parts = [
            &self.vhost,
            self.kind.name(),
            &self.name,
            &self.upstream,
            &self.origin,
        ];
        format!("{:08x}", crc32fast::hash(parts.join("\0").as_bytes()))
    }
}

impl fmt::Display for LinkName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            vhost,
            name,
            upstream,
            ..
        } = self;
        match self.kind {
            Kind::Shovel => write!(formatter, "shovel {name:?} in vhost {vhost:?}"),
            kind => write!(
                formatter,
                "federation link from {upstream:?} to {} {name:?} in vhost {vhost:?}",
                kind.name()
            ),
        }
    }
}

/// A queue that a link needs, and how to declare it if it is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueSpec {
    pub name: String,
    pub is_predeclared: bool,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: Table,
}

impl QueueSpec {
    fn durable(name: &str, arguments: &Table) -> Self {
        Self {
            name: name.to_owned(),
            is_predeclared: false,
            durable: true,
            auto_delete: false,
            arguments: arguments.clone(),
        }
    }

    /// A link's own queue, where an exchange's messages wait for it.
    fn buffer(purpose: &str, name: String, arguments: &Table) -> Self {
        let mut buffer = Self::durable(&fit(name), arguments);
        buffer.arguments.insert(INTERNAL_PURPOSE, purpose);
        buffer
    }
}

/// What fills the queue that a link consumes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supply {
    /// Others do.
    Queue,
    /// Others do, and the link consumes only while this local queue wants messages.
    OnDemand(QueueKey),
    /// One binding from an exchange.
    Binding { exchange: String, key: String },
    /// The bindings of a local exchange, repeated upstream.
    Mirror(ExchangeKey, ExchangeDefinition, Box<Upstream>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePlan {
    pub addresses: Vec<Address>,
    pub queue: QueueSpec,
    pub supply: Supply,
    pub prefetch: u16,
    pub consumer_tag: String,
    pub consumer_arguments: Table,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DestinationPlan {
    pub addresses: Vec<Address>,
    pub queue: Option<QueueSpec>,
}

/// All that one link needs to run. When it changes, the link is restarted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub name: LinkName,
    /// That of a shovel's parameter.
    pub revision: u64,
    pub cluster: String,
    /// The user that the link acts as on this broker. Without one it has every permission.
    pub author: Option<String>,
    /// The other users who have had a hand in it, by a policy or a set of upstreams.
    pub coauthors: Vec<String>,
    pub source: SourcePlan,
    pub destination: DestinationPlan,
    pub rules: Rules,
    pub leaves_trail: bool,
    /// Without one, the link stays down after a fault.
    pub reconnect_delay: Option<Duration>,
    pub delete_after: DeleteAfter,
    pub lifetime: Option<Duration>,
    /// What a shovel reads from and writes to, under the names of its keys.
    pub terminals: Vec<(String, String)>,
}

/// A copy of the definitions that plans are made from, so that making them holds no lock.
pub struct Snapshot {
    cluster: String,
    message_bytes_max: u64,
    parameters: Vec<(LinkParameter, u64)>,
    federated: Vec<(Federated, Policy)>,
}

impl Snapshot {
    pub fn of(broker: &Broker) -> Self {
        let (parameters, federated) = (broker.link_parameters(), broker.federated());
        Self {
            cluster: broker.cluster_name().unwrap_or_default().to_owned(),
            message_bytes_max: broker.limits().message_bytes_max,
            parameters: Vec::from_iter(parameters.map(|(it, revision)| (it.clone(), revision))),
            federated: Vec::from_iter(federated.map(|(it, policy)| (it, policy.clone()))),
        }
    }

    pub fn plans(&self) -> BTreeMap<LinkName, Plan> {
        let shovels = (self.parameters.iter())
            .filter(|(parameter, _)| parameter.id.component == LinkComponent::Shovel)
            .filter_map(|(parameter, revision)| shovel::plan(self, parameter, *revision));
        let plans = shovels.chain(federation::plans(self));
        plans.map(|plan| (plan.name.clone(), plan)).collect()
    }
}

/// What was checked when it was set can be wrong only if another release stored it.
fn readable<T>(parameter: &LinkParameter, parsed: Result<T, impl ToString>) -> Option<T> {
    let log = |cause: String| tracing::error!("cannot use {:?}: {cause:?}", parameter.id);
    parsed.map_err(|cause| log(cause.to_string())).ok()
}

/// Makes a name one that AMQP can carry, and keeps it apart from others.
fn fit(name: String) -> String {
    if name.len() <= NAME_BYTES_MAX && !name.contains('\0') {
        return name;
    }
    let mark = format!("~{:08x}", crc32fast::hash(name.as_bytes()));
    name[..name.floor_char_boundary(NAME_BYTES_MAX - mark.len())].replace('\0', "") + &mark
}
