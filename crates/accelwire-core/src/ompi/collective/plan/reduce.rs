//! `MPI_Reduce`, after `coll_base_reduce.c`. Only the root's values are changed.

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::{Tree, in_order, powers_below};
use crate::ompi::collective::Kind;

impl Builder<'_> {
    pub(super) fn reduce(&mut self, data: Region, root: usize) {
        if self.is_trivial(data) {
            return;
        }
        if let Some(levels) = self.han_for(Kind::Reduce) {
            return self.han_reduce(levels, data, root);
        }
        match self.begin(Kind::Reduce, data.len) {
            Algorithm::Halving if data.len >= 2 * self.width => self.reduce_in_halves(data, root),
            Algorithm::Halving | Algorithm::Tree(Tree::Linear) => self.reduce_linearly(data, root),
            Algorithm::Tree(Tree::Chain) if self.is_non_blocking => {
                self.reduce_in_pieces(data, root);
            }
            Algorithm::Tree(tree) if !self.commutes => self.reduce_by_rank_0(tree, data, root),
            Algorithm::Tree(tree) => self.reduce_up(tree, data, root),
            _ => self.reduce_in_order(data, root),
        }
    }

    pub(super) fn reduce_up(&mut self, tree: Tree, data: Region, root: usize) {
        self.combine_up(tree, data, root, self.rank == root);
    }

    /// Gives the place of our subtree's total, which is `data` itself if `in_place`.
    pub(super) fn combine_up(
        &mut self,
        tree: Tree,
        data: Region,
        top: usize,
        in_place: bool,
    ) -> Region {
        let (node, mut so_far) = (self.node(top), None);
        tree.each_child(node, self.size, |child| {
            so_far = Some(self.add_child(self.rank_of(child, top), data, so_far, in_place));
        });
        let total = so_far.unwrap_or(data);
        if let Some(parent) = tree.parent(node) {
            self.send(self.rank_of(parent, top), total);
        }
        total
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

    /// `redscat_gather`: each leader finishes one window, and the windows then flow to the root.
    fn reduce_in_halves(&mut self, data: Region, root: usize) {
        let (incoming, copy) = self.scratch(2 * data.len).split_at(data.len);
        let work = if self.rank == root { data } else { copy };
        self.copy(data, work);
        let mut number = self.reduce_and_scatter(work, incoming);
        // A root that leads nobody takes over from leader 0.
        let takes_over = self.leader(self.number_of(root), 0) != root;
        let root_number = if takes_over { 0 } else { self.number_of(root) };
        let (first_window, _) = self.windows(work, 0, self.leaders() / 2);
        if takes_over && self.rank == 0 {
            return self.send(root, first_window);
        }
        if takes_over && self.rank == root {
            self.receive(0, first_window);
            number = Some(0);
        }
        let Some(number) = number else { return };
        for bit in powers_below(self.leaders()).rev() {
            let peer =
                if number ^ bit == root_number { root } else { self.leader(number ^ bit, 0) };
            let (ours, theirs) = self.windows(work, number, bit);
            if (number ^ root_number) & bit != 0 {
                return self.send(peer, ours);
            }
            self.receive(peer, theirs);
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
        // `libnbc` has the child on the right. The others have it on the left, except for the first
        // child in a reduction that commutes.
        let child_is_right = self.is_non_blocking || (self.commutes && so_far.is_none());
        match so_far {
            None if in_place => {
                self.receive(child, first);
                self.combine(first, data, child_is_right);
                data
            }
            None => {
                self.receive(child, first);
                self.combine(data, first, !child_is_right);
                first
            }
            Some(total) => {
                let incoming =
                    if in_place { first } else { self.scratch(2 * data.len).split_at(data.len).1 };
                self.receive(child, incoming);
                self.combine(incoming, total, child_is_right);
                total
            }
        }
    }
}
