//! The one [`Transmitter`] and the one [`Receiver`], over any [`Fabric`].
//!
//! Their commands and counters are here. [`endpoint`](super::endpoint), [`udp`](super::udp) and
//! [`connection`](super::connection) each supply a fabric and name the result. With a fabric of
//! your own, you drive only the control channel's UDP socket:
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::transport::{Config, Fabric, MessageSize, Outgoing, Step, Transmitter};
//! use accelwire_core::cdi::{probe::Link, wire::Gid};
//!
//! /// Completes each message at once, and sends it nowhere.
//! struct Sink(Option<Link>);
//!
//! impl Fabric<Outgoing> for Sink {
//!     type Step = Step;
//!
//!     fn serve(&mut self, end: &mut Outgoing, step: Step, _: Time) -> Option<Step> {
//!         match step {
//!             Step::Open { link, .. } => {
//!                 end.opened(*self.0.insert(link), Gid([1; 32]), MessageSize::new(8961, 0));
//!             }
//!             Step::Close(_) => self.0 = None,
//!             step => return Some(step),
//!         }
//!         None
//!     }
//!
//!     fn transfer(&mut self, end: &mut Outgoing, now: Time) {
//!         let Some(link) = self.0 else { return };
//!         while let Some(number) = end.next_message(link, now).map(|message| message.number) {
//!             end.completed(link, number);
//!         }
//!     }
//! }
//!
//! let (local, receiver) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
//! let mut transmitter = Transmitter::over(Sink(None), local, receiver, Config::default());
//! assert_eq!(transmitter.poll(Time(0)), Step::Write);
//! assert_eq!(transmitter.write_to(), Some(receiver));
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod closing;
mod commands;
mod config;
mod fabric;
mod incoming;
mod outgoing;
mod repeats;
mod report;
mod send_queue;
mod stats;

pub use config::Config;
pub use fabric::{Confirmation, Fabric, Message, MessageSize, Step};
pub use incoming::Incoming;
pub use outgoing::Outgoing;
pub use report::{Error, Event, QueueFull, SendId};
pub use stats::{PeerStats, Stats};

use super::probe::{Link, Port, port_methods};
use crate::{Driven, Failure, Time};

/// Sends payloads to one receiver, and reconnects by itself.
pub type Transmitter<F> = Machine<Outgoing, F>;

/// Receives payloads from every transmitter that calls one UDP port.
pub type Receiver<F> = Machine<Incoming, F>;

/// One end of a connection and its fabric: a [`Transmitter`] or a [`Receiver`].
///
/// Commands and counters do not depend on the fabric, so a reference can forget its type, as in
/// `&mut Transmitter<dyn Debug>`.
#[derive(Debug)]
pub struct Machine<E, F: ?Sized> {
    pub(super) end: E,
    pub(super) fabric: F,
}

/// [`Outgoing`] or [`Incoming`].
pub trait End: Sealed {
    /// The link's endpoint broke or could not be opened. A [`Step::Close`] follows.
    fn failed(&mut self, link: Link, failure: Failure);
}

mod sealed {
    use super::{Fabric, Port, Step, Time};

    pub trait Sealed: Sized {
        fn take_step(&mut self) -> Option<Step>;
        fn poll<F: Fabric<Self> + ?Sized>(&mut self, fabric: &mut F, now: Time) -> Step;
        fn resume(&mut self, now: Time);
        fn port(&self) -> &Port;
        fn port_mut(&mut self) -> &mut Port;
        fn abort(&mut self);
        fn is_closed(&self) -> bool;
        fn stats(&self) -> super::Stats;
        fn restart_latencies(&mut self);
    }
}

pub(super) use sealed::Sealed;

impl<E: End, F: Fabric<E> + ?Sized> Machine<E, F> {
    /// Does all the work. Call it until it gives `Wait`, and again after any other call.
    pub fn poll(&mut self, now: Time) -> F::Step {
        loop {
            let step = self.end.take_step().unwrap_or_else(|| {
                self.fabric.transfer(&mut self.end, now);
                self.end.poll(&mut self.fabric, now)
            });
            if let Some(step) = self.fabric.serve(&mut self.end, step, now) {
                return step;
            }
        }
    }
}

/// The control channel, where that is the caller's only socket.
impl<E: End, F: Fabric<E, Step = Step> + ?Sized> Driven for Machine<E, F> {
    port_methods!(@driven Step, end);
}

/// The deadline for a `Wait`. One at the end of time is none.
pub(super) fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min().filter(|&time| time < Time(u64::MAX))
}
