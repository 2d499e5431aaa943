//! Stops the store, opens it again through any number of further crashes, and finds which of the
//! permitted states it has come back in.

use super::consume::{check_flags, turn_of};
use super::coverage::Reached;
use super::harness::{Harness, choose_options};
use super::model::{Ending, Image, Kept, Model};
use super::operation::{Size, Stop, Tamper};
use super::tamper::Harm;
use crate::disk::{Crash, Faults};
use crate::{Depth, Head, QueueId, Store};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

/// About as many disk calls as a recovery makes.
const RECOVERY_CALLS: u32 = 100;

const RECOVERY_FAULTS: Faults = Faults {
    read: 0.0,
    write: 0.05,
    sync: 0.05,
    name: 0.05,
    log_write: 0.05,
    short_write: 0.5,
};

impl Harness {
    pub fn restart(&mut self, stop: Stop, tamper: Option<Tamper>) {
        // Damage to a write that nothing vouches for yet cannot be told from a torn tail.
        let must_be_quiet = stop == Stop::CrashWhenQuiet || tamper.is_some_and(Tamper::harms_log);
        let is_quiet = must_be_quiet && self.settle();
        let ending = self.stop(stop);
        self.set_faults(Faults::default());
        if let Some(tamper) = tamper {
            self.tamper(tamper, is_quiet && ending != Ending::Unclear);
        }
        if self.rng.u8(..8) == 0 {
            let segment_bytes = self.options.segment_bytes;
            self.options = choose_options(&mut self.rng, self.is_small);
            if self.is_short_of_space() {
                // The segments held ready for a full disk are of the old size.
                self.options.segment_bytes = segment_bytes;
            }
        }
        self.start(ending);
    }

    pub fn crash_mid_write(&mut self, times: u8, size: Size) {
        for _ in 0..times {
            if self.store.is_none() || !self.run_dry() {
                return;
            }
            let (queue, count) = (self.rng.u8(..), self.rng.u8(..8));
            let size = if self.rng.u8(..3) == 0 {
                Size::Tiny
            } else {
                size
            };
            self.publish(
                queue,
                1,
                if size == Size::Oversized {
                    count / 2
                } else {
                    count
                },
                size,
                false,
            );
            self.commit(Duration::ZERO);
            for _ in 0..self.rng.u8(..4) {
                self.step();
            }
            let crash = self.choose_crash();
            self.restart(Stop::Crash(crash), None);
        }
    }

    fn stop(&mut self, stop: Stop) -> Ending {
        self.count_statistics();
        let store = self.store.take().expect("the store is open");
        match stop {
            Stop::Crash(crash) => self.crash(Some(store), crash),
            Stop::CrashWhenQuiet => self.crash(Some(store), Crash::PowerCut),
            Stop::Close => return self.close(store),
            Stop::CrashInClose(calls) => {
                self.disk.halt_after(calls.into());
                return self.close(store);
            }
        }
        Ending::Crashed
    }

    fn close(&mut self, store: Store) -> Ending {
        let had_failed = store.failure().is_some();
        self.model.commit();
        let Err(error) = store.close() else {
            self.model.confirm_commits();
            self.count(Reached::CleanClose);
            let was_faulty = self.is_faulty();
            // What a clean close leaves must not depend on the cache.
            self.disk.reboot(Crash::PowerCut);
            // With no room for the next start to write, a close leaves no mark.
            return if self.is_short_of_space() || was_faulty {
                Ending::Unclear
            } else {
                Ending::Closed
            };
        };
        let has_excuse = had_failed || self.is_short_of_space() || self.is_faulty();
        assert!(has_excuse, "a close failed on a sound disk: {error}");
        let crash = self.choose_crash();
        self.crash(None, crash);
        Ending::Unclear
    }

    fn is_short_of_space(&self) -> bool {
        self.is_filled || self.is_small
    }

    fn is_faulty(&self) -> bool {
        self.disk.is_halted() || self.faults != Faults::default()
    }

