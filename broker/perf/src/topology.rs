//! Declares the exchange, the queues and the bindings, by PerfTest's rules.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::FieldTable;
use warren_routing::Value;

use crate::error::{Error, Result};
use crate::link::{Link, method, short, table, unexpected};
use crate::message::{BINDING_HEADER, binding_key};
use crate::plan::Plan;

/// Every link has this one.
const CHANNEL: u16 = 1;
const NOT_FOUND: u16 = 404;
/// Bindings sent before waiting for the broker to catch up.
const BINDINGS_PER_CALL: u32 = 1000;

pub struct Topology<'a> {
    plan: &'a Plan,
    /// Every queue of the run, and whether it was declared here as opposed to found.
    queues: Vec<(String, bool)>,
}

impl<'a> Topology<'a> {
    /// Declares the exchange, and the queues that belong to no one consumer.
    pub async fn declare(plan: &'a Plan, link: &mut Link) -> Result<Self> {
        let declare = |passive| {
            Ok::<_, Error>(method!(
                Exchange,
                exchange::Declare {
                    exchange: short(&plan.exchange)?,
                    kind: short(&plan.flags.kind)?,
                    passive,
                    arguments: table(&plan.flags.exchange_args),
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
    pub async fn queues_of(&mut self, link: &mut Link, index: usize) -> Result<Vec<String>> {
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
    pub async fn bind_many(&self, link: &mut Link) -> Result<()> {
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
                (String::new(), table(&arguments))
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

    async fn add_queue(&mut self, link: &mut Link, name: &str) -> Result<String> {
        let (plan, flags) = (self.plan, &self.plan.flags);
        let durable = plan.persistent || link.refuses_transient_queues && !flags.exclusive;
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
                    arguments: table(&flags.queue_args),
                }
            ))
        };
        let found = flags.predeclared && exists(link, declare(true)?).await?;
        let name = if found {
            name.to_owned()
        } else {
            match link.call(CHANNEL, declare(false)?).await? {
                method!(Queue, queue::DeclareOk { queue, .. }) => queue.to_string(),
                other => return Err(unexpected(&other)),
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

pub async fn delete(link: &mut Link, queue: &str) -> Result<()> {
    let delete = method!(
        Queue,
        queue::Delete {
            queue: short(queue)?,
            ..Default::default()
        }
    );
    link.call(CHANNEL, delete).await.map(drop)
}

/// Makes a passive declare. The answer no closes the channel, which is then opened anew.
async fn exists(link: &mut Link, declare: AMQPClass) -> Result<bool> {
    match link.call(CHANNEL, declare).await {
        Err(Error::Closed {
            code: NOT_FOUND, ..
        }) => {
            link.send(CHANNEL, method!(Channel, channel::CloseOk {}))?;
            link.call(CHANNEL, method!(Channel, channel::Open {}))
                .await?;
            Ok(false)
        }
        outcome => outcome.map(|_| true),
    }
}
