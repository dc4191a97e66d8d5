//! The sending end of a CDI connection.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event, PeerStats, SendId, Stats};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::probe::State;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use accelwire_os::{DropLog, Wake};
use accelwire_socket::cdi as blocking;

use super::{Error, Pending, SendError, Sent};
use crate::background::{
    Adapter, EVENTS_PER_TURN, Events, Handle, Turn, Waiter, Waiters, event_stream,
};
use crate::linger::{LAST_CHANCE, Linger};

/// Sends payloads to one receiver. It stays connected, and reconnects, whatever you await.
///
/// A send waits while [`max_queued_bytes`](Config::max_queued_bytes) are queued, and fails while
/// the connection is down. When the last clone is dropped, it [closes](Self::close) in the
/// background, for up to 30 s.
///
/// # Dropped futures
///
/// A send that was still waiting for room sends nothing. One that had been queued goes on, whole.
/// Either way the buffer is freed.
#[derive(Clone, Debug)]
pub struct Transmitter {
    handle: Handle<Sends>,
    stream: Waiter<Sends>,
}

#[derive(Debug)]
pub(super) struct Sends {
    transmitter: blocking::Transmitter,
    /// Each payload that a future waits for, and its outcome once that has come.
    awaited: BTreeMap<SendId, Option<Result<Sent, SendError>>>,
    events: Events<Event, Error>,
    unseen_failures: DropLog,
    close_when_flushed: bool,
    linger: Linger,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Outcome(SendId),
    /// An event has come, so the state or the room in the queue may have changed.
    AnyChange,
}

impl Transmitter {
    /// Starts to call `receiver` from a port that the system picks. It does not wait for an answer.
    #[doc(alias = "CdiRawTxCreate", alias = "CdiAvmTxCreate")]
    pub fn new(receiver: SocketAddrV4, config: Config) -> Result<Self, Error> {
        Self::from_blocking(blocking::Transmitter::new(receiver, config)?)
    }

    /// Takes over a blocking transmitter, such as one over libfabric.
    pub fn from_blocking(transmitter: blocking::Transmitter) -> Result<Self, Error> {
        let (awaited, unseen_failures, close_when_flushed, linger) = Default::default();
        let events = Events::new(256 << 10);
        let sends =
            Sends { transmitter, awaited, events, unseen_failures, close_when_flushed, linger };
        let handle = Handle::spawn(sends)?;
        Ok(Self { stream: handle.waiter(Topic::AnyChange), handle })
    }

    /// Waits until the connection is up. Meanwhile [`state`](Self::state) says how far it is.
    pub async fn wait_connected(&self) -> Result<(), Error> {
        let is_up = |sends: &mut Sends| match sends.transmitter.is_closed() {
            true => Some(Err(Error::Closed)),
            false => sends.transmitter.state().is_up().then_some(Ok(())),
        };
        self.handle.until(Topic::AnyChange, is_up).await?
    }

    /// Names the format of a [stream](accelwire_core::cdi::stream), for the sends that follow.
    pub fn set_format(&self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.handle.command(|sends| sends.transmitter.set_format(stream, format))
    }

    /// Sends a payload, and waits until the receiver has confirmed it.
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub async fn send(&self, metadata: Metadata, buf: Vec<u8>) -> Result<Sent, SendError> {
        self.start_send(metadata, buf).await?.await
    }

    /// The same for a payload that stays where it is, such as an `Arc<[u8]>`, a `Bytes` or a pool's
    /// guard. It is dropped when the send ends.
    pub async fn send_shared(
        &self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Sent, SendError> {
        self.start_send_shared(metadata, buf).await?.await
    }

    /// Waits only until the payload is queued, so that the next can follow it at once.
    pub async fn start_send(&self, metadata: Metadata, buf: Vec<u8>) -> Result<Pending, Error> {
        self.queue(|transmitter| transmitter.send(metadata, buf)).await
    }

    /// As [`start_send`](Self::start_send), for [`send_shared`](Self::send_shared).
    pub async fn start_send_shared(
        &self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Pending, Error> {
        self.queue(|transmitter| transmitter.send_shared(metadata, buf)).await
    }

    /// Waits for news of the connection: up, down, or a failed handshake. `None` means that it has
    /// closed. You need not take these: some thousands are kept, and later ones only counted.
    ///
    /// If the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Option<Event>, Error> {
        self.handle.until(Topic::AnyChange, |sends| sends.events.take()).await?.transpose()
    }

    /// Waits until every queued payload has ended and [`Config::close_pause`] has passed, and says
    /// goodbye. If the future is dropped, the close goes on.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub async fn close(&self) -> Result<(), Error> {
        self.handle.command(|sends| sends.close_when_flushed = true);
        let is_closed = |sends: &mut Sends| sends.transmitter.is_closed().then_some(());
        Ok(self.handle.until(Topic::AnyChange, is_closed).await?)
    }

