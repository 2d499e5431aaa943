//! Walking through a selection, one bounded step at a time.

use std::collections::VecDeque;

use bytes::Bytes;
use warren_access::Access;
use warren_storage::{Cursor, Fetch, Head, Message, MessageId, QueueId};

use super::{Action, BrowsedMessage, Filter, JobState, JobStatus, QueueJob};
use crate::broker::Broker;
use crate::error::BrokerError;
use crate::message::Payload;
use crate::queue::{BYTES_PER_UNIT, MOVE_UNITS, QueueKey, Step};
use crate::session::Session;

pub(super) struct Walk {
    queue: QueueKey,
    id: QueueId,
    /// Whose permissions a move needs.
    session: Option<Session>,
    action: Action,
    filter: Filter,
    cursor: Option<Cursor>,
    /// The messages to visit once `cursor` has run out.
    listed: VecDeque<MessageId>,
    to_skip: u64,
    to_take: u64,
    page_bytes: usize,
    is_loading: bool,
}

/// Why a step ended.
pub(super) enum Pause {
    Yielded,
    Ended(JobState),
}

impl Walk {
    pub fn is_reading(&self) -> bool {
        matches!(self.action, Action::Browse { .. })
    }

    pub fn note_readable(&mut self, queue: QueueId) {
        self.is_loading &= queue != self.id;
    }

    fn copy(&mut self, message: &Message, body_bytes_max: usize, status: &mut JobStatus) {
        let (envelope, body) = (message.envelope(), message.body());
        let body = &body[..body.len().min(body_bytes_max).min(Action::PAGE_BYTES_MAX)];
        self.page_bytes += envelope.len() + body.len();
        // Copies, so that a small message does not keep a whole read buffer alive.
        status.messages.push(BrowsedMessage {
            head: message.head,
            position: status.progress,
            body: Bytes::copy_from_slice(body),
            envelope: Bytes::copy_from_slice(envelope),
        });
    }
}

impl Broker {
    /// Also returns how many messages there are to walk through.
    pub(super) fn begin_walk(
        &self,
        user: Option<&str>,
        job: QueueJob,
    ) -> Result<(Walk, u64), BrokerError> {
        let QueueJob {
            vhost,
            queue,
            selection,
            action,
        } = job;
        let vhost_key = self.definitions.vhost_key(&vhost)?;
        let session = user.map(|user| Session::detached(user, &vhost, vhost_key));
        let key = match &session {
            Some(session) => self.accessible_queue(session, Access::Read, &queue)?,
            None => self.definitions.vhosts[vhost_key].queue(&queue)?,
        };
        let mut to_take = selection.count_max.unwrap_or(u64::MAX);
        match &action {
            Action::Browse { .. } => to_take = to_take.min(Action::PAGE_MESSAGES_MAX),
            Action::Move(target) => self.check_move(session.as_ref(), key, target)?,
            Action::Delete => {}
        }
        let id = self.queues[key].id;
        let total =
            (selection.ids.as_ref()).map_or(self.store.depth(id).ready, |ids| ids.len() as u64);
        let walk = Walk {
            queue: key,
            id,
            session,
            action,
            filter: selection.filter,
            cursor: selection.ids.is_none().then(|| self.store.cursor(id)),
            listed: selection.ids.unwrap_or_default().into(),
            to_skip: selection.offset,
            to_take,
            page_bytes: 0,
            is_loading: false,
        };
        Ok((walk, total))
    }

    pub(super) fn can_walk(&self, walk: &Walk) -> bool {
        !self.queues.contains_key(walk.queue) || (!walk.is_loading && self.may_act(walk))
    }

    /// A move writes before it frees, so it waits as a publisher does. A delete only frees.
    fn may_act(&self, walk: &Walk) -> bool {
        !matches!(walk.action, Action::Move(_)) || (self.has_credit() && !self.alarms().any())
    }

    pub(super) fn walk(&mut self, walk: &mut Walk, status: &mut JobStatus) -> Pause {
        if !self.queues.contains_key(walk.queue) {
            return Pause::Ended(JobState::Failed("the queue was deleted".to_owned()));
        }
        if !walk.is_reading() {
            self.touch(walk.queue);
        }
        let (mut step, is_unfiltered) = (Step::new(), walk.filter == Filter::default());
        if let Some(cursor) = walk
            .cursor
            .as_mut()
            .filter(|_| is_unfiltered && walk.to_skip > 0)
        {
            let skipped = self.store.skip(cursor, walk.to_skip);
            walk.to_skip -= skipped;
            status.progress += skipped;
        }
        while !step.is_spent() && !walk.is_loading && self.may_act(walk) {
            if walk.to_take == 0 || walk.page_bytes >= Action::PAGE_BYTES_MAX {
                return Pause::Ended(JobState::Done);
            }
            step.spend(1);
            match walk
                .cursor
                .as_mut()
                .map_or(Fetch::Empty, |cursor| self.store.peek(cursor))
            {
                Fetch::Ready(head) => {
                    if let Err(error) = self.visit(walk, &head, status, &mut step) {
                        return Pause::Ended(JobState::Failed(error.to_string()));
                    }
                    if let Some(cursor) = walk.cursor.as_mut().filter(|_| !walk.is_loading) {
                        self.store.advance(cursor, head.id);
                        status.progress += 1;
                    }
                }
                Fetch::Loading => walk.is_loading = true,
                Fetch::Empty => match walk.listed.pop_front() {
                    Some(next) => walk.cursor = Some(self.store.cursor_at(walk.id, next)),
                    None => {
                        // Some may have left the queue before they were reached.
                        status.progress = status.progress.max(status.total);
                        return Pause::Ended(JobState::Done);
                    }
                },
            }
        }
        Pause::Yielded
    }

    /// Deals with one message, unless it has to be loaded first.
    fn visit(
        &mut self,
        walk: &mut Walk,
        head: &Head,
        status: &mut JobStatus,
        step: &mut Step,
    ) -> Result<(), BrokerError> {
        if !walk.filter.admits_head(head) {
            return Ok(());
        }
        let mut message = None;
        if walk.filter.reads_content() || (walk.to_skip == 0 && walk.action != Action::Delete) {
            let fetched = self.store.read(walk.id, head.id);
            walk.is_loading = fetched == Fetch::Loading;
            let Fetch::Ready(fetched) = fetched else {
                return Ok(());
            };
            step.spend(fetched.payload.len() / BYTES_PER_UNIT);
            let envelope = Payload::stored(&fetched).envelope();
            if !envelope
                .is_some_and(|envelope| walk.filter.admits_content(&envelope, fetched.body()))
            {
                return Ok(());
            }
            message = Some(fetched);
        }
        if walk.to_skip > 0 {
            walk.to_skip -= 1;
            return Ok(());
        }
        walk.to_take -= 1;
        match (&walk.action, &message) {
            (&Action::Browse { body_bytes_max }, Some(message)) => {
                walk.copy(message, body_bytes_max, status)
            }
            (Action::Move(target), Some(message)) => {
                step.spend(MOVE_UNITS);
                let copies = self.schedule.copies;
                if !self.transfer(walk.session.as_ref(), walk.queue, message, target)? {
                    status.kept += 1;
                    return Ok(());
                }
                step.spend_on_copies(self.schedule.copies - copies);
                self.store.remove(walk.id, head.id);
            }
            (Action::Delete, _) => self.store.remove(walk.id, head.id),
            (_, None) => unreachable!("only a delete goes without the message's bytes"),
        }
        status.completed += 1;
        Ok(())
    }
}
