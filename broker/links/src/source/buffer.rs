//! A link's own queue on the source broker, where an exchange's messages wait while the link is down.
//!
//! No failure, restart or change of a link deletes it. Only the link's removal does.

use warren_client::{Connection, method, short};

use super::mirror::SUFFIXES;
use crate::declare::{
    Found, ask, declare_queue, delete_exchange, ensure_queue, find_queue, in_time,
};
use crate::dial::Dialer;
use crate::error::Result;
use crate::plan::{Plan, QueueSpec, Supply};
use crate::relay::CHANNEL;

const ACCESS_REFUSED: u16 = 403;
const PRECONDITION_FAILED: u16 = 406;

/// What becomes of the messages in a buffer that is no longer needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    Delete,
    Keep,
}

/// Whether a buffer is there to be removed with the link.
pub fn is_removable(plan: &Plan) -> bool {
    match &plan.source.supply {
        Supply::Queue | Supply::OnDemand(_) => false,
        Supply::Binding { .. } => true,
        Supply::Mirror(.., upstream) => !upstream.keeps_buffer,
    }
}

pub async fn declare(connection: &mut Connection, plan: &Plan) -> Result<Found> {
    let (link, buffer) = (&plan.name, &plan.source.queue);
    let error = match declare_queue(connection, buffer).await {
        Ok(found) => return Ok(found),
        Err(error) => error,
    };
    let cause = error.to_string();
    if error.is_channel_close(PRECONDITION_FAILED) {
        in_time(connection.reopen(CHANNEL)).await?;
        let found = ensure_queue(connection, buffer).await?;
        tracing::warn!("{link} keeps its buffer as it was declared, to lose nothing: {cause:?}");
        return Ok(found);
    }
    // RabbitMQ's shovel has a queue that the broker names, and its user may be allowed no other.
    if error.is_channel_close(ACCESS_REFUSED)
        && matches!(plan.source.supply, Supply::Binding { .. })
    {
        in_time(connection.reopen(CHANNEL)).await?;
        let fleeting = QueueSpec {
            name: String::new(),
            durable: false,
            ..buffer.clone()
        };
        let found = declare_queue(connection, &fleeting).await?;
        tracing::warn!("{link} will miss what is published while it is down: {cause:?}");
        return Ok(found);
    }
    Err(error)
}

/// Stops the flow into a link's buffer, and deletes it.
pub async fn remove(dialer: &Dialer, leftovers: Leftovers) -> Result<()> {
    let (link, source) = (&dialer.plan.name, &dialer.plan.source);
    let (mut connection, _) = dialer.dial(&source.addresses, 0).await?;
    let (name, queue) = (&source.queue.name, short(&source.queue.name)?);
    let found = find_queue(&mut connection, name).await?;
    if found.as_ref().is_some_and(|it| it.consumers > 0) {
        // Another upstream may name the same broker in other words.
        tracing::warn!("{link} leaves its buffer {name:?}, which has another consumer");
    } else if found.is_some() {
        if let Supply::Binding { exchange, key } = &source.supply {
            let unbind = method!(
                Queue,
                queue::Unbind {
                    queue: queue.clone(),
                    exchange: short(exchange)?,
                    routing_key: short(key)?,
                    ..Default::default()
                }
            );
            ask(&mut connection, unbind).await?;
        } else {
            for suffix in SUFFIXES {
                delete_exchange(&mut connection, &format!("{name} {suffix}")).await?;
            }
        }
        match find_queue(&mut connection, name).await? {
            Some(Found {
                ready: ready @ 1.., ..
            }) if leftovers == Leftovers::Keep => {
                tracing::warn!("{link} has a new buffer, and leaves {ready} messages in {name:?}");
            }
            _ => {
                let delete = method!(
                    Queue,
                    queue::Delete {
                        queue,
                        ..Default::default()
                    }
                );
                ask(&mut connection, delete).await?;
            }
        }
    }
    in_time(connection.close()).await
}
