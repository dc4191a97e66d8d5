//! Generated jobs with one known fault, of which any part is hidden, and which are cut off anywhere.
//!
//! The rule: a finding's `ranks` holds the culprit or is empty, and a correct job has no finding.
//! A rank that waits for a call's very first message counts as a culprit, as no capture can tell it from
//! one. `JOBS=20000` runs more jobs, and `SEED` says from which seed.

mod program;
mod run;

use std::collections::BTreeMap;
use std::time::Duration;

use accelwire_core::ompi::collective::{Call, Op};
use accelwire_core::ompi::observer::{Ending, Finding, FindingKind};
use accelwire_core::ompi::{Name, Rank};
use fastrand::Rng;
use program::Communicator::{self, Copy, Half, World};
use program::Statement::{self, *};
use program::{ALLREDUCE, Script, Step};
use run::{JOB, Run, Watch, observe, run};

const LONG_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
struct Job {
    /// By rank.
    hosts: Vec<u8>,
    has_han: bool,
    program: Vec<Statement>,
    culprit: u32,
    /// In which statement it goes wrong, and how.
    fault: Option<(usize, Fault)>,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    StuckBefore,
    /// After so many of the statement's steps, as by `SIGSTOP`.
    StoppedWithin(usize),
    Skips,
    Repeats,
    /// Another call, root, communicator or tag.
    Runs(Statement),
}

fn collective(communicator: Communicator, rng: &mut Rng) -> Statement {
    let (root, count) =
        (Rank(rng.u32(..2) * rng.u32(..64)), [1, 1, 16, 700, 20_000][rng.usize(..5)]);
    let calls = [
        Call::Barrier,
        ALLREDUCE,
        ALLREDUCE,
        Call::Allgather,
        Call::Alltoall,
        Call::Bcast { root },
        Call::Reduce { op: Op::Sum, root },
        Call::Gather { root },
        Call::Scatter { count, root },
    ];
    Collective(communicator, rng.choice(calls).unwrap(), count)
}

fn statement(rng: &mut Rng) -> Statement {
    match rng.u32(..12) {
        0 | 1 => Halo([64, 64, 100_000][rng.usize(..3)], 1),
        2 => Agree,
        3 => Report,
        other => collective([World, World, Copy, Half][other as usize % 4], rng),
    }
}

impl Job {
    /// A loop of a few statements, of which one synchronizes all ranks, as in most solvers.
    fn generate(rng: &mut Rng) -> Self {
        let (size, host_count) =
            (if rng.u8(..) < 4 { rng.u32(17..40) } else { rng.u32(2..13) }, rng.u32(1..5));
        let is_by_node = rng.u8(..4) == 0;
        let host =
            |rank| if is_by_node { rank % host_count } else { rank * host_count / size } as u8;
        let mut body: Vec<_> = (0..rng.u32(1..4)).map(|_| statement(rng)).collect();
        body.push(Collective(World, rng.choice([Call::Barrier, ALLREDUCE]).unwrap(), 1));
        let mut program = vec![Agree];
        program.extend((0..rng.u32(..4)).map(|_| statement(rng)));
        program.extend(body.repeat(rng.usize(1..4)));
        Self {
            hosts: (0..size).map(host).collect(),
            has_han: rng.u8(..3) == 0,
            program,
            culprit: rng.u32(..size),
            fault: None,
        }
    }

    fn with_fault(self, rng: &mut Rng) -> Self {
        let at = rng.usize(..self.program.len());
        let fault = match (rng.u32(..8), self.program[at]) {
            (0, _) => Fault::StoppedWithin(rng.usize(..8)),
            (1, _) => Fault::Skips,
            (2, _) => Fault::Repeats,
            (3, Collective(communicator, ..)) => Fault::Runs(collective(communicator, rng)),
            (4, Collective(World, call, count)) => Fault::Runs(Collective(Copy, call, count)),
            (3 | 4, Halo(len, _)) => Fault::Runs(Halo(len, 9)),
            _ => Fault::StuckBefore,
        };
        Self { fault: Some((at, fault)), ..self }
    }

    fn steps(&self, rank: u32) -> Vec<Step> {
        let steps = |program: &[_]| Script::new(rank, &self.hosts, self.has_han, program).steps;
        let mut program = Vec::from_iter(self.program.iter().copied().enumerate());
        let Some((at, fault)) = self.fault.filter(|_| rank == self.culprit) else {
            return steps(&program);
        };
        match fault {
            Fault::StuckBefore => program[at].1 = Sleep,
            Fault::StoppedWithin(more) => {
                let done =
                    steps(&program[..=at]).into_iter().take(steps(&program[..at]).len() + 1 + more);
                return done.chain([Step::Sleep]).collect();
            }
            Fault::Skips => _ = program.remove(at),
            Fault::Repeats => program.insert(at, program[at]),
            Fault::Runs(other) => program[at].1 = other,
        }
        steps(&program)
    }

