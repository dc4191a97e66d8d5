//! Constructors for testing a handler of events without a socket.

use alloc::string::String;
use alloc::vec::Vec;

use super::{Error, Event, GroupId, Loss, Notification, RequestId};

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

impl Event {
    /// An [`Event::Done`].
    pub fn done(request: RequestId, buf: Vec<u8>, result: Result<(), Error>) -> Self {
        Self::Done { request, buf, result }
    }

    /// An [`Event::Warning`].
    pub fn warning(request: RequestId, text: &str) -> Self {
        Self::Warning { request, text: text.into() }
    }

    /// An [`Event::Notification`].
    pub fn notification(notification: Notification) -> Self {
        Self::Notification { notification }
    }

    /// An [`Event::NotificationsLost`].
    pub fn notifications_lost(cause: Loss) -> Self {
        Self::NotificationsLost { cause }
    }

    /// An [`Event::Unsubscribed`].
    pub fn unsubscribed(group: &str, error: Error) -> Self {
        Self::Unsubscribed { group: group.into(), error }
    }

    /// An [`Event::Join`].
    pub fn join(group: GroupId) -> Self {
        Self::Join { group }
    }

    /// An [`Event::Leave`].
    pub fn leave(group: GroupId) -> Self {
        Self::Leave { group }
    }
}

impl Error {
    /// An [`Error::Refused`] that points at no attribute.
    pub fn refused(errno: i32, text: Option<&str>) -> Self {
        Self::Refused { errno, text: text.map(Into::into), offset: None, missing_attribute: None }
    }

    /// An [`Error::TimedOut`].
    pub fn timed_out(sent: bool) -> Self {
        Self::TimedOut { sent }
    }

    /// An [`Error::NoGroup`].
    pub fn no_group(known: Vec<String>) -> Self {
        Self::NoGroup { known }
    }
}
