//! Reads a payload's packets straight into its buffer.
//!
//! After its first packet, a payload comes in frames of one length. So one vectored read can send
//! each frame's headers aside and its data into place. That is a guess, which the headers then
//! check. Whatever it missed goes back to the link's ordinary buffer, and is parsed from there.

use alloc::vec::Vec;

use super::Receiver;
use crate::cdi::payload::Place;
use crate::cdi::wire::{Frame, Packet, PacketKind, Position};

/// A shorter packet is cheaper to copy than to give a place of its own.
const SHORTEST_STRIDE: usize = 1024;

/// After a payload that was read into place, the next is likely to be as large. Its first packets
/// show how it is cut, and are copied, so only a few are read.
const FIRST_READ: usize = 32 << 10;

#[derive(Default, derive_more::Debug)]
pub(super) struct Scatter {
    #[debug(skip)]
    headers: Vec<u8>,
    /// How many frames the last `read_bufs` had places for, and how many bytes it offered.
    pub(super) offered: Option<(usize, usize)>,
    /// The same for a read that has been made, with the bytes that came.
    pub(super) read: Option<(usize, usize)>,
    pub(super) was_used: bool,
}

/// What a vectored read brought.
pub(crate) struct Placed {
    /// The payload's bytes that are in place.
    pub(crate) length: usize,
    /// Whether the guess held.
    pub(crate) regular: bool,
    /// The length of the output without these packets' completions.
    pub(crate) output_before: usize,
}

impl Place<'_> {
    fn header_length(&self) -> usize {
        Frame::HEADER_LENGTH + Packet::later_header_size(self.layout)
    }

    /// If these are the headers of the packet at `offset`, with `length` bytes: its frame's id, and
    /// whether it wants a completion.
    fn check(&self, headers: &[u8], offset: usize, length: usize) -> Option<(u16, bool)> {
        let packet = Packet::decode(&headers[Frame::HEADER_LENGTH..], self.layout).ok()?;
        let is_expected = packet.kind == PacketKind::DataWithOffset
            && packet.payload_number == self.payload_number
            && packet.position == Position::Offset((self.offset + offset) as u32);
        Frame::decode_send_header(headers, headers.len() + length).filter(|_| is_expected)
    }
}

impl Receiver {
    /// Puts the places for a vectored read in `bufs`, two for each packet, and says how many.
    pub(crate) fn read_bufs<'a>(
        &'a mut self,
        place: Option<Place<'a>>,
        bufs: &mut [&'a mut [u8]],
    ) -> usize {
        let is_worthwhile = |place: &Place<'_>| {
            let frame = place.header_length() + place.stride;
            place.stride >= SHORTEST_STRIDE
                && place.bytes.len() > place.stride
                && self.frames.inbox.data().len() < frame
        };
        let Some(place) = place.filter(is_worthwhile).filter(|_| self.may_read()) else {
            let wants_little = self.scatter.was_used;
            let room = self.read_buf().filter(|_| wants_little);
            let Some((room, first)) = room.zip(bufs.first_mut()) else { return 0 };
            let length = room.len().min(FIRST_READ);
            *first = &mut room[..length];
            return 1;
        };
        let (header_length, count) =
            (place.header_length(), place.bytes.len().div_ceil(place.stride));
        let Scatter { headers, offered, .. } = &mut self.scatter;
        headers.resize(count * header_length, 0);
        // The start of the first frame may have come with the last read.
        let mut held = self.frames.inbox.data();
        *offered = Some((count, headers.len() + place.bytes.len() - held.len()));
        let frames = headers.chunks_mut(header_length).zip(place.bytes.chunks_mut(place.stride));
        let places = frames.flat_map(|(header, data)| [header, data]).map(|place| {
            let (filled, rest) = place.split_at_mut(held.len().min(place.len()));
            filled.copy_from_slice(&held[..filled.len()]);
            held = &held[filled.len()..];
            rest
        });
        let places = places.filter(|place| !place.is_empty());
        bufs.iter_mut().zip(places).map(|(buf, place)| *buf = place).count()
    }

    /// How many packets a vectored read that waits for [`take_placed`](Self::take_placed) was for.
    pub(crate) fn placed_count(&self) -> Option<usize> {
        self.scatter.read.map(|(count, _)| count)
    }

    /// Checks what a vectored read put in `place`, and queues the completions of what belongs there.
    pub(crate) fn take_placed(&mut self, place: Option<Place<'_>>) -> Option<Placed> {
        let ((_, n), place) = self.scatter.read.take().zip(place)?;
        let inbox = &mut self.frames.inbox;
        let mut left = inbox.take(usize::MAX).len() + n;
        let output_before = self.outbox.tail().len();
        let mut placed = Placed { length: 0, regular: true, output_before };
        let headers = self.scatter.headers.chunks(place.header_length());
        let mut frames = headers.zip(place.bytes.chunks(place.stride)).peekable();
        while let Some(&(header, data)) = frames.peek().filter(|(h, d)| h.len() + d.len() <= left) {
            let Some((id, wants_completion)) = place.check(header, placed.length, data.len())
            else {
                placed.regular = false;
                break;
            };
            if wants_completion {
                Frame::Complete { id }.encode(self.outbox.tail());
                self.is_awaited |= !Frame::more_follows(header);
            }
            (placed.length, left) = (placed.length + data.len(), left - header.len() - data.len());
            frames.next();
        }
        inbox.grow(left);
        let mut room = inbox.space(left).map_or(&mut [][..], |room| &mut room[..left]);
        for piece in frames.flat_map(|(header, data)| [header, data]) {
            let Some(copy) = room.split_off_mut(..piece.len().min(room.len())) else { break };
            copy.copy_from_slice(&piece[..copy.len()]);
        }
        inbox.fill(left);
        Some(placed)
    }
}
