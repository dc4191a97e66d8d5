//! The receiving end over UDP and TCP.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};
use core::time::Duration;

use super::{Channel, Config, Error, Event, PeerStats, Source, Stats, Step};
use crate::cdi::connection::{self, MessageSize, earliest};
use crate::cdi::fabric;
use crate::cdi::probe::{Link, State};
use crate::cdi::wire::{Gid, LONGEST_PROBE};
use crate::{Failure, Operation, Time};

/// Receives payloads from every transmitter that calls one UDP port.
#[derive(Debug)]
pub struct Receiver {
    connection: connection::Receiver,
    max_message_bytes: usize,
    links: BTreeMap<Link, Incoming>,
    /// Links that hold input, and links that may owe a `Write`.
    unread: BTreeSet<Link>,
    unwritten: BTreeSet<Link>,
    shutdown: Option<Shutdown>,
}

/// The TCP link from one transmitter.
#[derive(Debug)]
struct Incoming {
    socket: Socket,
    fabric: fabric::Receiver,
    /// The caller has reported an error, which no goodbye will explain.
    lost: bool,
}

/// What the caller has for a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Socket {
    Awaited,
    Listener,
    Stream,
    /// A stream whose writing half has been shut down.
    HalfClosed,
    /// A stream that ended during a shutdown.
    Ended,
}

#[derive(Debug)]
struct Shutdown {
    /// A command does not know the time, so `poll` turns this into the deadline.
    linger: Duration,
    /// When to close whatever the transmitters do.
    deadline: Time,
    /// The pause is over, and the links are being ended.
    ending_links: bool,
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        Self {
            max_message_bytes: config.payload.max_message_bytes.max(LONGEST_PROBE),
            connection: connection::Receiver::new(local, config),
            links: BTreeMap::new(),
            unread: BTreeSet::new(),
            unwritten: BTreeSet::new(),
            shutdown: None,
        }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        while let Some(link) = self.unread.pop_first() {
            self.take_messages(link, now);
        }
        match self.connection.poll(now) {
            connection::Step::Event(event) => Step::Event(event),
            connection::Step::Write => Step::Write(Channel::Control),
            connection::Step::Open { link, remote } => {
                let fabric = fabric::Receiver::new(self.max_message_bytes);
                self.links.insert(link, Incoming { socket: Socket::Awaited, fabric, lost: false });
                Step::Listen { link, peer: remote.peer }
            }
            connection::Step::Close(link) => {
                self.links.remove(&link);
                Step::Close(link)
            }
            connection::Step::Wait(deadline) => match self.next_write() {
                Some(link) => Step::Write(Channel::Link(link)),
                None => self.continue_shutdown(now, deadline),
            },
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.connection.resume(now);
    }

    /// The listener that [`Step::Listen`] asked for is at `address`, as the peer has to dial it.
    pub fn listening(&mut self, link: Link, address: SocketAddrV4) {
        if self.advance(link, Socket::Awaited, Socket::Listener) {
            let size = MessageSize { max_message_bytes: self.max_message_bytes, prefix_bytes: 0 };
            self.connection.opened(link, Gid::built_in(address), size);
        }
    }

    /// The link's listener has a connection from `from`.
    ///
    /// If this gives `true`, that connection is the link now: set `TCP_NODELAY` and close the
    /// listener. If not, close the connection and keep listening.
    #[must_use]
    pub fn accept(&mut self, link: Link, from: Ipv4Addr) -> bool {
        self.connection.admit(from) && self.advance(link, Socket::Listener, Socket::Stream)
    }

