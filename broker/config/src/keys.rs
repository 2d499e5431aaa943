//! Every key, what it sets, and the checks that span several keys.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use warren_access::{PasswordHash, Pattern};
use warren_routing::TABLE_DEPTH_CEILING;

use crate::config::{Config, Listener, Mechanism, StorageIo, Watermark};
use crate::file::{self, ConfigError};
use crate::foreign::{self, Foreign};
use crate::http::HttpDraft;
use crate::logging::{FORMATS, LEVELS, LogCategory, LogDraft, LogSchedule, STREAMS};
use crate::setting::Setting;
use crate::tls::{ALTERNATIVE_NAMES, LOGIN_SOURCES, TLS_VERSIONS, TlsDraft};

/// The smallest frame size that AMQP lets a peer insist on.
const FRAME_BYTES_MIN: u64 = 4096;
const FRAME_BYTES_CEILING: u64 = 128 << 20;
const MESSAGE_BYTES_CEILING: u64 = 512 << 20;
const TRANSACTION_BYTES_CEILING: u64 = 1 << 30;
/// The `x-death` header needs this much: an array of tables that hold arrays.
const TABLE_DEPTH_MIN: usize = 4;
const SOCKET_BUFFER_BYTES_CEILING: u64 = 1 << 30;

type Apply = for<'a> fn(&mut Draft<'a>, &'a Setting<'a>) -> Result<(), ConfigError>;

/// Builds the table of keys from `"key" => statement;` lines. A final `*` stands for any name.
macro_rules! keys {
    (|$draft:ident, $setting:ident| $($key:literal => $apply:expr;)*) => {
        &[$(($key, |$draft, $setting| {
            let _ = &$draft;
            $apply;
            Ok(())
        })),*]
    };
}

