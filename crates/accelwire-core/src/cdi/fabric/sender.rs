use alloc::collections::VecDeque;

use super::{Error, Frames};
use crate::cdi::wire::{Frame, Gid};
use crate::support::Outbox;

/// Open messages. At full size that is 37 MB in flight, more than a TCP window holds.
const WINDOW: usize = 4096;

const READ_SIZE: usize = 16 << 10;

/// The end that dials and sends messages.
#[derive(Debug)]
pub struct Sender {
    frames: Frames,
    pub(crate) outbox: Outbox,
    /// How many messages have completed with none before them open.
    completed: u64,
    /// For each message after those, whether it has completed.
    open: VecDeque<bool>,
}

impl Sender {
    /// Starts a connection, with a greeting that gives `gid` as our address.
    pub fn new(gid: Gid) -> Self {
        let mut outbox = Outbox::default();
        Frame::Hello { gid }.encode(outbox.tail());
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
        let index = self.completed + self.open.len() as u64;
        let out = self.outbox.tail();
        Frame::encode_send_header(
            index as u16,
            true,
            parts.iter().map(|part| part.len()).sum(),
            out,
        );
        parts.iter().for_each(|part| out.extend_from_slice(part));
        self.open.push_back(false);
        Ok(index + 1)
    }

    /// Takes in the completions that were read. Those ahead of an error still count.
    pub fn take_completions(&mut self) -> Result<(), Error> {
        while let Some(frame) = self.frames.next()? {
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
    pub fn read_done(&mut self, n: usize) {
        self.frames.read_done(n);
    }

    /// What to write next. It may be empty.
    pub fn write_buf(&self) -> &[u8] {
        self.outbox.data()
    }

    /// `n` bytes were written.
    pub fn write_done(&mut self, n: usize) {
        self.outbox.advance(n);
    }
}
