//! One broker's side of a sequence: performs a step, waits for its effects, and describes them.
//!
//! A broker may do part of its work after it has answered, and order frames as it likes where
//! AMQP lets it. So a step ends only once nothing changes any more, and frames are compared in
//! order within each channel and kind.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use warren_routing::{Table, Value};

use super::Target;
use super::generate::{EXCHANGES, QUEUES, Step};
use crate::support::*;

pub const CHANNELS: u16 = 4;
/// Looks at queues without disturbing the channels under test.
const OBSERVER: u16 = CHANNELS + 1;

/// What a client would remember about a channel.
#[derive(Default)]
pub struct ChannelState {
    pub unacked: BTreeSet<i64>,
    pub has_consumer: bool,
    pub is_transactional: bool,
    /// The last publish's number, in confirm mode.
    published: Option<i64>,
    unconfirmed: BTreeSet<i64>,
}

pub struct Session<'a> {
    target: &'a Target,
    prefix: &'a str,
    client: RawClient,
    pub channels: BTreeMap<u16, ChannelState>,
    /// The counts of messages and consumers in each queue that exists.
    pub queues: BTreeMap<String, (i64, i64)>,
    pub exchanges: BTreeSet<String>,
    heard: Vec<((u16, &'static str), String)>,
}

impl<'a> Session<'a> {
    pub fn open(target: &'a Target, prefix: &'a str) -> Self {
        let mut client = RawClient::connect(&target.address[..]);
        client.log_in(&target.login).unwrap();
        (1..=OBSERVER).for_each(|channel| client.open_channel(channel).unwrap());
        Self {
            target,
            prefix,
            client,
            channels: (1..=OBSERVER)
                .map(|channel| (channel, ChannelState::default()))
                .collect(),
            queues: BTreeMap::new(),
            exchanges: BTreeSet::new(),
            heard: Vec::new(),
        }
    }

    pub fn perform(&mut self, step: &Step) {
        self.heard.clear();
        let Step {
            channel,
            method,
            content,
        } = step;
        self.remember(*channel, method);
        match content {
            Some((properties, body)) => {
                self.client.publish(
                    *channel,
                    method.clone(),
                    &properties.encode(),
                    body.as_bytes(),
                );
            }
            None if method.name == "basic.ack"
                || method.name == "basic.nack"
                || method.name == "basic.reject" =>
            {
                self.client.send(*channel, method.clone());
            }
            None => {
                if let Some(reply) = self.call(*channel, method.clone()) {
                    self.hear(*channel, "reply", reply.to_string());
                }
                if method.name == "channel.close" {
                    self.reopen(*channel);
                }
            }
        }
        self.settle(*channel);
    }

    /// What came back since the step began, and then the state of the queues, a line each.
    pub fn effects(&self) -> String {
        let mut heard = self.heard.clone();
        heard.sort_by_key(|(kind, _)| *kind);
        let lines = heard
            .iter()
            .map(|((channel, _), line)| format!("    {channel} < {line}\n"));
        let vhost = format!("vhost '{}'", self.target.login.vhost);
        lines.collect::<String>().replace(&vhost, "vhost") + &format!("    {:?}\n", self.queues)
    }

    pub fn clean_up(mut self) {
        for (method, names) in [("queue.delete", QUEUES), ("exchange.delete", EXCHANGES)] {
            for name in names {
                self.call(
                    OBSERVER,
                    method!(method, 0, format!("{}{name}", self.prefix)),
                );
            }
        }
        self.call(0, method!("connection.close", 200));
    }

    fn remember(&mut self, channel: u16, method: &Method) {
        let state = self.channels.get_mut(&channel).unwrap();
        match method.name {
            "basic.publish" => {
                state.published = state.published.map(|last| last + 1);
                state.unconfirmed.extend(state.published);
            }
            "basic.ack" | "basic.nack" if method.flag(1) => state
                .unacked
                .retain(|&tag| (1..tag).contains(&method.int(0))),
            "basic.ack" | "basic.nack" | "basic.reject" => _ = state.unacked.remove(&method.int(0)),
            "basic.recover" => state.unacked.clear(),
            "basic.consume" => state.has_consumer = true,
            "basic.cancel" => state.has_consumer &= method.text(0) != "consumer",
            "confirm.select" => state.published = state.published.or(Some(0)),
            "tx.select" => state.is_transactional = true,
            "queue.declare" => _ = self.queues.insert(method.text(1).to_owned(), (0, 0)),
            "exchange.declare" if method.text(1).starts_with(self.prefix) => {
                _ = self.exchanges.insert(method.text(1).to_owned())
            }
            "exchange.delete" => _ = self.exchanges.remove(method.text(1)),
            _ => {}
        }
    }

    /// Makes round trips through every channel and queue until two in a row change nothing.
    pub fn settle(&mut self, acting: u16) {
        let round_trip = || method!("exchange.declare", 0, "amq.direct", "direct", true);
        self.call(acting, round_trip());
        while !self.channels[&acting].unconfirmed.is_empty() {
            self.receive();
        }
        let mut quiet_rounds = 0;
        while quiet_rounds < 2 {
            let before = (mem::take(&mut self.queues), self.heard.len());
            for queue in before.0.keys() {
                if let Some(counts) =
                    self.call(OBSERVER, method!("queue.declare", 0, &queue[..], true))
                {
                    self.queues
                        .insert(queue.clone(), (counts.int(1), counts.int(2)));
                }
            }
            (1..=CHANNELS).for_each(|channel| _ = self.call(channel, round_trip()));
            let is_quiet = before.0 == self.queues && before.1 == self.heard.len();
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        }
    }

    /// The reply, or nothing if the channel was closed instead.
    fn call(&mut self, channel: u16, method: Method) -> Option<Method> {
        self.client.send(channel, method);
        loop {
            match self.receive() {
                Some((from, reply)) if from == channel || from == 0 => return reply,
                _ => {}
            }
        }
    }

    fn reopen(&mut self, channel: u16) {
        self.channels.insert(channel, ChannelState::default());
        self.call(channel, method!("channel.open"));
    }

    /// Takes one frame. If it ends a call, returns its channel and the reply.
    fn receive(&mut self) -> Option<(u16, Option<Method>)> {
        let (channel, method) = match self.client.receive() {
            Frame::Method(channel, method) => (channel, method),
            Frame::Message(channel, method, properties, body) => {
                let content = format!("{} {}", show_properties(&properties), body.escape_ascii());
                self.hear(channel, method.name, format!("{method} {content}"));
                let unacked = &mut self.channels.get_mut(&channel).unwrap().unacked;
                match method.name {
                    "basic.deliver" => _ = unacked.insert(method.int(1)),
                    "basic.get-ok" => _ = unacked.insert(method.int(0)),
                    _ => {}
                }
                return (method.name == "basic.get-ok").then_some((channel, None));
            }
            Frame::Heartbeat => return None,
            Frame::End => panic!("{} hung up", self.target.address),
        };
        match method.name {
            "basic.ack" | "basic.nack" => {
                // One publish at most is outstanding, so `multiple` means nothing.
                self.channels.get_mut(&channel).unwrap().unconfirmed.clear();
                self.hear(
                    channel,
                    "confirm",
                    format!("{}({})", method.name, method.int(0)),
                );
            }
            "basic.cancel" => {
                self.channels.get_mut(&channel).unwrap().has_consumer = false;
                self.hear(channel, "cancel", method.to_string());
            }
            "channel.close" => {
                if channel != OBSERVER {
                    self.hear(channel, "reply", method.to_string());
                }
                self.client.send(channel, method!("channel.close-ok"));
                self.reopen(channel);
                return Some((channel, None));
            }
            "connection.close" => {
                self.client.send(0, method!("connection.close-ok"));
                self.client.rest();
                let old = mem::replace(self, Self::open(self.target, self.prefix));
                // What the closing channels passed to each other meanwhile is a matter of timing.
                (self.queues, self.exchanges) = (old.queues, old.exchanges);
                self.hear(0, "reply", method.to_string());
                return Some((0, None));
            }
            _ => return Some((channel, Some(method))),
        }
        None
    }

    fn hear(&mut self, channel: u16, kind: &'static str, line: String) {
        self.heard.push(((channel, kind), line));
    }
}

/// Headers come first among the properties that the sequences use.
fn show_properties(encoded: &[u8]) -> String {
    let (flags, rest) = encoded.split_at(2);
    let Some((length, rest)) = rest.split_first_chunk().filter(|_| flags[0] & 0x20 != 0) else {
        return format!("{encoded:02x?}");
    };
    let (fields, rest) = rest.split_at(u32::from_be_bytes(*length) as usize);
    let headers = Value::Table(Table::decode(fields, 8).unwrap());
    format!("{flags:02x?} {} {rest:02x?}", show(&headers))
}
