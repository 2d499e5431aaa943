//! From a URI to a socket, with TLS where it asks for that.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use amq_protocol::uri::{AMQPScheme, AMQPUri};
use warren_client::{Connection, Identity, Tls, TlsError, TlsOptions, Trust, connect};

use crate::error::{Error, Result, require};
use crate::flags::Flags;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

struct Endpoint {
    uri: AMQPUri,
    tls: Option<Tls>,
}

/// Connects to the brokers in turn.
pub struct Dialer {
    endpoints: Vec<Endpoint>,
    dialed: AtomicUsize,
}

impl Dialer {
    pub fn new(flags: &Flags) -> Result<Self> {
        let uris = if flags.uris.is_empty() {
            std::slice::from_ref(&flags.uri)
        } else {
            &flags.uris
        };
        let endpoints = uris.iter().map(|uri| Endpoint::new(uri, flags));
        Ok(Self {
            endpoints: endpoints.collect::<Result<_>>()?,
            dialed: AtomicUsize::new(0),
        })
    }

    /// Logs in, and opens the channels from 1 to `channels`.
    pub async fn dial(&self, name: &str, channels: u16) -> Result<Connection> {
        let turn = self.dialed.fetch_add(1, Ordering::Relaxed);
        let endpoint = &self.endpoints[turn % self.endpoints.len()];
        let authority = &endpoint.uri.authority;
        let failed = |cause| warren_client::Error::Connect {
            address: format!("{}:{}", authority.host, authority.port),
            cause,
        };
        let login = async {
            let socket = connect(&authority.host, authority.port, endpoint.tls.as_ref()).await;
            let product = "warren perf";
            // Without heartbeats, a consumer may leave its socket unread as long as its rate asks.
            let identity = Identity { product, name };
            Connection::open(socket.map_err(failed)?, &endpoint.uri, identity, channels).await
        };
        let outcome = tokio::time::timeout(CONNECT_TIMEOUT, login).await;
        Ok(outcome.map_err(|elapsed| failed(elapsed.into()))??)
    }
}

impl Endpoint {
    fn new(text: &str, flags: &Flags) -> Result<Self> {
        // The text is never repeated, because it holds a password.
        let uri: AMQPUri = text
            .parse()
            .map_err(|cause| Error::Usage(format!("bad URI: {cause}")))?;
        require(
            !text.contains('?'),
            "parameters after ? in a URI are not supported",
        )?;
        let secure = uri.scheme == AMQPScheme::AMQPS;
        require(
            secure == flags.ca_file.is_some(),
            "amqps:// and --ca-file need each other",
        )?;
        let Some(path) = &flags.ca_file else {
            return Ok(Self { uri, tls: None });
        };
        let options = TlsOptions {
            trust: Trust::Authorities(path.clone()),
            server_name: flags.server_name_indication.clone(),
            ..TlsOptions::default()
        };
        let tls = Tls::load(&options, &uri.authority.host).map_err(|cause| match cause {
            TlsError::File(..) => Error::Usage(format!("--ca-file {cause}")),
            TlsError::Name(_) => Error::Usage(cause.to_string()),
        })?;
        Ok(Self {
            uri,
            tls: Some(tls),
        })
    }
}