const KEYS: &[(&str, Apply)] = keys! { |draft, setting|
    "listeners.tcp" => draft.stop_listening(setting, false)?;
    "listeners.tcp.*" => draft.listen(setting, false)?;
    "listeners.ssl" => draft.stop_listening(setting, true)?;
    "listeners.ssl.*" => draft.listen(setting, true)?;
    "proxy_protocol" => draft.config.proxy_protocol = setting.flag()?;
    "tcp_listen_options.backlog" =>
        draft.config.socket_options.backlog_connections = setting.number(1..=i32::MAX)?;
    "tcp_listen_options.nodelay" => draft.config.socket_options.no_delay = setting.flag()?;
    "tcp_listen_options.keepalive" => draft.config.socket_options.keepalive = setting.flag()?;
    "tcp_listen_options.sndbuf" =>
        draft.config.socket_options.send_buffer_bytes = socket_buffer(setting)?;
    "tcp_listen_options.recbuf" =>
        draft.config.socket_options.receive_buffer_bytes = socket_buffer(setting)?;

    "ssl_options.certfile" => draft.tls.certificate_file = Some(PathBuf::from(&setting.value));
    "ssl_options.keyfile" => draft.tls.key_file = Some(PathBuf::from(&setting.value));
    "ssl_options.cacertfile" => draft.tls.authority_file = Some(PathBuf::from(&setting.value));
    "ssl_options.verify" => draft.tls.verify_peer = setting.choice(VERIFICATIONS)?;
    "ssl_options.fail_if_no_peer_cert" => draft.tls.require_peer = Some(setting.flag()?);
    "ssl_options.versions.*" => draft.tls.versions.push(setting.choice(TLS_VERSIONS)?);
    "ssl_options.ciphers.*" => draft.tls.ciphers.insert(setting.rank(), setting);
    "ssl_options.honor_cipher_order" => draft.tls.prefers_own_ciphers = setting.flag()?;
    "ssl_handshake_timeout" => draft.tls.handshake_timeout = Some(setting.milliseconds()?);
    "ssl_cert_login_from" => draft.tls.login_from = Some(setting.choice(LOGIN_SOURCES)?);
    "ssl_cert_login_san_type" => draft.tls.name_kind = Some(setting.choice(ALTERNATIVE_NAMES)?);
    "ssl_cert_login_san_index" => draft.tls.name_index = setting.number(0..=255)?;

    "auth_mechanisms.*" => draft.mechanisms.insert(setting.rank(), setting.choice(MECHANISMS)?);
    "auth_backends.*" => check_backend(setting)?;
    "loopback_users" => setting.choice(&[("none", ())]).map(|()| draft.config.loopback_users.clear())?;
    "loopback_users.*" => draft.confine_user(setting)?;
    "default_vhost" => draft.config.default_account.vhost = setting.name()?;
    "default_user" => draft.config.default_account.user = setting.name()?;
    "default_pass" => draft.config.default_account.password = password(setting)?;
    "default_user_tags.*" =>
        draft.tags.get_or_insert_default().extend(setting.flag()?.then(|| setting.member()));
    "default_permissions.configure" =>
        draft.config.default_account.permissions.configure = pattern(setting)?;
    "default_permissions.write" => draft.config.default_account.permissions.write = pattern(setting)?;
    "default_permissions.read" => draft.config.default_account.permissions.read = pattern(setting)?;
    "default_queue_type" => draft.config.default_queue_type = setting.choice(QUEUE_TYPES)?;
    "cluster_name" => draft.config.cluster_name = Some(setting.name()?);
    "load_definitions" => draft.config.load_definitions = Some(PathBuf::from(&setting.value));
    "definitions.local.path" => draft.config.load_definitions = Some(PathBuf::from(&setting.value));
    "management.load_definitions" =>
        draft.config.load_definitions = Some(PathBuf::from(&setting.value));

    "heartbeat" => draft.config.heartbeat_seconds = setting.number(0..=u16::MAX)?;
    "handshake_timeout" => draft.config.handshake_timeout = setting.milliseconds()?;
    "consumer_timeout" =>
        draft.config.consumer_timeout = Some(Duration::from_millis(setting.number(1..=u64::MAX)?));
    "frame_max" =>
        draft.config.frame_bytes_max = setting.size(FRAME_BYTES_MIN..=FRAME_BYTES_CEILING)? as u32;
    "channel_max" => draft.config.channel_max = channel_max(setting)?;
    "connection_max" => draft.config.connection_max = count_limit(setting)?;
    "max_channels_per_connection" => draft.config.channel_max = channel_max(setting)?;
    "max_connections" => draft.config.connection_max = count_limit(setting)?;
    "channel_max_per_node" => draft.config.node_channels_max = count_limit(setting)?;
    "consumer_max_per_channel" => draft.config.channel_consumers_max = count_limit(setting)?;
    "max_message_size" => draft.config.message_bytes_max = setting.size(1..=MESSAGE_BYTES_CEILING)?;
    "max_transaction_size" =>
        draft.config.transaction_bytes_max = setting.size(1..=TRANSACTION_BYTES_CEILING)?;
    "max_table_depth" =>
        draft.config.table_depth_max = setting.number(TABLE_DEPTH_MIN..=TABLE_DEPTH_CEILING)?;

    "vm_memory_high_watermark.relative" => draft.memory.set_relative(setting, 1.0)?;
    "vm_memory_high_watermark.absolute" => draft.memory.set_absolute(setting)?;
    "vm_memory_high_watermark_paging_ratio" =>
        draft.config.memory_paging_ratio = setting.number(0.0..=1.0)?;
    "disk_free_limit.relative" => draft.disk.set_relative(setting, 1000.0)?;
    "disk_free_limit.absolute" => draft.disk.set_absolute(setting)?;
    "total_memory_available_override_value" =>
        draft.memory_bytes = Some(setting.size(1..=u64::MAX)?);
    "storage.io" => draft.config.storage_io = setting.choice(STORAGE_IO)?;

    "log.console" => draft.log.console.is_on = Some(setting.flag()?);
    "log.console.level" => draft.log.console.level = Some(setting.choice(LEVELS)?);
    "log.console.formatter" => draft.log.console.format = setting.choice(FORMATS)?;
    "log.console.stdio" => draft.log.stream = Some(setting.choice(STREAMS)?);
    "log.dir" => draft.log.directory = Some(PathBuf::from(&setting.value));
    "log.file" => draft.log.set_file(setting);
    "log.file.level" => draft.log.file.level = Some(setting.choice(LEVELS)?);
    "log.file.formatter" => draft.log.file.format = setting.choice(FORMATS)?;
    "log.file.rotation.size" =>
        draft.log.rotation.bytes_max = Some(setting.size(0..=u64::MAX)?).filter(|&it| it > 0);
    "log.file.rotation.date" => draft.log.rotation.schedule = LogSchedule::parse(setting)?;
    "log.file.rotation.count" => draft.log.rotation.archives = setting.number(0..=1000)?;
    "log.default.level" => draft.log.level = Some(setting.choice(LEVELS)?);
    "log.connection.level" => draft.log.limit(LogCategory::Connection, setting)?;
    "log.channel.level" => draft.log.limit(LogCategory::Channel, setting)?;
    "log.queue.level" => draft.log.limit(LogCategory::Queue, setting)?;

    "management.tcp.ip" => draft.http.plain.set_address(setting)?;
    "management.tcp.port" => draft.http.plain.set_port(setting)?;
    "management.listener.ip" => draft.http.plain.set_address(setting)?;
    "management.listener.port" => draft.http.plain.set_port(setting)?;
    "management.ssl.ip" => draft.http.secure.set_address(setting)?;
    "management.ssl.port" => draft.http.secure.set_port(setting)?;
    "management.ssl.certfile" => draft.http.tls.certificate_file = Some(PathBuf::from(&setting.value));
    "management.ssl.keyfile" => draft.http.tls.key_file = Some(PathBuf::from(&setting.value));
    "management.ssl.cacertfile" => draft.http.tls.authority_file = Some(PathBuf::from(&setting.value));
    "management.ssl.verify" => draft.http.tls.verify_peer = setting.choice(VERIFICATIONS)?;
    "management.ssl.fail_if_no_peer_cert" => draft.http.tls.require_peer = Some(setting.flag()?);
    "management.ssl.versions.*" => draft.http.tls.versions.push(setting.choice(TLS_VERSIONS)?);
    "management.ssl.ciphers.*" => draft.http.tls.ciphers.insert(setting.rank(), setting);
    "management.ssl.honor_cipher_order" => draft.http.tls.prefers_own_ciphers = setting.flag()?;
    "management.rates_mode" => draft.choose_rates(setting)?;
    "prometheus.tcp.ip" => draft.http.prometheus.set_address(setting)?;
    "prometheus.tcp.port" => draft.http.prometheus.set_port(setting)?;
    "prometheus.return_per_object_metrics" => draft.http.has_per_object_metrics = setting.flag()?;
};

