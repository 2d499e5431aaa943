//! amqprs, whose codec shares nothing with Warren's, behind blocking calls.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::mem;
use std::sync::LazyLock;

use amqprs::callbacks::{ChannelCallback, ConnectionCallback};
use amqprs::channel::{self as api, ConsumerMessage};
use amqprs::connection::{self, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::{Ack, Cancel, Close, CloseChannel, FieldTable, FieldValue, Nack, Return};
use async_trait::async_trait;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Json, Outcome, PATIENCE, Properties, json, persistent, wait_until};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().enable_all().build().unwrap());

thread_local! {
    /// amqprs spawns a task when a handle is dropped, so its threads stay inside the runtime.
    static ENTERED: () = mem::forget(RUNTIME.enter());
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    ENTERED.with(|()| ());
    RUNTIME
        .block_on(timeout(PATIENCE, work))
        .expect("the broker did not answer")
}

/// Something that the broker sent unasked.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// The reply code and text, and the body.
    Returned(String, String),
    Cancelled(String),
}

/// What a connection's or a channel's callbacks have heard.
#[derive(Default)]
struct Heard {
    close_reply: Option<String>,

    /// Publishes that await their confirm.
    unconfirmed: BTreeSet<u64>,
    nacked: Vec<u64>,
}

struct Callbacks {
    heard: watch::Sender<Heard>,
    events: Option<UnboundedSender<Event>>,
}

#[derive(Clone)]
pub struct Connection {
    inner: connection::Connection,
    heard: watch::Sender<Heard>,
}

impl Connection {
    pub fn open(port: u16, user: &str, password: &str, vhost: &str) -> Outcome<Self> {
        let mut arguments = OpenConnectionArguments::new("127.0.0.1", port, user, password);
        let inner = block_on(connection::Connection::open(arguments.virtual_host(vhost)));
        let inner = inner.map_err(|cause| cause.to_string())?;
        let heard = watch::Sender::default();
        let callbacks = Callbacks {
            heard: heard.clone(),
            events: None,
        };
        block_on(inner.register_callback(callbacks)).unwrap();
        Ok(Self { inner, heard })
    }

    pub fn channel(&self) -> Channel {
        let inner = block_on(self.inner.open_channel(None)).unwrap();
        let (sender, events) = unbounded_channel();
        let heard = watch::Sender::default();
        let callbacks = Callbacks {
            heard: heard.clone(),
            events: Some(sender),
        };
        block_on(inner.register_callback(callbacks)).unwrap();
        Channel {
            inner,
            connection: self.clone(),
            heard,
            events: events.into(),
            published: Cell::new(None),
        }
    }
}

pub struct Channel {
    pub inner: api::Channel,
    pub connection: Connection,
    heard: watch::Sender<Heard>,
    events: RefCell<UnboundedReceiver<Event>>,
    /// The last publish's number, in confirm mode.
    published: Cell<Option<u64>>,
}

impl Channel {
    /// Runs one call of `inner`. If the broker closes the channel or connection, that is the error.
    pub fn call<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Outcome<T> {
        let close_reply = async |heard: &watch::Sender<Heard>| {
            let mut heard = heard.subscribe();
            let closed = heard.wait_for(|heard| heard.close_reply.is_some()).await;
            closed.unwrap().close_reply.clone().unwrap()
        };
        block_on(async {
            tokio::select! {
                biased;
                reply = close_reply(&self.heard) => Err(reply),
                reply = close_reply(&self.connection.heard) => Err(reply),
                Ok(value) = call => Ok(value),
            }
        })
    }

    /// A round trip, after which the broker has seen all that was sent before.
    pub fn sync(&self) -> Outcome {
        let mut arguments = api::ExchangeDeclareArguments::new("amq.direct", "direct");
        self.call(
            self.inner
                .exchange_declare(arguments.passive(true).finish()),
        )
    }

    pub fn close(self) {
        block_on(self.inner.close()).unwrap();
    }

    /// Declares a durable queue.
    pub fn queue(&self, name: &str, arguments: Json) -> Outcome {
        self.declare_queue(name, "durable", arguments).map(drop)
    }

    /// Returns the name and the counts of messages and consumers. `flags` are words.
    pub fn declare_queue(
        &self,
        name: &str,
        flags: &str,
        arguments: Json,
    ) -> Outcome<(String, u32, u32)> {
        let arguments = api::QueueDeclareArguments::new(name)
            .passive(flags.contains("passive"))
            .durable(flags.contains("durable"))
            .exclusive(flags.contains("exclusive"))
            .auto_delete(flags.contains("auto-delete"))
            .arguments(to_table(&arguments))
            .finish();
        Ok(self.call(self.inner.queue_declare(arguments))?.unwrap())
    }

