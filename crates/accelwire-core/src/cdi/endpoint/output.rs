//! A transmitter's TCP link: frames the connection's messages, and reads their completions.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::{fmt, mem};

use super::SendId;
use crate::Time;
use crate::cdi::fabric::{self, Sender};
use crate::cdi::probe::Link;
use crate::cdi::transport::{Message, Outgoing};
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

pub(super) struct Output {
    pub(super) link: Link,
    pub(super) framing: Sender,
    /// No frame is begun with this much open. See [`fabric`] for libfabric's hang.
    window_bytes: usize,
    /// Headers, and the data that is not lent.
    copied: Vec<u8>,
    /// Takes turns with `copied`, when a batch is joined into one piece.
    joined: Vec<u8>,
    pieces: VecDeque<Piece>,
    unwritten_bytes: usize,
    announced: bool,
    /// The length of each open frame, and their sum.
    open_lengths: VecDeque<usize>,
    open_bytes: usize,
}

impl Output {
    pub(super) fn new(link: Link, receiver: Gid, max_message_bytes: usize) -> Self {
        let longest_frame = max_message_bytes.saturating_add(Frame::HEADER_LENGTH);
        let for_libfabric = LIBFABRIC_WINDOW_BYTES.saturating_sub(longest_frame).max(1);
        Self {
            link,
            framing: Sender::new(),
            window_bytes: if receiver.is_built_in() { usize::MAX } else { for_libfabric },
            copied: Vec::new(),
            joined: Vec::new(),
            pieces: VecDeque::new(),
            unwritten_bytes: 0,
            announced: false,
            open_lengths: VecDeque::new(),
            open_bytes: 0,
        }
    }

    /// Takes the next batch of messages, once the last has all been written.
    pub(super) fn refill(&mut self, end: &mut Outgoing, now: Time) {
        if !self.pieces.is_empty() {
            return;
        }
        self.copied.clear();
        while self.has_room()
            && let Some(message) = end.next_message(self.link, now)
        {
            self.frame(message);
        }
    }

    /// Whether `poll` owes a `Write`: once for waiting output, and again after each write.
    pub(super) fn announce(&mut self) -> Option<Link> {
        (!self.pieces.is_empty() && !mem::replace(&mut self.announced, true)).then_some(self.link)
    }

    pub(super) fn pieces<'a>(&'a self, end: &'a Outgoing) -> impl Iterator<Item = &'a [u8]> {
        self.pieces.iter().map_while(|piece| match piece {
            Piece::Copied(range) => Some(&self.copied[range.clone()]),
            Piece::Lent { id, range, .. } => Some(&end.queue()?.get(*id)?.buf[range.clone()]),
        })
    }

    #[track_caller]
    pub(super) fn write_done(&mut self, end: &Outgoing, mut n: usize) {
        check_offered("write_done", n, self.unwritten_bytes);
        self.unwritten_bytes -= n;
        self.announced = false;
        // A caller who writes one piece at a time would make two system calls for each packet.
        if self.pieces.len() > 2 && self.pieces(end).next().is_some_and(|first| first.len() == n) {
            let mut rest = mem::take(&mut self.joined);
            rest.clear();
            self.pieces(end).skip(1).for_each(|piece| rest.extend_from_slice(piece));
            self.joined = mem::replace(&mut self.copied, rest);
            self.pieces.clear();
            return self.pieces.push_back(Piece::Copied(0..self.copied.len()));
        }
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
    pub(super) fn take_completions(&mut self, end: &mut Outgoing) -> Result<(), fabric::Error> {
        let before = self.framing.completed();
        let result = self.framing.take_completions();
        let completed = self.framing.completed();
        // Believing this would give a buffer back while it is still offered for writing.
        if self.first_unwritten_lent().is_some_and(|number| number < completed) {
            return Err(fabric::Error::Unexpected);
        }
        if completed > before {
            let count = (completed - before) as usize;
            self.open_bytes -= self.open_lengths.drain(..count).sum::<usize>();
            end.completed_all(self.link, before..completed);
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
        let fits_write = self.copied.len() < MAX_COPIED && self.pieces.len() + 2 <= MAX_PIECES;
        self.open_bytes < self.window_bytes && fits_write && self.framing.has_room()
    }

    fn frame(&mut self, message: Message<'_>) {
        let Message { number, header, data, place: (id, range), has_more } = message;
        let (start, size) = (self.copied.len(), header.len() + data.len());
        let more_follows = has_more && self.window_bytes == usize::MAX;
        Frame::encode_send_header(
            self.framing.open_message(),
            more_follows,
            size,
            &mut self.copied,
        );
        self.copied.extend_from_slice(header);
        let is_lent = data.len() >= SHORTEST_LENT;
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

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { link, unwritten_bytes, open_bytes, .. } = self;
        write!(f, "Output({link:?}, {unwritten_bytes} of {open_bytes} unwritten)")
    }
}
