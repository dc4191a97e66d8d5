//! Which algorithm a real rank picks for a call.
//!
//! The tables hold the fixed rules of Open MPI's `tuned` component, which are the same from 4.1.0
//! to 5.0.10 (`coll_tuned_decision_fixed.c`). Those rules never cut a message into segments, so
//! algorithms that then look alike on the wire share one name here.

use self::Algorithm::*;
use super::tree::Tree::{self, *};
use crate::ompi::collective::{Component, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Algorithm {
    /// Up or down one tree.
    Tree(Tree),
    /// A reduce, gather or gatherv to rank 0 and then a bcast, each with its own choice and tag.
    ThenBcast,
    Ring,
    /// Recursive doubling.
    Doubling,
    /// Rabenseifner's recursive halving.
    Halving,
    Dissemination,
    SplitBinary,
    ScatterAllgather,
    InOrder,
    /// Upstream's `linear_sync`: the root asks each rank for its share.
    Invited,
    Bruck,
    Neighbours,
    /// One message to each other rank.
    Direct,
    /// As `Direct`, but releases differ in how the two treat an empty share.
    Pairwise,
    /// A reduce to rank 0 and then a scatter or scatterv, each with its own choice and tag.
    ThenScatter,
    Butterfly,
}

/// From this many ranks: from this many bytes, this algorithm.
type Table = &'static [(usize, &'static [(usize, Algorithm)])];

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// `coll_basic_crossover`: up to this many ranks, `basic` uses only linear algorithms.
const BASIC_CROSSOVER: usize = 4;

/// `bytes` is the whole message for a bcast, reduce, allreduce or reduce_scatter, and else one rank's share.
pub(super) fn choose(component: Component, kind: Kind, ranks: usize, bytes: usize) -> Algorithm {
    match component {
        Component::Tuned => tuned(kind, ranks, bytes),
        Component::Basic => basic(kind, ranks, bytes),
    }
}

/// The choice for a reduction that does not commute, where that matters.
pub(super) fn choose_in_rank_order(
    component: Component,
    kind: Kind,
    ranks: usize,
    bytes: usize,
) -> Option<Algorithm> {
    let table = match (component, kind) {
        (_, Kind::ReduceScatter | Kind::ReduceScatterBlock) => return Some(ThenScatter),
        (Component::Basic, Kind::Reduce) => return Some(Tree(Linear)),
        (Component::Tuned, Kind::Reduce) => REDUCE_IN_RANK_ORDER,
        (Component::Tuned, Kind::Allreduce) => ALLREDUCE_IN_RANK_ORDER,
        _ => return None,
    };
    Some(last_reached(last_reached(table, ranks), bytes))
}

fn basic(kind: Kind, ranks: usize, bytes: usize) -> Algorithm {
    match kind {
        Kind::ReduceScatter if bytes < 8 * MIB => Halving,
        Kind::ReduceScatter | Kind::ReduceScatterBlock => ThenScatter,
        Kind::Barrier | Kind::Bcast if ranks > BASIC_CROSSOVER => Tree(HighBinomial),
        Kind::Reduce if ranks > BASIC_CROSSOVER => Tree(LowBinomial),
        Kind::Allreduce | Kind::Allgather | Kind::Allgatherv => ThenBcast,
        Kind::Alltoall | Kind::Alltoallv => Direct,
        _ => Tree(Linear),
    }
}

fn tuned(kind: Kind, ranks: usize, bytes: usize) -> Algorithm {
    let table = match kind {
        Kind::Allreduce => ALLREDUCE,
        Kind::Bcast => BCAST,
        Kind::Reduce => REDUCE,
        Kind::Barrier => BARRIER,
        Kind::Gather => GATHER,
        Kind::Scatter => SCATTER,
        Kind::Allgather => ALLGATHER,
        Kind::Allgatherv => ALLGATHERV,
        Kind::Alltoall => ALLTOALL,
        Kind::Alltoallv => ALLTOALLV,
        Kind::ReduceScatter => REDUCE_SCATTER,
        Kind::ReduceScatterBlock => REDUCE_SCATTER_BLOCK,
        _ => return Tree(Linear),
    };
    last_reached(last_reached(table, ranks), bytes)
}

