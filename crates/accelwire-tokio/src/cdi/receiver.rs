//! The receiving end of any number of CDI connections.

use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event, PeerStats, Stats};
use accelwire_os::{LINGER, Wake};
use accelwire_socket::cdi as blocking;

use super::Error;
use crate::background::{
    Adapter, EVENTS_PER_TURN, Events, Handle, Turn, Waiter, Waiters, event_stream,
};

/// How long a drop waits for the transmitters to take their last confirmations.
const DROP_LINGER: Duration = Duration::from_millis(500);

/// Receives payloads from every transmitter that calls one UDP port. It answers their handshakes
/// and pings whatever you await.
///
/// When the last clone is dropped, it confirms nothing more, tells the transmitters, and logs the
/// payloads that were never taken.
#[derive(Clone, Debug)]
pub struct Receiver {
    handle: Handle<Payloads>,
    stream: Waiter<Payloads>,
}

#[derive(Debug)]
struct Payloads {
    receiver: blocking::Receiver,
    events: Events<Event, Error>,
    /// `None` once it is closing, which ends by itself and has to read all that was confirmed.
    is_paused: Option<bool>,
}

impl Receiver {
    /// Binds the control socket. With port 0 the system picks one; see
    /// [`local_addr`](Self::local_addr).
    #[doc(alias = "CdiRawRxCreate", alias = "CdiAvmRxCreate")]
    pub fn bind(address: SocketAddrV4, config: Config) -> Result<Self, Error> {
        Self::from_blocking(blocking::Receiver::bind(address, config)?)
    }

    /// Takes over a blocking receiver, such as one over libfabric.
    pub fn from_blocking(receiver: blocking::Receiver) -> Result<Self, Error> {
        let payloads = Payloads { receiver, events: Events::new(64 << 20), is_paused: Some(false) };
        let handle = Handle::spawn(payloads)?;
        Ok(Self { stream: handle.waiter(()), handle })
    }

    /// Waits for a payload or other news. `None` means that it has closed.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: if the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Option<Event>, Error> {
        self.handle.until((), |p| p.events.take()).await?.transpose()
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating.
    #[doc(alias = "CdiCoreRxFreeBuffer")]
    pub fn recycle(&self, peer: SocketAddrV4, buf: Vec<u8>) {
        self.handle.access(|p| p.receiver.recycle(peer, buf));
    }

    /// Gives a buffer to build a payload in, for any transmitter. It comes back as a payload's
    /// `data`. Unlike a recycled buffer, it is always kept.
    pub fn supply(&self, buf: Vec<u8>) {
        self.handle.access(|p| p.receiver.supply(buf));
    }

    /// How much may wait to be taken; 64 MiB by default. Past that no payload is read until you
    /// take one, which holds the transmitters back.
    pub fn set_max_queued_bytes(&self, bytes: usize) {
        self.handle.command(|p| p.events.set_max_bytes(bytes));
    }

    /// Finishes the payloads that have begun, tells each transmitter, reads what its fabric has
    /// confirmed, and closes its sockets, all within 30 s. Take the last payloads afterwards.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: the close goes on.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub async fn close(&self) -> Result<(), Error> {
        self.handle.command(|p| p.start_close(LINGER));
        Ok(self.handle.until((), |p| p.receiver.is_closed().then_some(())).await?)
    }

    /// Closes at once. The transmitters are told, but may miss their last completions.
    pub fn abort(&self) {
        self.handle.command_now(|p| p.receiver.abort());
    }

    /// The address that transmitters call.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.handle.access(|p| p.receiver.local_addr())
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.handle.access(|p| p.receiver.stats())
    }

    /// The queue and the lateness of one transmitter's present connection, if it is up.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        self.handle.access(|p| p.receiver.peer_stats(peer))
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&self) {
        self.handle.access(|p| p.receiver.restart_latencies());
    }
}

event_stream!(Receiver, Event, Error, |p| p.events.take());

impl Payloads {
    fn start_close(&mut self, linger: Duration) {
        self.is_paused = None;
        self.receiver.start_close(Some(linger));
    }

    fn read_events(&mut self) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            if self.is_due() {
                self.is_paused = Some(self.events.is_full());
                self.receiver.set_paused(self.events.is_full());
            }
            match self.receiver.next_event(Some(Duration::ZERO)) {
                Ok(None) => return Turn::Wait(Wake::default()),
                Ok(Some(event)) => match &event {
                    Event::Payload { payload, .. } => {
                        let bytes = payload.data.capacity();
                        self.events.push(Ok(event), bytes);
                        // The user takes a large one, and recycles it, while it is in the cache.
                        if bytes > 1 << 16 {
                            break;
                        }
                    }
                    _ => self.events.push_or_drop(Ok(event)),
                },
                Err(error) => {
                    if !matches!(error, Error::Closed) {
                        self.events.push(Err(error), 0);
                    }
                    self.events.end();
                    return Turn::Done;
                }
            }
        }
        Turn::Again
    }
}

impl Adapter for Payloads {
    type Topic = ();

    fn turn(&mut self, waiters: &mut Waiters<()>) -> Turn {
        let turn = self.read_events();
        if self.events.has_news() {
            waiters.wake(());
        }
        turn
    }

    fn is_due(&self) -> bool {
        self.is_paused == Some(!self.events.is_full())
    }

    fn release(&mut self) {
        let left = self.events.iter().filter(|it| matches!(it, Event::Payload { .. })).count();
        if left > 0 {
            log::warn!("a receiver was dropped with {left} payloads that were never taken");
        }
        self.events.clear();
        self.start_close(DROP_LINGER);
        self.receiver.set_paused(true);
    }

    fn finish(&mut self) {
        while self.receiver.next_event(None).is_ok() {}
    }
}

impl AsRawFd for Payloads {
    fn as_raw_fd(&self) -> RawFd {
        self.receiver.as_raw_fd()
    }
}
