//! The accepting end of a TCP connection: frames in, completions out.

use super::scatter::Scatter;
use super::{Error, Frames};
use crate::cdi::wire::Frame;
use crate::support::{Outbox, check_offered};

/// Few system calls for a video frame, and still within a core's own cache.
const READ_SIZE: usize = 256 << 10;

/// A sender has 16 bits for naming its open messages, so it cannot be owed more than this.
const MAX_UNREAD: usize = Frame::COMPLETE_LENGTH << 16;

/// The end that accepts and receives messages.
#[derive(Debug)]
pub struct Receiver {
    pub(super) frames: Frames,
    pub(super) scatter: Scatter,
    pub(crate) outbox: Outbox,
}

impl Receiver {
    /// Starts a connection on which a message longer than `max_message_bytes` is an error.
    pub fn new(max_message_bytes: usize) -> Self {
        let frames = Frames::new(READ_SIZE, max_message_bytes);
        Self { frames, scatter: Scatter::default(), outbox: Outbox::default() }
    }

    /// Lends the next whole message that was read, and queues its completion.
    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Error> {
        self.next_message_if(|_| true)
    }

    /// The same, but it queues a completion only if `accept` gives `true`.
    pub(crate) fn next_message_if(
        &mut self,
        accept: impl FnOnce(&[u8]) -> bool,
    ) -> Result<Option<&[u8]>, Error> {
        let Some(frame) = self.frames.next()? else { return Ok(None) };
        let Frame::Send { id, wants_completion, message } = frame else {
            return Err(Error::Unexpected);
        };
        if wants_completion && self.outbox.data().len() >= MAX_UNREAD {
            return Err(Error::Unread);
        }
        if accept(message) && wants_completion {
            Frame::Complete { id }.encode(self.outbox.tail());
        }
        Ok(Some(message))
    }

    /// Room for the next read, or `None` if messages have to be taken first or the stream is over.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.scatter.offered = None;
        self.frames.read_buf().filter(|_| self.scatter.read.is_none())
    }

    /// `n` bytes were read. 0 means that the stream has ended.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.scatter.was_used = self.scatter.offered.is_some();
        match self.scatter.offered.take().filter(|_| n > 0) {
            Some((count, offered)) => {
                check_offered("read_done", n, offered);
                self.scatter.read = Some((count, n));
            }
            None => self.frames.read_done(n),
        }
    }

    pub(super) fn may_read(&self) -> bool {
        !self.frames.ended && self.scatter.read.is_none() && self.outbox.data().len() < MAX_UNREAD
    }

    /// The completions to write next. There may be none.
    pub fn write_buf(&self) -> &[u8] {
        self.outbox.data()
    }

    /// `n` bytes were written.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.write_buf().len());
        self.outbox.advance(n);
    }
}
