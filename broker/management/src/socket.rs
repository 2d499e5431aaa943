//! The socket in the data directory, through which its owner manages the broker.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixListener;

const NAME: &str = "ctl.sock";
const BACKLOG_CONNECTIONS: i32 = 128;

/// The file goes when this is dropped.
pub(crate) struct ControlSocket {
    pub listener: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    /// The caller holds the directory's lock, so a socket that is there already is a dead broker's.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let path = directory.join(NAME);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        bind_in(&socket, directory)?;
        // Nobody can connect before it listens, so the mode that it was made with does not matter.
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        socket.set_nonblocking(true)?;
        socket.listen(BACKLOG_CONNECTIONS)?;
        let listener = UnixListener::from_std(socket.into())?;
        Ok(Self { listener, path })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // One that stays is replaced at the next start.
        let _ = fs::remove_file(&self.path);
    }
}

/// A socket's address holds about 100 bytes, so the directory is named by a descriptor.
#[cfg(target_os = "linux")]
fn bind_in(socket: &Socket, directory: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let directory = fs::File::open(directory)?;
    let path = format!("/proc/self/fd/{}/{NAME}", directory.as_raw_fd());
    socket.bind(&SockAddr::unix(path)?)
}

#[cfg(not(target_os = "linux"))]
fn bind_in(socket: &Socket, directory: &Path) -> io::Result<()> {
    socket.bind(&SockAddr::unix(directory.join(NAME))?)
}
