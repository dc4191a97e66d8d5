//! A queued payload as a future, and how it can end.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use accelwire_core::cdi::endpoint::SendId;

use super::Error;
use super::transmitter::Sends;
use crate::background::Waiter;

/// A payload that is on its way, whether or not you poll this.
///
/// # Cancel safety
///
/// Awaiting `&mut pending` is cancel safe. If it is dropped, the payload still goes. Its buffer is
/// then freed, and a failure is logged and makes `close` fail.
#[derive(Debug)]
pub struct Pending {
    pub(super) waiter: Waiter<Sends>,
    pub(super) id: SendId,
}

/// A payload that the receiver has confirmed.
#[derive(derive_more::Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Its buffer, or an empty one if that was shared.
    #[debug("[{} bytes]", buf.len())]
    pub buf: Vec<u8>,
    /// How long it took from being queued.
    pub transfer_time: Duration,
    /// Whether that was more than its `max_latency_us`.
    pub late: bool,
}

/// A payload that was refused or was not confirmed.
#[derive(derive_more::Debug)]
#[non_exhaustive]
pub struct SendError {
    /// Why.
    pub error: Error,
    /// Its buffer, or an empty one if that was shared.
    #[debug("[{} bytes]", buf.len())]
    pub buf: Vec<u8>,
}

impl Future for Pending {
    type Output = Result<Sent, SendError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let id = self.id;
        let taken = self.waiter.poll(cx, |sends| sends.take_outcome(id));
        taken.map(|taken| taken.map_err(Error::from).map_err(SendError::from)?)
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self { error, buf: Vec::new() }
    }
}

impl From<SendError> for Error {
    fn from(failed: SendError) -> Self {
        failed.error
    }
}

impl std::fmt::Display for SendError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for SendError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}
