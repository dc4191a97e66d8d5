//! `MPI_Bcast`, after `coll_base_bcast.c`.

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::{Tree, powers_below, subtree_len};
use crate::ompi::collective::Kind;

impl Builder<'_> {
    /// `count` is how many elements a real rank sees in `data`. It cuts only between them.
    pub(super) fn bcast(&mut self, data: Region, count: usize, root: usize) {
        if self.is_trivial(data) {
            return;
        }
        if let Some(levels) = self.han_for(Kind::Bcast) {
            return self.han_bcast(levels, data, count, root);
        }
        let width = data.len / count;
        match self.begin(Kind::Bcast, data.len) {
            Algorithm::Tree(tree) => self.pass_down(tree, data, root),
            Algorithm::SplitBinary if count == 1 => self.pass_down(Tree::Chain, data, root),
            Algorithm::SplitBinary => self.bcast_in_halves(data, count.div_ceil(2) * width, root),
            _ if count < self.size => self.pass_down(Tree::Linear, data, root),
            _ => self.bcast_in_blocks(data, count.div_ceil(self.size) * width, root),
        }
    }

    pub(super) fn pass_down(&mut self, tree: Tree, data: Region, root: usize) {
        self.pass_parts_down(tree, root, |_| data);
    }

    /// Gives each node `part_of(node)`, which must lie within its parent's. Empty parts are not sent.
    fn pass_parts_down(&mut self, tree: Tree, root: usize, part_of: impl Fn(usize) -> Region) {
        let node = self.node(root);
        if let Some(parent) = tree.parent(node).filter(|_| part_of(node).len > 0) {
            self.receive(self.rank_of(parent, root), part_of(node));
        }
        tree.each_child(node, self.size, |child| {
            if part_of(child).len > 0 {
                self.start_send(self.rank_of(child, root), part_of(child));
            }
        });
        self.wait();
    }

    /// `split_bintree`: each side of a binary tree gets one half, and then the sides exchange them.
    fn bcast_in_halves(&mut self, data: Region, first_len: usize, root: usize) {
        let (first, second) = data.split_at(first_len);
        let half_of = |node: usize| if node % 2 == 1 { first } else { second };
        self.pass_parts_down(Tree::Binary, root, half_of);
        let (node, last) = (self.node(root), self.size - 1);
        let last_has_no_partner = last % 2 == 1;
        if node == 0 {
            if last_has_no_partner {
                self.send(self.rank_of(last, root), second);
            }
        } else if node == last && last_has_no_partner {
            self.receive(root, second);
        } else {
            let partner = if node % 2 == 1 { node + 1 } else { node - 1 };
            let peer = self.rank_of(partner, root);
            self.exchange((peer, half_of(node)), (peer, half_of(partner)));
        }
    }

    /// `scatter_allgather`: each node gets one block, and then groups of nodes that double in size
    /// exchange what they have.
    fn bcast_in_blocks(&mut self, data: Region, block_len: usize, root: usize) {
        let (node, size) = (self.node(root), self.size);
        let blocks = |first: usize, count: usize| {
            data.part(
                (first * block_len).min(data.len)..((first + count) * block_len).min(data.len),
            )
        };
        self.pass_parts_down(Tree::LowBinomial, root, |node| blocks(node, subtree_len(node, size)));
        for group_len in powers_below(size) {
            let partner = node ^ group_len;
            let (our_group, their_group) = (node & !(group_len - 1), partner & !(group_len - 1));
            let theirs = blocks(their_group, group_len);
            if partner < size {
                let peer = self.rank_of(partner, root);
                self.exchange((peer, blocks(our_group, group_len)), (peer, theirs));
            }
            if their_group < size && their_group + group_len > size {
                self.pass_to_unpartnered(theirs, group_len, size - their_group, root);
            }
        }
    }

    /// Only the first `partnered` nodes of our group had a partner. They spread `data` to the rest.
    pub(super) fn pass_to_unpartnered(
        &mut self,
        data: Region,
        group: usize,
        partnered: usize,
        root: usize,
    ) {
        let node = self.node(root);
        for bit in powers_below(group).rev() {
            let (other, has_data) = (node ^ bit, |node: usize| node % (2 * bit) < partnered);
            if other > node && has_data(node) && !has_data(other) {
                self.send(self.rank_of(other, root), data);
            } else if other < node && has_data(other) && !has_data(node) {
                self.receive(self.rank_of(other, root), data);
            }
        }
    }
}