/// The last row whose threshold `value` reaches, or else the first.
fn last_reached<T: Copy>(rows: &[(usize, T)], value: usize) -> T {
    rows[rows[1..].iter().take_while(|row| row.0 <= value).count()].1
}

#[rustfmt::skip]
const ALLREDUCE: Table = &[
    (2, &[(0, Ring), (8, Doubling), (4 * KIB, Ring), (8 * KIB, Doubling), (16 * KIB, Ring),
        (256 * KIB, Halving)]),
    (4, &[(0, Ring), (16, Doubling), (8 * KIB, Halving)]),
    (8, &[(0, Doubling), (8 * KIB, Halving)]),
    (16, &[(0, Ring), (64, Doubling), (4 * KIB, Halving)]),
    (32, &[(0, Ring), (128, Halving)]),
    (64, &[(0, Doubling), (256 * KIB, Halving)]),
    (128, &[(0, ThenBcast), (128 * KIB, Doubling), (256 * KIB, Halving)]),
    (256, &[(0, ThenBcast), (4 * KIB, Halving)]),
    (512, &[(0, ThenBcast), (2 * KIB, Doubling), (16 * KIB, Halving)]),
    (2048, &[(0, ThenBcast), (2 * KIB, Ring), (4 * KIB, Doubling), (16 * KIB, Halving)]),
    (4096, &[(0, ThenBcast), (2 * KIB, Ring), (16 * KIB, Doubling), (32 * KIB, Halving)]),
];

#[rustfmt::skip]
const BCAST: Table = &[
    (2, &[(0, Tree(Chain)), (32, Tree(Binary)), (256, Tree(Chain)), (512, Tree(FourNomial)),
        (KIB, Tree(Linear)), (32 * KIB, Tree(Binary)), (128 * KIB, Tree(Chain)),
        (256 * KIB, Tree(Linear)), (512 * KIB, Tree(HighBinomial)), (MIB, Tree(Binary))]),
    (4, &[(0, Tree(Binary)), (64, Tree(HighBinomial)), (128, Tree(Binary)),
        (2 * KIB, Tree(HighBinomial)), (8 * KIB, Tree(Linear)), (MIB, Tree(Chain))]),
    (8, &[(0, Tree(FourNomial)), (8, Tree(Binary)), (64, Tree(FourNomial)), (4 * KIB, Tree(Binary)),
        (16 * KIB, Tree(HighBinomial)), (32 * KIB, Tree(Linear))]),
    (16, &[(0, Tree(FourNomial)), (4 * KIB, Tree(HighBinomial)), (MIB, ScatterAllgather)]),
    (32, &[(0, Tree(HighBinomial)), (2 * KIB, Tree(FourNomial))]),
    (64, &[(0, Tree(FourNomial))]),
    (128, &[(0, Tree(HighBinomial)), (2, Tree(Binary)), (16 * KIB, Tree(Linear)),
        (32 * KIB, Tree(Binary)), (64 * KIB, Tree(FourNomial))]),
    (256, &[(0, Tree(FourNomial)), (16 * KIB, SplitBinary), (32 * KIB, Tree(FourNomial))]),
    (1024, &[(0, Tree(FourNomial)), (512 * KIB, ScatterAllgather)]),
    (2048, &[(0, Tree(FourNomial)), (256 * KIB, ScatterAllgather)]),
    (4096, &[(0, Tree(FourNomial)), (8 * KIB, Tree(Binary)), (16 * KIB, Tree(FourNomial)),
        (256 * KIB, ScatterAllgather)]),
];