/// The keys that set something.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(name, _)| *name)
}

const VERIFICATIONS: &[(&str, bool)] = &[("verify_peer", true), ("verify_none", false)];

const MECHANISMS: &[(&str, Mechanism)] = &[
    ("PLAIN", Mechanism::Plain),
    ("AMQPLAIN", Mechanism::AmqPlain),
    ("EXTERNAL", Mechanism::External),
];

const QUEUE_TYPES: &[(&str, &str)] = &[("classic", "classic"), ("quorum", "quorum")];

const STORAGE_IO: &[(&str, StorageIo)] = &[
    ("auto", StorageIo::Auto),
    ("io_uring", StorageIo::IoUring),
    ("plain", StorageIo::Plain),
];

/// A configuration that is still being read.
#[derive(Default)]
pub(crate) struct Draft<'a> {
    config: Config,
    listeners: Vec<(Listener, &'a Setting<'a>)>,
    replaces_listeners: bool,
    /// The lines that say `none`, and whether each is about TLS.
    silencers: Vec<(bool, &'a Setting<'a>)>,
    tls: TlsDraft<'a>,
    /// A line that says how TLS is to be spoken.
    tls_detail: Option<&'a Setting<'a>>,
    log: LogDraft<'a>,
    inert_keys: Vec<&'a str>,
    /// What relative limits are to be multiples of.
    memory_bytes: Option<u64>,
    /// By key, which is their order of preference.
    mechanisms: BTreeMap<(usize, &'a str), Mechanism>,
    tags: Option<Vec<&'a str>>,
    memory: WatermarkDraft<'a>,
    disk: WatermarkDraft<'a>,
    http: HttpDraft<'a>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(notices: Vec<String>) -> Self {
        let mut draft = Self::default();
        draft.config.notices = notices;
        draft
    }

    pub(crate) fn apply(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        let key = setting.key.to_ascii_lowercase();
        if let Some((_, apply)) = KEYS.iter().find(|(name, _)| foreign::matches(name, &key)) {
            if key.starts_with("ssl_") {
                self.tls_detail.get_or_insert(setting);
            } else if key.starts_with("management.ssl.") {
                self.http.tls_detail.get_or_insert(setting);
            } else if key.starts_with("log.file.") {
                self.log.file_detail.get_or_insert(setting);
            }
            return apply(self, setting);
        }
        match foreign::classify(&key) {
            Some(Foreign::Inert) => self.inert_keys.push(&setting.key),
            Some(Foreign::Fixed(only)) if setting.value.eq_ignore_ascii_case(only) => {}
            Some(Foreign::Fixed(only)) => {
                return Err(setting.error(format!("Warren supports only the value {only}")));
            }
            Some(Foreign::Refused(feature)) => return Err(setting.error(unsupported(feature))),
            None => return Err(setting.error(why_unknown(&key))),
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Config, ConfigError> {
        let mut config = self.config;
        if self.replaces_listeners {
            config.listeners.clear();
        }
        for (listener, setting) in self.listeners {
            let address = listener.address;
            if address.port() != 0 && config.listeners.iter().any(|it| it.address == address) {
                return Err(setting.error(format!("another listener has {address} already")));
            }
            if listener.tls && config.tls.is_none() {
                config.tls = Some(
                    self.tls
                        .finish("ssl_options", setting, &mut config.notices)?,
                );
            }
            config.listeners.push(listener);
        }
        if !self.mechanisms.is_empty() {
            config.auth_mechanisms = self.mechanisms.into_values().collect();
        }
        if let Some(tags) = self.tags {
            config.default_account.tags = tags.into_iter().collect();
        }
        let notices = &mut config.notices;
        if config.tls.is_none() {
            let remark = "no effect, because no listener uses TLS";
            notices.extend(self.tls_detail.map(|setting| setting.notice(remark)));
        }
        let memory = &mut config.memory_high_watermark;
        self.memory.finish(memory, self.memory_bytes, notices);
        let disk = &mut config.disk_free_limit;
        self.disk.finish(disk, self.memory_bytes, notices);
        config.memory_bytes = self.memory_bytes;
        config.http = self.http.finish(notices)?;
        config.logging = self.log.finish(notices);
        if !self.inert_keys.is_empty() {
            let keys = self.inert_keys.join(", ");
            notices.push(format!(
                "these settings tune Erlang or RabbitMQ's internals, and have no effect: {keys}"
            ));
        }
        Ok(config)
    }

    fn listen(&mut self, setting: &'a Setting<'a>, tls: bool) -> Result<(), ConfigError> {
        let listener = Listener {
            address: setting.socket_address()?,
            tls,
            optional: false,
        };
        let contradicts = |&(kind, none): &(bool, &Setting)| kind == tls && none.is_beside(setting);
        if self.silencers.iter().any(contradicts) {
            return Err(setting.error("an earlier line turns these listeners off"));
        }
        self.listeners.push((listener, setting));
        self.replaces_listeners |= !tls;
        Ok(())
    }

    fn stop_listening(&mut self, setting: &'a Setting<'a>, tls: bool) -> Result<(), ConfigError> {
        setting.choice(&[("none", ())])?;
        for (_, earlier) in self.listeners.extract_if(.., |(it, _)| it.tls == tls) {
            let remark = format_args!("turned off by {} = none", setting.key);
            self.config.notices.push(earlier.notice(remark));
        }
        self.silencers.push((tls, setting));
        self.replaces_listeners |= !tls;
        Ok(())
    }

    fn choose_rates(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        let modes = [
            ("basic", Some(false)),
            ("detailed", Some(true)),
            ("none", None),
        ];
        match setting.choice(&modes)? {
            Some(is_detailed) => self.http.has_detailed_rates = is_detailed,
            None => self.inert_keys.push(&setting.key),
        }
        Ok(())
    }

    fn confine_user(&mut self, setting: &Setting) -> Result<(), ConfigError> {
        let users = &mut self.config.loopback_users;
        if setting.flag()? {
            users.insert(setting.member().to_owned());
        } else {
            users.remove(setting.member());
        }
        Ok(())
    }
}

#[derive(Default)]
struct WatermarkDraft<'a> {
    relative: Option<(f64, &'a Setting<'a>)>,
    absolute: Option<(u64, &'a Setting<'a>)>,
}

