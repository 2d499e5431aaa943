//! Definitions in the store: a version byte, then a [`Command`] in postcard's encoding.

use serde::Serialize;
use warren_routing::Table;
use warren_storage::{DefinitionId, QueueId};

use super::journal::Journal;
use super::{Command, Origin, QueueDefinition};
use crate::broker::Broker;
use crate::error::{BrokerError, RestoreError, refuse};

pub(super) const FORMAT_VERSION: u8 = 1;
// Definitions can be read only after recovery has written to the directory. What stops an older
// release before that is the version in the files' headers, so the two rise together.
const _: () = assert!(FORMAT_VERSION as u16 <= warren_storage::FORMAT_VERSION);
/// Where a queue is served when damage has destroyed its definition.
const RECOVERY_VHOST: &str = "/";

/// Stands where a command's variant would, in the metadata of a queue's line of retry timers.
const RETRY_LINE: u8 = 0x7F;
/// The same for the records of an import's journal.
pub(super) const IMPORT_PART: u8 = 0x7E;
pub(super) const IMPORT_SEAL: u8 = 0x7D;

pub(super) fn encode_tagged(tag: u8, value: impl Serialize) -> Vec<u8> {
    postcard::to_extend(&value, vec![FORMAT_VERSION, tag]).expect("it can always be encoded")
}

pub(crate) fn encode_retry_line(owner: QueueId) -> Vec<u8> {
    encode_tagged(RETRY_LINE, owner)
}

pub(super) fn encode(command: &Command) -> Vec<u8> {
    postcard::to_extend(command, vec![FORMAT_VERSION]).expect("commands can always be encoded")
}

fn decode(blob: &[u8]) -> Result<Command, RestoreError> {
    match *blob {
        [found, ..] if found > FORMAT_VERSION => Err(RestoreError::NewerFormat {
            found,
            supported: FORMAT_VERSION,
        }),
        _ => Ok(postcard::from_bytes(blob.get(1..).unwrap_or_default())?),
    }
}

/// Each kind of definition comes after the kinds that it can name.
fn restore_order(command: &Command) -> u8 {
    match command {
        Command::PutVhost { .. } | Command::PutUser { .. } => 0,
        Command::PutPolicy(_) | Command::DescribeVhost { .. } => 1,
        Command::Bind(_) => 3,
        Command::DeleteVhost { .. } => u8::MAX,
        _ => 2,
    }
}

fn nameless_queue(id: QueueId) -> Command {
    let name = format!("recovered-{id}");
    tracing::warn!("a queue's definition was damaged; its messages are in {name:?}");
    Command::DeclareQueue(QueueDefinition {
        vhost: RECOVERY_VHOST.to_owned(),
        name,
        durable: true,
        exclusive: false,
        auto_delete: false,
        arguments: Table::new(),
    })
}

impl Broker {
    /// Refuses a new declaration that would take the last room on a full disk, since acks need it.
    pub(super) fn check_room(&self, origin: Origin) -> Result<(), BrokerError> {
        if matches!(origin, Origin::New) && !self.store.has_room_for_definitions() {
            refuse!(
                Internal,
                "the disk is full, so nothing durable can be added"
            );
        }
        Ok(())
    }

    /// The same for an operator's command that has nothing to replace. What replaces a definition
    /// frees as much as it takes, and declarations see to themselves.
    pub(crate) fn check_room_to_add(&self, command: &Command) -> Result<(), BrokerError> {
        match command {
            Command::PutVhost { .. }
            | Command::PutUser { .. }
            | Command::PutPermissions { .. }
            | Command::PutTopicPermissions { .. }
            | Command::PutPolicy(_)
            | Command::PutGlobalParameter { .. }
            | Command::PutLinkParameter(_) => self.check_room(Origin::New),
            _ => Ok(()),
        }
    }

    /// Stores `command` in place of `existing`, unless it has just been read from the store.
    pub(super) fn keep(
        &mut self,
        origin: Origin,
        existing: Option<DefinitionId>,
        command: &Command,
    ) -> DefinitionId {
        let id = match (origin, existing) {
            (Origin::Definition(id), _) => return id,
            (_, Some(id)) => {
                self.store.redefine(id, &encode(command));
                id
            }
            (_, None) => self.store.define(&encode(command)),
        };
        self.note_stored_change();
        id
    }

    /// Makes a queue in the store, unless it has just been read from there. It is durable if it has
    /// a `command` to be restored by.
    pub(super) fn keep_queue(&mut self, origin: Origin, command: Option<&Command>) -> QueueId {
        match (origin, command) {
            (Origin::Queue(id), _) => id,
            (_, Some(command)) => {
                let id = self.store.create_queue(true, &encode(command));
                self.note_stored_change();
                id
            }
            (_, None) => self.store.create_queue(false, &[]),
        }
    }

    pub(super) fn discard(&mut self, id: Option<DefinitionId>) {
        if let Some(id) = id {
            self.store.undefine(id);
            self.note_stored_change();
        }
    }

    pub(super) fn note_stored_change(&mut self) {
        self.definitions.ticket = self.store.ticket();
    }

    pub(crate) fn restore(&mut self) -> Result<(), RestoreError> {
        // Everything is decoded first, so that a newer format is refused before anything changes.
        let (mut commands, mut retry_lines) = (Vec::new(), Vec::new());
        let mut journal = Journal::default();
        for (id, blob) in self.store.definitions() {
            if !journal.take(id, blob)? {
                commands.push((Origin::Definition(id), decode(blob)?));
            }
        }
        for (id, blob) in self.store.queues() {
            let command = match blob {
                [] => nameless_queue(id),
                [FORMAT_VERSION, RETRY_LINE, owner @ ..] => {
                    retry_lines.push((id, postcard::from_bytes(owner)?));
                    continue;
                }
                _ => decode(blob)?,
            };
            commands.push((Origin::Queue(id), command));
        }
        commands.sort_by_key(|(_, command)| restore_order(command));

        for (origin, command) in commands {
            match (self.restore_one(origin, &command), origin) {
                (Ok(()), _) => {}
                (Err(error), Origin::Definition(id)) => {
                    let cause = error.to_string();
                    tracing::warn!("dropping a definition that names a lost one: {cause:?}");
                    self.discard(Some(id));
                }
                (Err(error), _) => return Err(RestoreError::Queue(error)),
            }
        }
        self.restore_retry_lines(retry_lines);
        self.finish_imports(journal);
        Ok(())
    }

    fn restore_one(&mut self, origin: Origin, command: &Command) -> Result<(), BrokerError> {
        let vhost = match command {
            Command::DeclareQueue(queue) => Some(&queue.vhost),
            Command::DeclareExchange(exchange) => Some(&exchange.vhost),
            Command::PutPolicy(policy) => Some(&policy.vhost),
            Command::PutLinkParameter(parameter) => Some(&parameter.id.vhost),
            Command::DeleteVhost { name } => Some(name),
            Command::PutPermissions { vhost, .. } | Command::PutTopicPermissions { vhost, .. } => {
                Some(vhost)
            }
            _ => None,
        };
        // Damage to a vhost's record must not cost everything in it.
        if let Some(name) = vhost
            && !self.definitions.vhost_keys.contains_key(name)
        {
            tracing::warn!("the definition of vhost {name:?} is missing; adding it again");
            self.apply(&Command::PutVhost { name: name.clone() })?;
        }
        self.apply_from(origin, command)
    }
}
