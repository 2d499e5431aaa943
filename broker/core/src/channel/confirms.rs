//! Publisher confirms: sent in order, each once the store has synced its message.

use std::cmp::Reverse;
use std::collections::VecDeque;

use warren_storage::Ticket;

use super::pace::PaceMeter;
use super::{ChannelId, Mode, Pace};
use crate::broker::{Broker, Waiter};
use crate::encoder::Notice;
use crate::error::{BrokerError, refuse};

/// Consecutive publishes with the same fate, that wait for the same sync.
#[derive(Clone, Copy)]
struct Run {
    ticket: Ticket,
    through: u64,
    accepted: bool,
}

#[derive(Default)]
pub(super) struct Confirms {
    pub published: u64,
    pub confirmed: u64,
    /// While this is not empty, the channel is among the broker's waiters, once.
    runs: VecDeque<Run>,
    meter: PaceMeter,
}

impl Confirms {
    /// The next notice that `durable` allows, covering as many publishes as it can.
    fn next_notice(&mut self, durable: Ticket) -> Option<Notice<'static>> {
        let mut run = self.runs.pop_front_if(|run| run.ticket <= durable)?;
        let accepted = run.accepted;
        let continues = |next: &mut Run| next.ticket <= durable && next.accepted == accepted;
        while let Some(next) = self.runs.pop_front_if(continues) {
            run = next;
        }
        Some(self.notice(run.through, accepted))
    }

    fn notice(&mut self, through: u64, accepted: bool) -> Notice<'static> {
        let multiple = through - std::mem::replace(&mut self.confirmed, through) > 1;
        Notice::Confirmed {
            through,
            multiple,
            accepted,
        }
    }
}

impl Broker {
    /// Has every later publish on the channel confirmed or refused.
    pub fn enable_confirms(&mut self, id: ChannelId) -> Result<(), BrokerError> {
        match &mut self.channels[id].mode {
            mode @ Mode::Plain => *mode = Mode::Confirming(Confirms::default()),
            Mode::Confirming(_) => {}
            Mode::Transactional(_) => {
                refuse!(PreconditionFailed, "cannot switch from tx to confirm mode")
            }
        }
        Ok(())
    }

    /// Records a publish that is safe once `ticket` is durable, or with `None` one that was refused.
    #[inline]
    pub(crate) fn await_confirm(&mut self, id: ChannelId, ticket: Option<Ticket>) {
        let Mode::Confirming(confirms) = &mut self.channels[id].mode else {
            return;
        };
        confirms.published += 1;
        self.admission.turn_confirming = Some(id);
        let run = Run {
            ticket: ticket.unwrap_or(Ticket::NONE),
            through: confirms.published,
            accepted: ticket.is_some(),
        };
        match confirms.runs.back_mut() {
            Some(last) if run.ticket <= last.ticket && run.accepted == last.accepted => {
                last.through = run.through;
            }
            Some(_) => confirms.runs.push_back(run),
            None => {
                confirms.runs.push_back(run);
                self.waiters
                    .push(Reverse((run.ticket, Waiter::Confirms(id))));
            }
        }
    }

    /// The pace of the channel that has last published for a confirm in the present turn, and the
    /// sync that it waits for.
    pub(crate) fn measure_pace(&mut self) -> Option<(Pace, Ticket)> {
        let now = self.clock.monotonic;
        let id = self.admission.turn_confirming.take()?;
        let confirms = self.confirms(id)?;
        let pace = (confirms.meter).measure(now, confirms.published, confirms.confirmed);
        Some((pace, confirms.runs.back()?.ticket))
    }

    pub(crate) fn send_confirms(&mut self, id: ChannelId, durable: Ticket) {
        while let Some(notice) = self
            .confirms(id)
            .and_then(|confirms| confirms.next_notice(durable))
        {
            self.notify(id, notice);
        }
        if let Some(&Run { ticket, .. }) =
            self.confirms(id).and_then(|confirms| confirms.runs.front())
        {
            self.waiters.push(Reverse((ticket, Waiter::Confirms(id))));
        }
    }

    pub(crate) fn refuse_unconfirmed(&mut self, id: ChannelId) {
        if let Some(confirms) = self.confirms(id) {
            confirms.runs.clear();
            let notice = confirms.notice(confirms.published, false);
            self.notify(id, notice);
        }
    }

    fn confirms(&mut self, id: ChannelId) -> Option<&mut Confirms> {
        match &mut self.channels.get_mut(id)?.mode {
            Mode::Confirming(confirms) => Some(confirms),
            _ => None,
        }
    }
}
