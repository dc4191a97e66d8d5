//! The receive path: from the bytes of one sender's connections to whole messages.
//!
//! It owns no payload and does no matching. It asks where each message goes, then says which bytes
//! belong at which offset, so it works with your own transport, memory and matcher. Input may stop
//! at any byte. Keep one [`Reassembler`] for each sender and one [`Connection`] for each of its
//! connections, and feed them what follows the hello.
//!
//! ```
//! use accelwire_core::ompi::reassembly::{Config, Connection, Event, Reassembler, Token};
//! use accelwire_core::ompi::{Dialect, wire::ob1::Layout};
//!
//! let mut input = &b"\x41\x01\0\0\x13\0\0\0\x41\0\0\0\0\0\0\0\x07\0\0\0\x01\0hello"[..];
//! let mut reassembler = Reassembler::new(Dialect::Ob1(Layout::LITTLE), Config::default());
//! let mut connection = Connection::new();
//! let (mut buffer, mut discarded, mut complete) = ([0; 4], 0, false);
//!
//! while let Some(event) = reassembler.read(&mut connection, &mut input)? {
//!     match event {
//!         Event::Arrived { .. } => reassembler.place(&mut connection, Token(1), 4),
//!         Event::Data { offset, bytes, .. } => {
//!             buffer[offset as usize..][..bytes.len()].copy_from_slice(bytes);
//!         }
//!         Event::Discarded { len, .. } => discarded += len,
//!         Event::Complete { .. } => complete = true,
//!         _ => {}
//!     }
//! }
//! assert_eq!((&buffer, discarded, complete), (b"hell", 1, true));
//! # Ok::<(), accelwire_core::ompi::reassembly::Error>(())
//! ```

mod arrival;
mod connection;
mod event;
mod fragment;
mod frame;
#[cfg(feature = "test-util")]
mod test_util;

use alloc::collections::VecDeque;

use self::arrival::Flow;
pub use self::arrival::{Ack, Arrival};
use self::connection::{Body, State};
pub use self::connection::{Connection, Window};
pub use self::event::{Answer, Error, Event, Token};
pub(super) use self::fragment::Offered;
use self::frame::Frame;
use super::Dialect;
use super::handles::HandleTable;
use super::wire::{Handle, ob1};
use crate::support::Ranges;

/// The settings of a [`Reassembler`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// How many gaps may lie between the fragments of one message. The default is 65,536.
    pub max_gaps: usize,
    /// Whether a large ob1 message moves as one PUT where both ends can, and not as fragments.
    /// That is faster, and the default.
    pub use_put: bool,
}

/// What a [`Reassembler`] has dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payload that did not fit its buffer.
    pub dropped_truncated_bytes: u64,
    /// Frames meant for other layers of Open MPI.
    pub dropped_foreign_frames: u64,
}

/// The messages that are on their way from one sender.
#[derive(Debug)]
pub struct Reassembler {
    dialect: Dialect,
    config: Config,
    messages: HandleTable<Message>,
    /// How many eager messages are being read. They are one frame each, and need no entry.
    eager_bodies: usize,
    pending: VecDeque<Event<'static>>,
    stats: Stats,
}

/// A message that has been placed and is not complete.
#[derive(Debug)]
struct Message {
    token: Token,
    capacity: u64,
    len: u64,
    /// What the headers so far have announced.
    claimed: Ranges,
    /// How much has not really arrived.
    missing: u64,
    flow: Flow,
    /// As in its [`Arrival`], until it has been taken up or declined.
    offer: [Handle; 2],
}

impl Default for Config {
    fn default() -> Self {
        Self { max_gaps: 65_536, use_put: true }
    }
}

impl Reassembler {
    /// A reassembler for one sender.
    pub fn new(dialect: Dialect, config: Config) -> Self {
        Self {
            dialect,
            config,
            messages: HandleTable::new(),
            eager_bodies: 0,
            pending: VecDeque::new(),
            stats: Stats::default(),
        }
    }

