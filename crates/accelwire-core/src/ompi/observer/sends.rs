//! Tracks rendezvous sends from one process to another: the large and synchronous ones, which wait
//! for the receiver's answer. Later frames find their send by the handles that they carry.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::mem;

use super::puts::{Place, Puts};
use super::scope::{Piece, Scope};
use super::{Error, Flow, Link, Message, MessageId, Stage};
use crate::Time;
use crate::ompi::wire::Handle;
use crate::ompi::wire::ob1::{Frame, Header};
use crate::support::Ranges;

#[derive(Debug, Default)]
pub(super) struct Sends {
    /// Boxed, because a large job has very many maps that each hold a send or two.
    open: BTreeMap<MessageId, Box<OpenSend>>,
    /// Answers find a send by the sender's handle. Its latest use counts.
    by_send: BTreeMap<Handle, MessageId>,
    /// Fragments go by the receiver's, as the sender may reuse its own while they are in flight.
    by_receive: BTreeMap<Handle, MessageId>,
    puts: Puts,
}

#[derive(Debug)]
pub(super) struct OpenSend {
    pub message: Message,
    send: Handle,
    receive: Option<Handle>,
    /// The leading payload, and all that the receiver has asked for.
    asked: Ranges,
    /// All that a header has announced.
    placed: Ranges,
    /// Bytes that have gone by, seen or not.
    passed: u64,
    open_puts: usize,
    /// Whether its sender has used its handle again, having sent all of it.
    is_superseded: bool,
}

pub(super) enum FrameError {
    /// The frame fits no open send.
    Orphan,
    TooManyPieces,
}

impl Sends {
    /// The first `leading` bytes of the message follow at once.
    pub(super) fn open(
        &mut self,
        message: Message,
        send: Handle,
        leading: u64,
        scope: &mut Scope<'_>,
    ) -> Result<(), Error> {
        if scope.open_sends() > scope.config.max_open_sends as u64 {
            scope.incomplete(&message);
            return Err(Error::TooManySends);
        }
        let mut asked = Ranges::default();
        _ = asked.insert(0..leading);
        let (id, placed) = (message.id, asked.clone());
        let open = OpenSend {
            message,
            send,
            receive: None,
            asked,
            placed,
            passed: 0,
            open_puts: 0,
            is_superseded: false,
        };
        self.open.insert(id, Box::new(open));
        if let Some(earlier) = self.by_send.insert(send, id).and_then(|id| self.open.get_mut(&id)) {
            earlier.is_superseded = true;
            // A handle is reused only after its answer, so that answer was missed.
            let id = earlier.message.id;
            if let Some(earlier) = self.remove_unanswered(id) {
                scope.incomplete(&earlier.message);
            }
        }
        Ok(())
    }

