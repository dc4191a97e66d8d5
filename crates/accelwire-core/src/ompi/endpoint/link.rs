//! The buffers and the phase of one link: a TCP connection, or a neighbour in shared memory.

use super::Cause;
use super::unexpected::HeldBytes;
use crate::ompi::Rank;
use crate::ompi::dialect::HELLO_LEN;
use crate::ompi::reassembly::{Connection, Window};
use crate::support::{Inbox, Outbox};
use crate::{Failure, FailureKind, Operation};

/// Most links of a large job carry little, so the input buffer starts small.
const FIRST_INBOX_LEN: usize = 4 << 10;
const FULL_INBOX_LEN: usize = 64 << 10;

/// Less than this is not worth a read of its own, which could not also take the next header.
const MIN_DIRECT_READ: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// We dialed, and wait for the answering hello.
    Dialing(Rank),
    /// We accepted, and wait for a hello.
    Accepted,
    /// A higher rank's hello, which we leave unanswered until our own dial to it has ended.
    Deferred(Rank),
    Open(Rank),
    /// Only our goodbye remains to be written.
    Leaving(Rank),
    /// Our output is closed, and we wait for the peer to close its own.
    Lingering(Rank),
}

/// Why no more input will come.
#[derive(Clone, Copy)]
pub(super) enum End {
    Closed,
    Failed(Failure),
    Died,
}

pub(super) struct LinkState {
    pub phase: Phase,
    /// In shared memory, its peer's local index.
    pub local: Option<u32>,
    /// Its dialer is one of ours, and wants it only if there is no other link between us.
    pub is_spare: bool,
    pub inbox: Inbox,
    pub connection: Connection,
    /// The first fragment of a message that has no receive, as far as it has come.
    pub holding: HeldBytes,
    pub end: Option<End>,
    pub outbox: Outbox,
    /// Nothing more can be written. Input may still come.
    pub write_failed: bool,
    /// `Step::Write` was given, and no `write_done` has followed.
    pub offered: bool,
    /// Some of the output was offered, so nothing is added until all of it is written.
    pub batch_closed: bool,
    /// The latest batch ended with part of a sender's own buffer.
    pub may_have_body: bool,
    /// Frames have passed, so its loss may have cost some.
    pub used: bool,
    /// How much has been written since the end of the last send that succeeded, if any has.
    pub written_since_send: Option<u64>,
    /// We have stopped reading it, because its next message fits no receive and no budget.
    pub paused: bool,
    /// It is in the queue of links to read.
    pub queued: bool,
    inbox_size: InboxSize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum InboxSize {
    Small,
    /// A read has filled it, so it is to be replaced once it is empty.
    TooSmall,
    Full,
}

impl End {
    /// The other end took the connection, and then closed or reset it.
    pub(super) fn is_peers_doing(self) -> bool {
        let reset = Failure::new(Operation::Read, FailureKind::Reset);
        matches!(self, Self::Closed) || matches!(self, Self::Failed(f) if f == reset)
    }

    pub(super) fn cause(self) -> Cause {
        match self {
            Self::Closed => Cause::Closed,
            Self::Failed(_) => Cause::Lost,
            Self::Died => Cause::Died,
        }
    }
}

impl LinkState {
    /// Until the hello has come, a stranger costs no more memory than that.
    pub(super) fn new(phase: Phase) -> Self {
        Self {
            phase,
            local: None,
            is_spare: false,
            inbox: Inbox::new(HELLO_LEN),
            connection: Connection::new(),
            holding: HeldBytes::new(),
            end: None,
            outbox: Outbox::default(),
            write_failed: false,
            offered: false,
            batch_closed: false,
            may_have_body: false,
            used: false,
            written_since_send: None,
            paused: false,
            queued: false,
            inbox_size: InboxSize::Small,
        }
    }

    pub(super) fn open(&mut self, peer: Rank) {
        self.phase = Phase::Open(peer);
        self.inbox = Inbox::new(FIRST_INBOX_LEN);
    }

    /// Removes `n` bytes of input. A link that has filled its small buffer gets the large one.
    #[inline]
    pub(super) fn consume(&mut self, n: usize) {
        self.used |= n > 0;
        if self.inbox_size == InboxSize::Small && self.inbox.data().len() == FIRST_INBOX_LEN {
            self.inbox_size = InboxSize::TooSmall;
        }
        self.inbox.take(n);
        if self.inbox_size == InboxSize::TooSmall && self.inbox.data().is_empty() {
            (self.inbox, self.inbox_size) = (Inbox::new(FULL_INBOX_LEN), InboxSize::Full);
        }
    }

    /// Where the next read goes, if straight into a posted buffer.
    #[inline]
    pub(super) fn direct_window(&self) -> Option<Window> {
        let window = self.connection.window()?;
        (window.len >= MIN_DIRECT_READ && self.inbox.data().is_empty()).then_some(window)
    }
}
