//! The end that a link consumes from.

pub mod buffer;
mod mirror;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Buf;
use tokio::time::{Instant, sleep};
use warren_client::{Connection, encode, field_table, method, short};

use crate::declare::{Found, ask, bind_queue, ensure_queue, find_queue};
use crate::dial::Dialer;
use crate::error::Result;
use crate::host::{Bell, Watch};
use crate::plan::Supply;
use crate::pump::or_never;
use crate::relay::{AckMode, BATCH_BYTES, CHANNEL, Relay};
use crate::settings::Address;
use mirror::{Mirror, Sides};

/// A broker gives up on a silent client within this many of its heartbeats.
const LINGER_HEARTBEATS: u32 = 3;
const LINGER_MIN: Duration = Duration::from_secs(5);
const LINGER_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Consumer {
    Active,
    Cancelling,
    Idle,
}

/// What a link follows on this broker.
enum Guide {
    None,
    Demand(Watch),
    Bindings(Box<Mirror>),
}

/// A consumer that this link has lost, and that the source may not have missed yet.
#[derive(Clone, Copy)]
pub struct Ghost {
    other_consumers: u32,
    gone_by: Instant,
}

pub struct Source {
    pub connection: Connection,
    pub address: Address,
    /// The queue, just before the link consumed from it.
    pub found: Found,
    guide: Guide,
    /// Whether the guide may have changed since it was last looked at.
    pub has_news: bool,
    is_wanted: bool,
    consumer: Consumer,
    /// The frames that start and end the consumer.
    consume: Vec<u8>,
    cancel: Vec<u8>,
}

impl Source {
    /// Connects, and sees to the queue and to what fills it.
    pub async fn open(dialer: &Dialer, turn: usize, ghost: Option<Ghost>) -> Result<Self> {
        let plan = &dialer.plan.source;
        let (mut connection, address) = dialer.dial(&plan.addresses, turn).await?;
        let (mut found, guide) = supply(&mut connection, dialer, address).await?;
        let is_wanted = !matches!(guide, Guide::Demand(_));
        // Until the source has missed the ghost, it would deliver what lies behind the ghost's share.
        while let Some(ghost) = ghost.filter(|it| Instant::now() < it.gone_by)
            && found.consumers > ghost.other_consumers
        {
            sleep(LINGER_POLL).await;
            found = (find_queue(&mut connection, &found.name).await?).unwrap_or(found);
        }

        let (prefetch_count, consumer_tag) = (plan.prefetch, short(&plan.consumer_tag)?);
        ask(
            &mut connection,
            method!(
                Basic,
                basic::Qos {
                    prefetch_count,
                    global: false
                }
            ),
        )
        .await?;
        let consume = method!(
            Basic,
            basic::Consume {
                queue: short(&found.name)?,
                consumer_tag: consumer_tag.clone(),
                no_ack: dialer.plan.rules.ack_mode == AckMode::NoAck,
                arguments: field_table(&plan.consumer_arguments)?,
                ..Default::default()
            }
        );
        let mut consumer = Consumer::Idle;
        if is_wanted {
            ask(&mut connection, consume.clone()).await?;
            consumer = Consumer::Active;
        }
        Ok(Self {
            connection,
            address: address.clone(),
            found,
            guide,
            has_news: true,
            is_wanted,
            consumer,
            consume: encode(CHANNEL, consume)?,
            cancel: encode(
                CHANNEL,
                method!(
                    Basic,
                    basic::Cancel {
                        consumer_tag,
                        nowait: false
                    }
                ),
            )?,
        })
    }

    /// Gives the relay what has arrived.
    pub fn read(&mut self, relay: &mut Relay) -> Result<()> {
        let Connection {
            input,
            frame_bytes_max,
            ..
        } = &mut self.connection;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let used_bytes =
            relay.take_deliveries(input, *frame_bytes_max, now.as_secs() as i64, |heard| {
                if let (method!(Basic, basic::CancelOk { .. }), Consumer::Cancelling) =
                    (heard, self.consumer)
                {
                    self.consumer = Consumer::Idle;
                }
            });
        input.advance(used_bytes?);
        Ok(())
    }

    /// Acts on what has changed on this broker.
    pub fn follow_guide(&mut self) {
        if self.connection.is_backed_up() {
            return;
        }
        let output = &mut self.connection.output;
        match &mut self.guide {
            Guide::Demand(watch) if std::mem::take(&mut self.has_news) => {
                self.is_wanted = watch.look(|broker, id| broker.has_demand(id));
            }
            Guide::Bindings(mirror) => mirror.write_changes(output, &mut self.has_news),
            Guide::Demand(_) | Guide::None => {}
        }
        let (request, consumer) = match (self.consumer, self.is_wanted) {
            (Consumer::Idle, true) => (&self.consume, Consumer::Active),
            (Consumer::Active, false) => (&self.cancel, Consumer::Cancelling),
            _ => return,
        };
        output.extend_from_slice(request);
        self.consumer = consumer;
    }

    /// Ends when the guide may have changed.
    pub fn news(&self) -> impl Future<Output = ()> + use<> {
        let bell: Option<Arc<Bell>> = match &self.guide {
            Guide::None => None,
            Guide::Demand(watch) => Some(Arc::clone(&watch.bell)),
            Guide::Bindings(mirror) => Some(Arc::clone(&mirror.watch.bell)),
        };
        or_never(bell.map(|bell| async move { bell.0.notified().await }))
    }

    /// Whether the broker takes its acks. One that does not must not make them pile up.
    pub fn is_listening(&self) -> bool {
        self.connection.output.len() < 4 * BATCH_BYTES
    }

    /// Asks for no more messages.
    pub fn stop(&mut self) {
        (self.guide, self.is_wanted) = (Guide::None, false);
    }

    pub fn has_stopped(&self) -> bool {
        self.consumer == Consumer::Idle
    }

    /// Drops the connection.
    pub fn into_ghost(self) -> Ghost {
        let linger = LINGER_MIN.max(LINGER_HEARTBEATS * self.address.heartbeat());
        Ghost {
            other_consumers: self.found.consumers,
            gone_by: Instant::now() + linger,
        }
    }
}

async fn supply(
    connection: &mut Connection,
    dialer: &Dialer,
    address: &Address,
) -> Result<(Found, Guide)> {
    let plan = &dialer.plan;
    let found = match plan.source.supply {
        Supply::Queue | Supply::OnDemand(_) => ensure_queue(connection, &plan.source.queue).await?,
        Supply::Binding { .. } | Supply::Mirror(..) => buffer::declare(connection, plan).await?,
    };
    let guide = match &plan.source.supply {
        Supply::Queue => Guide::None,
        Supply::OnDemand(key) => Guide::Demand(Watch::begin(&dialer.host, |broker, bell| {
            broker.watch_demand(*key, bell)
        })),
        Supply::Binding { exchange, key } => {
            bind_queue(connection, &found.name, exchange, key).await?;
            Guide::None
        }
        Supply::Mirror(key, exchange, upstream) => {
            let sides = Sides {
                key: *key,
                exchange,
                upstream,
                upstream_vhost: &address.uri.vhost,
            };
            Guide::Bindings(Mirror::open(connection, dialer, sides).await?.into())
        }
    };
    Ok((found, guide))
}
