//! The choices of `libnbc`, which runs the non-blocking calls, and the algorithms that only it has.

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::Tree;
use crate::ompi::collective::Kind;

/// From this many bytes, reductions leave the binomial tree.
const LARGE_BYTES: usize = 64 << 10;

/// About how many bytes each message of a chain has.
const PIECE_BYTES: usize = 8 << 10;

impl Builder<'_> {
    pub(super) fn choose_non_blocking(&self, kind: Kind, bytes: usize) -> Algorithm {
        let can_halve = || bytes / self.width >= self.leaders();
        match kind {
            Kind::Barrier => Algorithm::Dissemination,
            Kind::Bcast if self.size > 4 => Algorithm::Tree(Tree::HighBinomial),
            Kind::Reduce if self.commutes && self.size > 2 && can_halve() => Algorithm::Halving,
            Kind::Reduce if self.commutes && self.size <= 4 && bytes >= LARGE_BYTES => {
                Algorithm::Tree(Tree::Chain)
            }
            Kind::Allreduce
                if self.commutes && self.size >= 4 && bytes >= LARGE_BYTES && !self.is_in_place =>
            {
                if can_halve() {
                    Algorithm::Halving
                } else {
                    Algorithm::Ring
                }
            }
            Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::ReduceScatterBlock => {
                Algorithm::Tree(Tree::LowBinomial)
            }
            Kind::Allgather | Kind::Allgatherv | Kind::Alltoall | Kind::Alltoallv => {
                Algorithm::Direct
            }
            _ => Algorithm::Tree(Tree::Linear),
        }
    }

    /// A reduce that does not commute goes up to rank 0, which hands the result to the root.
    pub(super) fn reduce_by_rank_0(&mut self, tree: Tree, data: Region, root: usize) {
        let total = self.combine_up(tree, data, 0, self.rank == root);
        if root != 0 && self.rank == 0 {
            self.send(root, total);
        } else if root != 0 && self.rank == root {
            self.receive(0, data);
        }
    }

    /// Up a chain, in pieces of which the last has all that remains.
    pub(super) fn reduce_in_pieces(&mut self, data: Region, root: usize) {
        let count = self.allow_pieces(data.len.div_ceil(PIECE_BYTES));
        let len = data.len / self.width / count.max(1) * self.width;
        let pieces =
            (0..count).map(|at| at * len..if at + 1 < count { (at + 1) * len } else { data.len });
        let (node, mut total) = (self.node(root), data);
        if node + 1 < self.size {
            let (child, incoming) = (self.rank_of(node + 1, root), self.scratch(data.len));
            pieces.clone().for_each(|piece| self.start_receive(child, incoming.part(piece)));
            self.wait();
            // Where `op/avx` stops depends on the length, so each piece is combined by itself.
            for piece in pieces.clone() {
                let (theirs, ours) = (incoming.part(piece.clone()), data.part(piece));
                if node == 0 {
                    self.combine(theirs, ours, !self.is_in_place);
                } else {
                    self.combine(ours, theirs, false);
                }
            }
            total = incoming;
        }
        if node > 0 {
            let parent = self.rank_of(node - 1, root);
            pieces.for_each(|piece| self.start_send(parent, total.part(piece)));
            self.wait();
        }
    }
}
