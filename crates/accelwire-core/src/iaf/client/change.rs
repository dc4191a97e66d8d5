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
    Requesting {
        before: Generation,
    },
    Sweeping {
        before: Generation,
        deadline: Time,
    },
}

/// What the job needs next.
#[derive(Debug)]
pub(super) enum Next {
    Send(Request),
    /// Send [`Request::Generation`] then, or sooner.
    AskBy(Time),
    Finish(Result<(), Error>),
}

impl Change {
    /// Gives the first request too. With no steps, the job is one sweep.
    pub(super) fn start(steps: vec::Vec<Request>) -> (Self, Request) {
        let mut steps = steps.into_iter();
        let first = steps.next().unwrap_or(Request::Generation);
        (Self { steps, stage: Stage::Changing }, first)
    }

    pub(super) fn answer(&mut self, reply: Reply, now: Time, sweep_timeout: Duration) -> Next {
        match (self.stage, reply) {
            (Stage::Changing, Reply::Generation(before)) => {
                self.stage = Stage::Requesting { before };
                Next::Send(Request::Sweep)
            }
            (Stage::Changing, _) => Next::Send(Request::Generation),
            (Stage::Requesting { before }, _) => {
                let deadline = now + sweep_timeout;
                self.stage = Stage::Sweeping { before, deadline };
                Next::AskBy(deadline)
            }
            (Stage::Sweeping { before, .. }, Reply::Generation(generation))
                if generation.has_swept_since(before) =>
            {
                self.stage = Stage::Changing;
                self.steps.next().map_or(Next::Finish(Ok(())), Next::Send)
            }
            (Stage::Sweeping { deadline, .. }, _) if now < deadline => Next::AskBy(deadline),
            (Stage::Sweeping { .. }, _) => Next::Finish(Err(Error::SweepTimedOut)),
        }
    }
}
