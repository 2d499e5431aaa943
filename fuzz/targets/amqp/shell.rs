//! Stands in for the sockets and the event loop.

use crate::frames::FRAME_END;
use bytes::BufMut;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use warren_access::{PasswordHash, Permissions, Tags};
use warren_amqp::{Connection, Peer, Status};
use warren_config::Config;
use warren_core::{Broker, Clock, Command, Limits, Outgoing};
use warren_storage::disk::{Crash, SimDisk};
use warren_storage::{Options, Store, Watermark};

pub const CLIENTS: usize = 2;
const ROUNDS_MAX: u32 = 10_000;

struct Link {
    connection: Connection,
    outgoing: Outgoing,
    unsent: Vec<u8>,
}

pub struct Shell {
    disk: Arc<SimDisk>,
    broker: Broker,
    clock: Clock,
    links: [Option<Link>; CLIENTS],
}

fn start(disk: &Arc<SimDisk>, clock: Clock) -> Broker {
    let options = Options {
        segment_bytes: Some(64 << 10),
        cache_bytes: 64 << 10,
        index_page_entries_max: 4,
        memory_high_watermark: Watermark::Absolute(1 << 30),
        memory_gauge: || 0,
        ..Options::default()
    };
    let limits = Limits {
        message_bytes_max: 1 << 20,
        transaction_bytes_max: 1 << 20,
        table_depth_max: 8,
        connections_max: None,
        channels_max: None,
        channel_consumers_max: None,
        loopback_users: Vec::new(),
    };
    Broker::new(
        Store::open_on(disk.clone(), options).unwrap(),
        limits,
        clock,
    )
    .unwrap()
}

impl Shell {
    pub fn new() -> Self {
        let (disk, clock) = (SimDisk::new(0, 1 << 30), Clock::default());
        let mut shell = Self {
            broker: start(&disk, clock),
            disk,
            clock,
            links: Default::default(),
        };
        let commands = [
            Command::PutVhost { name: "/".into() },
            Command::PutUser {
                name: "guest".into(),
                password: PasswordHash::new("guest"),
                tags: Tags::default(),
            },
            Command::PutPermissions {
                vhost: "/".into(),
                user: "guest".into(),
                permissions: Permissions::all(),
            },
        ];
        for command in &commands {
            shell.broker.apply(command).unwrap();
        }
        (0..CLIENTS).for_each(|client| shell.reconnect(client));
        shell
    }

    pub fn reconnect(&mut self, client: usize) {
        self.disconnect(client);
        let peer = Peer {
            address: ([127, 0, 0, 1], 1).into(),
            local_address: ([127, 0, 0, 1], 2).into(),
            is_tls: false,
            is_loopback: true,
            certificate_user: None,
        };
        let (config, waker) = (Arc::new(Config::default()), Waker::noop().clone());
        self.links[client] = Some(Link {
            connection: Connection::new(
                &mut self.broker,
                config,
                peer,
                waker,
                self.clock.monotonic,
            ),
            outgoing: Outgoing::default(),
            unsent: Vec::new(),
        });
    }

    fn disconnect(&mut self, client: usize) {
        if let Some(link) = self.links[client].take() {
            link.connection.disconnect(&mut self.broker, self.clock);
        }
    }

    pub fn send(&mut self, client: usize, bytes: &[u8]) {
        if let Some(link) = &mut self.links[client] {
            link.unsent.extend(bytes);
        }
        self.run_turns();
    }

    pub fn pass(&mut self, time: Duration) {
        self.clock.monotonic += time;
        self.clock.wall_ms += time.as_millis() as u64;
    }

    pub fn run_disk(&mut self) {
        for _ in 0..ROUNDS_MAX {
            self.run_turns();
            if !self.disk.step() {
                return;
            }
        }
        panic!("the disk stays busy");
    }

    fn run_turns(&mut self) {
        for _ in 0..ROUNDS_MAX {
            let is_due = self
                .broker
                .pump(self.clock)
                .is_some_and(|time| time <= self.clock.monotonic);
            let busy = (0..CLIENTS).filter(|client| self.turn(*client)).count();
            if busy == 0 && !is_due {
                return;
            }
        }
        panic!("the broker spins");
    }

    /// Returns whether anything happened.
    fn turn(&mut self, client: usize) -> bool {
        let Some(link) = &mut self.links[client] else {
            return false;
        };
        let mut input = Vec::new();
        if link.connection.wants_input(self.broker.has_credit()) {
            input = std::mem::take(&mut link.unsent);
        }
        let again = link
            .connection
            .turn(&mut self.broker, self.clock, &input, &mut link.outgoing);
        let mut output = Vec::new();
        output.put(&mut link.outgoing);
        check_frames(&output);
        if link.connection.status() != Status::Open {
            self.disconnect(client);
        }
        again || !input.is_empty() || !output.is_empty()
    }

    pub fn restart(self) {
        self.disk.halt_after(0);
        drop(self.broker);
        self.disk.reboot(Crash::PowerCut);
        start(&self.disk, self.clock);
    }
}

fn check_frames(mut output: &[u8]) {
    // The answer to a wrong protocol header is the right one.
    while !output.is_empty() && !output.starts_with(b"AMQP") {
        let end = 7 + u32::from_be_bytes(output[3..7].try_into().unwrap()) as usize;
        assert_eq!(output[end], FRAME_END, "the broker sent a malformed frame");
        output = &output[end + 1..];
    }
}
