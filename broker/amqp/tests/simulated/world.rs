//! A broker, its disk and its clients, with the turns that the real shell would give them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel, connection, queue};
use amq_protocol::types::{AMQPValue, FieldTable};
use bytes::{Buf, BufMut};
use warren_access::{PasswordHash, Permissions, Tags};
use warren_amqp::{Connection, Peer, Status};
use warren_config::Config;
use warren_core::{Broker, Clock, Command, Limits, Outgoing};
use warren_storage::disk::{Crash, SimDisk};
use warren_storage::{Options, Store, Watermark};

pub const FRAME_BYTES: usize = 8192;
pub const MEMORY_BYTES_MAX: u64 = 128 << 20;
pub const DISK_FREE_BYTES_MIN: u64 = 4 << 20;

/// A method in its class, as `amq-protocol` wants it.
macro_rules! method {
    ($class:ident, $module:ident::$name:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        use amq_protocol::protocol::{AMQPClass, $module};
        #[allow(clippy::needless_update)]
        AMQPClass::$class($module::AMQPMethod::$name($module::$name { $($field: $value,)* ..Default::default() }))
    }};
}
pub(crate) use method;

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A method from the broker, with its content if it has any.
#[derive(Clone, Debug, PartialEq)]
pub struct Received {
    pub method: AMQPClass,
    pub properties: BasicProperties,
    pub body: Vec<u8>,
}

