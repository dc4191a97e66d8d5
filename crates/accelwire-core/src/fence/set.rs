//! Turns what the kernel says about each fence into the result of a wait for all, any or each.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::task::Poll;

use super::{Error, Readiness, State};
use crate::Time;

const EIO: i32 = 5;

/// A fixed number of fences, known by their indices.
///
/// Tell it facts with [`ready`](Self::ready), [`status`](Self::status) and
/// [`no_fence`](Self::no_fence). After each batch of facts ask [`all`](Self::all),
/// [`any`](Self::any) or [`next_finished`](Self::next_finished), and on `Poll::Pending` sleep until
/// a [`pending`](Self::pending) fence is readable or the deadline comes. What is known counts
/// before the deadline does. Facts and results take amortised constant time.
#[derive(Clone, Debug)]
pub struct Set {
    slots: Vec<Slot>,
    /// Finished fences that `next_finished` has yet to give.
    finished: VecDeque<usize>,
    pending: usize,
    first_pending: usize,
    first_signalled: Option<usize>,
    first_error: Option<(usize, Error)>,
    stats: Stats,
}

/// What a [`Set`] must be told next about a fence. Until then, the fence stays pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the fence stays pending until this need is met"]
pub enum Need {
    /// Nothing, for now.
    Nothing,
    /// The fence has finished, and may be a sync file that failed. Call [`Set::status`].
    Status,
    /// The fence hung up and is not readable. Linux samples those two facts of a pipe without a
    /// lock, so a producer that signals and then closes can look like this for one poll. Poll it
    /// again without sleeping, and call [`Set::ready`].
    SecondLook,
}

/// A fence that has finished, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// The fence.
    pub index: usize,
    /// `Ok` if it signalled.
    pub result: Result<(), Error>,
}

/// What a [`Set`] has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Fences that signalled.
    pub signalled: u64,
    /// Fences that failed, were abandoned, or were bad descriptors or no fences.
    pub unsuccessful: u64,
    /// Facts about a fence that had finished or is not in the set, and statuses not asked for.
    pub dropped_unexpected: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Pending(Need),
    Finished(State),
}

impl Set {
    /// A set of `count` pending fences.
    #[inline]
    pub fn new(count: usize) -> Self {
        Self {
            slots: vec![Slot::Pending(Need::Nothing); count],
            finished: VecDeque::with_capacity(count),
            pending: count,
            first_pending: 0,
            first_signalled: None,
            first_error: None,
            stats: Stats::default(),
        }
    }

    /// Takes what the kernel reported about a fence.
    #[inline]
    pub fn ready(&mut self, index: usize, readiness: Readiness) -> Need {
        let Some(&Slot::Pending(asked)) = self.slots.get(index) else {
            self.stats.dropped_unexpected += 1;
            return Need::Nothing;
        };
        let state = if readiness.has_any(Readiness::INVALID) {
            State::BadDescriptor
        } else if readiness.has_any(Readiness::ERROR) {
            State::Failed { errno: EIO }
        } else if readiness.has_any(Readiness::READABLE) {
            // A sync file shows neither of these, and nothing else has a status.
            if !readiness.has_any(Readiness::WRITABLE | Readiness::HANGUP) {
                return self.ask(index, Need::Status);
            }
            State::Signalled
        } else if !readiness.has_any(Readiness::HANGUP) {
            return Need::Nothing;
        } else if asked == Need::SecondLook {
            State::Abandoned
        } else {
            return self.ask(index, Need::SecondLook);
        };
        self.finish(index, state);
        Need::Nothing
    }

    /// Answers [`Need::Status`] with the `status` of each member from `SYNC_IOC_FILE_INFO`, or with
    /// none for a descriptor that is no sync file. The file's own status can hide an error.
    #[inline]
    pub fn status(&mut self, index: usize, members: impl IntoIterator<Item = i32>) {
        if self.slots.get(index) != Some(&Slot::Pending(Need::Status)) {
            self.stats.dropped_unexpected += 1;
            return;
        }
        // The file is readable for good, so to wait for a member that reads 0 would be to spin.
        self.finish(index, State::from_statuses(members.into_iter().filter(|&status| status != 0)));
    }

