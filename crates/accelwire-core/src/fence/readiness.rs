use core::ops::BitOr;

/// What the kernel reported about a descriptor: `revents` from `poll`, `events` from `epoll`, or
/// the result of an io_uring poll. Linux uses the same bits for all three. Others are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readiness(pub u32);

impl Readiness {
    /// `POLLIN`: the work has finished. This is the one event to ask for.
    pub const READABLE: Self = Self(0x01);
    /// `POLLOUT`. A sync file never shows it, so it saves the status check of an eventfd. Ask for
    /// it only in a call that does not sleep: a pending eventfd shows it too.
    pub const WRITABLE: Self = Self(0x04);
    /// `POLLERR`.
    pub const ERROR: Self = Self(0x08);
    /// `POLLHUP`: the other end has closed.
    pub const HANGUP: Self = Self(0x10);
    /// `POLLNVAL`: the number is no open descriptor. Give it for `EBADF` too.
    pub const INVALID: Self = Self(0x20);

    #[inline]
    pub(super) fn has_any(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }
}

impl BitOr for Readiness {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