    /// Follows an answer from the receiver, or data or a `Fin` from the sender.
    pub(super) fn follow(
        &mut self,
        link: Link,
        now: Time,
        frame: &Frame,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Place>, FrameError> {
        let len = u64::from(frame.payload_len);
        let found = match frame.header {
            Header::Ack { send, receive: Handle(0), .. } => {
                let revoked =
                    self.by_send.get(&send).copied().and_then(|id| self.remove_unanswered(id));
                scope.incomplete(&revoked.ok_or(FrameError::Orphan)?.message);
                scope.stats.revoked += 1;
                return Ok(None);
            }
            Header::Ack { send, receive, offset, size, .. } => {
                self.answer(send, receive, offset, size, Flow::Fragments, now).map(|id| (id, None))
            }
            Header::Put { send, transfer, receive, offset, address, size, .. } => {
                self.answer(send, receive, offset, size, Flow::Put, now).and_then(|id| {
                    self.puts.request(link, transfer, address, size, Place { id, offset })?;
                    self.open.get_mut(&id)?.open_puts += 1;
                    Some((id, None))
                })
            }
            Header::Frag { offset, send, receive } => {
                let id = self.by_receive.get(&receive).copied();
                id.filter(|id| self.open.get(id).is_some_and(|open| open.send == send))
                    .and_then(|id| self.place(Place { id, offset }, len))
            }
            Header::PutData { address } => {
                self.puts.data(link, address, len).and_then(|place| self.place(place, len))
            }
            Header::Fin { size: 0.., transfer } => self.puts.finish(transfer).and_then(|id| {
                self.open.get_mut(&id)?.open_puts -= 1;
                Some((id, None))
            }),
            _ => None,
        };
        let Some((id, place)) = found else {
            if matches!(frame.header, Header::PutData { .. } | Header::Fin { .. }) {
                // Data is placed by its address alone, and only the `Fin` confirms that. If they
                // do not add up, an open send may hold the data of another into the same buffer.
                self.give_up(scope);
            }
            return Err(FrameError::Orphan);
        };
        let open = self.open.get_mut(&id).ok_or(FrameError::Orphan)?;
        open.message.ended = open.message.ended.max(now);
        if open.asked.islands().max(open.placed.islands()).max(open.open_puts)
            > scope.config.max_pieces
        {
            return Err(FrameError::TooManyPieces);
        }
        if open.is_complete() {
            self.complete(id, scope);
        }
        Ok(place)
    }

    #[inline]
    pub(super) fn pass(
        &mut self,
        id: MessageId,
        offset: u64,
        piece: Piece<'_>,
        scope: &mut Scope<'_>,
    ) {
        let Some(open) = self.open.get_mut(&id) else { return };
        open.passed += piece.len();
        scope.payload(&mut open.message, offset, piece);
        if open.is_complete() {
            self.complete(id, scope);
        }
    }

    /// Ends every open send as incomplete.
    pub(super) fn give_up(&mut self, scope: &mut Scope<'_>) {
        mem::take(self).report_all(|_| false, scope);
    }

    /// Gives the last event of every open send, as stalled or as incomplete.
    pub(super) fn report_all(&self, is_stalled: impl Fn(&OpenSend) -> bool, scope: &mut Scope<'_>) {
        for open in self.open.values() {
            scope.unfinished(&open.message, is_stalled(open));
        }
    }

    /// The receiver asks for `size` bytes from `offset`, or for the rest if `size` is 0.
    fn answer(
        &mut self,
        send: Handle,
        receive: Handle,
        offset: u64,
        size: u64,
        flow: Flow,
        now: Time,
    ) -> Option<MessageId> {
        let id = *self.by_send.get(&send)?;
        let open = self.open.get_mut(&id)?;
        let message = &mut open.message;
        let end = if size == 0 { message.length } else { offset.checked_add(size)? };
        if end > message.length || open.receive.is_some_and(|known| known != receive) {
            return None;
        }
        open.asked.insert(offset..end).ok()?;
        open.receive = Some(receive);
        self.by_receive.insert(receive, id);
        message.ended = message.ended.max(now);
        message.matched.get_or_insert(message.ended);
        message.stage = message.stage.max(Stage::Matched);
        message.flow = match message.flow {
            _ if offset >= end => message.flow,
            Flow::Rendezvous => flow,
            same if same == flow => flow,
            _ => Flow::Pipelined,
        };
        Some(id)
    }

    fn place(&mut self, place: Place, len: u64) -> Option<(MessageId, Option<Place>)> {
        let open = self.open.get_mut(&place.id)?;
        let end = place.offset.checked_add(len).filter(|&end| end <= open.message.length)?;
        open.placed.insert(place.offset..end).ok()?;
        open.message.stage = Stage::Transferring;
        Some((place.id, Some(place)))
    }

    fn complete(&mut self, id: MessageId, scope: &mut Scope<'_>) {
        if let Some(mut open) = self.remove(id) {
            scope.complete(&mut open.message);
        }
    }

    fn remove_unanswered(&mut self, id: MessageId) -> Option<Box<OpenSend>> {
        self.open.get(&id).filter(|open| open.message.matched.is_none())?;
        self.remove(id)
    }

    fn remove(&mut self, id: MessageId) -> Option<Box<OpenSend>> {
        let open = self.open.remove(&id)?;
        for (index, handle) in
            [(&mut self.by_send, Some(open.send)), (&mut self.by_receive, open.receive)]
        {
            if let Some(handle) = handle.filter(|handle| index.get(handle) == Some(&id)) {
                index.remove(&handle);
            }
        }
        Some(open)
    }
}

impl OpenSend {
    /// Whether what was seen of it is all that was sent.
    pub(super) fn may_have_stalled(&self, has_several_links: bool) -> bool {
        // One link alone carries fragments in order, so a hole is the work of an unseen one.
        let is_striped = self.placed.islands() > 0 && self.message.flow != Flow::Pipelined;
        self.passed == self.message.transferred
            && !self.is_superseded
            && (has_several_links || !is_striped)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.passed == self.message.length && self.message.matched.is_some() && self.open_puts == 0
    }
}
