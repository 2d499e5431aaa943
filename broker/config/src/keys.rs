//! Every key, what it sets, and the checks that span several keys.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use warren_access::{PasswordHash, Pattern};
use warren_routing::TABLE_DEPTH_CEILING;

use crate::config::{
    AlternativeName, Config, Listener, LoginFrom, Mechanism, StorageIo, TlsOptions, TlsVersion,
    Watermark,
};
use crate::file::{self, ConfigError};
use crate::setting::Setting;

/// The smallest frame size that AMQP lets a peer insist on.
const FRAME_BYTES_MIN: u64 = 4096;
const FRAME_BYTES_CEILING: u64 = 128 << 20;
const MESSAGE_BYTES_CEILING: u64 = 512 << 20;
const TRANSACTION_BYTES_CEILING: u64 = 1 << 30;
/// The `x-death` header needs this much: an array of tables that hold arrays.
const TABLE_DEPTH_MIN: usize = 4;

/// Features that Warren lacks, and how their keys start.
const REFUSED: &[(&str, &[&str])] = &[
    ("AMQP 1.0", &["amqp1_0.", "session_max_", "link_max_"]),
    ("streams", &["stream.", "queue_types.stream."]),
    ("LDAP", &["auth_ldap."]),
    ("OAuth", &["auth_oauth2.", "management.oauth_"]),
];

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
    "listeners.tcp" => draft.replaces_listeners = setting.choice(&[("none", true)])?;
    "listeners.tcp.*" => draft.listen(setting, false)?;
    "listeners.ssl" => setting.choice(&[("none", ())]).map(|()| draft.tls.none = Some(setting))?;
    "listeners.ssl.*" => draft.listen(setting, true)?;
    "proxy_protocol" => draft.config.proxy_protocol = setting.flag()?;

    "ssl_options.certfile" => draft.tls.certificate_file = Some(PathBuf::from(&setting.value));
    "ssl_options.keyfile" => draft.tls.key_file = Some(PathBuf::from(&setting.value));
    "ssl_options.cacertfile" => draft.tls.authority_file = Some(PathBuf::from(&setting.value));
    "ssl_options.verify" =>
        draft.tls.verify_peer = setting.choice(&[("verify_peer", true), ("verify_none", false)])?;
    "ssl_options.fail_if_no_peer_cert" => draft.tls.require_peer = Some(setting.flag()?);
    "ssl_options.versions.*" => draft.tls.versions.push(setting.choice(TLS_VERSIONS)?);
    "ssl_handshake_timeout" => draft.tls.handshake_timeout = Some(setting.milliseconds()?);
    "ssl_cert_login_from" => draft.tls.login_from = Some(setting.choice(LOGIN_SOURCES)?);
    "ssl_cert_login_san_type" => draft.tls.name_kind = Some(setting.choice(ALTERNATIVE_NAMES)?);
    "ssl_cert_login_san_index" => draft.tls.name_index = setting.number(0..=255)?;

    "auth_mechanisms.*" => draft.mechanisms.insert(&setting.key, setting.choice(MECHANISMS)?);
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
    "load_definitions" => draft.config.load_definitions = Some(PathBuf::from(&setting.value));

    "heartbeat" => draft.config.heartbeat_seconds = setting.number(0..=u16::MAX)?;
    "handshake_timeout" => draft.config.handshake_timeout = setting.milliseconds()?;
    "frame_max" =>
        draft.config.frame_bytes_max = setting.size(FRAME_BYTES_MIN..=FRAME_BYTES_CEILING)? as u32;
    "channel_max" => draft.config.channel_max = channel_max(setting)?;
    "connection_max" => draft.config.connection_max = connection_max(setting)?;
    "max_message_size" => draft.config.message_bytes_max = setting.size(1..=MESSAGE_BYTES_CEILING)?;
    "max_transaction_size" =>
        draft.config.transaction_bytes_max = setting.size(1..=TRANSACTION_BYTES_CEILING)?;
    "max_table_depth" =>
        draft.config.table_depth_max = setting.number(TABLE_DEPTH_MIN..=TABLE_DEPTH_CEILING)?;

    "vm_memory_high_watermark.relative" => draft.memory.relative = Some(setting.number(0.0..=1.0)?);
    "vm_memory_high_watermark.absolute" => draft.memory.set_absolute(setting)?;
    "vm_memory_high_watermark_paging_ratio" =>
        draft.config.memory_paging_ratio = setting.number(0.0..=1.0)?;
    "disk_free_limit.relative" => draft.disk.relative = Some(setting.number(0.0..=1000.0)?);
    "disk_free_limit.absolute" => draft.disk.set_absolute(setting)?;
    "storage.io" => draft.config.storage_io = setting.choice(STORAGE_IO)?;
    "log.console.level" => draft.config.log_level = setting.choice(LOG_LEVELS)?;

    "management.tcp.ip" => draft.note_management(setting, ip_address(setting))?;
    "management.tcp.port" => draft.note_management(setting, setting.number(0..=u16::MAX))?;
};

