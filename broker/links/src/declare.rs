//! The calls by which a link finds, makes and removes queues and exchanges.

use std::time::Duration;

use amq_protocol::protocol::AMQPClass;
use tokio::time::timeout;
use warren_client::{Connection, field_table, method, short, unexpected};
use warren_core::ExchangeDefinition;

use crate::error::{Error, Result};
use crate::plan::QueueSpec;
use crate::relay::CHANNEL;

/// Heartbeats find a broker that is gone. This is for one that is there and does not answer.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A queue as its broker has just described it.
pub struct Found {
    pub name: String,
    pub ready: u32,
    pub consumers: u32,
}

impl TryFrom<AMQPClass> for Found {
    type Error = Error;

    fn try_from(reply: AMQPClass) -> Result<Self> {
        match reply {
            method!(
                Queue,
                queue::DeclareOk {
                    queue,
                    message_count,
                    consumer_count
                }
            ) => Ok(Self {
                name: queue.to_string(),
                ready: message_count,
                consumers: consumer_count,
            }),
            other => Err(unexpected(&other).into()),
        }
    }
}

pub async fn in_time<T>(call: impl Future<Output = warren_client::Result<T>>) -> Result<T> {
    let outcome = timeout(CALL_TIMEOUT, call).await;
    Ok(outcome.map_err(|_| Error::Silent(CALL_TIMEOUT))??)
}

pub async fn ask(connection: &mut Connection, request: AMQPClass) -> Result<AMQPClass> {
    in_time(connection.call(CHANNEL, request)).await
}

pub async fn find_queue(connection: &mut Connection, name: &str) -> Result<Option<Found>> {
    let request = method!(
        Queue,
        queue::Declare {
            queue: short(name)?,
            passive: true,
            ..Default::default()
        }
    );
    let reply = in_time(connection.find(CHANNEL, request)).await?;
    reply.map(Found::try_from).transpose()
}

/// A queue with no name is the connection's own, and goes with it.
pub async fn declare_queue(connection: &mut Connection, queue: &QueueSpec) -> Result<Found> {
    let request = method!(
        Queue,
        queue::Declare {
            queue: short(&queue.name)?,
            durable: queue.durable,
            exclusive: queue.name.is_empty(),
            auto_delete: queue.auto_delete,
            arguments: field_table(&queue.arguments)?,
            ..Default::default()
        }
    );
    ask(connection, request).await?.try_into()
}

/// A queue that exists is taken as it is, which needs no permission to configure it.
pub async fn ensure_queue(connection: &mut Connection, queue: &QueueSpec) -> Result<Found> {
    match find_queue(connection, &queue.name).await? {
        Some(found) => Ok(found),
        None if queue.is_predeclared => Err(Error::Missing("queue", queue.name.clone())),
        None => declare_queue(connection, queue).await,
    }
}

pub async fn bind_queue(
    connection: &mut Connection,
    queue: &str,
    exchange: &str,
    key: &str,
) -> Result<()> {
    let request = method!(
        Queue,
        queue::Bind {
            queue: short(queue)?,
            exchange: short(exchange)?,
            routing_key: short(key)?,
            ..Default::default()
        }
    );
    ask(connection, request).await.map(drop)
}

pub async fn has_exchange(connection: &mut Connection, name: &str) -> Result<bool> {
    let request = method!(
        Exchange,
        exchange::Declare {
            exchange: short(name)?,
            passive: true,
            ..Default::default()
        }
    );
    // The default exchange is always there, and may not be asked about.
    Ok(name.is_empty() || in_time(connection.find(CHANNEL, request)).await?.is_some())
}

pub async fn declare_exchange(
    connection: &mut Connection,
    exchange: &ExchangeDefinition,
) -> Result<()> {
    let request = method!(
        Exchange,
        exchange::Declare {
            exchange: short(&exchange.name)?,
            kind: exchange.kind.name().into(),
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            arguments: field_table(&exchange.arguments)?,
            ..Default::default()
        }
    );
    ask(connection, request).await.map(drop)
}

pub async fn delete_exchange(connection: &mut Connection, name: &str) -> Result<()> {
    let request = method!(
        Exchange,
        exchange::Delete {
            exchange: short(name)?,
            ..Default::default()
        }
    );
    ask(connection, request).await.map(drop)
}
