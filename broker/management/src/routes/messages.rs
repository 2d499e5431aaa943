//! Publishing and getting messages, on a channel like any client's.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value as Json, json};
use warren_config::Entry;
use warren_core::{
    ChannelId, Delivery, Encoder, Envelope, Fetched, Notice, Outcome as Settlement, Output, Payload,
};

use crate::api::aside;
use crate::call::{BULK_BODY_BYTES_MAX, Call, Input, read_body};
use crate::error::{ApiError, Outcome, reply};
use crate::fields::table_json;
use crate::link::Link;

/// A get returns at most this many messages, and no more once their bodies add up to this.
const GET_MESSAGES_MAX: usize = 10_000;
const GET_BYTES_MAX: usize = 64 << 20;
/// What AMQP's content header frame holds besides the properties.
const HEADER_FRAME_EXTRA_BYTES: usize = 20;

/// What the broker has said on a request's channel.
enum Heard {
    Confirmed(bool),
    Returned,
    Fetched(Json, Bytes),
}

struct Listener(Sender<Heard>);

impl Encoder for Listener {
    fn deliver(&self, _: &mut Output, _: &str, _: &Delivery<'_>) {
        unreachable!("a request has no consumer");
    }

    fn notify(&self, _: &mut Output, notice: Notice<'_>) {
        let heard = match notice {
            Notice::Confirmed { accepted, .. } => Heard::Confirmed(accepted),
            Notice::Returned(..) => Heard::Returned,
            Notice::Fetched {
                delivery,
                remaining,
            } => {
                let mut message = describe(&delivery.envelope, delivery.redelivered);
                message["message_count"] = remaining.into();
                Heard::Fetched(message, delivery.payload.to_body())
            }
            Notice::Cancelled(_) => return,
        };
        // The client may have hung up.
        let _ = self.0.send(heard);
    }
}

fn open_channel(link: &Link<'_>, call: &Call) -> Outcome<(ChannelId, mpsc::Receiver<Heard>)> {
    let (session, (sender, heard)) = (link.enter(&call.by, call.vhost())?, mpsc::channel());
    let open = link.turn(|broker| Ok(broker.open_channel(&session, Box::new(Listener(sender)))?));
    Ok((open?, heard))
}

/// A message without its body.
pub(super) fn describe(envelope: &Envelope<'_>, redelivered: bool) -> Json {
    let properties = envelope.named_properties();
    json!({
        "exchange": String::from_utf8_lossy(envelope.exchange()),
        "routing_key": String::from_utf8_lossy(envelope.routing_key()),
        "redelivered": redelivered,
        // As Erlang writes it.
        "properties": if properties.is_empty() { json!([]) } else { table_json(&properties) },
    })
}

/// How bodies are to be shown.
#[derive(Clone, Copy)]
pub(super) struct BodyStyle {
    pub bytes_max: usize,
    is_base64: bool,
}

impl BodyStyle {
    pub fn of(entry: &Entry<'_>) -> Outcome<Self> {
        Ok(Self {
            bytes_max: entry.number("truncate")?.unwrap_or(usize::MAX),
            is_base64: match entry.optional_text("encoding")? {
                None | Some("auto") => false,
                Some("base64") => true,
                Some(_) => return Err(ApiError::bad_request("encoding must be auto or base64")),
            },
        })
    }

    /// `start` is a body of `body_bytes`, or the first part of it.
    pub fn add(self, message: &mut Json, start: &[u8], body_bytes: usize) {
        let shown = &start[..start.len().min(self.bytes_max)];
        let text = str::from_utf8(shown).or_else(|fault| match fault.error_len() {
            // The cut went through a letter.
            None if shown.len() < body_bytes => str::from_utf8(&shown[..fault.valid_up_to()]),
            _ => Err(fault),
        });
        let (payload, encoding) = match text {
            Ok(text) if !self.is_base64 => (text.to_owned(), "string"),
            _ => (BASE64_STANDARD.encode(shown), "base64"),
        };
        message["payload"] = payload.into();
        message["payload_encoding"] = encoding.into();
        message["payload_bytes"] = body_bytes.into();
    }
}

