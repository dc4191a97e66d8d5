//! The blocking transmitter.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use accelwire_core::cdi::endpoint::{self, Config, Event, QueueFull, SendId};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::transport::{self, Outgoing};
use accelwire_core::cdi::udp::{self, TransmitterConfig};
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{SendBuf, Time};

use super::driver::{Driver, Owned, Parts};
use super::events::Events;
use super::machine::AnyMachine;
use super::{AnyFabric, Error, HostedFabric, net};

/// Sends payloads to one receiver, and reconnects by itself.
///
/// Either follow [`next_event`](Self::next_event), which gives each buffer back, or use
/// [`wait_connected`](Self::wait_connected), [`send_slice`](Self::send_slice) and
/// [`flush`](Self::flush), which consume events, so `next_event` will not return them.
///
/// It dereferences to its machine, for `state`, `pending`, `has_room`, `stats` and the like.
/// Dropping it [closes](Self::close) it, for up to 30 s, and logs what did not arrive.
#[derive(Debug)]
pub struct Transmitter {
    driver: Owned<Outgoing>,
    /// What `send_slice` copies into.
    copy: SliceCopy,
    /// What went with that, if its `send_slice` timed out and nothing has been said of it since.
    timed_out: Option<Metadata>,
}

#[derive(Clone, Default, derive_more::Debug)]
struct SliceCopy(#[debug(skip)] Arc<Vec<u8>>);

impl AsRef<[u8]> for SliceCopy {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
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
        Self::start(local, receiver, config, |local, receiver, config| {
            AnyMachine::Tcp(endpoint::Transmitter::new(local, receiver, config))
        })
    }

    /// The same, with `fabric` in the place of TCP.
    pub fn over(
        fabric: impl HostedFabric<Outgoing>,
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
    ) -> Result<Self, Error> {
        Self::start(local, receiver, config, |local, receiver, config| {
            let machine = transport::Transmitter::over(fabric, local, receiver, config);
            AnyMachine::Hosted(Box::new(machine))
        })
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let event = self.event_by(self.driver.clock.after(timeout))?;
        self.timed_out.take_if(|_| matches!(event, Some(Event::Sent { .. })));
        Ok(event)
    }

    /// Names the format of a [stream](accelwire_core::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        Ok(self.driver.machine.set_format(stream, format)?)
    }

    /// Queues a payload and writes as much as the socket takes now. The rest goes out during later
    /// calls. If the queue is full, it first waits for room, for as long as the connection lasts.
    ///
    /// The send ends in an [`Event::Sent`], which gives a `Vec` back and has an error if the
    /// connection is down. If you leave that event, `flush` or `close` gives the error.
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub fn send(&mut self, metadata: Metadata, buf: impl Into<SendBuf>) -> Result<SendId, Error> {
        self.wait_for_room(None)?;
        Ok(self.queue(metadata, buf.into()))
    }

    /// Sends [`SendBuf::shared`]: an `Arc<[u8]>`, a `Bytes` or a pool's guard.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<SendId, Error> {
        self.send(metadata, SendBuf::shared(buf))
    }

    /// As [`send`](Self::send), but it gives the payload back if the queue has no room.
    pub fn try_send<B: Into<SendBuf>>(
        &mut self,
        metadata: Metadata,
        buf: B,
    ) -> Result<SendId, QueueFull<B>> {
        self.try_queue(metadata, buf, B::into)
    }

    /// As [`send_shared`](Self::send_shared), but it gives the payload back if the queue has no room.
    pub fn try_send_shared<B: AsRef<[u8]> + Send + 'static>(
        &mut self,
        metadata: Metadata,
        buf: B,
    ) -> Result<SendId, QueueFull<B>> {
        self.try_queue(metadata, buf, SendBuf::shared)
    }

    /// Sends `data` and [`flush`](Self::flush)es. It is copied once, into a buffer that is reused.
    ///
    /// After a timeout the send may be going on. The same call again waits for it, and does not
    /// send the payload twice.
    pub fn send_slice(
        &mut self,
        metadata: Metadata,
        data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let deadline = self.driver.clock.after(timeout);
        if self.timed_out.as_ref() != Some(&metadata) || self.copy.as_ref() != data {
            self.wait_for_room(deadline)?;
            match Arc::get_mut(&mut self.copy.0) {
                Some(unused) => data.clone_into(unused),
                None => self.copy.0 = Arc::new(data.to_vec()),
            }
            self.queue(metadata.clone(), SendBuf::shared(self.copy.clone()));
        }
        self.timed_out = Some(metadata);
        self.consume_events_until(deadline, |it| it.pending() == 0)
    }

    /// Works until the connection is up. It fails if an earlier payload has.
    pub fn wait_connected(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.consume_events_until(self.driver.clock.after(timeout), |it| it.is_up())
    }

    /// Works until the receiver has confirmed every payload, or one of them has failed.
    pub fn flush(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.consume_events_until(self.driver.clock.after(timeout), |it| it.pending() == 0)
    }

    /// Finishes the payloads that are queued, waits for [`Config::close_pause`], says goodbye and
    /// closes its sockets. It fails if a payload has, and you have not been told.
    ///
    /// `next_event` then gives the last events with their buffers, and after that
    /// [`Error::Closed`].
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn close(&mut self) -> Result<(), Error> {
        self.start_close();
        self.driver.wait_closed(None)?;
        self.driver.events.failures().next().map_or(Ok(()), |error| Err(error.clone().into()))
    }

    /// Begins to [`close`](Self::close). Later calls go on with it until `is_closed`.
    pub fn start_close(&mut self) {
        self.driver.machine.shutdown();
        self.driver.look();
    }

    /// Closes at once, with a goodbye. The payloads that are pending fail.
    pub fn abort(&mut self) {
        self.driver.machine.abort();
        self.driver.look();
    }

    /// The control socket's address, by which the receiver names us.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Begins a new period for the latencies in `peer_stats`.
    pub fn restart_latencies(&mut self) {
        self.driver.machine.restart_latencies();
    }

    /// Gives up the control socket, the link and the machine, if it is open and on TCP. Take
    /// waiting events first.
    pub fn into_parts(mut self) -> Option<Parts<endpoint::Transmitter>> {
        self.driver.take_parts()
    }

    fn start(
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
        machine: impl FnOnce(SocketAddrV4, SocketAddrV4, Config) -> AnyMachine<Outgoing>,
    ) -> Result<Self, Error> {
        let (socket, mut local) = net::bind(local)?;
        let (ip, receiver) = net::route(*local.ip(), receiver)
            .map_err(|source| Error::Route { address: receiver, source })?;
        local.set_ip(ip);
        let events = Events::new(config.max_queued_payloads, config.max_queued_bytes);
        let (timeout, machine) = (config.probe.silence_timeout, machine(local, receiver, config));
        let driver = Driver::start((socket, local), machine, timeout, events)?;
        Ok(Self { driver, copy: SliceCopy::default(), timed_out: None })
    }

    fn wait_for_room(&mut self, deadline: Option<Time>) -> Result<(), Error> {
        let has_room =
            self.has_room() || self.driver.work_until(deadline, |it| it.machine.has_room())?;
        has_room.then_some(()).ok_or(Error::TimedOut)
    }

    fn try_queue<B>(
        &mut self,
        metadata: Metadata,
        buf: B,
        convert: impl FnOnce(B) -> SendBuf,
    ) -> Result<SendId, QueueFull<B>> {
        if !self.has_room() {
            self.driver.look();
        }
        match self.has_room() {
            true => Ok(self.queue(metadata, convert(buf))),
            false => Err(QueueFull::new(metadata, buf)),
        }
    }

    fn queue(&mut self, metadata: Metadata, buf: SendBuf) -> SendId {
        let driver = &mut *self.driver;
        let utc = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        driver.machine.set_utc(driver.clock.now(), utc);
        let id = driver.machine.send(metadata, buf);
        driver.look();
        self.timed_out = None;
        id
    }

    fn event_by(&mut self, deadline: Option<Time>) -> Result<Option<Event>, Error> {
        if !self.driver.events.is_empty() && self.driver.is_look_due() {
            self.driver.look();
        }
        self.driver.wait_for_event(deadline)?;
        Ok(self.driver.take_event())
    }

    fn consume_events_until(
        &mut self,
        deadline: Option<Time>,
        done: impl Fn(&Self) -> bool,
    ) -> Result<(), Error> {
        self.driver.look();
        let mut failure = self.driver.events.untold.take();
        while !self.driver.events.is_empty() || failure.is_none() && !done(self) {
            match self.event_by(deadline)? {
                Some(Event::Sent { result, .. }) => failure = failure.or(result.err()),
                Some(event) => log::info!("{event:?}"),
                None => {
                    log::info!("timed out in {}, with {} pending", self.state(), self.pending());
                    return Err(Error::TimedOut);
                }
            }
        }
        if self.pending() == 0 {
            self.timed_out = None;
        }
        failure.map_or(Ok(()), |source| Err(Error::Send { source }))
    }
}

