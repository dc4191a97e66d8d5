//! A model test of what `Ok` means: random MPI programs against a ledger of what was promised.
//!
//! [`check`] runs one program on any [`Job`]. [`Simulation`] is the core on a virtual clock.

mod ledger;
mod program;
mod simulation;

use std::time::Duration;

use accelwire_core::ompi::endpoint::{Error, Status, shm};
use accelwire_core::ompi::{Communicator, Envelope, Pattern, collective};

pub use program::check;
pub use simulation::Simulation;

/// How many ranks a [`Job`] has.
pub const RANKS: usize = 3;

/// Sends of more bytes than this wait for their receive, under [`configure`].
pub const EAGER_LEN: usize = 120;

/// Small limits, so that short messages take every path. The timers stay as they come.
pub fn configure(config: &mut accelwire_core::ompi::endpoint::Config) {
    (config.eager_limit, config.max_send_size) = (EAGER_LEN + 80, 400);
    config.max_unexpected_bytes = 1000;
}

/// The same limits in shared memory, with one fragment for each peer, and boxes from the third on.
pub fn shared_memory() -> shm::Config {
    let mut config = shm::Config::default();
    (config.eager_limit, config.max_send_size) = (EAGER_LEN + 80, 400);
    (config.segment_size, config.fbox_size, config.fbox_threshold) = (0, 256, 3);
    config
}

/// A request to start.
#[derive(Debug)]
#[expect(missing_docs, reason = "they are the arguments of the MPI calls")]
pub enum Start {
    Send {
        to: Envelope,
        bytes: Vec<u8>,
        synchronous: bool,
    },
    /// With no `capacity` it sizes its own buffer.
    Receive {
        pattern: Pattern,
        capacity: Option<usize>,
    },
    /// An allreduce in the world.
    Sum(u64),
    /// Of the world.
    Dup,
}

/// How a request ended.
#[derive(Debug)]
#[expect(missing_docs, reason = "they are the endpoint's events")]
pub enum Outcome {
    Sent(Result<(), Error>),
    Received(Vec<u8>, Result<Status, Error>),
    Collective(Result<(Vec<u64>, Option<Communicator>), collective::Error>),
}

/// How a caller gives up on a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GiveUp {
    /// A timeout or a dropped future.
    Interrupt,
    /// `MPI_Request_free`.
    Abandon,
    /// `MPI_Cancel`, after which the result is still taken.
    Cancel,
}

/// How a rank ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "they are the endpoint's own words")]
pub enum Ending {
    Close,
    Drop,
    Abort,
}

/// The ranks of a job in one layer. No method waits.
pub trait Job {
    /// Names a request.
    type Request;

    /// Starts a request.
    fn start(&mut self, rank: usize, start: Start) -> Self::Request;

    /// Its result, if that is ready.
    fn take(&mut self, rank: usize, request: &mut Self::Request) -> Option<Outcome>;

    /// Only an interrupted collective, or a cancelled request, is taken afterwards.
    fn give_up(&mut self, rank: usize, request: &mut Self::Request, how: GiveUp);

    /// Frees a communicator.
    fn free(&mut self, rank: usize, communicator: Communicator);

    /// Begins a rank's end.
    fn end(&mut self, rank: usize, ending: Ending);

    /// Once it has ended: whether it says that everything was delivered. A drop says nothing.
    fn verdict(&mut self, rank: usize) -> Option<bool>;

    /// Lets one rank make progress.
    fn run(&mut self, rank: usize);

    /// Lets about this much time pass, or as much as a test can afford.
    fn pass(&mut self, time: Duration);

    /// What a rank waits for, for the report of a hang.
    fn delay(&self, _rank: usize) -> String {
        String::new()
    }

    /// Whether these bytes were written, and are known never to have reached the other host.
    fn has_lost(&self, _bytes: &[u8]) -> bool {
        false
    }
}