#[rustfmt::skip]
const REDUCE: Table = &[
    (2, &[(0, Halving), (8, Tree(Binary)), (16, Tree(Chain)), (32, Tree(Linear)),
        (256 * KIB, Tree(Chain))]),
    (4, &[(0, Tree(Binary)), (4 * KIB, Tree(Chain)), (64 * KIB, Tree(LowBinomial)),
        (256 * KIB, Tree(Linear)), (512 * KIB, Tree(LowBinomial)), (MIB, Tree(Linear))]),
    (8, &[(0, Tree(Binary)), (8 * KIB, Tree(LowBinomial))]),
    (16, &[(0, Tree(Binary)), (4 * KIB, Tree(LowBinomial))]),
    (32, &[(0, Tree(LowBinomial))]),
    (256, &[(0, Tree(LowBinomial)), (8 * KIB, InOrder), (16 * KIB, Tree(LowBinomial))]),
    (512, &[(0, Tree(LowBinomial))]),
    (2048, &[(0, Tree(LowBinomial)), (512, InOrder), (KIB, Tree(LowBinomial)), (8 * KIB, InOrder),
        (16 * KIB, Tree(LowBinomial))]),
    (4096, &[(0, Tree(LowBinomial)), (16, InOrder), (32, Tree(LowBinomial)), (KIB, InOrder),
        (2 * KIB, Tree(LowBinomial)), (8 * KIB, InOrder), (16 * KIB, Tree(LowBinomial))]),
];

#[rustfmt::skip]
const BARRIER: Table = &[
    (2, &[(0, Doubling)]),
    (4, &[(0, Tree(Linear))]),
    (8, &[(0, Doubling)]),
    (64, &[(0, Dissemination)]),
    (256, &[(0, Tree(LowBinomial))]),
    (512, &[(0, Dissemination)]),
    (1024, &[(0, Tree(LowBinomial))]),
    (4096, &[(0, Dissemination)]),
];

#[rustfmt::skip]
const GATHER: Table = &[
    (2, &[(0, Invited), (2, Tree(Linear)), (4, Tree(LowBinomial)), (32 * KIB, Tree(Linear)),
        (64 * KIB, Tree(LowBinomial)), (128 * KIB, Invited)]),
    (4, &[(0, Tree(LowBinomial)), (KIB, Tree(Linear)), (8 * KIB, Tree(LowBinomial)),
        (32 * KIB, Tree(Linear)), (256 * KIB, Invited)]),
    (8, &[(0, Tree(LowBinomial))]),
    (256, &[(0, Tree(LowBinomial)), (2 * KIB, Tree(Linear)), (8 * KIB, Tree(LowBinomial))]),
    (512, &[(0, Tree(LowBinomial))]),
];

#[rustfmt::skip]
const SCATTER: Table = &[
    (2, &[(0, Tree(Linear))]),
    (4, &[(0, Tree(LowBinomial)), (2 * KIB, Tree(Linear)), (4 * KIB, Tree(LowBinomial)),
        (8 * KIB, Tree(Linear))]),
    (8, &[(0, Tree(LowBinomial)), (16 * KIB, Tree(Linear))]),
    (32, &[(0, Tree(LowBinomial)), (512, Tree(Linear)), (8 * KIB, Tree(LowBinomial)),
        (16 * KIB, Tree(Linear))]),
    (64, &[(0, Tree(LowBinomial)), (512, Tree(Linear))]),
];

#[rustfmt::skip]
const ALLGATHER: Table = &[
    (2, &[(0, Ring)]),
    (3, &[(0, Doubling)]),
    (32, &[(0, Doubling), (KIB, Neighbours), (64 * KIB, Ring)]),
    (64, &[(0, Doubling), (512, Neighbours), (64 * KIB, Ring)]),
    (128, &[(0, Doubling), (512, Neighbours), (128 * KIB, Ring), (512 * KIB, Neighbours),
        (MIB, Ring)]),
    (256, &[(0, Doubling), (32, Bruck), (128, Doubling), (KIB, Neighbours), (128 * KIB, Ring),
        (512 * KIB, Neighbours), (MIB, Ring)]),
    (512, &[(0, Doubling), (64, Bruck), (256, Doubling), (2 * KIB, Neighbours)]),
    (1024, &[(0, Doubling), (4, Bruck), (8, Doubling), (16, Bruck), (32, Doubling), (256, Bruck),
        (512, Doubling), (4 * KIB, Neighbours)]),
    (2048, &[(0, Bruck), (32, Doubling), (128, Bruck), (512, Doubling), (4 * KIB, Neighbours)]),
    (4096, &[(0, Doubling), (2, Bruck), (8, Doubling), (16, Bruck), (512, Doubling),
        (4 * KIB, Neighbours)]),
];

