//! How a driver tells a machine that a socket call failed.

use core::fmt;

/// A failed socket call. `accelwire_os::failure` makes one from an `io::Error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[error("cannot {operation}: {kind}")]
#[non_exhaustive]
pub struct Failure {
    /// Which call.
    pub operation: Operation,
    /// What the system said.
    pub kind: FailureKind,
}

impl Failure {
    /// `operation` failed with `kind`.
    pub const fn new(operation: Operation, kind: FailureKind) -> Self {
        Self { operation, kind }
    }
}

/// A call on a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Operation {
    /// Making a connection. The error may show only at its first read or write.
    Dial,
    /// Listening for a connection, or accepting one.
    Accept,
    /// Reading.
    Read,
    /// Writing.
    Write,
}

/// Why a socket call failed, as far as that decides what to do or whom to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum FailureKind {
    /// `ECONNREFUSED`.
    #[error("nothing listens there")]
    Refused,
    /// `EHOSTUNREACH`, `ENETUNREACH` and the like.
    #[error("there is no route to that host")]
    Unreachable,
    /// `ETIMEDOUT`: SYNs, data or keep-alive probes went unanswered.
    #[error("the other host does not answer")]
    TimedOut,
    /// `ECONNRESET` or `EPIPE`.
    #[error("the other end has closed or reset the connection")]
    Reset,
    /// `EMFILE` or `ENFILE`. The peer is not at fault.
    #[error("this process has run out of file descriptors; raise `ulimit -n`")]
    OutOfDescriptors,
    /// `ENOBUFS` or `ENOMEM`. From a netlink read, it means that the kernel dropped messages.
    #[error("this host has run out of buffer space")]
    OutOfBuffers,
    /// Any other error.
    #[error("the system call failed")]
    Other,
}

impl FailureKind {
    /// Whether our own host is at fault, and not the peer or the network.
    pub const fn is_local(self) -> bool {
        matches!(self, Self::OutOfDescriptors | Self::OutOfBuffers)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dial => "connect",
            Self::Accept => "accept a connection",
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}
