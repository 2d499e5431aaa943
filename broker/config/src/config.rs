//! The settings and their defaults.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use warren_access::{PasswordHash, Permissions, Tags};

use crate::file::{self, ConfigError};
use crate::keys::Draft;
use crate::setting::Setting;

/// Everything that the configuration file decides. The manual lists the keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where AMQP is served, in the clear or over TLS.
    pub listeners: Vec<Listener>,
    /// Present exactly when a listener uses TLS.
    pub tls: Option<TlsOptions>,
    /// Whether every connection starts with a PROXY header.
    pub proxy_protocol: bool,
    /// The ways to log in, in the order in which they are offered.
    pub auth_mechanisms: Vec<Mechanism>,
    /// Users who may connect only over loopback.
    pub loopback_users: BTreeSet<String>,
    /// What a new data directory starts with.
    pub default_account: DefaultAccount,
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
    /// The largest message body.
    pub message_bytes_max: u64,
    /// How much one transaction may hold before it commits.
    pub transaction_bytes_max: u64,
    /// How deep field tables may nest.
    pub table_depth_max: usize,
    /// The time allowed for a PROXY header, and for the AMQP handshake.
    pub handshake_timeout: Duration,
    /// The memory use at which publishers are blocked.
    pub memory_high_watermark: Watermark,
    /// The share of that watermark at which bodies leave memory.
    pub memory_paging_ratio: f64,
    /// The free space under which publishers are blocked.
    pub disk_free_limit: Watermark,
    /// How the store reaches the disk.
    pub storage_io: StorageIo,
    /// The least severe level that is logged.
    pub log_level: LevelFilter,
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
            proxy_protocol: false,
            auth_mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain],
            loopback_users: BTreeSet::from(["guest".to_owned()]),
            default_account: DefaultAccount {
                vhost: "/".to_owned(),
                user: "guest".to_owned(),
                password: PasswordHash::new("guest"),
                tags: Tags::from_iter(["administrator"]),
                permissions: Permissions::all(),
            },
            load_definitions: None,
            heartbeat_seconds: 60,
            frame_bytes_max: 128 << 10,
            channel_max: 2047,
            connection_max: None,
            message_bytes_max: 128 << 20,
            transaction_bytes_max: 256 << 20,
            table_depth_max: 32,
            handshake_timeout: Duration::from_secs(10),
            memory_high_watermark: Watermark::Relative(0.4),
            memory_paging_ratio: 0.5,
            disk_free_limit: Watermark::Absolute(50_000_000),
            storage_io: StorageIo::Auto,
            log_level: LevelFilter::INFO,
            notices: Vec::new(),
        }
    }
}

impl Config {
    /// Reads the file at `path`, or gives the defaults if there is none to read.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        match path {
            Some(path) => Self::parse(&file::read(path)?, path),
            None => Ok(Self::default()),
        }
    }

    /// Reads `text`. Errors and notices say that it came from `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let mut notices = Vec::new();
        let mut settings: HashMap<String, Setting> = HashMap::new();
        for (line, text) in (1..).zip(file::without_bom(text).lines()) {
            let Some(setting) = Setting::parse(path, line, text, &mut notices)? else {
                continue;
            };
            if let Some(earlier) = settings.insert(setting.key.clone(), setting) {
                notices.push(earlier.notice(format_args!("replaced by line {line}")));
            }
        }
        let mut settings: Vec<_> = settings.into_values().collect();
        settings.sort_by_key(|setting| setting.line);

        let mut draft = Draft::new(notices);
        for setting in &settings {
            draft.apply(setting)?;
        }
        draft.finish()
    }
}
