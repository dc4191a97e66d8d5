//! The protocols that hosts use around accelerators: blocking, on tokio, or in your own event loop.
//!
//! No feature is on by default. Turn on the protocols that you use, and nothing of the others is
//! built:
//!
//! ```sh
//! cargo add --path accelwire/crates/accelwire --features fence
//! ```
//!
//! ```
//! # #[cfg(feature = "fence")] {
//! use accelwire::fence::{Fence, wait_all};
//!
//! let (fence, producer) = Fence::pair()?;
//! std::thread::spawn(|| producer.signal());
//! wait_all(&[fence], None)?;
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Which layer to pick
//!
//! | Your program | Use |
//! |---|---|
//! | Can block, or has a thread to spare. Start here | The protocol's module, such as `accelwire::cdi` |
//! | Runs on tokio | The same name under `accelwire::tokio`, with the feature `tokio` |
//! | Has a loop around `epoll` or mio | The protocol's module. Watch the descriptor that its type lends through `AsFd`, and call it with a timeout of zero |
//! | Does its own I/O: io_uring, a simulator, a fuzzer | The machines in [`sans_io`], with the clock and `dial` in [`os`] |
//! | Has no `std` | The crate `accelwire-core`, which is [`sans_io`] alone |
//!
//! All layers share their settings, events and wire values, so a protocol's module has those too.
//!
//! # Features
//!
//! | Feature and module | Is for |
//! |---|---|
//! | `armnn` | Profiling an Arm NN application, or reporting as one |
//! | `cdi` | Sending and receiving video, audio and other payloads with AWS CDI |
//! | `fence` | Waiting on sync files and other fences |
//! | `netlink`, `iaf` | Generic netlink, and Intel's Xe Link fabric over it. Either turns on both |
//! | `ompi` | Being a rank of an Open MPI job |
//! | `capture` | Reading Open MPI's traffic from a packet capture |
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` | An `async` handle for each protocol that is on |
//! | `libfabric` | `cdi::Provider`, which runs CDI over a libfabric that it loads at run time |
//! | `unpack` | `os::unpack`, which opens a compressed recording. `capture` has it too |
//! | `full` | Every protocol, and `libfabric` |
//! | `test-util` | A constructor for each event, to test a handler alone |
//! | `arbitrary` | `Arbitrary` for the wire values and the settings, for your fuzzers |

#![forbid(unsafe_code)]

#[cfg(feature = "ompi")]
mod forwarded;
#[cfg(feature = "ompi")]
pub mod ompi;
#[cfg(feature = "ompi")]
mod shared_memory;
#[cfg(feature = "ompi")]
mod threads;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use accelwire_core as sans_io;
pub use accelwire_core::{Driven, Failure, FailureKind, Operation, Time};
pub use accelwire_os as os;

/// Arm NN's profiling protocol. A [`Listener`](armnn::Listener) accepts an application, and a
/// [`Profiler`](armnn::Profiler) gives its events. A [`Reporter`](armnn::Reporter) is the other end.
#[cfg(feature = "armnn")]
pub mod armnn {
    pub use accelwire_core::armnn::device::Device;
    pub use accelwire_core::armnn::host::{Event, Host};
    pub use accelwire_core::armnn::timeline::Timeline;
    pub use accelwire_core::armnn::*;
    pub use accelwire_socket::armnn::*;
}

/// Open MPI's traffic, from a pcap or pcapng file. Start with [`Capture`](capture::Capture).
#[cfg(feature = "capture")]
pub mod capture {
    pub use accelwire_capture::*;
    pub use accelwire_core::ompi::observer::{self, Event};
    pub use accelwire_core::ompi::{Context, Envelope, Name, Pattern, Rank, Tag};
}

/// The AWS Cloud Digital Interface. A [`Transmitter`](cdi::Transmitter) sends payloads, such as
/// video frames, to a [`Receiver`](cdi::Receiver).
#[cfg(feature = "cdi")]
pub mod cdi {
    pub use accelwire_core::cdi::endpoint::{Config, Event, SendId};
    pub use accelwire_core::cdi::wire::Metadata;
    pub use accelwire_core::cdi::*;
    #[cfg(feature = "libfabric")]
    pub use accelwire_libfabric::{LoadError, Provider};
    pub use accelwire_socket::cdi::*;
}

/// Sync files and other descriptors that signal once. Start with [`wait_all`](fence::wait_all), or
/// with [`FenceSet`](fence::FenceSet) if fences come and go.
#[cfg(feature = "fence")]
pub mod fence {
    pub use accelwire_core::fence::{Need, Readiness, Set, State};
    pub use accelwire_fence::*;
}

/// Intel's Xe Link fabric between GPUs. A [`Fabric`](iaf::Fabric) lists, watches and sets its ports.
#[cfg(feature = "netlink")]
pub mod iaf {
    pub use accelwire_core::iaf::*;
    pub use accelwire_netlink::{Error, Fabric, Server, Socket, sysfs};
}

/// Generic netlink, for any family. Start with [`Client`](netlink::Client).
#[cfg(feature = "netlink")]
pub mod netlink {
    pub use accelwire_core::netlink::client::Request;
    pub use accelwire_core::netlink::*;
    pub use accelwire_netlink::*;
}
