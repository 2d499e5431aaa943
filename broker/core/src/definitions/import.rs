//! Applying many commands, all or none, in steps that clients' turns can come between.
//!
//! 1. Every command is rehearsed. If one is refused, or the disk lacks the room, nothing has changed.
//! 2. The commands are written to a [journal](super::journal), and that is sealed.
//! 3. They are applied. From the seal on, a restart applies whatever is left.

use warren_storage::DefinitionId;

use super::rehearsal::Rehearsal;
use super::stored::encode;
use super::{Command, Origin};
use crate::broker::Broker;
use crate::error::{BrokerError, refuse};
use crate::operator::Administrator;

/// How many commands one step deals with, and one part of the journal holds.
const STEP_COMMANDS: usize = 16;

/// A command that was refused, by its place among those given.
pub type Refusal = (usize, BrokerError);

#[derive(Clone, Copy)]
enum Stage {
    Rehearsing,
    Recording,
    Applying { seal: DefinitionId },
    Ended,
}

/// Commands that add or replace definitions, and how far their import has come.
pub struct Import {
    commands: Vec<Command>,
    stage: Stage,
    /// The steps taken in this stage.
    step_count: usize,
    rehearsal: Rehearsal,
    /// The stored size of the commands rehearsed so far.
    rehearsed_bytes: u64,
    parts: Vec<DefinitionId>,
    skipped: Vec<Refusal>,
}

impl Import {
    /// One that has not begun.
    pub fn new(commands: Vec<Command>) -> Self {
        Self {
            rehearsal: Rehearsal::of(&commands),
            commands,
            stage: Stage::Rehearsing,
            step_count: 0,
            rehearsed_bytes: 0,
            parts: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// The commands that changed nothing. As in RabbitMQ, a queue or exchange that exists with other
    /// properties stays as it is. And what was deleted during the import stays deleted, as if that
    /// had come after it.
    pub fn skipped(&self) -> &[Refusal] {
        &self.skipped
    }
}

impl Broker {
    /// Carries out a whole import at once, which makes it one atomic batch in the store.
    pub fn import(&mut self, _: &Administrator, import: &mut Import) -> Result<(), Refusal> {
        self.rehearse(&mut import.rehearsal, &import.commands, 0)?;
        import.skipped = self.apply_accepted(&import.commands, 0);
        import.stage = Stage::Ended;
        Ok(())
    }

    /// Takes one step of an import. Returns whether there is more to do. The caller must go on to
    /// the end or to a refusal, unless the broker stops.
    pub fn advance_import(
        &mut self,
        _: &Administrator,
        import: &mut Import,
    ) -> Result<bool, Refusal> {
        let first = import.step_count * STEP_COMMANDS;
        let step = import.commands.chunks(STEP_COMMANDS).nth(import.step_count);
        match (import.stage, step) {
            (Stage::Rehearsing, Some(step)) => {
                self.rehearse(&mut import.rehearsal, step, first)?;
                let sizes = step.iter().map(|command| encode(command).len() as u64);
                import.rehearsed_bytes += sizes.sum::<u64>();
                self.check_room_to_import((first + step.len()) as u64, import.rehearsed_bytes)
                    .map_err(|cause| (first, cause))?;
            }
            (Stage::Rehearsing, None) => import.stage = Stage::Recording,
            (Stage::Recording, Some(step)) => {
                // After the seal it would be too late to refuse.
                if let Err(cause) = self.check_room(Origin::New) {
                    (import.parts.drain(..)).for_each(|part| self.discard(Some(part)));
                    self.pump_bell.ring();
                    return Err((first, cause));
                }
                import.parts.push(self.record_part(step));
            }
            (Stage::Recording, None) => {
                let seal = self.seal_parts(&import.parts);
                import.stage = Stage::Applying { seal };
            }
            (Stage::Applying { .. }, Some(step)) => {
                // In one batch, so that no command is applied twice.
                import.skipped.extend(self.apply_accepted(step, first));
                self.discard(Some(import.parts[import.step_count]));
            }
            (Stage::Applying { seal }, None) => {
                self.discard(Some(seal));
                import.stage = Stage::Ended;
            }
            (Stage::Ended, _) => return Ok(false),
        }
        import.step_count = step.map_or(0, |_| import.step_count + 1);
        self.pump_bell.ring();
        Ok(true)
    }

    /// An import that overran the disk would stop the log, and with it the acks that free space.
    fn check_room_to_import(&self, count: u64, length_bytes: u64) -> Result<(), BrokerError> {
        // The journal holds every command once more.
        if !(self.store).has_room_for_many_definitions(2 * count, 2 * length_bytes) {
            refuse!(
                Internal,
                "the disk is too full for this import, so nothing was imported"
            );
        }
        Ok(())
    }

    /// `first` is the place of the first of `commands` among all.
    fn rehearse(
        &self,
        rehearsal: &mut Rehearsal,
        commands: &[Command],
        first: usize,
    ) -> Result<(), Refusal> {
        (first..).zip(commands).try_for_each(|(at, command)| {
            (rehearsal.check(self, command)).map_err(|cause| (at, cause))
        })
    }

    /// Returns those that were skipped.
    pub(super) fn apply_accepted(&mut self, commands: &[Command], first: usize) -> Vec<Refusal> {
        let apply = |(at, command)| Some((at, self.apply_from(Origin::Import, command).err()?));
        (first..).zip(commands).filter_map(apply).collect()
    }
}
