//! The blocking receiver.

use std::net::{SocketAddrV4, UdpSocket};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{self, Config, Event};
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::stream::Stream;
use accelwire_core::cdi::transport::{self, Incoming};
use accelwire_core::cdi::udp;
use accelwire_core::cdi::wire::Metadata;
use socket2::SockRef;

use super::driver::{Driver, Owned, Parts};
use super::events::Events;
use super::machine::AnyMachine;
use super::{AnyFabric, Error, HostedFabric, net};

/// How long a drop waits for the transmitters to take their last confirmations.
const DROP_LINGER: Duration = Duration::from_millis(500);

/// An SDK sends a frame of plain UDP as one burst. The system caps this at `net.core.rmem_max`.
const PLAIN_BUFFER_BYTES: usize = 32 << 20;

/// Receives payloads from every transmitter that calls one UDP port.
///
/// It dereferences to its machine, for `peers`, `stats`, `peer_stats` and `is_closed`. Dropping it
/// confirms nothing more, tells the transmitters, and logs the payloads that you did not take.
#[derive(Debug)]
pub struct Receiver {
    driver: Owned<Incoming>,
}

/// What [`Receiver::receive_into`] put in the buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// Who sent it.
    pub peer: SocketAddrV4,
    /// Its length.
    pub length: usize,
    /// What travelled with it.
    pub metadata: Metadata,
    /// Its stream and format, on an AVM connection.
    pub stream: Option<Stream>,
}

impl Receiver {
    /// Binds the control socket. With port 0 the system picks one; see
    /// [`local_addr`](Self::local_addr).
    #[doc(alias = "CdiRawRxCreate", alias = "CdiAvmRxCreate")]
    pub fn bind(address: SocketAddrV4, config: Config) -> Result<Self, Error> {
        let (socket, timeout) = (net::bind(address)?, config.probe.silence_timeout);
        let machine = endpoint::Receiver::new(socket.1, config);
        Self::start(socket, AnyMachine::Tcp(machine), timeout)
    }

    /// The same, with `fabric` in the place of TCP.
    pub fn over(
        fabric: impl HostedFabric<Incoming>,
        address: SocketAddrV4,
        config: Config,
    ) -> Result<Self, Error> {
        let socket = net::bind(address)?;
        let machine = transport::Receiver::over(fabric, socket.1, config);
        Self::start(socket, AnyMachine::Hosted(Box::new(machine)), Duration::MAX)
    }

    /// Keeps the fabric to these TCP ports, for a firewall's sake. Each handshake under way needs
    /// one, and under libfabric each connection does. By default the system picks them.
    pub fn set_fabric_ports(&mut self, ports: RangeInclusive<u16>) {
        if let AnyMachine::Hosted(machine) = &mut self.driver.machine {
            machine.fabric_mut().0.set_ports(ports.clone());
        }
        self.driver.ports = ports;
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.wait_for_event(self.driver.clock.after(timeout))?;
        Ok(self.driver.take_event())
    }

    /// Works until a payload comes, and copies it to the front of `buf`. Other events go to the log.
    /// A payload that does not fit stays for the next call. To avoid the copy, use
    /// [`supply`](Self::supply).
    pub fn receive_into(
        &mut self,
        buf: &mut [u8],
        timeout: Option<Duration>,
    ) -> Result<Received, Error> {
        let deadline = self.driver.clock.after(timeout);
        while self.wait_for_event(deadline)? {
            let next = self.driver.events.iter().next();
            if let Some(Event::Payload { payload, .. }) = next
                && payload.data.len() > buf.len()
            {
                let length = payload.data.len();
                self.driver.signal_if(true);
                return Err(Error::BufferTooSmall { length, room: buf.len() });
            }
            match self.driver.take_event() {
                Some(Event::Payload {
                    peer,
                    payload: Payload { data, metadata, stream, .. },
                    ..
                }) => {
                    let length = data.len();
                    buf[..length].copy_from_slice(&data);
                    self.recycle(peer, data);
                    return Ok(Received { peer, length, metadata, stream });
                }
                Some(event @ Event::Lost { .. }) => log::warn!("{event:?}"),
                event => event.iter().for_each(|event| log::info!("{event:?}")),
            }
        }
        Err(Error::NoPayload)
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating. Two buffers are kept for each transmitter that is up.
    #[doc(alias = "CdiCoreRxFreeBuffer")]
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        self.driver.machine.recycle(peer, buf);
    }