    fn choose_crash(&mut self) -> Crash {
        if self.rng.u8(..3) == 0 {
            Crash::Kill
        } else {
            Crash::PowerCut
        }
    }

    fn crash(&mut self, store: Option<Store>, crash: Crash) {
        tracing::debug!("crash: {crash:?}");
        self.disk.halt_after(0);
        drop(store);
        self.disk.reboot(crash);
        self.count(Reached::Crash);
        self.count(match crash {
            Crash::PowerCut => Reached::PowerCut,
            Crash::Kill => Reached::Kill,
        });
    }

    pub fn start(&mut self, mut ending: Ending) {
        self.stall(None);
        self.loading.clear();
        self.backup = None;
        (self.coming_crash, self.deleted_queue, self.removed_message) = (None, None, None);
        while !self.try_to_open() {
            self.count(Reached::RecoveryCrash);
            if ending == Ending::Closed {
                ending = Ending::Unclear;
            }
        }
        // The new store's tickets say nothing about the old one's changes.
        let mut model = std::mem::take(&mut self.model);
        if self.harm == Some(Harm::Control) {
            return self.check_messages_outlive_harm(&model);
        }
        let (image, heads) = self.identify(&model);
        model.restart(image, ending);
        self.model = model;
        self.give_back(heads);
        self.check_catalog();
    }

    fn try_to_open(&mut self) -> bool {
        let faults = match self.rng.u8(..12) {
            0 => RECOVERY_FAULTS,
            1 if self.may_rebuild => Faults {
                read: 0.02,
                ..Faults::default()
            },
            _ => Faults::default(),
        };
        self.set_faults(faults);
        if self.rng.u8(..3) == 0 {
            self.disk.halt_after(self.rng.u32(..RECOVERY_CALLS));
        }
        tracing::debug!("open with {:?}", self.options);
        let opened = Store::open_on(self.disk.clone(), self.options.clone());
        if let Err(error) = &opened {
            assert!(self.is_faulty(), "the store does not start: {error}");
        }
        self.set_faults(Faults::default());
        self.disk.halt_after(u32::MAX);
        match opened {
            Ok(store) if !self.disk.is_halted() && store.failure().is_none() => {
                self.store = Some(store);
                true
            }
            opened => {
                let crash = self.choose_crash();
                self.crash(opened.ok(), crash);
                false
            }
        }
    }

    /// Finds the state that the store is in. Reading it all would warm every cache and flag every
    /// message, so where the counts settle it, that is mostly left to the operations that follow.
    fn identify(&mut self, model: &Model) -> (Image, Vec<(QueueId, Head)>) {
        let mut seen = self.visible_catalog();
        let depths = Vec::from_iter(
            seen.metadata
                .keys()
                .map(|id| (*id, self.store().depth(*id))),
        );
        let mut candidates: Vec<Image> = Vec::new();
        let mut is_latest = false;
        model.visit_outcomes(|image| {
            is_latest = image.definitions == seen.definitions
                && image.metadata == seen.metadata
                && (depths.iter())
                    .all(|(id, depth)| self.depths_agree(*depth, depth_in(image, *id)));
            if is_latest && candidates.last() != Some(image) {
                candidates.push(image.clone());
            }
        });
        self.coverage.count(Reached::Rollback, !is_latest);
        if candidates.len() == 1 && self.rng.u8(..4) > 0 {
            return (candidates.remove(0), Vec::new());
        }
        let heads = self.take_everything(&mut seen);
        assert!(
            candidates.contains(&seen),
            "the store came back in a state that it was not in at any commit since the last \
             confirm\nfound {}\nwith {depths:?}\n{}",
            describe(&seen),
            describe_outcomes(model),
        );
        (seen, heads)
    }

