//! The blocking transmitter.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::time::{Duration, SystemTime};

use accelwire_core::Time;
use accelwire_core::cdi::connection;
use accelwire_core::cdi::endpoint::{self, Config, Event, PeerStats, QueueFull, SendId, Stats};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::probe::{Link, State};
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;

use super::driver::Driver;
use super::message_fabric::Attached;
use super::{Error, LinkSocket, MessageFabric, net};

type Machine = endpoint::Transmitter;

/// Sends payloads to one receiver, and reconnects by itself.
///
/// Either follow [`next_event`](Self::next_event), which gives each buffer back, or use
/// [`wait_connected`](Self::wait_connected), [`send_slice`](Self::send_slice) and
/// [`flush`](Self::flush), which use events up.
#[derive(Debug)]
pub struct Transmitter {
    driver: Driver<Machine>,
    /// What `send_slice` copies into.
    spare: super::Spare,
}

impl Transmitter {
    /// Starts to call `receiver` from a port that the system picks. It does not wait for an answer.
    #[doc(alias = "CdiRawTxCreate", alias = "CdiAvmTxCreate")]
    pub fn new(receiver: SocketAddrV4, config: Config) -> Result<Self, Error> {
        Self::bind(net::ANYWHERE, receiver, config)
    }

    /// The same, with the control socket bound to `local`.
    pub fn bind(
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
    ) -> Result<Self, Error> {
        let (control, mut local) = net::bind(local)?;
        let (ip, receiver) = net::route(*local.ip(), receiver)
            .map_err(|source| Error::Route { address: receiver, source })?;
        local.set_ip(ip);
        let mut driver =
            Driver::new((control, local), config, |c| Machine::new(local, receiver, c))?;
        driver.machine.set_vectored(true);
        driver.run_steps(&mut |_, _| {});
        Ok(Self { driver, spare: Default::default() })
    }

    /// Sends over `fabric` instead of TCP. Call it before anything else.
    #[doc(hidden)]
    pub fn over(mut self, fabric: impl MessageFabric<connection::Transmitter>) -> Self {
        self.driver.fabric = Some(Attached::new(fabric));
        self
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.event_by(self.driver.clock.after(timeout))
    }

