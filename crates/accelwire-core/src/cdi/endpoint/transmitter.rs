//! The transmitting end over UDP and TCP.

use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::outgoing::Outgoing;
use super::{Channel, Config, Error, PeerStats, SendId, Source, Stats, Step};
use crate::cdi::connection::{self, MessageSize};
use crate::cdi::media::Format;
use crate::cdi::probe::{Link, Remote, State};
use crate::cdi::stream::StreamId;
use crate::cdi::wire::{Gid, Metadata};
use crate::{Failure, Operation, Time};

/// Sends payloads to one receiver, and reconnects by itself.
#[derive(Debug)]
pub struct Transmitter {
    connection: connection::Transmitter,
    gid: Gid,
    max_message_bytes: usize,
    vectored: bool,
    outgoing: Option<Outgoing>,
    /// The link that the caller has dialled and not yet been told to close.
    dialled: Option<Link>,
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        Self {
            max_message_bytes: config.payload.max_message_bytes,
            connection: connection::Transmitter::new(local, receiver, config),
            gid: local.into(),
            vectored: false,
            outgoing: None,
            dialled: None,
        }
    }

    /// Says that you write a link with [`write_bufs`](Self::write_bufs), in one `sendmsg` for
    /// each [`Step::Write`], with `MSG_EOR` if it
    /// [`needs_separate_writes`](Self::needs_separate_writes). Payloads are then never copied.
    ///
    /// By default they are copied out, 256 KiB at a time, so that `write_buf` is long; and no more
    /// than 64 KiB are on their way to a libfabric receiver, which could hang otherwise.
    pub fn set_vectored(&mut self, vectored: bool) {
        self.vectored = vectored;
        self.outgoing.iter_mut().for_each(|outgoing| outgoing.set_vectored(vectored));
    }

    /// Whether the link of the last [`Step::Dial`] leads to libfabric, which can hang if the kernel
    /// joins two vectored writes. On any other link, `MSG_EOR` only slows small payloads down.
    pub fn needs_separate_writes(&self) -> bool {
        self.outgoing.as_ref().is_some_and(Outgoing::needs_separate_writes)
    }

    /// Queues a payload. `buf` comes back in exactly one [`Event::Sent`](super::Event::Sent).
    ///
    /// Nothing waits for a connection, because late media is of no use: while the transmitter is
    /// down, sends fail. The queue is made of your own buffers and has no limit, so watch
    /// [`has_room`](Self::has_room) or set [`Config::stale_after`].
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> SendId {
        self.connection.send(metadata, buf)
    }

    /// Queues a payload that stays where it is, such as an `Arc<[u8]>`, a `Bytes` or a pool's guard.
    /// It is dropped when the send ends, and the event's `buf` is empty.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> SendId {
        self.connection.send_shared(metadata, buf)
    }

    /// Names the format of a [stream](crate::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.connection.set_format(stream, format)
    }

    /// See [`connection::Transmitter::set_utc`].
    pub fn set_utc(&mut self, now: Time, since_1970: Duration) {
        self.connection.set_utc(now, since_1970);
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        let mut refilled = false;
        loop {
            let step = self.connection.poll(now);
            self.outgoing.take_if(|outgoing| !self.connection.has_link(outgoing.link));
            match step {
                connection::Step::Event(event) => return Step::Event(event),
                connection::Step::Write => return Step::Write(Channel::Control),
                connection::Step::Open { link, remote } => match remote.fabric_addr() {
                    Some(address) => {
                        self.open(link, remote.gid);
                        return Step::Dial { link, address };
                    }
                    None => self.connection.link_broke(link, Error::NotTcp),
                },
                connection::Step::Close(link) => {
                    if self.dialled.take_if(|dialled| *dialled == link).is_some() {
                        return Step::Close(link);
                    }
                }
                connection::Step::Wait(deadline) => {
                    let Some(outgoing) = &mut self.outgoing else { return Step::Wait(deadline) };
                    if !refilled {
                        // Poll once more, for the payloads that this refuses.
                        outgoing.refill(&mut self.connection, now);
                        refilled = true;
                    } else if outgoing.announce() {
                        return Step::Write(Channel::Link(outgoing.link));
                    } else {
                        return Step::Wait(deadline);
                    }
                }
            }
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.connection.resume(now);
    }

    /// Room for the next read, or `None` if this channel must not be read now.
    pub fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
        match channel {
            Channel::Control => self.connection.read_buf(),
            Channel::Link(link) => self.outgoing_mut(link)?.fabric.read_buf(),
        }
    }

    /// `n` bytes were read. On a link, 0 means that the stream has ended.
    #[track_caller]
    pub fn read_done(&mut self, source: Source, n: usize) {
        match (source, &mut self.outgoing) {
            (Source::Control(from), _) => self.connection.read_done(n, from),
            (Source::Link(link), Some(outgoing)) if outgoing.link == link => {
                outgoing.fabric.read_done(n);
                if let Err(error) = outgoing.take_completions(&mut self.connection) {
                    self.outgoing = None;
                    self.connection.link_broke(link, error.into());
                }
            }
            (Source::Link(_), _) => {}
        }
    }

    /// What to write next on this channel. It may be empty.
    pub fn write_buf(&self, channel: Channel) -> &[u8] {
        let mut first = [&[][..]];
        self.write_bufs(channel, &mut first);
        first[0]
    }

    /// See [`Driven::write_bufs`](crate::Driven::write_bufs). 128 places are enough.
    pub fn write_bufs<'a>(&'a self, channel: Channel, bufs: &mut [&'a [u8]]) -> usize {
        let outgoing = self.outgoing.as_ref().filter(|out| channel == Channel::Link(out.link));
        let datagram = Some(self.connection.write_buf())
            .filter(|datagram| channel == Channel::Control && !datagram.is_empty());
        let pieces = outgoing.into_iter().flat_map(|outgoing| outgoing.output(&self.connection));
        bufs.iter_mut().zip(pieces.chain(datagram)).map(|(place, piece)| *place = piece).count()
    }

    /// Where the control channel's next datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.connection.write_to()
    }

    /// `n` bytes were written. For a datagram that could not be sent, call it with 0.
    #[track_caller]
    pub fn write_done(&mut self, channel: Channel, n: usize) {
        match channel {
            Channel::Control => self.connection.write_done(n),
            Channel::Link(link) => {
                if let Some(outgoing) = self.outgoing_mut(link) {
                    outgoing.write_done(n);
                }
            }
        }
    }

    /// Dialling, reading or writing failed. A [`Step::Close`] follows. [`failed`](Self::failed) can
    /// also say why.
    pub fn link_lost(&mut self, link: Link) {
        self.connection.link_lost(link);
    }

    /// See [`Driven::failed`](crate::Driven::failed).
    pub fn failed(&mut self, channel: Channel, failure: Failure) {
        match (channel, failure.operation) {
            (Channel::Control, Operation::Write) => self.connection.write_done(0),
            // Reading ends the link too, and first takes in the completions that had come.
            (Channel::Control, _) | (_, Operation::Write) => {}
            (Channel::Link(link), Operation::Dial) => {
                self.connection.link_broke(link, Error::Socket { source: failure });
            }
            (Channel::Link(link), _) => self.connection.link_lost(link),
        }
    }

    /// See [`connection::Transmitter::shutdown`].
    pub fn shutdown(&mut self) {
        self.connection.shutdown();
    }

    /// Ends for good, at once. `poll` then gives back pending payloads, has a goodbye written,
    /// closes the link and gives `Wait(None)`. With an SDK peer, prefer [`shutdown`](Self::shutdown).
    pub fn close(&mut self) {
        self.connection.close();
    }

    /// Whether it has ended, so that its next `Wait` is the last.
    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.connection.pending()
    }

    /// See [`connection::Transmitter::has_room`].
    pub fn has_room(&self) -> bool {
        self.connection.has_room()
    }

    /// The present state of the control channel.
    pub fn state(&self) -> State {
        self.connection.state()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.connection.stats()
    }

    /// The queue and the lateness of the present connection. All is zero while there is none.
    pub fn peer_stats(&self) -> PeerStats {
        self.connection.peer_stats()
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.connection.restart_latencies();
    }

    /// The machine inside, for an adapter that polls that instead, over a fabric of its own.
    #[doc(hidden)]
    pub fn connection_mut(&mut self) -> &mut connection::Transmitter {
        &mut self.connection
    }

    fn open(&mut self, link: Link, receiver: Gid) {
        let max_message_bytes = self.max_message_bytes;
        self.outgoing = Some(Outgoing::new(link, receiver, self.vectored, max_message_bytes));
        self.dialled = Some(link);
        self.connection.opened(link, self.gid, MessageSize { max_message_bytes, prefix_bytes: 0 });
    }

    fn outgoing_mut(&mut self, link: Link) -> Option<&mut Outgoing> {
        self.outgoing.as_mut().filter(|outgoing| outgoing.link == link)
    }
}

impl Remote {
    /// Where the receiver's fabric listens, if its [`gid`](Self::gid) is an IPv4 address.
    pub fn fabric_addr(&self) -> Option<SocketAddrV4> {
        let mut address = self.gid.socket_addr()?;
        // Old releases name no address at all. Newer ones name what their host's name resolves to,
        // which is often a loopback address, and of no use from another host.
        let foreign_loopback = address.ip().is_loopback() && !self.peer.ip().is_loopback();
        if address.ip().is_unspecified() || foreign_loopback {
            address.set_ip(*self.peer.ip());
        }
        Some(address)
    }
}
