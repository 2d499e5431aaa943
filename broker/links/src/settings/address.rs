//! Where one end of a link is: an AMQP URI with RabbitMQ's options.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use amq_protocol::uri::{AMQPScheme, AMQPUri, SASLMechanism};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use warren_client::{TlsOptions, Trust};
use warren_core::{Broker, BrokerError, Login};

const HEARTBEAT_SECONDS: u16 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The options that [`AMQPUri`] reads.
const CONNECTION_OPTIONS: [&str; 5] = [
    "auth_mechanism",
    "channel_max",
    "connection_timeout",
    "frame_max",
    "heartbeat",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Credentials {
    None,
    User,
    UserAndPassword,
}

/// It displays without its credentials and options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub uri: AMQPUri,
    pub tls: Option<TlsOptions>,
    credentials: Credentials,
    /// The host and port as they were written. It is empty for this broker.
    place: String,
    names_vhost: bool,
}

impl Address {
    /// No error quotes what may be a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.contains(char::is_control) {
            return Err("it holds a control character".into());
        }
        let (_, rest) = text
            .split_once("://")
            .ok_or("it must start with amqp:// or amqps://")?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Or part of a password would be taken for the host, the vhost or an option, and be shown.
        if tail.contains('@') {
            return Err("/, ? and # in a password, and @ after it, must be percent-encoded".into());
        }
        let mut uri: AMQPUri = text.parse()?;
        if uri.query.auth_mechanism == Some(SASLMechanism::RabbitCrDemo) {
            return Err("the auth_mechanism rabbit-cr-demo is not supported".into());
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let names_vhost = path.len() > 1;
        if !names_vhost {
            uri.vhost = "/".into();
        }
        let (credentials, place) = match authority.rsplit_once('@') {
            None => (Credentials::None, authority),
            Some((user, place)) if !user.contains(':') => (Credentials::User, place),
            Some((_, place)) => (Credentials::UserAndPassword, place),
        };
        let is_secure = uri.scheme == AMQPScheme::AMQPS;
        Ok(Self {
            tls: Some(tls_options(query, is_secure)?).filter(|_| is_secure),
            uri,
            credentials,
            place: place.to_owned(),
            names_vhost,
        })
    }

    /// A vhost of this broker.
    pub fn local(vhost: &str) -> Self {
        let mut address = Self::parse("amqp://").expect("it is a valid URI");
        (address.uri.vhost, address.names_vhost) = (vhost.to_owned(), true);
        address
    }

    /// The same vhost and credentials on this broker.
    pub fn make_local(&mut self) {
        self.place.clear();
    }

    pub fn is_local(&self) -> bool {
        self.place.is_empty()
    }

    /// The user whose password the link gives, if it gives one. A URI with a host and no
    /// credentials means the default user.
    pub fn password_user(&self) -> Option<&str> {
        let is_vouched_for = self.is_local() && self.credentials != Credentials::UserAndPassword;
        let has_certificate = self.uri.query.auth_mechanism == Some(SASLMechanism::External);
        (!is_vouched_for && !has_certificate).then_some(&*self.uri.authority.userinfo.username)
    }

    /// Logs a local link in, unless it has a password to do that with.
    pub fn log_in(
        &self,
        broker: &Broker,
        author: Option<&str>,
    ) -> Result<Option<Login>, BrokerError> {
        let user = match self.credentials {
            Credentials::None => None,
            Credentials::User => Some(&*self.uri.authority.userinfo.username),
            Credentials::UserAndPassword => return Ok(None),
        };
        broker.log_in_link(author, user).map(Some)
    }

    pub fn connect_timeout(&self) -> Duration {
        (self.uri.query.connection_timeout()).unwrap_or(CONNECT_TIMEOUT)
    }

    pub fn heartbeat(&self) -> Duration {
        Duration::from_secs(self.uri.query.heartbeat.unwrap_or(0).into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", self.uri.scheme, self.place)?;
        if self.names_vhost {
            write!(
                formatter,
                "/{}",
                utf8_percent_encode(&self.uri.vhost, ESCAPED)
            )?;
        }
        Ok(())
    }
}

fn tls_options(query: &str, is_secure: bool) -> Result<TlsOptions, String> {
    let (mut options, mut seen) = (TlsOptions::default(), BTreeSet::new());
    let (mut certificate, mut key, mut verifies) = (None, None, true);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if !seen.insert(name) {
            return Err(format!("the option {name:?} is given twice"));
        }
        match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
            _ if CONNECTION_OPTIONS.contains(&name) => continue,
            ("cacertfile", path) => options.trust = Trust::Authorities(path.into()),
            ("certfile", path) => certificate = Some(PathBuf::from(path)),
            ("keyfile", path) => key = Some(PathBuf::from(path)),
            ("verify", "verify_peer") => {}
            ("verify", "verify_none") => verifies = false,
            ("verify", _) => return Err("verify must be verify_peer or verify_none".into()),
            ("server_name_indication", "disable") => options.hides_name = true,
            ("server_name_indication", name) => options.server_name = Some(name.to_owned()),
            // A server always shows a certificate, so both values mean the same to a client.
            ("fail_if_no_peer_cert", "true" | "false") => {}
            _ => return Err(format!("the option {name:?} is not supported")),
        }
        if !is_secure {
            return Err(format!("the option {name:?} needs amqps://"));
        }
    }
    if !verifies {
        options.trust = Trust::Anyone;
    }
    options.certificate_and_key = match (certificate, key) {
        (None, Some(_)) => return Err("keyfile needs certfile".into()),
        // Without a file of its own, the key is in the certificate's.
        (certificate, key) => certificate.map(|it| (it.clone(), key.unwrap_or(it))),
    };
    Ok(options)
}
