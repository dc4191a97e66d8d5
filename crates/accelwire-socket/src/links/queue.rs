//! A TCP socket's send queue.

#![expect(unsafe_code, reason = "the queue's length is known only to an ioctl")]

use std::net::TcpStream;
use std::os::fd::AsRawFd;

// tcp(7) calls it SIOCOUTQ. It counts what is unsent and what is unacknowledged.
nix::ioctl_read_bad!(queued_bytes, nix::libc::TIOCOUTQ, nix::libc::c_int);

/// How much of what was written the peer has not acknowledged. A reset does not clear it.
pub(super) fn unacknowledged(socket: &TcpStream) -> Option<usize> {
    let mut count = 0;
    // SAFETY: the socket is open, and the call writes one int, which `count` is.
    unsafe { queued_bytes(socket.as_raw_fd(), &mut count) }.ok()?;
    count.try_into().ok()
}