#[rustfmt::skip]
const ALLGATHERV: Table = &[
    (2, &[(0, Ring)]),
    (3, &[(0, ThenBcast), (256, Neighbours), (4 * KIB, Ring), (8 * KIB, Neighbours),
        (16 * KIB, Bruck), (256 * KIB, Neighbours)]),
    (8, &[(0, ThenBcast), (KIB, Bruck)]),
    (16, &[(0, ThenBcast), (128, Bruck), (256 * KIB, Ring)]),
    (32, &[(0, ThenBcast), (256, Bruck), (8 * KIB, Ring)]),
    (64, &[(0, ThenBcast), (256, Bruck), (4 * KIB, Ring)]),
    (128, &[(0, Bruck), (KIB, Neighbours), (64 * KIB, Ring)]),
    (256, &[(0, Bruck), (KIB, Ring)]),
    (512, &[(0, Bruck), (512, ThenBcast), (KIB, Bruck), (4 * KIB, Neighbours), (MIB, Ring)]),
    (1024, &[(0, Bruck), (4 * KIB, Neighbours)]),
];

#[rustfmt::skip]
const ALLTOALL: Table = &[
    (2, &[(0, Direct)]),
    (16, &[(0, Direct), (4, Bruck), (512, Direct)]),
    (32, &[(0, Bruck), (512, Direct)]),
    (64, &[(0, Bruck), (KIB, Direct)]),
    (512, &[(0, Bruck), (512, Direct)]),
    (2048, &[(0, Bruck), (KIB, Direct)]),
    (4096, &[(0, Bruck), (2 * KIB, Direct)]),
];

