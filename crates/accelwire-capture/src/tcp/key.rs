//! What tells one TCP connection from another: its addresses and ports.

use std::hash::{Hash, Hasher};
use std::net::{Ipv6Addr, SocketAddr};

/// The addresses and ports of the two ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    low: u128,
    high: u128,
    low_port: u16,
    high_port: u16,
    /// Two hosts can each have a connection within themselves that has these addresses and ports.
    is_second: bool,
}

impl Key {
    /// The key of a packet from the first address to the second, and which of its sides sent it.
    #[inline]
    pub(super) fn of([from, to]: [u128; 2], [from_port, to_port]: [u16; 2]) -> (Self, usize) {
        let is_second = false;
        if (from, from_port) <= (to, to_port) {
            (Self { low: from, high: to, low_port: from_port, high_port: to_port, is_second }, 0)
        } else {
            (Self { low: to, high: from, low_port: to_port, high_port: from_port, is_second }, 1)
        }
    }

    pub(super) fn address(self, side: usize) -> SocketAddr {
        let (ip, port) = [(self.low, self.low_port), (self.high, self.high_port)][side];
        SocketAddr::new(Ipv6Addr::from(ip).to_canonical(), port)
    }

    /// A number that is quick to work out, and differs between most connections.
    #[inline]
    pub(super) fn port_sum(self) -> usize {
        usize::from(self.low_port) * 31 + usize::from(self.high_port)
    }

    pub(super) fn has_same_hosts(self, other: Self) -> bool {
        (self.low, self.high) == (other.low, other.high)
    }

    /// The key for another host's connection with the same addresses, if there can be one.
    #[inline]
    pub(super) fn second(self) -> Option<Self> {
        (self.low == self.high).then_some(Self { is_second: true, ..self })
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(self.low);
        hasher.write_u128(self.high);
        hasher.write_u32(u32::from(self.low_port) << 16 | u32::from(self.high_port));
    }
}
