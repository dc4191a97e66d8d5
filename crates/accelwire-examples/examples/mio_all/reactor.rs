//! All that is about mio. It is edge-triggered, so the loop sleeps only after a round in which
//! every call would have blocked.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

use accelwire_core::{Driven, Operation, Time};
use accelwire_os::{Clock, earliest, failure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

pub struct Reactor {
    poll: Poll,
    clock: Clock,
    /// Something happened in this round, which cancels the machines' `Wait`.
    progress: bool,
    deadline: Option<Time>,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Ok(Self { poll: Poll::new()?, clock: Clock::new(), progress: false, deadline: None })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// With so few sockets, each round tries them all. With many, give each a token of its own.
    pub fn watch<S: AsFd>(&mut self, socket: S) -> io::Result<S> {
        let (fd, both) = (socket.as_fd().as_raw_fd(), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(&mut SourceFd(&fd), Token(0), both)?;
        self.progress = true;
        Ok(socket)
    }

    /// Takes the result of a call. `None` means "later".
    pub fn ready<T>(&mut self, result: io::Result<T>) -> Option<io::Result<T>> {
        let blocked = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.progress |= !blocked;
        (!blocked).then_some(result)
    }

    /// Writes once, on any channel of any machine.
    pub fn write<M: Driven>(
        &mut self,
        machine: &mut M,
        channel: M::Channel,
        write: impl FnOnce(&[u8]) -> io::Result<usize>,
    ) {
        let output = Some(machine.write_buf(channel)).filter(|bytes| !bytes.is_empty());
        match output.and_then(|bytes| self.ready(write(bytes))) {
            Some(Ok(n)) => machine.write_done(channel, n),
            Some(Err(error)) => machine.failed(channel, failure(Operation::Write, &error)),
            None => {}
        }
    }

    /// Reads once.
    pub fn read<M: Driven>(
        &mut self,
        machine: &mut M,
        channel: M::Channel,
        read: impl FnOnce(&mut [u8]) -> io::Result<(usize, M::Source)>,
    ) {
        match machine.read_buf(channel).and_then(|room| self.ready(read(room))) {
            Some(Ok((n, source))) => machine.read_done(source, n),
            Some(Err(error)) => machine.failed(channel, failure(Operation::Read, &error)),
            None => {}
        }
    }

    /// Does both on a stream.
    pub fn stream<M, C: Copy>(&mut self, machine: &mut M, channel: C, mut stream: impl Read + Write)
    where
        M: Driven<Channel: From<C>, Source: From<C>>,
    {
        self.write(machine, channel.into(), |bytes| stream.write(bytes));
        self.read(machine, channel.into(), |room| Ok((stream.read(room)?, channel.into())));
    }

    /// Takes the deadline of a `Wait`.
    pub fn wake_by(&mut self, deadline: Option<Time>) {
        self.deadline = earliest(self.deadline, deadline);
    }

    /// Ends a round.
    pub fn sleep(&mut self) -> io::Result<()> {
        let timeout = self.deadline.take().map(|deadline| self.clock.until(deadline));
        if std::mem::take(&mut self.progress) {
            return Ok(());
        }
        match self.poll.poll(&mut Events::with_capacity(64), timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }
}
