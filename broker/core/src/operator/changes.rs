//! What operators change: definitions by command, and anything else through a session.

use warren_access::Permissions;
use warren_routing::{Table, Value};

use super::{ADMINISTRATOR, Administrator, Operator, Policymaker, Scope};
use crate::broker::Broker;
use crate::connection::ConnectionId;
use crate::definitions::{Command, LimitHolder, LinkParameter, Parameter};
use crate::error::BrokerError;
use crate::policy::{Policy, PolicyKind};
use crate::session::Session;

/// The global parameter that holds the name of the cluster.
const CLUSTER_NAME: &str = "cluster_name";

impl Broker {
    /// Applies a command if the operator's tags allow it. Returns whether what it sets or deletes
    /// existed before. As in RabbitMQ, whoever adds a vhost gets every permission in it.
    pub fn operate(&mut self, operator: &Operator, command: &Command) -> Result<bool, BrokerError> {
        match command {
            Command::PutPolicy(Policy { vhost, kind, .. })
            | Command::DeletePolicy { vhost, kind, .. }
                if *kind == PolicyKind::Regular =>
            {
                Policymaker::try_from(operator.clone())?;
                self.open_vhost(operator, vhost)?;
            }
            Command::PutLinkParameter(LinkParameter { id, .. })
            | Command::DeleteLinkParameter(id) => {
                self.check_link_control(&operator.clone().try_into()?, &id.vhost)?
            }
            Command::PutGlobalParameter { name, .. } | Command::DeleteGlobalParameter { name }
                if name != CLUSTER_NAME =>
            {
                Policymaker::try_from(operator.clone())?;
            }
            _ => drop(Administrator::try_from(operator.clone())?),
        }
        let existed = self.finds_existing(command);
        if !existed {
            self.check_room_to_add(command)?;
        }
        self.apply(&command.clone().signed(operator.user()))?;
        if let (Command::PutVhost { name }, Some(user), false) = (command, operator.user(), existed)
        {
            self.apply(&Command::PutPermissions {
                vhost: name.clone(),
                user: user.to_owned(),
                permissions: Permissions::all(),
            })?;
        }
        Ok(existed)
    }

    /// Checks that an operator may set, restart and delete the links of a vhost.
    pub fn check_link_control(&self, by: &Policymaker, vhost: &str) -> Result<(), BrokerError> {
        self.check_vhost_access(by, vhost)
    }

    /// Whether a parameter is a link's whose passwords are not for this operator to see.
    pub fn holds_secrets_from(&self, parameter: &Parameter, operator: &Operator) -> bool {
        let link = parameter
            .link_name()
            .and_then(|id| self.link_parameter(&id));
        link.is_some_and(|(link, _)| !operator.is_or_has(link.author.as_deref(), ADMINISTRATOR))
    }

    /// Lets an operator act in a vhost as a client would, with the same permissions. The session
    /// counts against no limit, and is not listed.
    pub fn begin_operator_session(
        &mut self,
        connection: ConnectionId,
        operator: &Operator,
        vhost: &str,
    ) -> Result<Session, BrokerError> {
        let key = self.admitting_vhost(operator, vhost, false)?;
        let mut session = Session::detached(operator.user().unwrap_or_default(), vhost, key);
        session.connection = connection;
        session.is_unrestricted = operator.user.is_none();
        self.connections[connection].session = Some(session.clone());
        Ok(session)
    }

    /// The name that an administrator has given to the cluster, or else its identity.
    pub fn cluster_name(&self) -> Option<&str> {
        let mut parameters = self.global_parameters();
        let given = parameters.find(|it| it.0 == CLUSTER_NAME);
        given
            .and_then(|it| it.1.as_str())
            .or(self.cluster_identity())
    }

    /// Names the cluster.
    pub fn name_cluster(&mut self, by: &Administrator, name: &str) -> Result<(), BrokerError> {
        let (name, value) = (CLUSTER_NAME.to_owned(), Value::from(name));
        let command = Command::PutGlobalParameter { name, value };
        self.operate(by, &command).map(drop)
    }

    /// The policies of one kind in the vhosts that the operator sees, or in one of them.
    pub fn policies_for(
        &self,
        operator: &Operator,
        kind: PolicyKind,
        vhost: Option<&str>,
    ) -> Result<impl Iterator<Item = &Policy> + use<'_>, BrokerError> {
        let is_seen = self.vhost_filter(self.inner_scope(operator, vhost)?);
        Ok(self.policies(kind).filter(move |it| is_seen(&it.vhost)))
    }

    /// The parameters in the vhosts that the operator sees, or in one of them.
    pub fn parameters_for(
        &self,
        operator: &Policymaker,
        vhost: Option<&str>,
    ) -> Result<Vec<Parameter>, BrokerError> {
        let (is_seen, mut parameters) = (
            self.vhost_filter(self.inner_scope(operator, vhost)?),
            self.parameters(),
        );
        parameters.retain(|parameter| is_seen(&parameter.vhost));
        Ok(parameters)
    }

    /// The limits of the vhosts that the operator sees, or of one of them, and the limits of
    /// users: everyone's for an administrator, and otherwise the operator's own.
    pub fn limits_for(
        &self,
        operator: &Operator,
        vhost: Option<&str>,
    ) -> Result<Vec<(&LimitHolder, &Table)>, BrokerError> {
        let is_seen = self.vhost_filter(self.scope(operator, vhost)?);
        let seen = self.all_limits().filter(|(holder, _)| match holder {
            LimitHolder::Vhost(name) => is_seen(name),
            LimitHolder::User(name) => operator.is_or_has(Some(name), ADMINISTRATOR),
        });
        Ok(seen.collect())
    }

    fn vhost_filter(&self, scope: Scope) -> impl Fn(&str) -> bool + use<'_> {
        let keys = &self.definitions.vhost_keys;
        move |name: &str| keys.get(name).is_some_and(|&key| scope.contains(key))
    }
}
