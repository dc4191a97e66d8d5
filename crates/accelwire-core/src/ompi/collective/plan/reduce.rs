//! `MPI_Reduce`, after `coll_base_reduce.c`. Only the root's values are changed.

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::{Tree, in_order};
use crate::ompi::collective::Kind;

impl Builder<'_> {
    pub(super) fn reduce(&mut self, data: Region, root: usize) {
        if self.is_trivial(data) {
            return;
        }
        match self.begin(Kind::Reduce, data.len) {
            Algorithm::Halving if data.len >= 2 * self.width => self.reduce_in_halves(data, root),
            Algorithm::Halving | Algorithm::Tree(Tree::Linear) => self.reduce_linearly(data, root),
            Algorithm::Tree(tree) => self.reduce_up(tree, data, root),
            _ => self.reduce_in_order(data, root),
        }
    }

    pub(super) fn reduce_up(&mut self, tree: Tree, data: Region, root: usize) {
        let (node, mut so_far) = (self.node(root), None);
        tree.each_child(node, self.size, |child| {
            so_far = Some(self.add_child(self.rank_of(child, root), data, so_far, node == 0));
        });
        if let Some(parent) = tree.parent(node) {
            self.send(self.rank_of(parent, root), so_far.unwrap_or(data));
        }
    }

    /// The root begins with the last rank's values, and combines the others' down to rank 0's.
    pub(super) fn reduce_linearly(&mut self, data: Region, root: usize) {
        if self.rank != root {
            return self.send(root, data);
        }
        let last = self.size - 1;
        let (incoming, mut total) = self.scratch(2 * data.len).split_at(data.len);
        if root == last {
            total = data;
        } else {
            self.receive(last, total);
        }
        for peer in (0..last).rev() {
            if peer == root {
                self.combine(total, data, true);
                total = data;
            } else {
                self.receive(peer, incoming);
                self.combine(incoming, total, false);
            }
        }
    }

    /// `in_order_binary`: up a tree whose top is the last rank, which hands the result to the root.
    fn reduce_in_order(&mut self, data: Region, root: usize) {
        let (top, mut so_far) = (self.size - 1, None);
        let (parent, children) = in_order(self.rank, self.size);
        for child in children.into_iter().flatten() {
            so_far = Some(self.add_child(child, data, so_far, self.rank == root));
        }
        if let Some(next) = parent.or((root != top).then_some(root)) {
            self.send(next, so_far.unwrap_or(data));
        }
        if self.rank == root && root != top {
            self.receive(top, data);
        }
    }

    /// `redscat_gather`, which is chosen only for 2 or 3 ranks: two of them finish a half each.
    fn reduce_in_halves(&mut self, data: Region, root: usize) {
        let (incoming, copy) = self.scratch(2 * data.len).split_at(data.len);
        let work = if self.rank == root { data } else { copy };
        self.copy(data, work);
        self.reduce_and_scatter(work, incoming);
        let (left, right) = self.halves(work);
        for (holder, half) in [(0, left), (self.size - 1, right)] {
            if holder != root && self.rank == holder {
                self.send(root, half);
            } else if holder != root && self.rank == root {
                self.receive(holder, half);
            }
        }
    }

    /// Combines a child's values with `so_far`, or for the first child with our own `data`, and
    /// gives the total's place. That is `data` itself only if `in_place`.
    fn add_child(
        &mut self,
        child: usize,
        data: Region,
        so_far: Option<Region>,
        in_place: bool,
    ) -> Region {
        let first = self.scratch(data.len);
        match so_far {
            None if in_place => {
                self.receive(child, first);
                self.combine(first, data, true);
                data
            }
            None => {
                self.receive(child, first);
                self.combine(data, first, false);
                first
            }
            Some(total) => {
                let incoming =
                    if in_place { first } else { self.scratch(2 * data.len).split_at(data.len).1 };
                self.receive(child, incoming);
                self.combine(incoming, total, false);
                total
            }
        }
    }
}
