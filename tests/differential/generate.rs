//! Picks the next method: mostly a sensible one, so that state builds up, and sometimes a mistake.
//!
//! Left out is what has no single right outcome: timers that would fire during the run, generated
//! names, consistent hashing, and two consumers on one channel, whose tags may interleave. So are
//! the differences that the manual lists.

use std::fmt;

use fastrand::Rng;
use warren_routing::{Table, Value};

use super::session::{CHANNELS, Session};
use crate::support::*;

pub const QUEUES: &[&str] = &["q0", "q1", "q2", "dropping0", "dropping1"];
pub const EXCHANGES: &[&str] = &["e0", "e1", "e2"];
const KEYS: &[&str] = &["", "a", "a.b"];
const PATTERNS: &[&str] = &["", "a", "a.b", "#", "*", "a.#", "*.b"];
const HOUR_MS: i32 = 3_600_000;

pub struct Step {
    pub channel: u16,
    pub method: Method,
    pub content: Option<(Content, String)>,
}

pub struct Content {
    headers: Table,
    delivery_mode: u8,
    priority: u8,
    expiration: Option<&'static str>,
}

impl Content {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![0x38 | u8::from(self.expiration.is_some()), 0];
        self.headers.encode(&mut out);
        out.extend([self.delivery_mode, self.priority]);
        if let Some(text) = self.expiration {
            out.push(text.len() as u8);
            out.extend(text.bytes());
        }
        out
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} > {}", self.channel, self.method)?;
        let Some((
            Content {
                headers,
                delivery_mode,
                priority,
                expiration,
            },
            body,
        )) = &self.content
        else {
            return Ok(());
        };
        let headers = show(&headers.clone().into());
        write!(
            formatter,
            " {headers} mode {delivery_mode} priority {priority} expiration {expiration:?} {body}"
        )
    }
}

pub fn step(random: &mut Rng, prefix: &str, session: &Session) -> Step {
    let channel = random.u16(1..=CHANNELS);
    let mut generator = Generator {
        random,
        prefix,
        session,
    };
    let method = generator.method(channel);
    let content = (method.name == "basic.publish").then(|| generator.content());
    Step {
        channel,
        method,
        content,
    }
}

/// Such queues get no consumers, because a requeue that overfills one is a listed difference.
fn may_drop_head(queue: &str) -> bool {
    queue.contains("dropping")
}

struct Generator<'a> {
    random: &'a mut Rng,
    prefix: &'a str,
    session: &'a Session<'a>,
}