    /// Names the format of a [stream](accelwire_core::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.driver.machine.set_format(stream, format).map_err(|source| Error::Send { source })
    }

    /// Queues a payload and writes as much as the socket takes now. The rest goes out during later
    /// calls. `buf` comes back in an [`Event::Sent`], with an error if the connection is down, and
    /// is held until you take that event or [`flush`](Self::flush).
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> Result<SendId, Error> {
        Ok(self.command(|machine| machine.send(metadata, buf)))
    }

    /// The same for a payload that stays where it is, such as an `Arc<[u8]>`, a `Bytes` or a pool's
    /// guard. It is dropped when the send ends, and the event's `buf` is empty.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<SendId, Error> {
        Ok(self.command(|machine| machine.send_shared(metadata, buf)))
    }

    /// As [`send`](Self::send), but it gives the payload back if the queue has no room.
    pub fn try_send(
        &mut self,
        metadata: Metadata,
        buf: Vec<u8>,
    ) -> Result<SendId, QueueFull<Vec<u8>>> {
        self.command(|machine| match machine.has_room() {
            true => Ok(machine.send(metadata, buf)),
            false => Err(QueueFull::new(metadata, buf)),
        })
    }

    /// As [`send_shared`](Self::send_shared), but it gives the payload back if the queue has no room.
    pub fn try_send_shared<B: AsRef<[u8]> + Send + 'static>(
        &mut self,
        metadata: Metadata,
        buf: B,
    ) -> Result<SendId, QueueFull<B>> {
        self.command(|machine| match machine.has_room() {
            true => Ok(machine.send_shared(metadata, buf)),
            false => Err(QueueFull::new(metadata, buf)),
        })
    }

    /// Sends `data` and [`flush`](Self::flush)es. It is copied once, into a buffer that is reused,
    /// so that the send can go on after a timeout.
    pub fn send_slice(
        &mut self,
        metadata: Metadata,
        data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let buf = self.spare.take_with(data);
        self.send(metadata, buf)?;
        self.flush(timeout)
    }

    /// Works until the connection is up. It fails if an earlier payload has.
    pub fn wait_connected(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.use_events_until(timeout, |machine| machine.state().is_up())
    }

    /// Works until the receiver has confirmed every payload, or one of them has failed.
    pub fn flush(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.use_events_until(timeout, |machine| machine.pending() == 0)
    }

    /// Sends no more, waits until [`Config::close_pause`] has passed since the last payload, and
    /// says goodbye. `next_event` then gives back what was pending, and after that
    /// [`Error::Closed`]. To lose nothing, [`flush`](Self::flush) first.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn close(&mut self) -> Result<(), Error> {
        self.start_close();
        self.work_until(None, |driver| driver.machine.is_closed())?;
        self.driver.signal_if(true);
        Ok(())
    }

    /// Begins to [`close`](Self::close). Later calls go on with it until
    /// [`is_closed`](Self::is_closed).
    pub fn start_close(&mut self) {
        self.command(Machine::shutdown);
    }

    /// Closes at once, with a goodbye but without the pause.
    pub fn abort(&mut self) {
        self.command(Machine::close);
    }

    /// Whether it has closed. Events may still be waiting.
    pub fn is_closed(&self) -> bool {
        self.driver.machine.is_closed()
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.driver.machine.pending()
    }

    /// Whether [`try_send`](Self::try_send) would take a payload.
    pub fn has_room(&self) -> bool {
        self.driver.machine.has_room()
    }

    /// The present state, which events may not have told yet.
    pub fn state(&self) -> State {
        self.driver.machine.state()
    }

    /// The control socket's address, by which the receiver names us.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// The queue and the lateness of the present connection.
    pub fn peer_stats(&self) -> PeerStats {
        self.driver.machine.peer_stats()
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.driver.machine.restart_latencies();
    }

    /// Gives up the control socket, the link and the machine. Take waiting events first. A
    /// libfabric endpoint is closed instead.
    pub fn into_parts(mut self) -> (UdpSocket, BTreeMap<Link, LinkSocket>, endpoint::Transmitter) {
        self.driver.machine.set_vectored(false);
        self.driver.into_parts()
    }

    fn command<T>(&mut self, command: impl FnOnce(&mut Machine) -> T) -> T {
        let utc = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.driver.machine.set_utc(self.driver.clock.now(), utc);
        let result = command(&mut self.driver.machine);
        self.driver.after_command(&mut |_, _| {});
        self.driver.signal_if(self.is_closed());
        result
    }

    fn work_until(
        &mut self,
        deadline: Option<Time>,
        done: impl Fn(&Driver<Machine>) -> bool,
    ) -> io::Result<bool> {
        self.driver.work_until(deadline, done, &mut |_, _| {})
    }

    fn event_by(&mut self, deadline: Option<Time>) -> Result<Option<Event>, Error> {
        if !self.driver.events.is_empty() && self.driver.is_look_due() {
            self.driver.after_command(&mut |_, _| {});
        }
        self.work_until(deadline, |driver| {
            !driver.events.is_empty() || driver.machine.is_closed()
        })?;
        self.driver.take_event(self.is_closed())
    }

    fn use_events_until(
        &mut self,
        timeout: Option<Duration>,
        done: impl Fn(&Machine) -> bool,
    ) -> Result<(), Error> {
        let (deadline, mut failure) = (self.driver.clock.after(timeout), None);
        self.driver.after_command(&mut |_, _| {});
        while !self.driver.events.is_empty() || failure.is_none() && !done(&self.driver.machine) {
            match self.event_by(deadline)? {
                Some(Event::Sent { result, buf, .. }) => {
                    self.spare.0 = buf;
                    failure = failure.or(result.err());
                }
                Some(event) => log::info!("{event:?}"),
                None => {
                    log::info!("timed out in {}, with {} pending", self.state(), self.pending());
                    return Err(Error::TimedOut);
                }
            }
        }
        failure.map_or(Ok(()), |source| Err(Error::Send { source }))
    }
}

lend_descriptor!(Transmitter, driver.links.reactor);
