//! Where the broker is, and how to open a stream to it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use crate::error::{Failure, Outcome};

const SOCKET_NAME: &str = "ctl.sock";

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Displays without its credentials.
pub(crate) enum Endpoint {
    /// A data directory.
    Local(PathBuf),
    Remote(Remote),
}

pub(crate) struct Remote {
    /// An IPv6 address is in brackets.
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    /// What a reverse proxy wants before `/api`.
    path_prefix: String,
    authorization: String,
}

impl Endpoint {
    /// Either option outranks both variables.
    pub(crate) fn choose(data_dir: Option<PathBuf>, url: Option<String>) -> Outcome<Self> {
        match (data_dir, url) {
            (Some(_), Some(_)) => Err(Failure::Usage("give --data-dir or --url, not both".into())),
            (Some(directory), None) => Ok(Self::Local(directory)),
            (None, url) => match url.or_else(|| variable("WARREN_URL")) {
                Some(url) => Remote::parse(&url).map(Self::Remote),
                None => {
                    let directory = variable("WARREN_DATA_DIR");
                    Ok(Self::Local(
                        directory.unwrap_or("warren-data".into()).into(),
                    ))
                }
            },
        }
    }

    pub(crate) fn start_request(&self, path: &str) -> hyper::http::request::Builder {
        let request = hyper::Request::builder();
        match self {
            Self::Local(_) => request.uri(format!("/api{path}")).header("host", "warren"),
            Self::Remote(remote) => request
                .uri(format!("{}/api{path}", remote.path_prefix))
                .header("host", format!("{}:{}", remote.host, remote.port))
                .header("authorization", &remote.authorization),
        }
    }

    pub(crate) async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let remote = match self {
            Self::Local(directory) => return Ok(Box::new(connect_local(directory).await?)),
            Self::Remote(remote) => remote,
        };
        let host = remote.host.trim_matches(['[', ']']);
        let socket = TcpStream::connect((host, remote.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &remote.tls else {
            return Ok(Box::new(socket));
        };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, socket).await?))
    }

    pub(crate) fn unreachable(&self, cause: io::Error) -> Failure {
        use io::ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
        let advice = match (self, cause.kind()) {
            (Self::Local(_), NotFound | ConnectionRefused) => {
                "; start one there, or give its --data-dir or --url"
            }
            (Self::Local(_), PermissionDenied) => "; run this as the user who runs the broker",
            _ => "",
        };
        Failure::Unreachable {
            place: self.to_string(),
            cause: format!("{cause}{advice}"),
            is_absent: matches!(cause.kind(), NotFound | ConnectionRefused),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(directory) => directory.join(SOCKET_NAME).display().fmt(formatter),
            Self::Remote(remote) => write!(formatter, "{}:{}", remote.host, remote.port),
        }
    }
}

impl Remote {
    /// No error quotes the URL, since any part of a malformed one may be a password.
    fn parse(url: &str) -> Outcome<Self> {
        let malformed = || {
            let shape = "http://[USER:PASSWORD@]HOST[:PORT], or the same with https";
            Failure::Usage(format!("the URL must look like {shape}"))
        };
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(malformed)?;
        // Split at the last @, so that a password needs no percent-encoding other than for %.
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let uri: Uri = format!("http://{place}").parse().map_err(|_| malformed())?;
        let (tls, usual_port) = match &scheme.to_ascii_lowercase()[..] {
            "http" => (None, 15672),
            "https" => (Some(tls_connector()), 15671),
            _ => return Err(malformed()),
        };
        let host = uri.host().ok_or_else(malformed)?;
        let port = match uri.authority().is_some_and(|it| it.as_str() == host) {
            true => usual_port,
            false => uri.port_u16().ok_or_else(malformed)?,
        };

        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let resolve = |given: &str, name| match given {
            "" => variable(name).unwrap_or("guest".into()).into_bytes(),
            _ => percent_decode_str(given).collect(),
        };
        let login = [
            resolve(user, "WARREN_USER"),
            resolve(password, "WARREN_PASSWORD"),
        ];
        let path = uri.path().trim_end_matches('/');
        Ok(Self {
            host: host.to_owned(),
            port,
            tls,
            path_prefix: path.strip_suffix("/api").unwrap_or(path).to_owned(),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(login.join(&b':'))),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Trusts the system's authorities, or those in `$SSL_CERT_FILE`.
fn tls_connector() -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(warren_net::provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has cipher suites")
        .with_root_certificates(roots);
    Arc::new(config.with_no_client_auth()).into()
}

async fn connect_local(directory: &Path) -> io::Result<UnixStream> {
    let path = directory.join(SOCKET_NAME);
    if cfg!(target_os = "linux") && SocketAddr::from_pathname(&path).is_err() {
        // A socket's address holds about 100 bytes, and the directory's descriptor is a short name.
        let directory = File::open(directory)?;
        let path = format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd());
        return UnixStream::connect(path).await;
    }
    UnixStream::connect(path).await
}