    /// Says that there is no fence at `index` (-1 in C), which counts as signalled.
    #[inline]
    pub fn no_fence(&mut self, index: usize) {
        self.finish_if_pending(index, State::Signalled);
    }

    /// Says that the descriptor at `index` cannot be a fence, which is an error. See
    /// [`Readiness::may_be_unpollable`].
    pub fn not_a_fence(&mut self, index: usize) {
        self.finish_if_pending(index, State::NotAFence);
    }

    /// Succeeds once every fence has signalled. Fails as soon as one cannot, naming the lowest
    /// such index, even though others may be pending.
    #[inline]
    pub fn all(&self, now: Time, deadline: Option<Time>) -> Poll<Result<(), Error>> {
        match self.first_error {
            Some((_, error)) => Poll::Ready(Err(error)),
            None if self.pending == 0 => Poll::Ready(Ok(())),
            None => self.wait(now, deadline),
        }
    }

    /// Ends as soon as a fence has finished: with the lowest index that has signalled or, if none
    /// has, with the error of the lowest that cannot.
    #[inline]
    pub fn any(&self, now: Time, deadline: Option<Time>) -> Poll<Result<usize, Error>> {
        match (self.first_signalled, self.first_error) {
            (Some(index), _) => Poll::Ready(Ok(index)),
            (None, Some((_, error))) => Poll::Ready(Err(error)),
            (None, None) if self.slots.is_empty() => Poll::Ready(Err(Error::Empty)),
            (None, None) => self.wait(now, deadline),
        }
    }

    /// Gives each fence once, in the order in which they finished, and then `None`. The only
    /// error is [`Error::TimedOut`].
    pub fn next_finished(
        &mut self,
        now: Time,
        deadline: Option<Time>,
    ) -> Poll<Result<Option<Completion>, Error>> {
        match self.finished.pop_front() {
            Some(index) => {
                let error = self.state(index).and_then(|state| state.error(index));
                Poll::Ready(Ok(Some(Completion { index, result: error.map_or(Ok(()), Err) })))
            }
            None if self.pending == 0 => Poll::Ready(Ok(None)),
            None => self.wait(now, deadline),
        }
    }

    /// Where a fence stands, or `None` if the set has no such index.
    #[inline]
    pub fn state(&self, index: usize) -> Option<State> {
        self.slots.get(index).map(|slot| match *slot {
            Slot::Pending(_) => State::Pending,
            Slot::Finished(state) => state,
        })
    }

    /// The fences to watch, lowest index first. Stop watching the others: they stay ready.
    #[inline]
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        (self.first_pending..self.slots.len())
            .filter(|&index| matches!(self.slots[index], Slot::Pending(_)))
            .take(self.pending)
    }

    /// What the set has seen.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    #[inline]
    fn ask(&mut self, index: usize, need: Need) -> Need {
        self.slots[index] = Slot::Pending(need);
        need
    }

    #[inline]
    fn finish_if_pending(&mut self, index: usize, state: State) {
        match self.slots.get(index) {
            Some(Slot::Pending(_)) => self.finish(index, state),
            _ => self.stats.dropped_unexpected += 1,
        }
    }

    #[inline]
    fn finish(&mut self, index: usize, state: State) {
        self.slots[index] = Slot::Finished(state);
        self.finished.push_back(index);
        self.pending -= 1;
        while let Some(Slot::Finished(_)) = self.slots.get(self.first_pending) {
            self.first_pending += 1;
        }
        if let Some(error) = state.error(index) {
            self.stats.unsuccessful += 1;
            if self.first_error.is_none_or(|(first, _)| index < first) {
                self.first_error = Some((index, error));
            }
        } else {
            self.stats.signalled += 1;
            if self.first_signalled.is_none_or(|first| index < first) {
                self.first_signalled = Some(index);
            }
        }
    }

    fn wait<T>(&self, now: Time, deadline: Option<Time>) -> Poll<Result<T, Error>> {
        if deadline.is_none_or(|deadline| now < deadline) {
            return Poll::Pending;
        }
        Poll::Ready(Err(Error::TimedOut { index: self.first_pending, pending: self.pending }))
    }
}
