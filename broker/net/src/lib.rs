//! Everything between a port and a protocol's first byte: listening, the PROXY header and TLS.
//!
//! ```no_run
//! # async fn run(config: warren_config::Config) -> Result<(), warren_net::NetError> {
//! // Binding comes first, so that a port in use stops the broker before it changes anything.
//! let ports = warren_net::bind(&config)?;
//! // ... recover the store ...
//! for port in ports {
//!     let listener = port.listen()?;
//!     tokio::spawn(listener.serve(|_stream, peer| async move {
//!         println!("{} connected", peer.address);
//!     }));
//! }
//! # Ok(())
//! # }
//! ```

mod error;
mod expiry;
mod listener;
mod proxy;
mod stream;
mod tls;
mod version_one;

pub use error::NetError;
pub use expiry::CertificateFile;
pub use listener::{Listener, Port, bind, bind_http};
pub use stream::{Peer, Stream};
pub use tls::provider;
