//! AWS CDI: the SDK's recordings, a scripted peer, a rig for one `probe` machine, a simulated
//! network for two endpoints, and a simulated fabric for two connection machines.

pub mod network;
pub mod pair;
pub mod recording;
pub mod rig;
pub mod script;

use std::net::{Ipv4Addr, SocketAddrV4};

use accelwire_core::cdi::endpoint::Config;
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{Failure, FailureKind, Operation};

/// The transmitter's control address.
pub const TX: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 40000);

/// The receiver's control address, as in the recordings.
pub const RX: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 5000);

/// How a link that the peer has ended shows.
pub const BROKEN: Failure = Failure::new(Operation::Read, FailureKind::Reset);

/// The bytes of the test payload with this `user_data`, as in the recordings.
pub fn pattern(user_data: u64, size: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|i| ((i + user_data % 251) % 251) as u8).collect();
    let mut bytes = period.repeat(size.div_ceil(251));
    bytes.truncate(size);
    bytes
}

/// Metadata with nothing but `user_data`.
pub fn tagged(user_data: u64) -> Metadata {
    Metadata { user_data, ..Metadata::default() }
}

/// The default settings with a probe of two messages, for tests that connect often.
pub fn short_probe() -> Config {
    let mut config = Config::default();
    config.probe.probe_count = 2;
    config
}
