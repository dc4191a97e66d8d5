//! The middle of a long allreduce, between two of our ranks on one host.
//!
//! The plan has them swap halves, combine, and swap the results. Instead each reads the other's half
//! in pieces that stay in the cache, combines them and writes them back. The operands keep their order.
//!
//! They swap two short *notes* in place of the first exchange: where the half lies, and afterwards how
//! far they got. What the kernel has denied, or a rank has taken back, then goes as the plan says.

use super::run::Run;
use crate::ompi::Rank;
use crate::ompi::collective::{Action, Error, Region};
use crate::ompi::endpoint::Endpoint;
use crate::ompi::endpoint::shm::{Offer, Shared};
use crate::ompi::wire::Handle;

/// Both halves together. Less is sent sooner than it is agreed on.
const MIN_LEN: usize = 96 << 10;

const PIECE_LEN: usize = 256 << 10;

/// Three words, and an odd rest so that a rank which has given another count finds a mismatch.
const NOTE_LEN: usize = 27;

/// An exchange is a receive, a send and a wait.
const EXCHANGE: usize = 3;

/// Two exchanges with a combine between them.
const ACTIONS: usize = 2 * EXCHANGE + 1;

pub(super) struct Joint {
    /// Lets the peer read and write `given`.
    pub offer: Option<Offer>,
    /// The first of its actions.
    at: usize,
    /// In `MPI_COMM_WORLD`.
    peer: Rank,
    /// The peer's local index.
    local: u32,
    given: Region,
    kept: Region,
    incoming: Region,
    swapped: bool,
    /// How many bytes of `kept` we have combined, and how many written back.
    done: Option<[usize; 2]>,
}

impl Endpoint {
    /// Called when a run has come to its plan's joint, and after each pair of notes.
    pub(super) fn advance_joint(&mut self, slot: u32) {
        let run = &mut self.mailbox.collectives.runs[slot as usize];
        let (at, shared) = (run.task.next_action, self.links.shared.as_deref_mut());
        run.task.plan.joint = None;
        let Some(shared) = shared else { return };
        let result = match run.joint.take() {
            Some(joint @ Joint { done: None, .. }) => joint.combine(run, shared),
            Some(joint @ Joint { done: Some(done), .. }) => joint.finish(run, done),
            None => {
                let group = &self.mailbox.collectives.communicators.entry(run.task.on).group;
                let find = |member| {
                    let peer = group.world_rank(member)?;
                    Some((peer, self.peers.get(peer)?.local.filter(|&n| shared.is_ours(n))?))
                };
                if let Some(joint) = Joint::new(run.task.plan.actions(), at, find) {
                    joint.open(run, shared);
                }
                Ok(())
            }
        };
        run.failure = result.err();
    }
}

impl Joint {
    /// The peer comes to the same answer.
    fn new(
        actions: &[Action],
        at: usize,
        find_ours: impl FnOnce(Rank) -> Option<(Rank, u32)>,
    ) -> Option<Self> {
        let (
            Action::Send { peer, from: given, .. },
            Action::Combine { from: incoming, into: kept, swapped },
        ) = (actions[at + 1], actions[at + EXCHANGE])
        else {
            unreachable!("a joint begins with an exchange and a combine");
        };
        (given.len + kept.len >= MIN_LEN).then_some(())?;
        let (peer, local) = find_ours(peer)?;
        Some(Self { offer: None, at, peer, local, given, kept, incoming, swapped, done: None })
    }

    fn open(mut self, run: &mut Run, shared: &mut Shared) {
        self.offer = shared.offer_for_writing(self.local);
        let address = run.areas().region(self.given).as_mut_ptr().expose_provenance();
        let ticket = self.offer.as_ref().map_or(0, |offer| offer.ticket.0);
        let note = [self.given.len as u64, ticket, address as u64];
        self.swap_notes(run, note);
    }

    fn combine(mut self, run: &mut Run, shared: &Shared) -> Result<(), Error> {
        let [len, ticket, address] = self.their_note(run);
        if len != self.kept.len as u64 {
            return Err(Error::Mismatch {
                peer: self.peer,
                sent: len,
                expected: self.kept.len as u64,
            });
        }
        // Open MPI's vector code takes 16 bytes at a time, and its scalar code the rest.
        let piece_len = PIECE_LEN.next_multiple_of(16 * run.task.values.element_size());
        let (ticket, [mut combined, mut written]) = (Handle(ticket), [0; 2]);
        while written == combined && combined < self.kept.len {
            let len = piece_len.min(self.kept.len - combined);
            let (theirs, ours) =
                (self.incoming.part(0..len), self.kept.part(combined..combined + len));
            let address = address.wrapping_add(combined as u64);
            if !shared.read_offered(self.local, ticket, address, run.areas().region(theirs)) {
                break;
            }
            let combiner = run.task.combiner;
            run.areas().combine(combiner, theirs, ours, self.swapped);
            combined += len;
            if shared.write_offered(self.local, ticket, address, run.areas().region(ours)) {
                written += len;
            }
        }
        self.done = Some([combined, written]);
        self.swap_notes(run, [combined as u64, written as u64, 0]);
        Ok(())
    }

    /// Leaves in the plan what either rank has not done.
    fn finish(self, run: &mut Run, [combined, written]: [usize; 2]) -> Result<(), Error> {
        let Self { at, peer, given, kept, incoming, swapped, .. } = self;
        let [their_combined, their_written, _] = self.their_note(run);
        if their_written > their_combined || their_combined > given.len as u64 {
            return Err(Error::Mismatch { peer, sent: their_combined, expected: given.len as u64 });
        }
        let rest = |region: Region, done: usize| region.part(done..region.len);
        let (unwritten, missing) = (rest(kept, written), rest(given, their_written as usize));
        let (from, into) = (rest(incoming, combined), rest(kept, combined));
        let actions = &mut run.task.plan.actions_mut()[at..];
        set_exchange(actions, rest(given, their_combined as usize), from);
        actions[EXCHANGE] = Action::Combine { from, into, swapped };
        set_exchange(&mut actions[EXCHANGE + 1..], unwritten, missing);
        run.task.next_action = if unwritten.len + missing.len == 0 { at + ACTIONS } else { at };
        Ok(())
    }

    fn swap_notes(self, run: &mut Run, note: [u64; 3]) {
        let [ours, theirs] = self.notes();
        run.areas().region(ours)[..size_of_val(&note)].copy_from_slice(bytemuck::bytes_of(&note));
        set_exchange(&mut run.task.plan.actions_mut()[self.at..], ours, theirs);
        (run.task.next_action, run.task.plan.joint) = (self.at, Some(self.at + EXCHANGE));
        run.joint = Some(self);
    }

    fn their_note(&self, run: &mut Run) -> [u64; 3] {
        bytemuck::pod_read_unaligned(&run.areas().region(self.notes()[1])[..size_of::<[u64; 3]>()])
    }

    fn notes(&self) -> [Region; 2] {
        [0, NOTE_LEN].map(|start| self.incoming.part(start..start + NOTE_LEN))
    }
}

fn set_exchange(actions: &mut [Action], sent: Region, received: Region) {
    if let [Action::Receive { into, .. }, Action::Send { from, .. }, ..] = actions {
        (*from, *into) = (sent, received);
    }
}