    /// Takes bytes from the front of `input` until there is news. `None` means that all are taken.
    ///
    /// Call it until it gives `None`, even once `input` is empty. After an error the connection is
    /// out of step, and gives that error for ever.
    #[inline]
    pub fn read<'a>(
        &mut self,
        connection: &mut Connection,
        input: &mut &'a [u8],
    ) -> Result<Option<Event<'a>>, Error> {
        self.advance(connection, input)
            .inspect_err(|&error| connection.state = State::Failed(error))
    }

    /// Answers [`Event::Arrived`]: the message goes to a buffer of `capacity` bytes, which events
    /// will call `token`. What does not fit is discarded.
    ///
    /// # Panics
    /// If `connection` is not [`asking`](Connection::asking).
    #[inline]
    pub fn place(&mut self, connection: &mut Connection, token: Token, capacity: u64) {
        let arrival = connection.asking().expect("a message has arrived");
        let message = self.open(arrival, token, capacity);
        self.eager_bodies += usize::from(message.is_none());
        connection.state = State::Body(Body::new(message, token, capacity, 0, arrival.first_len));
    }

    /// Answers [`Event::Arrived`]: there is no buffer yet, and you will keep the first fragment.
    ///
    /// # Panics
    /// If `connection` is not [`asking`](Connection::asking).
    pub fn hold(&mut self, connection: &mut Connection) {
        let arrival = connection.asking().expect("a message has arrived");
        connection.state = State::Holding { arrival, left: arrival.first_len };
    }

    /// As [`place`](Self::place), for a message that was [`Event::Held`]. Copy what fits of the
    /// first fragment yourself, then ask for [`pending`](Self::pending) events.
    pub fn place_held(&mut self, arrival: Arrival, token: Token, capacity: u64) {
        match self.open(arrival, token, capacity) {
            Some(message) => self.count(message, arrival.first_len),
            None => self.pending.push_back(Event::Complete { token, len: arrival.len }),
        }
    }

    /// The NACK that refuses a held message. Only the PTL has one, for senders that await an answer.
    pub fn refuse(&self, arrival: Arrival) -> Option<Ack> {
        Ack::refusing(self.dialect, arrival)
    }

    /// The next event that needs no input. [`read`](Self::read) gives these too.
    #[inline]
    pub fn pending(&mut self) -> Option<Event<'static>> {
        self.pending.pop_front()
    }

    /// What it has dropped so far.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Whether every message that was placed is complete.
    pub fn is_idle(&self) -> bool {
        self.messages.is_empty() && self.eager_bodies == 0
    }

    /// If `input` starts with a whole eager message: its envelope, its payload, and what follows.
    /// A caller that takes it need not tell the reassembler, for which it would leave no trace.
    #[inline]
    pub(super) fn peek_eager<'a>(
        &self,
        connection: &Connection,
        input: &'a [u8],
    ) -> Option<(ob1::Envelope, &'a [u8], &'a [u8])> {
        match self.dialect {
            Dialect::Ob1(layout) if connection.is_idle() && self.pending.is_empty() => {
                ob1::whole_match(input, layout)
            }
            _ => None,
        }
    }

    #[inline]
    fn advance<'a>(
        &mut self,
        connection: &mut Connection,
        input: &mut &'a [u8],
    ) -> Result<Option<Event<'a>>, Error> {
        loop {
            if let Some(event) = self.pending() {
                return Ok(Some(event));
            }
            match &mut connection.state {
                State::Header => {
                    let Some(frame) = connection.header(self.dialect, input)? else {
                        return Ok(None);
                    };
                    connection.state = self.begin(frame)?;
                }
                State::Asking(arrival) => return Ok(Some(Event::Arrived { arrival: *arrival })),
                &mut State::Holding { arrival, left: 0 } => {
                    connection.state = State::Header;
                    return Ok(Some(Event::Held { arrival }));
                }
                State::Holding { left, .. } => {
                    let Some(bytes) = take(input, *left) else { return Ok(None) };
                    *left -= bytes.len() as u64;
                    return Ok(Some(Event::HeldData { bytes }));
                }
                &mut State::Body(Body { message, token, start, offset, end, .. })
                    if offset == end =>
                {
                    connection.state = State::Header;
                    let Some(message) = message else {
                        self.eager_bodies = self.eager_bodies.saturating_sub(1);
                        return Ok(Some(Event::Complete { token, len: end }));
                    };
                    self.count(message, end - start);
                }
                State::Body(body) => {
                    let event = body.read(input);
                    if let Some(Event::Discarded { len, .. }) = event {
                        self.stats.dropped_truncated_bytes += len;
                    }
                    return Ok(event);
                }
                State::Skipping { left: 0 } => connection.state = State::Header,
                State::Skipping { left } => {
                    let Some(bytes) = take(input, *left) else { return Ok(None) };
                    *left -= bytes.len() as u64;
                }
                State::Failed(error) => return Err(*error),
            }
        }
    }

    /// Acts on a header, and says what follows it.
    #[inline]
    fn begin(&mut self, (frame, len): (Frame, u64)) -> Result<State, Error> {
        match frame {
            Frame::First(arrival) => return Ok(State::Asking(arrival)),
            Frame::Fragment { receive, offset } => {
                return self.claim(receive, Flow::Fragments, offset, len);
            }
            Frame::PutData { address } => return self.claim(address, Flow::Put, 0, len),
            Frame::PutDone { transfer, size } => self.finish_put(transfer, size)?,
            Frame::Report(event) => {
                self.stats.dropped_foreign_frames +=
                    u64::from(matches!(event, Event::Skipped { .. }));
                self.pending.push_back(event);
            }
        }
        Ok(if len == 0 { State::Header } else { State::Skipping { left: len } })
    }

    /// Starts to track a message, and asks for the rest of it, unless it is eager.
    #[inline]
    fn open(&mut self, arrival: Arrival, token: Token, capacity: u64) -> Option<Handle> {
        let flow = match arrival.flow {
            Flow::Eager => return None,
            Flow::Put if !self.config.use_put => Flow::Fragments,
            flow => flow,
        };
        let (len, mut claimed) = (arrival.len, Ranges::default());
        _ = claimed.insert(0..arrival.first_len);
        let message =
            Message { token, capacity, len, claimed, missing: len, flow, offer: arrival.offer };
        let handle = self.messages.insert(message);
        let ack = Ack::accepting(self.dialect, arrival, flow, handle);
        self.pending.push_back(Event::AckDue { token, ack });
        Some(handle)
    }

    /// Checks that the sender may write `len` bytes at `offset`.
    fn claim(&mut self, handle: Handle, flow: Flow, offset: u64, len: u64) -> Result<State, Error> {
        let message = self.messages.get_mut(handle).ok_or(Error::UnknownHandle)?;
        let end = offset + len;
        if message.flow != flow || end > message.len || (flow == Flow::Put && end < message.len) {
            return Err(Error::NotGranted);
        }
        message.claimed.insert(offset..end).map_err(|_| Error::Overlap)?;
        if message.claimed.islands() > self.config.max_gaps {
            return Err(Error::TooManyGaps);
        }
        Ok(State::Body(Body::new(Some(handle), message.token, message.capacity, offset, len)))
    }

    /// Notes that `len` bytes have arrived. Claims never overlap, so counting them is enough.
    #[inline]
    fn count(&mut self, handle: Handle, len: u64) {
        let Some(message) = self.messages.get_mut(handle) else { return };
        message.missing = message.missing.saturating_sub(len);
        if message.missing == 0 && message.flow != Flow::Put {
            self.complete(handle);
        }
    }

    fn finish_put(&mut self, handle: Handle, size: i64) -> Result<(), Error> {
        let message = self.messages.get(handle).ok_or(Error::UnknownHandle)?;
        if message.flow != Flow::Put || message.missing > 0 || size.try_into() != Ok(message.len) {
            return Err(Error::PutFailed { size });
        }
        self.complete(handle);
        Ok(())
    }

    #[inline]
    fn complete(&mut self, handle: Handle) {
        if let Some(Message { token, len, .. }) = self.messages.remove(handle) {
            self.pending.push_back(Event::Complete { token, len });
        }
    }
}

/// Removes up to `limit` bytes from the front of `input`, if it has any.
#[inline]
fn take<'a>(input: &mut &'a [u8], limit: u64) -> Option<&'a [u8]> {
    let len = (input.len() as u64).min(limit) as usize;
    input.split_off(..len).filter(|bytes| !bytes.is_empty())
}
