//! Removing users and permissions, with all that hangs on them.

use super::{LimitHolder, VhostKey};
use crate::broker::Broker;

impl Broker {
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
