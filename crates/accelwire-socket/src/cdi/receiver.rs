//! The blocking receiver.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::cdi::connection;
use accelwire_core::cdi::endpoint::{self, Config, Event, PeerStats, Stats};
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::probe::{Link, State};
use accelwire_core::cdi::stream::Stream;
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{Operation, Time};

use super::driver::{Driver, ListenerTask};
use super::message_fabric::Attached;
use super::{Error, LinkSocket, MessageFabric, net};
use crate::links::LinkId;

type Machine = endpoint::Receiver;

/// Receives payloads from every transmitter that calls one UDP port.
#[derive(Debug)]
pub struct Receiver {
    driver: Driver<Machine>,
    fabric_ports: RangeInclusive<u16>,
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
        let (control, local) = net::bind(address)?;
        let driver = Driver::new((control, local), config, |config| Machine::new(local, config))?;
        Ok(Self { driver, fabric_ports: 0..=0 })
    }

    /// Receives over `fabric` instead of TCP. Call it before anything else.
    #[doc(hidden)]
    pub fn over(mut self, fabric: impl MessageFabric<connection::Receiver>) -> Self {
        self.driver.fabric = Some(Attached::new(fabric));
        self
    }

    /// Keeps the fabric to these TCP ports, for a firewall's sake. Each handshake under way needs
    /// one, and under libfabric each connection does. By default the system picks them.
    pub fn set_fabric_ports(&mut self, ports: RangeInclusive<u16>) {
        self.driver.fabric.iter_mut().for_each(|it| it.fabric.set_ports(ports.clone()));
        self.fabric_ports = ports;
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.event_by(self.driver.clock.after(timeout))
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
        loop {
            let event = self.event_by(deadline)?.ok_or(Error::NoPayload)?;
            match event {
                Event::Payload { ref payload, .. } if payload.data.len() > buf.len() => {
                    let length = payload.data.len();
                    self.driver.events.push_front(event);
                    return Err(Error::BufferTooSmall { length, room: buf.len() });
                }
                Event::Payload {
                    peer, payload: Payload { data, metadata, stream, .. }, ..
                } => {
                    let length = data.len();
                    buf[..length].copy_from_slice(&data);
                    self.recycle(peer, data);
                    return Ok(Received { peer, length, metadata, stream });
                }
                event @ Event::Lost { .. } => log::warn!("{event:?}"),
                event => log::info!("{event:?}"),
            }
        }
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
        self.command(|machine| machine.set_paused(paused));
    }

    /// Takes no more payloads, waits until [`Config::close_pause`] has passed since the last, lets
    /// the transmitters take their completions and hang up, and tells them. All that takes no longer
    /// than `linger`; with zero it does not wait.
    ///
    /// `next_event` then gives the last events, and after that [`Error::Closed`].
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn close(&mut self, linger: Option<Duration>) -> Result<(), Error> {
        self.start_close(linger);
        let listener = &mut on_ports(&self.fabric_ports);
        self.driver.work_until(None, |driver| driver.machine.is_closed(), listener)?;
        self.driver.signal_if(true);
        Ok(())
    }

    /// Begins to [`close`](Self::close). Later calls go on with it until
    /// [`is_closed`](Self::is_closed).
    pub fn start_close(&mut self, linger: Option<Duration>) {
        let linger = linger.unwrap_or(Duration::MAX);
        match &mut self.driver.fabric {
            Some(fabric) => {
                fabric.close_by(self.driver.clock.now() + linger);
                self.command(|machine| machine.connection_mut().shutdown());
            }
            None => self.command(|machine| machine.shutdown(linger)),
        }
    }

    /// Closes at once. The transmitters are told, but may miss their last completions.
    pub fn abort(&mut self) {
        self.command(Machine::close);
    }

    /// Whether it has closed. Events may still be waiting.
    pub fn is_closed(&self) -> bool {
        self.driver.machine.is_closed()
    }

    /// Every transmitter that is known, with its present state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.driver.machine.peers()
    }

    /// The address that transmitters call.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// The queue and the lateness of one transmitter's present connection, if it is up.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        self.driver.machine.peer_stats(peer)
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.driver.machine.restart_latencies();
    }

    /// Gives up the control socket, the links and the machine. Take waiting events first.
    /// libfabric endpoints are closed instead.
    pub fn into_parts(self) -> (UdpSocket, BTreeMap<Link, LinkSocket>, endpoint::Receiver) {
        self.driver.into_parts()
    }

    /// It reads no payloads, since nothing would bound the events that they make.
    fn command(&mut self, command: impl FnOnce(&mut Machine)) {
        let (driver, listener) = (&mut self.driver, &mut on_ports(&self.fabric_ports));
        command(&mut driver.machine);
        driver.links.resume_reading_all(&mut driver.machine);
        driver.keep_alive(listener);
        driver.run_steps(listener);
        driver.signal_if(driver.machine.is_closed());
    }

    fn event_by(&mut self, deadline: Option<Time>) -> Result<Option<Event>, Error> {
        let (driver, listener) = (&mut self.driver, &mut on_ports(&self.fabric_ports));
        if !driver.events.is_empty() {
            driver.keep_alive(listener);
        }
        let has_news = |it: &Driver<Machine>| !it.events.is_empty() || it.machine.is_closed();
        driver.work_until(deadline, has_news, listener)?;
        driver.take_event(driver.machine.is_closed())
    }
}

/// Makes and serves the listeners. A link that cannot be set up fails only its own handshake.
fn on_ports(ports: &RangeInclusive<u16>) -> impl FnMut(&mut Driver<Machine>, ListenerTask) {
    move |driver, task| match task {
        ListenerTask::Listen { link, peer } => {
            if let Err(error) = listen(driver, link, peer, ports.clone()) {
                driver.drops.note(format_args!("cannot listen for {peer}: {error}"));
                driver
                    .machine
                    .failed(link.into(), accelwire_os::failure(Operation::Accept, &error));
            }
        }
        // After a failed accept the listener rests and tries again, until the handshake's timeout.
        ListenerTask::Accept(link) => {
            if let Ok(Some(accepted)) = driver.links.accept(link.token())
                && driver.machine.accept(link, *net::v4(accepted.1).ip())
            {
                driver.links.stop_listening(link.token());
                driver.links.adopt(&mut driver.machine, link, accepted);
            }
        }
    }
}

fn listen(
    driver: &mut Driver<Machine>,
    link: Link,
    peer: SocketAddrV4,
    ports: RangeInclusive<u16>,
) -> io::Result<()> {
    let (ip, _) = net::route(*driver.local.ip(), peer)?;
    let listener = net::listen(ip, ports)?;
    let address = net::v4(listener.local_addr()?);
    driver.links.listen(link.token(), listener)?;
    driver.machine.listening(link, address);
    Ok(())
}

lend_descriptor!(Receiver, driver.links.reactor);
