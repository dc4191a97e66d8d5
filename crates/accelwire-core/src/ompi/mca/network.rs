//! Which addresses and ports the job lets us listen on, and in which order to dial a peer's.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::ops::RangeInclusive;

use super::{Error, Param, Site};
use crate::ompi::wire::modex::{Address, Release};

/// What Open MPI assumes of an interface whose speed it does not know, in Mbit/s.
const BANDWIDTH: u32 = 100;

const DEFAULT_FIRST_PORT: u16 = 1024;

/// One address of a network interface that is up, as `getifaddrs` lists them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// The kernel's number for it.
    pub index: u32,
    /// The address.
    pub ip: IpAddr,
    /// The length of its network's prefix.
    pub prefix_len: u32,
}

impl Site {
    /// The addresses of this host that the job's other ranks may dial, each with port 0.
    ///
    /// It obeys `btl_tcp_if_include`, `btl_tcp_if_exclude` and `btl_tcp_disable_family`. Loopback
    /// is among them only if `one_host` says that the whole job is here.
    pub fn usable_addresses(
        &self,
        interfaces: &[Interface],
        one_host: bool,
    ) -> Result<Vec<Address>, Error> {
        let list = |name| self.params.get(name).filter(|list| !list.value.is_empty());
        let included = list("btl_tcp_if_include");
        let included = included.map(|list| (list, resolve(list, interfaces)));
        // If no subnet of the list is on this host, Open MPI goes on as if there were no list.
        let included = included.filter(|(_, names)| !names.is_empty());
        let excluded = list("btl_tcp_if_exclude").map(|list| (list, resolve(list, interfaces)));

        let is_chosen = |name: &str| match (&included, &excluded) {
            (Some((_, names)), _) => names.contains(&name),
            // To Open MPI, an excluded name is a prefix: `docker` covers `docker0`.
            (None, Some((_, names))) => !names.iter().any(|prefix| name.starts_with(prefix)),
            (None, None) => !name.starts_with("sppp"),
        };
        let disabled_family = self.params.number("btl_tcp_disable_family");
        let is_usable = |ip: IpAddr| match ip {
            _ if ip.is_loopback() && !one_host => false,
            IpAddr::V4(_) => disabled_family != Some(4),
            // Dialing a link-local address takes an interface, for which the record has no place.
            IpAddr::V6(ip) => disabled_family != Some(6) && !ip.is_unicast_link_local(),
        };
        let usable = interfaces.iter().filter(|each| is_chosen(&each.name) && is_usable(each.ip));
        let addresses: Vec<_> = usable.map(Interface::address).collect();

        match included.or(excluded) {
            Some((list, _)) if addresses.is_empty() => Err(Error::with_remedy(
                list,
                "that leaves this host no address that the other ranks can reach",
                "use names or subnets that `ip address` shows on every host".into(),
            )),
            _ => Ok(addresses),
        }
    }

    /// The ports to try in turn, for a listener of the same family as `ip`.
    #[doc(alias = "btl_tcp_port_min_v4", alias = "btl_tcp_port_range_v4")]
    pub fn ports(&self, ip: IpAddr) -> RangeInclusive<u16> {
        let [first, count] = match ip {
            IpAddr::V4(_) => ["btl_tcp_port_min_v4", "btl_tcp_port_range_v4"],
            IpAddr::V6(_) => ["btl_tcp_port_min_v6", "btl_tcp_port_range_v6"],
        };
        let first = self.params.number(first).and_then(|port| u16::try_from(port).ok());
        let first = first.unwrap_or(DEFAULT_FIRST_PORT);
        let count = self.params.number(count).unwrap_or(u16::MAX.into());
        let after_first = count.saturating_sub(1).clamp(0, u16::MAX.into()) as u16;
        first..=first.saturating_add(after_first)
    }

