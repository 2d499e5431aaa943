//! From the protocol header to `connection.open-ok`.

use std::mem;

use amq_protocol::protocol::connection::{self, AMQPMethod, StartOk, TuneOk};
use amq_protocol::types::{AMQPValue, FieldTable};
use warren_config::Mechanism;
use warren_core::{Broker, Client, Credentials, Login};
use warren_routing::{Table, TableRef, ValueRef};

use super::{Connection, Heartbeat, State};
use crate::exception::{Code, Exception};
use crate::wire::method::{self, of};

pub(super) const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
/// Some clients of 0-9-1 announce themselves as 0-9.
const OLD_PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x01\x01\0\x09";
const FRAME_BYTES_MIN: u32 = 4096;

/// Clients choose features by product and version, so these name the RabbitMQ release whose
/// features Warren has. Celery, for one, stops using global prefetch for anything but 3.x.
const PRODUCT: (&str, &str) = ("RabbitMQ", warren_core::COMPATIBLE_VERSION);

/// The server property by which a link finds out that it has connected to its own cluster.
pub const CLUSTER_IDENTITY: &str = "cluster_identity";

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// What the broker waits for.
pub(super) enum Handshake {
    ProtocolHeader,
    StartOk,
    TuneOk(Applicant),
    Open(Applicant),
}

/// A client that has logged in.
pub(super) struct Applicant {
    login: Login,
    mechanism: String,
    properties: Table,
}

/// The extensions that the client says it understands.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Capabilities {
    pub blocked: bool,
    pub cancel_notify: bool,
    authentication_failure_close: bool,
    /// aio-pika has come to rely on the time that RabbitMQ takes to close a connection. Given its
    /// answer at once, it takes the close for a failure and logs errors.
    pub needs_slow_close: bool,
}

impl Capabilities {
    fn of(client_properties: &FieldTable) -> Self {
        let table = client_properties
            .inner()
            .get("capabilities")
            .and_then(AMQPValue::as_field_table);
        let has = |name| table.and_then(|table| table.inner().get(name)?.as_bool()) == Some(true);
        let product = client_properties.inner().get("product");
        let product = product.and_then(AMQPValue::as_long_string);
        Self {
            needs_slow_close: product.is_some_and(|name| name.as_bytes() == b"aiormq"),
            blocked: has("connection.blocked"),
            cancel_notify: has("consumer_cancel_notify"),
            authentication_failure_close: has("authentication_failure_close"),
        }
    }
}

fn server_properties(broker: &Broker) -> FieldTable {
    let mut capabilities = FieldTable::default();
    for name in CAPABILITIES {
        capabilities.insert(name.into(), AMQPValue::Boolean(true));
    }
    let mut properties = FieldTable::default();
    properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    let platform = concat!("Warren ", env!("CARGO_PKG_VERSION"));
    let information = format!("{platform}, compatible with {} {}", PRODUCT.0, PRODUCT.1);
    for (name, text) in [
        ("product", PRODUCT.0),
        ("version", PRODUCT.1),
        ("platform", platform),
        ("information", &information),
        ("cluster_name", broker.cluster_name().unwrap_or_default()),
        (
            CLUSTER_IDENTITY,
            broker.cluster_identity().unwrap_or_default(),
        ),
        (
            "copyright",
            concat!("Licensed under ", env!("CARGO_PKG_LICENSE")),
        ),
    ] {
        properties.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    properties
}

/// The user and password in an authorization name, a user and a password, with zeros between.
fn plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
    Some((parts.next()?, parts.next()?))
}

fn amq_plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let field = |name| {
        TableRef::new(response)
            .get(name)
            .and_then(ValueRef::as_bytes)
    };
    Some((field("LOGIN")?, field("PASSWORD")?))
}

/// The client's value for a limit, where 0 leaves the choice to the broker.
fn negotiate(name: &str, asked: u32, min: u32, max: u32) -> Result<u32, Exception> {
    let bound = match asked {
        0 => return Ok(max),
        _ if asked < min => format!("lower than the minimum allowed value ({min})"),
        _ if asked > max => format!("higher than the maximum allowed value ({max})"),
        _ => return Ok(asked),
    };
    Err(Code::NotAllowed.because(format!("negotiated {name} = {asked} is {bound}")))
}

impl Connection {
    pub(super) fn greet(&mut self, broker: &mut Broker, header: &[u8; 8]) {
        if header != PROTOCOL_HEADER && header != OLD_PROTOCOL_HEADER {
            let header = header.escape_ascii();
            tracing::warn!(peer = %self.peer.address, "closing a connection: \"{header}\" is not AMQP 0-9-1");
            broker
                .output(self.id)
                .buffer()
                .extend_from_slice(PROTOCOL_HEADER);
            return self.enter_closing_state(broker, State::Closed);
        }
        let mechanisms: Vec<_> = self.offered_mechanisms().map(Mechanism::name).collect();
        let start = connection::Start {
            version_major: 0,
            version_minor: 9,
            server_properties: server_properties(broker),
            mechanisms: mechanisms.join(" ").into(),
            locales: "en_US".into(),
        };
        self.send(broker, 0, of!(Connection, connection, Start, start));
        self.state = State::Opening(Handshake::StartOk);
    }

