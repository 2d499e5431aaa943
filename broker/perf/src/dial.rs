//! From a URI to a socket, with TLS where it asks for that.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use amq_protocol::uri::{AMQPScheme, AMQPUri};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::error::{Error, Result, require};
use crate::flags::Flags;
use crate::link::{Link, Socket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

struct Endpoint {
    uri: AMQPUri,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

/// Connects to the brokers in turn.
pub struct Dialer {
    endpoints: Vec<Endpoint>,
    dialed: usize,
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
            dialed: 0,
        })
    }

    /// Logs in, and opens the channels from 1 to `channels`.
    pub async fn dial(&mut self, name: &str, channels: u16) -> Result<Link> {
        let endpoint = &self.endpoints[self.dialed % self.endpoints.len()];
        self.dialed += 1;
        let authority = &endpoint.uri.authority;
        let failed = |cause| Error::Connect {
            address: format!("{}:{}", authority.host, authority.port),
            cause,
        };
        let login = async {
            let socket = endpoint.connect().await.map_err(failed)?;
            Link::open(socket, &endpoint.uri, name, channels).await
        };
        let outcome = tokio::time::timeout(CONNECT_TIMEOUT, login).await;
        outcome.map_err(|elapsed| failed(elapsed.into()))?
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
        let name = flags
            .server_name_indication
            .as_ref()
            .unwrap_or(&uri.authority.host);
        let name = ServerName::try_from(name.clone())
            .map_err(|cause| Error::Usage(format!("{name:?}: {cause}")))?;
        let connector =
            trusting(path).map_err(|cause| Error::Usage(format!("--ca-file {path:?}: {cause}")))?;
        Ok(Self {
            uri,
            tls: Some((connector, name)),
        })
    }

    async fn connect(&self) -> io::Result<Box<dyn Socket>> {
        let authority = &self.uri.authority;
        let socket = TcpStream::connect((authority.host.as_str(), authority.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), socket).await?),
            None => Box::new(socket),
        })
    }
}

#[allow(
    deprecated,
    reason = "ring is marked for lacking post-quantum key exchange"
)]
fn trusting(path: &Path) -> std::result::Result<TlsConnector, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    Ok(Arc::new(config).into())
}
