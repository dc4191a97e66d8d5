//! Making sockets, and reading datagrams.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, UdpSocket};
use std::ops::RangeInclusive;

use super::Error;
use crate::nonblocking::attempt;

pub(super) const ANYWHERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);

/// All of our sockets are IPv4, as CDI is.
pub(super) fn v4(address: SocketAddr) -> SocketAddrV4 {
    match address {
        SocketAddr::V4(address) => address,
        SocketAddr::V6(_) => unreachable!("an IPv4 socket gave the address {address}"),
    }
}

/// A UDP socket, and the address that it really got.
pub(super) fn bind(address: SocketAddrV4) -> Result<(UdpSocket, SocketAddrV4), Error> {
    let socket = UdpSocket::bind(address).map_err(|source| Error::Bind { address, source })?;
    let bound = v4(socket.local_addr()?);
    Ok((socket, bound))
}

/// Our address and the peer's, as each would see the other. Nothing is sent.
pub(super) fn route(local: Ipv4Addr, peer: SocketAddrV4) -> io::Result<(Ipv4Addr, SocketAddrV4)> {
    if peer.port() == 0 {
        return Err(io::Error::new(ErrorKind::InvalidInput, "nothing can listen on port 0"));
    }
    let socket = UdpSocket::bind((local, 0))?;
    socket.connect(peer)?;
    Ok((*v4(socket.local_addr()?).ip(), v4(socket.peer_addr()?)))
}

/// Listens for `peer` on the first of `ports` that is free, and gives the address to dial.
pub(super) fn listen(
    local: Ipv4Addr,
    peer: SocketAddrV4,
    ports: RangeInclusive<u16>,
) -> io::Result<(TcpListener, SocketAddrV4)> {
    let (ip, _) = route(local, peer)?;
    let taken = |error: &io::Error| error.kind() == ErrorKind::AddrInUse;
    let all_taken =
        || io::Error::new(ErrorKind::AddrInUse, format!("TCP ports {ports:?} are in use"));
    let listener = (ports.clone().map(|port| TcpListener::bind((ip, port))))
        .find(|result| !result.as_ref().is_err_and(taken))
        .unwrap_or_else(|| Err(all_taken()))?;
    let address = v4(listener.local_addr()?);
    Ok((listener, address))
}

/// Reads one datagram, if there is one and room for it.
pub(super) fn receive(
    socket: &UdpSocket,
    room: Option<&mut [u8]>,
) -> io::Result<Option<(usize, SocketAddrV4)>> {
    let Some(room) = room else { return Ok(None) };
    Ok(attempt(|| socket.recv_from(room))?.map(|(n, from)| (n, v4(from))))
}
