//! The broker without a protocol: definitions, routing, queues, access and admission.
//!
//! [`Broker`] owns the store and all shared state. It never blocks, touches no socket and reads no
//! clock. Two kinds of caller drive it, one at a time:
//!
//! - A front end takes a *turn* for one connection: [`Broker::begin_turn`], any number of
//!   operations, then [`Broker::end_turn`]. Deliveries and confirms are made once per turn, by the
//!   front end's [`Encoder`], straight into the receiving connection's [`Output`].
//! - One *pump* calls [`Broker::pump`], which commits the store, runs timers and carries bulk work
//!   forward in bounded steps.
//!
//! Each is told that it has work through the [`Waker`](std::task::Waker) that it registered.

mod admission;
mod broker;
mod channel;
mod connection;
mod definitions;
mod delay;
mod encoder;
mod error;
mod job;
mod link;
mod message;
mod operator;
mod output;
mod policy;
mod publish;
mod queue;
mod route;
mod session;
mod span;
mod statistics;

pub use broker::{Broker, Clock, Counters, Limits, Stop};
pub use channel::{ChannelId, ChannelView, Outcome, Pace};
pub use connection::ConnectionId;
pub use definitions::{
    BindingDefinition, BindingEnds, Census, Command, DestinationName, ExchangeDefinition,
    ExchangeKey, ExchangeView, Import, LimitHolder, LinkComponent, LinkParameter,
    LinkParameterName, Parameter, QueueDefinition, Refusal, VhostDetails, VhostView,
};
pub use encoder::{Delivery, Encoder, Notice};
pub use error::{BrokerError, LoginError, RestoreError};
pub use job::{
    Action, BrowsedMessage, Filter, JobId, JobState, JobStatus, MoveTarget, QueueJob, Selection,
};
pub use link::{BindingChanges, Federated, INTERNAL_PURPOSE, WatchId};
pub use message::{Envelope, Payload, PropertyEdit};
pub use operator::{
    Administrator, Client, ConnectionState, ConnectionView, JobKind, JobOrder, Monitor, NodeView,
    ObjectCounts, Operator, Policymaker,
};
pub use output::{Outgoing, Output};
pub use policy::{AppliedPolicies, ApplyTo, FEDERATION_KEYS, Policy, PolicyKind, invalid};
pub use queue::{
    ConsumerId, ConsumerView, Fetched, QueueCounters, QueueKey, QueueStatus, QueueView,
    Subscription,
};
pub use session::{Credentials, Login, Session};
pub use statistics::{
    Backlog, Churn, Deliveries, Flow, NodeFigures, Routing, SAMPLE_INTERVAL, Station, Survey,
    Traffic, Trend, Wire,
};
pub use warren_storage::Alarms;

/// The release of RabbitMQ whose features Warren has. Clients choose features by it.
pub const COMPATIBLE_VERSION: &str = "3.13.7";
