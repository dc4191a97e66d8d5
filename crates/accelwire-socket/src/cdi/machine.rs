//! The machine that a driver runs: one end of a connection, over any of three kinds of fabric.

use std::fmt::Debug;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::{Deref, DerefMut, RangeInclusive};

use accelwire_core::cdi::endpoint::{self, Channel, Source};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::transport::{End, Fabric, Incoming, Machine, Outgoing, Step};
use accelwire_core::cdi::udp;
use accelwire_core::{Driven, Time};
use accelwire_os::Reactor;

/// A [`Fabric`] that does its own I/O, such as libfabric, and how a blocking adapter sleeps for it.
///
/// Its `serve` opens and closes its endpoints, and passes on the other steps.
pub trait HostedFabric<E>: Fabric<E, Step = Step> + Debug + Send + Sync + 'static {
    /// Called before each sleep. Brings its descriptors in `reactor` up to date, each with its
    /// link's number as the token, and gives when it is due even if none of them signals.
    fn watch(&mut self, end: &E, reactor: &Reactor) -> Option<Time>;

    /// Asks the next `transfer` to move a bounded number of messages. `ready` are the links whose
    /// descriptors have signalled. Other transfers should move none, except on a link that
    /// [is draining](Incoming::is_draining): the caller may have no room for them.
    fn wake(&mut self, ready: &[Link]);

    /// Keeps later endpoints to these ports.
    fn set_ports(&mut self, _ports: RangeInclusive<u16>) {}
}

/// Stands for the fabric where that does not matter.
pub type AnyFabric = dyn Debug + Send + Sync;

/// It dereferences to the commands and counters, which all three share.
#[derive(Debug)]
pub(super) enum AnyMachine<E: Role> {
    Tcp(E::Tcp),
    Plain(E::Plain),
    Hosted(Box<Machine<E, dyn HostedFabric<E>>>),
}

/// What differs between a transmitter's machines and a receiver's.
pub(super) trait Role: End + Debug + 'static {
    type Tcp: Driven<Step = endpoint::Step, Channel = Channel, Source = Source> + Debug;
    type Plain: Driven<Channel = (), Source = SocketAddrV4> + Debug;

    fn common(machine: &AnyMachine<Self>) -> &Machine<Self, AnyFabric>;
    fn common_mut(machine: &mut AnyMachine<Self>) -> &mut Machine<Self, AnyFabric>;
    fn poll_plain(machine: &mut Self::Plain, now: Time) -> Step;
    fn listening(_: &mut Self::Tcp, _: Link, _: SocketAddrV4) {}
    fn accept(_: &mut Self::Tcp, _: Link, _: Ipv4Addr) -> bool {
        false
    }
}

macro_rules! common_methods {
    () => {
        fn common(machine: &AnyMachine<Self>) -> &Machine<Self, AnyFabric> {
            match machine {
                AnyMachine::Tcp(machine) => machine,
                AnyMachine::Plain(machine) => machine,
                AnyMachine::Hosted(machine) => &**machine,
            }
        }

        fn common_mut(machine: &mut AnyMachine<Self>) -> &mut Machine<Self, AnyFabric> {
            match machine {
                AnyMachine::Tcp(machine) => machine,
                AnyMachine::Plain(machine) => machine,
                AnyMachine::Hosted(machine) => &mut **machine,
            }
        }
    };
}

impl Role for Outgoing {
    type Tcp = endpoint::Transmitter;
    type Plain = udp::Transmitter;

    common_methods!();

    fn poll_plain(machine: &mut Self::Plain, now: Time) -> Step {
        match machine.poll(now) {
            udp::TransmitStep::Event(event) => Step::Event(event),
            udp::TransmitStep::Write => Step::Write,
            udp::TransmitStep::Wait(deadline) => Step::Wait(deadline),
        }
    }
}

impl Role for Incoming {
    type Tcp = endpoint::Receiver;
    type Plain = udp::Receiver;

    common_methods!();

    fn poll_plain(machine: &mut Self::Plain, now: Time) -> Step {
        match machine.poll(now) {
            udp::Step::Event(event) => Step::Event(event),
            udp::Step::Wait(deadline) => Step::Wait(deadline),
        }
    }

    fn listening(machine: &mut Self::Tcp, link: Link, address: SocketAddrV4) {
        machine.listening(link, address);
    }

    fn accept(machine: &mut Self::Tcp, link: Link, from: Ipv4Addr) -> bool {
        machine.accept(link, from)
    }
}

impl<E: Role> Deref for AnyMachine<E> {
    type Target = Machine<E, AnyFabric>;

    fn deref(&self) -> &Self::Target {
        E::common(self)
    }
}

impl<E: Role> DerefMut for AnyMachine<E> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        E::common_mut(self)
    }
}