    /// Closes at once. What was queued fails.
    pub fn abort(&self) {
        self.handle.command_now(|sends| sends.transmitter.abort());
    }

    /// The present state, which events may not have told yet.
    pub fn state(&self) -> State {
        self.handle.access(|sends| sends.transmitter.state())
    }

    /// The control socket's address, by which the receiver names us.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.handle.access(|sends| sends.transmitter.local_addr())
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.handle.access(|sends| sends.transmitter.stats())
    }

    /// The queue and the lateness of the present connection.
    pub fn peer_stats(&self) -> PeerStats {
        self.handle.access(|sends| sends.transmitter.peer_stats())
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&self) {
        self.handle.access(|sends| sends.transmitter.restart_latencies());
    }

    async fn queue(
        &self,
        send: impl FnOnce(&mut blocking::Transmitter) -> Result<SendId, Error>,
    ) -> Result<Pending, Error> {
        let mut send = Some(send);
        // The blocking send writes, and makes its descriptor signal if that leaves work or events.
        let try_send = |sends: &mut Sends| {
            let id = send.take_if(|_| sends.transmitter.has_room())?(&mut sends.transmitter);
            Some(id.inspect(|&id| _ = sends.awaited.insert(id, None)))
        };
        let id = self.handle.until(Topic::AnyChange, try_send).await??;
        Ok(Pending { waiter: self.handle.waiter(Topic::Outcome(id)), id })
    }
}

event_stream!(Transmitter, Event, Error, |sends| sends.events.take());

impl Sends {
    pub(super) fn take_outcome(&mut self, id: SendId) -> Option<Result<Sent, SendError>> {
        self.awaited.get(&id)?.as_ref()?;
        self.awaited.remove(&id)?
    }

    fn file(&mut self, event: Event, waiters: &mut Waiters<Topic>) {
        let Event::Sent { id, buf, result, transfer_time, late, .. } = event else {
            return self.events.push_or_drop(Ok(event));
        };
        match (self.awaited.get_mut(&id), result) {
            (Some(outcome), Ok(())) => *outcome = Some(Ok(Sent { buf, transfer_time, late })),
            (Some(outcome), Err(error)) => {
                *outcome = Some(Err(SendError { error: error.into(), buf }));
            }
            (None, Ok(())) => {}
            (None, Err(error)) => self.unseen_failures.note(error),
        }
        waiters.wake(Topic::Outcome(id));
    }
}

impl Adapter for Sends {
    type Topic = Topic;

    fn turn(&mut self, waiters: &mut Waiters<Topic>) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            if self.close_when_flushed && self.transmitter.pending() == 0 {
                self.close_when_flushed = false;
                self.transmitter.start_close();
            }
            let next = self.transmitter.next_event(Some(Duration::ZERO));
            if !matches!(next, Ok(None)) {
                waiters.wake(Topic::AnyChange);
            }
            match next {
                Ok(Some(event)) => self.file(event, waiters),
                Ok(None) => {
                    let reason =
                        || format!("{} payloads are unconfirmed", self.transmitter.pending());
                    return self.linger.limit(Wake::default(), reason);
                }
                Err(Error::Closed) => {
                    self.events.end();
                    // A later send still gets its buffer back, in an event.
                    return if self.linger.has_started() {
                        Turn::Done
                    } else {
                        Turn::Wait(Wake::default())
                    };
                }
                Err(error) => {
                    self.events.push(Err(error), 0);
                    return Turn::Done;
                }
            }
        }
        Turn::Again
    }

    fn abandon(&mut self, topic: Topic) {
        if let Topic::Outcome(id) = topic
            && let Some(Some(Err(failed))) = self.awaited.remove(&id)
        {
            self.unseen_failures.note(format_args!("{:?}", failed.error));
        }
    }

    fn release(&mut self) {
        self.linger.start();
        self.close_when_flushed = true;
    }

    fn finish(&mut self) {
        let flushed = self.transmitter.flush(Some(LAST_CHANCE));
        if let Err(error) = flushed.and(self.transmitter.close()) {
            log::warn!("the runtime ended before this transmitter had closed: {error}");
        }
    }
}

impl AsRawFd for Sends {
    fn as_raw_fd(&self) -> RawFd {
        self.transmitter.as_raw_fd()
    }
}
