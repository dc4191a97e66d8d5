//! Edge-triggered readiness: a socket counts as ready until a call on it would block, and again
//! from its next event.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use accelwire_core::Time;
use accelwire_os::{Clock, earliest};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

pub struct Reactor {
    poll: Poll,
    events: Events,
    clock: Clock,
    tokens_made: usize,
    blocked: HashSet<(Token, Direction)>,
    /// Bytes moved in this round, which cancels a machine's `Wait`.
    progress: bool,
    deadline: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Read,
    Write,
}

/// A non-blocking socket that the reactor knows.
pub struct Watched<S> {
    pub socket: S,
    token: Token,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(64),
            clock: Clock::new(),
            tokens_made: 0,
            blocked: HashSet::new(),
            progress: false,
            deadline: None,
        })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn watch<S: AsFd>(&mut self, socket: S) -> io::Result<Watched<S>> {
        self.tokens_made += 1;
        let (token, both) = (Token(self.tokens_made), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(&mut SourceFd(&socket.as_fd().as_raw_fd()), token, both)?;
        self.progress = true;
        Ok(Watched { socket, token })
    }

    /// Closing a descriptor also takes it out of epoll.
    pub fn close<S>(&mut self, watched: Watched<S>) {
        self.unblock(watched.token, true, true);
    }

    /// Makes one call, unless it is known to block. `None` means "later".
    pub fn attempt<S, T>(
        &mut self,
        direction: Direction,
        watched: &mut Watched<S>,
        call: impl FnOnce(&mut S) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let key = (watched.token, direction);
        if self.blocked.contains(&key) {
            return Ok(None);
        }
        match call(&mut watched.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.blocked.insert(key);
                Ok(None)
            }
            result => {
                self.progress = true;
                result.map(Some)
            }
        }
    }

    /// Reads a stream into a machine's `read_buf`, if it has one.
    pub fn read<S: io::Read>(
        &mut self,
        stream: &mut Watched<S>,
        buffer: Option<&mut [u8]>,
    ) -> io::Result<Option<usize>> {
        let Some(buffer) = buffer else { return Ok(None) };
        self.attempt(Direction::Read, stream, |stream| stream.read(buffer))
    }

    /// Writes a machine's `write_buf` to a stream, if there is anything in it.
    pub fn write<S: io::Write>(
        &mut self,
        stream: &mut Watched<S>,
        bytes: &[u8],
    ) -> io::Result<Option<usize>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        self.attempt(Direction::Write, stream, |stream| stream.write(bytes))
    }

    /// Takes the deadline of a `Wait`.
    pub fn wake_by(&mut self, deadline: Option<Time>) {
        self.deadline = earliest(self.deadline, deadline);
    }

    /// Ends a round. It only collects events if some socket may have more to give.
    pub fn sleep(&mut self) -> io::Result<()> {
        let timeout = self.deadline.take().map(|deadline| self.clock.until(deadline));
        let timeout =
            if std::mem::take(&mut self.progress) { Some(Duration::ZERO) } else { timeout };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in Vec::from_iter(self.events.iter().cloned()) {
            let readable = event.is_readable() || event.is_read_closed() || event.is_error();
            self.unblock(event.token(), readable, event.is_writable() || event.is_error());
        }
        Ok(())
    }

    fn unblock(&mut self, token: Token, read: bool, write: bool) {
        if read {
            self.blocked.remove(&(token, Direction::Read));
        }
        if write {
            self.blocked.remove(&(token, Direction::Write));
        }
    }
}
