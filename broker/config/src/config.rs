//! The settings and their defaults.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use warren_access::{PasswordHash, Permissions, Tags};

use crate::http::HttpOptions;
use crate::logging::Logging;

/// Everything that the configuration file decides. The manual lists the keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where AMQP is served, in the clear or over TLS.
    pub listeners: Vec<Listener>,
    /// Present exactly when a listener uses TLS.
    pub tls: Option<TlsOptions>,
    /// How their sockets are set up.
    pub socket_options: SocketOptions,
    /// Whether every connection starts with a PROXY header.
    pub proxy_protocol: bool,
    /// Where the HTTP API and the metrics are served.
    pub http: HttpOptions,
    /// The ways to log in, in the order in which they are offered.
    pub auth_mechanisms: Vec<Mechanism>,
    /// Users who may connect only over loopback.
    pub loopback_users: BTreeSet<String>,
    /// What a new data directory starts with.
    pub default_account: DefaultAccount,
    /// The type of a queue for which neither its client nor its vhost names one.
    pub default_queue_type: &'static str,
    /// The name to give to the cluster at start-up.
    pub cluster_name: Option<String>,
    /// The definitions to import at start-up.
    pub load_definitions: Option<PathBuf>,
    /// The heartbeat timeout proposed to clients. Zero proposes none.
    pub heartbeat_seconds: u16,
    /// The largest frame, with its header and end byte.
    pub frame_bytes_max: u32,
    /// The highest channel number. Never zero.
    pub channel_max: u16,
    /// How many connections may be open at once.
    pub connection_max: Option<usize>,
    /// How many channels may be open at once, over all connections.
    pub node_channels_max: Option<usize>,
    /// How many consumers one channel may have.
    pub channel_consumers_max: Option<usize>,
    /// The largest message body.
    pub message_bytes_max: u64,
    /// How much one transaction may hold before it commits.
    pub transaction_bytes_max: u64,
    /// How deep field tables may nest.
    pub table_depth_max: usize,
    /// The time allowed for a PROXY header, and for the AMQP handshake.
    pub handshake_timeout: Duration,
    /// How long a delivery may stay unsettled, unless its queue or consumer says otherwise.
    pub consumer_timeout: Option<Duration>,
    /// What relative limits are multiples of, in place of the memory available to the process.
    pub memory_bytes: Option<u64>,
    /// The memory use at which publishers are blocked.
    pub memory_high_watermark: Watermark,
    /// The share of that watermark at which bodies leave memory.
    pub memory_paging_ratio: f64,
    /// The free space under which publishers are blocked.
    pub disk_free_limit: Watermark,
    /// How the store reaches the disk.
    pub storage_io: StorageIo,
    /// Where the log goes.
    pub logging: Logging,
    /// The files that were read and the variables that overrode them.
    pub sources: Vec<String>,
    /// What the operator should be told about the file, a line each.
    pub notices: Vec<String>,
}

/// One listening socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    /// The IPv6 wildcard stands for every interface, IPv4 included.
    pub address: SocketAddr,
    /// Whether connections use TLS.
    pub tls: bool,
    /// Whether to do without it on a machine that lacks the address.
    pub optional: bool,
}

/// The `tcp_listen_options.*` settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketOptions {
    /// How many connections may wait to be accepted. The kernel may cap it.
    pub backlog_connections: i32,
    /// Whether small writes leave at once.
    pub no_delay: bool,
    /// Whether the kernel probes idle connections.
    pub keepalive: bool,
    /// The kernel's buffer for sending. Without it, the kernel sizes that by itself.
    pub send_buffer_bytes: Option<usize>,
    /// The same for receiving.
    pub receive_buffer_bytes: Option<usize>,
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self {
            // Deep enough for every client to reconnect at once after a restart.
            backlog_connections: 4096,
            no_delay: true,
            keepalive: false,
            send_buffer_bytes: None,
            receive_buffer_bytes: None,
        }
    }
}