    /// Room for the next read, or `None` if this channel must not be read now.
    pub fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
        let Channel::Link(link) = channel else { return self.connection.read_buf() };
        let incoming = self.links.get_mut(&link)?;
        let is_open = matches!(incoming.socket, Socket::Stream | Socket::HalfClosed);
        let is_wanted = self.shutdown.is_some() || self.connection.wants_messages(link);
        if is_open && is_wanted { incoming.fabric.read_buf() } else { None }
    }

    /// `n` bytes were read. On a link, 0 means that the stream has ended.
    #[track_caller]
    pub fn read_done(&mut self, source: Source, n: usize) {
        let ending_links = self.shutdown.as_ref().is_some_and(|shutdown| shutdown.ending_links);
        let link = match source {
            // A transmitter calls again when its link ends, and must not be answered.
            Source::Control(_) if ending_links => return,
            Source::Control(from) => return self.connection.read_done(n, from),
            Source::Link(link) => link,
        };
        let Some(incoming) = self.links.get_mut(&link) else { return };
        if n == 0 && ending_links {
            incoming.socket = Socket::Ended;
        } else if n == 0 || self.shutdown.is_none() {
            incoming.fabric.read_done(n);
            self.unread.insert(link);
        }
    }

    /// What to write next on this channel. It may be empty.
    pub fn write_buf(&self, channel: Channel) -> &[u8] {
        match channel {
            Channel::Control => self.connection.write_buf(),
            Channel::Link(link) => {
                self.links.get(&link).map_or(&[], |incoming| incoming.fabric.write_buf())
            }
        }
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
                if let Some(incoming) = self.links.get_mut(&link) {
                    incoming.fabric.write_done(n);
                    self.unwritten.insert(link);
                }
            }
        }
    }

    /// Listening, reading or writing failed. What was read is still delivered, and a
    /// [`Step::Close`] follows. [`failed`](Self::failed) can also say why.
    pub fn link_lost(&mut self, link: Link) {
        self.links.entry(link).and_modify(|incoming| incoming.lost = true);
        self.read_done(Source::Link(link), 0);
    }

    /// See [`Driven::failed`](crate::Driven::failed).
    pub fn failed(&mut self, channel: Channel, failure: Failure) {
        match (channel, failure.operation) {
            (Channel::Control, Operation::Write) => self.connection.write_done(0),
            // Reading ends the link too, and first takes in what the peer had sent.
            (Channel::Control, _) | (_, Operation::Write) => {}
            // A transmitter that closes with completions unread resets the connection.
            (Channel::Link(link), Operation::Read) => self.read_done(Source::Link(link), 0),
            (Channel::Link(link), _) => {
                self.connection.link_broke(link, Error::Socket { source: failure });
            }
        }
    }

    /// Stops reading payloads, for back-pressure, or starts again. Meanwhile a link that is up has
    /// no `read_buf`. See [`connection::Receiver::set_paused`].
    pub fn set_paused(&mut self, paused: bool) {
        self.connection.set_paused(paused);
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating. Two buffers are kept for each transmitter that is up.
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        self.connection.recycle(peer, buf);
    }

    /// See [`connection::Receiver::supply`].
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.connection.supply(buf);
    }

    /// Takes no more payloads, and closes so that each transmitter learns what was delivered. Go on
    /// driving it until [`is_closed`](Self::is_closed), which takes no longer than `linger`.
    ///
    /// Once [`Config::close_pause`] has passed since the last payload, each link's completions are
    /// followed by [`Event::CloseOutput`]. When the transmitters have hung up, it
    /// [`close`](Self::close)s. A later call can only shorten the wait.
    pub fn shutdown(&mut self, linger: Duration) {
        if !self.is_closed() {
            let first = Shutdown { linger, deadline: Time(u64::MAX), ending_links: false };
            let shutdown = self.shutdown.get_or_insert(first);
            shutdown.linger = shutdown.linger.min(linger);
        }
    }

    /// Ends for good, at once. `poll` then closes every link, has a Reset written that tells each
    /// transmitter, and gives `Wait(None)`.
    ///
    /// Completions that have not been written are lost, and a Reset can overtake those on their
    /// way. [`shutdown`](Self::shutdown) avoids both.
    pub fn close(&mut self) {
        self.shutdown = None;
        self.connection.close();
    }

    /// Whether it has ended, so that its next `Wait` is the last.
    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Every transmitter that is known, with its state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.connection.peers()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.connection.stats()
    }

    /// The queue and the lateness of one transmitter's present connection, if it is up.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        self.connection.peer_stats(peer)
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.connection.restart_latencies();
    }

    /// The machine inside, for an adapter that polls that instead, over a fabric of its own.
    #[doc(hidden)]
    pub fn connection_mut(&mut self) -> &mut connection::Receiver {
        &mut self.connection
    }

    /// Gives whether the link's socket was `from`, and so is `to` now.
    fn advance(&mut self, link: Link, from: Socket, to: Socket) -> bool {
        let incoming = self.links.get_mut(&link).filter(|incoming| incoming.socket == from);
        incoming.map(|incoming| incoming.socket = to).is_some()
    }

    fn take_messages(&mut self, link: Link, now: Time) {
        let Some(incoming) = self.links.get_mut(&link) else { return };
        // A message that is taken gets a completion, which must not be said of one that is dropped.
        if !self.connection.is_open(link) {
            return;
        }
        loop {
            match incoming.fabric.next_message() {
                Ok(Some(message)) => self.connection.receive(link, message, now),
                Ok(None) => break,
                Err(fabric::Error::Ended) if !incoming.lost => {
                    break self.connection.link_ended(link, now);
                }
                Err(error) => break self.connection.link_broke(link, error.into()),
            }
        }
        self.unwritten.insert(link);
    }

    fn next_write(&mut self) -> Option<Link> {
        let mut owed = core::iter::from_fn(|| self.unwritten.pop_first());
        owed.find(|link| self.links.get_mut(link).is_some_and(|it| it.fabric.outbox.announce()))
    }

    /// The last step of a `poll`. It is `Wait(deadline)` unless a shutdown is under way.
    fn continue_shutdown(&mut self, now: Time, deadline: Option<Time>) -> Step {
        let Some(shutdown) = &mut self.shutdown else { return Step::Wait(deadline) };
        let end = shutdown.deadline.min(now + shutdown.linger);
        shutdown.deadline = end;
        let pause_end = self.connection.earliest_goodbye();
        shutdown.ending_links = pause_end <= now;
        let is_open = |it: &Incoming| matches!(it.socket, Socket::Stream | Socket::HalfClosed);
        if end <= now || !self.links.values().any(is_open) {
            self.close();
            return self.poll(now);
        }
        if !shutdown.ending_links {
            return Step::Wait(earliest([deadline, Some(pause_end), Some(end)]));
        }
        // Closing with input unread would reset the connection, and could lose the completions.
        let is_written =
            |it: &Incoming| it.socket == Socket::Stream && it.fabric.write_buf().is_empty();
        match self.links.iter_mut().find(|(_, incoming)| is_written(incoming)) {
            Some((&link, incoming)) => {
                incoming.socket = Socket::HalfClosed;
                Step::Event(Event::CloseOutput { link })
            }
            None => Step::Wait(earliest([deadline, Some(end)])),
        }
    }
}
