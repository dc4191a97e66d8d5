//! Which addresses to publish, and in which order to dial a peer's.

use std::io;
use std::net::{IpAddr, SocketAddr};

use accelwire_core::ompi::wire::modex::Address;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags, if_nametoindex};
use nix::sys::socket::SockaddrStorage;

/// What Open MPI assumes of an interface whose speed it does not know, in Mbit/s.
const BANDWIDTH: u32 = 100;

/// How the job's other ranks can reach us.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub one_host: bool,
    pub ipv4: bool,
}

/// The addresses of the interfaces that are up, each with port 0.
pub(crate) fn list() -> io::Result<Vec<Address>> {
    let describe = |interface: InterfaceAddress| {
        interface.flags.contains(InterfaceFlags::IFF_UP).then_some(())?;
        Some(Address {
            socket: SocketAddr::new(ip_of(interface.address?)?, 0),
            interface: if_nametoindex(interface.interface_name.as_str()).ok()?,
            prefix_len: bits(ip_of(interface.netmask?)?).leading_ones(),
            bandwidth: BANDWIDTH,
        })
    };
    Ok(getifaddrs()?.filter_map(describe).collect())
}

pub(crate) fn to_publish(
    listening: &[SocketAddr],
    local: &[Address],
    reach: Reach,
) -> Vec<Address> {
    let mut published = Vec::new();
    for listener in listening {
        let on_it = |address: &&Address| {
            let ip = address.socket.ip();
            ip == listener.ip()
                || (listener.ip().is_unspecified() && ip.is_ipv4() == listener.is_ipv4())
        };
        for &(mut address) in local.iter().filter(on_it).filter(|a| is_usable(a.socket.ip(), reach))
        {
            address.socket.set_port(listener.port());
            published.push(address);
        }
    }
    if published.iter().any(|address| address.socket.is_ipv4()) {
        published.retain(|address| address.socket.is_ipv4());
    }
    published
}

/// Addresses on one of our own networks come first. One that we have too comes after those: it is
/// right on this host, but elsewhere is some private bridge that every host numbers alike.
pub(crate) fn dialing_order(theirs: &[Address], ours: &[Address]) -> Vec<SocketAddr> {
    let mut sockets: Vec<_> = theirs.iter().map(|address| address.socket).collect();
    sockets.dedup();
    sockets.sort_by_key(|socket| {
        let is_near = ours.iter().any(|our| is_on_network(socket.ip(), our));
        (!is_near, ours.iter().any(|our| our.socket.ip() == socket.ip()))
    });
    sockets
}

fn is_usable(ip: IpAddr, reach: Reach) -> bool {
    match ip {
        _ if ip.is_loopback() && !reach.one_host => false,
        IpAddr::V4(_) => reach.ipv4,
        // Dialing one takes an interface, for which the record has no place.
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    }
}

fn is_on_network(ip: IpAddr, network: &Address) -> bool {
    let shared = (bits(ip) ^ bits(network.socket.ip())).leading_zeros();
    ip.is_ipv4() == network.socket.is_ipv4() && shared >= network.prefix_len
}

/// An address of either family, from the top bit down.
fn bits(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => u128::from(ip.to_bits()) << 96,
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

fn ip_of(address: SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = address.as_sockaddr_in().map(|address| address.ip().into());
    ipv4.or_else(|| address.as_sockaddr_in6().map(|address| address.ip().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: [&str; 6] =
        ["127.0.0.1:0", "172.17.0.1:0", "10.0.0.5:0", "[::1]:0", "[fe80::5]:0", "[fd00::5]:0"];
    const ANYWHERE: [&str; 2] = ["0.0.0.0:4", "[::]:6"];

    fn addresses(sockets: &[&str]) -> Vec<Address> {
        let address = |socket: &&str| Address {
            socket: socket.parse().unwrap(),
            interface: 1,
            prefix_len: 24,
            bandwidth: BANDWIDTH,
        };
        sockets.iter().map(address).collect()
    }

    fn published(listening: &[&str], one_host: bool, ipv4: bool) -> Vec<Address> {
        let listening: Vec<_> = listening.iter().map(|socket| socket.parse().unwrap()).collect();
        to_publish(&listening, &addresses(&HOST), Reach { one_host, ipv4 })
    }

    #[test]
    fn publishes_every_address_that_the_job_can_use() {
        let all = addresses(&["127.0.0.1:4", "172.17.0.1:4", "10.0.0.5:4"]);
        assert_eq!(published(&ANYWHERE, true, true), all);
        assert_eq!(published(&ANYWHERE, false, true), all[1..]);
        assert_eq!(published(&["10.0.0.5:4"], true, true), all[2..]);
        assert_eq!(published(&["127.0.0.1:4"], false, true), []);
        assert_eq!(published(&ANYWHERE, true, false), addresses(&["[::1]:6", "[fd00::5]:6"]));
        assert_eq!(published(&["[::]:6"], false, true), addresses(&["[fd00::5]:6"]));
    }

    #[test]
    fn dials_a_shared_network_before_a_private_bridge() {
        let theirs = addresses(&["192.168.9.6:1", "172.17.0.1:1", "10.0.0.6:1", "10.0.0.6:1"]);
        let order = [theirs[2].socket, theirs[1].socket, theirs[0].socket];
        assert_eq!(dialing_order(&theirs, &addresses(&HOST)), order);
    }

    #[test]
    fn lists_loopback_with_its_prefix() {
        let is_loopback = |a: &Address| a.socket.to_string() == "127.0.0.1:0" && a.prefix_len == 8;
        assert!(list().unwrap().iter().any(is_loopback));
    }
}
