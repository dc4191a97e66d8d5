//! A plain model of what each collective gives, and an interpreter that runs all ranks' plans.

mod interpreter;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Call, Caller, Config, Error, Form, Han, Kind, Op, Plan};

/// The collectives that have plans.
pub const KINDS: [Kind; 16] = [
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
    Kind::Scan,
    Kind::Exscan,
    Kind::ReduceScatter,
    Kind::ReduceScatterBlock,
];

/// One collective, with every rank's arguments and values.
#[derive(Clone, Debug)]
pub struct Case {
    /// Whether it is the non-blocking form.
    pub is_non_blocking: bool,
    /// Whether it is the form with `MPI_IN_PLACE`.
    pub is_in_place: bool,
    /// A reduction is a sum if this is set, as it is at first, and else one that does not commute.
    pub commutes: bool,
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
            Kind::Scatter | Kind::Alltoall | Kind::ReduceScatterBlock => count * size,
            Kind::Scatterv | Kind::ReduceScatter => counts.iter().sum(),
            Kind::Gatherv | Kind::Allgatherv => counts[rank],
            Kind::Alltoallv => sent[rank].iter().sum(),
            _ => count,
        };
        let values = (0..size).map(|rank| (0..len(rank)).map(|_| rng.u64(..)).collect()).collect();
        let (is_non_blocking, is_in_place, commutes) = (false, false, true);
        Self {
            is_non_blocking,
            is_in_place,
            commutes,
            kind,
            count,
            root,
            counts,
            exchanges,
            values,
        }
    }

    /// The same call in a form, and with a reduction, that the low three bits of `choice` pick.
    #[must_use]
    pub fn varied(self, choice: u8) -> Self {
        let [is_non_blocking, is_in_place, is_ordered] = [1, 2, 4].map(|bit| choice & bit != 0);
        Self { is_non_blocking, is_in_place, commutes: !is_ordered, ..self }
    }

    /// The call that `rank` makes.
    pub fn call(&self, rank: usize) -> Form<'_> {
        let (root, count, counts) = (Rank(self.root as u32), self.count, &self.counts[..]);
        let op = if self.commutes { Op::Sum } else { Op::in_rank_order(&compose) };
        let mut form = Form::from(match self.kind {
            Kind::Barrier => Call::Barrier,
            Kind::Bcast => Call::Bcast { root },
            Kind::Reduce => Call::Reduce { op, root },
            Kind::Allreduce => Call::Allreduce { op },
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
            Kind::Scan => Call::Scan { op },
            Kind::Exscan => Call::Exscan { op },
            Kind::ReduceScatter => Call::ReduceScatter { counts, op },
            Kind::ReduceScatterBlock => Call::ReduceScatterBlock { op },
            other => panic!("{other} has no plan"),
        });
        (form.is_non_blocking, form.is_in_place) = (self.is_non_blocking, self.is_in_place);
        form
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
        let total = |ranks: usize, at: std::ops::Range<usize>| -> Vec<u64> {
            let of =
                |at: usize| all[..ranks].iter().map(|values| values[at]).reduce(self.combine());
            at.filter_map(of).collect()
        };
        match self.kind {
            Kind::Exscan if rank == 0 => all[0].clone(),
            Kind::Reduce | Kind::Gather | Kind::Gatherv if rank != self.root => all[rank].clone(),
            Kind::Bcast => all[self.root].clone(),
            Kind::Reduce | Kind::Allreduce => total(all.len(), 0..count),
            Kind::Scan => total(rank + 1, 0..count),
            Kind::Exscan => total(rank, 0..count),
            Kind::ReduceScatterBlock => total(all.len(), rank * count..(rank + 1) * count),
            Kind::ReduceScatter => {
                let start = self.counts[..rank].iter().sum();
                total(all.len(), start..start + self.counts[rank])
            }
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
    /// messages cost no more to test than the others.
    ///
    /// `hans` is empty, or has each rank's. A call that real ranks would get wrong is only refused.
    pub fn check_plans(&self, element_size: usize, hans: &mut [Han], config: &Config) {
        let (size, kind, count) = (self.values.len(), self.kind, self.count);
        let plan = |rank: usize| {
            let count = self.values[rank].len();
            let caller = Caller::new(Rank(rank as u32), size as u32, count, element_size);
            match hans.get_mut(rank) {
                Some(han) => han.plan(self.call(rank), caller, config),
                None => Plan::new(self.call(rank), caller, config),
            }
        };
        let plans: Vec<_> = (0..size).map(plan).collect();
        if plans.iter().all(|plan| matches!(plan, Err(Error::HanMisplaces { .. }))) {
            return;
        }
        let plans: Vec<Plan> = plans.into_iter().map(Result::unwrap).collect();
        let name = format!("{:?} of {count} x {element_size} bytes on {size}", self.call(0));
        let ends = interpreter::run(&plans, &self.values, element_size, self.combine())
            .unwrap_or_else(|fault| panic!("{name}: {fault}"));
        let same_for_all = matches!(kind, Kind::Allreduce | Kind::Allgather | Kind::Allgatherv);
        let common = same_for_all.then(|| self.expected(0));
        for (rank, end) in ends.into_iter().enumerate() {
            let expected = common.clone().unwrap_or_else(|| self.expected(rank));
            assert!(end.result == expected, "{name}: rank {rank} has a wrong result");
            assert!(kind != Kind::Barrier || end.heard_from_all, "{name}: rank {rank} left early");
        }
    }

    fn combine(&self) -> fn(u64, u64) -> u64 {
        if self.commutes { u64::wrapping_add } else { compose }
    }
}

/// Each rank's `han`, for ranks on these hosts. There is none if all share one.
pub fn hans(hosts: &[u32]) -> Vec<Han> {
    (0..hosts.len() as u32).filter_map(|rank| Han::new(hosts, Rank(rank))).collect()
}

/// Composes two maps `x * factor + term`, each in the halves of a number. That is associative and
/// does not commute. Factors count as odd, so no operand is ever lost.
fn compose(first: u64, second: u64) -> u64 {
    let [(a, b), (c, d)] = [first, second].map(|map| ((map >> 32) as u32 | 1, map as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}
