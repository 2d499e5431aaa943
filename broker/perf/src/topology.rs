//! Declares the exchange, the queues and the bindings, by PerfTest's rules.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::FieldTable;
use warren_client::{Connection, REPLY_SUCCESS, field_table, method, short, unexpected};
use warren_routing::{Table, Value};

use crate::error::{Error, Result};
use crate::message::{BINDING_HEADER, binding_key};
use crate::plan::Plan;

/// Every link has this one.
pub const CHANNEL: u16 = 1;
/// Requests that may be waiting to be sent, before waiting for the broker to catch up.
const PIPELINE_BYTES_MAX: usize = 64 << 10;

pub struct Topology<'a> {
    plan: &'a Plan,
    /// Every queue of the run, and whether it was declared here as opposed to found.
    queues: Vec<(String, bool)>,
}

impl<'a> Topology<'a> {
    /// Declares the exchange, and the queues that belong to no one consumer.
    pub async fn declare(plan: &'a Plan, link: &mut Connection) -> Result<Self> {
        let declare = |passive| {
            Ok::<_, Error>(method!(
                Exchange,
                exchange::Declare {
                    exchange: short(&plan.exchange)?,
                    kind: short(&plan.flags.kind)?,
                    passive,
                    arguments: table(&plan.flags.exchange_args)?,
                    ..Default::default()
                }
            ))
        };
        let built_in = plan.exchange.is_empty() || plan.exchange.starts_with("amq.");
        if !(built_in || plan.flags.predeclared && exists(link, declare(true)?).await?) {
            link.call(CHANNEL, declare(false)?).await?;
        }
        let mut topology = Self {
            plan,
            queues: Vec::new(),
        };
        if !plan.flags.exclusive {
            for name in &plan.queues {
                topology.add_queue(link, name).await?;
            }
            catch_up(link).await?;
        }
        Ok(topology)
    }

    /// The queues of the `index`th consumer. Those that are its own are declared on its link.
    pub async fn queues_of(&mut self, link: &mut Connection, index: usize) -> Result<Vec<String>> {
        if self.plan.queues.is_empty() {
            let name = self.add_queue(link, "").await?;
            return catch_up(link).await.map(|()| vec![name]);
        }
        let names = self.plan.queues_of(index);
        if self.plan.flags.exclusive {
            for name in &names {
                self.add_queue(link, name).await?;
            }
            catch_up(link).await?;
        }
        Ok(names.into_iter().map(String::from).collect())
    }

    /// Deals the bindings of `--bindings` to the queues.
    pub async fn bind_many(&self, link: &mut Connection) -> Result<()> {
        let flags = &self.plan.flags;
        let count = flags
            .bindings
            .filter(|_| !flags.skip_binding_queues)
            .map_or(0, u32::from);
        for (number, (queue, _)) in (0..count).zip(self.queues.iter().cycle()) {
            let (key, arguments) = if flags.kind == "headers" {
                let arguments = [
                    ("x-match", "all".into()),
                    (BINDING_HEADER, Value::I64(number.into())),
                ];
                (String::new(), table(&arguments)?)
            } else {
                (
                    binding_key(number, count, flags.kind == "topic"),
                    FieldTable::default(),
                )
            };
            pipeline(link, self.bind(queue, &key, arguments)?).await?;
        }
        catch_up(link).await
    }

    /// The queues to delete at the end. Polling subscribes to none, so the broker will not delete
    /// those that are auto-delete.
    pub fn leftovers(self) -> Vec<String> {
        let flags = &self.plan.flags;
        let polled = flags.polling && flags.auto_delete && !flags.exclusive;
        self.queues
            .into_iter()
            .filter_map(|(name, declared)| {
                (flags.delete_queues || polled && declared).then_some(name)
            })
            .collect()
    }

    async fn add_queue(&mut self, link: &mut Connection, name: &str) -> Result<String> {
        let (plan, flags) = (self.plan, &self.plan.flags);
        // RabbitMQ from 4.3 refuses a queue that is neither durable nor exclusive.
        let refuses_transient = link.server.rabbitmq_version() >= Some((4, 3));
        let durable = plan.persistent || refuses_transient && !flags.exclusive;
        let declare = |passive, nowait| {
            Ok::<_, Error>(method!(
                Queue,
                queue::Declare {
                    queue: short(name)?,
                    passive,
                    durable,
                    exclusive: flags.exclusive,
                    auto_delete: flags.auto_delete,
                    nowait,
                    arguments: table(&flags.queue_args)?,
                }
            ))
        };
        let found = flags.predeclared && exists(link, declare(true, false)?).await?;
        let name = if name.is_empty() {
            match link.call(CHANNEL, declare(false, false)?).await? {
                method!(Queue, queue::DeclareOk { queue, .. }) => queue.to_string(),
                other => return Err(unexpected(&other).into()),
            }
        } else {
            if !found {
                pipeline(link, declare(false, true)?).await?;
            }
            name.to_owned()
        };
        if !plan.exchange.is_empty() && !flags.skip_binding_queues && flags.bindings.is_none() {
            let bind = self.bind(&name, plan.key_of(&name), FieldTable::default())?;
            pipeline(link, bind).await?;
        }
        if flags.predeclared {
            // Or a refusal of these would pass for the answer about the next queue.
            catch_up(link).await?;
        }
        self.queues.push((name.clone(), !found));
        Ok(name)
    }

    fn bind(&self, queue: &str, key: &str, arguments: FieldTable) -> Result<AMQPClass> {
        Ok(method!(
            Queue,
            queue::Bind {
                queue: short(queue)?,
                exchange: short(&self.plan.exchange)?,
                routing_key: short(key)?,
                nowait: true,
                arguments,
            }
        ))
    }
}

pub async fn delete(link: &mut Connection, queues: &[String]) -> Result<()> {
    for queue in queues {
        pipeline(link, deletion(queue, true)?).await?;
    }
    catch_up(link).await
}

pub fn deletion(queue: &str, nowait: bool) -> Result<AMQPClass> {
    Ok(method!(
        Queue,
        queue::Delete {
            queue: short(queue)?,
            nowait,
            ..Default::default()
        }
    ))
}

pub fn close_channel() -> AMQPClass {
    method!(
        Channel,
        channel::Close {
            reply_code: REPLY_SUCCESS,
            ..Default::default()
        }
    )
}

/// Sends a request that asks for no answer. A refusal shows in a later call.
async fn pipeline(link: &mut Connection, request: AMQPClass) -> Result<()> {
    link.send(CHANNEL, request)?;
    if link.output.len() >= PIPELINE_BYTES_MAX {
        catch_up(link).await?;
    }
    Ok(())
}

/// Waits until the broker has done all that was pipelined, by a request that changes nothing.
async fn catch_up(link: &mut Connection) -> Result<()> {
    if !link.output.is_empty() {
        let no_limit = method!(
            Basic,
            basic::Qos {
                prefetch_count: 0,
                global: false
            }
        );
        link.call(CHANNEL, no_limit).await?;
    }
    Ok(())
}

async fn exists(link: &mut Connection, declare: AMQPClass) -> Result<bool> {
    Ok(link.find(CHANNEL, declare).await?.is_some())
}

/// Of two pairs with one name, the later counts.
pub fn table(pairs: &[(impl AsRef<[u8]>, Value)]) -> Result<FieldTable> {
    let mut table = Table::new();
    for (name, value) in pairs {
        table.insert(name, value.clone());
    }
    Ok(field_table(&table)?)
}
