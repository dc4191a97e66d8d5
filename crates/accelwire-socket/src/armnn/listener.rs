//! The abstract Unix socket on which a profiler listens and to which Arm NN connects.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use accelwire_os::{Clock, Wake, Watch};
use socket2::{Domain, SockAddr, Socket, Type};

use super::Error;
use crate::nonblocking::attempt;

/// The name that is compiled into Arm NN.
#[doc(alias = "gatord_namespace")]
pub const SOCKET_NAME: &str = "gatord_namespace";

/// The length of `sun_path`, less the NUL that marks a name as abstract.
const PADDED_LENGTH: usize = 107;

/// Where devices connect. Any process in the network namespace can, as there are no permissions.
#[derive(Debug)]
#[doc(alias = "ConnectionHandler")]
pub struct Listener {
    socket: UnixListener,
}

lend_socket!(Listener, socket);

impl Listener {
    /// Listens on `name`, padded with NULs as Arm NN pads it. Do this before the application
    /// starts, because it tries to connect only once.
    pub fn bind(name: &str) -> Result<Self, Error> {
        let bind = || {
            let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
            socket.bind(&padded(name)?)?;
            socket.listen(i32::MAX)?;
            Ok(Self { socket: socket.into() })
        };
        bind().map_err(|source| Error::Bind { name: name.into(), source })
    }

    /// Waits for the next connection.
    #[doc(alias = "GetNewBasePipeServer")]
    pub fn accept(&self, timeout: Option<Duration>) -> Result<UnixStream, Error> {
        let clock = Clock::new();
        let deadline = clock.after(timeout);
        loop {
            if let Some((stream, _)) = attempt(|| self.socket.accept())? {
                return Ok(stream);
            }
            let watch = Watch::new(self.as_fd(), true, false);
            if accelwire_os::poll(&mut [watch], &clock, deadline)? == 0 {
                return Err(Error::TimedOut);
            }
        }
    }

    /// Always nothing: a listener needs a call only when its socket is readable.
    pub fn next_wake(&self) -> Wake {
        Wake::default()
    }
}

/// The socket is non-blocking.
impl From<Listener> for OwnedFd {
    fn from(listener: Listener) -> Self {
        listener.socket.into()
    }
}

/// Connects to the host that listens on `name`, as a device does. It waits only while the host's
/// backlog is full.
pub fn connect(name: &str) -> Result<UnixStream, Error> {
    dial(name, Type::STREAM).map_err(|source| Error::Connect { name: name.into(), source })
}

/// As [`connect`], but gives `None` instead of waiting, and the socket is non-blocking.
pub fn try_connect(name: &str) -> Result<Option<UnixStream>, Error> {
    attempt(|| dial(name, Type::STREAM.nonblocking()))
        .map_err(|source| Error::Connect { name: name.into(), source })
}

fn dial(name: &str, kind: Type) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, kind, None)?;
    socket.connect(&padded(name)?)?;
    Ok(socket.into())
}

/// Trailing NULs are part of an abstract name, so the unpadded name is another socket.
fn padded(name: &str) -> io::Result<SockAddr> {
    let padding = "\0".repeat(PADDED_LENGTH.saturating_sub(name.len()));
    SockAddr::unix(format!("\0{name}{padding}"))
}
