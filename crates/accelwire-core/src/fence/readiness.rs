//! The bits of `poll`, and what they tell about the kind of descriptor.

use core::ops::BitOr;

/// What the kernel reported about a descriptor: `revents` from `poll`, `events` from `epoll`, or
/// the result of an io_uring poll. Linux uses the same bits for all three. Others are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Readiness(pub u32);

impl Readiness {
    /// `POLLIN`: the work has finished.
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
    /// `POLLRDNORM`. A pipe, socket or pidfd shows it with `POLLIN`; a sync file never does.
    pub const READ_NORMAL: Self = Self(0x40);

    /// Whether it shows that a fence has finished, in whatever way.
    #[inline]
    pub fn has_finished(self) -> bool {
        self.has_any(Self::READABLE | Self::ERROR | Self::HANGUP | Self::INVALID)
    }

    /// Whether this alone proves success, with no status to ask for and no doubt that the
    /// descriptor is a fence. Otherwise it takes a [`Set`](super::Set) to tell.
    #[inline]
    pub fn is_success(self) -> bool {
        self.has_any(Self::READABLE)
            && !self.has_any(Self::ERROR | Self::INVALID)
            && !self.may_be_sync_file()
            && !self.may_be_unpollable()
    }

    /// Whether a sync file could have shown this. If not, the fence has no status to ask for.
    #[inline]
    pub fn may_be_sync_file(self) -> bool {
        !self.has_any(Self::WRITABLE | Self::HANGUP | Self::READ_NORMAL)
    }

    /// Whether this is what Linux shows for a file that does not support polling, such as a DRM
    /// sync object or a regular file: readable and writable, always. It takes a poll for
    /// `POLLIN | POLLOUT | POLLRDNORM` to see it.
    ///
    /// A socket can show the same. So try the descriptor with `epoll_ctl`, and if that gives
    /// `EPERM`, call [`Set::not_a_fence`](super::Set::not_a_fence) instead of `ready`.
    #[inline]
    pub fn may_be_unpollable(self) -> bool {
        let always = Self::READABLE | Self::WRITABLE | Self::READ_NORMAL;
        self.0 & always.0 == always.0
    }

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
