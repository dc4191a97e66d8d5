//! Constructors for testing a handler of events without a socket.

use alloc::string::String;
use alloc::vec::Vec;

use super::{Error, Event, Loss, Notification, RequestId};
use crate::support::constructors;

impl RequestId {
    /// The id that a client gives to its `n`th request, counting from 1.
    pub fn new(n: u64) -> Self {
        Self(n)
    }
}

impl Notification {
    /// A notification of version 1.
    pub fn new(group: &str, command: u8, body: Vec<u8>) -> Self {
        Self { group: group.into(), command, version: 1, header: Vec::new(), body }
    }
}

constructors! { Event:
    done => Done { request: RequestId, buf: Vec<u8>, result: Result<(), Error> }
    notification => Notification { notification: Notification }
    notifications_lost => NotificationsLost { cause: Loss }
}

impl Event {
    /// An [`Event::Warning`].
    pub fn warning(request: RequestId, text: &str) -> Self {
        Self::Warning { request, text: text.into() }
    }

    /// An [`Event::Unsubscribed`].
    pub fn unsubscribed(group: &str, error: Error) -> Self {
        Self::Unsubscribed { group: group.into(), error }
    }
}

constructors! { Error:
    timed_out => TimedOut { sent: bool }
    no_group => NoGroup { known: Vec<String> }
}

impl Error {
    /// An [`Error::Refused`] that points at no attribute.
    pub fn refused(errno: i32, text: Option<&str>) -> Self {
        Self::Refused { errno, text: text.map(Into::into), offset: None, missing_attribute: None }
    }
}