const TLS_VERSIONS: &[(&str, TlsVersion)] =
    &[("tlsv1.2", TlsVersion::V1_2), ("tlsv1.3", TlsVersion::V1_3)];

const BY_ALTERNATIVE_NAME: LoginFrom = LoginFrom::AlternativeName(AlternativeName::Dns, 0);

const LOGIN_SOURCES: &[(&str, LoginFrom)] = &[
    ("distinguished_name", LoginFrom::DistinguishedName),
    ("common_name", LoginFrom::CommonName),
    ("subject_alternative_name", BY_ALTERNATIVE_NAME),
    ("subject_alt_name", BY_ALTERNATIVE_NAME),
];

const ALTERNATIVE_NAMES: &[(&str, AlternativeName)] = &[
    ("dns", AlternativeName::Dns),
    ("email", AlternativeName::Email),
    ("uri", AlternativeName::Uri),
];

const MECHANISMS: &[(&str, Mechanism)] = &[
    ("PLAIN", Mechanism::Plain),
    ("AMQPLAIN", Mechanism::AmqPlain),
    ("EXTERNAL", Mechanism::External),
];

const STORAGE_IO: &[(&str, StorageIo)] = &[
    ("auto", StorageIo::Auto),
    ("io_uring", StorageIo::IoUring),
    ("plain", StorageIo::Plain),
];

const LOG_LEVELS: &[(&str, LevelFilter)] = &[
    ("debug", LevelFilter::DEBUG),
    ("info", LevelFilter::INFO),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("error", LevelFilter::ERROR),
    ("critical", LevelFilter::ERROR),
    ("none", LevelFilter::OFF),
];

/// A configuration that is still being read.
#[derive(Default)]
pub(crate) struct Draft<'a> {
    config: Config,
    listeners: Vec<(Listener, &'a Setting<'a>)>,
    replaces_listeners: bool,
    tls: TlsDraft<'a>,
    /// By key, which is their order of preference.
    mechanisms: BTreeMap<&'a str, Mechanism>,
    tags: Option<Vec<&'a str>>,
    memory: WatermarkDraft<'a>,
    disk: WatermarkDraft<'a>,
    has_management_notice: bool,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(notices: Vec<String>) -> Self {
        let mut draft = Self::default();
        draft.config.notices = notices;
        draft
    }

    pub(crate) fn apply(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        let key = setting.key.to_ascii_lowercase();
        let known = KEYS.iter().find(|(name, _)| match name.strip_suffix('*') {
            Some(prefix) => key.len() > prefix.len() && key.starts_with(prefix),
            None => key == *name,
        });
        match known {
            Some((_, apply)) => apply(self, setting),
            None => Err(setting.error(why_unknown(&key))),
        }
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
            if listener.tls {
                config.tls = Some(self.tls.finish(setting)?);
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
        self.memory
            .finish(&mut config.memory_high_watermark, notices);
        self.disk.finish(&mut config.disk_free_limit, notices);
        Ok(config)
    }

    fn listen(&mut self, setting: &'a Setting<'a>, tls: bool) -> Result<(), ConfigError> {
        let listener = Listener {
            address: setting.socket_address()?,
            tls,
            optional: false,
        };
        self.listeners.push((listener, setting));
        self.replaces_listeners |= !tls;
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

    fn note_management<T>(
        &mut self,
        setting: &Setting,
        value: Result<T, ConfigError>,
    ) -> Result<(), ConfigError> {
        value?;
        if !self.has_management_notice {
            self.has_management_notice = true;
            let remark = "no effect, because this version has no management listener";
            self.config.notices.push(setting.notice(remark));
        }
        Ok(())
    }
}

#[derive(Default)]
struct TlsDraft<'a> {
    /// The line that says `listeners.ssl = none`.
    none: Option<&'a Setting<'a>>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    authority_file: Option<PathBuf>,
    verify_peer: bool,
    require_peer: Option<bool>,
    versions: Vec<TlsVersion>,
    login_from: Option<LoginFrom>,
    name_kind: Option<AlternativeName>,
    name_index: usize,
    handshake_timeout: Option<Duration>,
}

