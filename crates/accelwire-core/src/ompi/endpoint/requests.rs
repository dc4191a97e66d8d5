//! The table of requests, each from its start until the caller has its result.
//!
//! A result stays here until then, so that a receive whose caller gives up can still be undone.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use super::buffers::Target;
use super::collectives::Collected;
use super::{Cause, Error, Status};
use crate::ompi::matching::Posted;
use crate::ompi::reassembly::Token;
use crate::ompi::wire::Handle;
use crate::ompi::{Pattern, Rank};
use crate::support::SendKind;

/// Names one send, receive or collective. Later ones are greater, and none is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "MPI_Request")]
pub struct Request {
    pub(super) number: u64,
    pub(super) slot: Slot,
}

/// A request's place in the table, which a later request may take.
pub(super) type Slot = u32;

#[derive(Default)]
pub(super) struct Requests {
    /// Not a `Slab`, which would move each of these large entries in and out.
    table: Vec<Entry>,
    vacant: Vec<Slot>,
    last_number: u64,
    /// In the order that they ended. It may list some that have been taken.
    ended: VecDeque<Request>,
    /// How many at the front of that [`Self::newly_ended`] has given.
    announced: usize,
    /// How many entries have ended, and how many are not [`Interest::None`].
    results: usize,
    wanted: usize,
}

pub(super) struct Entry {
    /// 0 while it is vacant.
    pub number: u64,
    pub work: Work,
    pub interest: Interest,
    pub has_ended: bool,
}

/// Whether the caller will ask for a request's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interest {
    Wanted,
    /// A wait for it was cut short, and the caller may not come back.
    Interrupted,
    /// It was abandoned, or is part of a collective.
    None,
}

pub(super) enum Work {
    /// It is being started, or has gone.
    New,
    Sending(Rank, Handle),
    Sent(SendKind, Result<(), Error>),
    Receive(Receive),
    /// With the slot of its run.
    Collective(u32),
    Collected(Collected),
}

pub(super) struct Receive {
    pub target: Target,
    /// With the source's rank in `MPI_COMM_WORLD`.
    pub pattern: Pattern,
    pub state: State,
}

pub(super) enum State {
    New,
    /// With its place in the list of receives that wait for the same source.
    Posted(Posted, u32),
    Arriving(Token),
    /// The message is in the receive's buffer, unless it is given here.
    Whole(Status, Option<Vec<u8>>),
    /// Its sender has gone before all of the message came. That keeps its place in the order, so
    /// that no receive passes over it in silence.
    Lost(Status, Cause),
    Failed(Error),
}

impl State {
    /// Why an ended receive has no message.
    pub(super) fn error(&self) -> Error {
        match *self {
            Self::Lost(status, cause) => Error::Peer { peer: status.envelope.rank, cause },
            Self::Failed(error) => error,
            _ => unreachable!("it has ended with no message"),
        }
    }
}

impl Requests {
    #[inline(always)]
    pub(super) fn add(&mut self, work: Work, interest: Interest) -> Request {
        self.last_number += 1;
        self.wanted += usize::from(interest != Interest::None);
        let number = self.last_number;
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        let entry = self.entry(slot);
        (entry.number, entry.interest) = (number, interest);
        // A vacant entry has nothing to drop.
        mem::forget(mem::replace(&mut entry.work, work));
        Request { number, slot }
    }

    /// A stale request finds nothing.
    #[inline]
    pub(super) fn get(&self, request: Request) -> Option<&Entry> {
        self.table.get(request.slot as usize).filter(|entry| entry.number == request.number)
    }

    #[inline]
    pub(super) fn entry(&mut self, slot: Slot) -> &mut Entry {
        &mut self.table[slot as usize]
    }