struct Link {
    connection: Connection,
    woken: Arc<Flag>,
    outgoing: Outgoing,
    unsent: VecDeque<Vec<u8>>,
    inbox: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Client(usize);

pub struct World {
    pub disk: Arc<SimDisk>,
    pub broker: Broker,
    clock: Clock,
    links: Vec<Link>,
}

pub fn encode(frames: impl IntoIterator<Item = AMQPFrame>) -> Vec<u8> {
    let append = |bytes, frame| gen_frame(&frame)(WriteContext::from(bytes)).unwrap().write;
    frames.into_iter().fold(Vec::new(), append)
}

/// The frames of a `basic.publish` on channel 1.
pub fn publish(method: AMQPClass, properties: BasicProperties, body: &[u8]) -> Vec<u8> {
    let header = AMQPContentHeader {
        class_id: 60,
        body_size: body.len() as u64,
        properties,
    };
    let parts = body
        .chunks(FRAME_BYTES - 8)
        .map(|part| AMQPFrame::Body(1, part.to_vec()));
    encode(
        [AMQPFrame::Method(1, method), AMQPFrame::Header(1, header)]
            .into_iter()
            .chain(parts),
    )
}

pub fn persistent(queue: &str, body: &[u8]) -> Vec<u8> {
    let method = method!(
        Basic,
        basic::Publish {
            routing_key: queue.into()
        }
    );
    publish(
        method,
        BasicProperties::default().with_delivery_mode(2),
        body,
    )
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub fn declare(name: &str, arguments: &[(&str, AMQPValue)]) -> AMQPClass {
    let mut table = FieldTable::default();
    for (name, value) in arguments {
        table.insert((*name).into(), value.clone());
    }
    method!(
        Queue,
        queue::Declare {
            queue: name.into(),
            durable: true,
            arguments: table
        }
    )
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self::with_segments(seed, 256 << 10)
    }

    /// Publishers have a segment's worth of credit, up to 4 MiB.
    pub fn with_segments(seed: u64, segment_bytes: u32) -> Self {
        let mut world = Self::on(
            SimDisk::new(seed, 256 << 20),
            Clock::default(),
            segment_bytes,
        );
        let (vhost, user) = ("/".to_owned(), "guest".to_owned());
        let (password, tags) = (PasswordHash::new("guest"), Tags::default());
        for command in [
            Command::PutVhost {
                name: vhost.clone(),
            },
            Command::PutUser {
                name: user.clone(),
                password,
                tags,
            },
            Command::PutPermissions {
                vhost,
                user,
                permissions: Permissions::all(),
            },
        ] {
            world.broker.apply(&command).unwrap();
        }
        world.broker.sync().unwrap();
        world
    }

    fn on(disk: Arc<SimDisk>, clock: Clock, segment_bytes: u32) -> Self {
        let options = Options {
            segment_bytes: Some(segment_bytes),
            disk_free_limit: Watermark::Absolute(DISK_FREE_BYTES_MIN),
            memory_high_watermark: Watermark::Absolute(MEMORY_BYTES_MAX),
            memory_gauge: || 0,
            ..Options::default()
        };
        let limits = Limits {
            message_bytes_max: 1 << 20,
            transaction_bytes_max: 64 << 20,
            table_depth_max: 32,
            connections_max: None,
            channels_max: None,
            channel_consumers_max: None,
            loopback_users: Vec::new(),
        };
        let broker = Broker::new(
            Store::open_on(disk.clone(), options).unwrap(),
            limits,
            clock,
        )
        .unwrap();
        Self {
            disk,
            broker,
            clock,
            links: Vec::new(),
        }
    }

    /// Cuts the power and starts again.
    pub fn crash(self) -> Self {
        self.disk.halt_after(0);
        let segment_bytes = self.broker.store().statistics().segment_bytes as u32;
        drop(self.broker);
        self.disk.reboot(Crash::PowerCut);
        Self::on(self.disk, self.clock, segment_bytes)
    }

    /// A client that has logged in and opened channel 1.
    pub fn connect(&mut self) -> Client {
        let client = self.start_connecting();
        self.settle();
        let opened = self.methods(client).pop();
        assert_eq!(opened, Some(method!(Channel, channel::OpenOk {})));
        client
    }

    /// A client that has sent all that it takes for that.
    pub fn start_connecting(&mut self) -> Client {
        self.start_connecting_as("test")
    }

    pub fn start_connecting_as(&mut self, product: &str) -> Client {
        let (woken, config) = (Arc::new(Flag::default()), Arc::new(Config::default()));
        let peer = Peer {
            local_address: ([127, 0, 0, 1], 5672).into(),
            is_tls: false,
            address: ([127, 0, 0, 1], 1).into(),
            is_loopback: true,
            certificate_user: None,
        };
        let waker = Waker::from(Arc::clone(&woken));
        self.links.push(Link {
            connection: Connection::new(
                &mut self.broker,
                config,
                peer,
                waker,
                self.clock.monotonic,
            ),
            woken,
            outgoing: Outgoing::default(),
            unsent: VecDeque::new(),
            inbox: Vec::new(),
        });

        let (mut capabilities, mut properties) = (FieldTable::default(), FieldTable::default());
        capabilities.insert("connection.blocked".into(), AMQPValue::Boolean(true));
        properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
        properties.insert("product".into(), text(product));
        let handshake = [
            method!(
                Connection,
                connection::StartOk {
                    client_properties: properties,
                    mechanism: "PLAIN".into(),
                    response: "\0guest\0guest".into(),
                }
            ),
            method!(
                Connection,
                connection::TuneOk {
                    frame_max: FRAME_BYTES as u32
                }
            ),
            method!(
                Connection,
                connection::Open {
                    virtual_host: "/".into()
                }
            ),
        ];
        let client = Client(self.links.len() - 1);
        self.send_bytes(client, b"AMQP\0\0\x09\x01".to_vec());
        self.send_bytes(
            client,
            encode(handshake.map(|method| AMQPFrame::Method(0, method))),
        );
        self.send(client, method!(Channel, channel::Open {}));
        client
    }

    /// Queues bytes that the broker will get in one read, if it has the credit.
    pub fn send_bytes(&mut self, client: Client, bytes: Vec<u8>) {
        self.links[client.0].unsent.push_back(bytes);
    }

    pub fn send(&mut self, client: Client, method: AMQPClass) {
        self.send_bytes(client, encode([AMQPFrame::Method(1, method)]));
    }

    /// Sends a method, lets everything settle, and returns the last method that came back.
    pub fn call(&mut self, client: Client, method: AMQPClass) -> AMQPClass {
        self.send(client, method);
        self.settle();
        self.receive(client).pop().expect("a reply").method
    }

    /// Whether the broker has left some of the client's bytes unread.
    pub fn has_unsent(&self, client: Client) -> bool {
        !self.links[client.0].unsent.is_empty()
    }

    pub fn receive(&mut self, client: Client) -> Vec<Received> {
        let received = self.receive_on_channels(client).into_iter();
        received.map(|(_, received)| received).collect()
    }

    pub fn receive_on_channels(&mut self, client: Client) -> Vec<(u16, Received)> {
        let inbox = std::mem::take(&mut self.links[client.0].inbox);
        let (mut rest, mut received) = (&inbox[..], Vec::<(u16, Received)>::new());
        while !rest.is_empty() {
            let (after, frame) = parse_frame(rest).expect("a valid frame");
            assert!(
                rest.len() - after.len() <= FRAME_BYTES,
                "a frame over the negotiated size"
            );
            rest = after;
            match frame {
                AMQPFrame::Method(channel, method) => {
                    received.push((
                        channel,
                        Received {
                            method,
                            properties: BasicProperties::default(),
                            body: Vec::new(),
                        },
                    ));
                }
                AMQPFrame::Header(_, header) => {
                    received.last_mut().unwrap().1.properties = header.properties
                }
                AMQPFrame::Body(_, part) => received.last_mut().unwrap().1.body.extend(part),
                other => panic!("unexpected {other:?}"),
            }
        }
        received
    }

    pub fn methods(&mut self, client: Client) -> Vec<AMQPClass> {
        self.receive(client)
            .into_iter()
            .map(|received| received.method)
            .collect()
    }

    /// The bodies of the deliveries that have arrived.
    pub fn bodies(&mut self, client: Client) -> Vec<Vec<u8>> {
        let is_delivery = |received: &Received| {
            matches!(
                received.method,
                AMQPClass::Basic(basic::AMQPMethod::Deliver(_))
            )
        };
        self.receive(client)
            .into_iter()
            .filter(is_delivery)
            .map(|received| received.body)
            .collect()
    }

    /// How many messages are ready in a queue, asked on a new connection.
    pub fn depth(&mut self, name: &str) -> u32 {
        let client = self.connect();
        match self.call(
            client,
            method!(
                Queue,
                queue::Declare {
                    queue: name.into(),
                    passive: true
                }
            ),
        ) {
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(ok)) => ok.message_count,
            other => panic!("no queue {name}: {other:?}"),
        }
    }

