//! The accepting end of a TCP connection: frames in, completions out.

use core::mem;
use core::time::Duration;

use super::scatter::Scatter;
use super::{Error, Frames, WINDOW};
use crate::Time;
use crate::cdi::wire::Frame;
use crate::support::{Outbox, check_offered};

/// Few system calls for a video frame, and still within a core's own cache.
const READ_SIZE: usize = 256 << 10;

/// A sender has 16 bits for naming its open messages, so it cannot be owed more than this.
const MAX_UNREAD: usize = Frame::COMPLETE_LENGTH << 16;

/// Completions that their sender does not wait for share one write, up to these limits. The first
/// keeps its window open. The second shows it that a slow link still moves.
const MAX_HELD_BYTES: usize = Frame::COMPLETE_LENGTH * WINDOW / 4;
const OUTPUT_INTERVAL: Duration = Duration::from_millis(10);

/// The end that accepts and receives messages.
#[derive(Debug)]
pub struct Receiver {
    pub(super) frames: Frames,
    pub(super) scatter: Scatter,
    pub(crate) outbox: Outbox,
    /// Whether the sender may be waiting for a completion that has not been due yet.
    pub(super) is_awaited: bool,
    next_output: Time,
}

impl Receiver {
    /// Starts a connection on which a message longer than `max_message_bytes` is an error.
    pub fn new(max_message_bytes: usize) -> Self {
        let frames = Frames::new(READ_SIZE, max_message_bytes);
        let (scatter, outbox, is_awaited, next_output) = Default::default();
        Self { frames, scatter, outbox, is_awaited, next_output }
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
        let Some((frame, bytes)) = self.frames.next()? else { return Ok(None) };
        let Frame::Send { id, wants_completion, message } = frame else {
            return Err(Error::Unexpected);
        };
        if wants_completion && self.outbox.data().len() >= MAX_UNREAD {
            return Err(Error::Unread);
        }
        if accept(message) && wants_completion {
            Frame::Complete { id }.encode(self.outbox.tail());
            self.is_awaited |= !Frame::more_follows(bytes);
        }
        Ok(Some(message))
    }

    /// Whether to write the completions now. If not, more input is on its way, so no timer is needed.
    pub(crate) fn take_output_turn(&mut self, now: Time) -> bool {
        let is_due = mem::take(&mut self.is_awaited)
            || self.outbox.data().len() >= MAX_HELD_BYTES
            || self.next_output <= now;
        if is_due {
            self.next_output = now + OUTPUT_INTERVAL;
        }
        is_due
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
