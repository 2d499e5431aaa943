//! A channel that publishes.

use std::collections::VecDeque;

use warren_client::{Confirm, Connection, Error, Framer, encode, method};

use crate::agent::{BATCH_BYTES, Next, Role, Turn};
use crate::error::Result;
use crate::inbox::Event;
use crate::message::{REPLY_QUEUE, Template, write_body};
use crate::pace::Pacer;
use crate::plan::Plan;
use crate::tally::Count;

pub struct Producer {
    framer: Framer,
    /// One for each routing key, used in turn.
    templates: Vec<Template>,
    next_template: usize,
    random: fastrand::Rng,
    commit: Vec<u8>,
    pub pacer: Option<Pacer>,
    sent: u64,
    /// When each of the latest messages was sent, from the oldest that awaits a confirm or a commit.
    /// One that was confirmed out of order is `None`.
    window: VecDeque<Option<u64>>,
    unconfirmed: u64,
    committing: bool,
    unanswered: u64,
}

impl Producer {
    /// Prepares `channel` for the `index`th producer of the run.
    pub async fn open(
        plan: &Plan,
        link: &mut Connection,
        channel: u16,
        index: usize,
    ) -> Result<Self> {
        let flags = &plan.flags;
        if flags.confirm >= 0 {
            link.call(channel, method!(Confirm, confirm::Select { nowait: false }))
                .await?;
        }
        if flags.ptxsize > 0 {
            link.call(channel, method!(Tx, tx::Select {})).await?;
        }
        if flags.rpc.is_some() {
            let consume = method!(
                Basic,
                basic::Consume {
                    queue: REPLY_QUEUE.into(),
                    no_ack: true,
                    ..Default::default()
                }
            );
            link.call(channel, consume).await?;
        }
        let templates = plan
            .keys_of(index)
            .into_iter()
            .map(|key| Template::new(plan, channel, key));
        Ok(Self {
            framer: link.framer(channel),
            templates: templates.collect::<Result<_>>()?,
            next_template: 0,
            random: fastrand::Rng::new(),
            commit: encode(channel, method!(Tx, tx::Commit {}))?,
            pacer: None,
            sent: 0,
            window: VecDeque::new(),
            unconfirmed: 0,
            committing: false,
            unanswered: 0,
        })
    }

    /// How many messages may be sent before the broker is heard from.
    fn allowance(&self, plan: &Plan) -> u64 {
        let flags = &plan.flags;
        if self.committing || flags.rate == Some(0.0) {
            return 0;
        }
        let limits = [
            (flags.pmessages, self.sent),
            (flags.confirm.max(0) as u64, self.unconfirmed),
            (flags.ptxsize, self.unconfirmed),
            (flags.rpc.map_or(0, u64::from), self.unanswered),
            (flags.write_batch.map_or(0, u64::from), 0),
        ];
        let rooms = limits
            .into_iter()
            .filter(|&(limit, _)| limit > 0)
            .map(|(limit, used)| limit - used);
        rooms.min().unwrap_or(u64::MAX)
    }

    fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        count: Count,
        turn: &mut Turn<'_>,
    ) -> Result<()> {
        if tag > self.sent {
            return Err(
                Error::Protocol(format!("a confirm for message {tag} of {}", self.sent)).into(),
            );
        }
        // Tag 0 with `multiple` stands for everything so far.
        let tag = if tag == 0 && multiple { self.sent } else { tag };
        let end = tag.saturating_sub(self.sent - self.window.len() as u64) as usize;
        let start = if multiple { 0 } else { end.saturating_sub(1) };
        for sent_ns in self.window.range_mut(start..end).filter_map(Option::take) {
            self.unconfirmed -= 1;
            turn.notes.add(count, Some(sent_ns), 1);
        }
        while self
            .window
            .pop_front_if(|sent_ns| sent_ns.is_none())
            .is_some()
        {}
        Ok(())
    }

    fn commit(&mut self, turn: &mut Turn<'_>) {
        if turn.plan.flags.ptxsize > 0 && self.unconfirmed > 0 && !self.committing {
            self.committing = true;
            turn.output.extend_from_slice(&self.commit);
        }
    }
}

impl Role for Producer {
    fn write(&mut self, turn: &mut Turn<'_>) -> Next {
        let (flags, now_ns) = (&turn.plan.flags, turn.now_ns);
        let (before, mut next) = (self.sent, Next::Later);
        let (last, full_bytes) = (
            before.saturating_add(self.allowance(turn.plan)),
            turn.output.len() + BATCH_BYTES,
        );
        while self.sent < last && turn.output.len() < full_bytes {
            if let Some(pacer) = &mut self.pacer {
                if let Some(due_ns) = pacer.holds_until(now_ns) {
                    next = Next::At(due_ns);
                    break;
                }
                pacer.count(now_ns);
            }
            self.templates[self.next_template].write(turn.output, &mut self.random);
            write_body(self.framer, turn.output, turn.plan, self.sent, now_ns);
            self.sent += 1;
            self.next_template += 1;
            if self.next_template == self.templates.len() {
                self.next_template = 0;
            }
        }

        let messages = self.sent - before;
        if messages > 0 {
            turn.notes.add(Count::Sent, None, messages);
        }
        if flags.confirm >= 0 || flags.ptxsize > 0 {
            self.window
                .extend(std::iter::repeat_n(Some(now_ns), messages as usize));
            self.unconfirmed += messages;
        }
        if flags.rpc.is_some() {
            self.unanswered += messages;
        }
        let all_sent = flags.pmessages > 0 && self.sent == flags.pmessages;
        if all_sent || self.unconfirmed == flags.ptxsize {
            self.commit(turn);
        }
        if all_sent && self.unconfirmed == 0 && self.unanswered == 0 {
            Next::Never
        } else {
            next
        }
    }

    fn handle(&mut self, event: Event<'_>, turn: &mut Turn<'_>) -> Result<()> {
        let (count, sent_ns) = match event {
            Event::Confirmed(Confirm {
                tag,
                multiple,
                accepted,
            }) => {
                return self.settle(
                    tag,
                    multiple,
                    if accepted {
                        Count::Confirmed
                    } else {
                        Count::Nacked
                    },
                    turn,
                );
            }
            Event::Committed => {
                self.committing = false;
                return self.settle(self.sent, true, Count::Confirmed, turn);
            }
            Event::Message { sent_ns, .. } => (Count::Replied, sent_ns),
            Event::Returned => (Count::Returned, None),
            Event::Empty | Event::Closed => return Ok(()),
        };
        self.unanswered = self.unanswered.saturating_sub(1);
        turn.notes.add(count, sent_ns, 1);
        Ok(())
    }

    fn finish(&mut self, turn: &mut Turn<'_>) {
        self.commit(turn);
    }
}
