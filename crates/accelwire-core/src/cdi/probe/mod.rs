//! The control channel: brings a connection up, watches it, and brings it back.
//!
//! No fabric bytes pass through these machines. They tell you when to open, probe and close your
//! fabric, and you tell them how that went, so libfabric and EFA can stand behind them with their
//! own registered memory. For plain TCP, [`endpoint`](super::endpoint) does all that for you.
//!
//! | Duty | What to do | Then call |
//! |---|---|---|
//! | [`Step::Open`] | Open a fabric endpoint for this peer | `opened`, with its address |
//! | [`Step::SendProbes`] | Send the probe messages | [`Transmitter::probes_completed`] |
//! | | Count each message that [`is_probe`](super::wire::is_probe) | [`Receiver::probes_received`] |
//! | | Once up, hand messages to [`payload`](super::payload) | [`Receiver::data_received`] |
//! | [`Step::Close`] | Close that endpoint | `closed` |
//! | | Whenever the fabric breaks | `failed` |
//!
//! Each answer may come at once or later. One about a [`Link`] that is gone is ignored.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::probe::{Config, Receiver, Step, Transmitter};
//! use accelwire_core::cdi::wire::{Gid, PROBE_COUNT};
//!
//! let (tx_address, rx_address) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
//! let mut tx = Transmitter::new(tx_address, rx_address, Config::default());
//! let mut rx = Receiver::new(rx_address, Config::default());
//! let mut rx_link = None;
//!
//! while !tx.state().is_up() {
//!     match tx.poll(Time(0)) {
//!         Step::Write => {
//!             let n = tx.write_buf().len();
//!             rx.read_buf().unwrap()[..n].copy_from_slice(tx.write_buf());
//!             rx.read_done(n, tx_address);
//!             tx.write_done(n);
//!         }
//!         Step::Open { link, .. } => tx.opened(link, Gid([1; 32])),
//!         Step::SendProbes(link) => {
//!             // Here a real fabric would carry the messages.
//!             rx.probes_received(rx_link.unwrap(), PROBE_COUNT.into());
//!             tx.probes_completed(link, PROBE_COUNT.into());
//!         }
//!         Step::Close(link) => tx.closed(link),
//!         Step::Event(_) | Step::Wait(_) => {}
//!     }
//!     match rx.poll(Time(0)) {
//!         Step::Write => {
//!             let n = rx.write_buf().len();
//!             tx.read_buf().unwrap()[..n].copy_from_slice(rx.write_buf());
//!             tx.read_done(n, rx_address);
//!             rx.write_done(n);
//!         }
//!         Step::Open { link, .. } => rx.opened(*rx_link.insert(link), Gid([2; 32])),
//!         Step::Close(link) => rx.closed(link),
//!         Step::SendProbes(_) | Step::Event(_) | Step::Wait(_) => {}
//!     }
//! }
//! assert!(rx.state(tx_address).is_up());
//! # Ok::<(), std::net::AddrParseError>(())
//! ```
//!
//! | The SDK's call | Ours |
//! |---|---|
//! | `ProbeEndpointCreate` | `new` |
//! | `ProbeEndpointError` | `failed` |
//! | `ProbeEndpointReset` | [`Step::Close`] |
//! | `ProbeEndpointResetDone` | `closed` |
//! | `ProbeEndpointStart` | `opened`, in answer to [`Step::Open`] |
//! | `ProbeEndpointStop` | `abort` |
//! | `ProbeEndpointDestroy` | Dropping the machine |

mod config;
mod peer;
mod port;
mod receiver;
mod report;
mod states;
mod transmitter;

pub use config::Config;
pub(super) use peer::GOODBYE;
pub(super) use port::{Port, port_methods};
pub use receiver::Receiver;
pub use report::{Error, Event, Link, Reason, Remote, Stats, Step};
pub use states::State;
pub use transmitter::Transmitter;

/// Whether packet number `number` comes after `earlier`, allowing for the wrap.
fn is_after(number: u16, earlier: u16) -> bool {
    number.wrapping_sub(earlier).cast_signed() > 0
}
