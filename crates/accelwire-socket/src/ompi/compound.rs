//! The calls that are made of several requests: send-and-receive, wait-for-all and matched probe.

use std::time::{Duration, Instant};

use accelwire_core::ompi::endpoint::{Request, Status};
use accelwire_core::ompi::{Envelope, Pattern, RecvBuf, SendBuf};

use super::{Done, Endpoint, Error};

impl Endpoint {
    /// A [`send`](Self::send) and a [`receive`](Self::receive) at once, so that ranks which exchange
    /// large messages cannot wait for each other. It gives what was received.
    ///
    /// After a timeout the send goes on, and the message is left for the next receive.
    #[doc(alias = "MPI_Sendrecv")]
    pub fn send_receive<S, R: 'static>(
        &mut self,
        to: Envelope,
        send: impl Into<SendBuf<S>>,
        pattern: Pattern,
        receive: impl Into<RecvBuf<R>>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<R>, Status), Error> {
        let send = send.into();
        if self.driver.send_now(to, &send) {
            return self.receive(pattern, receive, timeout);
        }
        let (receive, start) =
            (self.start_receive(pattern, receive), timeout.map(|_| Instant::now()));
        let send = self.driver.command().send(to, send);
        self.wait_or_interrupt(send, timeout).inspect_err(|_| self.abandon(receive))?;
        let left =
            timeout.zip(start).map(|(timeout, start)| timeout.saturating_sub(start.elapsed()));
        self.wait_or_interrupt(receive, left).map(Done::into_message)
    }

    /// Waits for all of `requests` to end, and gives their results in the same order.
    ///
    /// After a timeout they all go on, and none has been taken. If any fails, [`Error::Several`] has
    /// the result of each.
    #[doc(alias = "MPI_Waitall")]
    pub fn wait_all(
        &mut self,
        requests: &[Request],
        timeout: Option<Duration>,
    ) -> Result<Vec<Done>, Error> {
        let mut left = requests.iter().copied().peekable();
        self.driver.run(timeout, |driver| {
            let machine = &mut driver.machine;
            while left
                .next_if(|&next| machine.has_ended(next) || !machine.is_awaited(next))
                .is_some()
            {}
            left.peek().is_none().then_some(())
        })?;
        if let Some(request) = left.next() {
            return Err(self.timeout_error(Some(request)));
        }
        let results = Vec::from_iter(requests.iter().map(|&request| self.wait(request, timeout)));
        if results.iter().any(Result::is_err) {
            return Err(Error::Several { results });
        }
        results.into_iter().collect()
    }

    /// Whether a [`wait`](Self::wait) would return at once. It takes nothing, and makes no progress.
    #[doc(alias = "MPI_Request_get_status")]
    pub fn has_ended(&mut self, request: Request) -> bool {
        self.driver.machine.has_ended(request) || !self.driver.machine.is_awaited(request)
    }

    /// As [`probe`](Self::probe), but no other receive can then take the message. Get it with
    /// [`receive_matched`](Self::receive_matched), or [`abandon`](Self::abandon) the request to put it back.
    #[doc(alias = "MPI_Mprobe")]
    pub fn matched_probe(
        &mut self,
        pattern: Pattern,
        timeout: Option<Duration>,
    ) -> Result<(Request, Status), Error> {
        let status = self.probe(pattern, timeout)?;
        Ok((self.start_receive(status.envelope.into(), Vec::new()), status))
    }

    /// Receives the message of a [`matched_probe`](Self::matched_probe), with one copy. After a
    /// timeout it is still kept for `request`.
    #[doc(alias = "MPI_Mrecv")]
    pub fn receive_matched<T: 'static>(
        &mut self,
        request: Request,
        buf: impl Into<RecvBuf<T>>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<T>, Status), Error> {
        self.driver.command().redirect(request, buf);
        self.wait(request, timeout).map(Done::into_message)
    }
}
