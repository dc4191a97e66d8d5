//! A non-blocking netlink socket.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use accelwire_core::netlink::client::{Config, GroupId};
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, ControlMessageOwned, GetSockOpt, MsgFlags, NetlinkAddr, SetSockOpt,
    SockFlag, SockProtocol, SockType, sockopt,
};

use crate::batch::Batch;

const KERNEL: u32 = 0;

/// The receive buffer for input that comes unasked, in bursts. The kernel caps the figure.
const BURST_BYTES: usize = 1 << 20;

/// Options that nix does not name.
mod option {
    use nix::{libc, setsockopt_impl, sockopt_impl};

    const SOL_NETLINK: libc::c_int = 270;
    const NETLINK_ADD_MEMBERSHIP: libc::c_int = 1;
    const NETLINK_DROP_MEMBERSHIP: libc::c_int = 2;
    const NETLINK_PKTINFO: libc::c_int = 3;
    const NETLINK_CAP_ACK: libc::c_int = 10;
    const NETLINK_EXT_ACK: libc::c_int = 11;

    sockopt_impl!(Join, SetOnly, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, u32);
    sockopt_impl!(Leave, SetOnly, SOL_NETLINK, NETLINK_DROP_MEMBERSHIP, u32);
    sockopt_impl!(PacketInfo, SetOnly, SOL_NETLINK, NETLINK_PKTINFO, bool);
    sockopt_impl!(CappedAck, SetOnly, SOL_NETLINK, NETLINK_CAP_ACK, bool);
    sockopt_impl!(ExtendedAck, SetOnly, SOL_NETLINK, NETLINK_EXT_ACK, bool);
}

/// A non-blocking netlink socket that checks who sent what it reads. Its calls fit the machines'
/// `read_buf` and `write_buf`, and its descriptor fits any event loop.
///
/// ```
/// use accelwire_core::Operation;
/// use accelwire_core::netlink::client::{Client, Config, Event, Request, Step};
/// use accelwire_core::netlink::wire::control;
/// use accelwire_netlink::Socket;
/// use accelwire_os::{Clock, Watch, failure};
/// use std::{io::ErrorKind, os::fd::AsFd};
///
/// let (mut socket, clock) = (Socket::kernel()?, Clock::new());
/// let mut client = Client::new(control::NAME, Config::default());
/// client.request(Request::dump(control::GET_FAMILY, 1), Vec::new());
/// let result = loop {
///     match client.poll(clock.now()) {
///         Step::Event(Event::Done { result, .. }) => break result,
///         Step::Event(_) | Step::Join(_) | Step::Leave(_) => {} // for subscribers
///         Step::Write => match socket.send(client.write_buf()) {
///             Ok(n) => client.write_done(n),
///             Err(e) => client.failed(failure(Operation::Write, &e)),
///         },
///         Step::Wait(deadline) => match socket.recv(client.read_buf().unwrap()) {
///             Ok(n) => client.read_done(n),
///             Err(e) if e.kind() == ErrorKind::WouldBlock => {
///                 let readable = Watch::new(socket.as_fd(), true, false);
///                 accelwire_os::poll(&mut [readable], &clock, deadline)?;
///             }
///             Err(e) => client.failed(failure(Operation::Read, &e)),
///         },
///     }
/// };
/// assert_eq!(result, Ok(()));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Socket {
    fd: OwnedFd,
    port_id: u32,
    peer: u32,
    dropped_foreign: u64,
    ahead: Batch,
    /// Once it has joined a group: room for the kernel to say which group a datagram was sent to.
    packet_info: Option<Vec<u8>>,
}

impl Socket {
    /// A `NETLINK_GENERIC` socket whose peer is the kernel, with extended, capped ACKs.
    pub fn kernel() -> io::Result<Self> {
        let socket = Self::open(SockProtocol::NetlinkGeneric, 0)?.connect(KERNEL)?;
        let capped = socket::setsockopt(&socket, option::CappedAck, &true);
        // Kernels before 4.12 lack the options, and only their errors are poorer for it.
        match capped.and_then(|()| socket::setsockopt(&socket, option::ExtendedAck, &true)) {
            Ok(()) | Err(Errno::ENOPROTOOPT) => Ok(socket),
            Err(errno) => Err(errno.into()),
        }
    }

