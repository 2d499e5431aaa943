//! The commands by which definitions change.

use serde::{Deserialize, Serialize};
use warren_access::{PasswordHash, Permissions, Tags, TopicPermissions};
use warren_routing::{ExchangeKind, Table, Value};

use super::{LimitHolder, LinkParameter, LinkParameterName, VhostDetails};
use crate::error::Resource;
use crate::policy::{Policy, PolicyKind};

/// One change to the definitions. The same commands in the same order give the same definitions.
///
/// A durable definition is stored as the command that makes it, with variants and fields known by
/// position. New variants go last, and a change to an existing one needs a new format version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Adds a vhost with its `amq.*` exchanges, unless it exists.
    PutVhost {
        /// Its name.
        name: String,
    },
    /// Adds a user, or changes one.
    PutUser {
        /// The name to log in with.
        name: String,
        /// The password's hash.
        password: PasswordHash,
        /// The user's roles.
        tags: Tags,
    },
    /// Lets a user into a vhost.
    PutPermissions {
        /// The vhost's name.
        vhost: String,
        /// The user's name.
        user: String,
        /// What the user may touch there.
        permissions: Permissions,
    },
    /// Limits the routing keys that a user may use on a topic exchange.
    PutTopicPermissions {
        /// The vhost's name.
        vhost: String,
        /// The user's name.
        user: String,
        /// The exchange's name.
        exchange: String,
        /// The keys allowed.
        permissions: TopicPermissions,
    },
    /// Adds an exchange, or checks that the existing one is equivalent.
    DeclareExchange(ExchangeDefinition),
    /// Adds a queue, or checks that the existing one is equivalent.
    DeclareQueue(QueueDefinition),
    /// Adds a binding, unless it exists.
    Bind(BindingDefinition),
    /// Removes a binding, if it exists.
    Unbind(BindingDefinition),
    /// Deletes an exchange and its bindings, if it exists.
    DeleteExchange {
        /// The vhost's name.
        vhost: String,
        /// The exchange's name.
        name: String,
    },
    /// Deletes a queue with its messages and bindings, if it exists.
    DeleteQueue {
        /// The vhost's name.
        vhost: String,
        /// The queue's name.
        name: String,
    },
    /// Adds a policy, or replaces the one of its kind and name.
    PutPolicy(Policy),
    /// Deletes a policy, if it exists.
    DeletePolicy {
        /// The vhost's name.
        vhost: String,
        /// Whose policy it is.
        kind: PolicyKind,
        /// The policy's name.
        name: String,
    },
    /// Sets a global parameter.
    PutGlobalParameter {
        /// Its name.
        name: String,
        /// Its value.
        value: Value,
    },
    /// Clears a global parameter, if it is set.
    DeleteGlobalParameter {
        /// Its name.
        name: String,
    },
    /// Replaces all the limits of a vhost or user. What is already over them stays.
    PutLimits {
        /// Who they hold for.
        holder: LimitHolder,
        /// Integers, by names such as `max-connections`. A negative one is no limit.
        limits: Table,
    },
    /// Changes what is said about a vhost.
    DescribeVhost {
        /// Its name.
        name: String,
        /// Those that are `None` stay as they are.
        details: VhostDetails,
    },
    /// Deletes a vhost with all that is in it, if it exists, and closes its connections. One that
    /// is protected is refused.
    DeleteVhost {
        /// Its name.
        name: String,
    },
    /// Deletes a user with its permissions and limits, if it exists, and closes its connections.
    DeleteUser {
        /// The user's name.
        name: String,
    },
    /// Takes away all that a user may do in a vhost.
    DeletePermissions {
        /// The vhost's name.
        vhost: String,
        /// The user's name.
        user: String,
    },
    /// Lifts the limits on a user's routing keys.
    DeleteTopicPermissions {
        /// The vhost's name.
        vhost: String,
        /// The user's name.
        user: String,
        /// The exchange's name, or `None` for every exchange.
        exchange: Option<String>,
    },
    /// Sets a parameter of a shovel or of federation.
    PutLinkParameter(LinkParameter),
    /// Clears one, if it is set.
    DeleteLinkParameter(LinkParameterName),
    /// Sets the cluster's identity.
    Identify(String),
}

impl Command {
    /// Records who gives the command, where it can start a link.
    pub fn signed(mut self, user: Option<&str>) -> Self {
        if let Self::PutPolicy(Policy { author, .. })
        | Self::PutLinkParameter(LinkParameter { author, .. }) = &mut self
        {
            *author = user.map(str::to_owned);
        }
        self
    }
}

/// An exchange as it was declared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExchangeDefinition {
    /// The vhost's name.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// How it routes.
    pub kind: ExchangeKind,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes when the last binding from it does.
    pub auto_delete: bool,
    /// Whether only other exchanges may send to it.
    pub internal: bool,
    /// Its optional arguments.
    pub arguments: Table,
}

/// A queue as it was declared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueDefinition {
    /// The vhost's name.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// Whether it survives a restart. An exclusive queue never does.
    pub durable: bool,
    /// Whether it belongs to the connection that declared it, and goes with that.
    pub exclusive: bool,
    /// Whether it goes when its last consumer does.
    pub auto_delete: bool,
    /// Its optional arguments.
    pub arguments: Table,
}

/// A binding from an exchange.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BindingDefinition {
    /// The vhost's name.
    pub vhost: String,
    /// The exchange's name.
    pub source: String,
    /// Where matching messages go.
    pub destination: DestinationName,
    /// The key or pattern to match.
    pub routing_key: String,
    /// The headers to match.
    pub arguments: Table,
}

/// What a binding leads to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DestinationName {
    /// The queue of this name.
    Queue(String),
    /// The exchange of this name.
    Exchange(String),
}

impl ExchangeDefinition {
    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::exchange(&self.vhost, &self.name)
    }
}

impl QueueDefinition {
    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::queue(&self.vhost, &self.name)
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.durable && !self.exclusive
    }
}

impl BindingDefinition {
    pub(crate) fn destination_resource(&self) -> Resource<'_> {
        match &self.destination {
            DestinationName::Queue(name) => Resource::queue(&self.vhost, name),
            DestinationName::Exchange(name) => Resource::exchange(&self.vhost, name),
        }
    }
}