/// The envelope and then the body in one allocation, and the length of the body.
fn compose(exchange: &str, request: &[u8], frame_bytes_max: usize) -> Outcome<(Bytes, usize)> {
    let input = Input::parse(request)?;
    let entry = input.entry(&["routing_key", "payload", "payload_encoding", "properties"])?;
    let (key, payload) = (entry.text("routing_key")?, entry.text("payload")?);
    let mut message = Envelope::compose(exchange, key, &entry.table("properties")?)?;
    let envelope_bytes = message.len();
    // Properties cannot be split, so consumers would be sent a frame that they must refuse.
    if envelope_bytes + HEADER_FRAME_EXTRA_BYTES > frame_bytes_max {
        let reason = format!("the properties do not fit a frame of {frame_bytes_max} bytes");
        return Err(ApiError::bad_request(reason));
    }
    match entry.optional_text("payload_encoding")? {
        None | Some("string") => message.extend_from_slice(payload.as_bytes()),
        Some("base64") => (BASE64_STANDARD.decode_vec(payload, &mut message))
            .map_err(|cause| format!("the payload is not Base64: {cause}"))?,
        Some(_) => {
            return Err(ApiError::bad_request(
                "payload_encoding must be string or base64",
            ));
        }
    }
    let body_bytes = message.len() - envelope_bytes;
    Ok((message.into(), body_bytes))
}

pub(super) async fn publish(call: Call, body: Body) -> Outcome {
    let (api, exchange) = (Arc::clone(&call.api), call.exchange("name").to_owned());
    let link = Link::open(&api);
    let (channel, heard) = open_channel(&link, &call)?;
    let request = read_body(body, BULK_BODY_BYTES_MAX).await?;
    let frame_bytes_max = api.config.frame_bytes_max as usize;
    let (message, body_bytes) =
        aside(move || compose(&exchange, &request, frame_bytes_max)).await?;

    let published = link.until(|broker| {
        if broker.alarms().any() {
            return Err(ApiError::unavailable(
                "a memory or disk alarm stops publishers",
            ));
        } else if !broker.has_credit() {
            broker.await_admission(link.id);
            return Ok(None);
        }
        broker.enable_confirms(channel)?;
        Ok(Some(broker.publish(
            channel,
            Payload::shared(&message, body_bytes),
            true,
        )?))
    });
    published.await?;
    let mut is_routed = true;
    let confirmed = link.until(move |broker| {
        broker.flush();
        for heard in heard.try_iter() {
            match heard {
                Heard::Confirmed(true) => return Ok(Some(is_routed)),
                Heard::Confirmed(false) => {
                    return Err(ApiError::bad_request(
                        "Unable to publish message. Check queue limits.",
                    ));
                }
                Heard::Returned | Heard::Fetched(..) => is_routed = false,
            }
        }
        Ok(None)
    });
    Ok(reply(&json!({"routed": confirmed.await?})))
}

pub(super) async fn get(call: Call, input: Input) -> Outcome {
    let entry = input.entry(&["count", "ackmode", "encoding", "truncate"])?;
    let (count, style) = (entry.number("count")?.unwrap_or(1), BodyStyle::of(&entry)?);
    let settlement = match entry.text("ackmode")? {
        "ack_requeue_true" | "reject_requeue_true" => Settlement::Requeue,
        "ack_requeue_false" => Settlement::Acknowledge,
        "reject_requeue_false" => Settlement::Reject,
        other => return Err(ApiError::bad_request(format!("unknown ackmode {other:?}"))),
    };

    let link = Link::open(&call.api);
    let (channel, heard) = open_channel(&link, &call)?;
    let (mut messages, mut held_bytes) = (Vec::new(), 0);
    // Nothing is settled before the end, so a client that hangs up meanwhile loses nothing.
    while messages.len() < GET_MESSAGES_MAX.min(count) && held_bytes < GET_BYTES_MAX {
        let fetched = link.until(|broker| {
            let fetched = broker.get(channel, call.name("name"), false)?;
            Ok((fetched != Fetched::Pending).then_some(()))
        });
        fetched.await?;
        let Ok(Heard::Fetched(mut message, body)) = heard.try_recv() else {
            break;
        };
        style.add(&mut message, &body, body.len());
        held_bytes += body.len().min(style.bytes_max);
        messages.push(message);
    }
    link.turn(|broker| Ok(broker.settle(channel, 0, true, settlement)?))?;
    link.synced().await?;
    Ok(reply(&messages.into()))
}
