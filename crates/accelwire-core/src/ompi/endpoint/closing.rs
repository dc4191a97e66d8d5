//! The three ways to leave a job, and the verdict on what was sent.

use core::time::Duration;

use super::buffers::Target;
use super::{Cause, Endpoint, Error};

/// A peer that is in a call answers a dial well within this. Any other would have to be waited for.
const LAST_DIALS_TIMEOUT: Duration = Duration::from_secs(1);

impl Endpoint {
    /// Starts to leave the job in good order. Keep driving until [`Event::Finished`], and then ask
    /// for the [`delivery`](Self::delivery).
    ///
    /// Unmatched receives are cancelled, and new requests refused. Collectives, sends and matched
    /// receives run to their end, abandoned ones too; [`delay`](Self::delay) says whom they wait
    /// for. Then unreceived messages are dropped and each link says goodbye, without which Open MPI
    /// 5.0 takes a close for a crash.
    ///
    /// [`Event::Finished`]: super::Event::Finished
    #[doc(alias = "MPI_Finalize")]
    pub fn shutdown(&mut self) {
        if !core::mem::replace(&mut self.is_closing, true) {
            let is_callers = |target: &Target| !matches!(target, Target::Collective(_));
            self.mailbox.fail_posted(Error::Cancelled, |receive| is_callers(&receive.target));
            if self.mailbox.collectives.is_idle() {
                self.leave(Error::Cancelled);
            }
        }
    }

    /// As [`shutdown`](Self::shutdown), also during one, but it waits for no call of another rank.
    ///
    /// Collectives and receives are cancelled, and sends that lack a matching receive end with
    /// [`Error::Unmatched`], as do those that have no link a second later. All that has been written,
    /// or needs only room, still goes.
    pub fn stop_waiting(&mut self) {
        self.leave(Error::Cancelled);
        self.peers.stop_waiting(&mut self.mailbox);
        if !core::mem::replace(&mut self.links.has_stopped_waiting, true) {
            self.last_dials.start((), LAST_DIALS_TIMEOUT);
        }
    }

    /// Leaves the job at once, also during a [`shutdown`](Self::shutdown).
    ///
    /// Every request ends with [`Error::Aborted`] and every link is closed, with no goodbye, so
    /// Open MPI 5.0 ends the whole job. `Event::Finished` comes before the next `Step::Wait`.
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&mut self) {
        self.leave(Error::Aborted);
        self.peers.abort(&mut self.mailbox);
        self.reject_awaiting_hello();
        self.connector.forget_all();
        self.links.close_all(Cause::Aborted);
    }

    /// After `Event::Finished`: `Ok` if all that was sent has reached the peers' hosts, or you have
    /// had the event that says otherwise.
    ///
    /// The error is [`Error::Unconfirmed`], or the failure of a send whose result you did not take.
    /// Unless you report [`unacknowledged`](Self::unacknowledged) output, a link that the peer has
    /// closed in good order counts as delivered, and any other as not.
    pub fn delivery(&self) -> Result<(), Error> {
        self.mailbox.untold_failure().map_or(Ok(()), Err)
    }

    /// Takes the next step of a close, and says whether one was due.
    pub(super) fn advance_close(&mut self) -> bool {
        if !self.peers.is_leaving() && self.mailbox.collectives.is_idle() {
            self.leave(Error::Cancelled);
        } else if self.peers.has_left() && self.connector.awaits_a_hello() {
            self.reject_awaiting_hello();
        } else if self.last_dials.expired(self.now).is_some() {
            self.peers.fail_unconnected(&mut self.mailbox);
        } else {
            return false;
        }
        true
    }

    /// Ends the unmatched receives with `error`, and starts to say goodbye.
    fn leave(&mut self, error: Error) {
        self.is_closing = true;
        self.mailbox.fail_posted(error, |_| true);
        if !self.peers.is_leaving() {
            self.peers.leave(&mut self.links, &mut self.mailbox);
        }
    }

    fn reject_awaiting_hello(&mut self) {
        let (connector, mut parts) = self.connecting();
        connector.reject_awaiting_hello(&mut parts);
    }
}
