//! The endpoint's calls for collectives and communicators, and the carrying out of their commands.

use alloc::vec::Vec;

use super::run::Phase;
use super::{Collected, Command, Start, Stray};
use crate::Time;
use crate::ompi::collective::{Call, Error, Form, Kind, Values};
use crate::ompi::endpoint::Error::Cancelled;
use crate::ompi::endpoint::buffers::{Payload, Target};
use crate::ompi::endpoint::delay::sorted;
use crate::ompi::endpoint::outgoing::Mode;
use crate::ompi::endpoint::requests::{Interest, State, Work};
use crate::ompi::endpoint::{Endpoint, Event, Request, Stage};
use crate::ompi::{Communicator, Context, Envelope, Group};

/// Every member of a communicator must start the same collectives in the same order. Each begins once
/// the earlier ones of its communicator have ended, except for [non-blocking](Call::non_blocking) ones.
///
/// None can be cancelled, but an [abandoned](Self::abandon) one runs to its end without an event. A
/// [`shutdown`](Self::shutdown) waits for them all.
impl Endpoint {
    /// The communicator of all the job's ranks.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub fn world(&self) -> Communicator {
        let world = self.mailbox.collectives.communicators.get(Context::WORLD);
        world.expect("it cannot be freed").handle
    }

    /// The members of a communicator, unless it has been freed.
    #[doc(alias = "MPI_Comm_group")]
    pub fn group(&self, communicator: Communicator) -> Result<Group, Error> {
        self.mailbox.collectives.communicators.group(communicator)
    }

    /// Starts a collective. It ends with [`Event::Collective`], which has the result in place of
    /// `values`, or the new communicator. Give a `Vec` with `into()`, which copies nothing.
    pub fn collective<'a>(
        &mut self,
        communicator: Communicator,
        call: impl Into<Form<'a>>,
        values: Values,
    ) -> Request {
        self.start_collective(communicator, call.into(), values)
    }

    /// Starts a [`Call::Dup`].
    #[doc(alias = "MPI_Comm_dup")]
    pub fn dup(&mut self, parent: Communicator) -> Request {
        self.collective(parent, Call::Dup, Values::default())
    }

    /// Starts a [`Call::Split`].
    #[doc(alias = "MPI_Comm_split")]
    pub fn split(&mut self, parent: Communicator, colour: Option<u32>, key: i32) -> Request {
        self.collective(parent, Call::Split { colour, key }, Values::default())
    }

    /// Gives up a communicator. Its requests go on, and new ones are refused. Nothing is sent.
    #[doc(alias = "MPI_Comm_free")]
    pub fn free(&mut self, communicator: Communicator) -> Result<(), Error> {
        self.mailbox.collectives.communicators.free(communicator)
    }

    /// The oldest [interrupted](Self::interrupt) collective of a communicator. Take its result or
    /// abandon it before you start another.
    pub fn interrupted(&self, communicator: Communicator) -> Option<Request> {
        let mut interrupted = self.mailbox.collectives.interrupted.iter();
        interrupted.find(|entry| entry.1 == communicator).map(|entry| entry.0)
    }

    /// All that a collective waits for: a [`Stage::Collective`] for each rank, and after it what
    /// holds up the transfer, unless that is just a message that has not come.
    pub(in crate::ompi::endpoint) fn collective_stages(&self, slot: u32) -> Vec<Stage> {
        let Some(run) = self.mailbox.collectives.awaited(slot) else { return Vec::new() };
        let mut transfers: Vec<_> = run.transfers.iter().filter(|t| !t.has_ended).collect();
        transfers.sort_by_key(|transfer| transfer.envelope.rank);
        let mut stages = Vec::new();
        for with_peer in transfers.chunk_by(|a, b| a.envelope.rank == b.envelope.rank) {
            stages.push(Stage::Collective { kind: run.kind, peer: with_peer[0].envelope.rank });
            let mut details = with_peer.iter().filter_map(|transfer| self.stage(transfer.request?));
            stages.extend(details.find(|stage| *stage != Stage::AwaitingMessage));
        }
        stages
    }

    /// The messages that wait for collectives which this rank has not started, in order.
    pub(in crate::ompi::endpoint) fn strays(&self) -> Vec<Stray> {
        let stray = |message @ Envelope { context, rank: peer, tag }| {
            let kind = Kind::of_tag(tag).filter(|_| !self.mailbox.collectives.expects(message))?;
            Some(Stray { kind, peer, context })
        };
        sorted(self.mailbox.matcher.envelopes().filter_map(stray))
    }

    /// A [`Stage::Collective`] for each transfer that a running collective waits for.
    pub(in crate::ompi::endpoint) fn awaited_in_collectives(&self) -> impl Iterator<Item = Stage> {
        let running =
            self.mailbox.collectives.runs.iter().filter(|run| run.phase == Phase::Running);
        running.flat_map(|run| {
            let awaited = run.transfers.iter().filter(|transfer| !transfer.has_ended);
            awaited
                .map(|transfer| Stage::Collective { kind: run.kind, peer: transfer.envelope.rank })
        })
    }

    /// Lets every collective go on as far as it can.
    pub(in crate::ompi::endpoint) fn run_collectives(&mut self) {
        while let Some(command) = self.mailbox.collectives.next_command() {
            match command {
                Command::Send { to, source, loan } if self.send_loan_now(to, source, loan) => {}
                Command::Receive { from, loan } if self.receive_loan_now(from, loan).is_some() => {}
                Command::Send { to, source, loan } => {
                    let mode = Mode { source, synchronous: false };
                    let request =
                        self.start_send(to, Payload::Collective(loan), mode, Interest::None);
                    self.mailbox.collectives.started(loan, request);
                }
                Command::Receive { from, loan } => {
                    let request = self.start_receive(from.into(), Target::Collective(loan));
                    self.mailbox.collectives.started(loan, request);
                }
                Command::Cancel(request) => _ = self.cancel(request),
                Command::Detach(slot) => self.detach_collective(slot),
                Command::AdvanceJoint(slot) => self.advance_joint(slot),
                Command::RestartContext(context) => {
                    self.peers.restart_context(context, &mut self.links, &mut self.mailbox);
                }
                Command::End(slot, collected) => self.mailbox.collected(slot, collected),
            }
        }
    }

    /// Has a run go on from a copy of its values, if they are shared.
    #[cold]
    pub(in crate::ompi::endpoint) fn detach_collective(&mut self, slot: u32) {
        let transfers = &self.mailbox.collectives.runs[slot as usize].transfers;
        // A peer may have been offered the old address.
        for request in Vec::from_iter(transfers.iter().filter_map(|transfer| transfer.request)) {
            self.release_shared(request);
        }
        self.mailbox.collectives.runs[slot as usize].callers_task().values.detach();
    }

    /// Reports new strays if it is time to, and says whether it was.
    #[inline]
    pub(in crate::ompi::endpoint) fn watch_strays(&mut self, now: Time) -> bool {
        let has_expired = self.mailbox.collectives.strays.has_expired(now);
        if has_expired {
            self.report_strays();
        }
        has_expired
    }

    #[cold]
    fn report_strays(&mut self) {
        self.fail_overtaken_collectives();
        let is_in_collective = self.awaited_in_collectives().next().is_some();
        for stray in self.strays() {
            let watch = &mut self.mailbox.collectives.strays;
            if watch.is_due(stray.kind, is_in_collective) {
                self.mailbox.report(Event::Stray { stray });
            }
        }
    }

    fn start_collective(
        &mut self,
        communicator: Communicator,
        form: Form<'_>,
        mut values: Values,
    ) -> Request {
        let kind = form.call.kind();
        if kind.tag().is_none() {
            self.reclaim_contexts();
        }
        let request = self.mailbox.requests.add(Work::New, Interest::Wanted);
        let started = match self.refusal(Some(self.name.rank)) {
            Some(error) => Err(error.into()),
            None => {
                let start = Start { request: request.slot, communicator, form };
                self.mailbox.collectives.start(start, &mut values)
            }
        };
        match started {
            Ok(slot) => {
                self.mailbox.requests.entry(request.slot).work = Work::Collective(slot);
                self.run_collectives();
            }
            Err(error) => {
                let refused = Collected { communicator: None, kind, values, result: Err(error) };
                self.mailbox.collected(request.slot, refused);
            }
        }
        request
    }

    /// Lets new communicators have the ids of freed ones whose receives have all ended.
    fn reclaim_contexts(&mut self) {
        if !self.mailbox.collectives.communicators.draining().is_empty() {
            let receives = self
                .mailbox
                .requests
                .receives()
                .filter(|(_, r)| !matches!(r.state, State::Failed(Cancelled)));
            let receiving = receives.map(|(_, receive)| receive.pattern.context).collect();
            self.mailbox.collectives.communicators.reclaim(&receiving);
        }
    }
}
