//! What the end of an open link means for its peer.

use super::{Peers, retry_paused};
use crate::ompi::Rank;
use crate::ompi::endpoint::links::Links;
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::{Cause, Link, Rejection};
use crate::support::Outbox;

impl Peers {
    /// All of an open link's input has been used. An error is the end of its peer.
    pub(super) fn end_link(
        &mut self,
        link: Link,
        rank: Rank,
        cause: Cause,
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) -> Result<(), Cause> {
        let (state, peer) =
            (links.state(link), self.get_mut(rank).expect("an open link has its peer"));
        let cut_off = cause == Cause::Closed && !state.connection.is_idle();
        let is_last = peer.links.len() == 1;
        peer.is_leaving |= state.used;
        match peer.unwritable().or(peer.is_leaving.then_some(Cause::Closed)) {
            Some(earlier) if !state.used && is_last => return Err(earlier),
            _ if !state.used => mailbox.rejected(link, Rejection::Ended),
            _ if cut_off => return Err(Cause::CutOff),
            _ if cause != Cause::Closed || is_last => return Err(cause),
            // The peer is leaving, and its other links may still hold messages.
            _ => self.end_output(link, rank, cause, links, mailbox),
        }
        links.close(link);
        let peer = self.get_mut(rank).expect("an open link has its peer");
        peer.links.retain(|other| *other != link);
        retry_paused(peer, links);
        self.queue_for_service(rank);
        Ok(())
    }

    /// Nothing more can be written to an open link.
    pub(super) fn end_output(
        &mut self,
        link: Link,
        rank: Rank,
        cause: Cause,
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) {
        let state = links.state(link);
        (state.outbox, state.write_failed) = (Outbox::default(), true);
        let peer = self.get_mut(rank).expect("an open link has its peer");
        if peer.links.first() == Some(&link) {
            peer.stop_writing(cause, cause == Cause::Lost && !state.paused, mailbox);
            self.queue_for_service(rank);
        }
    }
}