    /// Gives a buffer to build a payload in, at any time and for any transmitter. It comes back as
    /// a payload's `data`. Unlike a recycled buffer, it is always kept.
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.driver.machine.supply(buf);
    }

    /// Stops taking payloads, for back-pressure, or starts again. Keep calling `next_event`: pings
    /// and handshakes go on. A transmitter reconnects if it has to wait for its `silence_timeout`.
    pub fn set_paused(&mut self, paused: bool) {
        self.driver.machine.set_paused(paused);
        self.driver.look_at_control();
    }

    /// Stops taking payloads once `stats().payloads` has reached `limit`, so that a receiver that
    /// wants only so many confirms no others. Their sender keeps them for the next receiver. It has no
    /// effect on plain UDP, or on a fabric that confirms by itself, as libfabric does.
    pub fn set_payload_limit(&mut self, limit: Option<u64>) {
        self.driver.machine.set_payload_limit(limit);
        self.driver.look_at_control();
    }

    /// Finishes the payloads that have begun, waits for [`Config::close_pause`], tells each
    /// transmitter, reads what its fabric has confirmed, and closes its sockets. All that takes no
    /// longer than `linger`.
    ///
    /// `next_event` then gives the last events, **payloads among them**, and after that
    /// [`Error::Closed`].
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn close(&mut self, linger: Option<Duration>) -> Result<(), Error> {
        self.start_close(linger);
        self.driver.wait_closed(None)?;
        Ok(())
    }

    /// Begins to [`close`](Self::close). Later calls go on with it until `is_closed`.
    pub fn start_close(&mut self, linger: Option<Duration>) {
        self.driver.machine.shutdown(linger.unwrap_or(Duration::MAX));
        self.driver.look_at_control();
    }

    /// Closes at once. The transmitters are told, but may miss their last confirmations.
    pub fn abort(&mut self) {
        self.driver.machine.abort();
        self.driver.look_at_control();
    }

    /// The address that transmitters call.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Begins a new period for the latencies in every `peer_stats`.
    pub fn restart_latencies(&mut self) {
        self.driver.machine.restart_latencies();
    }

    /// Gives up the control socket, the links and the machine, if it is open and on TCP. Take
    /// waiting events first.
    pub fn into_parts(mut self) -> Option<Parts<endpoint::Receiver>> {
        self.driver.take_parts()
    }

    fn start(
        socket: (UdpSocket, SocketAddrV4),
        machine: AnyMachine<Incoming>,
        keep_alive_timeout: Duration,
    ) -> Result<Self, Error> {
        // Payloads are read only while no event waits, which bounds them.
        let events = Events::new(usize::MAX, usize::MAX);
        Ok(Self { driver: Driver::start(socket, machine, keep_alive_timeout, events)? })
    }

    fn wait_for_event(&mut self, deadline: Option<Time>) -> Result<bool, Error> {
        if !self.driver.events.is_empty() && self.driver.is_look_due() {
            self.driver.look_at_control();
        }
        self.driver.wait_for_event(deadline)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let Some(driver) = self.driver.unless_panicking() else { return };
        driver.machine.shutdown(DROP_LINGER);
        driver.machine.set_paused(true);
        driver.look_at_control();
        // The sockets close either way.
        _ = driver.wait_closed(None);
        let left = driver.events.iter().filter(|it| matches!(it, Event::Payload { .. })).count();
        if left > 0 {
            log::warn!("a receiver was dropped with {left} payloads that were never taken");
        }
    }
}

/// A [`Receiver`] of payloads that come as bare datagrams, from any number of senders.
#[derive(Debug)]
pub struct UdpReceiver(Receiver);

impl UdpReceiver {
    /// Binds the socket. With port 0 the system picks one.
    pub fn bind(address: SocketAddrV4, config: udp::Config) -> Result<Self, Error> {
        let socket = net::bind(address)?;
        SockRef::from(&socket.0).set_recv_buffer_size(PLAIN_BUFFER_BYTES)?;
        let machine = AnyMachine::Plain(udp::Receiver::new(config));
        Receiver::start(socket, machine, Duration::MAX).map(Self)
    }
}

adapter_traits!(Receiver, UdpReceiver, transport::Receiver<AnyFabric>);
