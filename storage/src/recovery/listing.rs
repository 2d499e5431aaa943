//! Sorts out the files in the log's folder.

use super::gaps::Gaps;
use crate::disk::{Access, Disk, Folder};
use crate::error::{Context, Result};
use crate::log::name::{self, FileName};
use std::cmp::Reverse;
use std::collections::BTreeSet;

pub struct Listing {
    /// The log, in order. No two overlap.
    pub files: Vec<FileName>,
    /// Files that a pack replaced, and that a crash kept from being removed.
    pub replaced: Vec<FileName>,
    /// Files that were put back after a start had gone on without them. They are no part of the log.
    pub returned: Vec<FileName>,
    pub gaps: Gaps,
    pub spares: BTreeSet<u32>,
}

impl Listing {
    pub fn read(disk: &dyn Disk) -> Result<Self> {
        let names = disk.list(Folder::Log).context("list", Folder::Log, "")?;
        if names.iter().any(|name| name == name::UNFINISHED) {
            return Err(crate::StoreError::BackupUnfinished);
        }
        let mut all: Vec<_> = names
            .iter()
            .filter_map(|text| FileName::parse(text))
            .collect();
        all.sort_by_key(|file| {
            (
                file.first_segment,
                Reverse((file.last_segment, file.packed)),
            )
        });
        let gaps = match names.iter().any(|name| name == name::GAPS) {
            true => Gaps::read(disk)?,
            false => Gaps::default(),
        };
        let mut listing = Self {
            files: Vec::new(),
            replaced: Vec::new(),
            returned: all.extract_if(.., |file| gaps.holds(*file)).collect(),
            gaps,
            spares: names
                .iter()
                .filter_map(|text| name::parse_spare(text))
                .collect(),
        };
        for file in all {
            match listing.files.last() {
                Some(last) if last.covers(file) => listing.replaced.push(file),
                Some(last) if last.last_segment >= file.first_segment => {
                    let cause = std::io::Error::other(format!("it overlaps {last}"));
                    return Err(cause).context("use", Folder::Log, &file.to_string());
                }
                _ => listing.files.push(file),
            }
        }
        Ok(listing)
    }

    /// Whether `segment` is there, and not in a pack.
    pub fn has_segment(&self, segment: u32) -> bool {
        let at = self
            .files
            .binary_search_by_key(&segment, |file| file.first_segment);
        at.is_ok_and(|at| !self.files[at].packed)
    }
}

pub fn length_bytes(disk: &dyn Disk, file: FileName) -> Result<u64> {
    let name = file.to_string();
    (disk.open(Folder::Log, &name, Access::Read))
        .and_then(|file| file.length_bytes())
        .context("open", Folder::Log, &name)
}
