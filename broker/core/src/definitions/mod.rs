//! Vhosts, users, permissions, exchanges, queues and bindings, as one state machine.

mod accounts;
mod arguments;
mod bindings;
mod census;
mod command;
mod exchanges;
mod existence;
mod import;
mod journal;
mod links;
mod parameters;
mod policies;
mod queues;
mod quotas;
mod rehearsal;
mod requests;
mod stored;
mod vhosts;
mod view;

use std::collections::{BTreeMap, HashMap};

use slotmap::SlotMap;
use warren_access::{PasswordHash, Permissions, Tags, TopicPermissions};
use warren_routing::Value;
use warren_storage::{DefinitionId, QueueId, Ticket};

pub(crate) use arguments::Arguments;
pub(crate) use bindings::Destination;
pub use census::Census;
use census::Names;
pub use command::{
    BindingDefinition, Command, DestinationName, ExchangeDefinition, QueueDefinition,
};
pub(crate) use exchanges::Exchange;
pub use exchanges::ExchangeKey;
pub use import::{Import, Refusal};
use links::Revision;
pub use links::{LinkComponent, LinkParameter, LinkParameterName};
pub use parameters::Parameter;
use policies::Policies;
pub use quotas::LimitHolder;
use quotas::Quotas;
pub(crate) use stored::encode_retry_line;
use vhosts::Remains;
pub use vhosts::VhostDetails;
pub use view::{BindingEnds, ExchangeView, VhostView};

use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::error::{BrokerError, Resource, refuse};
use crate::queue::QueueKey;
use crate::statistics::{Tally, Traffic};

/// The longest name or key that every protocol can carry.
pub(crate) const NAME_BYTES_MAX: usize = 255;

slotmap::new_key_type! {
    pub(crate) struct VhostKey;
}

type Vhosts = SlotMap<VhostKey, Vhost>;

pub(crate) struct Definitions {
    /// With those in `remains`.
    pub vhosts: Vhosts,
    pub vhost_keys: HashMap<String, VhostKey>,
    remains: Vec<Remains>,
    /// Those who wait until every change has reached all that it concerns.
    watchers: Vec<ConnectionId>,
    pub users: HashMap<String, User>,
    pub exchanges: SlotMap<ExchangeKey, Exchange>,
    policies: Policies,
    global_parameters: BTreeMap<String, Stored<Value>>,
    link_parameters: BTreeMap<LinkParameterName, Stored<Revision>>,
    identity: Option<Stored<String>>,
    pub quotas: Quotas,
    /// For the vhosts that have none of their own.
    default_queue_type: Option<&'static str>,
    /// Changes with every command, which tells channels to drop their cached routes.
    pub generation: u64,
    /// Covers the last change that was stored.
    pub ticket: Ticket,
}

pub(crate) struct Vhost {
    name: String,
    id: DefinitionId,
    details: VhostDetails,
    details_id: Option<DefinitionId>,
    pub tally: Tally<Traffic>,
    pub exchanges: Names<ExchangeKey>,
    pub queues: Names<QueueKey>,
    /// By user.
    pub permissions: HashMap<String, Stored<Permissions>>,
    /// By user, then by exchange.
    pub topic_permissions: HashMap<String, HashMap<String, Stored<TopicPermissions>>>,
}

pub(crate) struct User {
    id: DefinitionId,
    pub password: PasswordHash,
    pub tags: Tags,
}

pub(crate) struct Stored<T> {
    id: DefinitionId,
    pub value: T,
}

/// Whether a command is new and must be stored, or was read from the store and where.
#[derive(Clone, Copy)]
enum Origin {
    New,
    /// New, and part of an import that has been accepted as a whole.
    Import,
    Definition(DefinitionId),
    Queue(QueueId),
}

impl Definitions {
    pub fn new() -> Self {
        Self {
            vhosts: SlotMap::default(),
            vhost_keys: HashMap::new(),
            remains: Vec::new(),
            watchers: Vec::new(),
            users: HashMap::new(),
            exchanges: SlotMap::default(),
            policies: Policies::default(),
            global_parameters: BTreeMap::new(),
            link_parameters: BTreeMap::new(),
            identity: None,
            quotas: Quotas::default(),
            default_queue_type: None,
            generation: 1,
            ticket: Ticket::NONE,
        }
    }

    pub fn vhost_key(&self, name: &str) -> Result<VhostKey, BrokerError> {
        match self.vhost_keys.get(name) {
            Some(&key) => Ok(key),
            None => refuse!(NotFound, "no vhost '{name}'"),
        }
    }

    pub fn vhost(&self, name: &str) -> Result<&Vhost, BrokerError> {
        Ok(&self.vhosts[self.vhost_key(name)?])
    }

    fn user(&self, name: &str) -> Result<&User, BrokerError> {
        match self.users.get(name) {
            Some(user) => Ok(user),
            None => refuse!(NotFound, "no user '{name}'"),
        }
    }

    /// The vhost in which to grant `user` something.
    fn vhost_for_grant(&self, vhost: &str, user: &str) -> Result<VhostKey, BrokerError> {
        self.user(user)?;
        self.vhost_key(vhost)
    }
}

impl Vhost {
    pub fn queue(&self, name: &str) -> Result<QueueKey, BrokerError> {
        let found = self.queues.get(name).copied();
        found.ok_or_else(|| Resource::queue(&self.name, name).not_found())
    }

    pub fn exchange(&self, name: &str) -> Result<ExchangeKey, BrokerError> {
        let found = self.exchanges.get(name).copied();
        found.ok_or_else(|| Resource::exchange(&self.name, name).not_found())
    }
}

