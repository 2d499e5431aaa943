//! The `ssl_*` settings, which make sense only together.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::{AlternativeName, LoginFrom, TlsOptions, TlsVersion};
use crate::file::ConfigError;
use crate::setting::Setting;

const HANDSHAKE_TIMEOUT_USUAL: Duration = Duration::from_secs(5);

pub(crate) const TLS_VERSIONS: &[(&str, TlsVersion)] =
    &[("tlsv1.2", TlsVersion::V1_2), ("tlsv1.3", TlsVersion::V1_3)];

const BY_ALTERNATIVE_NAME: LoginFrom = LoginFrom::AlternativeName(AlternativeName::Dns, 0);

pub(crate) const LOGIN_SOURCES: &[(&str, LoginFrom)] = &[
    ("distinguished_name", LoginFrom::DistinguishedName),
    ("common_name", LoginFrom::CommonName),
    ("subject_alternative_name", BY_ALTERNATIVE_NAME),
    ("subject_alt_name", BY_ALTERNATIVE_NAME),
];

pub(crate) const ALTERNATIVE_NAMES: &[(&str, AlternativeName)] = &[
    ("dns", AlternativeName::Dns),
    ("email", AlternativeName::Email),
    ("uri", AlternativeName::Uri),
];

/// The cipher suites on offer, by OpenSSL's names and IANA's numbers.
const CIPHER_SUITES: &[(&str, u16)] = &[
    ("TLS_AES_128_GCM_SHA256", 0x1301),
    ("TLS_AES_256_GCM_SHA384", 0x1302),
    ("TLS_CHACHA20_POLY1305_SHA256", 0x1303),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", 0xc02b),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", 0xc02c),
    ("ECDHE-RSA-AES128-GCM-SHA256", 0xc02f),
    ("ECDHE-RSA-AES256-GCM-SHA384", 0xc030),
    ("ECDHE-RSA-CHACHA20-POLY1305", 0xcca8),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", 0xcca9),
];

#[derive(Default)]
pub(crate) struct TlsDraft<'a> {
    pub(crate) certificate_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) authority_file: Option<PathBuf>,
    pub(crate) verify_peer: bool,
    pub(crate) require_peer: Option<bool>,
    pub(crate) versions: Vec<TlsVersion>,
    /// By their place in the order of preference.
    pub(crate) ciphers: BTreeMap<(usize, &'a str), &'a Setting<'a>>,
    pub(crate) prefers_own_ciphers: bool,
    pub(crate) login_from: Option<LoginFrom>,
    pub(crate) name_kind: Option<AlternativeName>,
    pub(crate) name_index: usize,
    pub(crate) handshake_timeout: Option<Duration>,
}

impl TlsDraft<'_> {
    pub(crate) fn finish(
        &self,
        section: &str,
        listener: &Setting,
        notices: &mut Vec<String>,
    ) -> Result<TlsOptions, ConfigError> {
        let needs = |what| listener.error(format!("TLS needs {section}.{what}"));
        if self.verify_peer && self.authority_file.is_none() {
            return Err(needs("cacertfile to verify peers"));
        }
        if self.require_peer == Some(true) && !self.verify_peer {
            return Err(needs("verify = verify_peer for fail_if_no_peer_cert"));
        }
        let required = |file: &Option<PathBuf>, key| file.clone().ok_or_else(|| needs(key));
        let versions = match self.versions[..] {
            [] => vec![TlsVersion::V1_3, TlsVersion::V1_2],
            _ => self.versions.clone(),
        };
        Ok(TlsOptions {
            certificate_file: required(&self.certificate_file, "certfile")?,
            key_file: required(&self.key_file, "keyfile")?,
            authority_file: self.authority_file.clone(),
            verify_peer: self.verify_peer,
            require_peer_certificate: self.require_peer.unwrap_or(self.verify_peer),
            cipher_suites: self.cipher_suites(&versions, notices)?,
            prefers_own_ciphers: self.prefers_own_ciphers,
            versions,
            login_from: match self.login_from.unwrap_or(LoginFrom::DistinguishedName) {
                LoginFrom::AlternativeName(kind, _) => {
                    LoginFrom::AlternativeName(self.name_kind.unwrap_or(kind), self.name_index)
                }
                other => other,
            },
            handshake_timeout: self.handshake_timeout.unwrap_or(HANDSHAKE_TIMEOUT_USUAL),
        })
    }

    /// The list says what may be used, so offering only a part of it keeps to it.
    fn cipher_suites(
        &self,
        versions: &[TlsVersion],
        notices: &mut Vec<String>,
    ) -> Result<Vec<u16>, ConfigError> {
        let version_of = |suite: u16| match suite >> 8 {
            0x13 => TlsVersion::V1_3,
            _ => TlsVersion::V1_2,
        };
        let (mut suites, mut lacking) = (Vec::new(), Vec::new());
        for setting in self.ciphers.values() {
            match setting.choice(CIPHER_SUITES) {
                Ok(suite) if versions.contains(&version_of(suite)) => suites.push(suite),
                _ => lacking.push(setting),
            }
        }
        if let Some(first) = lacking.first() {
            if suites.is_empty() {
                let cause = "Warren has none of these cipher suites for these versions of TLS";
                return Err(first.error(cause));
            }
            let names: Vec<_> = lacking.iter().map(|setting| &setting.value).collect();
            notices.push(first.notice(format_args!("these are not offered: {names:?}")));
        }
        Ok(suites)
    }
}
