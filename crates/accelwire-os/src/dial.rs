//! The TCP socket that a machine's `Dial` step asks for, which `std` cannot make.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};

/// Unanswered keep-alive probes after which a connection fails. They take the timeout's second half.
const PROBES: u32 = 5;

/// tcp(7) takes whole seconds, and the kernel no more than this many.
const LONGEST_KEEP_ALIVE_SECONDS: u64 = 32767;

/// Starts a TCP connection with `TCP_NODELAY`, from `source` if there is one, and does not wait.
///
/// The socket never blocks. Until it has connected, reads and writes give `WouldBlock`. If it cannot
/// connect, it becomes ready, and the next read or write gives the reason.
///
/// ```
/// use accelwire_os::{Clock, Watch};
/// use std::{io::Write, net::TcpListener, os::fd::AsFd, time::Duration};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let mut socket = accelwire_os::dial(listener.local_addr()?, None)?;
/// accelwire_os::keep_alive(&socket, Duration::from_secs(60))?;
///
/// accelwire_os::poll(&mut [Watch::new(socket.as_fd(), false, true)], &Clock::new(), None)?;
/// assert_eq!(socket.write(b"hello")?, 5);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn dial(address: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let stream = TcpStream::from(socket::socket(family, SockType::Stream, flags, None)?);
    stream.set_nodelay(true)?;
    if let Some(source) = source {
        socket::bind(stream.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(source, 0)))?;
    }
    match socket::connect(stream.as_raw_fd(), &SockaddrStorage::from(address)) {
        Ok(()) | Err(Errno::EINPROGRESS) => Ok(stream),
        Err(error) => Err(error.into()),
    }
}

/// Makes an idle connection fail once the peer's host has not answered for about `timeout`.
/// `Duration::MAX` leaves the socket as it is.
pub fn keep_alive(stream: &TcpStream, timeout: Duration) -> io::Result<()> {
    if timeout == Duration::MAX {
        return Ok(());
    }
    let seconds = |time: Duration| time.as_secs().clamp(1, LONGEST_KEEP_ALIVE_SECONDS) as u32;
    socket::setsockopt(stream, sockopt::TcpKeepIdle, &seconds(timeout / 2))?;
    socket::setsockopt(stream, sockopt::TcpKeepInterval, &seconds(timeout / 2 / PROBES))?;
    socket::setsockopt(stream, sockopt::TcpKeepCount, &PROBES)?;
    Ok(socket::setsockopt(stream, sockopt::KeepAlive, &true)?)
}