    pub(super) fn shake_hands(
        &mut self,
        broker: &mut Broker,
        method: AMQPMethod,
    ) -> Result<(), Exception> {
        let step = mem::replace(&mut self.state, State::Opening(Handshake::StartOk));
        match (step, method) {
            (State::Opening(Handshake::StartOk), AMQPMethod::StartOk(start_ok)) => {
                self.start(broker, &start_ok)?;
            }
            (State::Opening(Handshake::TuneOk(applicant)), AMQPMethod::TuneOk(tune_ok)) => {
                self.tune(&tune_ok)?;
                self.state = State::Opening(Handshake::Open(applicant));
            }
            (State::Opening(Handshake::Open(applicant)), AMQPMethod::Open(open)) => {
                let session =
                    broker.begin_session(self.id, applicant.login, open.virtual_host.as_str())?;
                let client = Client {
                    protocol: "AMQP 0-9-1",
                    address: self.peer.address,
                    local_address: self.peer.local_address,
                    is_tls: self.peer.is_tls,
                    mechanism: applicant.mechanism,
                    frame_bytes_max: self.frame_bytes_max,
                    channel_max: self.channel_max,
                    heartbeat_seconds: self.heartbeat.interval_seconds(),
                    properties: applicant.properties,
                };
                broker.introduce(self.id, client);
                let (user, vhost) = (session.user(), session.vhost());
                tracing::info!(peer = %self.peer.address, ?user, ?vhost, "opened a connection");
                self.send(broker, 0, of!(Connection, connection, OpenOk));
                self.state = State::Running(session);
                self.time_limit = None;
            }
            _ => return Err(self.unexpected_method()),
        }
        Ok(())
    }

    fn offered_mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        let is_usable = |mechanism: &Mechanism| {
            *mechanism != Mechanism::External || self.peer.certificate_user.is_some()
        };
        self.config
            .auth_mechanisms
            .iter()
            .copied()
            .filter(is_usable)
    }

    fn start(&mut self, broker: &mut Broker, start_ok: &StartOk) -> Result<(), Exception> {
        self.capabilities = Capabilities::of(&start_ok.client_properties);
        let name = start_ok.mechanism.as_str();
        let login = match self.vouched.take() {
            Some(login) => Ok(login),
            None => {
                let credentials = self.credentials(name, start_ok.response.as_bytes())?;
                broker.log_in(credentials, self.peer.is_loopback)
            }
        };
        match login {
            Ok(login) => {
                let tune = connection::Tune {
                    channel_max: self.config.channel_max,
                    frame_max: self.config.frame_bytes_max,
                    heartbeat: self.config.heartbeat_seconds,
                };
                self.send(broker, 0, of!(Connection, connection, Tune, tune));
                // They are only for show, so nothing in them is a reason to refuse the client.
                let properties =
                    method::table(&start_ok.client_properties, self.config.table_depth_max);
                self.state = State::Opening(Handshake::TuneOk(Applicant {
                    login,
                    mechanism: name.to_owned(),
                    properties: properties.unwrap_or_default(),
                }));
            }
            Err(cause) => {
                tracing::warn!(peer = %self.peer.address, "refused a login: {cause}");
                if self.capabilities.authentication_failure_close {
                    return Err(Code::AccessRefused.because(format!(
                        "Login was refused using authentication mechanism {name}. \
                         For details see the broker logfile."
                    )));
                }
                self.enter_closing_state(broker, State::Closed);
            }
        }
        Ok(())
    }

    fn credentials<'a>(
        &'a self,
        name: &str,
        response: &'a [u8],
    ) -> Result<Credentials<'a>, Exception> {
        let with_password = |(user, password)| {
            let user = str::from_utf8(user).ok()?;
            Some(Credentials::Password { user, password })
        };
        let credentials = match self
            .offered_mechanisms()
            .find(|offered| offered.name() == name)
        {
            Some(Mechanism::Plain) => plain(response).and_then(with_password),
            Some(Mechanism::AmqPlain) => amq_plain(response).and_then(with_password),
            Some(Mechanism::External) => self
                .peer
                .certificate_user
                .as_deref()
                .map(Credentials::Certificate),
            None => {
                let cause = format!("unknown authentication mechanism '{name}'");
                return Err(Code::CommandInvalid.because(cause));
            }
        };
        credentials.ok_or_else(|| Code::SyntaxError.because(format!("invalid {name} response")))
    }

    fn tune(&mut self, tune_ok: &TuneOk) -> Result<(), Exception> {
        let (frame_max, channel_max) =
            (self.config.frame_bytes_max, self.config.channel_max.into());
        self.frame_bytes_max =
            negotiate("frame_max", tune_ok.frame_max, FRAME_BYTES_MIN, frame_max)? as usize;
        self.channel_max =
            negotiate("channel_max", tune_ok.channel_max.into(), 1, channel_max)? as u16;
        self.heartbeat = Heartbeat::new(tune_ok.heartbeat, self.now);
        Ok(())
    }
}