    fn run(&self, rng: &mut Rng) -> Option<Run> {
        run((0..self.hosts.len() as u32).map(|rank| self.steps(rank)).collect(), rng)
    }

    fn everywhere(&self) -> Watch {
        Watch { hosts: self.hosts.clone(), has_shared_memory: false, sees_the_end: false }
    }

    fn somewhere(&self, rng: &mut Rng) -> Watch {
        let hosts = (0..rng.u32(1..4)).map(|_| self.hosts[rng.usize(..self.hosts.len())]).collect();
        Watch { hosts, has_shared_memory: rng.bool(), sees_the_end: true }
    }

    /// The findings after the first `len` messages of `run`, and `silence`.
    fn findings(&self, run: &Run, len: usize, watch: &Watch, silence: Duration) -> Vec<Finding> {
        let (mut observer, end) = observe(&run.wire[..len], &self.hosts, watch);
        if let Some(rank) = run.has_unread.filter(|_| watch.sees_the_end && silence >= LONG_AFTER) {
            observer.note_outside_mpi(Name { job: JOB, rank: Rank(rank) });
        }
        let Some(job) = observer.job(JOB) else { return Vec::new() };
        let findings = job.findings(end + silence, Ending::Open);
        let suspects =
            if findings.is_empty() { job.suspects(end + silence, Ending::Open) } else { vec![] };
        assert!(suspects.iter().all(|suspect| suspect.evidence.contains("if the job hung")));
        for found in findings.iter().chain(&suspects) {
            let is_in_job = |rank: &Rank| (rank.0 as usize) < self.hosts.len();
            assert!(
                found.ranks.len() <= 2 && found.ranks.iter().chain(&found.waiting).all(is_in_job),
                "{found:?} in {self:?}"
            );
        }
        findings
    }
}

fn seeds() -> std::ops::Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("SEED", 0);
    first..first + number("JOBS", 400)
}

#[test]
fn a_correct_job_has_no_finding() {
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let mut job = Job::generate(rng);
        job.program.truncate(rng.usize(1..=job.program.len()));
        let run = job.run(rng).unwrap();
        assert!(!run.hangs);
        for watch in [job.everywhere(), job.somewhere(rng)] {
            let (all, cut) = (run.wire.len(), rng.usize(..=run.wire.len()));
            for (len, silence) in [(all, LONG_AFTER), (cut, Duration::from_secs(1))] {
                assert_eq!(
                    job.findings(&run, len, &watch, silence),
                    [],
                    "seed {seed}: {job:?}, {watch:?}"
                );
            }
        }
    }
}

#[test]
fn a_finding_names_the_culprit_or_nobody() {
    let (mut hangs, mut named, mut alone, mut untraced) = (0, 0, 0, 0);
    let mut wrong = BTreeMap::new();
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let job = Job::generate(rng).with_fault(rng);
        let Some(run) = job.run(rng).filter(|run| run.hangs) else { continue };
        let (all, cut, culprit) = (run.wire.len(), rng.usize(..=run.wire.len()), Rank(job.culprit));
        let views = [
            (all, job.everywhere(), LONG_AFTER),
            (all, Watch { sees_the_end: true, ..job.everywhere() }, LONG_AFTER),
            (all, job.somewhere(rng), LONG_AFTER),
            (cut, job.somewhere(rng), Duration::from_secs(1)),
        ];
        let findings = views.map(|(len, watch, silence)| {
            let findings = job.findings(&run, len, &watch, silence);
            for found in findings.iter().filter(|found| !found.ranks.is_empty()) {
                let is_stuck =
                    |rank: &Rank| *rank == culprit || run.waiting_without_trace.contains(&rank.0);
                if !found.ranks.iter().any(is_stuck) {
                    let report =
                        format!("seed {seed}: {:?}: {found} in {job:?}, {watch:?}", found.ranks);
                    wrong.insert(seed, report);
                }
                untraced += usize::from(
                    !found.ranks.contains(&culprit)
                        && len == all
                        && !watch.sees_the_end
                        && !wrong.contains_key(&seed),
                );
            }
            findings
        });
        let ranks = findings[1].first().map_or(&[][..], |found| &found.ranks);
        (hangs, named, alone) = (
            hangs + 1,
            named + usize::from(!ranks.is_empty()),
            alone + usize::from(ranks.len() == 1),
        );
    }
    println!(
        "{hangs} hangs: {named} with ranks, {alone} with one, {untraced} with only a rank that waits unseen"
    );
    println!("{} wrong: {wrong:#?}", wrong.len());
    assert!(wrong.is_empty() && untraced <= hangs / 1000 && 3 * named >= hangs);
}

