//! The table of TCP links that Open MPI and CDI share: how a link begins, blocks and ends.
//!
//! It moves bytes between the sockets and a [`Driven`] machine, and tells the machine of each
//! failure. What to do about one is the machine's decision.

mod queue;
mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{io, mem};

use accelwire_core::{Driven, Operation, Time};
use accelwire_os::{DropLog, Interest, Reactor, Token, earliest};
use socket2::SockRef;

use self::stream::Stream;
use crate::nonblocking::attempt;

/// After a failed accept, such as for want of descriptors, trying again at once would spin.
const ACCEPT_REST: Duration = Duration::from_millis(100);

/// No readiness tells when output has been acknowledged, so a half-closed link is asked this often.
const DELIVERY_INTERVAL: Duration = Duration::from_millis(5);

/// A protocol's name for a link. Links count up from zero, so an adapter's other sockets take
/// tokens from [`Token::MAX`] down.
pub(crate) trait LinkId: Copy + Ord {
    fn token(self) -> Token;
    fn from_token(token: Token) -> Self;
}

/// What each link's socket is given, besides `TCP_NODELAY`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// An idle link fails when the other host has not answered for about this long.
    pub(crate) keep_alive_timeout: Duration,
}

#[derive(Debug)]
pub(crate) struct Links<L> {
    pub(crate) reactor: Reactor,
    /// For the links that are made from now on.
    pub(crate) options: Options,
    streams: BTreeMap<L, Stream>,
    listeners: BTreeMap<Token, TcpListener>,
    /// The listeners that are out of the reactor after a failed accept, and until when.
    resting: Option<(Time, Vec<Token>)>,
    /// The half-closed links whose delivery is watched.
    undelivered: BTreeSet<L>,
    next_delivery_check: Option<Time>,
    failed_accepts: DropLog,
}

impl<L: LinkId> Links<L> {
    pub(crate) fn new(options: Options) -> io::Result<Self> {
        Ok(Self {
            reactor: Reactor::new()?,
            options,
            streams: BTreeMap::new(),
            listeners: BTreeMap::new(),
            resting: None,
            undelivered: BTreeSet::new(),
            next_delivery_check: None,
            failed_accepts: DropLog::default(),
        })
    }

    /// Watches a listener. [`serve`](Self::serve) gives `token` when it has a connection.
    pub(crate) fn listen(&mut self, token: Token, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        // A whole job may dial while the caller computes. The kernel cuts this to `somaxconn`.
        SockRef::from(&listener).listen(i32::MAX)?;
        self.reactor.add(&listener, token, Interest::READ)?;
        self.listeners.insert(token, listener);
        Ok(())
    }

    pub(crate) fn stop_listening(&mut self, token: Token) {
        if let Some(listener) = self.listeners.remove(&token) {
            // It fails only for one that rests, and so is not in the reactor.
            _ = self.reactor.remove(listener);
        }
    }

    /// Takes a waiting connection, if there is one. After an error, which is logged, the listener
    /// rests for a moment and the connection goes on waiting.
    pub(crate) fn accept(&mut self, token: Token) -> io::Result<Option<(TcpStream, SocketAddr)>> {
        let Some(listener) = self.listeners.get(&token) else { return Ok(None) };
        attempt(|| listener.accept()).inspect_err(|error| {
            self.failed_accepts.note(accelwire_os::failure(Operation::Accept, error));
            let until = self.reactor.clock().now() + ACCEPT_REST;
            if self.reactor.remove(listener).is_ok() {
                self.resting.get_or_insert((until, Vec::new())).1.push(token);
            }
        })
    }

    /// Makes an accepted connection the socket of `link`.
    pub(crate) fn adopt<M>(&mut self, machine: &mut M, link: L, accepted: (TcpStream, SocketAddr))
    where
        M: Driven<Channel: From<L>>,
    {
        let stream = Stream::accepted(accepted.0, accepted.1);
        self.insert(machine, link, Operation::Accept, stream);
    }

    /// Without a `source`, the kernel picks one of this host's addresses.
    pub(crate) fn dial<M>(
        &mut self,
        machine: &mut M,
        link: L,
        address: SocketAddr,
        source: Option<IpAddr>,
    ) where
        M: Driven<Channel: From<L>>,
    {
        self.insert(machine, link, Operation::Dial, Stream::dial(address, source));
    }

    /// Answers a `Write`. If the socket is full, [`serve`](Self::serve) writes when it has room.
    #[inline]
    pub(crate) fn write<M: Driven<Channel: From<L>>>(&mut self, machine: &mut M, link: L) {
        if let Some(stream) = self.streams.get_mut(&link) {
            stream.write(machine, link);
            stream.update_watch(&self.reactor, machine, link);
        }
    }

    /// A link for which the machine had no `read_buf` is not watched for input until this call.
    pub(crate) fn resume_reading<M: Driven<Channel: From<L>>>(&mut self, machine: &mut M, link: L) {
        if let Some(stream) = self.streams.get_mut(&link) {
            stream.paused = false;
            stream.update_watch(&self.reactor, machine, link);
        }
    }

