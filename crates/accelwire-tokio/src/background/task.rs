//! The spawned task that gives an adapter its turns.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, Sleep};

use super::Adapter;
use super::state::{Due, Shared};
use crate::register::register;

pub(super) struct Task<A: Adapter> {
    shared: AsyncFd<Arc<Shared<A>>>,
    timer: Timer,
}

/// Waking early is cheaper than moving tokio's timer after every turn.
struct Timer {
    sleep: Pin<Box<Sleep>>,
    is_set: bool,
}

impl<A: Adapter> Task<A> {
    pub(super) fn new(shared: Arc<Shared<A>>) -> io::Result<Self> {
        let timer =
            Timer { sleep: Box::pin(tokio::time::sleep_until(Instant::now())), is_set: false };
        Ok(Self { shared: register(shared, Interest::READABLE | Interest::WRITABLE)?, timer })
    }
}

impl<A: Adapter> Future for Task<A> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { shared, timer } = self.get_mut();
        let mut state = shared.get_ref().lock();
        state.sleeping_task = None;
        // One turn at most. The second round only asks tokio to wake us for what that wants.
        for may_turn in [true, false] {
            if let Due::On { writable, deadline } = state.due {
                // Cleared before the turn, so that what comes during it signals again.
                let read = shared.poll_read_ready(cx).map_ok(|mut ready| ready.clear_ready());
                let write = match writable {
                    true => shared.poll_write_ready(cx).map_ok(|mut ready| ready.clear_ready()),
                    false => Poll::Pending,
                };
                match (read, write) {
                    (Poll::Ready(Err(_)), _) | (_, Poll::Ready(Err(_))) => return Poll::Ready(()),
                    (Poll::Pending, Poll::Pending) if !timer.has_passed(cx, deadline) => break,
                    _ => state.due = Due::Now,
                }
            }
            if may_turn {
                state.turn_if_due();
            }
        }
        match state.due {
            Due::Never => Poll::Ready(()),
            // Woken at once, this task would get dozens of turns before the future in `block_on`.
            Due::Now => pin!(tokio::task::yield_now()).poll(cx),
            due => {
                state.sleeping_task = Some((cx.waker().clone(), due));
                Poll::Pending
            }
        }
    }
}

impl<A: Adapter> Drop for Task<A> {
    fn drop(&mut self) {
        let mut state = self.shared.get_ref().lock();
        if state.due != Due::Never {
            state.end();
            state.adapter.release();
            if !std::thread::panicking() {
                state.adapter.finish();
            }
        }
    }
}

impl Timer {
    /// If not, the task is woken at `deadline` or before.
    fn has_passed(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> bool {
        let Some(deadline) = deadline else { return false };
        loop {
            if !self.is_set || deadline < self.sleep.deadline() {
                self.sleep.as_mut().reset(deadline);
            }
            self.is_set = self.sleep.as_mut().poll(cx).is_pending();
            if self.is_set || self.sleep.deadline() == deadline {
                return !self.is_set;
            }
        }
    }
}
