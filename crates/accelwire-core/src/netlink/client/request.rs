//! A request, from the caller's description to its last event.

use alloc::vec::Vec;

use super::{Error, Event};
use crate::Time;
use crate::netlink::wire::{Generic, Message};

/// The headers in front of a request's buffer.
pub(super) const HEADER_BYTES: usize = Message::HEADER_BYTES + Generic::HEADER_BYTES;
/// What an error message adds to the request that it repeats: headers, text and a policy.
const ERROR_BYTES: usize = 256;
/// What the kernel charges for a queued datagram, beyond its allocation.
const OVERHEAD_BYTES: usize = 1024;

/// Names a request in its events. Ids rise and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(super) u64);

/// A command, and what will answer it. Its attributes travel in a buffer beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    command: u8,
    version: u8,
    pub(super) ends_with: EndsWith,
    reply_bytes: usize,
}

/// The message that ends a request, unless an error does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EndsWith {
    Reply,
    Ack,
    Done,
    /// Nothing is sent. It is a subscription to the group that the buffer names.
    Joined,
}

impl Request {
    pub(super) const SUBSCRIBE: Self =
        Self { command: 0, version: 0, ends_with: EndsWith::Joined, reply_bytes: 0 };

    /// A command that always has a reply. It needs no acknowledgement, which saves a read.
    pub fn query(command: u8, version: u8) -> Self {
        Self { command, version, ends_with: EndsWith::Reply, reply_bytes: 8 << 10 }
    }

    /// A command that may have no reply. It ends with the kernel's acknowledgement.
    pub fn action(command: u8, version: u8) -> Self {
        Self { ends_with: EndsWith::Ack, ..Self::query(command, version) }
    }

    /// A command that lists things. It runs alone, as a socket has one dump at a time.
    pub fn dump(command: u8, version: u8) -> Self {
        Self { ends_with: EndsWith::Done, ..Self::query(command, version) }
    }

    /// The longest that the reply can be, instead of 8 KiB. With a closer figure, more requests are
    /// under way at once; with too low a figure, replies can overflow the socket.
    #[must_use]
    pub fn reply_bytes(self, reply_bytes: usize) -> Self {
        Self { reply_bytes, ..self }
    }

    /// How much of the socket's receive buffer the answers can take.
    fn window_share(&self, body_bytes: usize) -> usize {
        // The kernel rounds allocations up to a power of two.
        let queued = |bytes: usize| bytes.saturating_mul(2).saturating_add(OVERHEAD_BYTES);
        let error = queued(body_bytes + ERROR_BYTES);
        match self.ends_with {
            EndsWith::Reply => queued(self.reply_bytes).max(error),
            EndsWith::Ack => queued(self.reply_bytes).saturating_add(error),
            EndsWith::Done => error,
            EndsWith::Joined => 0,
        }
    }
}

/// A request that has not ended.
#[derive(derive_more::Debug)]
pub(super) struct Pending {
    pub(super) id: RequestId,
    pub(super) request: Request,
    /// The caller's bytes, kept for another try, and behind them the replies so far.
    #[debug(skip)]
    buf: Vec<u8>,
    body_bytes: usize,
    /// Its share of the window: what its answers can take of the receive buffer.
    pub(super) window_share: usize,
    pub(super) deadline: Option<Time>,
    pub(super) seq: u32,
    pub(super) family_id: u16,
    pub(super) retries: u32,
    /// What has already gone wrong, while the rest of the answer is read.
    pub(super) deferred_error: Option<Error>,
    /// It got `ENOENT`, and a lookup must tell whether that was about the family's id.
    pub(super) awaits_lookup: bool,
}

impl Pending {
    pub(super) fn new(id: RequestId, request: Request, buf: Vec<u8>, window: usize) -> Self {
        let floor = if request.ends_with == EndsWith::Done { window } else { 0 };
        Self {
            id,
            request,
            body_bytes: buf.len(),
            window_share: request.window_share(buf.len()).max(floor),
            buf,
            deadline: None,
            seq: 0,
            family_id: 0,
            retries: 0,
            deferred_error: None,
            awaits_lookup: false,
        }
    }

    pub(super) fn subscribes_to(&self) -> Option<&str> {
        (self.request.ends_with == EndsWith::Joined).then(|| str::from_utf8(&self.buf).ok())?
    }

    pub(super) fn is_intact_dump(&self) -> bool {
        // An inconsistent dump is read to its end and started again.
        self.request.ends_with == EndsWith::Done
            && matches!(self.deferred_error, None | Some(Error::Interrupted))
    }

    /// Starts a try.
    pub(super) fn encode(&mut self, family_id: u16, seq: u32, out: &mut Vec<u8>) {
        self.buf.truncate(self.body_bytes);
        (self.family_id, self.seq, self.deferred_error, self.awaits_lookup) =
            (family_id, seq, None, false);
        let Request { command, version, ends_with, .. } = self.request;
        let flags = match ends_with {
            EndsWith::Reply | EndsWith::Joined => Message::REQUEST,
            EndsWith::Ack => Message::REQUEST | Message::ACK,
            EndsWith::Done => Message::REQUEST | Message::DUMP,
        };
        let generic = Generic { command, version, reserved: 0, body: &self.buf };
        let message = Message { kind: family_id, flags, seq, ..Message::default() };
        message.encode_with(out, |out| generic.encode(out));
    }

    pub(super) fn store(&mut self, reply: &Message<'_>, max_bytes: usize) {
        let stored = self.buf.len() - self.body_bytes;
        if let Err(error) = Generic::decode(reply.payload) {
            self.defer_error(Error::Malformed { error });
        } else if stored + Message::HEADER_BYTES + reply.payload.len() > max_bytes {
            self.defer_error(Error::ReplyTooLarge);
        } else if self.deferred_error.is_none() {
            reply.encode(&mut self.buf);
        }
    }

    pub(super) fn defer_error(&mut self, error: Error) {
        self.deferred_error.get_or_insert(error);
    }

    pub(super) fn finish(mut self, result: Result<(), Error>) -> Event {
        match result {
            Ok(()) => drop(self.buf.drain(..self.body_bytes)),
            Err(_) => self.buf.truncate(self.body_bytes),
        }
        Event::Done { request: self.id, buf: self.buf, result }
    }
}
