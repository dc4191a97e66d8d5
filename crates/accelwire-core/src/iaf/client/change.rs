//! Changing a port: each step is followed by a routing sweep, and the next waits for it.

use alloc::vec;
use core::time::Duration;

use super::Error;
use crate::Time;
use crate::iaf::wire::{Generation, Reply, Request};

#[derive(Debug)]
pub(super) struct Change {
    /// The steps that have not been sent.
    steps: vec::IntoIter<Request>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// The step is under way, or the reading of the generation after it.
    Changing,
    /// The driver starts a sweep seconds after it is asked, so `end >= start` proves nothing at
    /// first. Only a sweep that began after `before` was read has seen the step.
    Requesting { before: Generation },
    Sweeping {
        before: Generation,
        deadline: Time,
        /// An answer can be read long after it was given, so the sweep has timed out only if a
        /// question from the deadline or later says so.
        is_last_try: bool,
    },
}

/// What a job that sends one request at a time needs next.
#[derive(Debug)]
pub(super) enum Next<T> {
    Send(Request),
    /// Send this after the polling interval, or at this time if that is sooner.
    SendBy(Request, Time),
    Finish(Result<T, Error>),
}

impl Change {
    /// Gives the first request too. With no steps, the job is one sweep.
    pub(super) fn start(steps: vec::Vec<Request>) -> (Self, Request) {
        let mut steps = steps.into_iter();
        let first = steps.next().unwrap_or(Request::Generation);
        (Self { steps, stage: Stage::Changing }, first)
    }

    /// Notes that the request of [`Next::SendBy`] is being sent.
    pub(super) fn asking(&mut self, now: Time) {
        if let Stage::Sweeping { deadline, is_last_try, .. } = &mut self.stage {
            *is_last_try = *deadline <= now;
        }
    }

    pub(super) fn answer(&mut self, reply: Reply, now: Time, sweep_timeout: Duration) -> Next<()> {
        match (self.stage, reply) {
            (Stage::Changing, Reply::Generation(before)) => {
                self.stage = Stage::Requesting { before };
                Next::Send(Request::Sweep)
            }
            (Stage::Changing, _) => Next::Send(Request::Generation),
            (Stage::Requesting { before }, _) => {
                let deadline = now + sweep_timeout;
                self.stage = Stage::Sweeping { before, deadline, is_last_try: false };
                Next::SendBy(Request::Generation, deadline)
            }
            (Stage::Sweeping { before, .. }, Reply::Generation(generation))
                if generation.has_swept_since(before) =>
            {
                self.stage = Stage::Changing;
                self.steps.next().map_or(Next::Finish(Ok(())), Next::Send)
            }
            (Stage::Sweeping { deadline, is_last_try: false, .. }, _) => {
                Next::SendBy(Request::Generation, deadline)
            }
            (Stage::Sweeping { .. }, _) => Next::Finish(Err(Error::SweepTimedOut)),
        }
    }
}