    /// The same for every link that has a `read_buf` again.
    pub(crate) fn resume_reading_all<M: Driven<Channel: From<L>>>(&mut self, machine: &mut M) {
        for (&link, stream) in self.streams.iter_mut().filter(|(_, stream)| stream.paused) {
            stream.paused = machine.read_buf(link.into()).is_none();
            stream.update_watch(&self.reactor, machine, link);
        }
    }

    /// Half-closes a link, which is still read.
    pub(crate) fn close_output(&mut self, link: L) {
        if let Some(stream) = self.streams.get(&link) {
            // It fails only on a connection that has ended, which the next read will show.
            _ = stream.socket.shutdown(Shutdown::Write);
        }
    }

    /// Has [`check_deliveries`](Self::check_deliveries) tell of this link until it is closed.
    pub(crate) fn watch_delivery(&mut self, link: L) {
        if self.streams.contains_key(&link) {
            self.undelivered.insert(link);
            self.next_delivery_check.get_or_insert(Time(0));
        }
    }

    /// If it is time to look: each watched link, with how much is unacknowledged.
    #[inline]
    pub(crate) fn check_deliveries(&mut self) -> Vec<(L, usize)> {
        let Some(due) = self.next_delivery_check else { return Vec::new() };
        let now = self.reactor.clock().now();
        if now < due {
            return Vec::new();
        }
        self.next_delivery_check = (!self.undelivered.is_empty()).then(|| now + DELIVERY_INTERVAL);
        let counted = |&link: &L| Some((link, self.unacknowledged(link)?));
        self.undelivered.iter().filter_map(counted).collect()
    }

    /// How much of a link's output the peer's kernel has not acknowledged.
    pub(crate) fn unacknowledged(&self, link: L) -> Option<usize> {
        queue::unacknowledged(&self.streams.get(&link)?.socket)
    }

    pub(crate) fn close(&mut self, link: L) {
        self.undelivered.remove(&link);
        if let Some(stream) = self.streams.remove(&link) {
            stream.unwatch(&self.reactor);
        }
    }

    /// Answers a `Wait`: the reactor is due at `deadline`, or sooner for the table's own sake.
    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: Option<Time>) {
        if self.resting.is_some() {
            self.end_rest();
        }
        let own = earliest(self.resting.as_ref().map(|rest| rest.0), self.next_delivery_check);
        self.reactor.set_deadline(earliest(deadline, own));
    }

    /// Reads and writes once on each link that the reactor found ready. It stops at a ready
    /// descriptor that is no link, and gives its token: call it until `None`.
    #[inline]
    pub(crate) fn serve<M>(&mut self, machine: &mut M) -> Option<Token>
    where
        M: Driven<Channel: From<L>, Source: From<L>>,
    {
        loop {
            let ready = self.reactor.next_ready()?;
            let link = L::from_token(ready.token());
            let Some(stream) = self.streams.get_mut(&link) else { return Some(ready.token()) };
            stream.serve(machine, link, ready);
            stream.update_watch(&self.reactor, machine, link);
        }
    }

    /// Tries to read each link without asking the reactor, and says whether the machine has news.
    /// With very few links, a spin sees its input one system call sooner this way.
    #[inline]
    pub(crate) fn read_each<M>(&mut self, machine: &mut M) -> bool
    where
        M: Driven<Channel: From<L>, Source: From<L>>,
    {
        self.streams.iter_mut().fold(false, |any, (&link, stream)| stream.read(machine, link) | any)
    }

    pub(crate) fn len(&self) -> usize {
        self.streams.len()
    }

    /// The other end of a link.
    pub(crate) fn address(&self, link: L) -> Option<SocketAddr> {
        self.streams.get(&link).map(|stream| stream.address)
    }

    /// Takes the listeners and the links, each in order.
    #[expect(clippy::type_complexity, reason = "it is only two lists of pairs")]
    pub(crate) fn take_sockets(&mut self) -> (Vec<(Token, TcpListener)>, Vec<(L, TcpStream)>) {
        self.undelivered.clear();
        // It fails only for a socket that is not watched.
        self.listeners.values().for_each(|listener| _ = self.reactor.remove(listener));
        self.streams.values().for_each(|stream| _ = self.reactor.remove(&stream.socket));
        let streams = mem::take(&mut self.streams).into_iter().map(|(link, s)| (link, s.socket));
        (mem::take(&mut self.listeners).into_iter().collect(), streams.collect())
    }

    fn insert<M>(&mut self, machine: &mut M, link: L, made_by: Operation, made: io::Result<Stream>)
    where
        M: Driven<Channel: From<L>>,
    {
        match made.and_then(|stream| stream.configure(self.options)) {
            Ok(mut stream) => {
                stream.update_watch(&self.reactor, machine, link);
                self.streams.insert(link, stream);
            }
            Err(error) => {
                log::debug!("cannot {made_by}: {error}");
                machine.failed(link.into(), accelwire_os::failure(made_by, &error));
            }
        }
    }

    #[cold]
    fn end_rest(&mut self) {
        let now = self.reactor.clock().now();
        let Some((_, mut tokens)) = self.resting.take_if(|(until, _)| *until <= now) else {
            return;
        };
        tokens.retain(|token| {
            let listener = self.listeners.get(token);
            listener.is_some_and(|l| self.reactor.add(l, *token, Interest::READ).is_err())
        });
        self.resting = (!tokens.is_empty()).then(|| (now + ACCEPT_REST, tokens));
    }
}