impl Generator<'_> {
    fn method(&mut self, channel: u16) -> Method {
        let state = &self.session.channels[&channel];
        let roll = if self.session.queues.is_empty() {
            0
        } else {
            self.random.u8(..100)
        };
        match roll {
            0..8 => self.declare_queue(),
            8..14 => self.declare_exchange(),
            14..24 => method!(
                "queue.bind",
                0,
                self.queue(),
                self.exchange(),
                self.pick(PATTERNS),
                false,
                self.binding_arguments()
            ),
            24..26 => method!(
                "queue.unbind",
                0,
                self.queue(),
                self.exchange(),
                self.pick(PATTERNS),
                self.binding_arguments()
            ),
            26..29 => {
                let name = self.pick(&["exchange.bind", "exchange.bind", "exchange.unbind"]);
                method!(
                    name,
                    0,
                    self.exchange(),
                    self.exchange(),
                    self.pick(PATTERNS),
                    false,
                    self.binding_arguments()
                )
            }
            29 => method!("exchange.delete", 0, self.exchange(), self.chance(50)),
            30 => method!(
                "queue.delete",
                0,
                self.queue(),
                self.chance(30),
                self.chance(30)
            ),
            31 => method!("queue.purge", 0, self.queue()),
            32 => method!("channel.close", 200),
            33 => method!("basic.recover", true),
            34..36 => method!(self.pick(&["confirm.select", "tx.select"])),
            36..39 => method!("basic.qos", 0, self.random.i32(0..3), self.chance(25)),
            39..43 if state.has_consumer => method!("basic.cancel", "consumer"),
            39..45
                if !state.has_consumer
                    && let queue = self.queue()
                    && !may_drop_head(&queue) =>
            {
                let priority = self.pick(&[0, 0, 1]);
                let arguments = Table::from_iter([("x-priority", priority)]);
                method!(
                    "basic.consume",
                    0,
                    queue,
                    "consumer",
                    false,
                    self.chance(15),
                    self.chance(10),
                    false,
                    arguments
                )
            }
            45..53 => method!("basic.get", 0, self.queue(), self.chance(20)),
            53..72 if !state.unacked.is_empty() || self.chance(3) => {
                let tag = self.random.choice(&state.unacked).copied().unwrap_or(99);
                match self.random.u8(..3) {
                    0 => method!("basic.ack", tag, self.chance(30)),
                    1 => method!("basic.reject", tag, self.chance(50)),
                    _ => method!("basic.nack", tag, self.chance(30), self.chance(50)),
                }
            }
            82..85 => self.oddity(),
            72..82 if state.is_transactional || self.chance(2) => {
                method!(self.pick(&["tx.commit", "tx.commit", "tx.rollback"]))
            }
            _ if self.chance(50) => method!("basic.publish", 0, "", self.queue(), self.chance(30)),
            _ => method!(
                "basic.publish",
                0,
                self.exchange(),
                self.pick(KEYS),
                self.chance(30)
            ),
        }
    }

    /// Reserved and empty names, and corners of the protocol. None changes a shared object.
    fn oddity(&mut self) -> Method {
        let reserved = self.pick(&["", "amq.direct", "amq.reserved"]);
        match self.random.u8(..14) {
            0 => method!(
                "exchange.declare",
                0,
                reserved,
                self.pick(&["direct", "topic"]),
                self.chance(50),
                true
            ),
            1 => method!("exchange.delete", 0, self.pick(&["", "amq.reserved"])),
            2 => method!("queue.declare", 0, "amq.reserved", self.chance(50)),
            3 => method!(
                self.pick(&["queue.bind", "queue.unbind"]),
                0,
                self.queue(),
                reserved,
                "key"
            ),
            4 => method!(
                self.pick(&["exchange.bind", "exchange.unbind"]),
                0,
                "",
                self.exchange()
            ),
            5 => method!(
                self.pick(&["exchange.bind", "exchange.unbind"]),
                0,
                self.exchange(),
                reserved
            ),
            6 => method!(
                self.pick(&["queue.bind", "queue.unbind"]),
                0,
                "",
                self.exchange()
            ),
            7 => method!(
                self.pick(&["basic.get", "queue.purge", "queue.delete"]),
                0,
                ""
            ),
            8 => method!(
                self.pick(&["basic.ack", "basic.nack", "basic.reject"]),
                0,
                self.chance(70)
            ),
            9 => method!("basic.cancel", "unknown"),
            10 => method!("channel.flow", self.chance(80)),
            11 => method!(
                "queue.bind",
                0,
                self.queue(),
                self.exchange(),
                "",
                false,
                Table::from_iter([("x-match", self.pick(&[Value::from(1), "some".into()]))])
            ),
            12 => method!(
                "basic.publish",
                0,
                reserved,
                "unbound",
                self.chance(50),
                self.chance(20)
            ),
            _ => method!("basic.get", 0, self.queue() + "\r\n"),
        }
    }

    fn declare_queue(&mut self) -> Method {
        let name = self.name(QUEUES);
        let mut arguments = self.some_of(
            if may_drop_head(&name) { 35 } else { 15 },
            &[
                (
                    "x-max-length",
                    &[0.into(), 1.into(), Value::I8(2), 3_i64.into()],
                ),
                ("x-max-length-bytes", &[8.into(), 20.into()]),
                (
                    "x-overflow",
                    &[
                        "drop-head".into(),
                        "reject-publish".into(),
                        "reject-publish-dlx".into(),
                    ],
                ),
                ("x-max-priority", &[1.into(), 5.into()]),
                ("x-message-ttl", &[HOUR_MS.into(), HOUR_MS.into(), 0.into()]),
                ("x-expires", &[HOUR_MS.into()]),
                ("x-single-active-consumer", &[true.into(), false.into()]),
                ("x-queue-mode", &["lazy".into(), "default".into()]),
            ],
        );
        let is_limited = ["x-max-length", "x-max-length-bytes"]
            .iter()
            .any(|it| arguments.get(it).is_some());
        if is_limited && arguments.get("x-message-ttl") == Some(&0.into()) {
            arguments.remove("x-message-ttl");
        }
        if is_limited && !may_drop_head(&name) {
            arguments.insert(
                "x-overflow",
                self.pick(&["reject-publish", "reject-publish-dlx"]),
            );
        }
        if self.chance(25) {
            arguments.insert("x-dead-letter-exchange", self.name(EXCHANGES));
        } else if self.chance(35) {
            arguments.insert("x-dead-letter-exchange", "");
            arguments.insert("x-dead-letter-routing-key", self.name(QUEUES));
        }
        if self.chance(8) {
            let names = [
                "x-max-length",
                "x-message-ttl",
                "x-expires",
                "x-overflow",
                "x-max-priority",
                "x-queue-mode",
            ];
            let value = self.pick(&[Value::from(-1), "nonsense".into(), true.into()]);
            arguments.insert(self.pick(&names), value);
        }
        let (passive, durable) = (self.chance(5), self.chance(50));
        method!(
            "queue.declare",
            0,
            name,
            passive,
            durable,
            self.chance(10),
            self.chance(10),
            false,
            arguments
        )
    }

    fn declare_exchange(&mut self) -> Method {
        let kind = if self.chance(3) {
            "odd"
        } else {
            self.pick(&["direct", "fanout", "topic", "headers"])
        };
        let alternate = self.name(EXCHANGES).into();
        let arguments = self.some_of(25, &[("alternate-exchange", &[alternate])]);
        let (passive, durable) = (self.chance(5), self.chance(50));
        method!(
            "exchange.declare",
            0,
            self.name(EXCHANGES),
            kind,
            passive,
            durable,
            self.chance(15),
            self.chance(8),
            false,
            arguments
        )
    }

    fn binding_arguments(&mut self) -> Table {
        let modes = ["all", "any", "all-with-x", "any-with-x"].map(Value::from);
        self.some_of(
            25,
            &[
                ("x-match", &modes),
                ("h", &[1.into(), Value::Void]),
                ("x-h", &["v".into()]),
            ],
        )
    }

    fn content(&mut self) -> (Content, String) {
        let copies = [
            vec![self.pick(KEYS).into()].into(),
            vec![self.queue().into()].into(),
        ];
        let mut headers = self.some_of(10, &[("CC", &copies), ("BCC", &copies)]);
        let matched = self.some_of(
            40,
            &[("h", &[Value::I8(1), 2.into()]), ("x-h", &["v".into()])],
        );
        matched
            .iter()
            .for_each(|(name, value)| headers.insert(name, value.clone()));
        let content = Content {
            headers,
            delivery_mode: self.random.u8(1..=2),
            priority: self.random.u8(..7),
            expiration: self
                .chance(10)
                .then(|| self.pick(&["3600000", "3600000", "7200000", "-1", "soon"])),
        };
        (content, format!("m{}", self.random.u32(..100_000)))
    }

    /// Gives each name one of its values, or with the rest of `percent` leaves it out.
    fn some_of(&mut self, percent: u8, choices: &[(&str, &[Value])]) -> Table {
        let choose = |(name, values): &(&str, &[Value])| {
            self.chance(percent)
                .then(|| (name.to_string(), self.pick(values)))
        };
        choices.iter().filter_map(choose).collect()
    }

    /// A queue that probably exists.
    fn queue(&mut self) -> String {
        let existing = self.random.choice(self.session.queues.keys()).cloned();
        existing
            .filter(|_| self.chance(96))
            .unwrap_or_else(|| self.name(QUEUES))
    }

    /// An exchange that probably exists.
    fn exchange(&mut self) -> String {
        let existing = self.random.choice(&self.session.exchanges).cloned();
        existing
            .filter(|_| self.chance(96))
            .unwrap_or_else(|| self.name(EXCHANGES))
    }

    fn name(&mut self, names: &[&str]) -> String {
        [self.prefix, self.pick(names)].concat()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }
}
