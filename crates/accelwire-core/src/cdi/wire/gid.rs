//! A fabric address.

use core::net::SocketAddrV4;

/// `AF_INET`, as a little-endian host stores it.
const FAMILY: [u8; 2] = [2, 0];

/// Follows the `sockaddr_in` of a receiver that reads with our own framing, where libfabric does
/// not look.
const BUILT_IN: [u8; 16] = *b"accelwire tcp 1\0";

/// A fabric endpoint's address: what libfabric's `fi_getname` gives, padded with zeros.
///
/// It is opaque on EFA, and a `sockaddr_in` under the `sockets` provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Gid(pub [u8; 32]);

impl Gid {
    /// The TCP address in a GID of the `sockets` provider. Any other GID gives `None`.
    pub fn socket_addr(&self) -> Option<SocketAddrV4> {
        let [family_0, family_1, port_0, port_1, a, b, c, d, ..] = self.0;
        let address = SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([port_0, port_1]));
        ([family_0, family_1] == FAMILY && address.port() != 0).then_some(address)
    }

    /// The address of a receiver that is not libfabric, and so takes frames in any pieces.
    pub(crate) fn built_in(address: SocketAddrV4) -> Self {
        let mut gid = Self::from(address);
        gid.0[16..].copy_from_slice(&BUILT_IN);
        gid
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.0.ends_with(&BUILT_IN)
    }
}

impl From<SocketAddrV4> for Gid {
    fn from(address: SocketAddrV4) -> Self {
        let mut gid = [0; 32];
        gid[..2].copy_from_slice(&FAMILY);
        gid[2..4].copy_from_slice(&address.port().to_be_bytes());
        gid[4..8].copy_from_slice(&address.ip().octets());
        Self(gid)
    }
}