impl Drop for Transmitter {
    fn drop(&mut self) {
        let Some(driver) = self.driver.unless_panicking().filter(|it| !it.machine.is_closed())
        else {
            return;
        };
        driver.machine.shutdown();
        driver.look();
        if !driver.wait_closed(driver.clock.after(Some(accelwire_os::LINGER))).unwrap_or(false) {
            driver.machine.abort();
            driver.look();
        }
        if let Some(first) = driver.events.failures().next() {
            let count = driver.events.failures().count();
            log::warn!(
                "a transmitter was dropped, and {count} payloads may not have arrived: {first}"
            );
        }
    }
}

/// A [`Transmitter`] of paced datagrams, which the SDK's `SOCKET` adapter reads. It cannot know
/// whether they arrive: `Ok` means that the system has taken them.
#[derive(Debug)]
pub struct UdpTransmitter(Transmitter);

impl UdpTransmitter {
    /// Sends to `receiver` from a port that the system picks.
    pub fn new(receiver: SocketAddrV4, config: TransmitterConfig) -> Result<Self, Error> {
        let mut limits = Config::default();
        limits.max_queued_payloads = config.max_queued_payloads;
        limits.max_queued_bytes = config.max_queued_bytes;
        let machine = |_, receiver, _| AnyMachine::Plain(udp::Transmitter::new(receiver, config));
        Transmitter::start(net::ANYWHERE, receiver, limits, machine).map(Self)
    }
}

adapter_traits!(Transmitter, UdpTransmitter, transport::Transmitter<AnyFabric>);
