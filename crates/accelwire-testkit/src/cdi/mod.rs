//! AWS CDI: the SDK's recordings, a scripted peer, a rig for one `probe` machine, a simulated
//! network for two endpoints, a simulated fabric for two connection machines, and the model test.

pub mod ledger;
pub mod model;
pub mod network;
pub mod pair;
pub mod recording;
pub mod rig;
pub mod script;

use std::io::{IoSliceMut, Read};
use std::net::{Ipv4Addr, SocketAddrV4};

use accelwire_core::cdi::endpoint::{Channel, Config, Source};
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{Driven, Failure, FailureKind, Operation};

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

/// Gives a machine as much of `bytes` as one read takes, which is a vectored one if the machine
/// offers that and `vectored` allows it. `None` means that the machine does not read now.
pub fn read_into<M>(
    machine: &mut M,
    source: Source,
    mut bytes: &[u8],
    vectored: bool,
) -> Option<usize>
where
    M: Driven<Channel = Channel, Source = Source>,
{
    let mut places: [&mut [u8]; 16] = Default::default();
    let n = match if vectored { machine.read_bufs(source.into(), &mut places) } else { 0 } {
        0 => bytes.read(machine.read_buf(source.into())?),
        count => bytes.read_vectored(&mut places.map(IoSliceMut::new)[..count]),
    };
    let n = n.expect("slices can be read");
    machine.read_done(source, n);
    Some(n)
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
