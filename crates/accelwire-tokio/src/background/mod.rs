//! Runs a blocking adapter under tokio, with calls that never sleep.
//!
//! The adapter sits behind a mutex. One spawned task gives it a *turn* whenever its descriptor or
//! its timer signals, so its connections live whatever the user awaits. A future holds no data: it
//! waits on a *topic*, and takes its result out of the adapter in the poll that returns it. So
//! dropping a future loses no result.

#![cfg_attr(
    not(all(feature = "armnn", feature = "cdi", feature = "netlink", feature = "ompi")),
    allow(unused, reason = "the protocols that are off use the rest")
)]

mod events;
mod handle;
mod state;
mod task;
mod unlocked;

use std::os::fd::AsRawFd;

use accelwire_os::Wake;

pub(crate) use events::{Events, event_stream};
pub(crate) use handle::{Handle, Waiter};
pub(crate) use state::Waiters;
pub(crate) use unlocked::DropUnlocked;

/// A turn takes at most this many events, and then lets other tasks run.
pub(crate) const EVENTS_PER_TURN: usize = 256;

/// A blocking adapter, together with the results that no future has taken yet.
pub(crate) trait Adapter: AsRawFd + Send + 'static {
    /// What a future can wait for, such as the end of one request.
    type Topic: Copy + Ord + Send + Unpin;

    /// Does a bounded amount of work without sleeping, and wakes the topics that have news.
    fn turn(&mut self, waiters: &mut Waiters<Self::Topic>) -> Turn;

    /// Whether taking a result has made a turn due, as when a full queue has room again.
    fn is_due(&self) -> bool {
        false
    }

    /// A future that waited on `topic` was dropped before it had its result.
    fn abandon(&mut self, _topic: Self::Topic) {}

    /// The last handle has gone. Begins an orderly close, which ends with [`Turn::Done`].
    fn release(&mut self);

    /// The runtime is going away before [`Turn::Done`]. Ends the close, blocking for up to 30 s.
    fn finish(&mut self) {}
}

/// When an adapter wants its next turn. A command always brings one.
pub(crate) enum Turn {
    /// When its descriptor is readable, or as the value says.
    Wait(Wake),
    /// Soon, as it has work left.
    Again,
    /// When [`Adapter::is_due`], whatever the descriptor says.
    Paused,
    /// Never.
    Done,
}