    /// Takes every message, and adds it to `seen`.
    fn take_everything(&mut self, seen: &mut Image) -> Vec<(QueueId, Head)> {
        self.count(Reached::Audit);
        let mut heads = Vec::new();
        let queues = Vec::from_iter(seen.metadata.keys().copied());
        // All in one batch, which the model can follow.
        let mut parked = BTreeSet::new();
        for queue in &queues {
            while let Some(id) = self.store().first_parked(*queue) {
                self.store().resume(*queue, id);
                assert!(parked.insert((*queue, id)), "{id:?} stays parked");
            }
        }
        for queue in queues {
            let mut last = None;
            while let Ok(Some(message)) = self.fetch(queue, |store| store.take(queue)) {
                let turn = turn_of(&message.head);
                assert!(
                    last < Some(turn),
                    "queue {queue} gave {turn:?} after {last:?}"
                );
                last = Some(turn);
                let id = message.head.id;
                let kept = Kept {
                    sent: Rc::clone(&self.sent[&turn.serial]),
                    returns: message.head.returns,
                    parked_as: parked.contains(&(queue, id)).then_some(id),
                };
                seen.messages.insert((queue, turn), kept);
                heads.push((queue, message.head));
            }
        }
        heads
    }

    fn give_back(&mut self, heads: Vec<(QueueId, Head)>) {
        for (queue, head) in heads {
            let turn = turn_of(&head);
            if self.model.queue(queue).parked.contains_key(&turn) {
                self.model.resume(queue, turn);
            }
            check_flags(&head, &self.model.queue(queue).ready[&turn]);
            self.model.take(queue, turn, head.id);
            self.store().requeue(queue, head.id);
            self.model.requeue(queue, turn);
        }
        self.model.commit();
    }

    /// A lost control record can bring back what it removed, or take one definition or one queue's
    /// metadata with it. The model cannot follow that, so the run ends with this check.
    fn check_messages_outlive_harm(&mut self, model: &Model) {
        let mut seen = self.visible_catalog();
        self.take_everything(&mut seen);
        model.visit_outcomes(|image| {
            let lost = (image.messages.keys()).find(|key| !seen.messages.contains_key(key));
            assert_eq!(lost, None, "damage to a control record cost a message");
            let definitions = image.definitions.iter();
            let definitions =
                definitions.filter(|(id, bytes)| seen.definitions.get(id) != Some(bytes));
            let queues = image.metadata.iter();
            let queues = queues.filter(|(id, bytes)| seen.metadata.get(id) != Some(bytes));
            let changed = definitions.count() + queues.count();
            assert!(
                changed <= 1,
                "damage to one record cost {changed} definitions"
            );
        });
        self.count_statistics();
        self.store = None;
    }
}

fn depth_in(image: &Image, queue: QueueId) -> Depth {
    let mut depth = Depth::default();
    for (_, kept) in image.messages.iter().filter(|(key, _)| key.0 == queue) {
        depth.ready += u64::from(kept.parked_as.is_none());
        depth.parked += u64::from(kept.parked_as.is_some());
        depth.ready_body_bytes += u64::from(kept.sent.body_bytes);
    }
    depth
}

fn describe(image: &Image) -> String {
    let mut text = String::new();
    for (id, bytes) in &image.definitions {
        text += &format!("\n  definition {id} ({:08x})", crc32fast::hash(bytes));
    }
    for (id, metadata) in &image.metadata {
        let keys = image.messages.keys().filter(|key| key.0 == *id);
        let serials = Vec::from_iter(keys.map(|key| key.1.serial));
        let (checksum, body_bytes) = (
            crc32fast::hash(metadata),
            depth_in(image, *id).ready_body_bytes,
        );
        text += &format!("\n  queue {id} ({checksum:08x}), {body_bytes} bytes: {serials:?}");
    }
    text
}

fn describe_outcomes(model: &Model) -> String {
    let mut outcomes = Vec::new();
    model.visit_outcomes(|image| outcomes.push(describe(image)));
    let [confirmed, latest] =
        [outcomes.first(), outcomes.last()].map(|one| one.map_or("", String::as_str));
    format!("confirmed {confirmed}\nlast committed {latest}")
}
