//! The messages that have been matched, and whose bytes are still coming.
//!
//! The bytes go straight into the receive's buffer. They go into a *spill* buffer of our own if that
//! is too short or has been withdrawn, so that the message stays whole for another receive.

use alloc::vec::Vec;

use super::Mailbox;
use crate::ompi::Rank;
use crate::ompi::endpoint::buffers::Target;
use crate::ompi::endpoint::requests::{Slot, State};
use crate::ompi::endpoint::{Error, Stage, Status};
use crate::ompi::reassembly::{Token, Window};

pub(super) struct Incoming {
    pub status: Status,
    /// `None` while it waits among the returned messages.
    pub receive: Option<Slot>,
    pub spill: Option<Vec<u8>>,
    /// No byte has been stored from here on.
    pub stored_end: usize,
    is_whole: bool,
    /// It ends only once its ack is written, or a peer that never reads could pile acks up.
    owes_ack: bool,
}

impl Incoming {
    pub(super) fn stage(&self) -> Stage {
        let peer = self.status.envelope.rank;
        if self.owes_ack { Stage::Writing { peer } } else { Stage::Reading { peer } }
    }
}

impl Mailbox {
    /// Gives a receive its message. It returns the name for the message's bytes, and the room.
    #[inline]
    pub(in crate::ompi::endpoint) fn assign(&mut self, slot: Slot, status: Status) -> (Token, u64) {
        let (room, may_spill) = self.room_for(slot, status.len);
        let mut room = room.len();
        let mut spill = None;
        if may_spill && (room as u64) < status.len {
            spill = self.new_spill(status.len).inspect(|spill| room = spill.len());
        }
        let (receive, is_whole, owes_ack) = (Some(slot), false, false);
        let incoming = Incoming { status, receive, spill, stored_end: 0, is_whole, owes_ack };
        let token = Token(self.incoming.insert(incoming) as u64);
        self.set_state(slot, State::Arriving(token));
        (token, room as u64)
    }

    /// Gives a receive all of its message at once, which ends it.
    #[inline]
    pub(in crate::ompi::endpoint) fn deliver_whole(
        &mut self,
        slot: Slot,
        status: Status,
        payload: &[u8],
    ) {
        let (room, may_spill) = self.room_for(slot, status.len);
        let mut spill = None;
        match room.get_mut(..payload.len()) {
            Some(room) => room.copy_from_slice(payload),
            None if may_spill => spill = Some(payload.to_vec()),
            None => room.copy_from_slice(&payload[..room.len()]),
        }
        self.end_receive(slot, State::Whole(status, spill));
    }

    /// Stores what fits.
    #[inline]
    pub(in crate::ompi::endpoint) fn store(&mut self, token: Token, offset: u64, bytes: &[u8]) {
        let room = &mut self.buffer(token)[offset as usize..];
        let len = room.len().min(bytes.len());
        room[..len].copy_from_slice(&bytes[..len]);
        self.stored(token, offset as usize + len);
    }

    pub(in crate::ompi::endpoint) fn window(&mut self, window: Window) -> &mut [u8] {
        &mut self.buffer(window.token)[window.offset as usize..][..window.len as usize]
    }

    /// Notes that a message's bytes up to `end` may have been written.
    #[inline]
    pub(in crate::ompi::endpoint) fn stored(&mut self, token: Token, end: usize) {
        let incoming = &mut self.incoming[token.0 as usize];
        incoming.stored_end = incoming.stored_end.max(end);
    }

    pub(in crate::ompi::endpoint) fn set_owes_ack(&mut self, token: Token, owes: bool) {
        self.incoming[token.0 as usize].owes_ack = owes;
        self.finish_if_done(token);
    }

    #[inline]
    pub(in crate::ompi::endpoint) fn set_whole(&mut self, token: Token) {
        self.incoming[token.0 as usize].is_whole = true;
        self.finish_if_done(token);
    }

    /// Ends the messages that `peer` will never finish, oldest first.
    pub(super) fn lose_incoming(&mut self, peer: Rank, error: Error) {
        let mut lost = Vec::new();
        self.incoming.retain(|_, &mut Incoming { status, receive, .. }| {
            lost.extend((status.envelope.rank == peer).then_some((status, receive)));
            status.envelope.rank != peer
        });
        lost.sort_unstable_by_key(|(status, _)| status.order.0);
        for (status, receive) in lost {
            match (receive, error) {
                (Some(slot), Error::Peer { cause, .. }) => {
                    self.end_receive(slot, State::Lost(status, cause));
                }
                (Some(slot), _) => self.end_receive(slot, State::Failed(error)),
                (None, Error::Peer { cause, .. }) => self.returned.set_lost(status, cause),
                (None, _) => {
                    self.stats.dropped_unreceived_messages +=
                        u64::from(self.returned.remove(status));
                }
            }
        }
    }

    #[inline]
    fn finish_if_done(&mut self, token: Token) {
        let Incoming { is_whole: true, owes_ack: false, .. } = self.incoming[token.0 as usize]
        else {
            return;
        };
        let Incoming { status, receive, spill, .. } = self.incoming.remove(token.0 as usize);
        match receive {
            Some(slot) => self.end_receive(slot, State::Whole(status, spill)),
            None => self.returned.set_whole(status, spill.unwrap_or_default()),
        }
    }

    /// A receive's buffer, sized for a message if it is that kind, and whether it can be withdrawn.
    #[inline(always)]
    fn room_for(&mut self, slot: Slot, len: u64) -> (&mut [u8], bool) {
        match &mut self.requests.receive(slot).target {
            Target::Caller(memory) => (memory.room_for(len, self.max_resized_bytes), true),
            Target::Collective(loan) => (self.collectives.bytes_mut(*loan), false),
            Target::Probe => unreachable!("a probe takes no message"),
        }
    }

    #[cold]
    fn new_spill(&self, len: u64) -> Option<Vec<u8>> {
        let len = usize::try_from(len).ok().filter(|_| len <= self.max_resized_bytes)?;
        bytemuck::try_zeroed_vec(len).ok()
    }

    /// Where a message's bytes go.
    #[inline]
    fn buffer(&mut self, token: Token) -> &mut [u8] {
        let incoming = &mut self.incoming[token.0 as usize];
        match (&mut incoming.spill, incoming.receive) {
            (Some(spill), _) => spill,
            (None, slot) => match &mut self.requests.receive(slot.expect("or it spills")).target {
                Target::Caller(memory) => memory.bytes(),
                Target::Collective(loan) => self.collectives.bytes_mut(*loan),
                Target::Probe => unreachable!("a probe takes no message"),
            },
        }
    }
}
