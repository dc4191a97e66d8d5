//! TCP as a receiver's fabric.

use alloc::collections::{BTreeMap, BTreeSet};
use core::net::{Ipv4Addr, SocketAddrV4};

use super::{Channel, Config, Receiver, Step};
use crate::Time;
use crate::cdi::fabric;
use crate::cdi::probe::{self, Link};
use crate::cdi::transport::{self, Confirmation, Fabric, Incoming, MessageSize};
use crate::cdi::wire::{Gid, LONGEST_PROBE};

/// The fabric of a [`Receiver`]: a TCP listener for each handshake, and then its connection.
#[derive(Debug, Default)]
pub struct Accepting {
    max_message_bytes: usize,
    links: BTreeMap<Link, Stream>,
    /// Links that hold input, and links that may owe a step.
    unread: BTreeSet<Link>,
    unwritten: BTreeSet<Link>,
}

#[derive(Debug)]
struct Stream {
    socket: Socket,
    framing: fabric::Receiver,
}

/// What the caller has for a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Socket {
    Awaited,
    Listener,
    Connection,
    /// A connection whose writing half is to be shut down once its output has gone.
    Closing,
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        let max_message_bytes = config.payload.max_message_bytes.max(LONGEST_PROBE);
        Self::over(Accepting { max_message_bytes, ..Accepting::default() }, local, config)
    }

    /// The listener that [`Step::Listen`] asked for is at `address`, as the peer has to dial it.
    pub fn listening(&mut self, link: Link, address: SocketAddrV4) {
        if self.fabric.advance(link, Socket::Awaited, Socket::Listener) {
            let size = MessageSize::new(self.fabric.max_message_bytes, 0);
            self.end.opened(link, Gid::built_in(address), size);
        }
    }

    /// The link's listener has a connection from `from`.
    ///
    /// If this gives `true`, that connection is the link now: set `TCP_NODELAY` and close the
    /// listener. If not, close the connection and keep listening.
    #[must_use]
    pub fn accept(&mut self, link: Link, from: Ipv4Addr) -> bool {
        if !self.end.config.probe.allows(&from) {
            self.end.reports.dropped(SocketAddrV4::new(from, 0), probe::Error::Stranger.into());
            return false;
        }
        self.fabric.advance(link, Socket::Listener, Socket::Connection)
    }
}

impl Fabric<Incoming> for Accepting {
    type Step = Step;

    fn serve(&mut self, end: &mut Incoming, step: transport::Step, _: Time) -> Option<Step> {
        Some(match step {
            transport::Step::Event(event) => Step::Event(event),
            transport::Step::Write => Step::Write(Channel::Control),
            transport::Step::Open { link, remote } => {
                let framing = fabric::Receiver::new(self.max_message_bytes);
                self.links.insert(link, Stream { socket: Socket::Awaited, framing });
                Step::Listen { link, peer: remote.peer }
            }
            transport::Step::Close(link) => {
                self.links.remove(&link);
                self.unread.remove(&link);
                Step::Close(link)
            }
            transport::Step::Wait(_) if self.unread.iter().any(|&it| end.wants_messages(it)) => {
                return None;
            }
            transport::Step::Wait(deadline) => self.next_output().unwrap_or(Step::Wait(deadline)),
        })
    }

    fn transfer(&mut self, end: &mut Incoming, now: Time) {
        self.unread.retain(|&link| {
            let Some(Stream { framing, .. }) = self.links.get_mut(&link) else { return false };
            if let Some(count) = framing.placed_count()
                && let Some(placed) = framing.take_placed(end.next_place(link, count))
                && !end.placed(link, placed.length, placed.regular, now)
            {
                framing.outbox.tail().truncate(placed.output_before);
            }
            let mut has_more = true;
            while has_more && end.wants_messages(link) {
                match framing.next_message_if(|message| end.receive(link, message, now)) {
                    Ok(Some(_)) => continue,
                    Ok(None) => {}
                    Err(fabric::Error::Ended) => end.hung_up(link),
                    Err(error) => end.link_broke(link, error.into()),
                }
                has_more = false;
            }
            if framing.take_output_turn(now) {
                self.unwritten.insert(link);
            }
            has_more
        });
    }

    fn confirmation(&self) -> Confirmation {
        Confirmation::Explicit
    }

    fn is_flushed(&self, link: Link) -> bool {
        self.links.get(&link).is_none_or(|stream| stream.framing.write_buf().is_empty())
    }

    fn close_output(&mut self, link: Link) {
        self.advance(link, Socket::Connection, Socket::Closing);
        self.unwritten.insert(link);
    }
}

impl Accepting {
    pub(super) fn read_buf(&mut self, end: &Incoming, link: Link) -> Option<&mut [u8]> {
        let stream = self.links.get_mut(&link).filter(|_| end.wants_messages(link))?;
        let is_connected = matches!(stream.socket, Socket::Connection | Socket::Closing);
        if is_connected { stream.framing.read_buf() } else { None }
    }

    pub(super) fn read_bufs<'a>(
        &'a mut self,
        end: &'a mut Incoming,
        link: Link,
        bufs: &mut [&'a mut [u8]],
    ) -> usize {
        // Its frames that wait in the ordinary buffer come first.
        let is_ready = end.wants_messages(link) && !self.unread.contains(&link);
        let stream = self.links.get_mut(&link).filter(|_| is_ready);
        stream.map_or(0, |it| it.framing.read_bufs(end.next_place(link, bufs.len() / 2), bufs))
    }

    #[track_caller]
    pub(super) fn read_done(&mut self, _: &mut Incoming, link: Link, n: usize) {
        if let Some(stream) = self.links.get_mut(&link) {
            stream.framing.read_done(n);
            self.unread.insert(link);
        }
    }

    pub(super) fn output(&self, _: &Incoming, link: Link) -> impl Iterator<Item = &[u8]> {
        self.links.get(&link).map(|stream| stream.framing.write_buf()).into_iter()
    }

    #[track_caller]
    pub(super) fn write_done(&mut self, _: &Incoming, link: Link, n: usize) {
        if let Some(stream) = self.links.get_mut(&link) {
            stream.framing.write_done(n);
            self.unwritten.insert(link);
        }
    }

    /// Gives whether the link's socket was `from`, and so is `to` now.
    fn advance(&mut self, link: Link, from: Socket, to: Socket) -> bool {
        let stream = self.links.get_mut(&link).filter(|stream| stream.socket == from);
        stream.map(|stream| stream.socket = to).is_some()
    }

    fn next_output(&mut self) -> Option<Step> {
        while let Some(link) = self.unwritten.pop_first() {
            if self.links.get_mut(&link).is_some_and(|stream| stream.framing.outbox.announce()) {
                return Some(Step::Write(Channel::Link(link)));
            } else if self.is_flushed(link)
                && self.advance(link, Socket::Closing, Socket::Connection)
            {
                return Some(Step::CloseOutput(link));
            }
        }
        None
    }
}