    pub fn depth(&self, queue: &str) -> Outcome<u32> {
        Ok(self.declare_queue(queue, "passive", Json::Null)?.1)
    }

    #[track_caller]
    pub fn wait_for_depth(&self, queue: &str, depth: u32) {
        wait_until(&format!("{queue} holds {depth}"), || {
            self.depth(queue).unwrap() == depth
        });
    }

    pub fn purge(&self, queue: &str) -> Outcome<u32> {
        let arguments = api::QueuePurgeArguments::new(queue);
        Ok(self.call(self.inner.queue_purge(arguments))?.unwrap())
    }

    pub fn delete_queue(&self, queue: &str, flags: &str) -> Outcome<u32> {
        let mut arguments = api::QueueDeleteArguments::new(queue);
        arguments.if_empty = flags.contains("if-empty");
        arguments.if_unused = flags.contains("if-unused");
        Ok(self.call(self.inner.queue_delete(arguments))?.unwrap())
    }

    /// Declares a durable exchange.
    pub fn exchange(&self, name: &str, kind: &str) -> Outcome {
        self.declare_exchange(name, kind, "durable", Json::Null)
    }

    pub fn declare_exchange(
        &self,
        name: &str,
        kind: &str,
        flags: &str,
        arguments: Json,
    ) -> Outcome {
        let arguments = api::ExchangeDeclareArguments::new(name, kind)
            .passive(flags.contains("passive"))
            .durable(flags.contains("durable"))
            .auto_delete(flags.contains("auto-delete"))
            .internal(flags.contains("internal"))
            .arguments(to_table(&arguments))
            .finish();
        self.call(self.inner.exchange_declare(arguments))
    }

    pub fn delete_exchange(&self, name: &str, flags: &str) -> Outcome {
        let mut arguments = api::ExchangeDeleteArguments::new(name);
        arguments.if_unused = flags.contains("if-unused");
        self.call(self.inner.exchange_delete(arguments))
    }

    pub fn bind(&self, queue: &str, exchange: &str, key: &str, arguments: Json) -> Outcome {
        let mut binding = api::QueueBindArguments::new(queue, exchange, key);
        binding.arguments = to_table(&arguments);
        self.call(self.inner.queue_bind(binding))
    }

    /// Declares a durable queue and binds it.
    pub fn bound_queue(&self, queue: &str, exchange: &str, key: &str) -> Outcome {
        self.queue(queue, Json::Null)?;
        self.bind(queue, exchange, key, Json::Null)
    }

    pub fn unbind(&self, queue: &str, exchange: &str, key: &str) -> Outcome {
        self.call(
            self.inner
                .queue_unbind(api::QueueUnbindArguments::new(queue, exchange, key)),
        )
    }

    pub fn bind_exchange(&self, destination: &str, source: &str, key: &str) -> Outcome {
        let binding = api::ExchangeBindArguments::new(destination, source, key);
        self.call(self.inner.exchange_bind(binding))
    }

    pub fn confirm_select(&self) -> Outcome {
        self.call(
            self.inner
                .confirm_select(api::ConfirmSelectArguments::default()),
        )?;
        self.published.set(self.published.get().or(Some(0)));
        Ok(())
    }

    /// Waits for every publish so far to be answered, and returns the numbers that were nacked.
    pub fn confirms(&self) -> Outcome<Vec<u64>> {
        let mut heard = self.heard.subscribe();
        self.call(async {
            let answered = heard.wait_for(|heard| heard.unconfirmed.is_empty()).await;
            Ok(answered.unwrap().nacked.clone())
        })
    }

    /// Publishes persistent messages straight to a queue, and waits until all are confirmed.
    pub fn fill(&self, queue: &str, bodies: impl IntoIterator<Item: AsRef<str>>) -> Outcome {
        self.confirm_select()?;
        for body in bodies {
            self.publish("", queue, body.as_ref())?;
        }
        assert_eq!(self.confirms()?, [0; 0], "publishes were nacked");
        Ok(())
    }

    /// Publishes a persistent message.
    pub fn publish(&self, exchange: &str, key: &str, body: &str) -> Outcome {
        self.publish_with(exchange, key, persistent(), body)
    }

    pub fn publish_with(
        &self,
        exchange: &str,
        key: &str,
        properties: Properties,
        body: &str,
    ) -> Outcome {
        self.send(
            api::BasicPublishArguments::new(exchange, key),
            properties,
            body,
        )
    }

