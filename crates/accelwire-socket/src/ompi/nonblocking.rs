//! The calls that never wait: MPI's `I` forms, and what an event loop needs around them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::ompi::endpoint::{Event, Request, Stage, Status};
use accelwire_core::ompi::{Envelope, Pattern};

use super::{Done, Endpoint, Error, outcome};

/// The `start_` methods only queue, which lets many small sends share one write.
///
/// To run a rank in another event loop, call [`progress`](Self::progress) once, and again whenever
/// its descriptor ([`AsFd`]) signals. Then [`take`](Self::take) the [newly
/// ended](Self::newly_ended) requests.
impl Endpoint {
    /// Queues a send.
    #[inline]
    #[doc(alias = "MPI_Isend")]
    pub fn start_send(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.driver.start().send(to, buf)
    }

    /// Queues a send that ends only after a receive has matched it.
    #[doc(alias = "MPI_Issend")]
    pub fn start_send_synchronous(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.driver.start().send_synchronous(to, buf)
    }

    /// Queues a [`send_shared`](Self::send_shared).
    pub fn start_send_shared(
        &mut self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Request {
        self.driver.start().send_shared(to, buf)
    }

    /// Posts a receive.
    #[inline]
    #[doc(alias = "MPI_Irecv")]
    pub fn start_receive(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.driver.start().receive(pattern, buf)
    }

    /// Posts a [`receive_resized`](Self::receive_resized).
    pub fn start_receive_resized(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.driver.start().receive_resized(pattern, buf)
    }

    /// Starts a [`close`](Self::close). Make progress until [`is_closed`](Self::is_closed).
    pub fn start_close(&mut self) {
        self.driver.command().shutdown();
    }

    /// Whether a close or an abort has finished.
    pub fn is_closed(&self) -> bool {
        self.driver.finished
    }

    /// Closes every link now, with no goodbye, also after a [`close`](Self::close) has timed out.
    ///
    /// Every request fails as aborted. Open MPI 5.0 takes this for a crash, and ends the job.
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&mut self) {
        self.driver.command().abort();
        self.driver.work();
    }

    /// Reads, writes, dials and answers as far as it can without waiting. If more is left to do,
    /// or becomes so, the descriptor signals again.
    #[doc(alias = "opal_progress")]
    pub fn progress(&mut self) -> Result<(), Error> {
        self.driver.run(Some(Duration::ZERO), |_| None::<()>)?;
        Ok(())
    }

    /// The requests that have ended since this was last called, and have not been taken.
    pub fn newly_ended(&mut self) -> impl Iterator<Item = Request> {
        self.driver.ended.unannounced()
    }

    /// The result of a request that has ended. It makes no progress, and no system call.
    #[inline]
    pub fn take(&mut self, request: Request) -> Option<Result<Done, Error>> {
        self.driver.ended.take(request).map(outcome)
    }

    /// As [`wait`](Self::wait), doing only what needs no waiting.
    #[doc(alias = "MPI_Test")]
    pub fn try_wait(&mut self, request: Request) -> Result<Option<Done>, Error> {
        self.claim(request, Some(Duration::ZERO))
    }

    /// As [`probe`](Self::probe), doing only what needs no waiting.
    #[doc(alias = "MPI_Iprobe")]
    pub fn try_probe(&mut self, pattern: Pattern) -> Result<Option<Status>, Error> {
        self.look_for(pattern, Some(Duration::ZERO))
    }

    /// As [`try_probe`](Self::try_probe), but it makes no progress, and no system call.
    pub fn peek(&self, pattern: Pattern) -> Result<Option<Status>, Error> {
        self.driver.machine.probe(pattern).map_err(|error| Error::Probe { error })
    }

    /// Ends an unmatched receive and gives its buffer back. Any other request goes on.
    #[doc(alias = "MPI_Cancel")]
    pub fn cancel(&mut self, request: Request) -> Option<Vec<u8>> {
        if !self.driver.command().cancel(request) {
            return None;
        }
        self.driver.work();
        let Event::Received { buf, .. } = self.driver.ended.take(request)? else { return None };
        Some(buf)
    }

    /// Gives up on a request whose result you have not taken, and drops its buffer.
    ///
    /// A send goes on. A message that a receive has matched goes to the next receive that fits,
    /// ahead of any later one, though what did not fit the first buffer is lost.
    #[doc(alias = "MPI_Request_free")]
    pub fn abandon(&mut self, request: Request) {
        if let Some(event) = self.driver.ended.take(request) {
            self.driver.command().put_back(event);
        } else if self.driver.command().abandon(request) {
            self.driver.ended.expect_one_fewer();
        }
    }

    /// Whether a command, such as a `start_` method, makes the descriptor signal. By default it does.
    /// A loop that always makes progress after its own commands can save that system call.
    pub fn set_signal_on_commands(&mut self, signal: bool) {
        self.driver.signals_commands = signal;
    }

    /// The setting [`spin_timeout`](super::Config::spin_timeout), for a loop that spins by itself.
    pub fn spin_timeout(&self) -> Duration {
        self.driver.sockets.spin.timeout
    }

    /// What a request waits for, or `None` if it has ended.
    pub fn stage(&self, request: Request) -> Option<Stage> {
        self.driver.machine.stage(request)
    }

    /// The error that a wait for `request` would give if it timed out now. With `None` it is that
    /// of [`close`](Self::close), which tells of every transfer under way.
    pub fn timeout_error(&self, request: Option<Request>) -> Error {
        match request {
            Some(request) => {
                let stages = self.driver.machine.collective_stages(request);
                self.timed_out(self.stage(request), stages, Some(request))
            }
            None => self.timed_out(None, self.driver.machine.stages(), None),
        }
    }
}

/// Readable whenever a call has work to do, once one with a zero timeout has given nothing.
impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.sockets.links.reactor.as_fd()
    }
}

impl AsRawFd for Endpoint {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
