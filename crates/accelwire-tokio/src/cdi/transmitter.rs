//! The sending end of a CDI connection.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use accelwire_core::SendBuf;
use accelwire_core::cdi::endpoint::{self, Config, Event, PeerStats, SendId, Stats};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::probe::State;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use accelwire_os::{DropLog, LINGER, Wake};
use accelwire_socket::cdi as blocking;

use super::{Error, Pending, SendError, Sent};
use crate::background::{
    Adapter, DropUnlocked, EVENTS_PER_TURN, Events, Handle, Turn, Waiter, Waiters, event_stream,
};
use crate::linger::Linger;

/// Sends payloads to one receiver. It stays connected, and reconnects, whatever you await.
///
/// A send waits while [`max_queued_bytes`](Config::max_queued_bytes) are queued, and fails while
/// the connection is down. When the last clone is dropped, it [closes](Self::close) in the
/// background, for up to 30 s.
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
    /// The first failure of a payload whose future was dropped.
    untold: Option<endpoint::Error>,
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
        let (awaited, unseen_failures, untold, linger) = Default::default();
        let events = Events::new(256 << 10);
        let sends = Sends { transmitter, awaited, events, unseen_failures, untold, linger };
        let handle = Handle::spawn(sends)?;
        Ok(Self { stream: handle.waiter(Topic::AnyChange), handle })
    }

    /// Waits until the connection is up. Meanwhile [`state`](Self::state) says how far it is.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: it only waits.
    pub async fn wait_connected(&self) -> Result<(), Error> {
        let is_up = |sends: &mut Sends| match sends.transmitter.is_closed() {
            true => Some(Err(Error::Closed)),
            false => sends.transmitter.is_up().then_some(Ok(())),
        };
        self.handle.until(Topic::AnyChange, is_up).await?
    }

    /// Names the format of a [stream](accelwire_core::cdi::stream), for the sends that follow.
    pub fn set_format(&self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.handle.command(|sends| sends.transmitter.set_format(stream, format))
    }

    /// Sends a payload, and waits until the receiver has confirmed it.
    ///
    /// # Cancel safety
    ///
    /// It is not cancel safe. A send that was still waiting for room sends nothing, and one that
    /// had been queued goes on, whole, so sending again could repeat the payload. To wait with a
    /// timeout, use [`start_send`](Self::start_send) and keep the [`Pending`].
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub async fn send(
        &self,
        metadata: Metadata,
        buf: impl Into<SendBuf>,
    ) -> Result<Sent, SendError> {
        self.start_send(metadata, buf).await?.await
    }

    /// Sends [`SendBuf::shared`]: an `Arc<[u8]>`, a `Bytes` or a pool's guard.
    ///
    /// # Cancel safety
    ///
    /// It is not cancel safe, as [`send`](Self::send) is not.
    pub async fn send_shared(
        &self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Sent, SendError> {
        self.send(metadata, SendBuf::shared(buf)).await
    }

    /// Waits only until the payload is queued, so that the next can follow it at once.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, nothing has been sent, and the buffer is freed.
    pub async fn start_send(
        &self,
        metadata: Metadata,
        buf: impl Into<SendBuf>,
    ) -> Result<Pending, Error> {
        let mut payload = Some((metadata, buf.into().wrap_shared(DropUnlocked::new)));
        // The blocking send writes, and makes its descriptor signal if that leaves work or events.
        let try_send = |sends: &mut Sends| {
            let (metadata, buf) = payload.take_if(|_| sends.transmitter.has_room())?;
            let id = sends.transmitter.send(metadata, buf);
            Some(id.inspect(|&id| _ = sends.awaited.insert(id, None)))
        };
        let id = self.handle.until(Topic::AnyChange, try_send).await??;
        Ok(Pending { waiter: self.handle.waiter(Topic::Outcome(id)), id })
    }

    /// Waits for news of the connection: up, down, or a failed handshake. `None` means that it has
    /// closed. You need not take these: some thousands are kept, and later ones only counted.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: if the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Option<Event>, Error> {
        self.handle.until(Topic::AnyChange, |sends| sends.events.take()).await?.transpose()
    }

    /// Finishes the payloads that are queued, waits for [`Config::close_pause`], says goodbye and
    /// closes its sockets. It fails if a payload has, and no future has told you.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: the close goes on, and another call gives its result.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub async fn close(&self) -> Result<(), Error> {
        self.handle.command(|sends| sends.transmitter.start_close());
        let result = |sends: &mut Sends| sends.events.has_ended().then(|| sends.untold_failure());
        let failure = self.handle.until(Topic::AnyChange, result).await?;
        failure.map_or(Ok(()), |error| Err(error.into()))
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
}

event_stream!(Transmitter, Event, Error, |sends| sends.events.take());

impl Sends {
    pub(super) fn take_outcome(&mut self, id: SendId) -> Option<Result<Sent, SendError>> {
        self.awaited.get(&id)?.as_ref()?;
        self.awaited.remove(&id)?
    }

    fn note_untold(&mut self, error: endpoint::Error) {
        self.unseen_failures.note(format_args!("a payload may not have arrived: {error}"));
        self.untold.get_or_insert(error);
    }

    fn untold_failure(&self) -> Option<endpoint::Error> {
        let mut unpolled = self.awaited.values().filter_map(|outcome| match outcome {
            Some(Err(SendError { error: Error::Send { source, .. }, .. })) => Some(source),
            _ => None,
        });
        self.untold.as_ref().or_else(|| unpolled.next()).cloned()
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
            (None, Err(error)) => self.note_untold(error),
        }
        waiters.wake(Topic::Outcome(id));
    }
}

impl Adapter for Sends {
    type Topic = Topic;

    fn turn(&mut self, waiters: &mut Waiters<Topic>) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            let next = self.transmitter.next_event(Some(Duration::ZERO));
            if !matches!(next, Ok(None)) {
                waiters.wake(Topic::AnyChange);
            }
            match next {
                Ok(Some(event)) => self.file(event, waiters),
                Ok(None) => {
                    let reason =
                        || format!("{} payloads are unconfirmed", self.transmitter.pending());
                    match self.linger.limit(Wake::default(), reason) {
                        Turn::Done => self.transmitter.abort(),
                        turn => return turn,
                    }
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
                    self.transmitter.abort();
                    return Turn::Done;
                }
            }
        }
        Turn::Again
    }

    fn abandon(&mut self, topic: Topic) {
        if let Topic::Outcome(id) = topic
            && let Some(Some(Err(SendError { error: Error::Send { source, .. }, .. }))) =
                self.awaited.remove(&id)
        {
            self.note_untold(source);
        }
    }

    fn release(&mut self) {
        self.linger.start();
        self.transmitter.start_close();
    }

    fn finish(&mut self) {
        let end = Instant::now() + LINGER;
        loop {
            match self.transmitter.next_event(Some(end.saturating_duration_since(Instant::now()))) {
                Ok(Some(Event::Sent { result: Err(error), .. })) => self.note_untold(error),
                Ok(Some(_)) => {}
                Ok(None) => self.transmitter.abort(),
                Err(_) => return self.transmitter.abort(),
            }
        }
    }
}

impl AsRawFd for Sends {
    fn as_raw_fd(&self) -> RawFd {
        self.transmitter.as_raw_fd()
    }
}
