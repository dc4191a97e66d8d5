//! A request as a future, and a run of receives as a stream.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use accelwire_core::ompi::endpoint::{self, Request, Status};
use accelwire_core::ompi::{Pattern, RecvBuf};
use futures_core::Stream;

use super::background::{Requests, Topic};
use super::{Done, Endpoint, Error};
use crate::background::{Handle, Waiter};

/// A request that is under way, whether or not you poll it.
///
/// # Cancel safety
///
/// Polled by reference, as `&mut pending`, it loses nothing in a `select!` or a timeout. Dropping it
/// does what dropping the future of the same call does: see [`Endpoint::send`],
/// [`Endpoint::receive`] and [`Collectives`](super::Collectives).
#[derive(Debug)]
#[must_use = "dropping it discards a send's result, and withdraws a receive"]
#[doc(alias = "MPI_Request")]
pub struct Pending {
    waiter: Waiter<Requests>,
    pub(super) request: Request,
    is_collective: bool,
}

/// The stream of [`Endpoint::messages`]. It receives one message at a time, and dropping it loses
/// none.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is polled"]
pub struct Messages {
    receive: Option<Pending>,
    /// `None` after the end.
    endpoint: Option<Endpoint>,
    pattern: Pattern,
}

impl Pending {
    pub(super) fn new(handle: &Handle<Requests>, request: Request, is_collective: bool) -> Self {
        Self { waiter: handle.waiter(Topic::End(request)), request, is_collective }
    }

    /// Waits for the request to end, and leaves its result with the endpoint.
    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let (request, mut has_ended, mut spins) = (self.request, false, false);
        // A waiter that is given something no longer tidies up after its request.
        let polled = self.waiter.poll(cx, |r| {
            has_ended = r.work_towards(request);
            spins = r.spin.is_for(request);
            None
        });
        if has_ended {
            return Poll::Ready(Ok(()));
        }
        if spins {
            _ = pin!(tokio::task::yield_now()).poll(cx);
        }
        polled.map_err(Error::from)
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if self.is_collective {
            self.waiter.give_up(|r| r.interrupt(self.request));
        }
    }
}

impl Future for Pending {
    type Output = Result<Done, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // A result is large, so it is moved only once.
        let (request, mut spins, mut result) = (self.request, None, None);
        let taken = self.waiter.poll(cx, |r| {
            result = r.take(request);
            // The second call follows a turn, which has just made progress.
            if result.is_none() && spins.is_none() {
                result = r.work_for(request);
            }
            spins = Some(r.spin.is_for(request));
            result.is_some().then_some(())
        });
        if taken.is_pending() && spins == Some(true) {
            // Unlike a plain wake, this lets the runtime look at its other sockets first.
            _ = pin!(tokio::task::yield_now()).poll(cx);
        }
        ready!(taken)?;
        Poll::Ready(result.expect("it was taken"))
    }
}

impl Messages {
    pub(super) fn new(endpoint: Endpoint, pattern: Pattern) -> Self {
        Self { receive: None, endpoint: Some(endpoint), pattern }
    }
}

impl Stream for Messages {
    type Item = Result<(Vec<u8>, Status), Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { receive, endpoint, pattern } = self.get_mut();
        let Some(rank) = endpoint else { return Poll::Ready(None) };
        let start = || rank.start_receive(*pattern, RecvBuf::resizing(Vec::<u8>::new()));
        let result = ready!(Pin::new(receive.get_or_insert_with(start)).poll(cx));
        *receive = None;
        match result {
            Ok(_) | Err(Error::Failed { error: endpoint::Error::TooLong { .. }, .. }) => {}
            Err(_) => *endpoint = None,
        }
        Poll::Ready(Some(result.map(Done::into_message)))
    }
}
