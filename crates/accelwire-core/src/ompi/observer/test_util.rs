//! Constructors for the events, so that users can test their handlers.

use super::{Event, Flow, Message, MessageId, Stage};
use crate::Time;
use crate::ompi::{Context, Name, Tag};

impl Message {
    /// A complete eager message in `MPI_COMM_WORLD`, at time 0. Set its fields to make another.
    pub fn new(source: Name, destination: Name, tag: Tag, length: u64) -> Self {
        Self {
            id: MessageId(0),
            source,
            destination: Some(destination),
            context: Some(Context::WORLD),
            extended_id: None,
            communicator_rank: source.rank,
            tag,
            sequence: 1,
            length,
            transferred: length,
            flow: Flow::Eager,
            stage: Stage::Complete,
            started: Time(0),
            matched: None,
            ended: Time(0),
        }
    }
}

impl<'a> Event<'a> {
    /// An [`Event::Payload`].
    pub fn payload(message: &'a Message, offset: u64, bytes: &'a [u8]) -> Self {
        Self::Payload { message, offset, bytes }
    }

    /// An [`Event::Message`].
    pub fn message(message: &'a Message) -> Self {
        Self::Message { message }
    }

    /// An [`Event::Stalled`].
    pub fn stalled(message: &'a Message) -> Self {
        Self::Stalled { message }
    }

    /// An [`Event::Incomplete`].
    pub fn incomplete(message: &'a Message) -> Self {
        Self::Incomplete { message }
    }
}
