//! Publishing. A message is encoded once, and each copy has a few bytes overwritten.

use std::ops::RangeInclusive;

use bytes::BufMut;
use warren_amqp::MethodId;
use warren_amqp::frame::{self, Head};
use warren_client::{Framer, short};
use warren_routing::{Table, Value};

use crate::error::{Error, Result, require};
use crate::flags::MessageFlag;
use crate::plan::Plan;

/// A body starts as PerfTest's does: a sequence number in 4 bytes, then the time in 8.
pub const STAMP_BYTES: usize = 12;
pub const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
/// The header that picks one of many bindings to a headers exchange.
pub const BINDING_HEADER: &str = "binding";

/// How a property is encoded.
#[derive(Clone, Copy)]
enum Kind {
    Text,
    Headers,
    Byte,
    Seconds,
}

/// The properties in their order on the wire, under PerfTest's names.
const PROPERTIES: [(&str, Kind); 14] = [
    ("contentType", Kind::Text),
    ("contentEncoding", Kind::Text),
    ("", Kind::Headers),
    ("deliveryMode", Kind::Byte),
    ("priority", Kind::Byte),
    ("correlationId", Kind::Text),
    ("replyTo", Kind::Text),
    ("expiration", Kind::Text),
    ("messageId", Kind::Text),
    ("timestamp", Kind::Seconds),
    ("type", Kind::Text),
    ("userId", Kind::Text),
    ("appId", Kind::Text),
    ("clusterId", Kind::Text),
];

fn presence_bit(position: usize) -> u16 {
    0x8000 >> position
}

/// Bytes that hold a new random number in each copy.
struct Blank {
    end: usize,
    width: usize,
    /// Digits, as opposed to a big-endian integer.
    decimal: bool,
    values: RangeInclusive<u64>,
}

/// The method and header frames of a publish.
pub struct Template {
    frames: Vec<u8>,
    blanks: Vec<Blank>,
}

impl Template {
    pub fn new(plan: &Plan, channel: u16, key: &str) -> Result<Self> {
        let mut template = Self {
            frames: Vec::new(),
            blanks: Vec::new(),
        };
        template.frame(frame::METHOD, channel, |template| {
            template.put_method(plan, key)
        })?;
        template.frame(frame::HEADER, channel, |template| {
            template.frames.put_slice(&header_start(plan));
            template.put_properties(plan)
        })?;
        Ok(template)
    }

    #[inline]
    pub fn write(&self, output: &mut Vec<u8>, random: &mut fastrand::Rng) {
        let start = output.len();
        output.extend_from_slice(&self.frames);
        for blank in &self.blanks {
            let mut value = random.u64(blank.values.clone());
            for byte in output[start..][blank.end - blank.width..blank.end]
                .iter_mut()
                .rev()
            {
                (*byte, value) = if blank.decimal {
                    (b'0' + (value % 10) as u8, value / 10)
                } else {
                    (value as u8, value >> 8)
                };
            }
        }
    }

    fn frame(
        &mut self,
        kind: u8,
        channel: u16,
        put_payload: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.frames.len();
        self.frames.put_bytes(0, frame::HEAD_BYTES);
        put_payload(self)?;
        let payload_bytes = self.frames.len() - start - frame::HEAD_BYTES;
        self.frames[start..][..frame::HEAD_BYTES].copy_from_slice(
            &Head {
                kind,
                channel,
                payload_bytes,
            }
            .to_bytes(),
        );
        self.frames.push(frame::END);
        Ok(())
    }

    fn put_method(&mut self, plan: &Plan, key: &str) -> Result<()> {
        let flags = &plan.flags;
        self.frames.put_slice(&MethodId::PUBLISH.to_bytes());
        self.frames.put_u16(0);
        self.put_text(&plan.exchange)?;
        match (flags.bindings, flags.routing_key_cache_size) {
            (Some(_), _) if flags.kind == "headers" => self.put_text("")?,
            (Some(count), _) => self.put_digits(KEY_PREFIX, 0..=u64::from(count.get() - 1))?,
            (None, 0) if flags.random_routing_key => self.put_digits("", 0..=u64::MAX)?,
            (None, 0) => self.put_text(key)?,
            (None, count) => self.put_digits("", 0..=count - 1)?,
        }
        self.frames
            .push(flags.flag.contains(&MessageFlag::Mandatory).into());
        Ok(())
    }

    fn put_properties(&mut self, plan: &Plan) -> Result<()> {
        let flags = &plan.flags;
        let mut given = Table::new();
        if plan.persistent {
            given.insert("deliveryMode", 2);
        }
        for number in 0..flags.headers {
            given.insert(format!("header-{number}"), &*format!("value-{number}"));
        }
        if flags.cc > 0 {
            let keys = (0..flags.cc).map(|number| Value::from(&*format!("cc.{number}")));
            given.insert("CC", Value::Array(keys.collect()));
        }
        for (name, value) in &flags.message_properties {
            given.insert(name, value.clone());
        }
        if flags.rpc.is_some() {
            require(given.get("replyTo").is_none(), "--rpc sets replyTo itself")?;
            given.insert("replyTo", REPLY_QUEUE);
        }
        // What is left of `given` after this is the headers.
        let values = PROPERTIES.map(|(name, _)| given.remove(name));

        let (presence_at, mut presence) = (self.frames.len(), 0);
        self.frames.put_u16(0);
        for (position, (&(name, kind), value)) in PROPERTIES.iter().zip(values).enumerate() {
            let before = self.frames.len();
            let random = match name {
                "priority" => flags.priority.clone(),
                "expiration" => flags.ttl.clone(),
                _ => None,
            };
            require(
                random.is_none() || value.is_none(),
                format!("{name} is set twice"),
            )?;
            let bad = || Error::Usage(format!("the property {name} must be a number in its range"));
            match (kind, value, random) {
                (Kind::Headers, ..) => self.put_headers(plan, &given)?,
                (Kind::Text, _, Some(values)) => self.put_digits("", values)?,
                (_, _, Some(values)) => {
                    self.frames.push(0);
                    self.leave_blank(1, false, values);
                }
                (_, None, None) => {}
                (Kind::Text, Some(value), None) => self.put_text(&value.to_string())?,
                (Kind::Byte, Some(value), None) => {
                    self.frames.push(number(&value).ok_or_else(bad)?)
                }
                (Kind::Seconds, Some(value), None) => {
                    self.frames.put_u64(number(&value).ok_or_else(bad)?)
                }
            }
            if self.frames.len() > before {
                presence |= presence_bit(position);
            }
        }
        self.frames[presence_at..][..2].copy_from_slice(&presence.to_be_bytes());
        Ok(())
    }