#[rustfmt::skip]
const ALLTOALLV: Table = &[
    (2, &[(0, Pairwise)]),
    (4, &[(0, Direct)]),
    (64, &[(0, Pairwise)]),
    (128, &[(0, Direct)]),
    (256, &[(0, Pairwise)]),
    (1024, &[(0, Direct)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER: Table = &[
    (2, &[(0, Ring), (64 * KIB, Butterfly), (128 * KIB, Ring)]),
    (4, &[(0, ThenScatter), (8, Halving), (256 * KIB, Ring)]),
    (8, &[(0, Halving), (256 * KIB, Ring)]),
    (32, &[(0, ThenScatter), (64, Halving), (2 * KIB, Butterfly), (512 * KIB, Ring)]),
    (64, &[(0, ThenScatter), (256, Halving), (512, Butterfly), (2 * KIB, Halving),
        (4 * KIB, Butterfly)]),
    (128, &[(0, ThenScatter), (256, Halving), (512, Butterfly)]),
    (256, &[(0, ThenScatter), (256, Halving), (KIB, Butterfly)]),
    (512, &[(0, ThenScatter), (512, Halving), (2 * KIB, Butterfly), (8 * KIB, Halving),
        (16 * KIB, Butterfly)]),
    (1024, &[(0, ThenScatter), (512, Halving), (4 * KIB, Butterfly), (16 * KIB, Halving),
        (32 * KIB, Butterfly)]),
    (2048, &[(0, ThenScatter), (512, Halving), (4 * KIB, Butterfly)]),
    (4096, &[(0, ThenScatter), (KIB, Halving), (8 * KIB, Butterfly)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER_BLOCK: Table = &[
    (2, &[(0, Doubling), (4, Butterfly), (8, Halving), (16, Butterfly), (128, Halving),
        (256, Butterfly), (4 * KIB, Halving), (8 * KIB, Butterfly), (128 * KIB, ThenScatter)]),
    (4, &[(0, Halving), (8, Doubling), (32, Butterfly), (256, Halving), (8 * KIB, Butterfly),
        (16 * KIB, Halving), (MIB, ThenScatter)]),
    (8, &[(0, ThenScatter), (4, Halving), (32, Butterfly), (128, Halving), (512 * KIB, ThenScatter),
        (4 * MIB, Butterfly)]),
    (16, &[(0, ThenScatter), (32, Halving), (512 * KIB, ThenScatter), (2 * MIB, Halving),
        (4 * MIB, Butterfly)]),
    (32, &[(0, Halving), (4, ThenScatter), (16, Butterfly), (64 * KIB, ThenScatter),
        (256 * KIB, Butterfly)]),
];

#[rustfmt::skip]
const REDUCE_IN_RANK_ORDER: Table = &[
    (2, &[(0, InOrder), (8, Tree(Linear))]),
    (4, &[(0, Tree(Linear))]),
    (8, &[(0, InOrder), (KIB, Tree(Linear)), (8 * KIB, InOrder), (16 * KIB, Tree(Linear)),
        (256 * KIB, InOrder)]),
    (16, &[(0, InOrder)]),
    (128, &[(0, InOrder), (512, Tree(Linear)), (KIB, InOrder)]),
    (256, &[(0, InOrder)]),
];

#[rustfmt::skip]
const ALLREDUCE_IN_RANK_ORDER: Table = &[
    (2, &[(0, Doubling), (128 * KIB, Tree(Linear))]),
    (4, &[(0, Doubling)]),
    (8, &[(0, Doubling), (MIB, ThenBcast)]),
    (16, &[(0, Doubling)]),
    (128, &[(0, ThenBcast), (128 * KIB, Doubling), (512 * KIB, ThenBcast)]),
    (256, &[(0, ThenBcast), (4 * KIB, Doubling), (512 * KIB, ThenBcast)]),
    (512, &[(0, ThenBcast), (2 * KIB, Doubling)]),
];

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn algorithm(kind: Kind, name: &str) -> Algorithm {
        match name {
            "linear" if kind == Kind::Alltoallv => Direct,
            // Between two ranks, a ring is a direct exchange.
            "direct" if kind != Kind::Alltoall => Ring,
            "direct" => Direct,
            "linear" => Tree(Linear),
            "chain" => Tree(Chain),
            "binary" => Tree(Binary),
            "low-binomial" => Tree(LowBinomial),
            "high-binomial" => Tree(HighBinomial),
            "4-nomial" => Tree(FourNomial),
            "reduce+bcast" | "gatherv+bcast" => ThenBcast,
            "ring" => Ring,
            "doubling" => Doubling,
            "halving" => Halving,
            "dissemination" => Dissemination,
            "split-binary" => SplitBinary,
            "scatter+allgather" => ScatterAllgather,
            "in-order" => InOrder,
            "invited" => Invited,
            "bruck" => Bruck,
            "neighbours" => Neighbours,
            "pairwise" => Pairwise,
            _ => panic!("no algorithm is called {name}"),
        }
    }

    #[test]
    fn each_row_of_upstreams_table_holds_up_to_the_next() {
        let table =
            include_str!("../../../../../accelwire-testkit/recordings/ompi/tuned-choices.tsv");
        let parse = |line: &str| {
            let fields: Vec<&str> = line.split('\t').collect();
            let mut kinds = (-26..=-10).filter_map(|tag| Kind::of_tag(crate::ompi::Tag(tag)));
            let kind =
                kinds.find(|kind| alloc::format!("{kind:?}").eq_ignore_ascii_case(fields[0]));
            let [ranks, bytes] = [1, 2].map(|at| fields[at].parse::<usize>().unwrap());
            (kind.unwrap(), ranks, bytes, algorithm(kind.unwrap(), fields[3]))
        };
        let rows: Vec<_> = table.lines().skip(1).map(parse).collect();
        assert!(rows.len() > 200);
        for (at, &(kind, ranks, bytes, expected)) in rows.iter().enumerate() {
            let later = || rows[at + 1..].iter().filter(|row| row.0 == kind);
            let most_ranks = later().find(|row| row.1 > ranks).map_or(usize::MAX, |row| row.1 - 1);
            let most_bytes = later().find(|row| row.1 == ranks).map_or(usize::MAX, |row| row.2 - 1);
            for (ranks, bytes) in [(ranks, bytes), (most_ranks, most_bytes)] {
                assert_eq!(tuned(kind, ranks, bytes), expected, "{kind}, {ranks} ranks, {bytes} B");
            }
        }
    }
}