/// The `ssl_*` settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsOptions {
    /// The broker's certificate and any intermediates, in PEM.
    pub certificate_file: PathBuf,
    /// Its private key, in PEM.
    pub key_file: PathBuf,
    /// Certificate authorities, in PEM. Always present with `verify_peer`.
    pub authority_file: Option<PathBuf>,
    /// Whether clients are asked for a certificate.
    pub verify_peer: bool,
    /// Whether a client that is asked must have one.
    pub require_peer_certificate: bool,
    /// The protocol versions accepted.
    pub versions: Vec<TlsVersion>,
    /// The cipher suites allowed, by IANA's numbers and best first. With none, all are.
    pub cipher_suites: Vec<u16>,
    /// Whether that order counts for more than the client's.
    pub prefers_own_ciphers: bool,
    /// The part of a client's certificate that names its user.
    pub login_from: LoginFrom,
    /// The time allowed for the TLS handshake.
    pub handshake_timeout: Duration,
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    /// TLS 1.2
    V1_2,
    /// TLS 1.3
    V1_3,
}

/// The part of a certificate that names the user for EXTERNAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginFrom {
    /// The whole subject, as RFC 4514 writes it.
    DistinguishedName,
    /// The subject's common name.
    CommonName,
    /// The subject alternative name of this kind at this position, counted from 0.
    AlternativeName(AlternativeName, usize),
}

/// A kind of subject alternative name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlternativeName {
    /// A host name.
    Dns,
    /// An email address.
    Email,
    /// A URI.
    Uri,
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// A user and password, separated by zero bytes.
    Plain,
    /// A user and password in a field table.
    AmqPlain,
    /// The user that the client's certificate names.
    External,
}

impl Mechanism {
    /// The name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::External => "EXTERNAL",
        }
    }
}

/// The vhost and user that a new data directory starts with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultAccount {
    /// The vhost's name.
    pub vhost: String,
    /// The user's name.
    pub user: String,
    /// The user's password.
    pub password: PasswordHash,
    /// The user's tags.
    pub tags: Tags,
    /// The user's permissions in the vhost.
    pub permissions: Permissions,
}

/// A limit on memory or disk space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watermark {
    /// A multiple of the memory available to the process.
    Relative(f64),
    /// A number of bytes.
    Absolute(u64),
}

/// How the store reaches the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageIo {
    /// io_uring where the kernel allows it, and otherwise plain.
    Auto,
    /// io_uring, or fail to start.
    IoUring,
    /// Positional reads and writes.
    Plain,
}

impl Default for Config {
    fn default() -> Self {
        // Clients differ in which family they try for `localhost`.
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let listeners = loopback.map(|address: IpAddr| Listener {
            address: SocketAddr::new(address, 5672),
            tls: false,
            optional: address.is_ipv6(),
        });
        Self {
            listeners: listeners.to_vec(),
            tls: None,
            socket_options: SocketOptions::default(),
            proxy_protocol: false,
            http: HttpOptions::default(),
            auth_mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain],
            loopback_users: BTreeSet::from(["guest".to_owned()]),
            default_account: DefaultAccount {
                vhost: "/".to_owned(),
                user: "guest".to_owned(),
                password: PasswordHash::new("guest"),
                tags: Tags::from_iter(["administrator"]),
                permissions: Permissions::all(),
            },
            default_queue_type: "classic",
            cluster_name: None,
            load_definitions: None,
            heartbeat_seconds: 60,
            frame_bytes_max: 128 << 10,
            channel_max: 2047,
            connection_max: None,
            node_channels_max: None,
            channel_consumers_max: None,
            message_bytes_max: 128 << 20,
            transaction_bytes_max: 256 << 20,
            table_depth_max: 32,
            handshake_timeout: Duration::from_secs(10),
            consumer_timeout: None,
            memory_bytes: None,
            memory_high_watermark: Watermark::Relative(0.4),
            memory_paging_ratio: 0.5,
            disk_free_limit: Watermark::Absolute(50_000_000),
            storage_io: StorageIo::Auto,
            logging: Logging::default(),
            sources: Vec::new(),
            notices: Vec::new(),
        }
    }
}
