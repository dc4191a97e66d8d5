//! A transmitter's TCP link: frames the connection's messages, and reads their completions.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::{fmt, mem};

use super::SendId;
use crate::Time;
use crate::cdi::connection::{self, Message};
use crate::cdi::fabric::{self, Sender};
use crate::cdi::probe::Link;
use crate::cdi::wire::{Frame, Gid};
use crate::support::check_offered;

/// How much is copied out for one write: few system calls, and still within a core's own cache.
const MAX_COPIED: usize = 256 << 10;

/// How many pieces make one vectored write.
const MAX_PIECES: usize = 128;

/// Less than this is cheaper to copy than to lend as a piece of its own.
const SHORTEST_LENT: usize = 1024;

/// With less than this open, the kernel never builds a segment large enough to hang libfabric.
const LIBFABRIC_WINDOW_BYTES: usize = 64 << 10;

/// How frames are grouped into writes. See [`fabric`] for libfabric's hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Batching {
    /// The receiver is not libfabric, so a write takes all that there is.
    Free,
    /// One frame for each write, which the caller ends with `MSG_EOR`.
    OneFrame,
    /// The caller's writes may be merged, so little may be open.
    SmallWindow,
}

/// A run of output.
enum Piece {
    Copied(Range<usize>),
    /// The data of the message with this number, which stays in the user's buffer.
    Lent {
        number: u64,
        id: SendId,
        range: Range<usize>,
    },
}

pub(super) struct Outgoing {
    pub(super) link: Link,
    pub(super) fabric: Sender,
    vectored: bool,
    batching: Batching,
    longest_frame: usize,
    /// Headers, and the data that is not lent.
    copied: Vec<u8>,
    pieces: VecDeque<Piece>,
    unwritten_bytes: usize,
    announced: bool,
    /// The length of each open frame, and their sum.
    open_lengths: VecDeque<usize>,
    open_bytes: usize,
}

impl Outgoing {
    pub(super) fn new(link: Link, receiver: Gid, vectored: bool, max_message_bytes: usize) -> Self {
        let batching = match (receiver.is_built_in(), vectored) {
            (true, _) => Batching::Free,
            (false, true) => Batching::OneFrame,
            (false, false) => Batching::SmallWindow,
        };
        Self {
            link,
            fabric: Sender::new(Gid::default()),
            vectored,
            batching,
            longest_frame: max_message_bytes.saturating_add(Frame::HEADER_LENGTH),
            copied: Vec::new(),
            pieces: VecDeque::new(),
            unwritten_bytes: 0,
            announced: false,
            open_lengths: VecDeque::new(),
            open_bytes: 0,
        }
    }

    /// Changes the caller's way of writing, from the next batch on.
    pub(super) fn set_vectored(&mut self, vectored: bool) {
        self.vectored = vectored;
        if self.batching != Batching::Free {
            self.batching = if vectored { Batching::OneFrame } else { Batching::SmallWindow };
        }
    }

    pub(super) fn needs_separate_writes(&self) -> bool {
        self.batching == Batching::OneFrame
    }

    /// Takes the next batch of messages, once the last has all been written.
    pub(super) fn refill(&mut self, connection: &mut connection::Transmitter, now: Time) {
        if !self.pieces.is_empty() {
            return;
        }
        self.copied.clear();
        while self.has_room()
            && let Some(message) = connection.next_message(self.link, now)
        {
            self.frame(message);
        }
    }

    /// Whether `poll` owes a `Write`: once for waiting output, and again after each write.
    pub(super) fn announce(&mut self) -> bool {
        !self.pieces.is_empty() && !mem::replace(&mut self.announced, true)
    }

    pub(super) fn output<'a>(
        &'a self,
        connection: &'a connection::Transmitter,
    ) -> impl Iterator<Item = &'a [u8]> {
        self.pieces.iter().map_while(|piece| match piece {
            Piece::Copied(range) => Some(&self.copied[range.clone()]),
            Piece::Lent { id, range, .. } => Some(&connection.payload(*id)?[range.clone()]),
        })
    }

    #[track_caller]
    pub(super) fn write_done(&mut self, mut n: usize) {
        check_offered("write_done", n, self.unwritten_bytes);
        self.unwritten_bytes -= n;
        self.announced = false;
        while let Some(Piece::Copied(range) | Piece::Lent { range, .. }) = self.pieces.front_mut() {
            if n < range.len() {
                range.start += n;
                return;
            }
            n -= range.len();
            self.pieces.pop_front();
        }
    }

    /// Passes on the completions that were read. Those ahead of an error still count.
    pub(super) fn take_completions(
        &mut self,
        connection: &mut connection::Transmitter,
    ) -> Result<(), fabric::Error> {
        let before = self.fabric.completed();
        let result = self.fabric.take_completions();
        let completed = self.fabric.completed();
        // Believing this would give a buffer back while it is still offered for writing.
        if self.first_unwritten_lent().is_some_and(|number| number < completed) {
            return Err(fabric::Error::Unexpected);
        }
        if completed > before {
            let count = (completed - before) as usize;
            self.open_bytes -= self.open_lengths.drain(..count).sum::<usize>();
            connection.completed_all(self.link, before..completed);
        }
        result
    }

    fn first_unwritten_lent(&self) -> Option<u64> {
        self.pieces.iter().find_map(|piece| match piece {
            Piece::Lent { number, .. } => Some(*number),
            Piece::Copied(_) => None,
        })
    }

    fn has_room(&self) -> bool {
        let suits_receiver = match self.batching {
            Batching::Free => true,
            Batching::OneFrame => self.pieces.is_empty(),
            Batching::SmallWindow => {
                let most_open = self.open_bytes.saturating_add(self.longest_frame);
                self.open_bytes == 0 || most_open < LIBFABRIC_WINDOW_BYTES
            }
        };
        let fits_write = self.copied.len() < MAX_COPIED && self.pieces.len() + 2 <= MAX_PIECES;
        suits_receiver && fits_write && self.fabric.has_room()
    }

    fn frame(&mut self, message: Message<'_>) {
        let Message { number, header, data, place: (id, range) } = message;
        let (start, size) = (self.copied.len(), header.len() + data.len());
        Frame::encode_send_header(self.fabric.open_message(), true, size, &mut self.copied);
        self.copied.extend_from_slice(header);
        let is_lent = self.vectored && data.len() >= SHORTEST_LENT;
        if !is_lent {
            self.copied.extend_from_slice(data);
        }
        match self.pieces.back_mut() {
            Some(Piece::Copied(last)) => last.end = self.copied.len(),
            _ => self.pieces.push_back(Piece::Copied(start..self.copied.len())),
        }
        if is_lent {
            self.pieces.push_back(Piece::Lent { number, id, range });
        }
        let length = Frame::HEADER_LENGTH + size;
        self.open_lengths.push_back(length);
        self.open_bytes += length;
        self.unwritten_bytes += length;
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { link, batching, unwritten_bytes, open_bytes, .. } = self;
        write!(f, "Outgoing({link:?}, {batching:?}, {unwritten_bytes} of {open_bytes} unwritten)")
    }
}
