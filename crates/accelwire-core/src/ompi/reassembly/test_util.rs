//! Constructors for testing a handler of events without a stream.

use super::{Ack, Answer, Arrival, Event, Flow, Token};
use crate::ompi::Envelope;
use crate::ompi::wire::Handle;

impl Arrival {
    /// An eager message: all `len` bytes follow its header.
    pub fn new(envelope: Envelope, sequence: u16, len: u64) -> Self {
        Self {
            envelope,
            sequence,
            len,
            first_len: len,
            send: Handle(0),
            flow: Flow::Eager,
            offer: super::frame::NO_OFFER,
        }
    }
}

impl<'a> Event<'a> {
    /// An [`Event::Arrived`].
    pub fn arrived(arrival: Arrival) -> Self {
        Self::Arrived { arrival }
    }

    /// An [`Event::Data`].
    pub fn data(token: Token, offset: u64, bytes: &'a [u8]) -> Self {
        Self::Data { token, offset, bytes }
    }

    /// An [`Event::Discarded`].
    pub fn discarded(token: Token, len: u64) -> Self {
        Self::Discarded { token, len }
    }

    /// An [`Event::AckDue`] that asks for the rest of `arrival`, in the default dialect.
    pub fn ack_due(token: Token, arrival: Arrival) -> Self {
        let ack = Ack::accepting(Default::default(), arrival, Flow::Fragments, Handle(1));
        Self::AckDue { token, ack }
    }

    /// An [`Event::Complete`].
    pub fn complete(token: Token, len: u64) -> Self {
        Self::Complete { token, len }
    }

    /// An [`Event::HeldData`].
    pub fn held_data(bytes: &'a [u8]) -> Self {
        Self::HeldData { bytes }
    }

    /// An [`Event::Held`].
    pub fn held(arrival: Arrival) -> Self {
        Self::Held { arrival }
    }

    /// An [`Event::Answered`].
    pub fn answered(send: Handle, answer: Answer) -> Self {
        Self::Answered { send, answer }
    }

    /// An [`Event::Skipped`].
    pub fn skipped(len: u64) -> Self {
        Self::Skipped { len }
    }
}
