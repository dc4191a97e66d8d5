//! The core's ranks on a virtual clock, with kernels that go on while a rank computes.

use std::time::Duration;

use accelwire_core::ompi::collective::{Call, Op};
use accelwire_core::ompi::endpoint::shm::Neighbour;
use accelwire_core::ompi::endpoint::{Config, Event, Link, Request};
use accelwire_core::ompi::{Communicator, Rank, RecvBuf};
use accelwire_core::{Failure, FailureKind, Operation};

use super::{Ending, GiveUp, Job, Outcome, RANKS, Start, configure, shared_memory};
use crate::ompi::{Harness, OB1, Segments};

/// What a socket buffers in each direction.
const BUFFER_LEN: usize = 150;

/// A [`Job`] of the core's endpoints.
#[derive(Debug)]
pub struct Simulation {
    ranks: Vec<Harness>,
    /// Each direction of each connection, from one rank's link to another's.
    paths: Vec<[(usize, Link); 2]>,
    /// The output of sockets that were closed or reset before it had left.
    lost: Vec<Vec<u8>>,
}

impl Default for Simulation {
    fn default() -> Self {
        let mut config = Config::default();
        configure(&mut config);
        config.dialect = OB1;
        let rank = |rank| {
            let mut harness = Harness::new(rank as u32, RANKS as u32, config.clone());
            (harness.window, harness.reports_unacknowledged) = (BUFFER_LEN, true);
            harness.endpoint.keep_results(true);
            harness
        };
        Self { ranks: (0..RANKS).map(rank).collect(), paths: Vec::new(), lost: Vec::new() }
    }
}

impl Simulation {
    /// The first `count` ranks share a host. Unless all `are_ours`, rank 0 stands for a real rank, with
    /// which there are no goodbyes. Three such would wait for ever in a ring of unmatched sends, as real
    /// ones do.
    pub fn in_shared_memory(count: usize, are_ours: bool) -> Self {
        let (mut job, config) = (Self::default(), shared_memory());
        let segments = Segments::new(count, &config);
        for (us, rank) in job.ranks[..count].iter_mut().enumerate() {
            let neighbour = |n| Neighbour::new(Rank(n), are_ours || (us > 0 && n > 0), true);
            let all = Vec::from_iter((0..count as u32).map(neighbour));
            rank.endpoint.share_memory(segments.clone(), &all, config.clone());
        }
        job
    }

    fn has_finished(&self, rank: usize) -> bool {
        self.ranks[rank].events.contains(&Event::Finished)
    }

    /// Takes the dials to `rank`, or refuses them if it has gone.
    fn accept(&mut self, rank: usize) {
        for from in 0..RANKS {
            let dials = self.ranks[from].dials.extract_if(.., |dial| dial.1.0 as usize == rank);
            for (link, ..) in Vec::from_iter(dials) {
                if self.has_finished(rank) {
                    let refused = Failure::new(Operation::Dial, FailureKind::Refused);
                    self.ranks[from].endpoint.failed(link, refused);
                } else {
                    let ends = [(from, link), (rank, self.ranks[rank].accept())];
                    self.paths.extend([ends, [ends[1], ends[0]]]);
                }
            }
        }
    }

    /// Moves what the kernels can. A socket that is closed loses what it has not sent.
    fn carry(&mut self) {
        for [(from, out), (to, into)] in self.paths.clone() {
            let is_closed = self.ranks[from].closed.contains(&out);
            if self.ranks[to].closed.contains(&into) && !is_closed {
                continue;
            }
            let room = BUFFER_LEN.saturating_sub(self.ranks[to].wire(into).input.len());
            let wire = self.ranks[from].wire(out);
            if is_closed && !wire.output.is_empty() {
                self.lost.push(std::mem::take(&mut wire.output));
            }
            let bytes = Vec::from_iter(wire.output.drain(..room.min(wire.output.len())));
            let has_ended = wire.output_closed && wire.output.is_empty();
            let wire = self.ranks[to].wire(into);
            wire.input.extend(bytes);
            wire.ended |= has_ended;
        }
    }
}

impl Job for Simulation {
    type Request = Request;

    fn start(&mut self, rank: usize, start: Start) -> Request {
        let endpoint = &mut self.ranks[rank].endpoint;
        match start {
            Start::Send { to, bytes, synchronous: true } => endpoint.send_synchronous(to, bytes),
            Start::Send { to, bytes, .. } => endpoint.send(to, bytes),
            Start::Receive { pattern, capacity } => {
                let sized = capacity.map(|len| vec![0; len].into());
                endpoint.receive(pattern, sized.unwrap_or(RecvBuf::resizing(Vec::new())))
            }
            Start::Sum(value) => {
                let call = Call::Allreduce { op: Op::Sum };
                endpoint.collective(endpoint.world(), call, vec![value].into())
            }
            Start::Dup => endpoint.dup(endpoint.world()),
        }
    }

    fn take(&mut self, rank: usize, request: &mut Request) -> Option<Outcome> {
        self.ranks[rank].endpoint.take(Some(*request)).map(outcome)
    }

    fn give_up(&mut self, rank: usize, &mut request: &mut Request, how: GiveUp) {
        let endpoint = &mut self.ranks[rank].endpoint;
        match how {
            GiveUp::Interrupt => endpoint.interrupt(request),
            GiveUp::Abandon => assert!(endpoint.abandon(request)),
            GiveUp::Cancel => _ = endpoint.cancel(request),
        }
    }

    fn free(&mut self, rank: usize, communicator: Communicator) {
        self.ranks[rank].endpoint.free(communicator).expect("it is live");
    }

    fn end(&mut self, rank: usize, ending: Ending) {
        let endpoint = &mut self.ranks[rank].endpoint;
        match ending {
            Ending::Close => endpoint.shutdown(),
            Ending::Drop => endpoint.stop_waiting(),
            Ending::Abort => endpoint.abort(),
        }
    }

    fn verdict(&mut self, rank: usize) -> Option<bool> {
        self.has_finished(rank).then(|| self.ranks[rank].endpoint.delivery().is_ok())
    }

    fn run(&mut self, rank: usize) {
        for other in 0..RANKS {
            if self.has_finished(other) {
                self.ranks[rank].endpoint.process_ended(Rank(other as u32));
            }
        }
        self.accept(rank);
        self.carry();
        for &[(from, out), (to, into)] in self.paths.iter().filter(|path| path[0].0 == rank) {
            // Output that meets a closed socket is answered with a reset.
            if self.ranks[to].closed.contains(&into)
                && !self.ranks[from].wire(out).output.is_empty()
            {
                self.ranks[from]
                    .endpoint
                    .failed(out, Failure::new(Operation::Write, FailureKind::Reset));
            }
        }
        self.ranks[rank].run();
        self.carry();
    }

    fn pass(&mut self, time: Duration) {
        self.ranks.iter_mut().for_each(|rank| rank.now = rank.now + time);
    }

    fn delay(&self, rank: usize) -> String {
        self.ranks[rank].endpoint.delay(None).to_string()
    }

    fn has_lost(&self, bytes: &[u8]) -> bool {
        self.lost.iter().any(|output| output.windows(bytes.len()).any(|window| window == bytes))
    }
}

fn outcome(event: Event) -> Outcome {
    match event {
        Event::Sent { result, .. } => Outcome::Sent(result),
        Event::Received { buf, result, .. } => Outcome::Received(buf, result),
        Event::Collective { values, result, .. } => {
            Outcome::Collective(result.map(|made| (values.into_vec().unwrap_or_default(), made)))
        }
        event => unreachable!("{event:?} ends no request"),
    }
}
