//! An emulator of the Xe Link driver, for tests without the hardware.
//!
//! It answers a [`Topology`]'s worth of requests as the driver does, and does the kernel's part
//! too: the family lookup, permissions, the validation of attributes, and acknowledgements. It
//! serves any number of clients, so it is told where each datagram came from.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::iaf::device::{Config, Emulator, Step, Topology};
//! use accelwire_core::iaf::wire::{FabricId, Health};
//!
//! let mut emulator = Emulator::new(Topology::mesh(4), Config::default());
//! assert_eq!(emulator.poll(Time(0)), Step::Wait(None));
//!
//! let topology = emulator.topology_mut();
//! topology.devices[3].initialising = true;
//! let port = topology.port_mut(FabricId(0x10000).subdevice(0).port(2)).unwrap();
//! (port.status.health, port.status.flapping) = (Health::Failed, true);
//! emulator.faults_mut().unprivileged = true;
//! ```

mod driver;
mod kernel;
mod machine;
mod mesh;
mod routing;
#[cfg(feature = "test-util")]
mod test_util;
mod topology;

use core::time::Duration;

pub use machine::Emulator;
pub use topology::{Device, Port, PortFault, Subdevice, Topology};

use super::wire::{Generation, PortId, Refusal};

/// An [`Emulator`]'s settings.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The id of `iaf_ze`, from 17 up. Default: 32.
    pub family_id: u16,
    /// Explain errors, as for a client with `NETLINK_EXT_ACK`. Default: true.
    pub extended_ack: bool,
    /// Repeat only a failed request's header, as for a client with `NETLINK_CAP_ACK`.
    /// Default: true.
    pub capped_ack: bool,
    /// The time from the request for a routing sweep to its start, and again to its end.
    /// Default: 100 ms, where the driver takes seconds.
    pub sweep_interval: Duration,
    /// The largest datagram that can be read. Default: 208 KiB, the most that Linux lets a client
    /// send by default.
    pub max_datagram_bytes: usize,
    /// How much output may wait. Further answers are dropped, as by a full socket. Default: 1 MiB.
    pub max_output_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            family_id: 32,
            extended_ack: true,
            capped_ack: true,
            sweep_interval: Duration::from_millis(100),
            max_datagram_bytes: 208 << 10,
            max_output_bytes: 1 << 20,
        }
    }
}

/// Faults of the whole driver, all off at first. [`Device`] and [`Port`] have their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Faults {
    /// The family does not exist, as with no driver or in a container.
    pub unloaded: bool,
    /// Clients lack `CAP_NET_ADMIN`, so changes get `EPERM`.
    pub unprivileged: bool,
    /// The driver is too old for command 20.
    pub no_throughput_command: bool,
    /// Requests are executed, but every answer is lost.
    pub silent: bool,
    /// Routing sweeps begin and never succeed.
    pub failing_sweeps: bool,
    /// Every request that reaches the driver gets this result.
    pub refusal: Option<Refusal>,
}

/// What an [`Emulator`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that reached the driver.
    pub requests: u64,
    /// Requests answered as `nlctrl`.
    pub lookups: u64,
    /// Requests that the kernel's part refused.
    pub errors: u64,
    /// Datagrams whose rest could not be read, or that were too large.
    pub dropped_malformed: u64,
    /// Answers beyond [`Config::max_output_bytes`].
    pub dropped_overflow: u64,
    /// Answers lost to [`Faults::silent`].
    pub dropped_silenced: u64,
    /// Answers that could not be sent, as their client was gone or full.
    pub dropped_undeliverable: u64,
}

/// What [`Emulator::poll`] asks for. A datagram goes to [`Emulator::write_to`].
pub type Step = crate::Step<Event>;

/// A change in the emulated fabric.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A client changed one of a port's three switches.
    #[non_exhaustive]
    Switched {
        /// The port.
        port: PortId,
        /// Whether it is now enabled.
        enabled: bool,
        /// Whether routing may now use it.
        usage: bool,
        /// Whether its light now blinks.
        beacon: bool,
    },
    /// A routing sweep succeeded.
    #[non_exhaustive]
    Swept {
        /// The count after it.
        generation: Generation,
    },
}
