//! Writing what the broker sends on a channel of its own accord.

use amq_protocol::protocol::basic;
use warren_core::{Delivery, Encoder, Envelope, Notice, Output, Payload};

use super::frame::{self, Head};
use super::{BASIC_CLASS, MethodId, method};

const NO_ROUTE: &[u8] = b"\x01\x38\x08NO_ROUTE";

pub(crate) struct ChannelEncoder {
    pub channel: u16,
    pub frame_bytes_max: usize,
    /// Whether the client understands a `basic.cancel` from the broker.
    pub notifies_cancel: bool,
}

impl ChannelEncoder {
    /// Writes a frame whose payload is `parts`, one after another.
    #[inline(always)]
    fn write_frame<const PARTS: usize>(
        &self,
        output: &mut Output,
        kind: u8,
        parts: [&[u8]; PARTS],
    ) {
        let payload_bytes = parts.iter().map(|part| part.len()).sum();
        let buffer = output.buffer();
        buffer.extend_from_slice(&self.head(kind, payload_bytes));
        for part in parts {
            buffer.extend_from_slice(part);
        }
        buffer.push(frame::END);
    }

    #[inline(always)]
    fn write_content(&self, output: &mut Output, envelope: &Envelope<'_>, payload: Payload<'_>) {
        let body_bytes = payload.body().len();
        let class_and_weight = MethodId(BASIC_CLASS, 0).to_bytes();
        let size = (body_bytes as u64).to_be_bytes();
        self.write_frame(
            output,
            frame::HEADER,
            [&class_and_weight, &size, envelope.properties()],
        );
        let mut start = 0;
        while start < body_bytes {
            let end = body_bytes.min(start + self.frame_bytes_max - frame::OVERHEAD_BYTES);
            output
                .buffer()
                .extend_from_slice(&self.head(frame::BODY, end - start));
            output.put_body(payload, start..end);
            output.buffer().push(frame::END);
            start = end;
        }
    }

    #[inline(always)]
    fn head(&self, kind: u8, payload_bytes: usize) -> [u8; frame::HEAD_BYTES] {
        Head {
            kind,
            channel: self.channel,
            payload_bytes,
        }
        .to_bytes()
    }
}

impl Encoder for ChannelEncoder {
    fn channel_number(&self) -> u16 {
        self.channel
    }

    fn deliver(&self, output: &mut Output, consumer_tag: &str, delivery: &Delivery<'_>) {
        let parts = [
            &MethodId::DELIVER.to_bytes()[..],
            &[consumer_tag.len() as u8],
            consumer_tag.as_bytes(),
            &delivery.tag.to_be_bytes(),
            &[delivery.redelivered.into()],
            delivery.envelope.address(),
        ];
        self.write_frame(output, frame::METHOD, parts);
        self.write_content(output, &delivery.envelope, delivery.payload);
    }

    fn notify(&self, output: &mut Output, notice: Notice<'_>) {
        match notice {
            Notice::Confirmed {
                through,
                multiple,
                accepted,
            } => {
                let id = if accepted {
                    MethodId::ACK
                } else {
                    MethodId::NACK
                };
                let parts = [
                    &id.to_bytes()[..],
                    &through.to_be_bytes(),
                    &[multiple.into()],
                ];
                self.write_frame(output, frame::METHOD, parts);
            }
            Notice::Returned(envelope, payload) => {
                let parts = [&MethodId::RETURN.to_bytes(), NO_ROUTE, envelope.address()];
                self.write_frame(output, frame::METHOD, parts);
                self.write_content(output, &envelope, payload);
            }
            Notice::Fetched {
                delivery,
                remaining,
            } => {
                let parts = [
                    &MethodId::GET_OK.to_bytes()[..],
                    &delivery.tag.to_be_bytes(),
                    &[delivery.redelivered.into()],
                    delivery.envelope.address(),
                    &method::count(remaining).to_be_bytes(),
                ];
                self.write_frame(output, frame::METHOD, parts);
                self.write_content(output, &delivery.envelope, delivery.payload);
            }
            Notice::Cancelled(tag) if self.notifies_cancel => {
                let cancel = basic::Cancel {
                    consumer_tag: method::short(tag),
                    nowait: true,
                };
                method::write(
                    output,
                    self.channel,
                    method::of!(Basic, basic, Cancel, cancel),
                );
            }
            Notice::Cancelled(_) => {}
        }
    }
}
