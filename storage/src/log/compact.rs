//! Copies the records that are still held out of sparse files. This blocks, and runs on a worker.

use super::files::Pin;
use super::frame::Kind;
use super::name::FileName;
use super::pack::PackWriter;
use super::reader::{Found, Reader, Record};
use super::record::{MessageRecord, Place};
use super::{Location, damage};
use crate::disk::Disk;
use crate::error::Result;
use crate::header::HEADER_BYTES;
use crate::sequence_set::SequenceSet;
use crate::{Damage, LaneId, QueueId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Which records were held at one checkpoint. Nothing dead comes back to life, so for the files
/// behind that checkpoint it stays safe to use.
#[derive(Default)]
pub struct Liveness {
    pub messages: FxHashMap<(QueueId, LaneId), SequenceSet>,
    pub anchors: FxHashSet<Location>,
    /// Transient records before this are from an earlier run, which used the same numbers.
    pub opened_at: Location,
}

impl Liveness {
    #[inline]
    fn holds(&self, record: &Record, content: &[u8], places: &mut Vec<Place>) -> bool {
        let location = record.extent.location;
        if record.kind != Kind::Message {
            return self.anchors.contains(&location);
        }
        MessageRecord::decode(content, places).is_some()
            && places.iter().any(|place| {
                let held = self.messages.get(&(place.queue, place.lane));
                (place.lane.is_durable() || location >= self.opened_at)
                    && held.is_some_and(|held| held.contains(place.sequence))
            })
    }
}

/// Neighbouring files that are to become one pack.
pub struct Group {
    pub sources: Vec<Pin>,
    /// The whole claims on them at the checkpoint.
    pub claimed_bytes: u64,
    /// With fanout, a lone source may be fuller than it looks. It is then left alone if more than
    /// this much of it is held.
    pub live_bytes_max: Option<u64>,
}

pub enum Compacted {
    /// The pack has its name, which is durable only once the folder has been synced.
    Packed {
        length_bytes: u64,
        live_bytes: u64,
    },
    Dense {
        live_bytes: u64,
    },
}

impl Group {
    pub fn name(&self) -> FileName {
        let last = &self.sources[self.sources.len() - 1];
        FileName::pack(self.sources[0].first_segment, last.last_segment)
    }

    pub fn compact(
        &self,
        disk: &dyn Disk,
        liveness: &Liveness,
        damage: &mut Vec<Damage>,
    ) -> Result<Compacted> {
        if let Some(live_bytes_max) = self.live_bytes_max {
            let live_bytes = self.visit_held(disk, liveness, None, |_, _| Ok(()))?;
            if live_bytes > live_bytes_max {
                return Ok(Compacted::Dense { live_bytes });
            }
        }
        let mut pack = PackWriter::create(disk, self.name())?;
        let copy = |record: &Record, content: &[u8]| pack.push(record, content);
        let live_bytes = self.visit_held(disk, liveness, Some(damage), copy)?;
        let length_bytes = pack.finish()?;
        pack.publish(disk)?;
        Ok(Compacted::Packed {
            length_bytes,
            live_bytes,
        })
    }

    /// Returns the size of the records visited.
    fn visit_held(
        &self,
        disk: &dyn Disk,
        liveness: &Liveness,
        mut damage: Option<&mut Vec<Damage>>,
        mut visit: impl FnMut(&Record, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        let (mut live_bytes, mut places) = (0, Vec::new());
        for source in &self.sources {
            let (mut reader, mut damaged) = (Reader::sealed(disk, **source)?, Vec::new());
            reader.scan(HEADER_BYTES..u32::MAX, |found| match found {
                Found::Record(record, content) if liveness.holds(&record, content, &mut places) => {
                    live_bytes += u64::from(record.extent.record_bytes);
                    visit(&record, content)
                }
                Found::Record(..) => Ok(()),
                Found::Damage(range) => {
                    damaged.push(range);
                    Ok(())
                }
            })?;
            if let Some(damage) = &mut damage {
                damage.extend(
                    (damaged.into_iter())
                        .map(|range| damage::report(disk, &mut reader, range, None)),
                );
            }
        }
        Ok(live_bytes)
    }
}
