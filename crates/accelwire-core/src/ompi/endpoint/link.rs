//! The state of one TCP connection.

use alloc::vec::Vec;

use super::Cause;
use crate::Time;
use crate::ompi::Rank;
use crate::ompi::dialect::HELLO_LEN;
use crate::ompi::reassembly::{Connection, Window};
use crate::support::{Inbox, Outbox};

const INBOX_LEN: usize = 64 << 10;

/// Less than this is not worth a read of its own, which could not also take the next header.
const MIN_DIRECT_READ: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// We dialed, and wait for the answer.
    Dialing(Rank),
    /// We accepted, and wait for a hello.
    Accepted,
    /// A higher rank's hello, which we leave unanswered until our own dial to it has ended.
    Deferred(Rank),
    Open(Rank),
    /// Only our goodbye remains to be written.
    Leaving,
    /// Our output is closed, and we wait for the peer to close its own.
    Lingering,
}

pub(super) struct LinkState {
    pub phase: Phase,
    pub inbox: Inbox,
    pub connection: Connection,
    /// The first fragment of a message that has no receive, as far as it has come.
    pub holding: Vec<u8>,
    /// Why no more input will come.
    pub end: Option<Cause>,
    pub outbox: Outbox,
    /// `Step::Write` was given, and no `write_done` has followed.
    pub offered: bool,
    /// Some of the output was offered, so nothing is added until all of it is written.
    pub sealed: bool,
    /// Frames have passed, so its loss may have cost some.
    pub used: bool,
    pub paused: bool,
    /// It is in the queue of links to read.
    pub queued: bool,
    /// For the hello, or for the end of lingering.
    pub deadline: Option<Time>,
}

impl LinkState {
    /// Until the hello has come, a stranger costs no more memory than that.
    pub(super) fn new(phase: Phase) -> Self {
        Self {
            phase,
            inbox: Inbox::new(HELLO_LEN),
            connection: Connection::new(),
            holding: Vec::new(),
            end: None,
            outbox: Outbox::default(),
            offered: false,
            sealed: false,
            used: false,
            paused: false,
            queued: false,
            deadline: None,
        }
    }

    pub(super) fn open(&mut self, peer: Rank) {
        self.phase = Phase::Open(peer);
        self.inbox = Inbox::new(INBOX_LEN);
    }

    /// Where the next read goes, if straight into a posted buffer.
    #[inline]
    pub(super) fn direct_window(&self) -> Option<Window> {
        let window = self.connection.window()?;
        (window.len >= MIN_DIRECT_READ && self.inbox.data().is_empty()).then_some(window)
    }
}