    #[inline]
    pub(super) fn receive(&mut self, slot: Slot) -> &mut Receive {
        match &mut self.entry(slot).work {
            Work::Receive(receive) => receive,
            _ => unreachable!("it was started as a receive"),
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.table.iter()
    }

    pub(super) fn receives(&self) -> impl Iterator<Item = (Request, &Receive)> {
        self.table.iter().enumerate().filter_map(|(slot, entry)| match &entry.work {
            Work::Receive(receive) => {
                Some((Request { number: entry.number, slot: slot as Slot }, receive))
            }
            _ => None,
        })
    }

    /// Notes that a request's result is ready.
    #[inline(always)]
    pub(super) fn end(&mut self, slot: Slot) {
        let entry = &mut self.table[slot as usize];
        if !entry.has_ended {
            entry.has_ended = true;
            self.results += 1;
            self.ended.push_back(Request { number: entry.number, slot });
        }
    }

    /// Undoes [`end`](Self::end).
    pub(super) fn reopen(&mut self, slot: Slot) {
        self.results -= usize::from(mem::take(&mut self.entry(slot).has_ended));
    }

    pub(super) fn lose_interest(&mut self, slot: Slot) {
        self.entry(slot).interest = Interest::None;
        self.wanted -= 1;
    }

    /// Drops a request, and what it still holds.
    #[inline(always)]
    pub(super) fn remove(&mut self, slot: Slot) {
        let entry = &mut self.table[slot as usize];
        entry.work = Work::New;
        let number = mem::take(&mut entry.number);
        self.wanted -= usize::from(entry.interest != Interest::None);
        self.vacant.push(slot);
        if mem::take(&mut entry.has_ended) {
            self.results -= 1;
            // Callers mostly take results in the order that they ended.
            if self.ended.front().is_some_and(|first| first.number == number) {
                self.pop_ended();
            } else if self.ended.len() > 2 * self.results + 32 {
                self.forget_taken();
            }
        }
    }

    /// As [`remove`](Self::remove), but it gives what that holds.
    pub(super) fn take(&mut self, slot: Slot) -> Work {
        let work = mem::replace(&mut self.entry(slot).work, Work::New);
        self.remove(slot);
        work
    }

    /// The result that has waited longest.
    #[inline]
    pub(super) fn oldest_ended(&mut self) -> Option<Request> {
        while let Some(&request) = self.ended.front() {
            if self.has_ended(request) {
                return Some(request);
            }
            self.pop_ended();
        }
        None
    }

    pub(super) fn newly_ended(&mut self) -> impl Iterator<Item = Request> {
        let from = mem::replace(&mut self.announced, self.ended.len());
        self.ended.range(from..).copied().filter(|&request| self.has_ended(request))
    }

    #[inline]
    pub(super) fn has_ended(&self, request: Request) -> bool {
        self.get(request).is_some_and(|entry| entry.has_ended)
    }

    /// How many results wait for the caller.
    #[inline]
    pub(super) fn results(&self) -> usize {
        self.results
    }

    /// How many more the caller expects.
    #[inline]
    pub(super) fn awaited(&self) -> usize {
        self.wanted - self.results
    }

    /// Whether any has not ended, wanted or not.
    #[inline]
    pub(super) fn any_under_way(&self) -> bool {
        self.table.len() - self.vacant.len() > self.results
    }

    /// How many have ever ended.
    pub(super) fn total_ended(&self) -> u64 {
        self.last_number - (self.table.len() - self.vacant.len() - self.results) as u64
    }

    #[cold]
    fn grow(&mut self) -> Slot {
        self.table.push(Entry {
            number: 0,
            work: Work::New,
            interest: Interest::None,
            has_ended: false,
        });
        self.table.len() as Slot - 1
    }

    #[inline]
    fn pop_ended(&mut self) {
        self.ended.pop_front();
        self.announced = self.announced.saturating_sub(1);
    }

    #[cold]
    fn forget_taken(&mut self) {
        let mut ended = mem::take(&mut self.ended);
        self.announced = ended.range(..self.announced).filter(|&&r| self.has_ended(r)).count();
        ended.retain(|&request| self.has_ended(request));
        self.ended = ended;
    }
}