    pub fn publish_mandatory(&self, exchange: &str, key: &str, body: &str) -> Outcome {
        let mut arguments = api::BasicPublishArguments::new(exchange, key);
        self.send(arguments.mandatory(true).finish(), persistent(), body)
    }

    fn send(
        &self,
        arguments: api::BasicPublishArguments,
        properties: Properties,
        body: &str,
    ) -> Outcome {
        if let Some(number) = self.published.get().map(|last| last + 1) {
            self.published.set(Some(number));
            self.heard
                .send_modify(|heard| _ = heard.unconfirmed.insert(number));
        }
        self.call(self.inner.basic_publish(properties, body.into(), arguments))
    }

    pub fn next_event(&self) -> Event {
        block_on(self.events.borrow_mut().recv()).unwrap()
    }

    /// Takes a message that must be there, and leaves it unacknowledged.
    pub fn get(&self, queue: &str) -> Outcome<Delivery> {
        Ok(self.try_get(queue, false)?.expect("the queue is empty"))
    }

    /// Takes every message, and returns the bodies.
    pub fn drain(&self, queue: &str) -> Outcome<Vec<String>> {
        let mut bodies = Vec::new();
        while let Some(delivery) = self.try_get(queue, true)? {
            bodies.push(delivery.body);
        }
        Ok(bodies)
    }

    fn try_get(&self, queue: &str, no_ack: bool) -> Outcome<Option<Delivery>> {
        let arguments = api::BasicGetArguments::new(queue).no_ack(no_ack).finish();
        let message = self.call(self.inner.basic_get(arguments))?;
        Ok(message.map(|(method, properties, body)| Delivery {
            tag: method.delivery_tag(),
            redelivered: method.redelivered(),
            route: (method.exchange().clone(), method.routing_key().clone()),
            properties,
            body: String::from_utf8(body).unwrap(),
        }))
    }

    pub fn prefetch(&self, count: u16, global: bool) -> Outcome {
        self.call(
            self.inner
                .basic_qos(api::BasicQosArguments::new(0, count, global)),
        )
    }

    /// Starts a consumer that acknowledges by hand.
    pub fn consume(&self, queue: &str) -> Outcome<Consumer> {
        self.consume_with(queue, "", Json::Null)
    }

    pub fn consume_with(&self, queue: &str, flags: &str, arguments: Json) -> Outcome<Consumer> {
        let mut consume = api::BasicConsumeArguments::new(queue, "");
        consume.no_ack = flags.contains("no-ack");
        consume.exclusive = flags.contains("exclusive");
        consume.arguments = to_table(&arguments);
        let (tag, messages) = self.call(self.inner.basic_consume_rx(consume))?;
        let messages = messages.into();
        Ok(Consumer { tag, messages })
    }

    /// Consumes and acknowledges all that a long queue holds.
    pub fn consume_all(&self, queue: &str) -> Outcome<Vec<Delivery>> {
        let depth = self.depth(queue)?;
        let consumer = self.consume(queue)?;
        let deliveries = (0..depth).map(|_| consumer.next()).collect();
        self.cancel(&consumer)?;
        self.call(self.inner.basic_ack(api::BasicAckArguments::new(0, true)))?;
        assert_eq!(self.depth(queue)?, 0);
        Ok(deliveries)
    }

    pub fn cancel(&self, consumer: &Consumer) -> Outcome {
        let arguments = api::BasicCancelArguments::new(&consumer.tag);
        self.call(self.inner.basic_cancel(arguments)).map(drop)
    }

    pub fn ack(&self, tag: u64) -> Outcome {
        self.call(
            self.inner
                .basic_ack(api::BasicAckArguments::new(tag, false)),
        )
    }

    pub fn reject(&self, tag: u64, requeue: bool) -> Outcome {
        self.call(
            self.inner
                .basic_reject(api::BasicRejectArguments::new(tag, requeue)),
        )
    }

    pub fn nack_up_to(&self, tag: u64, requeue: bool) -> Outcome {
        self.call(
            self.inner
                .basic_nack(api::BasicNackArguments::new(tag, true, requeue)),
        )
    }

    pub fn tx_select(&self) -> Outcome {
        self.call(self.inner.tx_select())
    }

    pub fn commit(&self) -> Outcome {
        self.call(self.inner.tx_commit())
    }

    pub fn rollback(&self) -> Outcome {
        self.call(self.inner.tx_rollback())
    }
}

pub struct Consumer {
    pub tag: String,
    messages: RefCell<UnboundedReceiver<ConsumerMessage>>,
}

