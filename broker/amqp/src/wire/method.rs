//! The methods that are not on the path of every message, through `amq-protocol`.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::{AMQPClass, parse_class};
use amq_protocol::types::generation::gen_field_table;
use amq_protocol::types::{FieldTable, MAX_SHORT_STRING_LENGTH, ShortString};
use warren_core::Output;
use warren_routing::Table;

use super::frame::Frame;
use crate::exception::{Code, Exception};

/// Wraps a method in its class: `of!(Tx, tx, CommitOk)`, with its value last if it has fields.
macro_rules! of {
    ($class:ident, $module:ident, $method:ident) => {
        $crate::wire::method::of!(
            $class,
            $module,
            $method,
            amq_protocol::protocol::$module::$method {}
        )
    };
    ($class:ident, $module:ident, $method:ident, $value:expr) => {
        amq_protocol::protocol::AMQPClass::$class(
            amq_protocol::protocol::$module::AMQPMethod::$method($value),
        )
    };
}
pub(crate) use of;

/// The library bounds how deep it follows tables, so no frame can exhaust the stack.
pub(crate) fn parse(frame: Frame<'_>) -> Result<AMQPClass, Exception> {
    match parse_class(frame.payload) {
        Ok(([], method)) => Ok(method),
        _ => Err(undecodable(frame)),
    }
}

pub(crate) fn undecodable(frame: Frame<'_>) -> Exception {
    let id = frame.method_id();
    Code::FrameError.because(format!("cannot decode method {} of class {}", id.1, id.0))
}

pub(crate) fn write(output: &mut Output, channel: u16, method: AMQPClass) {
    match gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new())) {
        Ok(frame) => output.buffer().extend_from_slice(&frame.write),
        // Replies echo what clients send, so this must cost no more than that client's reply.
        Err(cause) => tracing::error!("cannot encode a method for channel {channel}: {cause}"),
    }
}

pub(crate) fn table(fields: &FieldTable, depth_max: usize) -> Result<Table, Exception> {
    let invalid = |cause: String| Code::FrameError.because(format!("invalid arguments: {cause}"));
    let encoded = gen_field_table(fields)(WriteContext::from(Vec::new()));
    let encoded = encoded.map_err(|cause| invalid(cause.to_string()))?.write;
    Table::decode(&encoded[size_of::<u32>()..], depth_max)
        .map_err(|cause| invalid(cause.to_string()))
}

/// Cuts text that is too long for a short string, and escapes NUL, which the library refuses.
pub(crate) fn short(text: &str) -> ShortString {
    const ELLIPSIS: &str = "...";
    let text = text.replace('\0', "\\0");
    if text.len() <= MAX_SHORT_STRING_LENGTH {
        return text.into();
    }
    let kept = &text[..text.floor_char_boundary(MAX_SHORT_STRING_LENGTH - ELLIPSIS.len())];
    format!("{kept}{ELLIPSIS}").into()
}

/// A queue can hold more messages than the protocol can count.
pub(crate) fn count(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
