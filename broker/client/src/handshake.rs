//! From the protocol header to open channels.

use amq_protocol::protocol::{AMQPClass, connection};
use amq_protocol::types::{AMQPValue, FieldTable, LongString};
use amq_protocol::uri::{AMQPUri, SASLMechanism};
use warren_routing::{Table, Value};

use crate::connection::{Connection, Socket};
use crate::error::{Error, Result};
use crate::method;
use crate::methods::{field_table, short, unexpected};

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
const FRAME_BYTES_MIN: u32 = 4096;
const FRAME_BYTES_MAX: u32 = 128 << 10;

const CAPABILITIES: [&str; 5] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "publisher_confirms",
];

/// How a connection appears in the broker's listings.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    /// The program.
    pub product: &'a str,
    /// What the connection is for.
    pub name: &'a str,
}

/// What a broker says of itself.
#[derive(Clone, Debug, Default)]
pub struct Server(FieldTable);

impl Server {
    /// A property such as `product` or `cluster_name`.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.0.inner().get(name)? {
            AMQPValue::LongString(text) => Some(String::from_utf8_lossy(text.as_bytes()).into()),
            _ => None,
        }
    }

    /// The major and minor version, if it calls itself RabbitMQ.
    pub fn rabbitmq_version(&self) -> Option<(u32, u32)> {
        self.text("product").filter(|name| name == "RabbitMQ")?;
        let version = self.text("version")?;
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    }
}

impl Connection {
    /// Logs in as `uri` says, and opens the channels from 1 to `channels`. There are heartbeats only
    /// if the URI asks for them. The caller sets the time limit.
    pub async fn open(
        socket: Box<dyn Socket>,
        uri: &AMQPUri,
        identity: Identity<'_>,
        channels: u16,
    ) -> Result<Self> {
        let mut this = Self::new(socket, FRAME_BYTES_MAX as usize);
        this.output.extend_from_slice(PROTOCOL_HEADER);
        this.server = match this.receive().await? {
            AMQPClass::Connection(connection::AMQPMethod::Start(start)) => {
                Server(start.server_properties)
            }
            other => return Err(unexpected(&other)),
        };
        let tune = match this.call(0, start_ok(uri, identity)?).await? {
            AMQPClass::Connection(connection::AMQPMethod::Tune(offer)) => tune(&offer, uri),
            other => return Err(unexpected(&other)),
        };
        if (1..channels).contains(&tune.channel_max) {
            let cause = format!(
                "the broker allows {} channels on a connection",
                tune.channel_max
            );
            return Err(Error::Unsendable(cause));
        }
        this.frame_bytes_max = tune.frame_max as usize;
        this.set_heartbeat(tune.heartbeat);
        let tune_ok = connection::AMQPMethod::TuneOk(tune);
        this.send(0, AMQPClass::Connection(tune_ok))?;

        let virtual_host = short(&uri.vhost)?;
        this.call(0, method!(Connection, connection::Open { virtual_host }))
            .await?;
        for channel in 1..=channels {
            this.call(channel, method!(Channel, channel::Open {}))
                .await?;
        }
        Ok(this)
    }
}

fn start_ok(uri: &AMQPUri, identity: Identity<'_>) -> Result<AMQPClass> {
    let capabilities = Table::from_iter(CAPABILITIES.map(|name| (name, true)));
    let properties = Table::from_iter([
        ("product", Value::from(identity.product)),
        ("connection_name", identity.name.into()),
        ("capabilities", capabilities.into()),
    ]);
    let (mechanism, login) = (
        uri.query.auth_mechanism.unwrap_or_default(),
        &uri.authority.userinfo,
    );
    let mut response = Vec::new();
    match mechanism {
        SASLMechanism::Plain => {
            response.extend(format!("\0{}\0{}", login.username, login.password).bytes())
        }
        SASLMechanism::AMQPlain => {
            let fields = [("LOGIN", &*login.username), ("PASSWORD", &*login.password)];
            Table::from_iter(fields).encode_fields(&mut response);
        }
        SASLMechanism::External | SASLMechanism::Anonymous => {}
        SASLMechanism::RabbitCrDemo => {
            let cause = format!("the mechanism {mechanism} is not supported");
            return Err(Error::Unsendable(cause));
        }
    }
    Ok(method!(
        Connection,
        connection::StartOk {
            client_properties: field_table(&properties)?,
            mechanism: mechanism.name().into(),
            response: LongString::from(response),
            locale: "en_US".into(),
        }
    ))
}

/// Takes the lower of each limit, where zero means none.
fn tune(offer: &connection::Tune, uri: &AMQPUri) -> connection::TuneOk {
    let frames = [offer.frame_max, uri.query.frame_max.unwrap_or(0)];
    let frame_max = frames.into_iter().filter(|&limit| limit > 0).min();
    let channels = [offer.channel_max, uri.query.channel_max.unwrap_or(0)];
    let channel_max = channels.into_iter().filter(|&limit| limit > 0).min();
    connection::TuneOk {
        channel_max: channel_max.unwrap_or(0),
        frame_max: frame_max
            .unwrap_or(FRAME_BYTES_MAX)
            .clamp(FRAME_BYTES_MIN, FRAME_BYTES_MAX),
        heartbeat: uri.query.heartbeat.unwrap_or(0),
    }
}