impl Consumer {
    pub fn next(&self) -> Delivery {
        let message = block_on(self.messages.borrow_mut().recv()).expect("the consumer ended");
        let method = message.deliver.unwrap();
        Delivery {
            tag: method.delivery_tag(),
            redelivered: method.redelivered(),
            route: (method.exchange().clone(), method.routing_key().clone()),
            properties: message.basic_properties.unwrap(),
            body: String::from_utf8(message.content.unwrap()).unwrap(),
        }
    }

    pub fn next_bodies(&self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.next().body).collect()
    }
}

#[derive(Debug)]
pub struct Delivery {
    pub tag: u64,
    pub redelivered: bool,
    /// The exchange and the routing key.
    pub route: (String, String),
    pub properties: Properties,
    pub body: String,
}

impl Delivery {
    pub fn headers(&self) -> Json {
        let table = self.properties.headers().cloned().unwrap_or_default();
        to_json(&FieldValue::F(table))
    }
}

pub fn to_table(json: &Json) -> FieldTable {
    let mut table = FieldTable::new();
    for (name, value) in json.as_object().into_iter().flatten() {
        table.insert(name[..].try_into().unwrap(), to_field(value));
    }
    table
}

fn to_field(json: &Json) -> FieldValue {
    match json {
        Json::Null => FieldValue::V,
        Json::Bool(flag) => FieldValue::t(*flag),
        Json::Number(number) => FieldValue::l(number.as_i64().unwrap()),
        Json::String(text) => text[..].into(),
        Json::Array(list) => FieldValue::A(
            Vec::from_iter(list.iter().map(to_field))
                .try_into()
                .unwrap(),
        ),
        Json::Object(_) => FieldValue::F(to_table(json)),
    }
}

fn to_json(field: &FieldValue) -> Json {
    match field {
        FieldValue::V => Json::Null,
        FieldValue::t(flag) => json!(flag),
        FieldValue::l(number) => json!(number),
        FieldValue::S(text) => json!(text.as_ref()),
        FieldValue::T(_) => json!("a timestamp"),
        FieldValue::A(list) => Vec::from(list.clone()).iter().map(to_json).collect(),
        FieldValue::F(table) => {
            let fields = table.as_ref().iter();
            fields
                .map(|(name, value)| (name.as_ref().clone(), to_json(value)))
                .collect()
        }
        other => json!(format!("{other:?}")),
    }
}

impl Callbacks {
    fn closed(&self, code: u16, text: &str) -> Result<(), Error> {
        self.heard
            .send_modify(|heard| heard.close_reply = Some(format!("{code} {text}")));
        Ok(())
    }

    fn answered(&self, number: u64, multiple: bool, is_nack: bool) {
        self.heard.send_modify(|heard| {
            let first = if multiple { 0 } else { number };
            let answered: Vec<_> = heard
                .unconfirmed
                .extract_if(first..=number, |_| true)
                .collect();
            if answered.is_empty() {
                heard.close_reply = Some(format!("publish {number} was answered twice"));
            }
            heard
                .nacked
                .extend(answered.into_iter().filter(|_| is_nack));
        });
    }

    fn report(&self, event: Event) {
        let _ = self.events.as_ref().unwrap().send(event);
    }
}

#[async_trait]
impl ConnectionCallback for Callbacks {
    async fn close(&mut self, _: &connection::Connection, close: Close) -> Result<(), Error> {
        self.closed(close.reply_code(), close.reply_text())
    }

    async fn blocked(&mut self, _: &connection::Connection, _: String) {}

    async fn unblocked(&mut self, _: &connection::Connection) {}

    async fn secret_updated(&mut self, _: &connection::Connection) {}
}

#[async_trait]
impl ChannelCallback for Callbacks {
    async fn close(&mut self, _: &api::Channel, close: CloseChannel) -> Result<(), Error> {
        self.closed(close.reply_code(), close.reply_text())
    }

    async fn cancel(&mut self, _: &api::Channel, cancel: Cancel) -> Result<(), Error> {
        self.report(Event::Cancelled(cancel.consumer_tag().clone()));
        Ok(())
    }

    async fn flow(&mut self, _: &api::Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }

    async fn publish_ack(&mut self, _: &api::Channel, ack: Ack) {
        self.answered(ack.delivery_tag(), ack.mutiple(), false);
    }

    async fn publish_nack(&mut self, _: &api::Channel, nack: Nack) {
        self.answered(nack.delivery_tag(), nack.multiple(), true);
    }

    async fn publish_return(
        &mut self,
        _: &api::Channel,
        reply: Return,
        _: Properties,
        body: Vec<u8>,
    ) {
        let reply = format!("{} {}", reply.reply_code(), reply.reply_text());
        self.report(Event::Returned(reply, String::from_utf8(body).unwrap()));
    }
}
