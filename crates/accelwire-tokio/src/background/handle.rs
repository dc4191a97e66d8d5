//! The user's side of an adapter that runs in the background: commands, and waiting for results.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use tokio::task::coop;

use super::Adapter;
use super::state::{Due, Shared};
use super::task::Task;

/// Keeps an adapter open. Dropping the last clone begins an orderly close.
pub(crate) struct Handle<A: Adapter> {
    shared: Arc<Shared<A>>,
}

/// One future's place among those that wait on a topic.
pub(crate) struct Waiter<A: Adapter> {
    shared: Arc<Shared<A>>,
    topic: A::Topic,
    key: Option<u64>,
    has_result: bool,
}

impl<A: Adapter> Handle<A> {
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub(crate) fn spawn(adapter: A) -> io::Result<Self> {
        let shared = Arc::new(Shared::new(adapter));
        tokio::spawn(Task::new(shared.clone())?);
        Ok(Self { shared })
    }

    /// For a call that makes no turn due.
    pub(crate) fn access<T>(&self, call: impl FnOnce(&mut A) -> T) -> T {
        call(&mut self.shared.lock().adapter)
    }

    /// Gives a command, and leaves the turn for later, so that many can share one write.
    pub(crate) fn command<T>(&self, command: impl FnOnce(&mut A) -> T) -> T {
        command(self.shared.lock().command())
    }

    /// Gives a command, and takes the turn here, which saves waking the task.
    pub(crate) fn command_now<T>(&self, command: impl FnOnce(&mut A) -> T) -> T {
        let mut state = self.shared.lock();
        let output = command(state.command());
        state.turn_if_due();
        output
    }

    pub(crate) fn waiter(&self, topic: A::Topic) -> Waiter<A> {
        Waiter { shared: self.shared.clone(), topic, key: None, has_result: false }
    }

    /// Waits until `take` gives something. It is asked again whenever `topic` has news.
    pub(crate) async fn until<T>(
        &self,
        topic: A::Topic,
        take: impl FnMut(&mut A) -> Option<T>,
    ) -> io::Result<T> {
        self.waiter(topic).until(take).await
    }
}

impl<A: Adapter> Clone for Handle<A> {
    fn clone(&self) -> Self {
        self.shared.lock().handles += 1;
        Self { shared: self.shared.clone() }
    }
}

impl<A: Adapter> Drop for Handle<A> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.handles -= 1;
        if state.handles == 0 && state.due != Due::Never {
            state.command().release();
        }
    }
}

impl<A: Adapter + fmt::Debug> fmt::Debug for Handle<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.access(|adapter| adapter.fmt(f))
    }
}

impl<A: Adapter> Waiter<A> {
    pub(crate) async fn until<T>(
        mut self,
        mut take: impl FnMut(&mut A) -> Option<T>,
    ) -> io::Result<T> {
        poll_fn(|cx| self.poll(cx, &mut take)).await
    }

    /// Unless it has had its result, lets `instead` deal with that and not [`Adapter::abandon`].
    pub(crate) fn give_up(&mut self, instead: impl FnOnce(&mut A)) {
        if !std::mem::replace(&mut self.has_result, true) {
            instead(&mut self.shared.lock().adapter);
        }
    }

    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut take: impl FnMut(&mut A) -> Option<T>,
    ) -> Poll<io::Result<T>> {
        // A loop whose results are always ready must still let other tasks run.
        let budget = ready!(coop::poll_proceed(cx));
        let mut state = self.shared.lock();
        state.waiters.remove(self.topic, &mut self.key);
        let mut taken = take(&mut state.adapter);
        if taken.is_none() && state.due == Due::Now {
            state.turn_if_due();
            taken = take(&mut state.adapter);
        }
        if taken.is_none() && state.due != Due::Never {
            state.waiters.insert(self.topic, &mut self.key, cx.waker());
            return Poll::Pending;
        }
        budget.made_progress();
        self.has_result = true;
        Poll::Ready(taken.ok_or_else(|| {
            io::Error::other("the handle has closed, or its tokio runtime has shut down")
        }))
    }
}

/// Another place in the queue for the same topic.
impl<A: Adapter> Clone for Waiter<A> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), topic: self.topic, key: None, has_result: false }
    }
}

impl<A: Adapter> Drop for Waiter<A> {
    fn drop(&mut self) {
        if self.has_result && self.key.is_none() {
            return;
        }
        let mut state = self.shared.lock();
        state.waiters.remove(self.topic, &mut self.key);
        if !self.has_result {
            state.adapter.abandon(self.topic);
        }
    }
}

impl<A: Adapter> fmt::Debug for Waiter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}
