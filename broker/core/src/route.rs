//! Following a message from exchange to exchange until it reaches queues.

use rustc_hash::FxHashSet;
use warren_routing::HashProperty;

use crate::broker::Broker;
use crate::channel::ChannelId;
use crate::definitions::{Destination, Exchange, ExchangeKey};
use crate::delay::{Delayed, requested_delay_ms};
use crate::message::{Envelope, Properties, Property};
use crate::queue::QueueKey;

/// Where a message goes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    /// Each queue once.
    pub queues: Vec<QueueKey>,
    /// The channels that get it as a direct reply.
    pub replies: Vec<ChannelId>,
    /// The delayed exchanges that keep it for later.
    pub delays: Vec<Delayed>,
    /// Whether, until the definitions change, every message with this address goes the same way.
    pub is_reusable: bool,
}

impl Route {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.replies.is_empty() && self.delays.is_empty()
    }
}

/// The working space of one search.
#[derive(Default)]
pub(crate) struct Router {
    unvisited: Vec<ExchangeKey>,
    reached: FxHashSet<ExchangeKey>,
    matches: Vec<Destination>,
}

impl Broker {
    /// Fills `route` for a message that enters at `entry`. Each exchange is visited at most once,
    /// so cycles end.
    pub(crate) fn route(
        &mut self,
        entry: ExchangeKey,
        envelope: &Envelope<'_>,
        properties: &Properties<'_>,
        route: &mut Route,
    ) {
        let Router {
            unvisited,
            reached,
            matches,
        } = &mut self.router;
        route.queues.clear();
        route.replies.clear();
        route.delays.clear();
        route.is_reusable = envelope.extra_keys().is_empty();
        reached.clear();
        unvisited.push(entry);

        while let Some(key) = unvisited.pop() {
            let exchange = &self.definitions.exchanges[key];
            let vhost = &self.definitions.vhosts[exchange.vhost];
            if exchange.definition.name.is_empty() {
                for name in envelope.keys().filter_map(|key| str::from_utf8(key).ok()) {
                    match vhost.queues.get(name) {
                        Some(&queue) => route.queues.push(queue),
                        None => {
                            // Reply addresses come and go without a change to the definitions.
                            route.is_reusable = false;
                            let channel = self.reply_channels.get(name).copied();
                            route.replies.extend(channel.filter(|&channel| {
                                self.channels[channel].session.vhost_key == exchange.vhost
                            }));
                        }
                    }
                }
                continue;
            }

            if let Some(line) = exchange.delay_line {
                route.is_reusable = false;
                if let Some(delay_ms) = requested_delay_ms(properties.headers()) {
                    route.delays.push(Delayed { line, delay_ms });
                    continue;
                }
            }
            route.is_reusable &= match_bindings(exchange, envelope, properties, matches);
            if matches.is_empty() {
                let alternate = exchange
                    .alternate
                    .as_ref()
                    .and_then(|name| vhost.exchanges.get(name));
                matches.extend(alternate.copied().map(Destination::Exchange));
            }
            for destination in matches.drain(..) {
                match destination {
                    Destination::Queue(queue) => route.queues.push(queue),
                    Destination::Exchange(next) if next != entry && reached.insert(next) => {
                        unvisited.push(next);
                    }
                    Destination::Exchange(_) => {}
                }
            }
        }

        // One exchange gives no repeats for one key.
        if !reached.is_empty() || !envelope.extra_keys().is_empty() {
            route.queues.sort_unstable();
            route.queues.dedup();
            route.replies.sort_unstable();
            route.replies.dedup();
        }
    }
}

/// Returns whether the keys alone decided the matches.
fn match_bindings(
    exchange: &Exchange,
    envelope: &Envelope<'_>,
    properties: &Properties<'_>,
    matches: &mut Vec<Destination>,
) -> bool {
    let (bindings, headers) = (&exchange.bindings, properties.headers());
    if let Some(hashed) = bindings.hashed_property() {
        let property = match hashed {
            HashProperty::CorrelationId => Property::CorrelationId,
            HashProperty::MessageId => Property::MessageId,
            HashProperty::Timestamp => Property::Timestamp,
        };
        bindings.route(
            properties.get(property).unwrap_or_default(),
            headers,
            matches,
        );
        return false;
    }
    if envelope.extra_keys().is_empty() {
        bindings.route(envelope.routing_key(), headers, matches);
    } else {
        bindings.route_by_any(envelope.keys(), headers, matches);
    }
    !bindings.reads_headers()
}
