//! The dialling end of a TCP connection: frames out, completions in.

use alloc::collections::VecDeque;

use super::{Error, Frames, WINDOW};
use crate::cdi::wire::Frame;
use crate::support::{Outbox, check_offered};

/// The completions of a whole window.
const READ_SIZE: usize = WINDOW * Frame::COMPLETE_LENGTH;

/// The end that dials and sends messages.
#[derive(Debug)]
pub struct Sender {
    frames: Frames,
    outbox: Outbox,
    /// How many messages have completed with none before them open.
    completed: u64,
    /// For each message after those, whether it has completed.
    open: VecDeque<bool>,
}

impl Default for Sender {
    fn default() -> Self {
        Self::new()
    }
}

impl Sender {
    /// Starts a connection. It sends no greeting: none suits every release of libfabric, and each
    /// works without one.
    pub fn new() -> Self {
        let outbox = Outbox::default();
        Self { frames: Frames::new(READ_SIZE, 0), outbox, completed: 0, open: VecDeque::new() }
    }

    /// Whether [`send`](Self::send) would take a message now.
    pub fn has_room(&self) -> bool {
        self.open.len() < WINDOW
    }

    /// Queues one message, made of `parts`. Gives how many have been sent, this one included.
    pub fn send(&mut self, parts: &[&[u8]]) -> Result<u64, Error> {
        if !self.has_room() {
            return Err(Error::Busy);
        }
        let id = self.open_message();
        let out = self.outbox.tail();
        Frame::encode_send_header(id, false, parts.iter().map(|part| part.len()).sum(), out);
        parts.iter().for_each(|part| out.extend_from_slice(part));
        Ok(self.completed + self.open.len() as u64)
    }

    /// Awaits one more completion, and gives the id for the frame that the caller writes.
    pub(crate) fn open_message(&mut self) -> u16 {
        let index = self.completed + self.open.len() as u64;
        self.open.push_back(false);
        index as u16
    }

    /// Takes in the completions that were read. Those ahead of an error still count.
    pub fn take_completions(&mut self) -> Result<(), Error> {
        while let Some((frame, _)) = self.frames.next()? {
            let Frame::Complete { id } = frame else { return Err(Error::Unexpected) };
            match self.open.get_mut(usize::from(id.wrapping_sub(self.completed as u16))) {
                Some(done @ false) => *done = true,
                _ => return Err(Error::Unexpected),
            }
            while self.open.pop_front_if(|done| *done).is_some() {
                self.completed += 1;
            }
        }
        Ok(())
    }

    /// How many messages, from the first on, have reached the peer.
    pub fn completed(&self) -> u64 {
        self.completed
    }

    /// Room for the next read, or `None` if nothing may be read now.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.frames.read_buf()
    }

    /// `n` bytes were read. 0 means that the stream has ended.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.frames.read_done(n);
    }

    /// What to write next. It may be empty.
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
