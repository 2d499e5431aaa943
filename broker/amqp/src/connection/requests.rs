//! The methods on a channel that expect a reply, each turned into a call on the broker.

use amq_protocol::protocol::{AMQPClass, access, basic, channel, confirm, exchange, queue, tx};
use amq_protocol::types::{FieldTable, ShortString};
use warren_core::{
    BindingDefinition, Broker, ConnectionId, DestinationName, ExchangeDefinition, Fetched,
    QueueDefinition, Session, Subscription,
};
use warren_routing::{ExchangeKind, Table};

use super::channel::Channel;
use super::input::Progress;
use super::{Connection, State};
use crate::exception::{Code, Exception};
use crate::wire::MethodId;
use crate::wire::frame::Frame;
use crate::wire::method::{self, of};

enum Reply {
    Method(AMQPClass),
    Nothing,
    /// The broker cannot answer yet.
    Later,
}

impl Reply {
    fn unless(nowait: bool, method: AMQPClass) -> Self {
        if nowait {
            Self::Nothing
        } else {
            Self::Method(method)
        }
    }
}

fn unimplemented_method() -> Exception {
    Code::CommandInvalid.because("unimplemented method")
}

/// RabbitMQ drops line breaks from the names in declarations, bindings and deletions.
fn without_line_breaks(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}

/// The library's `basic.qos` leaves out the size, which comes first.
fn check_prefetch_size(frame: Frame<'_>) -> Result<(), Exception> {
    match frame
        .arguments()
        .first_chunk()
        .copied()
        .map(u32::from_be_bytes)
    {
        Some(size @ 1..) if frame.method_id() == MethodId::QOS => {
            Err(Code::NotImplemented.because(format!("prefetch_size!=0 ({size})")))
        }
        _ => Ok(()),
    }
}

impl Connection {
    pub(super) fn serve_request(
        &mut self,
        broker: &mut Broker,
        frame: Frame<'_>,
    ) -> Result<Progress, Exception> {
        let number = frame.head.channel;
        let (State::Running(session), Some(Some(channel))) =
            (&self.state, self.channels.get_mut(&number))
        else {
            return Err(self.unexpected_method());
        };
        check_prefetch_size(frame)?;
        let mut request = Request {
            broker,
            connection: self.id,
            session,
            channel,
        };
        let reply = match method::parse(frame)? {
            AMQPClass::Channel(method) => request.channel(method)?,
            AMQPClass::Exchange(method) => request.exchange(method)?,
            AMQPClass::Queue(method) => request.queue(method)?,
            AMQPClass::Basic(method) => request.basic(method)?,
            AMQPClass::Tx(method) => request.transaction(method)?,
            AMQPClass::Confirm(confirm::AMQPMethod::Select(select)) => {
                broker.enable_confirms(channel.id)?;
                Reply::unless(select.nowait, of!(Confirm, confirm, SelectOk))
            }
            AMQPClass::Access(access::AMQPMethod::Request(_)) => {
                Reply::Method(of!(Access, access, RequestOk))
            }
            _ => return Err(unimplemented_method()),
        };
        if frame.method_id() == MethodId::CHANNEL_CLOSE {
            self.channels.remove(&number);
        }
        match reply {
            Reply::Method(method) => self.send(broker, number, method),
            Reply::Nothing => {}
            Reply::Later => return Ok(Progress::Paused),
        }
        Ok(Progress::Done)
    }
}

struct Request<'a> {
    broker: &'a mut Broker,
    connection: ConnectionId,
    session: &'a Session,
    channel: &'a mut Channel,
}

