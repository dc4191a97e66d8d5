//! The result of a request, as the blocking and the `async` calls give it.

use std::any::Any;
use std::mem;

use accelwire_core::ompi::Communicator;
use accelwire_core::ompi::collective::Values;
use accelwire_core::ompi::endpoint::{Event, Request, Status};

use super::Error;

/// A request that has succeeded.
#[derive(Clone, derive_more::Debug, PartialEq)]
#[non_exhaustive]
pub struct Done {
    /// Which one.
    pub request: Request,
    /// Its buffer, if that was a `Vec<u8>`.
    #[debug("[{} bytes]", buf.len())]
    pub buf: Vec<u8>,
    /// For a receive, the message that is at the front of its buffer. For a send, `None`.
    pub status: Option<Status>,
    /// Its buffer, if that was a `Vec` of another type. For a collective, its result.
    pub values: Values,
    /// For a `dup` or a `split`, the new communicator, if we are in it.
    pub communicator: Option<Communicator>,
}

impl Done {
    /// The request's `Vec`, from [`buf`](Self::buf) or [`values`](Self::values).
    ///
    /// # Panics
    /// If it had values of another type than `T`.
    #[inline]
    #[track_caller]
    pub fn into_vec<T: 'static>(mut self) -> Vec<T> {
        match (&mut self.buf as &mut dyn Any).downcast_mut::<Vec<T>>() {
            Some(bytes) if self.values.is_empty() => mem::take(bytes),
            _ => self
                .values
                .into_vec()
                .filter(|_| self.buf.is_empty())
                .expect("the request's values are of this type"),
        }
    }

    /// As [`into_vec`](Self::into_vec), with the status.
    ///
    /// # Panics
    /// Also if it was no receive.
    #[inline]
    #[track_caller]
    pub fn into_message<T: 'static>(self) -> (Vec<T>, Status) {
        let status = self.status.expect("the request is a receive");
        (self.into_vec(), status)
    }

    /// The end of a send or, with a `status`, of a receive, for testing a handler without a peer.
    #[cfg(feature = "test-util")]
    pub fn new(request: Request, buf: Vec<u8>, status: Option<Status>) -> Self {
        Self { request, buf, status, values: Values::default(), communicator: None }
    }
}

#[inline(always)]
pub(super) fn outcome(event: Event) -> Result<Done, Error> {
    let (request, buf, values, result) = match event {
        Event::Sent { request, buf, values, result, .. } => {
            (request, buf, values, result.map(|()| None))
        }
        Event::Received { request, buf, values, result, .. } => {
            (request, buf, values, result.map(Some))
        }
        Event::Collective { request, kind, values, result, .. } => {
            return match result {
                Ok(communicator) => {
                    Ok(Done { request, buf: Vec::new(), status: None, values, communicator })
                }
                Err(error) => Err(Error::Collective { kind, error, request, values }),
            };
        }
        _ => unreachable!("only those end a request"),
    };
    match result {
        Ok(status) => Ok(Done { request, buf, status, values, communicator: None }),
        Err(error) => Err(Error::Failed { error, request, buf, values }),
    }
}