impl TlsDraft<'_> {
    fn finish(&self, listener: &Setting) -> Result<TlsOptions, ConfigError> {
        let needs = |what| listener.error(format!("TLS needs ssl_options.{what}"));
        if let Some(none) = self.none {
            return Err(listener.error(format!("line {} turns TLS listeners off", none.line)));
        }
        if self.verify_peer && self.authority_file.is_none() {
            return Err(needs("cacertfile to verify peers"));
        }
        if self.require_peer == Some(true) && !self.verify_peer {
            return Err(needs("verify = verify_peer for fail_if_no_peer_cert"));
        }
        let required = |file: &Option<PathBuf>, key| file.clone().ok_or_else(|| needs(key));
        Ok(TlsOptions {
            certificate_file: required(&self.certificate_file, "certfile")?,
            key_file: required(&self.key_file, "keyfile")?,
            authority_file: self.authority_file.clone(),
            verify_peer: self.verify_peer,
            require_peer_certificate: self.require_peer.unwrap_or(self.verify_peer),
            versions: match self.versions[..] {
                [] => vec![TlsVersion::V1_3, TlsVersion::V1_2],
                _ => self.versions.clone(),
            },
            login_from: match self.login_from.unwrap_or(LoginFrom::DistinguishedName) {
                LoginFrom::AlternativeName(kind, _) => {
                    LoginFrom::AlternativeName(self.name_kind.unwrap_or(kind), self.name_index)
                }
                other => other,
            },
            handshake_timeout: self.handshake_timeout.unwrap_or(Duration::from_secs(5)),
        })
    }
}

#[derive(Default)]
struct WatermarkDraft<'a> {
    relative: Option<f64>,
    absolute: Option<(u64, &'a Setting<'a>)>,
}

impl<'a> WatermarkDraft<'a> {
    fn set_absolute(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        self.absolute = Some((setting.size(0..=u64::MAX)?, setting));
        Ok(())
    }

    fn finish(self, watermark: &mut Watermark, notices: &mut Vec<String>) {
        if let Some((limit_bytes, setting)) = self.absolute {
            *watermark = Watermark::Absolute(limit_bytes);
            let remark = "takes precedence over the relative limit";
            notices.extend(self.relative.map(|_| setting.notice(remark)));
        } else if let Some(ratio) = self.relative {
            *watermark = Watermark::Relative(ratio);
        }
    }
}

fn unsupported(feature: &str) -> String {
    format!("Warren does not support {feature}")
}

fn why_unknown(key: &str) -> String {
    let refused = REFUSED
        .iter()
        .find(|(_, prefixes)| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    if let Some((feature, _)) = refused {
        return unsupported(feature);
    }
    let member = key.rsplit('.').next().unwrap_or(key);
    let names = || KEYS.iter().map(|(name, _)| name.replace('*', member));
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

fn ip_address(setting: &Setting) -> Result<IpAddr, ConfigError> {
    let address = setting.value.parse();
    address.map_err(|_| setting.expected("an IP address"))
}

fn channel_max(setting: &Setting) -> Result<u16, ConfigError> {
    Ok(match setting.number(0..=u16::MAX)? {
        0 => u16::MAX,
        limit => limit,
    })
}

fn connection_max(setting: &Setting) -> Result<Option<usize>, ConfigError> {
    if setting.value.eq_ignore_ascii_case("infinity") {
        return Ok(None);
    }
    let limit = setting.value.parse().map(Some);
    limit.map_err(|_| setting.expected("a number or infinity"))
}
