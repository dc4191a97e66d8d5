//! What a user can tell and ask a transmitter or a receiver, whatever its fabric.

use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::{
    Config, Confirmation, End, Error, Fabric, Incoming, Machine, Outgoing, PeerStats, Receiver,
    SendId, Stats, Step, Transmitter,
};
use crate::cdi::media::Format;
use crate::cdi::probe::State;
use crate::cdi::stream::StreamId;
use crate::cdi::wire::Metadata;
use crate::{SendBuf, Time};

impl<F: Fabric<Outgoing>> Transmitter<F> {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    #[doc(alias = "CdiRawTxCreate", alias = "CdiAvmTxCreate")]
    pub fn over(fabric: F, local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        Self { end: Outgoing::new(local, receiver, config, fabric.confirmation()), fabric }
    }
}

impl<F: ?Sized> Transmitter<F> {
    /// Queues a payload, which ends in exactly one [`Event::Sent`](super::Event::Sent). A `Vec`
    /// comes back in that, and a shared buffer is dropped.
    ///
    /// Nothing waits for a connection, because late media is of no use: while the transmitter is
    /// down, sends fail. A machine cannot wait for room either, so watch
    /// [`has_room`](Self::has_room).
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub fn send(&mut self, metadata: Metadata, buf: impl Into<SendBuf>) -> SendId {
        self.end.send(metadata, buf.into())
    }

    /// Sends [`SendBuf::shared`]: an `Arc<[u8]>`, a `Bytes` or a pool's guard.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> SendId {
        self.send(metadata, SendBuf::shared(buf))
    }

    /// Names the format of a [stream](crate::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.end.formats.set(stream, format)
    }

    /// Says what the wall clock shows at `now`. From then on a payload whose `tx_start_us` is 0
    /// gets the time at which its first packet is cut.
    pub fn set_utc(&mut self, now: Time, since_1970: Duration) {
        self.end.utc = Some((now, since_1970));
    }

    /// Closes in good order: refuses new payloads, finishes those that are queued, waits for
    /// [`Config::close_pause`] and says goodbye. Drive it until [`is_closed`](Self::is_closed).
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn shutdown(&mut self) {
        self.end.shutting_down = true;
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.end.queue().map_or(0, |queue| queue.pending())
    }

    /// Whether the queue is below [`Config::max_queued_payloads`] and [`Config::max_queued_bytes`].
    pub fn has_room(&self) -> bool {
        self.end.queue().is_none_or(|queue| queue.has_room(&self.end.config))
    }

    /// Whether `Ok` in an [`Event::Sent`](super::Event::Sent) means that the payload has arrived.
    /// If not, as on plain UDP and `tcp;ofi_rxm`, it means only that it was written.
    pub fn confirms(&self) -> bool {
        self.end.confirmation != Confirmation::OnWrite
    }

    /// Whether payloads can flow. On plain UDP they can until it is closed.
    pub fn is_up(&self) -> bool {
        self.end.is_up()
    }

    /// The present state of the control channel. Plain UDP has none, and stays [`State::Idle`].
    pub fn state(&self) -> State {
        self.end.control.state()
    }

    /// The queue and the lateness of the present connection. All is zero while there is none.
    pub fn peer_stats(&self) -> PeerStats {
        self.end.queue().map(|queue| queue.stats()).unwrap_or_default()
    }
}

impl<F: Fabric<Incoming>> Receiver<F> {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    #[doc(alias = "CdiRawRxCreate", alias = "CdiAvmRxCreate")]
    pub fn over(fabric: F, local: SocketAddrV4, config: Config) -> Self {
        Self { end: Incoming::new(local, config, Some(fabric.confirmation())), fabric }
    }
}

impl<F: ?Sized> Receiver<F> {
    /// Stops taking payloads, for back-pressure, or starts again. Pings and handshakes go on. A
    /// transmitter reconnects if it has no completion for its `silence_timeout`.
    pub fn set_paused(&mut self, paused: bool) {
        self.end.paused = paused;
    }

    /// Stops taking payloads once `stats().payloads` has reached `limit`, so that a receiver that
    /// wants only so many confirms no others. Their sender keeps them for the next receiver. It has no
    /// effect on plain UDP, or on a fabric that confirms by itself, as libfabric does.
    pub fn set_payload_limit(&mut self, limit: Option<u64>) {
        self.end.payload_limit = limit;
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating. Two buffers are kept for each transmitter that is up.
    #[doc(alias = "CdiCoreRxFreeBuffer")]
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        if self.end.link_of(peer).is_some() {
            self.end.reassemblers.pool.recycle(buf);
        }
    }

    /// Gives a buffer to build a payload in, at any time and for any transmitter. It comes back as
    /// a payload's `data`. Each payload takes the smallest whose capacity is enough, and one is
    /// allocated only if there is none. Unlike a recycled buffer, it is always kept.
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.end.reassemblers.pool.supply(buf);
    }

    /// Closes in good order, within `linger`: finishes the payloads that have begun, waits for
    /// [`Config::close_pause`], tells each transmitter, and delivers whatever its fabric has
    /// confirmed. Drive it until [`is_closed`](Self::is_closed).
    ///
    /// It ends a pause; pause again if nobody will take the payloads. A later call can only shorten
    /// the wait.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn shutdown(&mut self, linger: Duration) {
        self.end.shutdown(linger);
    }

    /// Every transmitter that has called and is not forgotten, with its state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.end.control.peers()
    }

    /// The queue and the lateness of one transmitter's present connection, if it is up.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        let link = self.end.link_of(peer)?;
        let (payloads, bytes) = self.end.reassemblers.backlog(link)?;
        Some(self.end.links.get(&link)?.meter.stats(payloads, bytes))
    }
}

impl<E: End, F: ?Sized> Machine<E, F> {
    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.end.resume(now);
    }

    /// Ends for good, at once. `poll` then fails the payloads that are on their way, has each peer
    /// told, closes every link and gives `Wait(None)`. To lose nothing, use `shutdown`.
    pub fn abort(&mut self) {
        self.end.abort();
    }

    /// Whether it has ended, so that its next `Wait` is the last.
    pub fn is_closed(&self) -> bool {
        self.end.is_closed()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.end.stats()
    }

    /// Begins a new period for the latencies in `peer_stats`.
    pub fn restart_latencies(&mut self) {
        self.end.restart_latencies();
    }

    /// The fabric, and its view of the connection. Poll again after you have used either.
    pub fn fabric_mut(&mut self) -> (&mut F, &mut E) {
        (&mut self.fabric, &mut self.end)
    }
}

/// The control channel, where that is the caller's only socket.
impl<E: End, F: Fabric<E, Step = Step> + ?Sized> Machine<E, F> {
    crate::cdi::probe::port_methods!(end);
}