/// The two forms are one limit, so a later file or a variable overrides either with either.
impl<'a> WatermarkDraft<'a> {
    fn set_relative(&mut self, setting: &'a Setting<'a>, most: f64) -> Result<(), ConfigError> {
        self.relative = Some((setting.number(0.0..=most)?, setting));
        self.absolute
            .take_if(|(_, other)| !other.is_beside(setting));
        Ok(())
    }

    fn set_absolute(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        self.absolute = Some((setting.size(0..=u64::MAX)?, setting));
        self.relative
            .take_if(|(_, other)| !other.is_beside(setting));
        Ok(())
    }

    fn finish(self, limit: &mut Watermark, memory_bytes: Option<u64>, notices: &mut Vec<String>) {
        if let Some((limit_bytes, setting)) = self.absolute {
            *limit = Watermark::Absolute(limit_bytes);
            let remark = "takes precedence over the relative limit";
            notices.extend(self.relative.map(|_| setting.notice(remark)));
        } else if let Some((ratio, _)) = self.relative {
            *limit = Watermark::Relative(ratio);
        }
        if let (Watermark::Relative(ratio), Some(memory_bytes)) = (*limit, memory_bytes) {
            *limit = Watermark::Absolute((memory_bytes as f64 * ratio) as u64);
        }
    }
}

