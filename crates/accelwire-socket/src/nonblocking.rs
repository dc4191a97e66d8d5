//! The socket calls that every protocol's adapter makes in the same way.

use std::io::{self, ErrorKind};

/// Makes a non-blocking call, again if a signal interrupts it. `None` means it would block.
#[inline]
pub(crate) fn attempt<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<Option<T>> {
    loop {
        match call() {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}

/// Starts to connect. Until that ends, reads and writes would block; if it fails, they fail.
#[cfg(feature = "cdi")]
pub(crate) fn dial(address: std::net::SocketAddr) -> io::Result<std::net::TcpStream> {
    use nix::errno::Errno;
    use socket2::{Domain, Socket, Type};

    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(Errno::EINPROGRESS as i32) => Err(error),
        _ => Ok(socket.into()),
    }
}
