//! AWS CDI with libfabric as its data path.
//!
//! A [`Provider`] makes the same [`Transmitter`] and [`Receiver`] that `accelwire-socket` has, so
//! every call and event is the same, and so is the descriptor for your own event loop.
//! `libfabric.so.1` is loaded at run time: building needs no C library.
//!
//! ```no_run
//! use accelwire_core::cdi::{endpoint::Config, wire::Metadata};
//! use accelwire_libfabric::Provider;
//!
//! let provider = Provider::load("tcp;ofi_rxm")?;
//! let mut transmitter = provider.transmitter("10.0.0.2:5000".parse()?, Config::default())?;
//! transmitter.wait_connected(None)?;
//! transmitter.send(Metadata::default(), vec![7; 100_000])?;
//! transmitter.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Provider | The other end can be | A payload is confirmed when | While idle |
//! |---|---|---|---|
//! | `sockets` | This crate, `accelwire-socket`, or the SDK's `SOCKET_LIBFABRIC` adapter | The receiver's provider has it | Looks every 5 ms |
//! | `tcp;ofi_rxm` | This crate | Never: `Ok` means written to the sender's socket | Sleeps |
//! | `udp;ofi_rxd` | This crate | The receiver's provider has it | Looks every 5 ms |
//! | `efa` | This crate, or the SDK's `EFA` adapter | The receiver's provider has it | Looks every 5 ms |
//!
//! **No EFA card has been tried.** That path is written from the sources of the SDK and of
//! libfabric, and tested against a stand-in.
//!
//! Under `sockets`, a connection's first send dials inside libfabric. If a firewall drops that, the
//! call blocks until libfabric gives up, whatever its timeout.
//!
//! # How it works
//!
//! The crate implements the public trait `cdi::transport::Fabric`. Each handshake opens its own
//! fabric, domain, completion queue and reliable-datagram endpoint, so no message of an earlier
//! connection survives. Its message buffers are one block, registered once. A payload is copied
//! into them as it is cut, and out of them as it is put together, so your own buffers need no
//! registration.
//!
//! Progress is manual: the provider works only during your calls. With its own thread, `sockets`
//! keeps a core busy, and buffers without limit for a receiver that has stopped reading. A send
//! that gets `FI_EAGAIN` is kept and tried again after the queue has been read; only CDI's own
//! timers decide that a peer has gone.
//!
//! All `unsafe` code is in the `ffi` module. A live test has a C compiler compare each offset, size
//! and constant there with the installed headers.

mod fabric;
mod ffi;
mod link;
mod provider;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use accelwire_core::cdi::endpoint::Config;
use accelwire_core::cdi::transport::Confirmation;
pub use accelwire_socket::cdi::{Error, Receiver, Transmitter};

use fabric::Endpoints;
pub use provider::{LoadError, Provider};

/// A provider may still owe data or acknowledgements when it reports a transfer as done, and sends
/// them only while it is open.
const SHORTEST_CLOSE_PAUSE: Duration = Duration::from_millis(100);

impl Provider {
    /// Starts to call `receiver` from a port that the system picks. It does not wait for an answer.
    ///
    /// In both roles, a [`Config::close_pause`] under 100 ms counts as 100 ms.
    #[doc(alias = "CdiRawTxCreate", alias = "CdiAvmTxCreate")]
    pub fn transmitter(
        &self,
        receiver: SocketAddrV4,
        config: Config,
    ) -> Result<Transmitter, Error> {
        self.transmitter_from(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0), receiver, config)
    }

    /// The same, with the control socket bound to `local`.
    pub fn transmitter_from(
        &self,
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
    ) -> Result<Transmitter, Error> {
        let (fabric, config) = self.prepare(local, config);
        Transmitter::over(fabric, local, receiver, config)
    }

    /// Binds a receiver's control socket. Each transmitter that calls gets an endpoint of its own.
    ///
    /// A provider confirms what fits its [`receive_buffers`](Self::receive_buffers) before we see it,
    /// and what is confirmed is delivered. So a limit on a payload's bytes is raised to their size.
    #[doc(alias = "CdiRawRxCreate", alias = "CdiAvmRxCreate")]
    pub fn receiver(&self, address: SocketAddrV4, mut config: Config) -> Result<Receiver, Error> {
        if self.confirmation() == Confirmation::OnRead {
            let limits = &mut config.payload;
            let unseen = self.receive_buffers.max(1).saturating_mul(limits.max_message_bytes);
            for limit in [
                &mut limits.max_payload_bytes,
                &mut limits.max_buffered_bytes,
                &mut limits.max_total_buffered_bytes,
            ] {
                if std::mem::replace(limit, unseen.max(*limit)) < unseen {
                    log::warn!("{} cannot refuse a payload of up to {unseen} bytes", self.name());
                }
            }
        }
        let (fabric, config) = self.prepare(address, config);
        Receiver::over(fabric, address, config)
    }

    fn prepare(&self, local: SocketAddrV4, mut config: Config) -> (Endpoints, Config) {
        config.close_pause = config.close_pause.max(SHORTEST_CLOSE_PAUSE);
        config.probe.version = config.probe.version.min(self.newest_version());
        (Endpoints::new(self.clone(), *local.ip(), config.payload.max_message_bytes), config)
    }
}
