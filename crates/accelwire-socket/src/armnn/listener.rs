//! The abstract Unix socket on which a profiler listens and to which Arm NN connects.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use accelwire_os::{Clock, DropLog, Wake, Watch};
use nix::sys::socket::{getsockopt, sockopt};
use socket2::{Domain, SockAddr, Socket, Type};

use super::Error;
use crate::nonblocking::attempt;

/// The name that is compiled into Arm NN.
#[doc(alias = "gatord_namespace")]
pub const SOCKET_NAME: &str = "gatord_namespace";

/// The length of `sun_path`, less the NUL that marks a name as abstract.
const PADDED_LENGTH: usize = 107;

/// Refused connections that are kept open. Beyond it, the oldest is closed.
const MAX_REFUSED: usize = 128;

/// So that a flood of strangers cannot hold a call beyond its timeout.
const REFUSALS_PER_TURN: usize = 64;

/// Where devices connect.
///
/// An abstract socket has no permissions, so any process in the network namespace can connect.
/// [`accept`](Self::accept) gives only those of this process's user, unless you
/// [`admit`](Self::admit) others.
///
/// A refused connection is neither read nor answered, so Arm NN goes on unprofiled after 3 s. The
/// newest 128 stay open as long as the listener, because closing one can abort its application.
#[doc(alias = "ConnectionHandler")]
pub struct Listener {
    socket: UnixListener,
    rule: Box<dyn Fn(&Credentials) -> bool + Send + Sync>,
    refused: Mutex<Refused>,
}

/// Who made a connection, as the kernel noted at that moment. Unlike the stream's metadata, a peer
/// cannot make it up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "SO_PEERCRED")]
pub struct Credentials {
    /// Its process. `None` if that is outside our PID namespace.
    pub pid: Option<u32>,
    /// Its effective user.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
}

#[derive(Default)]
struct Refused {
    sockets: VecDeque<UnixStream>,
    log: DropLog,
    /// The last call left connections waiting.
    is_behind: bool,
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
            let rule = Box::new(Credentials::is_own_user);
            Ok(Self { socket: socket.into(), rule, refused: Mutex::default() })
        };
        bind().map_err(|source| Error::Bind { name: name.into(), source })
    }

    /// Accepts the peers for which `rule` is true, instead of [our own user's](Credentials::is_own_user).
    ///
    /// ```
    /// # use accelwire_socket::armnn::Listener;
    /// # let name = format!("accelwire-admit-{}", std::process::id());
    /// let mut listener = Listener::bind(&name)?;
    /// listener.admit(|peer| peer.is_own_user() || peer.uid == 1001);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn admit(&mut self, rule: impl Fn(&Credentials) -> bool + Send + Sync + 'static) {
        self.rule = Box::new(rule);
    }

    /// Waits for the next connection that is admitted. [`Credentials::of`] tells whose it is.
    #[doc(alias = "GetNewBasePipeServer")]
    pub fn accept(&self, timeout: Option<Duration>) -> Result<UnixStream, Error> {
        let clock = Clock::new();
        let deadline = clock.after(timeout);
        loop {
            if let Some(stream) = self.next_admitted()? {
                return Ok(stream);
            }
            let watch = Watch::new(self.as_fd(), true, false);
            if deadline.is_some_and(|deadline| deadline <= clock.now())
                || accelwire_os::poll(&mut [watch], &clock, deadline)? == 0
            {
                return Err(Error::TimedOut);
            }
        }
    }

    /// Hands over the refused connections that are still open, to keep them beyond the listener.
    pub fn take_refused(&self) -> Vec<UnixStream> {
        let mut refused = self.refused();
        refused.sockets.drain(..).filter(is_open).collect()
    }

    /// When to call next, besides when the socket is readable: at once, if the last call timed out
    /// while it was refusing connections.
    pub fn next_wake(&self) -> Wake {
        let mut wake = Wake::default();
        wake.timeout = self.refused().is_behind.then_some(Duration::ZERO);
        wake
    }

    fn next_admitted(&self) -> Result<Option<UnixStream>, Error> {
        self.refused().is_behind = false;
        for _ in 0..REFUSALS_PER_TURN {
            let stream = match attempt(|| self.socket.accept()) {
                Ok(Some((stream, _))) => stream,
                Ok(None) => return Ok(None),
                // Strangers must not use up the descriptors that an admitted peer needs.
                Err(_) if self.refused().sockets.pop_front().is_some() => continue,
                Err(error) => return Err(error.into()),
            };
            let peer = Credentials::of(&stream)?;
            if (self.rule)(&peer) {
                return Ok(Some(stream));
            }
            self.refused().add(stream, &peer);
        }
        self.refused().is_behind = true;
        Ok(None)
    }

    fn refused(&self) -> MutexGuard<'_, Refused> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("socket", &self.socket).finish_non_exhaustive()
    }
}

impl Credentials {
    /// Those of the peer of a Unix socket, such as an accepted one or a [`Profiler`](super::Profiler).
    pub fn of(socket: impl AsFd) -> Result<Self, Error> {
        let peer = getsockopt(&socket, sockopt::PeerCredentials).map_err(io::Error::from)?;
        let pid = u32::try_from(peer.pid()).ok().filter(|&pid| pid != 0);
        Ok(Self { pid, uid: peer.uid(), gid: peer.gid() })
    }

    /// Whether the peer runs as this process's effective user.
    pub fn is_own_user(&self) -> bool {
        self.uid == nix::unistd::geteuid().as_raw()
    }
}

/// Such as `pid 4242 of uid 1000`.
impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(f, "pid {pid} of uid {}", self.uid),
            None => write!(f, "a process of uid {} in another PID namespace", self.uid),
        }
    }
}

impl Refused {
    fn add(&mut self, socket: UnixStream, peer: &Credentials) {
        self.log.note(format_args!("not profiling {peer}, which is not admitted"));
        self.sockets.retain(is_open);
        if self.sockets.len() >= MAX_REFUSED {
            self.sockets.pop_front();
        }
        self.sockets.push_back(socket);
    }
}

/// A watch for nothing reports only a hang-up.
fn is_open(socket: &UnixStream) -> bool {
    let (clock, watch) = (Clock::new(), Watch::new(socket.as_fd(), false, false));
    !accelwire_os::poll(&mut [watch], &clock, Some(clock.now())).is_ok_and(|ready| ready > 0)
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
