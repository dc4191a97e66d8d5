//! The trait for what carries a connection's messages, and the values that pass through it.

use core::ops::Range;

use super::{Event, SendId};
use crate::Time;
use crate::cdi::payload;
use crate::cdi::probe::{Link, Remote};
use crate::support::Len;

/// Carries reliable messages, in any order, on one endpoint for each [`Link`].
///
/// `E` is [`Outgoing`](super::Outgoing) for a transmitter and [`Incoming`](super::Incoming) for a
/// receiver. A fabric only moves messages. When to open, hold back, linger, drain and close is
/// decided for it.
pub trait Fabric<E> {
    /// What the machine's `poll` gives.
    type Step;

    /// Carries out a step and gives `None`, or gives what the caller of `poll` has to do for it.
    /// `None` for [`Step::Wait`] asks for another round.
    fn serve(&mut self, end: &mut E, step: Step, now: Time) -> Option<Self::Step>;

    /// Moves the messages and completions that can move now. It is called before any timer is
    /// looked at, and may be called many times in one `poll`.
    fn transfer(&mut self, _end: &mut E, _now: Time) {}

    /// What a completion means. The default suits most providers of libfabric.
    fn confirmation(&self) -> Confirmation {
        Confirmation::OnRead
    }

    /// For [`Confirmation::Explicit`]: whether all that the link has confirmed has been written.
    fn is_flushed(&self, _link: Link) -> bool {
        true
    }

    /// For [`Confirmation::Explicit`]: ends the link's output behind its last confirmation, which
    /// tells the transmitter. The link is still read until that hangs up.
    fn close_output(&mut self, _link: Link) {}
}

/// When a fabric tells a transmitter that a message has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Confirmation {
    /// Only if [`receive`](super::Incoming::receive) has accepted it.
    Explicit,
    /// When the receiver's fabric has read it. So a link is drained before it ends.
    OnRead,
    /// When it has been written, which proves nothing. A link is still drained before it ends.
    OnWrite,
}

/// What a connection asks of its fabric, or of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// Send `write_buf` to `write_to` as one datagram.
    Write,
    /// Open a fabric endpoint for this peer, then call `opened` or `failed`.
    Open {
        /// Its name from now on.
        link: Link,
        /// The other end. A transmitter sends to its `gid`.
        remote: Remote,
    },
    /// Close that endpoint. Every link ends with this step.
    Close(Link),
    /// There is nothing to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// What a fabric's provider allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageSize {
    /// The longest message, with its prefix and header.
    pub max_message_bytes: usize,
    /// The room that the provider needs at the start of each message (`FI_MSG_PREFIX`).
    pub prefix_bytes: usize,
}

impl MessageSize {
    /// With each field as given.
    pub const fn new(max_message_bytes: usize, prefix_bytes: usize) -> Self {
        Self { max_message_bytes, prefix_bytes }
    }

    pub(super) fn applied_to(self, config: payload::Config) -> payload::Config {
        let Self { max_message_bytes, prefix_bytes } = self;
        payload::Config { max_message_bytes, prefix_bytes, ..config }
    }
}

/// One fabric message to send: `header` and then `data`.
#[derive(derive_more::Debug)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Names it in [`completed`](super::Outgoing::completed). A link's messages count from 0.
    pub number: u64,
    /// The provider's prefix and CDI's header, or a whole probe message.
    #[debug("{:?}", Len(header))]
    pub header: &'a [u8],
    /// A piece of a payload. It may be empty. It stays where it is until the message has completed
    /// or its link has ended.
    #[debug("{:?}", Len(data))]
    pub data: &'a [u8],
    /// Where `data` lies.
    pub(crate) place: (SendId, Range<usize>),
    /// Whether its payload has further packets.
    pub(crate) has_more: bool,
}
