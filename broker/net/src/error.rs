//! Why the broker cannot start listening.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A fault found at start-up. Each is one line.
#[derive(Debug, thiserror::Error)]
pub enum NetError {
    /// The address is in use, not this machine's, or not allowed.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// A certificate or key cannot be used.
    #[error("{section}.{key} {}: {cause}", path.display())]
    TlsFile {
        /// The start of the key that names the file.
        section: &'static str,
        /// The end of the key that names the file.
        key: &'static str,
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}