    fn put_headers(&mut self, plan: &Plan, fixed: &Table) -> Result<()> {
        let flags = &plan.flags;
        let bindings = flags.bindings.filter(|_| flags.kind == "headers");
        let random = [
            ("x-delay", flags.delay.clone()),
            (
                BINDING_HEADER,
                bindings.map(|count| 0..=u64::from(count.get() - 1)),
            ),
        ];
        if fixed.is_empty() && random.iter().all(|(_, values)| values.is_none()) {
            return Ok(());
        }
        self.frames.put_u32(0);
        let start = self.frames.len();
        fixed.encode_fields(&mut self.frames);
        for (name, values) in random {
            let Some(values) = values else { continue };
            require(fixed.get(name).is_none(), format!("{name} is set twice"))?;
            Table::from_iter([(name, 0_i64)]).encode_fields(&mut self.frames);
            self.leave_blank(size_of::<i64>(), false, values);
        }
        let length = ((self.frames.len() - start) as u32).to_be_bytes();
        self.frames[start - length.len()..start].copy_from_slice(&length);
        Ok(())
    }

    fn put_text(&mut self, text: &str) -> Result<()> {
        self.frames.push(short(text)?.as_str().len() as u8);
        self.frames.put_slice(text.as_bytes());
        Ok(())
    }

    /// Text that ends in a random number, padded with zeros to the width of the largest.
    fn put_digits(&mut self, prefix: &str, values: RangeInclusive<u64>) -> Result<()> {
        let largest = values.end().to_string();
        self.put_text(&format!("{prefix}{largest}"))?;
        self.leave_blank(largest.len(), true, values);
        Ok(())
    }

    /// Marks the last `width` bytes.
    fn leave_blank(&mut self, width: usize, decimal: bool, values: RangeInclusive<u64>) {
        self.blanks.push(Blank {
            end: self.frames.len(),
            width,
            decimal,
            values,
        });
    }
}

const KEY_PREFIX: &str = "perf.key.";

/// The key of one of `count` bindings. That of a topic binding has a wildcard.
pub fn binding_key(number: u32, count: u32, topic: bool) -> String {
    let width = (count - 1).to_string().len();
    format!(
        "{}{number:0width$}",
        if topic { "perf.*." } else { KEY_PREFIX }
    )
}

fn number<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    value.as_int()?.try_into().ok()
}

/// What precedes the properties in a content header: the class, a zero and the body's size.
fn header_start(plan: &Plan) -> [u8; 12] {
    let mut start = [0; 12];
    start[..2].copy_from_slice(&MethodId::PUBLISH.0.to_be_bytes());
    start[4..].copy_from_slice(&((STAMP_BYTES + plan.filler.len()) as u64).to_be_bytes());
    start
}

#[inline]
pub fn write_body(framer: Framer, output: &mut Vec<u8>, plan: &Plan, sequence: u64, sent_ns: u64) {
    let room_bytes = framer.frame_bytes_max - frame::OVERHEAD_BYTES - STAMP_BYTES;
    let (first, rest) = plan.filler.split_at(plan.filler.len().min(room_bytes));
    let sequence = (sequence as u32).to_be_bytes();
    framer.write(
        output,
        frame::BODY,
        [&sequence, &sent_ns.to_be_bytes(), first],
    );
    framer.write_body(output, rest);
}

/// Publishes an answer to `reply_to` that carries the time of the request.
pub fn write_reply(
    framer: Framer,
    output: &mut Vec<u8>,
    plan: &Plan,
    reply_to: &[u8],
    sent_ns: u64,
) {
    framer.write_publish(output, b"", reply_to, false);
    framer.write(output, frame::HEADER, [&header_start(plan), &[0, 0]]);
    write_body(framer, output, plan, 0, sent_ns);
}

/// The time in the stamp of a body.
#[inline]
pub fn sent_ns(body: &[u8]) -> Option<u64> {
    let (_, time) = body.first_chunk::<STAMP_BYTES>()?.split_last_chunk()?;
    Some(u64::from_be_bytes(*time))
}

/// Finds `reply_to` among encoded properties.
pub fn reply_to(properties: &[u8]) -> Option<&[u8]> {
    let (presence, mut rest) = properties.split_first_chunk()?;
    for (position, &(name, kind)) in PROPERTIES.iter().enumerate() {
        if u16::from_be_bytes(*presence) & presence_bit(position) == 0 {
            continue;
        }
        let field_bytes = match kind {
            Kind::Text => 1 + usize::from(*rest.first()?),
            Kind::Headers => 4 + u32::from_be_bytes(*rest.first_chunk()?) as usize,
            Kind::Byte => 1,
            Kind::Seconds => 8,
        };
        let field = rest.split_off(..field_bytes)?;
        if name == "replyTo" {
            return Some(&field[1..]);
        }
    }
    None
}