    /// Gives a turn to each connection that has input or was woken, then to the pump. The disk does
    /// nothing. Returns whether anyone had work.
    pub fn round(&mut self) -> bool {
        let mut had_work = false;
        let is_served = |link: &&mut Link| link.connection.status() != Status::TimedOut;
        for link in self.links.iter_mut().filter(is_served) {
            let wants_input = link.connection.wants_input(self.broker.has_credit());
            let mut input = link.unsent.pop_front_if(|_| wants_input);
            let bytes_max = link.connection.input_bytes_max(self.broker.has_credit());
            if let Some(input) = input.as_mut().filter(|input| input.len() > bytes_max) {
                link.unsent.push_front(input.split_off(bytes_max));
            }
            let is_woken = link.woken.0.swap(false, Relaxed);
            let is_due = link
                .connection
                .deadline()
                .is_some_and(|time| time <= self.clock.monotonic);
            if input.is_some() || is_woken || is_due {
                let input = input.unwrap_or_default();
                if link
                    .connection
                    .turn(&mut self.broker, self.clock, &input, &mut link.outgoing)
                {
                    link.woken.0.store(true, Relaxed);
                }
                link.inbox.put(&mut link.outgoing);
                assert!(!link.outgoing.has_remaining());
                had_work = true;
            }
        }
        let is_due = self
            .broker
            .pump(self.clock)
            .is_some_and(|time| time <= self.clock.monotonic);
        had_work
            || is_due
            || (self.links.iter_mut().filter(is_served)).any(|link| link.woken.0.load(Relaxed))
    }

    /// Runs until only the disk could change anything.
    pub fn run_without_disk(&mut self) {
        while self.round() {}
    }

    /// Runs until only time or a client could change anything.
    pub fn settle(&mut self) {
        self.run_without_disk();
        while self.disk.step() || self.round() || self.disk.step() {
            self.run_without_disk();
        }
    }

    /// Moves the clock without running anything.
    pub fn skip(&mut self, time: Duration) {
        self.clock.monotonic += time;
        self.clock.wall_ms += time.as_millis() as u64;
    }

    pub fn wait(&mut self, time: Duration) {
        self.skip(time);
        self.settle();
    }
}

pub fn is_close(method: &AMQPClass, code: u16) -> bool {
    match method {
        AMQPClass::Connection(connection::AMQPMethod::Close(close)) => close.reply_code == code,
        AMQPClass::Channel(channel::AMQPMethod::Close(close)) => close.reply_code == code,
        _ => false,
    }
}
