//! The methods that are not sent for each message, through `amq-protocol`.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::{AMQPClass, parse_class};
use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{FieldTable, ShortString};
use warren_amqp::frame::{self, Frame};
use warren_routing::Table;

use crate::error::{Error, Result};
use crate::wire::malformed;

/// The code of a close that reports no fault.
pub const REPLY_SUCCESS: u16 = 200;

/// A method within its class, as a value or as a pattern: `method!(Tx, tx::Select {})`.
#[macro_export]
macro_rules! method {
    ($class:ident, $module:ident :: $name:ident $fields:tt) => {
        amq_protocol::protocol::AMQPClass::$class(amq_protocol::protocol::$module::AMQPMethod::$name(
            amq_protocol::protocol::$module::$name $fields,
        ))
    };
}

/// Decodes a method. A heartbeat gives `None`, and a close or a cancel gives an error.
pub fn interpret(frame: Frame<'_>) -> Result<Option<AMQPClass>> {
    use amq_protocol::protocol::{basic, channel, connection};

    if frame.head.kind == frame::HEARTBEAT {
        return Ok(None);
    }
    let (frame::METHOD, Ok((_, method))) = (frame.head.kind, parse_class(frame.payload)) else {
        return Err(malformed(frame));
    };
    let (what, code, text) = match &method {
        AMQPClass::Connection(connection::AMQPMethod::Close(close)) => {
            ("connection", close.reply_code, &close.reply_text)
        }
        AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
            ("channel", close.reply_code, &close.reply_text)
        }
        AMQPClass::Basic(basic::AMQPMethod::Cancel(_)) => return Err(Error::Cancelled),
        _ => return Ok(Some(method)),
    };
    let text = printable(text);
    Err(Error::Closed { what, code, text })
}

/// The frame of a method.
pub fn encode(channel: u16, method: AMQPClass) -> Result<Vec<u8>> {
    let encoded = gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new()));
    encoded
        .map(|context| context.write)
        .map_err(|cause| Error::Unsendable(format!("cannot encode a method: {cause}")))
}

/// Text as a field of a method.
pub fn short(text: &str) -> Result<ShortString> {
    ShortString::try_new(text).map_err(|cause| Error::Unsendable(format!("{text:?}: {cause}")))
}

/// A table as a field of a method.
pub fn field_table(table: &Table) -> Result<FieldTable> {
    let mut encoded = Vec::new();
    table.encode(&mut encoded);
    let (_, fields) = parse_field_table(&encoded[..]).map_err(|_| {
        Error::Unsendable("arguments nest too deep, or have a name that is not text".into())
    })?;
    Ok(fields)
}

/// Blames the broker for `method`.
pub fn unexpected(method: &AMQPClass) -> Error {
    let (class, method) = (method.get_amqp_class_id(), method.get_amqp_method_id());
    Error::Protocol(format!("unexpected method {method} of class {class}"))
}

/// A broker's text, made safe for a terminal or a log.
pub fn printable(text: &ShortString) -> String {
    text.as_str().replace(char::is_control, " ")
}
