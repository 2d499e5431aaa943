//! The record of an import that is under way, kept among the stored definitions.
//!
//! It is parts that each hold some commands, and then a seal that lists the parts. A part without a
//! seal is from an import that changed nothing yet, and a listed part that is gone has been applied.

use std::collections::HashMap;

use warren_storage::DefinitionId;

use super::Command;
use super::stored::{FORMAT_VERSION, IMPORT_PART, IMPORT_SEAL, encode_tagged};
use crate::broker::Broker;
use crate::error::RestoreError;

/// What a start finds of the imports that were under way.
#[derive(Default)]
pub(super) struct Journal {
    parts: HashMap<DefinitionId, Vec<Command>>,
    seals: Vec<(DefinitionId, Vec<DefinitionId>)>,
}

impl Journal {
    /// Takes a stored definition if it is a part or a seal, and says whether it is.
    pub fn take(&mut self, id: DefinitionId, blob: &[u8]) -> Result<bool, RestoreError> {
        match blob {
            [FORMAT_VERSION, IMPORT_PART, commands @ ..] => {
                self.parts.insert(id, postcard::from_bytes(commands)?);
            }
            [FORMAT_VERSION, IMPORT_SEAL, parts @ ..] => {
                self.seals.push((id, postcard::from_bytes(parts)?));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Broker {
    pub(super) fn record_part(&mut self, commands: &[Command]) -> DefinitionId {
        self.store.define(&encode_tagged(IMPORT_PART, commands))
    }

    pub(super) fn seal_parts(&mut self, parts: &[DefinitionId]) -> DefinitionId {
        self.store.define(&encode_tagged(IMPORT_SEAL, parts))
    }

    /// Finishes the imports that were sealed, and forgets the others.
    pub(super) fn finish_imports(&mut self, Journal { mut parts, seals }: Journal) {
        for (seal, listed) in seals {
            tracing::info!("finishing an import of definitions that was interrupted");
            for (id, commands) in listed.iter().filter_map(|id| parts.remove_entry(id)) {
                for (_, cause) in self.apply_accepted(&commands, 0) {
                    tracing::warn!("skipping an imported definition: {:?}", cause.to_string());
                }
                self.discard(Some(id));
            }
            self.discard(Some(seal));
        }
        let mut unsealed = Vec::from_iter(parts.into_keys());
        unsealed.sort_unstable();
        for id in unsealed {
            self.discard(Some(id));
        }
    }
}
