//! Hands results to the caller, and remembers the failures that it has not heard of.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;

use super::Mailbox;
use crate::ompi::collective::{self, Values};
use crate::ompi::endpoint::buffers::{self, Memory, Payload, Target};
use crate::ompi::endpoint::collectives::Collected;
use crate::ompi::endpoint::requests::{Interest, Receive, Slot, State, Work};
use crate::ompi::endpoint::{Cause, Error, Event, Request, Status};
use crate::ompi::{Context, Rank};
use crate::support::SendKind;

/// What may keep a close from giving `Ok`.
pub(super) struct Untold {
    /// The ranks that may lack some of what was written to them.
    unconfirmed: BTreeMap<Rank, Cause>,
    /// The ranks of which the caller has been told that sending to them has failed.
    told: BTreeSet<Rank>,
    /// The failure of an abandoned send.
    abandoned: Option<Error>,
    /// The interrupted sends that have succeeded, oldest first. Some may have been taken.
    interrupted: VecDeque<Request>,
    max_interrupted: usize,
}

impl Untold {
    pub(super) fn new(max_interrupted: usize) -> Self {
        let (unconfirmed, told, interrupted) = Default::default();
        Self { unconfirmed, told, abandoned: None, interrupted, max_interrupted }
    }
}

impl Mailbox {
    /// Ends a send.
    #[inline]
    pub(in crate::ompi::endpoint) fn sent(
        &mut self,
        request: Request,
        payload: Payload,
        result: Result<(), Error>,
    ) {
        if result.is_ok() {
            self.stats.messages_sent += 1;
            self.stats.bytes_sent += payload.len() as u64;
        }
        let buf = match payload {
            Payload::Collective(loan) => {
                self.requests.remove(request.slot);
                return self.collectives.end_transfer(loan, result.map(|()| loan.len as u64));
            }
            Payload::Caller(SendKind::Shared(_)) => SendKind::Owned(Vec::new()),
            Payload::Caller(buf) => buf,
        };
        let entry = self.requests.entry(request.slot);
        // The send held its buffer itself, so there is nothing to drop.
        core::mem::forget(core::mem::replace(&mut entry.work, Work::Sent(buf, result)));
        match entry.interest {
            Interest::None => return self.discard(request.slot),
            Interest::Interrupted if result.is_ok() => self.keep_for_a_while(request),
            Interest::Interrupted | Interest::Wanted => {}
        }
        self.requests.end(request.slot);
    }

    /// Ends a collective.
    pub(in crate::ompi::endpoint) fn collected(&mut self, slot: Slot, collected: Collected) {
        let entry = self.requests.entry(slot);
        entry.work = Work::Collected(collected);
        if entry.interest == Interest::None { self.discard(slot) } else { self.requests.end(slot) }
    }

    /// Drops a result that nobody will ask for.
    pub(in crate::ompi::endpoint) fn discard(&mut self, slot: Slot) {
        let work = self.requests.take(slot);
        if let Work::Collected(Collected { result: Ok(Some(made)), .. }) = work {
            _ = self.collectives.communicators.free(made);
        }
        let has_failed = matches!(
            work,
            Work::Sent(_, Err(_)) | Work::Collected(Collected { result: Err(_), .. })
        );
        self.stats.dropped_failures += u64::from(has_failed);
        // The caller's own mistake says more than a peer's leaving.
        if let Some(error) = send_failure(&work)
            && self.untold.abandoned.is_none_or(|earlier| earlier.peer().is_some())
        {
            self.untold.abandoned = Some(error);
        }
    }

    #[inline]
    pub(in crate::ompi::endpoint) fn take_oldest(&mut self) -> Option<Event> {
        self.settle();
        let request = self.requests.oldest_ended()?;
        self.take(request)
    }

    /// The event that ends `request`, if it has ended.
    #[inline(always)]
    pub(in crate::ompi::endpoint) fn take(&mut self, request: Request) -> Option<Event> {
        self.settle();
        if !self.requests.has_ended(request) {
            return None;
        }
        // Most requests succeed with plain bytes, and this much inlines into the caller.
        let (buf, status) = match &mut self.requests.entry(request.slot).work {
            Work::Sent(SendKind::Owned(buf), Ok(())) => (core::mem::take(buf), None),
            Work::Receive(Receive {
                target: Target::Caller(memory),
                state: State::Whole(status, None),
                ..
            }) if status.envelope.context == Context::WORLD => {
                let Some(buf) = memory.take_bytes(status.len) else {
                    return Some(self.take_any(request));
                };
                self.stats.bytes_received += status.len;
                (buf, Some(*status))
            }
            _ => return Some(self.take_any(request)),
        };
        self.requests.remove(request.slot);
        let values = Values::default();
        Some(match status {
            None => Event::Sent { request, buf, values, result: Ok(()) },
            Some(status) => Event::Received { request, buf, values, result: Ok(status) },
        })
    }

