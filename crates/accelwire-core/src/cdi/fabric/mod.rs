//! Reliable messages on one TCP connection, framed as libfabric's `sockets` provider frames them.
//!
//! This reaches an SDK peer that uses the `SOCKET_LIBFABRIC` adapter, with no C library. It does not
//! reach one on EFA. The [`Sender`] dials, and the [`Receiver`] answers each message with a
//! completion. After an error, close the connection.
//!
//! libfabric's receiver can hang for good if a TCP segment ends inside a frame's header. When you
//! send to it, keep less than 64 KiB open, as [`endpoint`](super::endpoint) does.
//!
//! ```
//! use accelwire_core::cdi::fabric::{Receiver, Sender};
//!
//! let (mut sender, mut receiver) = (Sender::new(), Receiver::new(8961));
//! sender.send(&[b"header and ", b"data"])?;
//!
//! let n = sender.write_buf().len();
//! receiver.read_buf().unwrap()[..n].copy_from_slice(sender.write_buf());
//! receiver.read_done(n);
//! sender.write_done(n);
//! assert_eq!(receiver.next_message()?, Some(&b"header and data"[..]));
//!
//! let n = receiver.write_buf().len();
//! sender.read_buf().unwrap()[..n].copy_from_slice(receiver.write_buf());
//! sender.read_done(n);
//! receiver.write_done(n);
//! sender.take_completions()?;
//! assert_eq!(sender.completed(), 1);
//! # Ok::<(), accelwire_core::cdi::fabric::Error>(())
//! ```

mod receiver;
mod scatter;
mod sender;

pub use receiver::Receiver;
pub use sender::Sender;

use super::wire::{self, Frame};
use crate::support::{Inbox, check_offered};

/// How many messages may be open: sent, and not yet completed. At full size that is 37 MB in
/// flight, more than a TCP window holds.
pub(super) const WINDOW: usize = 4096;

/// A connection's read buffer starts at this size, and grows when a read fills it.
const FIRST_READ_SIZE: usize = 16 << 10;

/// Why the connection cannot go on, or a message cannot be sent yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The stream has ended.
    #[error("the peer closed the fabric connection")]
    Ended,
    /// A frame is not valid, or is longer than the limit.
    #[error(transparent)]
    #[non_exhaustive]
    Malformed {
        /// The cause.
        #[from]
        source: wire::Error,
    },
    /// The peer sent a frame that belongs to our role, or completed a message that is not open.
    #[error("the peer sent a fabric frame out of turn")]
    Unexpected,
    /// The peer has sent more messages than it has ids for, without reading their completions.
    #[error("the peer does not read its completions")]
    Unread,
    /// Too many of our messages are open. This one was not sent; try again after a completion.
    #[error("too many messages await their completion")]
    Busy,
}

/// The incoming half of a connection.
#[derive(Debug)]
struct Frames {
    inbox: Inbox,
    /// The size to grow to, until the buffer has grown.
    full_read_size: Option<usize>,
    /// The room that the last `read_buf` gave.
    offered: usize,
    max_message_bytes: usize,
    ended: bool,
}

impl Frames {
    fn new(read_size: usize, max_message_bytes: usize) -> Self {
        let (inbox, full_read_size) = (Inbox::new(FIRST_READ_SIZE), Some(read_size));
        Self { inbox, full_read_size, offered: 0, max_message_bytes, ended: false }
    }

    fn read_buf(&mut self) -> Option<&mut [u8]> {
        let length = Frame::length(self.inbox.data(), self.max_message_bytes).ok()?;
        let room = self.inbox.space(length.unwrap_or(0)).filter(|_| !self.ended)?;
        self.offered = room.len();
        Some(room)
    }

    #[track_caller]
    fn read_done(&mut self, n: usize) {
        let offered = core::mem::take(&mut self.offered);
        check_offered("read_done", n, offered);
        self.ended |= n == 0;
        self.inbox.fill(n);
        if let Some(size) = self.full_read_size.take_if(|_| n > 0 && n == offered) {
            self.inbox.grow(size);
        }
    }

    /// The next whole frame, other than a greeting, and its bytes.
    fn next(&mut self) -> Result<Option<(Frame<'_>, &[u8])>, Error> {
        loop {
            let held = self.inbox.data();
            let length = Frame::length(held, self.max_message_bytes)?;
            let Some(bytes) = length.and_then(|length| held.get(..length)) else {
                return if self.ended { Err(Error::Ended) } else { Ok(None) };
            };
            let length = bytes.len();
            if !matches!(Frame::decode(bytes)?, Frame::Hello { .. }) {
                let bytes = self.inbox.take(length);
                return Ok(Some((Frame::decode(bytes)?, bytes)));
            }
            self.inbox.take(length);
        }
    }
}
