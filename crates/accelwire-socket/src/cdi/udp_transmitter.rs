//! The transmitter of the SDK's plain UDP mode, which has no connection.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{self, Event, PeerStats, QueueFull, SendId, Stats};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::payload::Cutter;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::udp::{self, TransmitStep, TransmitterConfig};
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{Operation, Time};
use accelwire_os::{Clock, Wake, Watch, earliest};
use nix::libc::MSG_DONTWAIT;
use socket2::SockRef;

use super::{Error, Spare, net};
use crate::nonblocking::attempt;

/// Sends payloads as paced datagrams that the SDK's `SOCKET` adapter reads. It cannot know whether
/// they arrive.
///
/// Either use [`send`](Self::send), which blocks and uses events up, or
/// [`try_send`](Self::try_send) and [`next_event`](Self::next_event).
#[derive(Debug)]
pub struct UdpTransmitter {
    socket: UdpSocket,
    receiver: SocketAddrV4,
    machine: udp::Transmitter,
    clock: Clock,
    events: VecDeque<Event>,
    deadline: Option<Time>,
    /// What the system said of the latest datagram that it refused.
    refusal: Option<i32>,
    spare: Spare,
}

impl UdpTransmitter {
    /// Sends to `receiver` from a port that the system picks, at the default pace.
    pub fn new(receiver: SocketAddrV4) -> Result<Self, Error> {
        Self::with_config(receiver, TransmitterConfig::default())
    }

    /// The same, with your own settings.
    pub fn with_config(receiver: SocketAddrV4, config: TransmitterConfig) -> Result<Self, Error> {
        let (socket, machine) =
            (net::bind(net::ANYWHERE)?.0, udp::Transmitter::new(receiver, config));
        let (clock, events, deadline, refusal, spare) = Default::default();
        Ok(Self { socket, receiver, machine, clock, events, deadline, refusal, spare })
    }

    /// Names the format of a [stream](accelwire_core::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.machine.set_format(stream, format).map_err(|source| Error::Send { source })
    }

    /// Returns when the system has taken every packet, of this payload and of earlier ones.
    pub fn send(&mut self, metadata: Metadata, data: &[u8]) -> Result<(), Error> {
        self.machine.send(metadata, self.spare.take_with(data));
        let mut failure = None;
        while self.pending() > 0 || !self.events.is_empty() {
            if let Some(Event::Sent { buf, result, .. }) = self.next_event(None)? {
                (self.spare.0, failure) = (buf, failure.or(result.err()));
            }
        }
        match (failure, self.refusal.take()) {
            (None, _) => Ok(()),
            (Some(endpoint::Error::Socket { .. }), Some(code)) => Err(Error::Route {
                address: self.receiver,
                source: io::Error::from_raw_os_error(code),
            }),
            (Some(source), _) => Err(Error::Send { source }),
        }
    }

    /// Queues a payload, which goes out during this and later calls, or gives it back if the queue
    /// has no room. `buf` comes back in an [`Event::Sent`].
    pub fn try_send(
        &mut self,
        metadata: Metadata,
        buf: Vec<u8>,
    ) -> Result<SendId, QueueFull<Vec<u8>>> {
        self.start(metadata, buf, udp::Transmitter::send)
    }

    /// The same for a payload that stays where it is. It is dropped when the send ends.
    pub fn try_send_shared<B: AsRef<[u8]> + Send + 'static>(
        &mut self,
        metadata: Metadata,
        buf: B,
    ) -> Result<SendId, QueueFull<B>> {
        self.start(metadata, buf, udp::Transmitter::send_shared)
    }

    /// Works until a payload has been sent or has failed, or gives `None` after `timeout`.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let until = self.clock.after(timeout);
        loop {
            self.run_steps();
            if !self.events.is_empty() || until.is_some_and(|until| until <= self.clock.now()) {
                return Ok(self.events.pop_front());
            }
            let mut watch = [Watch::new(self.socket.as_fd(), false, self.next_wake().writable)];
            accelwire_os::poll(&mut watch, &self.clock, earliest(until, self.deadline))?;
        }
    }

    /// When `next_event` is due, for a loop that waits on the lent socket.
    pub fn next_wake(&self) -> Wake {
        let deadline = if self.events.is_empty() { self.deadline } else { Some(Time(0)) };
        Wake::new(self.machine.write_to().is_some(), deadline.map(|time| self.clock.until(time)))
    }

    /// Stops for good. `next_event` then gives back what was pending, and later sends fail.
    pub fn abort(&mut self) {
        self.machine.close();
        self.run_steps();
    }

    /// How many payloads are queued.
    pub fn pending(&self) -> usize {
        self.machine.pending()
    }

    /// Whether [`try_send`](Self::try_send) would take a payload.
    pub fn has_room(&self) -> bool {
        self.machine.has_room()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.machine.stats()
    }

    /// The queue, and how long payloads took from the send to their last datagram.
    pub fn peer_stats(&self) -> PeerStats {
        self.machine.peer_stats()
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.machine.restart_latencies();
    }

    /// Gives up the socket, which blocks, and the cutter.
    pub fn into_parts(self) -> (UdpSocket, Cutter) {
        (self.socket, self.machine.into_cutter())
    }

    fn start<B>(
        &mut self,
        metadata: Metadata,
        buf: B,
        send: impl FnOnce(&mut udp::Transmitter, Metadata, B) -> SendId,
    ) -> Result<SendId, QueueFull<B>> {
        let result = match self.has_room() {
            true => Ok(send(&mut self.machine, metadata, buf)),
            false => Err(QueueFull::new(metadata, buf)),
        };
        self.run_steps();
        result
    }

    fn run_steps(&mut self) {
        // Output that found no room is not announced again.
        self.write();
        loop {
            match self.machine.poll(self.clock.now()) {
                TransmitStep::Event(event) => self.events.push_back(event),
                TransmitStep::Write => self.write(),
                TransmitStep::Wait(deadline) => return self.deadline = deadline,
            }
        }
    }

    fn write(&mut self) {
        let Some(to) = self.machine.write_to() else { return };
        let (socket, datagram) = (SockRef::from(&self.socket), self.machine.write_buf());
        match attempt(|| socket.send_to_with_flags(datagram, &to.into(), MSG_DONTWAIT)) {
            Ok(Some(n)) => self.machine.write_done(n),
            Ok(None) => {}
            Err(error) => {
                self.machine.write_failed(accelwire_os::failure(Operation::Write, &error));
                self.refusal = error.raw_os_error();
            }
        }
    }
}

lend_descriptor!(UdpTransmitter, socket);
