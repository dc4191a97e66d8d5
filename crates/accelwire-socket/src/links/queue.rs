//! A TCP socket's send queue.

#![expect(unsafe_code, reason = "the queue's length is known only to an ioctl")]

use std::net::TcpStream;
use std::os::fd::AsRawFd;

// tcp(7) calls it SIOCOUTQ. It counts what is unsent and what is unacknowledged.
nix::ioctl_read_bad!(queued_bytes, nix::libc::TIOCOUTQ, nix::libc::c_int);

/// Whether the peer has acknowledged everything that was written.
pub(super) fn is_delivered(socket: &TcpStream) -> bool {
    let mut count = 0;
    // SAFETY: the socket is open, and the call writes one int, which `count` is.
    unsafe { queued_bytes(socket.as_raw_fd(), &mut count) }.is_ok() && count == 0
}
