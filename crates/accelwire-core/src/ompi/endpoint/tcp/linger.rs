//! The end of a link that we leave: our goodbye, and the wait for the peer to close.

use crate::ompi::endpoint::link::Phase;
use crate::ompi::endpoint::links::Links;
use crate::ompi::endpoint::{Cause, Link, Stage, Step};
use crate::ompi::reassembly::Connection;
use crate::ompi::{Dialect, Rank};

impl Links {
    /// Queues our goodbye on a link that has had our hello. Whatever it still brings is discarded.
    pub(in crate::ompi::endpoint) fn leave(&mut self, link: Link, peer: Rank, dialect: Dialect) {
        if self.is_own(link) || self.state(link).write_failed {
            return self.close(link);
        } else if self.state(link).local.is_some() {
            return self.close_for(link, Cause::Closed);
        }
        self.stop_timer(link);
        let state = self.state(link);
        state.phase = Phase::Leaving(peer);
        state.connection = Connection::new();
        dialect.encode_goodbye(state.outbox.tail());
        self.queue_write(link);
        self.queue_read(link);
    }

    /// Reads a link that we are leaving, or two ranks that leave together could block. It returns
    /// how many bytes it threw away.
    ///
    /// Input that meets a closed socket, be it only the peer's own goodbye, makes the kernel reset
    /// the connection and drop what it has not yet sent. So once our goodbye is written, the link
    /// lingers until the peer closes, or until `linger_timeout`.
    pub(in crate::ompi::endpoint) fn discard_input(&mut self, link: Link) -> usize {
        let state = self.state(link);
        let dropped = state.inbox.take(usize::MAX).len();
        if state.end.is_some() || state.write_failed {
            self.close(link);
        } else if let (Phase::Leaving(peer), []) = (state.phase, state.outbox.data()) {
            state.phase = Phase::Lingering(peer);
            self.start_timer(link, self.linger_timeout);
            self.pending_steps.push_back(Step::CloseOutput(link));
        }
        dropped
    }

    /// What the links that we are leaving wait for.
    pub(in crate::ompi::endpoint) fn stages(&self) -> impl Iterator<Item = Stage> {
        self.states().filter_map(|state| match state.phase {
            Phase::Leaving(peer) | Phase::Lingering(peer) => Some(Stage::Closing { peer }),
            _ => None,
        })
    }
}
