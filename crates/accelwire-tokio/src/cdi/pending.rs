//! A queued payload as a future, and how it can end.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use accelwire_core::cdi::endpoint::SendId;

use super::Error;
use super::transmitter::Sends;
use crate::background::Waiter;

/// A payload that is on its way, whether or not you poll this.
///
/// If it is dropped, the payload still goes. Its buffer is then freed, and a failure is logged.
#[derive(Debug)]
pub struct Pending {
    pub(super) waiter: Waiter<Sends>,
    pub(super) id: SendId,
}

/// A payload that the receiver has confirmed.
#[non_exhaustive]
pub struct Sent {
    /// Its buffer, or an empty one if that was shared.
    pub buf: Vec<u8>,
    /// How long it took from being queued.
    pub transfer_time: Duration,
    /// Whether that was more than its `max_latency_us`.
    pub late: bool,
}

/// A payload that was refused or was not confirmed.
#[non_exhaustive]
pub struct SendError {
    /// Why.
    pub error: Error,
    /// Its buffer, or an empty one if that was shared.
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

impl fmt::Debug for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sent")
            .field("buf", &format_args!("[{} bytes]", self.buf.len()))
            .field("transfer_time", &self.transfer_time)
            .field("late", &self.late)
            .finish()
    }
}

impl fmt::Debug for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError")
            .field("error", &self.error)
            .field("buf", &format_args!("[{} bytes]", self.buf.len()))
            .finish()
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for SendError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}
