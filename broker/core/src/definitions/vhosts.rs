//! Adding, describing and deleting vhosts.
//!
//! A deleted vhost loses its name, its clients and its settings at once. Its queues and exchanges
//! then go in steps, and the command stays in the store until the last, so a restart carries on.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warren_access::Tags;
use warren_storage::DefinitionId;

use super::{Command, LimitHolder, Names, Origin, Vhost, VhostKey, check_name_length};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::statistics::Tally;

/// How many queues and exchanges of a deleted vhost one step removes.
const STEP_OBJECTS: usize = 16;

/// What an operator has said about a vhost. Whatever has not been said is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostDetails {
    /// What it is for.
    pub description: Option<String>,
    /// Any words.
    pub tags: Option<Tags>,
    /// The type of a durable queue that is declared with none, in place of the node's.
    pub default_queue_type: Option<String>,
    /// Whether deleting it is refused.
    pub is_protected: Option<bool>,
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

    /// These, and `earlier` where these say nothing.
    pub(super) fn over(&self, earlier: &Self) -> Self {
        let (later, earlier) = (self.clone(), earlier.clone());
        Self {
            description: later.description.or(earlier.description),
            tags: later.tags.or(earlier.tags),
            default_queue_type: later.default_queue_type.or(earlier.default_queue_type),
            is_protected: later.is_protected.or(earlier.is_protected),
        }
    }
}

/// A deleted vhost that still has queues or exchanges.
pub(super) struct Remains {
    vhost: VhostKey,
    /// Where the command that deleted it is stored.
    deletion: DefinitionId,
}

impl Broker {
    pub(super) fn put_vhost(&mut self, origin: Origin, name: &str) -> Result<(), BrokerError> {
        check_name_length("vhost", name)?;
        if self.definitions.vhost_keys.contains_key(name) {
            return Ok(());
        }
        // In the store, only its name ties a queue to its vhost.
        let is_namesake = |it: &Remains| self.definitions.vhosts[it.vhost].name == name;
        if let Some(at) = self.definitions.remains.iter().position(is_namesake) {
            while self.clear_remains(at) {}
        }
        let name = name.to_owned();
        let id = self.keep(origin, None, &Command::PutVhost { name: name.clone() });
        let key = self.definitions.vhosts.insert(Vhost {
            name: name.clone(),
            id,
            details: VhostDetails::default(),
            details_id: None,
            tally: Tally::default(),
            exchanges: Names::default(),
            queues: Names::default(),
            permissions: HashMap::new(),
            topic_permissions: HashMap::new(),
        });
        self.definitions.vhost_keys.insert(name, key);
        self.add_built_in_exchanges(key);
        Ok(())
    }

    pub(super) fn describe_vhost(
        &mut self,
        origin: Origin,
        name: &str,
        details: &VhostDetails,
    ) -> Result<(), BrokerError> {
        let key = self.definitions.vhost_key(name)?;
        details.check()?;
        let details = details.over(&self.definitions.vhosts[key].details);
        let command = Command::DescribeVhost {
            name: name.to_owned(),
            details: details.clone(),
        };
        let id = self.keep(origin, self.definitions.vhosts[key].details_id, &command);
        let vhost = &mut self.definitions.vhosts[key];
        (vhost.details, vhost.details_id) = (details, Some(id));
        Ok(())
    }

    pub(super) fn remove_vhost(&mut self, origin: Origin, name: &str) -> Result<(), BrokerError> {
        let Ok(key) = self.definitions.vhost_key(name) else {
            return Ok(());
        };
        if self.definitions.vhosts[key].details.is_protected == Some(true) {
            refuse!(
                PreconditionFailed,
                "Refusing to delete virtual host '{name}' because it is protected from deletion"
            );
        }
        let reason = format!("vhost '{name}' is deleted");
        self.evict_where(&reason, |session| session.vhost_key == key);
        self.remove_policies_of(key);
        self.remove_link_parameters_in(name);
        self.remove_limits(&LimitHolder::Vhost(name.to_owned()));
        self.definitions.vhost_keys.remove(name);

        let vhost = &mut self.definitions.vhosts[key];
        let topics = vhost.topic_permissions.drain().flat_map(|(_, it)| it);
        let grants = vhost.permissions.drain().map(|(_, stored)| stored.id);
        let ids = grants.chain(topics.map(|(_, stored)| stored.id));
        for id in Vec::from_iter(ids.chain(vhost.details_id.take())) {
            self.discard(Some(id));
        }
        let name = name.to_owned();
        let remains = Remains {
            vhost: key,
            deletion: self.keep(origin, None, &Command::DeleteVhost { name }),
        };
        self.definitions.remains.push(remains);
        self.pump_bell.ring();
        Ok(())
    }

    /// Takes one step on the deleted vhost at this place in the list. Returns whether it is still there.
    pub(super) fn clear_remains(&mut self, at: usize) -> bool {
        let Remains { vhost, deletion } = self.definitions.remains[at];
        self.definitions.generation += 1;
        for _ in 0..STEP_OBJECTS {
            let left = &self.definitions.vhosts[vhost];
            if let Some((_, &queue)) = left.queues.last() {
                self.remove_queue(queue);
            } else if let Some((_, &exchange)) = left.exchanges.last() {
                self.remove_exchanges(vec![exchange]);
            } else {
                self.discard(Some(left.id));
                self.discard(Some(deletion));
                self.definitions.vhosts.remove(vhost);
                self.definitions.remains.remove(at);
                return false;
            }
        }
        true
    }
}
