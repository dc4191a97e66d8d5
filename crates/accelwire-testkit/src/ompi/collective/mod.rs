//! A plain model of what each collective gives, and an interpreter that runs all ranks' plans.

mod interpreter;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Call, Caller, Config, Kind, Op, Plan};

/// The collectives that have plans.
pub const KINDS: [Kind; 12] = [
    Kind::Barrier,
    Kind::Bcast,
    Kind::Reduce,
    Kind::Allreduce,
    Kind::Gather,
    Kind::Gatherv,
    Kind::Scatter,
    Kind::Scatterv,
    Kind::Allgather,
    Kind::Allgatherv,
    Kind::Alltoall,
    Kind::Alltoallv,
];

/// One collective, with every rank's arguments and values. Reductions are sums.
#[derive(Clone, Debug)]
pub struct Case {
    kind: Kind,
    count: usize,
    root: usize,
    /// For the `v` forms, how many values each rank gives or gets.
    counts: Vec<usize>,
    /// For an alltoallv, each rank's counts to send and to receive.
    exchanges: Vec<[Vec<usize>; 2]>,
    values: Vec<Vec<u64>>,
}

impl Case {
    /// `seed` chooses the root and the values, and shares of up to `count` for the `v` forms.
    pub fn new(kind: Kind, size: usize, count: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let root = rng.usize(..size);
        let mut random_counts = || (0..size).map(|_| rng.usize(..=count)).collect::<Vec<_>>();
        let counts = random_counts();
        let senders = if kind == Kind::Alltoallv { size } else { 0 };
        let sent: Vec<_> = (0..senders).map(|_| random_counts()).collect();
        let received = |to: usize| sent.iter().map(|counts| counts[to]).collect();
        let exchanges = (0..senders).map(|rank| [sent[rank].clone(), received(rank)]).collect();
        let len = |rank: usize| match kind {
            Kind::Barrier => 0,
            Kind::Scatter | Kind::Scatterv if rank != root => 0,
            Kind::Scatter | Kind::Alltoall => count * size,
            Kind::Scatterv => counts.iter().sum(),
            Kind::Gatherv | Kind::Allgatherv => counts[rank],
            Kind::Alltoallv => sent[rank].iter().sum(),
            _ => count,
        };
        let values = (0..size).map(|rank| (0..len(rank)).map(|_| rng.u64(..)).collect()).collect();
        Self { kind, count, root, counts, exchanges, values }
    }

    /// The call that `rank` makes.
    pub fn call(&self, rank: usize) -> Call<'_> {
        let (root, count, counts) = (Rank(self.root as u32), self.count, &self.counts[..]);
        match self.kind {
            Kind::Barrier => Call::Barrier,
            Kind::Bcast => Call::Bcast { root },
            Kind::Reduce => Call::Reduce { op: Op::Sum, root },
            Kind::Allreduce => Call::Allreduce { op: Op::Sum },
            Kind::Gather => Call::Gather { root },
            Kind::Gatherv => Call::Gatherv { counts, root },
            Kind::Scatter => Call::Scatter { count, root },
            Kind::Scatterv => Call::Scatterv { counts, count: counts[rank], root },
            Kind::Allgather => Call::Allgather,
            Kind::Allgatherv => Call::Allgatherv { counts },
            Kind::Alltoall => Call::Alltoall,
            Kind::Alltoallv => {
                let [send_counts, receive_counts] = &self.exchanges[rank];
                Call::Alltoallv { send_counts, receive_counts }
            }
            other => panic!("{other} has no plan"),
        }
    }

    /// The values that `rank` puts in.
    pub fn values(&self, rank: usize) -> &[u64] {
        &self.values[rank]
    }

    /// What `rank` must end with.
    pub fn expected(&self, rank: usize) -> Vec<u64> {
        let (count, all) = (self.count, &self.values);
        let share = |values: &[u64], counts: &[usize]| {
            values[counts[..rank].iter().sum()..][..counts[rank]].to_vec()
        };
        match self.kind {
            Kind::Reduce | Kind::Gather | Kind::Gatherv if rank != self.root => all[rank].clone(),
            Kind::Bcast => all[self.root].clone(),
            Kind::Reduce | Kind::Allreduce => (0..count)
                .map(|at| all.iter().fold(0_u64, |sum, values| sum.wrapping_add(values[at])))
                .collect(),
            Kind::Scatter => all[self.root][rank * count..][..count].to_vec(),
            Kind::Scatterv => share(&all[self.root], &self.counts),
            Kind::Alltoall => {
                all.iter().flat_map(|v| &v[rank * count..][..count]).copied().collect()
            }
            Kind::Alltoallv => (all.iter().zip(&self.exchanges))
                .flat_map(|(values, [sent, _])| share(values, sent))
                .collect(),
            _ => all.concat(),
        }
    }

    /// Runs every rank's plan, and panics unless each ends with what the model says.
    ///
    /// Each value stands for an element of `element_size` bytes, so the algorithms for large
    /// messages cost no more to test than the others. With `han`, that size must divide 4.
    pub fn check_plans(&self, element_size: usize, han: bool, config: &Config) {
        let size = self.values.len();
        let plan = |rank: usize| {
            let count = self.values[rank].len();
            let mut caller = Caller::new(Rank(rank as u32), size as u32, count, element_size);
            caller.han_pending = han;
            Plan::new(self.call(rank), caller, config).expect("the arguments are valid")
        };
        let plans: Vec<Plan> = (0..size).map(plan).collect();
        let (kind, count, root) = (self.kind, self.count, self.root);
        let name = format!("{kind} of {count} x {element_size} bytes, root {root} of {size}");
        assert!(plans.iter().all(|plan| plan.checks_han() == plans[0].checks_han()), "{name}");
        let ends = interpreter::run(&plans, &self.values, element_size)
            .unwrap_or_else(|fault| panic!("{name}: {fault}"));
        let same_for_all = matches!(kind, Kind::Allreduce | Kind::Allgather | Kind::Allgatherv);
        let common = same_for_all.then(|| self.expected(0));
        for (rank, end) in ends.into_iter().enumerate() {
            let expected = common.clone().unwrap_or_else(|| self.expected(rank));
            assert!(end.result == expected, "{name}: rank {rank} has a wrong result");
            assert!(kind != Kind::Barrier || end.heard_from_all, "{name}: rank {rank} left early");
        }
    }
}
