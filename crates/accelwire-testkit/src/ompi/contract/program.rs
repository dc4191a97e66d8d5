//! The random program, and what must hold at its end.

use std::time::Duration;

use accelwire_core::ompi::endpoint::Error;
use accelwire_core::ompi::{Communicator, Context, Envelope, Pattern, Rank, Tag, collective};

use super::ledger::{Ledger, Message, Wish};
use super::{EAGER_LEN, Ending, GiveUp, Job, Outcome, RANKS, Start};

/// Every rank makes this many collectives. Every other one is a `dup`.
const COLLECTIVES: usize = 6;
const LENGTHS: [usize; 5] = [12, 40, EAGER_LEN, EAGER_LEN + 1, 900];
const UNUSED_TAG: Tag = Tag(2);
const TICK: Duration = Duration::from_millis(25);
const DAYS: Duration = Duration::from_secs(3 * 24 * 3600);

struct Program<'a, J: Job> {
    job: &'a mut J,
    ledger: Ledger,
    ranks: [RankState<J::Request>; RANKS],
    /// The duplicates up to this one have been freed.
    freed: usize,
}

struct RankState<R> {
    /// Oldest first.
    requests: Vec<(R, Purpose)>,
    collectives: usize,
    /// The collective under way, and whether it was interrupted.
    collective: Option<(R, bool)>,
    duplicates: Vec<Communicator>,
    ending: Option<Ending>,
}

#[derive(Clone, Copy)]
enum Purpose {
    Send(usize),
    Receive(Wish),
}

/// Runs a program of `steps` calls on a new job, and panics if a promise is broken. `pick(n)` gives
/// a number below `n`. It returns how many messages were received.
pub fn check(job: &mut impl Job, steps: usize, mut pick: impl FnMut(usize) -> usize) -> usize {
    let ranks = [(); RANKS].map(|()| RankState {
        requests: Vec::new(),
        collectives: 0,
        collective: None,
        duplicates: Vec::new(),
        ending: None,
    });
    let mut program = Program { job, ledger: Ledger::default(), ranks, freed: 0 };
    let endings =
        [&[][..], &[Ending::Close], &[Ending::Close, Ending::Drop, Ending::Abort]][pick(3)];
    // A close waits for the collectives, so most ranks end only after them.
    (0..steps)
        .for_each(|step| program.step(if step > steps * 3 / 4 { endings } else { &[] }, &mut pick));
    program.finish_collectives();
    (0..steps / 3).for_each(|_| program.step(endings, &mut pick));
    program.conclude();
    program.ledger.messages.iter().filter(|message| message.is_received).count()
}

