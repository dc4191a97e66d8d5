//! Where a fabric of whole messages, such as libfabric, takes the place of TCP.
//!
//! The handles, the control socket and the reactor stay as they are. Only the links change: the
//! driver polls the core's `connection` machine, and the fabric opens and serves its endpoints.

use std::fmt::Debug;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::ops::RangeInclusive;
use std::panic::{RefUnwindSafe, UnwindSafe};

use accelwire_core::cdi::connection;
use accelwire_core::cdi::endpoint::{self, Channel, Source, Step};
use accelwire_core::cdi::probe::{Link, Remote};
use accelwire_core::cdi::wire::{Body, Command, Datagram};
use accelwire_core::{Driven, Time};
use accelwire_os::{Clock, Reactor, earliest};

use super::net;

/// Longer than any control datagram.
const DATAGRAM_ROOM: usize = 1024;

/// The endpoints of a `connection` machine `C`. It is for `accelwire-libfabric`, and may change in
/// any release.
pub trait MessageFabric<C>: Debug + Send + Sync + UnwindSafe + RefUnwindSafe + 'static {
    /// Opens an endpoint on `local`, and calls the machine's `opened` or `link_lost`. A descriptor
    /// that it adds to the reactor has the link's number as its token.
    fn open(
        &mut self,
        machine: &mut C,
        reactor: &Reactor,
        link: Link,
        remote: Remote,
        local: io::Result<Ipv4Addr>,
    );

    /// Closes that endpoint, if it is open.
    fn close(&mut self, reactor: &Reactor, link: Link);

    /// That link's descriptor is ready.
    fn signalled(&mut self, link: Link);

    /// Moves the messages that can move now, and gives whether there were any.
    fn transfer(&mut self, machine: &mut C, clock: &Clock) -> bool;

    /// When `transfer` is due even if no descriptor is ready. It is asked before every sleep.
    fn next_transfer(&mut self, machine: &mut C, reactor: &Reactor) -> Option<Time>;

    /// Takes in all that `peer` has sent, because its Reset is next and will end its link.
    fn drain(&mut self, _machine: &mut C, _peer: SocketAddrV4, _clock: &Clock) {}

    /// Keeps later endpoints to these ports.
    fn set_ports(&mut self, _ports: RangeInclusive<u16>) {}

    /// The machine has been told to shut down.
    fn start_close(&mut self) {}
}

/// An `endpoint` machine, and the way to the `connection` machine inside it.
pub(super) trait Role: Driven<Step = Step, Channel = Channel, Source = Source> {
    type Connection: Debug + 'static;
    fn connection(&mut self) -> &mut Self::Connection;
    fn poll_connection(&mut self, now: Time) -> connection::Step;
    fn abort(&mut self);
    fn needs_separate_writes(&self) -> bool;
}

macro_rules! roles {
    ($($role:ident: $needs_separate_writes:expr),*) => {$(
        impl Role for endpoint::$role {
            type Connection = connection::$role;

            fn connection(&mut self) -> &mut Self::Connection {
                self.connection_mut()
            }

            fn poll_connection(&mut self, now: Time) -> connection::Step {
                self.connection_mut().poll(now)
            }

            fn abort(&mut self) {
                self.close();
            }

            fn needs_separate_writes(&self) -> bool {
                ($needs_separate_writes)(self)
            }
        }
    )*};
}

roles!(Transmitter: endpoint::Transmitter::needs_separate_writes, Receiver: |_| false);

/// A driver's message fabric.
#[derive(Debug)]
pub(super) struct Attached<M: Role> {
    pub(super) fabric: Box<dyn MessageFabric<M::Connection>>,
    /// When a receiver that is closing stops lingering.
    linger_end: Option<Time>,
}

impl<M: Role> Attached<M> {
    pub(super) fn new(fabric: impl MessageFabric<M::Connection>) -> Self {
        Self { fabric: Box::new(fabric), linger_end: None }
    }

    /// Stands in for the machine's own `poll`. It opens and closes links by itself.
    pub(super) fn poll(&mut self, machine: &mut M, reactor: &Reactor, local: SocketAddrV4) -> Step {
        loop {
            let now = reactor.clock().now();
            if self.linger_end.take_if(|end| *end <= now).is_some() {
                machine.abort();
            }
            match machine.poll_connection(now) {
                connection::Step::Event(event) => return Step::Event(event),
                connection::Step::Write => return Step::Write(Channel::Control),
                connection::Step::Open { link, remote } => {
                    let local = net::route(*local.ip(), remote.peer).map(|(ip, _)| ip);
                    self.fabric.open(machine.connection(), reactor, link, remote, local);
                }
                connection::Step::Close(link) => self.fabric.close(reactor, link),
                connection::Step::Wait(deadline) => {
                    let due = self.fabric.next_transfer(machine.connection(), reactor);
                    return Step::Wait(earliest(earliest(deadline, due), self.linger_end));
                }
            }
        }
    }

    pub(super) fn close_by(&mut self, end: Time) {
        self.linger_end.get_or_insert(end);
        self.fabric.start_close();
    }

    /// Keeps a Reset from overtaking messages that their sender takes as delivered. Gives `false` if
    /// no datagram is waiting.
    pub(super) fn prepare_for_datagram(
        &mut self,
        machine: &mut M,
        control: &UdpSocket,
        clock: &Clock,
    ) -> bool {
        let mut bytes = [0; DATAGRAM_ROOM];
        let Ok((n, SocketAddr::V4(from))) = control.peek_from(&mut bytes) else { return false };
        let body = Datagram::decode(&bytes[..n]).map(|datagram| datagram.body);
        if matches!(body, Ok(Body::Command { command: Command::Reset, .. })) {
            self.fabric.drain(machine.connection(), from, clock);
        }
        true
    }
}
