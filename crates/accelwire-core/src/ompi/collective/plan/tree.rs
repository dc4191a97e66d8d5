//! The trees along which collectives spread and collect data.
//!
//! A *node* is a rank's distance after the root, so the root is node 0. Upstream calls it `vrank`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tree {
    /// Every other node is the root's child.
    Linear,
    Chain,
    Binary,
    /// A node's parent is the node without its lowest set bit. Each subtree is a run of nodes.
    LowBinomial,
    /// A node's parent is the node without its highest set bit.
    HighBinomial,
    /// As `LowBinomial` in base 4, with the largest subtrees first.
    FourNomial,
}

impl Tree {
    pub(super) fn parent(self, node: usize) -> Option<usize> {
        if node == 0 {
            return None;
        }
        Some(match self {
            Self::Linear => 0,
            Self::Chain => node - 1,
            Self::Binary => {
                let level = floor_power_of_two(node + 1);
                level / 2 - 1 + (node + 1) % (level / 2)
            }
            Self::LowBinomial => node & (node - 1),
            Self::HighBinomial => node - floor_power_of_two(node),
            Self::FourNomial => node & !(3 << (node.trailing_zeros() & !1)),
        })
    }

    /// Visits a node's children in upstream's order, which decides the last bit of a float.
    pub(super) fn each_child(self, node: usize, size: usize, mut visit: impl FnMut(usize)) {
        let step = |step: usize| {
            if node + step < size {
                visit(node + step);
            }
        };
        match self {
            Self::Linear if node == 0 => (1..size).for_each(step),
            Self::Linear => {}
            Self::Chain => [1].into_iter().for_each(step),
            Self::Binary => {
                let level = floor_power_of_two(node + 1);
                [level, 2 * level].into_iter().for_each(step);
            }
            Self::LowBinomial => powers_below(subtree_len(node, size)).for_each(step),
            Self::HighBinomial => powers_below(size).filter(|&power| power > node).for_each(step),
            Self::FourNomial => {
                let limit = if node == 0 { size } else { 1 << (node.trailing_zeros() & !1) };
                let powers = powers_below(limit).rev().filter(|p| p.trailing_zeros() % 2 == 0);
                powers.flat_map(|power| [power, 2 * power, 3 * power]).for_each(step);
            }
        }
    }
}

/// How many nodes a [`Tree::LowBinomial`] has from `node` down.
pub(super) fn subtree_len(node: usize, size: usize) -> usize {
    if node == 0 { size } else { (size - node).min(1 << node.trailing_zeros()) }
}

/// A rank's parent and children in upstream's in-order binary tree, whose top is the last rank.
pub(super) fn in_order(rank: usize, size: usize) -> (Option<usize>, [Option<usize>; 2]) {
    let (mut ranks, mut parent) = (0..size, None);
    loop {
        let (top, middle) = (ranks.end - 1, ranks.start + ranks.len() / 2);
        let (upper, lower) = (middle..top, ranks.start..middle);
        if rank == top {
            return (parent, [upper, lower].map(|mut subtree| subtree.next_back()));
        }
        (ranks, parent) = (if rank < middle { lower } else { upper }, Some(top));
    }
}

/// 1, 2, 4 and on, below `limit`.
pub(super) fn powers_below(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|bit| 1 << bit)
}

pub(super) fn floor_power_of_two(n: usize) -> usize {
    1 << n.ilog2()
}