    /// What to publish for listeners on `listening`, out of the
    /// [`usable_addresses`](Self::usable_addresses). `0.0.0.0` and `[::]` stand for a whole family.
    ///
    /// IPv6 is published only if no IPv4 address is, because a build of Open MPI without IPv6
    /// prints an error for each such address.
    pub fn addresses_to_publish(
        &self,
        listening: &[SocketAddr],
        usable: &[Address],
    ) -> Vec<Address> {
        let mut published = Vec::new();
        for listener in listening {
            let is_served = |address: &&Address| {
                let ip = address.socket.ip();
                ip == listener.ip()
                    || (listener.ip().is_unspecified() && ip.is_ipv4() == listener.is_ipv4())
            };
            for &(mut address) in usable.iter().filter(is_served) {
                address.socket.set_port(listener.port());
                published.push(address);
            }
        }
        if published.iter().any(|address| address.socket.is_ipv4()) {
            published.retain(|address| address.socket.is_ipv4());
        }
        // A real rank knows a peer's interface by one address: its last in 4.1, its first in 5.0.
        published.sort_by_key(|address| address.interface);
        let interfaces = published.chunk_by(|a, b| a.interface == b.interface);
        let known = |addresses: &[Address]| match self.series {
            Release::V4_1 => addresses[addresses.len() - 1],
            Release::V5_0 => addresses[0],
        };
        interfaces.map(known).collect()
    }

    /// The order in which to dial the addresses that a peer has published, given our own.
    ///
    /// Addresses on one of our networks come first. Of those, one that we have too comes last. It
    /// is right on this host, but elsewhere it is some private bridge that every host numbers alike.
    pub fn dialing_order(theirs: &[Address], ours: &[Address]) -> Vec<SocketAddr> {
        let mut sockets: Vec<_> = theirs.iter().map(|address| address.socket).collect();
        sockets.dedup();
        sockets.sort_by_key(|socket| {
            let ip = socket.ip();
            let is_near = ours.iter().any(|our| is_in_subnet(ip, our.socket.ip(), our.prefix_len));
            (!is_near, ip.is_loopback(), ours.iter().any(|our| our.socket.ip() == ip))
        });
        sockets
    }

    /// Which of `ours` shares the longest prefix with `destination`. A real rank drops a connection
    /// from an address that we have not published, so bind this one if the kernel would use such.
    pub fn nearest_address(ours: &[IpAddr], destination: IpAddr) -> Option<IpAddr> {
        let with_length = |&ip: &IpAddr| Some((shared_prefix_len(ip, destination)?, ip));
        ours.iter().filter_map(with_length).max().map(|(_, ip)| ip)
    }
}

impl Interface {
    /// With each field as given.
    pub fn new(name: impl Into<String>, index: u32, ip: IpAddr, prefix_len: u32) -> Self {
        Self { name: name.into(), index, ip, prefix_len }
    }

    fn address(&self) -> Address {
        Address {
            socket: SocketAddr::new(self.ip, 0),
            interface: self.index,
            prefix_len: self.prefix_len,
            bandwidth: BANDWIDTH,
        }
    }
}

/// The names in a list of interfaces. An IPv4 subnet stands for each interface with an address in it.
fn resolve<'a>(list: &'a Param, interfaces: &'a [Interface]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for entry in list.list() {
        if entry.starts_with(|c: char| c.is_ascii_alphabetic()) {
            names.push(entry);
        } else if let Some((subnet, prefix_len)) = parse_subnet(entry) {
            let inside = interfaces.iter().filter(|each| is_in_subnet(each.ip, subnet, prefix_len));
            names.extend(inside.map(|each| each.name.as_str()));
        }
    }
    names
}

fn parse_subnet(text: &str) -> Option<(IpAddr, u32)> {
    let (ip, prefix) = text.split_once('/')?;
    let digits = prefix.split(|c: char| !c.is_ascii_digit()).next()?;
    // Open MPI reads a length of 0 as 32.
    let prefix_len = digits.parse().ok().filter(|&len| len > 0).unwrap_or(32);
    Some((ip.parse::<Ipv4Addr>().ok()?.into(), prefix_len))
}

fn is_in_subnet(ip: IpAddr, subnet: IpAddr, prefix_len: u32) -> bool {
    shared_prefix_len(ip, subnet).is_some_and(|shared| shared >= prefix_len)
}

/// `None` for addresses of different families.
fn shared_prefix_len(a: IpAddr, b: IpAddr) -> Option<u32> {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => Some((a.to_bits() ^ b.to_bits()).leading_zeros()),
        (IpAddr::V6(a), IpAddr::V6(b)) => Some((a.to_bits() ^ b.to_bits()).leading_zeros()),
        _ => None,
    }
}
