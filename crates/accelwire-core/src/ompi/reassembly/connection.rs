//! Where one connection stands within a frame.

use super::frame::{self, Frame};
use super::{Arrival, Error, Event, Token, take};
use crate::ompi::Dialect;
use crate::ompi::wire::{Handle, ob1};

/// Holds any header of either dialect.
const MAX_HEADER_LEN: usize = ob1::Frame::MAX_LEN;

/// One connection's place in its stream.
#[derive(Debug)]
pub struct Connection {
    pub(super) state: State,
    /// The start of a header that the input cut short.
    partial: [u8; MAX_HEADER_LEN],
    partial_len: usize,
}

/// The part of a buffer for which a connection's next bytes are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The buffer.
    pub token: Token,
    /// Where the next byte belongs.
    pub offset: u64,
    /// How many follow it without a break. Never 0, and never past the buffer's end.
    pub len: u64,
}

#[derive(Debug)]
pub(super) enum State {
    Header,
    Asking(Arrival),
    Holding { arrival: Arrival, left: u64 },
    Body(Body),
    Skipping { left: u64 },
    Failed(Error),
}

/// The payload of one frame: `start..end` of a message, read as far as `offset`.
#[derive(Debug)]
pub(super) struct Body {
    /// `None` if this frame is the whole message.
    pub message: Option<Handle>,
    pub token: Token,
    capacity: u64,
    pub start: u64,
    pub offset: u64,
    pub end: u64,
}

impl Connection {
    /// A connection whose next byte starts a frame.
    pub fn new() -> Self {
        Self { state: State::Header, partial: [0; MAX_HEADER_LEN], partial_len: 0 }
    }

    /// The message for which it waits to be told a place.
    #[inline]
    pub fn asking(&self) -> Option<Arrival> {
        if let State::Asking(arrival) = self.state { Some(arrival) } else { None }
    }

    /// Where the next bytes belong, if in a buffer. To save a copy, read them straight into it and
    /// call [`filled`](Self::filled).
    #[inline]
    pub fn window(&self) -> Option<Window> {
        let State::Body(body) = &self.state else { return None };
        let len = body.fitting();
        (len > 0).then_some(Window { token: body.token, offset: body.offset, len })
    }

    /// Notes that the first `n` bytes of the [`window`](Self::window) were written. Then call
    /// [`read`](super::Reassembler::read), with no input if need be, to learn what that completed.
    ///
    /// # Panics
    /// If that is more than the window holds.
    #[inline]
    #[track_caller]
    pub fn filled(&mut self, n: u64) {
        let offered = self.window().map_or(0, |window| window.len);
        assert!(n <= offered, "`filled` was given {n} bytes, but the window has only {offered}");
        if let State::Body(body) = &mut self.state {
            body.offset += n;
        }
    }

    /// Whether it is between frames. A stream that ends anywhere else was cut off.
    #[inline]
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Header) && self.partial_len == 0
    }

    /// Takes a header from `input`, or else all of `input`. It gives the payload's length too.
    #[inline]
    pub(super) fn header(
        &mut self,
        dialect: Dialect,
        input: &mut &[u8],
    ) -> Result<Option<(Frame, u64)>, Error> {
        let kept = self.partial_len;
        let mut decoded = if kept == 0 { frame::decode(dialect, input)? } else { None };
        if decoded.is_none() {
            let more = input.len().min(MAX_HEADER_LEN - kept);
            self.partial[kept..][..more].copy_from_slice(&input[..more]);
            self.partial_len += more;
            decoded = frame::decode(dialect, &self.partial[..self.partial_len])?;
        }
        let Some((frame, header_len, payload_len)) = decoded else {
            *input = &[];
            return Ok(None);
        };
        *input = &input[header_len - kept..];
        self.partial_len = 0;
        Ok(Some((frame, payload_len)))
    }
}

impl Default for Connection {
    fn default() -> Self {
        Self::new()
    }
}

impl Body {
    #[inline]
    pub(super) fn new(
        message: Option<Handle>,
        token: Token,
        capacity: u64,
        start: u64,
        len: u64,
    ) -> Self {
        Self { message, token, capacity, start, offset: start, end: start + len }
    }

    #[inline]
    pub(super) fn read<'a>(&mut self, input: &mut &'a [u8]) -> Option<Event<'a>> {
        let (token, offset, fitting) = (self.token, self.offset, self.fitting());
        let bytes = take(input, if fitting > 0 { fitting } else { self.end - offset })?;
        let len = bytes.len() as u64;
        self.offset += len;
        Some(match fitting {
            0 => Event::Discarded { token, len },
            _ => Event::Data { token, offset, bytes },
        })
    }

    /// How much of what is left fits in the buffer.
    #[inline]
    fn fitting(&self) -> u64 {
        self.end.min(self.capacity).saturating_sub(self.offset)
    }
}