pub(crate) fn check_name_length(what: &str, name: &str) -> Result<(), BrokerError> {
    if name.len() > NAME_BYTES_MAX {
        refuse!(
            PreconditionFailed,
            "{what} '{name}' is longer than {NAME_BYTES_MAX} bytes"
        );
    }
    Ok(())
}

impl Broker {
    /// Whether the store has no vhost and no user, as on the first start.
    pub fn is_blank(&self) -> bool {
        self.definitions.vhost_keys.is_empty() && self.definitions.users.is_empty()
    }

    /// Applies a command on the operator's authority. One that is refused changes nothing.
    ///
    /// Commands between two calls of [`Self::pump`] or [`Self::sync`] are stored as one atomic
    /// batch, so dropping the broker before then undoes them all.
    pub fn apply(&mut self, command: &Command) -> Result<(), BrokerError> {
        self.apply_from(Origin::New, command)
    }

    fn apply_from(&mut self, origin: Origin, command: &Command) -> Result<(), BrokerError> {
        self.definitions.generation += 1;
        match command {
            Command::PutVhost { name } => self.put_vhost(origin, name)?,
            Command::PutUser {
                name,
                password,
                tags,
            } => {
                let existing = self.definitions.users.get(name).map(|user| user.id);
                let user = User {
                    id: self.keep(origin, existing, command),
                    password: password.clone(),
                    tags: tags.clone(),
                };
                self.definitions.users.insert(name.clone(), user);
            }
            Command::PutPermissions {
                vhost,
                user,
                permissions,
            } => {
                let vhost = self.definitions.vhost_for_grant(vhost, user)?;
                let existing = self.definitions.vhosts[vhost].permissions.get(user);
                let id = self.keep(origin, existing.map(|stored| stored.id), command);
                let value = permissions.clone();
                let granted = &mut self.definitions.vhosts[vhost].permissions;
                granted.insert(user.clone(), Stored { id, value });
            }
            Command::PutTopicPermissions {
                vhost,
                user,
                exchange,
                permissions,
            } => {
                let vhost = self.definitions.vhost_for_grant(vhost, user)?;
                let granted = self.definitions.vhosts[vhost].topic_permissions.get(user);
                let existing = granted.and_then(|granted| granted.get(exchange));
                let id = self.keep(origin, existing.map(|stored| stored.id), command);
                let value = permissions.clone();
                let by_user = &mut self.definitions.vhosts[vhost].topic_permissions;
                let granted = by_user.entry(user.clone()).or_default();
                granted.insert(exchange.clone(), Stored { id, value });
            }
            Command::DescribeVhost { name, details } => {
                self.describe_vhost(origin, name, details)?
            }
            Command::DeleteVhost { name } => self.remove_vhost(origin, name)?,
            Command::DeleteUser { name } => self.remove_user(name),
            Command::DeletePermissions { vhost, user } => {
                self.revoke(self.definitions.vhost_key(vhost)?, user)
            }
            Command::DeleteTopicPermissions {
                vhost,
                user,
                exchange,
            } => self.revoke_topics(
                self.definitions.vhost_key(vhost)?,
                user,
                exchange.as_deref(),
            ),
            Command::PutPolicy(policy) => self.put_policy(origin, policy)?,
            Command::DeletePolicy { vhost, kind, name } => {
                self.remove_policy(vhost, *kind, name)?
            }
            Command::PutGlobalParameter { name, value } => {
                self.put_global_parameter(origin, name, value)?
            }
            Command::DeleteGlobalParameter { name } => self.remove_global_parameter(name),
            Command::PutLinkParameter(parameter) => self.put_link_parameter(origin, parameter)?,
            Command::DeleteLinkParameter(id) => self.remove_link_parameter(id),
            Command::Identify(name) => self.put_identity(origin, name),
            Command::PutLimits { holder, limits } => self.put_limits(origin, holder, limits)?,
            Command::DeclareExchange(exchange) => self.put_exchange(origin, exchange)?,
            Command::DeclareQueue(queue) => self.put_queue(origin, queue)?,
            Command::Bind(binding) => self.put_binding(origin, binding)?,
            Command::Unbind(binding) => self.remove_binding(binding),
            Command::DeleteExchange { vhost, name } => {
                if let Some(&key) = self.definitions.vhost(vhost)?.exchanges.get(name) {
                    self.remove_exchanges(vec![key]);
                }
            }
            Command::DeleteQueue { vhost, name } => {
                if let Some(&key) = self.definitions.vhost(vhost)?.queues.get(name) {
                    self.remove_queue(key);
                }
            }
        }
        Ok(())
    }

    /// Whether every change has reached all the queues and exchanges that it concerns. If not,
    /// `connection` will be woken when that is so.
    pub fn await_definitions(&mut self, connection: ConnectionId) -> bool {
        let is_settled = self.policies_are_applied() && self.definitions.remains.is_empty();
        if !is_settled && !self.definitions.watchers.contains(&connection) {
            self.definitions.watchers.push(connection);
        }
        is_settled
    }

    /// Carries changed policies and deleted vhosts one step further. Returns whether there was
    /// anything to do.
    pub(crate) fn advance_definitions(&mut self) -> bool {
        if self.review_policies() {
            return true;
        } else if !self.definitions.remains.is_empty() {
            self.clear_remains(0);
            return true;
        }
        for id in self.definitions.watchers.drain(..) {
            if let Some(connection) = self.connections.get(id) {
                connection.bell.ring_anyway();
            }
        }
        false
    }
}
