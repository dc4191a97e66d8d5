//! The endpoint's calls for collectives and communicators, and the carrying out of their commands.

use alloc::vec::Vec;

use super::run::Phase;
use super::{Command, Start, Stray};
use crate::Time;
use crate::ompi::collective::{Call, Error, Kind, Values};
use crate::ompi::communicator::Agreement;
use crate::ompi::endpoint::buffers::{Payload, Target};
use crate::ompi::endpoint::event::Place;
use crate::ompi::endpoint::outgoing::Mode;
use crate::ompi::endpoint::{Endpoint, Event, Request, Stage};
use crate::ompi::{Communicator, Context, Envelope};

/// Every member of a communicator must start the same collectives in the same order. Those of one
/// communicator run one after another, and those of different ones side by side.
///
/// To real ranks they are the blocking forms, such as `MPI_Barrier`, and not `MPI_Ibarrier`. None can
/// be cancelled, but an [abandoned](Self::abandon) one runs to its end without an event. Let them end
/// before a [`shutdown`](Self::shutdown), which fails them.
impl Endpoint {
    /// The communicator of all the job's ranks.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub fn world(&self) -> Communicator {
        let world = self.mailbox.collectives.communicators.get(Context::WORLD);
        world.expect("it cannot be freed").handle
    }

    /// Starts a collective. It ends with [`Event::Collective`], which has the result in place of
    /// `values`. Give a `Vec` with `into()`, which copies nothing.
    pub fn collective(
        &mut self,
        communicator: Communicator,
        call: Call<'_>,
        values: Values,
    ) -> Request {
        self.start_collective(communicator, call.kind(), Ok((Some(call), None)), values)
    }

    /// Starts to make a communicator with the same ranks as `parent`. It is a collective of
    /// `parent`, whose [`Event::Collective`] has the new communicator.
    #[doc(alias = "MPI_Comm_dup")]
    pub fn dup(&mut self, parent: Communicator) -> Request {
        self.reclaim_contexts();
        let work = Ok((None, Some(Agreement::dup())));
        self.start_collective(parent, Kind::CommDup, work, Vec::<i32>::new().into())
    }

    /// As [`dup`](Self::dup), but the new communicator has only the ranks that give the same
    /// `colour`, in order of `key` and then of their rank in `parent`. With no colour we get none.
    #[doc(alias = "MPI_Comm_split")]
    pub fn split(&mut self, parent: Communicator, colour: Option<u32>, key: i32) -> Request {
        self.reclaim_contexts();
        let split = Agreement::split(colour, key);
        let values = split.as_ref().map_or(Vec::new(), |(_, ours)| ours.to_vec());
        let work = split.map(|(agreement, _)| (Some(Call::Allgather), Some(agreement)));
        self.start_collective(parent, Kind::CommSplit, work, values.into())
    }

    /// Gives up a communicator. Its requests go on, and new ones are refused. Nothing is sent.
    #[doc(alias = "MPI_Comm_free")]
    pub fn free(&mut self, communicator: Communicator) -> Result<(), Error> {
        self.mailbox.collectives.communicators.free(communicator)
    }

    /// All that a collective waits for: a [`Stage::Collective`] for each rank, and after it what
    /// holds up the transfer, unless that is just a message that has not come.
    pub fn collective_stages(&self, request: Request) -> Vec<Stage> {
        let Some(run) = self.mailbox.collectives.awaited(request) else { return Vec::new() };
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

    /// The messages that wait for collectives which this rank has not started, in order. When a wait
    /// times out, they are a likely cause.
    pub fn strays(&self) -> Vec<Stray> {
        let stray = |message @ Envelope { context, rank: peer, tag }| {
            let kind = Kind::of_tag(tag).filter(|_| !self.mailbox.collectives.expects(message))?;
            Some(Stray { kind, peer, context })
        };
        let mut strays: Vec<Stray> = self.mailbox.matcher.envelopes().filter_map(stray).collect();
        strays.sort_unstable();
        strays.dedup();
        strays
    }

    /// The first of [`collective_stages`](Self::collective_stages) to have been started.
    #[inline]
    pub(in crate::ompi::endpoint) fn collective_stage(&self, request: Request) -> Option<Stage> {
        let run = self.mailbox.collectives.awaited(request)?;
        // Between input and the next poll, all of its transfers may have ended.
        let transfer = run.transfers.iter().find(|t| !t.has_ended).or(run.transfers.last());
        let peer = transfer.map_or(self.name.rank, |transfer| transfer.envelope.rank);
        Some(Stage::Collective { kind: run.kind, peer })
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
                Command::Send { to, source, loan } => {
                    let mode = Mode { source, synchronous: false };
                    let request = self.start_send(to, Payload::Collective(loan), mode);
                    self.mailbox.collectives.started(loan, request);
                }
                Command::Receive { from, loan } => {
                    let request = self.start_receive(from.into(), Target::Collective(loan));
                    self.mailbox.collectives.started(loan, request);
                }
                Command::Cancel(request) => _ = self.cancel(request),
                Command::RestartContext(context) => self.restart_context(context),
                Command::End(event) => {
                    if event
                        .request()
                        .is_some_and(|request| self.mailbox.is_unwanted(request, false))
                    {
                        self.mailbox.put_back(event);
                    } else {
                        self.mailbox.report(event);
                    }
                }
            }
        }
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
        kind: Kind,
        work: Result<(Option<Call<'_>>, Option<Agreement>), Error>,
        mut values: Values,
    ) -> Request {
        self.requests += 1;
        let number = self.requests;
        let started = match self.peers.obstacle(Some(self.name.rank)) {
            Some(error) => Err(error.into()),
            None => work.and_then(|(call, agreement)| {
                let start = Start { request_number: number, communicator, kind, call, agreement };
                self.mailbox.collectives.start(start, &mut values)
            }),
        };
        match started {
            Ok(slot) => {
                self.run_collectives();
                Request { number, place: Place::Collective(slot) }
            }
            Err(error) => {
                let request = Request { number, place: Place::Nowhere };
                self.mailbox.report(Event::Collective {
                    request,
                    kind,
                    values,
                    result: Err(error),
                });
                request
            }
        }
    }

    /// Lets new communicators have the ids of freed ones whose receives have all ended.
    fn reclaim_contexts(&mut self) {
        if !self.mailbox.collectives.communicators.draining().is_empty() {
            let receiving = self.mailbox.receiving_contexts().collect();
            self.mailbox.collectives.communicators.reclaim(&receiving);
        }
    }
}