impl<J: Job> Program<'_, J> {
    fn step(&mut self, endings: &[Ending], pick: &mut impl FnMut(usize) -> usize) {
        let rank = pick(RANKS);
        match pick(16) {
            0..4 => self.job.run(rank),
            4 => self.job.pass(if pick(4) == 0 { DAYS } else { TICK }),
            _ if self.ranks[rank].ending.is_some() => {}
            5 if !endings.is_empty() && pick(3) == 0 => {
                // Its last sends end, and then it does, while the others compute.
                (0..pick(6)).for_each(|_| self.send(rank, pick));
                (0..3).for_each(|_| self.job.run(rank));
                self.take_results(rank);
                self.end(rank, endings[pick(endings.len())]);
                for _ in 0..pick(4) {
                    self.job.run(rank);
                    self.job.pass(DAYS);
                }
            }
            5 => self.free(),
            6..9 => self.send(rank, pick),
            9..12 => self.receive(rank, pick),
            12 => self.collective(rank, pick(4)),
            choice => {
                let at = pick(self.ranks[rank].requests.len().max(1));
                let ways = [GiveUp::Interrupt, GiveUp::Abandon, GiveUp::Cancel];
                self.finish_request(rank, at, (choice == 13).then(|| ways[pick(3)]));
            }
        }
    }

    fn take_results(&mut self, rank: usize) {
        (0..self.ranks[rank].requests.len())
            .rev()
            .for_each(|at| self.finish_request(rank, at, None));
    }

    fn context(&self, rank: usize, communicator: usize) -> Context {
        let duplicate = communicator.checked_sub(1);
        duplicate.map_or(Context::WORLD, |n| self.ranks[rank].duplicates[n].context())
    }

    fn is_freed(&self, communicator: usize) -> bool {
        (1..=self.freed).contains(&communicator)
    }

    fn send(&mut self, from: usize, pick: &mut impl FnMut(usize) -> usize) {
        let communicator = pick(self.ranks[from].duplicates.len() + 1);
        let (to, tag) = ((from + 1 + pick(RANKS - 1)) % RANKS, Tag(pick(2) as i32));
        let (len, number) = (LENGTHS[pick(LENGTHS.len())], self.ledger.messages.len());
        let message =
            Message { from, to, communicator, tag, len, result: None, is_received: false };
        self.ledger.messages.push(message);
        let to = Envelope { context: self.context(from, communicator), rank: Rank(to as u32), tag };
        let (bytes, synchronous) = (self.ledger.bytes(number), pick(8) == 0);
        let mut request = self.job.start(from, Start::Send { to, bytes, synchronous });
        if self.is_freed(communicator) {
            let Some(Outcome::Sent(refusal @ Err(Error::Freed { .. }))) =
                self.job.take(from, &mut request)
            else {
                panic!("a send on a freed communicator was not refused");
            };
            return self.ledger.sent(number, refusal);
        }
        self.ranks[from].requests.push((request, Purpose::Send(number)));
    }

    fn receive(&mut self, rank: usize, pick: &mut impl FnMut(usize) -> usize) {
        let wish = Wish {
            communicator: pick(self.ranks[rank].duplicates.len() + 1),
            source: (pick(2) == 0).then(|| Rank(((rank + 1 + pick(RANKS - 1)) % RANKS) as u32)),
            tag: (pick(2) == 0).then(|| Tag(pick(2) as i32)),
            capacity: [None, Some(20), Some(1000)][pick(3)],
        };
        self.post(rank, wish);
    }

    fn post(&mut self, rank: usize, wish: Wish) {
        let Wish { communicator, source, tag, capacity } = wish;
        self.ledger.wishes.push((rank, wish));
        let pattern = Pattern { context: self.context(rank, communicator), source, tag };
        let request = self.job.start(rank, Start::Receive { pattern, capacity });
        self.ranks[rank].requests.push((request, Purpose::Receive(wish)));
    }

    /// Takes a request's result if that is ready, after giving up on it in some way.
    fn finish_request(&mut self, rank: usize, at: usize, give_up: Option<GiveUp>) {
        let Some((request, purpose)) = self.ranks[rank].requests.get_mut(at) else { return };
        give_up.inspect(|&how| self.job.give_up(rank, request, how));
        if give_up.is_some_and(|how| how != GiveUp::Cancel) {
            return drop(self.ranks[rank].requests.remove(at));
        }
        let (Some(outcome), purpose) = (self.job.take(rank, request), *purpose) else { return };
        self.ranks[rank].requests.remove(at);
        let error = match (purpose, outcome) {
            (Purpose::Send(number), Outcome::Sent(result)) => {
                self.ledger.sent(number, result);
                result.err()
            }
            (Purpose::Receive(wish), Outcome::Received(buf, result)) => match result {
                Ok(status) | Err(Error::Truncated { status, .. }) => {
                    assert_eq!(
                        result.is_ok(),
                        wish.capacity.is_none_or(|c| status.len <= c as u64)
                    );
                    assert_eq!(status.envelope.context, self.context(rank, wish.communicator));
                    let wishes =
                        self.ranks[rank].requests[..at].iter().filter_map(|(_, purpose)| {
                            if let Purpose::Receive(wish) = purpose { Some(*wish) } else { None }
                        });
                    return self.ledger.received(
                        (rank, wish),
                        &Vec::from_iter(wishes),
                        &buf,
                        status,
                    );
                }
                Err(Error::Cancelled) => None,
                Err(Error::Freed { .. }) if self.is_freed(wish.communicator) => None,
                Err(Error::NoPeers) if self.open_ranks().len() == 1 => None,
                Err(error) => {
                    self.ledger.bereft.push((rank, Wish { source: error.peer(), ..wish }));
                    Some(error)
                }
            },
            (_, outcome) => panic!("{outcome:?} ends another kind of request"),
        };
        // However slow a rank is, it is not taken for dead.
        if let Some(error) = error {
            let blamed = error.peer().map(|peer| self.ranks[peer.0 as usize].ending);
            assert!(matches!(blamed, Some(Some(_))), "rank {rank}: {error}");
        }
    }

    fn start_collective(&mut self, rank: usize, number: usize) -> J::Request {
        let sum = Start::Sum((100 * number + rank) as u64);
        self.job.start(rank, if number % 2 == 1 { Start::Dup } else { sum })
    }

    /// Starts the next collective, or else takes, interrupts, retries or abandons the present one.
    fn collective(&mut self, rank: usize, choice: usize) {
        let number = self.ranks[rank].collectives;
        let Some((mut request, mut is_interrupted)) = self.ranks[rank].collective.take() else {
            if number < COLLECTIVES {
                self.ranks[rank].collective = Some((self.start_collective(rank, number), false));
            }
            return;
        };
        match choice {
            1 if is_interrupted => {
                let mut retry = self.start_collective(rank, number);
                let outcome = self.job.take(rank, &mut retry);
                assert!(matches!(outcome, Some(Outcome::Collective(Err(_)))), "{outcome:?}");
            }
            // Once a rank has died, a collective may be refused at once, which leaves nothing to resume.
            1 if self.is_orderly() => {
                self.job.give_up(rank, &mut request, GiveUp::Interrupt);
                is_interrupted = true;
            }
            2 if number.is_multiple_of(2) => {
                self.ranks[rank].collectives += 1;
                return self.job.give_up(rank, &mut request, GiveUp::Abandon);
            }
            _ => {
                if let Some(Outcome::Collective(result)) = self.job.take(rank, &mut request) {
                    return self.collected(rank, result);
                }
            }
        }
        self.ranks[rank].collective = Some((request, is_interrupted));
    }

    fn collected(
        &mut self,
        rank: usize,
        result: Result<(Vec<u64>, Option<Communicator>), collective::Error>,
    ) {
        let (is_orderly, state) = (self.is_orderly(), &mut self.ranks[rank]);
        match result {
            Ok((_, Some(duplicate))) => state.duplicates.push(duplicate),
            Ok((sum, None)) => {
                let due: u64 = (0..RANKS).map(|rank| (100 * state.collectives + rank) as u64).sum();
                assert_eq!(sum, [due]);
            }
            Err(error) => {
                assert!(!is_orderly, "rank {rank}: {error}");
                self.ledger.told.extend(error.peer().map(|peer| (rank, peer.0 as usize)));
                state.collectives = COLLECTIVES;
            }
        }
        state.collectives += 1;
    }

    /// Frees the oldest duplicate everywhere, if that is a correct thing to do.
    fn free(&mut self) {
        let communicator = self.freed + 1;
        let is_unreceived = |m: &Message| m.communicator == communicator && !m.is_received;
        if self.ranks.iter().all(|rank| rank.ending.is_none() && rank.duplicates.len() > self.freed)
            && !self.ledger.messages.iter().any(is_unreceived)
        {
            (0..RANKS)
                .for_each(|rank| self.job.free(rank, self.ranks[rank].duplicates[self.freed]));
            self.freed = communicator;
        }
    }

    fn end(&mut self, rank: usize, ending: Ending) {
        if let Some((mut request, _)) = self.ranks[rank].collective.take() {
            self.job.give_up(rank, &mut request, GiveUp::Abandon);
            self.ranks[rank].collectives += 1;
        }
        // A rank that closes in good order plays its part in every collective, and waits for none.
        for number in
            (self.ranks[rank].collectives..COLLECTIVES).filter(|_| ending == Ending::Close)
        {
            let mut request = self.start_collective(rank, number);
            self.job.give_up(rank, &mut request, GiveUp::Abandon);
        }
        self.ranks[rank].requests.clear();
        self.ranks[rank].ending = Some(ending);
        self.job.end(rank, ending);
    }

    fn open_ranks(&self) -> Vec<usize> {
        (0..RANKS).filter(|&rank| self.ranks[rank].ending.is_none()).collect()
    }

    fn is_orderly(&self) -> bool {
        self.ranks.iter().all(|rank| rank.ending.is_none_or(|ending| ending == Ending::Close))
    }

    /// Lets every rank run until `is_done`, which also makes the ranks' calls.
    fn run_until(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        for _ in 0..20_000 {
            if is_done(self) {
                return;
            }
            (0..RANKS).for_each(|rank| self.job.run(rank));
            self.job.pass(TICK);
        }
        let owed = Vec::from_iter(self.owed().map(|number| &self.ledger.messages[number]));
        let ranks = Vec::from_iter((0..RANKS).map(|n| (self.ranks[n].ending, self.job.delay(n))));
        panic!("it hangs in {what}: {ranks:?}, and owes {owed:?}");
    }

    /// The messages that must still come to a rank that is open.
    fn owed(&self) -> impl Iterator<Item = usize> {
        (0..self.ledger.messages.len()).filter(|&number| {
            let Message { from, to, communicator, result, is_received, .. } =
                self.ledger.messages[number];
            let is_promised = match self.ranks[from].ending {
                None | Some(Ending::Close) => result.is_none_or(|result| result.is_ok()),
                Some(Ending::Drop) => result == Some(Ok(())),
                Some(Ending::Abort) => false,
            };
            let can_receive =
                self.ranks[to].ending.is_none() && communicator <= self.ranks[to].duplicates.len();
            is_promised && can_receive && !is_received
        })
    }

    /// Nothing is received meanwhile, so the budgets have to give way.
    fn finish_collectives(&mut self) {
        if self.is_orderly() {
            self.run_until("the collectives", |program| {
                program.free();
                let open = program.open_ranks();
                open.iter().for_each(|&rank| program.collective(rank, 0));
                open.iter().all(|&rank| program.ranks[rank].collectives >= COLLECTIVES)
            });
        }
    }

    fn conclude(&mut self) {
        self.run_until("receiving what was promised", |program| {
            for rank in program.open_ranks() {
                program.take_results(rank);
                let is_receive = |(_, purpose): &(_, _)| matches!(purpose, Purpose::Receive(_));
                let owed =
                    program.owed().map(|n| &program.ledger.messages[n]).find(|m| m.to == rank);
                let oldest = program.ranks[rank].requests.iter().position(is_receive);
                if let Some(&Message { from, communicator, .. }) = owed {
                    oldest.inspect(|&at| program.finish_request(rank, at, Some(GiveUp::Interrupt)));
                    let source = Some(Rank(from as u32));
                    program.post(rank, Wish { communicator, source, tag: None, capacity: None });
                } else if oldest.is_none() {
                    // It waits for the others in a call. One that computed for ever would hold them up.
                    let tag = Some(UNUSED_TAG);
                    program.post(rank, Wish { communicator: 0, source: None, tag, capacity: None });
                }
            }
            program.owed().next().is_none()
        });
        let ending = if self.is_orderly() { Ending::Close } else { Ending::Drop };
        let was_healthy = self.open_ranks().len() == RANKS;
        self.open_ranks().into_iter().for_each(|rank| self.end(rank, ending));
        // After a death, one rank may wait in a collective that another has given up.
        for rank in (0..RANKS).filter(|_| ending == Ending::Drop) {
            if self.ranks[rank].ending == Some(Ending::Close) {
                self.job.end(rank, Ending::Drop);
            }
        }
        let mut verdicts = [None; RANKS];
        self.run_until("closing", |program| {
            (0..RANKS).for_each(|rank| {
                verdicts[rank] = verdicts[rank].or_else(|| program.job.verdict(rank))
            });
            verdicts.iter().all(Option::is_some)
        });
        assert!(!was_healthy || verdicts == [Some(true); RANKS], "a false alarm: {verdicts:?}");
        for (number, message) in self.ledger.messages.iter().enumerate() {
            let Message { from, to, len, result, .. } = *message;
            let is_told = matches!(result, Some(Err(_))) || self.ledger.told.contains(&(from, to));
            let is_lost = self.ledger.was_never_matched(message)
                || (!message.is_received
                    && self.job.has_lost(&self.ledger.bytes(number)[len - 8..]));
            assert!(
                !is_lost || is_told || verdicts[from] == Some(false),
                "{message:?} was lost in silence"
            );
        }
    }
}