fn verdict(
    size: u32,
    program: &[Statement],
    culprit: u32,
    fault: Fault,
) -> Option<(FindingKind, Vec<Rank>)> {
    let warm_up = [
        Collective(Copy, Call::Alltoall, 1),
        Collective(World, ALLREDUCE, 5000),
        Collective(World, Call::Barrier, 0),
    ];
    let (program, fault) = ([&warm_up, program].concat(), Some((warm_up.len(), fault)));
    let job = Job { hosts: vec![0; size as usize], has_han: false, program, culprit, fault };
    let run = job.run(&mut Rng::with_seed(1))?;
    let first = job.findings(&run, run.wire.len(), &job.everywhere(), LONG_AFTER).pop()?;
    Some((first.kind, first.ranks))
}

#[test]
fn whoever_skips_a_synchronizing_collective_is_named_alone() {
    let calls = [
        (Call::Barrier, 0),
        (ALLREDUCE, 1),
        (ALLREDUCE, 40),
        (ALLREDUCE, 5000),
        (Call::Allgather, 1),
        (Call::Alltoall, 1),
    ];
    for size in [4, 6, 7, 8, 11, 16, 19] {
        for ((call, count), culprit) in
            calls.into_iter().flat_map(|call| [0, 1, size / 2, size - 1].map(|rank| (call, rank)))
        {
            let (kind, ranks) =
                verdict(size, &[Collective(World, call, count)], culprit, Fault::Skips).unwrap();
            let is_alone = ranks == [Rank(culprit)];
            assert!(
                kind == FindingKind::AbsentFromCollective && is_alone,
                "{size} ranks, {call:?} of {count}, {culprit}: {ranks:?}"
            );
        }
    }
}

#[test]
fn so_it_is_in_a_large_job() {
    for (size, call) in [(70, Call::Barrier), (100, ALLREDUCE), (130, ALLREDUCE)] {
        let expected = Some((FindingKind::AbsentFromCollective, vec![Rank(41)]));
        assert_eq!(
            verdict(size, &[Collective(World, call, 1)], 41, Fault::StuckBefore),
            expected,
            "{size}"
        );
    }
}

#[test]
fn a_rank_in_another_collective_is_a_mismatch() {
    for (size, culprit) in [4, 6, 9, 16].into_iter().flat_map(|size| [(size, 1), (size, size - 1)])
    {
        for other in [Call::Barrier, Call::Allgather]
            .map(|call| Collective(World, call, 1))
            .into_iter()
            .chain([Collective(Copy, ALLREDUCE, 1)])
        {
            let (kind, ranks) =
                verdict(size, &[Collective(World, ALLREDUCE, 1)], culprit, Fault::Runs(other))
                    .unwrap();
            assert_eq!(ranks[0], Rank(culprit), "{size} ranks, {other:?}");
            // A rank that begins with a receive does not show which call it is in.
            let is_silent = (size, culprit) == (6, 1) || (size, culprit) == (9, 1);
            assert!(
                kind == FindingKind::CollectiveMismatch || is_silent,
                "{size} ranks, {other:?}"
            );
        }
    }
}

#[test]
fn a_wrong_call_is_not_blamed_on_a_rank_that_waits_in_the_right_one() {
    let reduce = Call::Reduce { op: Op::Sum, root: Rank(1) };
    let program = [Collective(Half, reduce, 1), Collective(World, Call::Barrier, 1)];
    for (size, other) in [(5, ALLREDUCE), (5, Call::Barrier), (4, Call::Allgather)] {
        let (_, ranks) =
            verdict(size, &program, 1, Fault::Runs(Collective(Half, other, 1))).unwrap();
        assert!(ranks.is_empty() || ranks.contains(&Rank(1)), "{other:?}: {ranks:?}");
    }
}

#[test]
fn whoever_skips_a_reduce_is_named() {
    for (size, culprit, root) in [(4, 3, 0), (7, 5, 0), (7, 1, 3), (12, 9, 2)] {
        let program = [Call::Reduce { op: Op::Sum, root: Rank(root) }, Call::Barrier]
            .map(|call| Collective(World, call, 1));
        let (_, ranks) = verdict(size, &program, culprit, Fault::Skips).unwrap();
        // Four ranks reduce along a chain, so with its first link missing the call leaves no trace.
        let is_right = if size == 4 { ranks.is_empty() } else { ranks == [Rank(culprit)] };
        assert!(is_right, "{size}: {ranks:?}");
    }
}
