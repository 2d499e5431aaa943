//! The listeners, and the thread that serves them.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::http::{Request, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tower_service::Service;
use warren_config::Config;
use warren_links::Links;
use warren_net::{CertificateFile, Listener, NetError, Port};

use crate::api::{Api, Endpoint, Host, Process};
use crate::call::DEFAULT_EXCHANGE;
use crate::guard::Visitor;
use crate::socket::ControlSocket;
use crate::{metrics, routes};

/// How long a connection may take over a request's head, or stay idle between two requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
const HEAD_BYTES_MAX: usize = 64 << 10;
/// With no descriptor free the socket stays readable, so retrying at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Why the server did not start.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    /// A port cannot be opened.
    #[error(transparent)]
    Net(#[from] NetError),
    /// The system refused a thread or a descriptor.
    #[error("cannot start the management server: {0}")]
    Runtime(#[from] io::Error),
}

/// The ports of the API and the metrics. They are bound, and still refuse connections.
pub struct Ports {
    management: Vec<Port>,
    prometheus: Vec<Port>,
    /// Those of AMQP's listeners, and those of the API's.
    certificates: [Vec<CertificateFile>; 2],
}

impl Ports {
    /// Loads the certificates and binds the configured ports.
    pub fn bind(config: &Config) -> Result<Self, NetError> {
        let http = &config.http;
        Ok(Self {
            management: warren_net::bind_http(&http.management, http.tls.as_ref())?,
            prometheus: warren_net::bind_http(&http.prometheus, None)?,
            certificates: [&config.tls, &http.tls]
                .map(|tls| tls.iter().flat_map(CertificateFile::all_of).collect()),
        })
    }
}

/// The node that is to be managed.
pub struct Site {
    /// What owns its broker.
    pub host: Arc<dyn Host>,
    /// What it runs in.
    pub process: Arc<dyn Process>,
    /// Its configuration.
    pub config: Arc<Config>,
    /// Its shovels and federation links.
    pub links: Links,
    /// Its data directory, which it has locked.
    pub data_directory: PathBuf,
    /// Where it serves AMQP, and whether over TLS.
    pub amqp_addresses: Vec<(SocketAddr, bool)>,
}

/// The running server. Dropping it closes its listeners and connections, and waits for its thread.
pub struct Server {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Opens the ports and the socket in the data directory, and starts taking samples.
    pub fn start(ports: Ports, site: Site) -> Result<Self, ServerError> {
        let (report, started) = std::sync::mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("management".to_owned());
        let thread = thread.spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            match builder.enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    let _ = report.send(listen(ports, site));
                    let _ = stopped.await;
                }),
                Err(cause) => drop(report.send(Err(cause.into()))),
            }
        })?;
        let running = Some((stop, thread));
        let server = Self { running };
        started.recv().map_err(io::Error::other)?.map(|()| server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has ended the process.
            let _ = thread.join();
        }
    }
}

fn listen(ports: Ports, site: Site) -> Result<(), ServerError> {
    let open = |ports: Vec<Port>| ports.into_iter().map(Port::listen).collect();
    let [management, prometheus]: [Result<Vec<Listener>, _>; 2] =
        [ports.management, ports.prometheus].map(open);
    let (management, prometheus) = (management?, prometheus?);

    let ends = |listeners: &[Listener]| {
        listeners
            .iter()
            .map(|it| (it.address(), it.is_tls()))
            .collect()
    };
    let [of_amqp, of_http] = ports.certificates;
    let kinds = [
        (["amqp", "amqp/ssl"], site.amqp_addresses, of_amqp),
        (["http", "https"], ends(&management), of_http),
        (
            ["http/prometheus", "https/prometheus"],
            ends(&prometheus),
            Vec::new(),
        ),
    ];
    let endpoints = kinds.into_iter().flat_map(|(names, ends, certificates)| {
        ends.into_iter().map(move |(address, is_tls)| Endpoint {
            protocol: names[usize::from(is_tls)],
            address,
            is_tls,
            certificates: if is_tls {
                certificates.clone()
            } else {
                Vec::new()
            },
        })
    });
    let system = rustix::system::uname();
    let machine = system.nodename().to_string_lossy().into_owned();
    let api = Arc::new(Api {
        host: site.host,
        process: site.process,
        config: site.config,
        links: site.links,
        node: format!("warren@{machine}"),
        machine,
        endpoints: endpoints.collect(),
        data_directory: std::path::absolute(site.data_directory)?,
    });
    tokio::spawn(Arc::clone(&api).keep_sampling());

    let router = routes::router(&api);
    match ControlSocket::open(&api.data_directory) {
        Ok(socket) => drop(tokio::spawn(serve_owner(socket, router.clone()))),
        // Some file systems hold no sockets, and the broker is of use without one.
        Err(cause) => tracing::warn!("warren ctl will need --url: cannot make ctl.sock: {cause}"),
    }
    for listener in management {
        let purpose = if listener.is_tls() { "HTTPS" } else { "HTTP" };
        serve_port(listener, purpose, router.clone());
    }
    for listener in prometheus {
        serve_port(listener, "Prometheus", metrics::router(&api));
    }
    Ok(())
}

fn serve_port(listener: Listener, purpose: &str, router: Router) {
    tracing::info!("listening for {purpose} on {}", listener.address());
    tokio::spawn(listener.serve(|stream, peer| converse(stream, Visitor::Network(peer), router)));
}

async fn serve_owner(socket: ControlSocket, router: Router) {
    loop {
        let accepted = socket.listener.accept().await;
        match accepted.and_then(|(stream, _)| Ok((stream.as_fd().try_clone_to_owned()?, stream))) {
            Ok((copy, stream)) => {
                tokio::spawn(converse(
                    stream,
                    Visitor::Owner(copy.into()),
                    router.clone(),
                ));
            }
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, visitor: Visitor, router: Router) {
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(visitor.clone());
        if let Some(uri) = plain_form(request.uri()) {
            *request.uri_mut() = uri;
        }
        router.clone().call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new());
    builder.header_read_timeout(HEAD_TIMEOUT);
    builder.max_header_size(HEAD_BYTES_MAX);
    let served = builder.serve_connection(TokioIo::new(stream), service);
    if let Err(cause) = served.await {
        tracing::debug!("an HTTP connection ended: {cause}");
    }
}

/// RabbitMQ lets a path end in a slash, and lets the default exchange's name be left empty.
fn plain_form(uri: &Uri) -> Option<Uri> {
    let mut segments = Vec::from_iter(uri.path().split('/'));
    if let ["", "api", "exchanges", _, name @ "", _, ..] = &mut segments[..] {
        *name = DEFAULT_EXCHANGE;
    }
    if segments.len() > 2 {
        segments.pop_if(|last| last.is_empty());
    }
    let query = uri.query().unwrap_or_default();
    format!("{}?{query}", segments.join("/")).parse().ok()
}
