//! A channel that consumes or polls.

use warren_amqp::MethodId;
use warren_client::{Connection, Framer, encode, method, short};

use crate::agent::{Next, Role, Turn};
use crate::error::Result;
use crate::inbox::Event;
use crate::message::write_reply;
use crate::plan::Plan;
use crate::tally::Count;
use crate::topology::table;

pub struct Consumer {
    framer: Framer,
    /// For each queue, its `basic.get` or its `basic.consume`.
    requests: Vec<Vec<u8>>,
    next_request: usize,
    /// When to send the next request. It is `None` while there is none to send.
    request_at_ns: Option<u64>,
    commit: Vec<u8>,
    received: u64,
    last_tag: u64,
    unsettled: u64,
    uncommitted: u64,
}

impl Consumer {
    /// Prepares `channel`. It subscribes only when the run starts, so a backlog's drain is all timed.
    pub async fn open(
        plan: &Plan,
        link: &mut Connection,
        channel: u16,
        queues: &[String],
    ) -> Result<Self> {
        let flags = &plan.flags;
        if flags.ctxsize > 0 {
            link.call(channel, method!(Tx, tx::Select {})).await?;
        }
        for (prefetch_count, global) in [(flags.qos, false), (flags.global_qos, true)] {
            if prefetch_count > 0 {
                link.call(
                    channel,
                    method!(
                        Basic,
                        basic::Qos {
                            prefetch_count,
                            global
                        }
                    ),
                )
                .await?;
            }
        }
        let request = |(number, queue): (usize, &String)| {
            let (queue, no_ack) = (short(queue)?, flags.autoack);
            let request = if flags.polling {
                method!(Basic, basic::Get { queue, no_ack })
            } else {
                let (consumer_tag, arguments) =
                    (number.to_string().into(), table(&flags.consumer_args)?);
                method!(
                    Basic,
                    basic::Consume {
                        queue,
                        consumer_tag,
                        no_ack,
                        arguments,
                        ..Default::default()
                    }
                )
            };
            Ok(encode(channel, request)?)
        };
        Ok(Self {
            framer: link.framer(channel),
            requests: queues
                .iter()
                .enumerate()
                .map(request)
                .collect::<Result<_>>()?,
            next_request: 0,
            request_at_ns: Some(0),
            commit: encode(channel, method!(Tx, tx::Commit {}))?,
            received: 0,
            last_tag: 0,
            unsettled: 0,
            uncommitted: 0,
        })
    }

    #[inline]
    fn is_done(&self, plan: &Plan) -> bool {
        plan.flags.cmessages > 0 && self.received == plan.flags.cmessages
    }

    #[inline]
    fn settle(&mut self, turn: &mut Turn<'_>) {
        let flags = &turn.plan.flags;
        let id = if flags.nack {
            MethodId::NACK
        } else {
            MethodId::ACK
        };
        let (multiple, requeue) = (self.unsettled > 1, flags.nack && flags.requeue);
        let bits = u8::from(multiple) | u8::from(requeue) << 1;
        self.framer
            .write_settlement(turn.output, id, self.last_tag, bits);
        self.unsettled = 0;
    }

    fn commit(&mut self, turn: &mut Turn<'_>) {
        turn.output.extend_from_slice(&self.commit);
        self.uncommitted = 0;
    }
}

impl Role for Consumer {
    fn write(&mut self, turn: &mut Turn<'_>) -> Next {
        if self.is_done(turn.plan) {
            return Next::Never;
        }
        match self.request_at_ns {
            None => return Next::Later,
            Some(at_ns) if at_ns > turn.now_ns => return Next::At(at_ns),
            Some(_) if turn.plan.flags.polling => {
                turn.output
                    .extend_from_slice(&self.requests[self.next_request]);
                self.next_request = (self.next_request + 1) % self.requests.len();
            }
            Some(_) => turn.output.extend(self.requests.concat()),
        }
        self.request_at_ns = None;
        Next::Later
    }

    #[inline]
    fn handle(&mut self, event: Event<'_>, turn: &mut Turn<'_>) -> Result<()> {
        let flags = &turn.plan.flags;
        if flags.polling && matches!(event, Event::Message { .. } | Event::Empty) {
            self.request_at_ns = Some(turn.now_ns + u64::from(flags.polling_interval) * 1_000_000);
        }
        // What comes past the limit goes back to its queue when the channel closes.
        let (
            Event::Message {
                tag,
                sent_ns,
                reply_to,
            },
            false,
        ) = (event, self.is_done(turn.plan))
        else {
            return Ok(());
        };
        self.received += 1;
        turn.notes.add(Count::Received, sent_ns, 1);
        if !reply_to.is_empty() {
            write_reply(
                self.framer,
                turn.output,
                turn.plan,
                reply_to,
                sent_ns.unwrap_or_default(),
            );
        }
        if !flags.autoack && flags.hold.is_none_or(|every| self.received % every != 0) {
            self.last_tag = tag;
            self.unsettled += 1;
            if self.unsettled >= flags.multi_ack_every {
                self.settle(turn);
            }
        }
        if flags.ctxsize > 0 {
            self.uncommitted += 1;
            if self.uncommitted == flags.ctxsize {
                self.commit(turn);
            }
        }
        Ok(())
    }

    fn finish(&mut self, turn: &mut Turn<'_>) {
        if self.unsettled > 0 {
            self.settle(turn);
        }
        if turn.plan.flags.ctxsize > 0 {
            self.commit(turn);
        }
    }
}
