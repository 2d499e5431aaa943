//! Deletes and damages the files of a stopped store.

use super::coverage::Reached;
use super::harness::Harness;
use super::operation::Tamper;
use super::publish::serial_of;
use crate::disk::Folder;
use crate::header::HEADER_BYTES;
use crate::log::frame::Kind;
use crate::log::name::FileName;
use crate::log::reader::{Found, Reader};
use crate::log::record::MessageRecord;
use std::ops::Range;

/// What a run's one flipped byte of log fell on, which is all that it may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// A header, padding or unused space.
    Nothing,
    /// The message with this serial.
    Message(u32),
    Control,
}

impl Tamper {
    pub(super) fn harms_log(self) -> bool {
        matches!(self, Self::FlipLog | Self::FlipLogAndDeleteIndexes)
    }
}

impl Harness {
    pub fn lost_serial(&self) -> Option<u32> {
        match self.harm {
            Some(Harm::Message(serial)) => Some(serial),
            _ => None,
        }
    }

    pub fn tamper(&mut self, tamper: Tamper, log_is_vouched_for: bool) {
        if tamper.harms_log() && log_is_vouched_for && self.harm.is_none() {
            self.flip_log();
        }
        let mut names = self.disk.names(Folder::Index);
        self.rng.shuffle(&mut names);
        let victims = match tamper {
            Tamper::FlipLog => 0,
            Tamper::DeleteIndexes | Tamper::FlipLogAndDeleteIndexes => names.len(),
            Tamper::DeleteIndex | Tamper::TruncateIndex | Tamper::FlipIndex => 1,
        };
        for name in names.iter().take(victims) {
            let bytes = self.disk.contents(Folder::Index, name);
            let at = self.choose_offset(&bytes);
            tracing::debug!("tamper with {name} at {at} of {}", bytes.len());
            let left = match tamper {
                Tamper::TruncateIndex => Some(bytes[..at].to_vec()),
                Tamper::FlipIndex => Some(self.flip(bytes, at)),
                _ => None,
            };
            self.disk.set_contents(Folder::Index, name, left);
            self.may_rebuild = true;
            self.has_damaged_index |= matches!(tamper, Tamper::TruncateIndex | Tamper::FlipIndex);
            self.count(Reached::IndexTamper);
        }
    }

    /// Mostly a byte that is in use, since these files are largely padding.
    fn choose_offset(&mut self, bytes: &[u8]) -> usize {
        let tries = if self.rng.u8(..4) == 0 { 1 } else { 200 };
        let mut at = 0;
        for _ in 0..tries.min(bytes.len()) {
            at = self.rng.usize(..bytes.len());
            if bytes[at] != 0 {
                break;
            }
        }
        at
    }

    fn flip(&mut self, mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
        if let Some(byte) = bytes.get_mut(at) {
            *byte ^= self.rng.u8(1..);
        }
        bytes
    }

    fn flip_log(&mut self) {
        let names = self.disk.names(Folder::Log);
        let files = names.iter().filter_map(|name| FileName::parse(name));
        let mut files = Vec::from_iter(files.map(|file| (file, self.records_of(file))));
        files.retain(|(_, records)| !records.is_empty());
        let Some((file, records)) = self.rng.choice(files) else {
            return;
        };
        let name = file.to_string();
        let bytes = self.disk.contents(Folder::Log, &name);
        let (record, _) = records[self.rng.usize(..records.len())].clone();
        let at = match self.rng.u8(..6) {
            0 => self.choose_offset(&bytes),
            1 => self.rng.usize(..32),
            // Around the record's frame, and the write header that may come before it.
            2 | 3 => self.rng.usize(record.start - 24..record.start + 11),
            _ => self.rng.usize(record),
        };
        let hit = records.iter().find(|(record, _)| record.contains(&at));
        let harm = hit.map_or(Harm::Nothing, |hit| hit.1);
        tracing::debug!("flip byte {at} of {name}: {harm:?}");
        let bytes = self.flip(bytes, at);
        self.disk.set_contents(Folder::Log, &name, Some(bytes));
        if let Harm::Message(serial) = harm {
            self.model.erase(serial);
        }
        self.harm = Some(harm);
        self.count(Reached::LogTamper);
    }

    fn records_of(&mut self, file: FileName) -> Vec<(Range<usize>, Harm)> {
        let mut records = Vec::new();
        let mut reader = Reader::sealed(&*self.disk, file).expect("the disk is sound");
        let scanned = reader.scan(HEADER_BYTES..u32::MAX, |found| {
            if let Found::Record(record, content) = found {
                let message = MessageRecord::decode(content, &mut Vec::new());
                let harm = match message.filter(|_| record.kind == Kind::Message) {
                    Some(message) => Harm::Message(serial_of(message.enqueued_ms)),
                    None => Harm::Control,
                };
                let span = record.span();
                records.push((span.start as usize..span.end as usize, harm));
            }
            Ok(())
        });
        scanned.expect("the disk is sound");
        records
    }
}
