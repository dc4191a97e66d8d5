//! What the handles, their futures and the spawned task share.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use tokio::time::Instant;

use super::unlocked::LockHeld;
use super::{Adapter, Turn};

pub(super) struct Shared<A: Adapter> {
    state: Mutex<State<A>>,
    /// The adapter's descriptor, which stays open as long as the adapter.
    fd: RawFd,
}

pub(super) struct State<A: Adapter> {
    pub(super) adapter: A,
    pub(super) waiters: Waiters<A::Topic>,
    pub(super) handles: usize,
    /// When the adapter wants its next turn.
    pub(super) due: Due,
    /// The spawned task, while it sleeps, and what will wake it by itself.
    pub(super) sleeping_task: Option<(Waker, Due)>,
}

/// A [`Turn`], with its timeout fixed to the clock.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Due {
    Now,
    On { writable: bool, deadline: Option<Instant> },
    Paused,
    Never,
}

/// The futures that are waiting, by topic.
pub(crate) struct Waiters<T> {
    wakers: BTreeMap<(T, u64), Waker>,
    last_key: u64,
}

/// The locked [`State`]. Unlocking wakes the task if that would otherwise sleep too long.
pub(super) struct Locked<'a, A: Adapter>(MutexGuard<'a, State<A>>, LockHeld);

impl<A: Adapter> Shared<A> {
    pub(super) fn new(adapter: A) -> Self {
        let (fd, waiters) = (adapter.as_raw_fd(), Waiters { wakers: BTreeMap::new(), last_key: 0 });
        let state = State { adapter, waiters, handles: 1, due: Due::Now, sleeping_task: None };
        Self { state: Mutex::new(state), fd }
    }

    pub(super) fn lock(&self) -> Locked<'_, A> {
        // A misused command panics before it changes anything, so other tasks can go on.
        Locked(self.state.lock().unwrap_or_else(PoisonError::into_inner), LockHeld::new())
    }
}

impl<A: Adapter> AsRawFd for Shared<A> {
    fn as_raw_fd(&self) -> RawFd {
        self.fd
    }
}

impl<A: Adapter> State<A> {
    /// The adapter, for something that makes a turn due.
    pub(super) fn command(&mut self) -> &mut A {
        if self.due != Due::Never {
            self.due = Due::Now;
        }
        &mut self.adapter
    }

    pub(super) fn turn_if_due(&mut self) {
        if self.due != Due::Now {
            return;
        }
        self.due = match self.adapter.turn(&mut self.waiters) {
            Turn::Wait(wake) if wake.timeout.is_none_or(|timeout| !timeout.is_zero()) => {
                let deadline = wake.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
                Due::On { writable: wake.writable, deadline }
            }
            Turn::Wait(_) | Turn::Again => Due::Now,
            Turn::Paused => Due::Paused,
            Turn::Done => return self.end(),
        };
    }

    /// There will be no more turns, so nobody may go on waiting.
    pub(super) fn end(&mut self) {
        self.due = Due::Never;
        std::mem::take(&mut self.waiters.wakers).into_values().for_each(Waker::wake);
    }
}

impl Due {
    /// Whether a task that waits for `self` wakes in time for `other`.
    fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::On { writable, deadline }, Self::On { writable: needed, deadline: limit }) => {
                (writable || !needed) && limit.is_none_or(|l| deadline.is_some_and(|d| d <= l))
            }
            (_, other) => other == Self::Paused,
        }
    }
}

impl<T: Copy + Ord> Waiters<T> {
    /// Wakes every future that waits on `topic`.
    pub(crate) fn wake(&mut self, topic: T) {
        if !self.wakers.is_empty() {
            let waiting = self.wakers.extract_if((topic, 0)..=(topic, u64::MAX), |_, _| true);
            waiting.for_each(|(_, waker)| waker.wake());
        }
    }

    pub(super) fn insert(&mut self, topic: T, key: &mut Option<u64>, waker: &Waker) {
        let key = *key.get_or_insert_with(|| {
            self.last_key += 1;
            self.last_key
        });
        self.wakers.insert((topic, key), waker.clone());
    }

    pub(super) fn remove(&mut self, topic: T, key: &mut Option<u64>) {
        if let Some(key) = key.take() {
            self.wakers.remove(&(topic, key));
        }
    }
}

impl<A: Adapter> Deref for Locked<'_, A> {
    type Target = State<A>;

    fn deref(&self) -> &State<A> {
        &self.0
    }
}

impl<A: Adapter> DerefMut for Locked<'_, A> {
    fn deref_mut(&mut self) -> &mut State<A> {
        &mut self.0
    }
}

impl<A: Adapter> Drop for Locked<'_, A> {
    #[inline]
    fn drop(&mut self) {
        if self.adapter.is_due() {
            self.command();
        }
        let due = self.due;
        if let Some((task, _)) = self.sleeping_task.take_if(|(_, awaited)| !awaited.covers(due)) {
            task.wake();
        }
    }
}
