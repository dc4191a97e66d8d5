//! Machines and adapters can move between threads and be printed. Losing either breaks callers
//! with no change to any signature, so this fails to compile instead.

use accelwire_core::{armnn, cdi, fence, iaf, netlink, ompi};

macro_rules! send_and_debug {
    ($($machine:ty),* $(,)?) => {
        const fn check<T: Send + std::fmt::Debug>() {}
        $(const _: () = check::<$machine>();)*
    };
}

send_and_debug![
    armnn::device::Device,
    armnn::framing::Framer,
    armnn::handshake::Handshake,
    armnn::host::Host,
    armnn::timeline::Timeline,
    cdi::endpoint::Receiver,
    cdi::endpoint::Transmitter,
    cdi::probe::Receiver,
    cdi::probe::Transmitter,
    cdi::udp::Receiver,
    fence::Set,
    iaf::client::Client,
    iaf::device::Emulator,
    netlink::client::Client,
    ompi::endpoint::Endpoint,
    ompi::observer::Observer,
    ompi::reassembly::Reassembler,
    accelwire_fence::Completions<'static, accelwire_fence::Fence>,
    accelwire_netlink::Client,
    accelwire_netlink::Fabric,
    accelwire_netlink::Server,
    accelwire_pmix::Job,
    accelwire_socket::armnn::Pipe,
    accelwire_socket::armnn::Profiler,
    accelwire_socket::armnn::Reporter,
    accelwire_socket::cdi::Receiver,
    accelwire_socket::cdi::Transmitter,
    accelwire_socket::ompi::Endpoint,
];
