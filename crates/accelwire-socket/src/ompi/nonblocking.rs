//! The calls that never wait: MPI's `I` forms, and what an event loop needs around them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::ompi::endpoint::{Event, Request, Status};
use accelwire_core::ompi::{Envelope, Pattern, RecvBuf, SendBuf};

use super::done::outcome;
use super::{Done, Endpoint, Error};

/// On an open link with nothing queued, a started send leaves at once. Those that follow it closely
/// wait for the next call that makes progress, which lets many small sends share one write.
///
/// To run a rank in another event loop, call [`try_wait_any`](Self::try_wait_any) until it gives
/// `None`: once at the start, and again whenever its descriptor ([`AsFd`]) signals. To leave results
/// for others to collect, call [`progress`](Self::progress) once instead, and tell them which
/// requests have [newly ended](Self::newly_ended).
impl Endpoint {
    /// Starts a [`send`](Self::send).
    #[inline]
    #[doc(alias = "MPI_Isend")]
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_send<T>(&mut self, to: Envelope, buf: impl Into<SendBuf<T>>) -> Request {
        let request = self.driver.command().send(to, buf);
        self.driver.write_if_first();
        request
    }

    /// Starts a [`send_synchronous`](Self::send_synchronous).
    #[doc(alias = "MPI_Issend")]
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_send_synchronous<T>(
        &mut self,
        to: Envelope,
        buf: impl Into<SendBuf<T>>,
    ) -> Request {
        let request = self.driver.command().send_synchronous(to, buf);
        self.driver.write_if_first();
        request
    }

    /// [`start_send`](Self::start_send) from a [`SendBuf::shared`].
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_send_shared(
        &mut self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Request {
        self.start_send(to, SendBuf::shared(buf))
    }

    /// Posts a [`receive`](Self::receive).
    #[inline]
    #[doc(alias = "MPI_Irecv")]
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_receive<T>(&mut self, pattern: Pattern, buf: impl Into<RecvBuf<T>>) -> Request {
        self.driver.receive(pattern, buf.into())
    }

    /// [`start_receive`](Self::start_receive) into a [`RecvBuf::resizing`].
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_receive_resized(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.start_receive(pattern, RecvBuf::resizing(buf))
    }

    /// Sends `bytes` if that needs no request, as for a short message through shared memory, and
    /// says whether it did.
    #[inline]
    pub fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        self.driver.send_now(to, bytes)
    }

    /// Receives such a message, if it is next from the rank that `pattern` names and no request is
    /// under way. It `spins` for a few microseconds, or else looks once.
    #[inline]
    pub fn receive_now<T>(
        &mut self,
        pattern: Pattern,
        buf: &mut RecvBuf<T>,
        spins: bool,
    ) -> Option<Status> {
        let timeout = if spins { Duration::MAX } else { Duration::ZERO };
        self.driver.receive_now(pattern, |len| buf.room_for(len), Some(timeout))
    }

    /// Starts a [`probe`](Self::probe). Its result has the status, and no buffer.
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_probe(&mut self, pattern: Pattern) -> Request {
        self.driver.command().start_probe(pattern)
    }

    /// Reads, writes, dials and answers as far as it can without waiting. If more is left to do,
    /// or becomes so, the descriptor signals again.
    #[doc(alias = "opal_progress")]
    pub fn progress(&mut self) -> Result<(), Error> {
        self.driver.run(Some(Duration::ZERO), |_| None::<()>)?;
        Ok(())
    }

    /// The requests that have ended since this was last called, and have not been taken.
    pub fn newly_ended(&mut self) -> impl Iterator<Item = Request> + use<> {
        self.driver.machine.newly_ended()
    }

    /// The result of a request that has ended. It makes no progress, and no system call.
    #[inline]
    pub fn take(&mut self, request: Request) -> Option<Result<Done, Error>> {
        Some(outcome(self.driver.machine.take(Some(request))?))
    }

    /// As [`wait`](Self::wait), doing only what needs no waiting.
    #[doc(alias = "MPI_Test")]
    pub fn try_wait(&mut self, request: Request) -> Result<Option<Done>, Error> {
        let has_ended = match self.driver.signals {
            true => self.driver.run_until_ended(request, Some(Duration::ZERO))?,
            false => self.driver.look_for(request)?,
        };
        has_ended.then(|| self.wait(request, None)).transpose()
    }

    /// As [`wait_any`](Self::wait_any), doing only what needs no waiting. It makes progress even if
    /// no request is under way. After `None`, the descriptor signals when there is more to do.
    #[doc(alias = "MPI_Testany")]
    pub fn try_wait_any(&mut self) -> Result<Option<Done>, Error> {
        let ended = self.driver.run(Some(Duration::ZERO), |driver| driver.machine.take(None))?;
        ended.map(outcome).transpose()
    }

    /// As [`probe`](Self::probe), doing only what needs no waiting.
    #[doc(alias = "MPI_Iprobe")]
    pub fn try_probe(&mut self, pattern: Pattern) -> Result<Option<Status>, Error> {
        let found =
            self.driver.run(Some(Duration::ZERO), |d| d.machine.probe(pattern).transpose())?;
        found.transpose().map_err(|error| Error::Probe { error })
    }

    /// Ends an unmatched receive and gives its buffer back. Any other request goes on.
    #[doc(alias = "MPI_Cancel")]
    pub fn cancel(&mut self, request: Request) -> Option<Vec<u8>> {
        let machine = self.driver.command();
        match machine.cancel(request).then(|| machine.take(Some(request)))?? {
            Event::Received { buf, .. } => Some(buf),
            _ => None,
        }
    }

    /// Gives up on a request whose result you have not taken, and drops its buffer.
    ///
    /// A send or a collective goes on, and if it fails, [`close`](Self::close) says so. A receive
    /// leaves no trace: its message is matched again, whole, as if it had never been posted.
    #[doc(alias = "MPI_Request_free")]
    pub fn abandon(&mut self, request: Request) {
        self.driver.command().abandon(request);
    }

    /// Does to a request what a timeout does in a call such as [`receive`](Self::receive); see
    /// [the machine's method](accelwire_core::ompi::endpoint::Endpoint::interrupt).
    pub fn interrupt(&mut self, request: Request) {
        self.driver.command().interrupt(request);
    }

    /// For a loop that makes progress and takes results after each of its own calls, and spins by
    /// itself. Commands and results then no longer make the descriptor signal, which saves a system
    /// call for each, and [`try_wait`](Self::try_wait) is a few rounds of a spin.
    ///
    /// It returns the setting [`spin_timeout`](super::Config::spin_timeout).
    pub fn leave_waking_to_caller(&mut self) -> Duration {
        self.driver.signals = false;
        self.driver.sockets.spin.timeout
    }

    /// The error that a wait for `request` would give if it timed out now. With `None` it is that
    /// of [`close`](Self::close), which tells of everything under way.
    #[cold]
    pub fn timeout_error(&self, request: Option<Request>) -> Error {
        let delay = Box::new(self.driver.machine.delay(request));
        let stage = request.and(delay.stages.first().copied());
        let accept_failure = self.driver.sockets.accept_failure;
        Error::TimedOut { stage, delay, accept_failure, request, buf: None }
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
