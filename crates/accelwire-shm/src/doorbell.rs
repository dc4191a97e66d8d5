//! What wakes a sleeping rank: a datagram from one of ours, or the end of any rank's process.
//!
//! A futex would be quicker, but cannot be waited on together with sockets.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use accelwire_core::ompi::endpoint::Endpoint;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr};

use crate::mapped::Mapped;

/// The other events carry a local index.
const RUNG: u64 = u64::MAX;

/// Any user of the host can ring, so we take only so many rings at a time.
const RINGS_PER_CALL: usize = 64;

/// A descriptor that is readable when a rank that has [dozed](Endpoint::doze) must wake.
///
/// Once it is dropped the endpoint asks to be polled on a timer, and no death is noticed.
#[derive(Debug)]
pub struct Doorbell {
    pub(crate) mapped: Arc<Mapped>,
    epoll: Epoll,
}

/// A socket in the abstract namespace, which leaves no file. It must not move once its token's
/// address is known.
#[derive(Debug)]
pub(crate) struct Bell {
    socket: OwnedFd,
    token: u64,
}

impl Doorbell {
    pub(crate) fn new(mapped: Arc<Mapped>) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&mapped.bell.socket, EpollEvent::new(EpollFlags::EPOLLIN, RUNG))?;
        for (index, member) in (0..).zip(&*mapped.members) {
            if let Some(pidfd) = &member.process.pidfd {
                let once = EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT;
                epoll.add(pidfd, EpollEvent::new(once, index))?;
            }
        }
        Ok(Self { mapped, epoll })
    }

    /// Call it when the descriptor is readable, and then poll `endpoint`.
    pub fn answer(&self, endpoint: &mut Endpoint) {
        let mut events = [EpollEvent::empty(); 16];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for event in &events[..count] {
            match event.data() {
                RUNG => self.mapped.bell.silence(),
                index => endpoint.process_ended(self.mapped.members[index as usize].neighbour.rank),
            }
        }
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        self.mapped.is_watched.store(false, Relaxed);
    }
}

impl Bell {
    pub(crate) fn new() -> io::Result<Self> {
        let (socket, token) = (datagram_socket()?, accelwire_os::random_key());
        socket::bind(socket.as_raw_fd(), &address(token))?;
        Ok(Self { socket, token })
    }

    pub(crate) fn token(&self) -> u64 {
        self.token
    }

    pub(crate) fn token_address(&self) -> u64 {
        ptr::from_ref(&self.token).expose_provenance() as u64
    }

    /// Any other failure means that the rank has gone, or has been rung already.
    pub(crate) fn ring(&self, token: u64) {
        let send = |from: &OwnedFd| {
            socket::sendto(from.as_raw_fd(), &[0], &address(token), MsgFlags::MSG_NOSIGNAL)
        };
        // Unanswered rings count against our socket's buffer, which hundreds of ranks can fill.
        if send(&self.socket) == Err(Errno::EAGAIN) {
            _ = datagram_socket().and_then(|fresh| send(&fresh));
        }
    }

    fn silence(&self) {
        let take =
            |_: &usize| socket::recv(self.socket.as_raw_fd(), &mut [0], MsgFlags::empty()).is_ok();
        (0..RINGS_PER_CALL).take_while(take).for_each(drop);
    }
}

fn datagram_socket() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None)
}

fn address(token: u64) -> UnixAddr {
    UnixAddr::new_abstract(format!("accelwire-{token:016x}").as_bytes()).expect("the name is short")
}
