//! Reaching one end of a link, on this broker or another.

use std::io;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use tokio::time::timeout;
use warren_amqp::CLUSTER_IDENTITY;
use warren_client::{Connection, Identity, Socket, Tls, connect};

use crate::error::{Error, Result};
use crate::host::Host;
use crate::plan::Plan;
use crate::settings::Address;

/// A link's plan, and the broker that it runs in.
#[derive(Clone)]
pub struct Dialer {
    pub host: Arc<dyn Host>,
    pub plan: Arc<Plan>,
}

impl Dialer {
    /// Tries each address once, starting at the `turn`th, and gives the last error if none answers.
    pub async fn dial<'a>(
        &self,
        addresses: &'a [Address],
        turn: usize,
    ) -> Result<(Connection, &'a Address)> {
        let mut failure = None;
        for offset in 0..addresses.len() {
            let address = &addresses[(turn + offset) % addresses.len()];
            let limit = address.connect_timeout();
            match timeout(limit, self.open(address)).await {
                Ok(Ok(connection)) => return Ok((connection, address)),
                Ok(Err(error)) => failure = Some(error),
                Err(elapsed) => failure = Some(unreachable(address, elapsed.into())),
            }
        }
        Err(failure.expect("a plan has an address for each end"))
    }

    async fn open(&self, address: &Address) -> Result<Connection> {
        let (socket, name) = (self.socket(address).await?, self.plan.name.to_string());
        let identity = Identity {
            product: "Warren",
            name: &name,
        };
        let connection = Connection::open(socket, &address.uri, identity, 1).await?;
        // A URI may lead back here by any name. It would then come from this machine, where the
        // default user's well-known password works.
        let theirs = connection.server.text(CLUSTER_IDENTITY);
        self.host.with(|broker| {
            let (plan, vhost) = (&self.plan, &address.uri.vhost);
            // They were let into the link's own vhost when they made their part.
            let coauthors = plan.coauthors.iter().filter(|_| *vhost != plan.name.vhost);
            let mut authors = plan.author.iter().chain(coauthors);
            if theirs.as_deref() != broker.cluster_identity() {
                return Ok(());
            }
            authors.try_for_each(|author| broker.admit_link(author, vhost))?;
            let login = plan.author.as_deref().zip(address.password_user());
            login.map_or(Ok(()), |(author, user)| {
                broker.admit_link_user(author, user)
            })
        })?;
        Ok(connection)
    }

    async fn socket(&self, address: &Address) -> Result<Box<dyn Socket>> {
        if address.is_local() {
            let author = self.plan.author.as_deref();
            let login = self.host.with(|broker| address.log_in(broker, author))?;
            return Ok(Arc::clone(&self.host).connect(login));
        }
        let authority = &address.uri.authority;
        let mut tls = None;
        // The files are read at each attempt, so that a renewed certificate needs no restart.
        if let Some(options) = address.tls.clone() {
            let host = authority.host.clone();
            let loaded = spawn_blocking(move || Tls::load(&options, &host)).await;
            tls = Some(loaded.map_err(|cause| unreachable(address, cause.into()))??);
        }
        let socket = connect(&authority.host, authority.port, tls.as_ref()).await;
        socket.map_err(|cause| unreachable(address, cause))
    }
}

fn unreachable(address: &Address, cause: io::Error) -> Error {
    let address = address.to_string();
    warren_client::Error::Connect { address, cause }.into()
}