impl Request<'_> {
    fn channel(&mut self, method: channel::AMQPMethod) -> Result<Reply, Exception> {
        use channel::AMQPMethod::{Close, Flow, Open};
        match method {
            Close(_) => {
                self.broker.close_channel(self.channel.id);
                Ok(Reply::Method(of!(Channel, channel, CloseOk)))
            }
            Flow(channel::Flow { active: true }) => Ok(Reply::Method(of!(
                Channel,
                channel,
                FlowOk,
                channel::FlowOk { active: true }
            ))),
            Flow(_) => Err(Code::NotImplemented.because("active=false")),
            Open(_) => Err(Code::ChannelError.because("second 'channel.open' seen")),
            _ => Err(unimplemented_method()),
        }
    }

    fn exchange(&mut self, method: exchange::AMQPMethod) -> Result<Reply, Exception> {
        use exchange::AMQPMethod::{Bind, Declare, Delete, Unbind};
        let to_exchange =
            |name: &ShortString| DestinationName::Exchange(without_line_breaks(name.as_str()));
        Ok(match method {
            Declare(declare) => {
                self.declare_exchange(&declare)?;
                Reply::unless(declare.nowait, of!(Exchange, exchange, DeclareOk))
            }
            Delete(delete) => {
                let name = without_line_breaks(delete.exchange.as_str());
                self.broker
                    .delete_exchange(self.session, &name, delete.if_unused)?;
                Reply::unless(delete.nowait, of!(Exchange, exchange, DeleteOk))
            }
            Bind(bind) => {
                let destination = to_exchange(&bind.destination);
                let binding = self.binding(
                    &bind.source,
                    destination,
                    bind.routing_key.as_str(),
                    &bind.arguments,
                )?;
                self.broker.bind(self.session, binding)?;
                Reply::unless(bind.nowait, of!(Exchange, exchange, BindOk))
            }
            Unbind(unbind) => {
                let destination = to_exchange(&unbind.destination);
                let binding = self.binding(
                    &unbind.source,
                    destination,
                    unbind.routing_key.as_str(),
                    &unbind.arguments,
                )?;
                self.broker.unbind(self.session, binding)?;
                Reply::unless(unbind.nowait, of!(Exchange, exchange, UnbindOk))
            }
            _ => return Err(unimplemented_method()),
        })
    }

    fn declare_exchange(&mut self, declare: &exchange::Declare) -> Result<(), Exception> {
        let name = without_line_breaks(declare.exchange.as_str());
        if declare.passive {
            return Ok(self.broker.inspect_exchange(self.session, &name)?);
        }
        let kind = ExchangeKind::from_name(declare.kind.as_str()).ok_or_else(|| {
            Code::PreconditionFailed.because(format!("unknown exchange type '{}'", declare.kind))
        })?;
        let definition = ExchangeDefinition {
            vhost: self.session.vhost().to_owned(),
            name,
            kind,
            durable: declare.durable,
            auto_delete: declare.auto_delete,
            internal: declare.internal,
            arguments: self.table(&declare.arguments)?,
        };
        Ok(self.broker.declare_exchange(self.session, definition)?)
    }

    fn queue(&mut self, method: queue::AMQPMethod) -> Result<Reply, Exception> {
        use queue::AMQPMethod::{Bind, Declare, Delete, Purge, Unbind};
        Ok(match method {
            Declare(declare) => {
                let ok = self.declare_queue(&declare)?;
                Reply::unless(declare.nowait, of!(Queue, queue, DeclareOk, ok))
            }
            Delete(delete) => {
                let name = without_line_breaks(&self.queue_name(&delete.queue)?);
                let count = self.broker.delete_queue(
                    self.session,
                    &name,
                    delete.if_unused,
                    delete.if_empty,
                )?;
                let ok = queue::DeleteOk {
                    message_count: method::count(count),
                };
                Reply::unless(delete.nowait, of!(Queue, queue, DeleteOk, ok))
            }
            Purge(purge) => {
                let Some(count) = self.purge(&purge.queue)? else {
                    return Ok(Reply::Later);
                };
                let ok = queue::PurgeOk {
                    message_count: method::count(count),
                };
                Reply::unless(purge.nowait, of!(Queue, queue, PurgeOk, ok))
            }
            Bind(bind) => {
                let binding = self.queue_binding(
                    &bind.exchange,
                    &bind.queue,
                    &bind.routing_key,
                    &bind.arguments,
                )?;
                self.broker.bind(self.session, binding)?;
                Reply::unless(bind.nowait, of!(Queue, queue, BindOk))
            }
            Unbind(unbind) => {
                let binding = self.queue_binding(
                    &unbind.exchange,
                    &unbind.queue,
                    &unbind.routing_key,
                    &unbind.arguments,
                )?;
                self.broker.unbind(self.session, binding)?;
                Reply::Method(of!(Queue, queue, UnbindOk))
            }
            _ => return Err(unimplemented_method()),
        })
    }

    fn declare_queue(&mut self, declare: &queue::Declare) -> Result<queue::DeclareOk, Exception> {
        let name = without_line_breaks(declare.queue.as_str());
        let status = if declare.passive {
            self.broker.inspect_queue(self.session, &name)?
        } else {
            let definition = QueueDefinition {
                vhost: self.session.vhost().to_owned(),
                name,
                durable: declare.durable,
                exclusive: declare.exclusive,
                auto_delete: declare.auto_delete,
                arguments: self.table(&declare.arguments)?,
            };
            self.broker.declare_queue(self.session, definition)?
        };
        let ok = queue::DeclareOk {
            queue: method::short(&status.name),
            message_count: method::count(status.ready),
            consumer_count: method::count(status.consumers),
        };
        self.channel.last_declared_queue = Some(status.name);
        Ok(ok)
    }

    fn basic(&mut self, method: basic::AMQPMethod) -> Result<Reply, Exception> {
        use basic::AMQPMethod::{Cancel, CancelOk, Consume, Get, Qos, Recover, RecoverAsync};
        let id = self.channel.id;
        Ok(match method {
            Qos(qos) => {
                if qos.global {
                    self.broker.set_shared_prefetch(id, qos.prefetch_count);
                } else {
                    self.broker.set_consumer_prefetch(id, qos.prefetch_count);
                }
                Reply::Method(of!(Basic, basic, QosOk))
            }
            Consume(consume) => {
                let subscription = Subscription {
                    queue: &self.queue_name(&consume.queue)?,
                    tag: consume.consumer_tag.as_str(),
                    auto_ack: consume.no_ack,
                    exclusive: consume.exclusive,
                    arguments: &self.table(&consume.arguments)?,
                };
                let consumer_tag = method::short(&self.broker.consume(id, subscription)?);
                Reply::unless(
                    consume.nowait,
                    of!(Basic, basic, ConsumeOk, basic::ConsumeOk { consumer_tag }),
                )
            }
            Cancel(basic::Cancel {
                consumer_tag,
                nowait,
            }) => {
                self.broker.cancel(id, consumer_tag.as_str());
                let consumer_tag = method::short(consumer_tag.as_str());
                Reply::unless(
                    nowait,
                    of!(Basic, basic, CancelOk, basic::CancelOk { consumer_tag }),
                )
            }
            // Some clients answer the broker's own cancel, although it asks them not to.
            CancelOk(_) => Reply::Nothing,
            Get(get) => match self
                .broker
                .get(id, &self.queue_name(&get.queue)?, get.no_ack)?
            {
                Fetched::Message => Reply::Nothing,
                Fetched::Empty => Reply::Method(of!(Basic, basic, GetEmpty)),
                Fetched::Pending => Reply::Later,
            },
            Recover(recover) => {
                self.recover(recover.requeue)?;
                Reply::Method(of!(Basic, basic, RecoverOk))
            }
            RecoverAsync(recover) => {
                self.recover(recover.requeue)?;
                Reply::Nothing
            }
            _ => return Err(unimplemented_method()),
        })
    }

    fn recover(&mut self, requeue: bool) -> Result<(), Exception> {
        if !requeue {
            return Err(Code::NotImplemented.because("requeue=false"));
        }
        self.broker.recover(self.channel.id);
        Ok(())
    }

    fn transaction(&mut self, method: tx::AMQPMethod) -> Result<Reply, Exception> {
        let id = self.channel.id;
        Ok(Reply::Method(match method {
            tx::AMQPMethod::Select(_) => {
                self.broker.enable_transactions(id)?;
                of!(Tx, tx, SelectOk)
            }
            tx::AMQPMethod::Commit(_) => {
                if !self.broker.commit_transaction(id)? {
                    return Ok(Reply::Later);
                }
                of!(Tx, tx, CommitOk)
            }
            tx::AMQPMethod::Rollback(_) => {
                self.broker.roll_back_transaction(id)?;
                of!(Tx, tx, RollbackOk)
            }
            _ => return Err(unimplemented_method()),
        }))
    }

    /// Gives `None` until the purge is complete, and is then called again for the same request.
    fn purge(&mut self, queue: &ShortString) -> Result<Option<u64>, Exception> {
        let earlier = self.channel.purged.take();
        let count = match earlier {
            Some(count) => count,
            None => (self.broker).purge_queue(self.session, &self.queue_name(queue)?)?,
        };
        if self.broker.is_acknowledging(self.connection) {
            self.channel.purged = Some(count);
            return Ok(None);
        }
        if earlier.is_some() {
            self.broker.hold_output_until_synced(self.connection);
        }
        Ok(Some(count))
    }

    fn queue_name(&self, name: &ShortString) -> Result<String, Exception> {
        let last_declared = || self.channel.last_declared_queue.clone();
        match name.as_str() {
            "" => last_declared()
                .ok_or_else(|| Code::NotFound.because("no previously declared queue")),
            name => Ok(name.to_owned()),
        }
    }

    fn queue_binding(
        &self,
        source: &ShortString,
        queue: &ShortString,
        routing_key: &ShortString,
        arguments: &FieldTable,
    ) -> Result<BindingDefinition, Exception> {
        let name = without_line_breaks(&self.queue_name(queue)?);
        // Where the queue is left out, a key that is left out too stands for the queue's name.
        let routing_key = if queue.is_empty() && routing_key.is_empty() {
            &name
        } else {
            routing_key.as_str()
        };
        self.binding(
            source,
            DestinationName::Queue(name.clone()),
            routing_key,
            arguments,
        )
    }

    fn binding(
        &self,
        source: &ShortString,
        destination: DestinationName,
        routing_key: &str,
        arguments: &FieldTable,
    ) -> Result<BindingDefinition, Exception> {
        Ok(BindingDefinition {
            vhost: self.session.vhost().to_owned(),
            source: without_line_breaks(source.as_str()),
            destination,
            routing_key: routing_key.to_owned(),
            arguments: self.table(arguments)?,
        })
    }

    fn table(&self, fields: &FieldTable) -> Result<Table, Exception> {
        method::table(fields, self.broker.limits().table_depth_max)
    }
}
