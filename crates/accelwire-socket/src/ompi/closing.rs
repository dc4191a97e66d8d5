//! How a rank ends: in good order, by being dropped, or at once.

use std::thread;
use std::time::Duration;

use super::{Endpoint, Error};

impl Endpoint {
    /// Cancels unmatched receives, finishes the other requests, and says goodbye to every peer.
    ///
    /// `Ok` means that all that was sent has reached the peers' hosts, apart from sends whose
    /// failure you have had. Otherwise it gives [`Error::Undelivered`].
    ///
    /// As in MPI, a large send or a collective holds it up until the peers do their part. A timeout
    /// names those peers; then call it again, or [`stop_waiting`](Self::stop_waiting) first. How
    /// each request ended can still be learnt from [`wait`](Self::wait).
    #[doc(alias = "MPI_Finalize")]
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.start_close();
        let closed = self.driver.run(timeout, |driver| driver.finished.then_some(()))?;
        closed.ok_or_else(|| self.timeout_error(None))?;
        self.has_given_verdict = true;
        self.driver.machine.delivery().map_err(|error| Error::Undelivered { error })
    }

    /// Starts a [`close`](Self::close). Make progress until [`is_closed`](Self::is_closed), and then
    /// call `close` for its verdict.
    pub fn start_close(&mut self) {
        self.driver.is_closing = true;
        self.driver.command().shutdown();
    }

    /// As [`start_close`](Self::start_close), but that close waits for no call of another rank.
    /// Sends that have no matching receive fail, as do receives and collectives.
    pub fn stop_waiting(&mut self) {
        self.driver.is_closing = true;
        self.driver.command().stop_waiting();
    }

    /// Whether a close or an abort has finished.
    pub fn is_closed(&self) -> bool {
        self.driver.finished
    }

    /// Closes every link now, with no goodbye, also after a [`close`](Self::close) has timed out.
    ///
    /// Every request fails as aborted. Open MPI 5.0 takes this for a crash, and ends the job.
    pub fn abort(&mut self) {
        self.driver.command().abort();
        self.driver.work();
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.has_given_verdict || thread::panicking() {
            return;
        }
        self.stop_waiting();
        if let Err(error) = self.close(Some(accelwire_os::LINGER)) {
            log::warn!("rank {} was dropped, and its close failed: {error}", self.name().rank);
        }
    }
}
