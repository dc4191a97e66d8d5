//! The methods by which an event loop moves the bytes of a TCP link.

use alloc::borrow::ToOwned;
use core::mem;

use crate::ompi::endpoint::link::{End, Phase};
use crate::ompi::endpoint::{Endpoint, Link};
use crate::support::check_offered;
use crate::{Failure, Operation};

impl Endpoint {
    /// Names a connection that your listener has accepted. Give it `TCP_NODELAY` and keep-alive.
    pub fn accept(&mut self) -> Link {
        let (connector, mut parts) = self.connecting();
        connector.accept(&mut parts)
    }

    /// Where the next input from `link` goes. Inside a large message that is the posted buffer
    /// itself. `None` means "do not read now": the link is paused or closed, or you must poll.
    #[inline]
    pub fn read_buf(&mut self, link: Link) -> Option<&mut [u8]> {
        let state = self
            .links
            .get_mut(link)
            .filter(|s| !s.paused && s.end.is_none() && s.local.is_none())?;
        match state.direct_window() {
            Some(window) => Some(self.mailbox.window(window)),
            None => state.inbox.space(0),
        }
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    /// If that is more than was offered, on a link that is not closed.
    #[inline]
    #[track_caller]
    pub fn read_done(&mut self, link: Link, n: usize) {
        let Some(state) = self.links.get_mut(link) else { return };
        if n == 0 {
            state.end.get_or_insert(End::Closed);
        } else if let Some(window) = state.direct_window().filter(|_| !state.paused) {
            check_offered("read_done", n, window.len as usize);
            state.connection.filled(n as u64);
            self.mailbox.stored(window.token, window.offset as usize + n);
        } else {
            let room = state.inbox.space(0).filter(|_| !state.paused).map_or(0, |room| room.len());
            check_offered("read_done", n, room);
            state.inbox.fill(n);
        }
        self.links.queue_read(link);
    }

    /// What to write to `link` next. Inside a large message that is the sender's buffer itself.
    #[inline]
    pub fn write_buf(&self, link: Link) -> &[u8] {
        match self.output(link) {
            [[], body] => body,
            [headers, _] => headers,
        }
    }

    /// For a vectored write: puts [`write_buf`](Self::write_buf) and what follows it at the front
    /// of `bufs`, and says how many places it filled. Two are enough.
    #[inline]
    pub fn write_bufs<'a>(&'a self, link: Link, bufs: &mut [&'a [u8]]) -> usize {
        let pieces = self.output(link).into_iter().filter(|piece| !piece.is_empty());
        bufs.iter_mut().zip(pieces).map(|(buf, piece)| *buf = piece).count()
    }

    /// Notes that `n` bytes of the output were written.
    ///
    /// # Panics
    /// If that is more than was offered, on a link that has not failed.
    #[inline]
    #[track_caller]
    pub fn write_done(&mut self, link: Link, n: usize) {
        let [headers, body] = self.output(link).map(<[u8]>::len);
        let Some(state) = self.links.get_mut(link).filter(|s| !s.write_failed) else { return };
        check_offered("write_done", n, headers + body);
        state.outbox.advance(n.min(headers));
        (state.offered, state.batch_closed) = (false, n < headers + body);
        state.written_since_send = state.written_since_send.map(|len| len + n as u64);
        let (phase, is_left) = (state.phase, state.batch_closed);
        match phase {
            Phase::Open(rank) => {
                let peer = self.peers.get_mut(rank).filter(|peer| peer.main_link() == Some(link));
                if let Some(peer) = peer
                    && peer.outgoing.written(n.saturating_sub(headers), is_left, &mut self.mailbox)
                {
                    state.written_since_send = Some(0);
                }
                self.peers.queue_for_service(rank);
            }
            Phase::Dialing(rank) if n > 0 => self.connector.connected(link, rank, &mut self.links),
            Phase::Leaving(_) => self.links.queue_read(link),
            _ => {}
        }
        if is_left {
            self.links.queue_write(link);
        }
    }

    /// Reports that a link's dial, read or write failed. Input that it has given is still used.
    ///
    /// After a failed write the peer's sends fail. Go on reading: its messages are still there.
    pub fn failed(&mut self, link: Link, failure: Failure) {
        let Some(state) = self.links.get_mut(link) else { return };
        // Before its first frame, a link has nothing to lose.
        if failure.operation == Operation::Write && (state.used || state.paused) {
            state.write_failed = true;
        } else {
            state.end.get_or_insert(End::Failed(failure));
        }
        self.links.queue_read(link);
    }

    /// Reports how many of the last bytes written to `link` the peer's host has not acknowledged. On
    /// Linux, `SIOCOUTQ` gives that.
    ///
    /// At `Step::Close` it makes the [`delivery`](Self::delivery) exact. After
    /// `Step::CloseOutput`, zero ends the wait for a peer that is too busy to close.
    pub fn unacknowledged(&mut self, link: Link, len: usize) {
        self.links.unacknowledged(link, len as u64);
    }

    /// A link's own bytes, and the part of a sender's buffer that follows them.
    #[inline]
    fn output(&self, link: Link) -> [&[u8]; 2] {
        let Some(state) = self.links.get(link).filter(|state| !state.write_failed) else {
            return [&[], &[]];
        };
        let peer = match state.phase {
            Phase::Open(rank) if state.may_have_body => self.peers.get(rank),
            _ => None,
        };
        let peer = peer.filter(|peer| peer.main_link() == Some(link));
        [state.outbox.data(), peer.map_or(&[], |peer| peer.outgoing.body(&self.mailbox))]
    }

    /// Says whether the driver is owed a `Step::Write`.
    #[inline]
    pub(in crate::ompi::endpoint) fn offer(&mut self, link: Link) -> bool {
        if self.write_buf(link).is_empty() {
            return false;
        }
        let (is_own, state) = (self.links.is_own(link), self.links.state(link));
        state.batch_closed = true;
        if !is_own {
            return !mem::replace(&mut state.offered, true);
        }
        self.loop_back(link);
        false
    }

    /// Plays the driver for the link to our own rank, which has no socket.
    #[inline(never)]
    fn loop_back(&mut self, link: Link) {
        let Some(room) = self.read_buf(link).map(|room| room.len()) else { return };
        let mut bytes = mem::take(&mut self.in_transit);
        let output = self.write_buf(link);
        output[..room.min(output.len()).min(LOOP_BACK_LEN)].clone_into(&mut bytes);
        self.read_buf(link).expect("it had room")[..bytes.len()].copy_from_slice(&bytes);
        self.read_done(link, bytes.len());
        self.write_done(link, bytes.len());
        self.in_transit = bytes;
    }
}

/// A message to our own rank moves in pieces of this size, which stay in the cache.
const LOOP_BACK_LEN: usize = 64 << 10;
