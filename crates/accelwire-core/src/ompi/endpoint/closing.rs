//! The end of a link, of a peer, and of the endpoint.

use alloc::vec::Vec;

use super::connecting::Timer;
use super::link::Phase;
use super::peer::{Dial, Peer};
use super::{Cause, Endpoint, Error, Event, Life, Link, Rejection, Step};
use crate::ompi::Rank;
use crate::ompi::reassembly::Connection;
use crate::support::Outbox;

impl Endpoint {
    /// Reports that a link's dial, read or write failed. Input that it has given is still used.
    pub fn link_lost(&mut self, link: Link) {
        if let Some(state) = self.links.get_mut(&link) {
            state.end.get_or_insert(Cause::Lost);
            self.wake(link);
        }
    }

    /// Starts to leave the job. Keep driving until [`Event::Finished`].
    ///
    /// Unmatched receives are cancelled, unreceived messages dropped, and new requests refused.
    /// Sends and matched receives run to their end. Then each link says goodbye, without which
    /// Open MPI 5.0 takes a close for a crash.
    pub fn shutdown(&mut self) {
        if self.life != Life::Running {
            return;
        }
        self.life = Life::ShuttingDown;
        self.mailbox.fail_posted(|_| true, Error::Cancelled);
        for (envelope, held) in self.mailbox.matcher.drain_messages() {
            match self.peers.get_mut(&envelope.rank) {
                Some(peer) => peer.refuse(held.arrival, &mut self.mailbox),
                None => self.mailbox.stats.dropped_unreceived_messages += 1,
            }
        }
        while let Some(&link) = self.nameless.first() {
            self.reject(link, Rejection::TooLate);
        }
        let mut ranks: Vec<Rank> = self.peers.keys().copied().collect();
        ranks.sort_unstable();
        for rank in ranks {
            self.peer(rank).refusing = true;
            self.touch(rank);
        }
        self.retry_paused();
    }

    /// All of an open link's input has been used.
    pub(super) fn end_link(&mut self, link: Link, rank: Rank, cause: Cause) {
        let state = self.link(link);
        let used = state.used;
        let cause = match cause {
            Cause::Closed if !state.connection.is_idle() => Cause::CutOff,
            cause => cause,
        };
        let peer = self.peer(rank);
        let is_last = peer.links.len() == 1;
        match peer.unwritable {
            Some(earlier) if !used && is_last => return self.fail_peer(rank, earlier),
            _ if !used => return self.reject(link, Rejection::Ended),
            _ => {}
        }
        if cause != Cause::Closed || is_last {
            return self.fail_peer(rank, cause);
        }
        // The peer is leaving, and its other links may still hold messages.
        self.end_output(link, rank, cause);
        self.peer(rank).links.retain(|other| *other != link);
        self.close(link);
        self.retry_paused();
    }

    /// Nothing more can be written to an open link.
    pub(super) fn end_output(&mut self, link: Link, rank: Rank, cause: Cause) {
        self.link(link).outbox = Outbox::default();
        let peer = self.peers.get_mut(&rank).expect("an open link has its peer");
        if peer.main_link() == Some(link) {
            peer.stop_writing(cause, &mut self.mailbox);
            self.touch(rank);
        }
    }

    /// Ends everything that waits on `rank`.
    pub(super) fn fail_peer(&mut self, rank: Rank, cause: Cause) {
        let mut peer = self.remove_peer(rank, cause);
        self.mailbox.events.push_back(Event::Disconnected { peer: rank, cause });
        peer.stop_writing(cause, &mut self.mailbox);
        self.mailbox.fail_waiting_on(rank, Error::Peer { peer: rank, cause });
        if self.is_deserted() {
            self.mailbox.fail_posted(|source| source.is_none(), Error::NoPeers);
        }
        peer.links.into_iter().for_each(|link| self.close(link));
    }

    /// Says goodbye to a peer with which nothing is under way.
    pub(super) fn leave(&mut self, rank: Rank) {
        let dialect = self.config.dialect;
        for link in self.remove_peer(rank, Cause::Closed).links {
            if rank == self.name.rank {
                self.close(link);
                continue;
            }
            self.paused.remove(&link);
            let state = self.link(link);
            (state.phase, state.paused) = (Phase::Leaving, false);
            state.connection = Connection::new();
            dialect.encode_goodbye(state.outbox.tail());
            self.to_write.push_back(link);
            self.wake(link);
        }
    }

    /// Keeps reading while our goodbye waits, or two ranks that leave together could block.
    pub(super) fn discard_input(&mut self, link: Link) {
        let state = self.link(link);
        let dropped = state.inbox.take(usize::MAX).len();
        if state.end.is_some() {
            self.close(link);
        } else if state.phase == Phase::Leaving && state.outbox.data().is_empty() {
            self.linger(link);
        }
        self.mailbox.stats.dropped_late_bytes += dropped as u64;
    }

    /// Input that meets a closed socket, be it only the peer's own goodbye, makes the kernel reset
    /// the connection and throw away what it has not yet sent. So the peer must close first.
    fn linger(&mut self, link: Link) {
        let deadline = self.now + self.config.linger_timeout;
        let state = self.link(link);
        (state.phase, state.deadline) = (Phase::Lingering, Some(deadline));
        self.timers.insert((deadline, Timer::Link(link)));
        self.duties.push_back(Step::CloseOutput(link));
    }

    pub(super) fn close(&mut self, link: Link) {
        self.end_handshake(link);
        self.paused.remove(&link);
        let own = Phase::Open(self.name.rank);
        if self.links.remove(&link).is_some_and(|state| state.phase != own) {
            self.duties.push_back(Step::Close(link));
        }
    }

    /// Leaves only its open links to be dealt with.
    fn remove_peer(&mut self, rank: Rank, cause: Cause) -> Peer {
        let peer = self.peers.remove(&rank).expect("the peer has not gone yet");
        self.gone.insert(rank, cause);
        self.mailbox.stats.dropped_unreceived_messages += peer.early_len() as u64;
        match peer.dial {
            Dial::None => {}
            Dial::Pending(link) => self.close(link),
            Dial::RestingUntil(time) => _ = self.timers.remove(&(time, Timer::Redial(rank))),
        }
        peer.deferred.iter().for_each(|&link| self.close(link));
        peer
    }
}