fn unsupported(feature: &str) -> String {
    format!("Warren does not support {feature}")
}

fn why_unknown(key: &str) -> String {
    let member = key.rsplit('.').next().unwrap_or(key);
    let names = || {
        let accepted = names().chain(foreign::accepted_names());
        accepted.map(|name| name.replace('*', member))
    };
    let completion = || names().find(|name| name.starts_with(&format!("{key}.")));
    match file::suggest(key, names()).or_else(completion) {
        Some(name) => format!("unknown setting; did you mean {name}?"),
        None => "unknown setting".to_owned(),
    }
}

fn check_backend(setting: &Setting) -> Result<(), ConfigError> {
    let backend = setting.value.to_ascii_lowercase();
    match backend.trim_start_matches("rabbit_auth_backend_") {
        "internal" => Ok(()),
        "ldap" => Err(setting.error(unsupported("LDAP"))),
        "oauth" | "oauth2" => Err(setting.error(unsupported("OAuth"))),
        _ => Err(setting.expected("internal")),
    }
}

fn password(setting: &Setting) -> Result<PasswordHash, ConfigError> {
    let cause = if setting.is_double_quoted {
        "RabbitMQ would make the double quotes part of the password; use single quotes"
    } else if setting.value.starts_with("encrypted:") {
        "encrypted values are not supported; use $(VARIABLE) to keep it out of the file"
    } else if setting.value.is_empty() {
        "a blank password cannot log in"
    } else {
        return Ok(PasswordHash::new(&setting.value));
    };
    Err(setting.error(cause))
}

fn pattern(setting: &Setting) -> Result<Pattern, ConfigError> {
    Pattern::new(&setting.value).map_err(|cause| setting.error(cause))
}

fn socket_buffer(setting: &Setting) -> Result<Option<usize>, ConfigError> {
    Ok(Some(setting.size(1..=SOCKET_BUFFER_BYTES_CEILING)? as usize))
}

fn channel_max(setting: &Setting) -> Result<u16, ConfigError> {
    Ok(match setting.number(0..=u16::MAX)? {
        0 => u16::MAX,
        limit => limit,
    })
}

fn count_limit(setting: &Setting) -> Result<Option<usize>, ConfigError> {
    if setting.value.eq_ignore_ascii_case("infinity") {
        return Ok(None);
    }
    let limit = setting.value.parse().map(Some);
    limit.map_err(|_| setting.expected("a number or infinity"))
}
