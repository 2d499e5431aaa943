//! Declares the exchange, the queues and the bindings, by PerfTest's rules.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::FieldTable;
use warren_client::{Connection, field_table, method, short, unexpected};
use warren_routing::{Table, Value};

use crate::error::{Error, Result};
use crate::message::{BINDING_HEADER, binding_key};
use crate::plan::Plan;

/// Every link has this one.
const CHANNEL: u16 = 1;
/// Bindings sent before waiting for the broker to catch up.
const BINDINGS_PER_CALL: u32 = 1000;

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
        }
        Ok(topology)
    }

    /// The queues of the `index`th consumer. Those that are its own are declared on its link.
    pub async fn queues_of(&mut self, link: &mut Connection, index: usize) -> Result<Vec<String>> {
        if self.plan.queues.is_empty() {
            return Ok(vec![self.add_queue(link, "").await?]);
        }
        let names = self.plan.queues_of(index);
        if self.plan.flags.exclusive {
            for name in &names {
                self.add_queue(link, name).await?;
            }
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
            if (count - 1 - number).is_multiple_of(BINDINGS_PER_CALL) {
                link.call(CHANNEL, self.bind(queue, &key, arguments, false)?)
                    .await?;
            } else {
                link.send(CHANNEL, self.bind(queue, &key, arguments, true)?)?;
            }
        }
        Ok(())
    }

    /// The auto-delete queues that the broker will not delete, since polling subscribes to none.
    pub fn leftovers(self) -> Vec<String> {
        let flags = &self.plan.flags;
        let left = flags.polling && flags.auto_delete && !flags.exclusive;
        self.queues
            .into_iter()
            .filter_map(|(name, declared)| (left && declared).then_some(name))
            .collect()
    }

    async fn add_queue(&mut self, link: &mut Connection, name: &str) -> Result<String> {
        let (plan, flags) = (self.plan, &self.plan.flags);
        // RabbitMQ from 4.3 refuses a queue that is neither durable nor exclusive.
        let refuses_transient = link.server.rabbitmq_version() >= Some((4, 3));
        let durable = plan.persistent || refuses_transient && !flags.exclusive;
        let declare = |passive| {
            Ok::<_, Error>(method!(
                Queue,
                queue::Declare {
                    queue: short(name)?,
                    passive,
                    durable,
                    exclusive: flags.exclusive,
                    auto_delete: flags.auto_delete,
                    nowait: false,
                    arguments: table(&flags.queue_args)?,
                }
            ))
        };
        let found = flags.predeclared && exists(link, declare(true)?).await?;
        let name = if found {
            name.to_owned()
        } else {
            match link.call(CHANNEL, declare(false)?).await? {
                method!(Queue, queue::DeclareOk { queue, .. }) => queue.to_string(),
                other => return Err(unexpected(&other).into()),
            }
        };
        if !plan.exchange.is_empty() && !flags.skip_binding_queues && flags.bindings.is_none() {
            link.call(
                CHANNEL,
                self.bind(&name, plan.key_of(&name), FieldTable::default(), false)?,
            )
            .await?;
        }
        self.queues.push((name.clone(), !found));
        Ok(name)
    }

    fn bind(
        &self,
        queue: &str,
        key: &str,
        arguments: FieldTable,
        nowait: bool,
    ) -> Result<AMQPClass> {
        Ok(method!(
            Queue,
            queue::Bind {
                queue: short(queue)?,
                exchange: short(&self.plan.exchange)?,
                routing_key: short(key)?,
                nowait,
                arguments,
            }
        ))
    }
}

pub async fn delete(link: &mut Connection, queue: &str) -> Result<()> {
    let delete = method!(
        Queue,
        queue::Delete {
            queue: short(queue)?,
            ..Default::default()
        }
    );
    Ok(link.call(CHANNEL, delete).await.map(drop)?)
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
