//! What the core asks of a front end: to put deliveries and notices into its protocol.

use crate::message::{Envelope, Payload};
use crate::output::Output;

/// Writes one channel's traffic in a protocol's wire format.
pub trait Encoder: Send {
    /// Writes a message for a consumer.
    fn deliver(&self, output: &mut Output, consumer_tag: &str, delivery: &Delivery<'_>);

    /// Writes anything else that the broker has to say on the channel.
    fn notify(&self, output: &mut Output, notice: Notice<'_>);

    /// The number by which the client knows the channel, in a protocol that has several.
    fn channel_number(&self) -> u16 {
        1
    }
}

/// A message on its way to a client.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    /// The number by which the client settles it. Each channel counts from 1.
    pub tag: u64,
    /// Whether it may have been delivered before.
    pub redelivered: bool,
    /// Its address and properties.
    pub envelope: Envelope<'a>,
    /// Its body.
    pub payload: Payload<'a>,
}

/// Something to tell the client, other than a delivery to a consumer.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// The fate of every publish up to a number is known.
    Confirmed {
        /// The last publish covered. Each channel counts from 1.
        through: u64,
        /// Whether earlier publishes are covered too.
        multiple: bool,
        /// Whether they were stored, as opposed to refused.
        accepted: bool,
    },
    /// A mandatory message had no route.
    Returned(Envelope<'a>, Payload<'a>),
    /// The answer to [`Broker::get`](crate::Broker::get).
    Fetched {
        /// The message.
        delivery: &'a Delivery<'a>,
        /// How many are ready behind it.
        remaining: u64,
    },
    /// The consumer with this tag has ended because its queue was deleted.
    Cancelled(&'a str),
}