    /// A `NETLINK_USERSOCK` socket whose peer has this port id, such as an emulator. It needs no
    /// privilege, and the peer need not be there yet.
    pub fn connect_usersock(peer: u32) -> io::Result<Self> {
        Self::open(SockProtocol::NetlinkUserSock, 0)?.connect(peer)
    }

    /// A `NETLINK_USERSOCK` socket with no peer, for an emulator. With 0 the kernel picks its port
    /// id.
    pub fn bind_usersock(port_id: u32) -> io::Result<Self> {
        let socket = Self::open(SockProtocol::NetlinkUserSock, port_id)?;
        // Several clients may each send a window of requests at once.
        socket::setsockopt(&socket, sockopt::RcvBuf, &BURST_BYTES)?;
        Ok(socket)
    }

    fn open(protocol: SockProtocol, port_id: u32) -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let fd = socket::socket(AddressFamily::Netlink, SockType::Raw, flags, protocol)?;
        socket::bind(fd.as_raw_fd(), &NetlinkAddr::new(port_id, 0))?;
        let port_id = socket::getsockname::<NetlinkAddr>(fd.as_raw_fd())?.pid();
        Ok(Self {
            fd,
            port_id,
            peer: KERNEL,
            dropped_foreign: 0,
            ahead: Batch::default(),
            packet_info: None,
        })
    }

    /// From here on the kernel turns strangers away, so that they cannot fill the receive buffer.
    fn connect(self, peer: u32) -> io::Result<Self> {
        socket::connect(self.as_raw_fd(), &NetlinkAddr::new(peer, 0))?;
        self.reserve(Config::default().max_window_bytes)?;
        Ok(Self { peer, ..self })
    }

    /// Makes sure that the socket's buffers hold a window of this size. A socket with a peer starts
    /// with room for the default [`Config::max_window_bytes`].
    pub fn reserve(&self, window_bytes: usize) -> io::Result<()> {
        self.grow(sockopt::RcvBuf, window_bytes, "rmem_max")?;
        // A window's requests go in one datagram, which is less than half its size.
        self.grow(sockopt::SndBuf, window_bytes / 2, "wmem_max")
    }

    fn grow<Buffer>(&self, buffer: Buffer, bytes: usize, limit: &str) -> io::Result<()>
    where
        Buffer: GetSockOpt<Val = usize> + SetSockOpt<Val = usize>,
    {
        if buffer.get(self)? < bytes {
            buffer.set(self, &bytes.min(i32::MAX as usize))?;
        }
        match buffer.get(self)? {
            size if size < bytes => Err(io::Error::other(format!(
                "the window needs a socket buffer of {bytes} bytes and gets {size}; \
                 lower max_window_bytes or raise net.core.{limit}"
            ))),
            _ => Ok(()),
        }
    }

    /// Adds the socket to a multicast group, as the machine's `Step::Join` asks. From then on, read
    /// with [`recv_with_group`](Self::recv_with_group).
    pub fn join(&mut self, group: GroupId) -> io::Result<()> {
        if self.packet_info.is_none() {
            socket::setsockopt(self, option::PacketInfo, &true)?;
            if sockopt::RcvBuf.get(self)? < BURST_BYTES {
                sockopt::RcvBuf.set(self, &BURST_BYTES)?;
            }
            self.packet_info = Some(nix::cmsg_space!(u32));
        }
        Ok(socket::setsockopt(self, option::Join, &group.0)?)
    }

    /// Takes the socket out of a multicast group, as the machine's `Step::Leave` asks.
    pub fn leave(&self, group: GroupId) -> io::Result<()> {
        Ok(socket::setsockopt(self, option::Leave, &group.0)?)
    }

    /// The address by which others reach this socket.
    pub fn port_id(&self) -> u32 {
        self.port_id
    }

    /// How many datagrams [`recv`](Self::recv) has dropped because the peer did not send them.
    pub fn dropped_foreign(&self) -> u64 {
        self.dropped_foreign
    }

    /// Sends one datagram to the peer.
    ///
    /// The kernel takes every datagram. A process that is gone gives `ConnectionRefused`. One whose
    /// buffer is full gives `WouldBlock`, and no readiness tells when it has room: retry on a
    /// timer.
    #[inline]
    pub fn send(&self, datagram: &[u8]) -> io::Result<usize> {
        Ok(socket::send(self.as_raw_fd(), datagram, MsgFlags::empty())?)
    }

    /// Like [`send`](Self::send), to any port id.
    pub fn send_to(&self, datagram: &[u8], port_id: u32) -> io::Result<usize> {
        let address = NetlinkAddr::new(port_id, 0);
        Ok(socket::sendto(self.as_raw_fd(), datagram, &address, MsgFlags::empty())?)
    }

    /// Reads the next datagram that the peer sent, and gives its true length, which is more than
    /// `buf` holds if it was cut. Pass that on to the machine's `read_done`.
    #[inline]
    pub fn recv(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.recv_with_group(buf).map(|(length, _)| length)
    }

    /// Like [`recv`](Self::recv), with the multicast group that the datagram was sent to, if any.
    #[inline]
    pub fn recv_with_group(&mut self, buf: &mut [u8]) -> io::Result<(usize, Option<GroupId>)> {
        loop {
            let (length, sender, group) = self.next_datagram(buf)?;
            if sender == self.peer {
                return Ok((length, group));
            }
            self.dropped_foreign += 1;
            log::warn!("dropped a datagram from netlink port {sender}, which is not the peer");
        }
    }

    /// Like [`recv_with_group`](Self::recv_with_group), when more are likely to be waiting.
    pub(crate) fn recv_ahead(&mut self, buf: &mut [u8]) -> io::Result<(usize, Option<GroupId>)> {
        if self.packet_info.is_none() {
            self.ahead.refill(self.fd.as_raw_fd(), buf.len())?;
        }
        self.recv_with_group(buf)
    }

    /// Like [`recv`](Self::recv), from anyone. It also gives the sender's port id.
    #[inline]
    pub fn recv_from(&mut self, buf: &mut [u8]) -> io::Result<(usize, u32)> {
        self.next_datagram(buf).map(|(length, sender, _)| (length, sender))
    }

    #[inline]
    fn next_datagram(&mut self, buf: &mut [u8]) -> io::Result<(usize, u32, Option<GroupId>)> {
        if let Some((length, sender)) = self.ahead.take(buf) {
            return Ok((length, sender, None));
        }
        // The sender's address has a group too, but only for the first 32.
        let (fd, parts) = (self.as_raw_fd(), &mut [IoSliceMut::new(buf)]);
        let control = self.packet_info.as_deref_mut();
        let read = socket::recvmsg::<NetlinkAddr>(fd, parts, control, MsgFlags::MSG_TRUNC)?;
        let group = match read.cmsgs().ok().and_then(|mut all| all.next()) {
            Some(ControlMessageOwned::Unknown(info)) => info.data_bytes.first_chunk().copied(),
            _ => None,
        };
        let group = group.map(u32::from_ne_bytes).filter(|group| *group != 0).map(GroupId);
        Ok((read.bytes, read.address.ok_or(Errno::EPROTO)?.pid(), group))
    }

    /// Whether a read's error is `ENOBUFS`: datagrams were lost, and the socket still works.
    pub(crate) fn is_overrun(error: &io::Error) -> bool {
        error.raw_os_error() == Some(Errno::ENOBUFS as i32)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The moment before `connect` is the only one at which a stranger's datagram gets in.
    #[test]
    fn a_strangers_datagram_is_dropped() -> io::Result<()> {
        let [ours, peer, stranger] = [(); 3].map(|()| Socket::bind_usersock(0).unwrap());
        stranger.send_to(b"forged", ours.port_id())?;
        peer.send_to(b"real", ours.port_id())?;
        let mut ours = ours.connect(peer.port_id())?;

        let mut buf = [0; 4];
        assert_eq!((ours.recv(&mut buf)?, &buf), (4, b"real"));
        assert_eq!(ours.dropped_foreign(), 1);
        let refused = stranger.send_to(b"forged", ours.port_id()).unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::ConnectionRefused);
        Ok(())
    }
}
