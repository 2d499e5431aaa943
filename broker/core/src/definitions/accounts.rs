//! Describing vhosts, and removing vhosts, users and permissions with all that hangs on them.

use serde::{Deserialize, Serialize};
use warren_access::Tags;

use super::{Command, LimitHolder, Origin, VhostKey};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::policy::PolicyKind;

/// What an operator has said about a vhost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostDetails {
    /// What it is for.
    pub description: String,
    /// Any words.
    pub tags: Tags,
    /// The type of a durable queue that is declared with none. `None` is the node's.
    pub default_queue_type: Option<String>,
}

impl VhostDetails {
    /// Checks that there is such a queue type.
    pub fn check(&self) -> Result<(), BrokerError> {
        match self.default_queue_type.as_deref() {
            None | Some("classic" | "quorum") => Ok(()),
            Some(other) => refuse!(
                PreconditionFailed,
                "unsupported default queue type '{other}'"
            ),
        }
    }
}

impl Broker {
    pub(super) fn describe_vhost(
        &mut self,
        origin: Origin,
        name: &str,
        details: &VhostDetails,
    ) -> Result<(), BrokerError> {
        let key = self.definitions.vhost_key(name)?;
        details.check()?;
        let command = Command::DescribeVhost {
            name: name.to_owned(),
            details: details.clone(),
        };
        let id = self.keep(origin, self.definitions.vhosts[key].details_id, &command);
        let vhost = &mut self.definitions.vhosts[key];
        (vhost.details, vhost.details_id) = (details.clone(), Some(id));
        Ok(())
    }

    pub(super) fn remove_vhost(&mut self, name: &str) -> Result<(), BrokerError> {
        let Ok(key) = self.definitions.vhost_key(name) else {
            return Ok(());
        };
        let reason = format!("vhost '{name}' is deleted");
        self.evict_where(&reason, |session| session.vhost_key == key);
        for queue in Vec::from_iter(self.definitions.vhosts[key].queues.values().copied()) {
            self.remove_queue(queue);
        }
        let exchanges = self.definitions.vhosts[key].exchanges.values();
        self.remove_exchanges(exchanges.copied().collect());
        for kind in [PolicyKind::Regular, PolicyKind::Operator] {
            let own = self.policies(kind).filter(|policy| policy.vhost == name);
            for policy in Vec::from_iter(own.map(|policy| policy.name.clone())) {
                self.remove_policy(name, kind, &policy)?;
            }
        }
        self.remove_link_parameters_in(name);
        self.remove_limits(&LimitHolder::Vhost(name.to_owned()));

        self.definitions.vhost_keys.remove(name);
        let vhost = self.definitions.vhosts.remove(key).expect("found above");
        let topics = vhost.topic_permissions.values().flat_map(|it| it.values());
        let grants = vhost.permissions.values().map(|stored| stored.id);
        let ids = grants.chain(topics.map(|stored| stored.id));
        for id in ids.chain(vhost.details_id).chain([vhost.id]) {
            self.discard(Some(id));
        }
        Ok(())
    }

    pub(super) fn remove_user(&mut self, name: &str) {
        let Some(user) = self.definitions.users.remove(name) else {
            return;
        };
        let reason = format!("user '{name}' is deleted");
        self.evict_where(&reason, |session| session.user() == name);
        for vhost in Vec::from_iter(self.definitions.vhosts.keys()) {
            self.revoke(vhost, name);
            self.revoke_topics(vhost, name, None);
        }
        self.remove_limits(&LimitHolder::User(name.to_owned()));
        self.discard(Some(user.id));
    }

    pub(super) fn revoke(&mut self, vhost: VhostKey, user: &str) {
        let stored = self.definitions.vhosts[vhost].permissions.remove(user);
        self.discard(stored.map(|stored| stored.id));
    }

    /// Revokes on one exchange, or with `None` on all.
    pub(super) fn revoke_topics(&mut self, vhost: VhostKey, user: &str, exchange: Option<&str>) {
        let by_user = &mut self.definitions.vhosts[vhost].topic_permissions;
        let Some(granted) = by_user.get_mut(user) else {
            return;
        };
        let revoked = granted.extract_if(|name, _| exchange.is_none_or(|only| only == name));
        let ids = Vec::from_iter(revoked.map(|(_, stored)| stored.id));
        if granted.is_empty() {
            by_user.remove(user);
        }
        for id in ids {
            self.discard(Some(id));
        }
    }
}