    #[inline(never)]
    fn take_any(&mut self, request: Request) -> Event {
        let work = self.requests.take(request.slot);
        if let Some(Error::Peer { peer, .. }) = send_failure(&work) {
            self.untold.told.insert(peer);
        }
        match work {
            Work::Sent(buf, result) => {
                let (buf, values) = buffers::into_parts(buf);
                Event::Sent { request, buf, values, result }
            }
            Work::Receive(Receive { target, state, .. }) => {
                let (result, (buf, values)) = match (target, state) {
                    (Target::Caller(mut memory), State::Whole(status, spill)) => {
                        (self.fill(&mut memory, status, spill), memory.into_parts())
                    }
                    (Target::Caller(memory), state) => (Err(state.error()), memory.into_parts()),
                    (_, State::Whole(status, _)) => (Ok(status), Default::default()),
                    (_, state) => (Err(state.error()), Default::default()),
                };
                let result = self.collectives.communicators.for_caller(result);
                Event::Received { request, buf, values, result }
            }
            Work::Collected(Collected { kind, values, result, .. }) => {
                self.collectives.resumed(request);
                Event::Collective { request, kind, values, result }
            }
            Work::New | Work::Sending(..) | Work::Collective(_) => unreachable!("it has ended"),
        }
    }

    /// Notes that `peer`'s host may not have all that sends to it have written.
    pub(in crate::ompi::endpoint) fn unconfirmed(&mut self, peer: Rank, cause: Cause) {
        self.untold.unconfirmed.entry(peer).or_insert(cause);
    }

    /// A reason to think that something sent has not arrived, of which the caller has not been told.
    pub(in crate::ompi::endpoint) fn untold_failure(&self) -> Option<Error> {
        let Untold { unconfirmed, told, abandoned, .. } = &self.untold;
        let mut unconfirmed = unconfirmed.iter().filter(|(peer, _)| !told.contains(peer));
        let unconfirmed =
            unconfirmed.next().map(|(&peer, &cause)| Error::Unconfirmed { peer, cause });
        let untaken = self.requests.entries().filter_map(|entry| send_failure(&entry.work));
        let failed = abandoned.iter().copied().chain(untaken);
        unconfirmed.or_else(|| failed.min_by_key(|error| error.peer().is_some()))
    }

    /// Completes a receive's buffer, and says how the receive ended.
    #[inline]
    fn fill(
        &mut self,
        memory: &mut Memory,
        status: Status,
        spill: Option<Vec<u8>>,
    ) -> Result<Status, Error> {
        let (mut capacity, mut stored) = (memory.bytes().len(), usize::MAX);
        if let Some(spill) = spill {
            let size = memory.element_size();
            if memory.resizes && !status.len.is_multiple_of(size as u64) {
                memory.room_for(0, 0);
                self.returned.add_whole(status, spill);
                self.stats.messages_received -= 1;
                return Err(Error::Uneven { status, size });
            }
            let room = memory.room_for(status.len, self.max_resized_bytes);
            (capacity, stored) = (room.len(), room.len().min(spill.len()));
            room[..stored].copy_from_slice(&spill[..stored]);
        }
        self.count_stored(status.len, capacity.min(stored));
        if status.len <= capacity.min(stored) as u64 {
            memory
                .unpack(status.len as usize)
                .then_some(status)
                .ok_or(Error::InvalidValue { status })
        } else if memory.resizes || stored < capacity {
            Err(Error::TooLong { status })
        } else {
            Err(Error::Truncated { status, capacity })
        }
    }

    #[cold]
    fn keep_for_a_while(&mut self, request: Request) {
        if self.untold.interrupted.len() >= self.untold.max_interrupted
            && let Some(oldest) = self.untold.interrupted.pop_front()
            && self.requests.has_ended(oldest)
        {
            self.discard(oldest.slot);
        }
        self.untold.interrupted.push_back(request);
    }
}

/// Why some of what a request was to send has not been sent.
#[inline]
fn send_failure(work: &Work) -> Option<Error> {
    match *work {
        Work::Sent(_, Err(error))
        | Work::Collected(Collected {
            result: Err(collective::Error::Message { error }), ..
        }) => Some(error),
        _ => None,
    }
}
