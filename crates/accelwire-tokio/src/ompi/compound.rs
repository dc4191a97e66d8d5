//! The calls that are made of several requests: send-and-receive, wait-for-all and matched probe.

use std::future::poll_fn;
use std::time::Duration;

use accelwire_core::ompi::endpoint::Status;
use accelwire_core::ompi::{Envelope, Pattern, RecvBuf, SendBuf};

use super::{Done, Endpoint, Error, Pending};
use crate::background::DropUnlocked;

const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

impl Endpoint {
    /// A [`send`](Self::send) and a [`receive`](Self::receive) at once, so that ranks which exchange
    /// large messages cannot wait for each other. It gives what was received.
    ///
    /// # Cancel safety
    ///
    /// Once polled the send goes on, so do not repeat it. The message is left for the next receive.
    #[doc(alias = "MPI_Sendrecv")]
    pub async fn send_receive<S, R: 'static>(
        &self,
        to: Envelope,
        send: impl Into<SendBuf<S>>,
        pattern: Pattern,
        receive: impl Into<RecvBuf<R>>,
    ) -> Result<(Vec<R>, Status), Error> {
        let receive = self.start_receive(pattern, receive);
        self.start_send(to, send).await?;
        receive.await.map(Done::into_message)
    }

    /// Waits for all of this endpoint's `requests` to end, takes them out of the list, and gives their
    /// results in the same order. If any fails, [`Error::Several`] has the result of each.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: until it returns, all stay in the list, and no result has been taken.
    #[doc(alias = "MPI_Waitall")]
    pub async fn wait_all(&self, requests: &mut Vec<Pending>) -> Result<Vec<Done>, Error> {
        for pending in requests.iter_mut() {
            poll_fn(|cx| pending.poll_end(cx)).await?;
        }
        let ended = Vec::from_iter(requests.iter().map(|pending| pending.request));
        let results = self.handle.access(|r| r.command().wait_all(&ended, AT_ONCE));
        requests.clear();
        results
    }

    /// As [`probe`](Self::probe), but no other receive can then take the message. Get it with
    /// [`receive_matched`](Self::receive_matched), or drop the [`Pending`] to put it back.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe, since it takes the message only as it returns.
    #[doc(alias = "MPI_Mprobe")]
    pub async fn matched_probe(&self, pattern: Pattern) -> Result<(Pending, Status), Error> {
        loop {
            self.probe(pattern).await?;
            match self.handle.access(|r| r.command().matched_probe(pattern, AT_ONCE)) {
                // Another task was quicker.
                Err(Error::TimedOut { .. }) => {}
                found => {
                    return found.map(|(request, status)| {
                        (Pending::new(&self.handle, request, false), status)
                    });
                }
            }
        }
    }

    /// Receives the message of a [`matched_probe`](Self::matched_probe), with one copy.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe: if the future is dropped, the message is left for the next receive.
    #[doc(alias = "MPI_Mrecv")]
    pub async fn receive_matched<T: 'static>(
        &self,
        matched: Pending,
        buf: impl Into<RecvBuf<T>>,
    ) -> Result<(Vec<T>, Status), Error> {
        let buf = buf.into().wrap_shared(DropUnlocked::new);
        match self.handle.access(|r| r.command().receive_matched(matched.request, buf, AT_ONCE)) {
            Err(Error::TimedOut { .. }) => matched.await.map(Done::into_message),
            result => result,
        }
    }
}
