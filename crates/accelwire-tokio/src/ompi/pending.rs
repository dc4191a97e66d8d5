//! A request as a future, and a run of receives as a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use accelwire_core::ompi::Pattern;
use accelwire_core::ompi::endpoint::{self, Request, Status};
use futures_core::Stream;

use super::background::{Requests, Topic};
use super::{Done, Endpoint, Error, message};
use crate::background::{Handle, Waiter};

/// A send or a receive that is under way, whether or not you poll it.
///
/// Dropping it lets a send go on, and withdraws a receive; see [`Endpoint`].
#[derive(Debug)]
#[must_use = "dropping it discards a send's result, and withdraws a receive"]
#[doc(alias = "MPI_Request")]
pub struct Pending {
    waiter: Waiter<Requests>,
    request: Request,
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
    pub(super) fn new(handle: &Handle<Requests>, request: Request) -> Self {
        Self { waiter: handle.waiter(Topic::End(request)), request }
    }
}

impl Future for Pending {
    type Output = Result<Done, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (request, mut spins) = (self.request, None);
        let taken = self.waiter.poll(cx, |r| {
            // The second call follows a turn, which has just made progress.
            let is_first_call = spins.is_none();
            let result = r.take(request).or_else(|| is_first_call.then(|| r.work_for(request))?);
            spins = Some(r.spin.is_for(request));
            result
        });
        if taken.is_pending() && spins == Some(true) {
            cx.waker().wake_by_ref();
        }
        taken.map(|taken| taken?)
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
        let start = || rank.start(|rank| rank.start_receive_resized(*pattern, Vec::new()));
        let result = ready!(Pin::new(receive.get_or_insert_with(start)).poll(cx));
        *receive = None;
        match result {
            Ok(_) | Err(Error::Failed { error: endpoint::Error::TooLong { .. }, .. }) => {}
            Err(_) => *endpoint = None,
        }
        Poll::Ready(Some(result.map(message)))
    }
}
