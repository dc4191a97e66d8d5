//! `MPI_Gather` and `MPI_Scatter`, after `coll_base_gather.c` and `coll_base_scatter.c`, and their
//! `v` forms, after the `basic` component's.

use super::Region;
use super::builder::{Builder, EMPTY, checked_len, expect_length};
use super::choice::Algorithm;
use super::tree::{Tree, subtree_len};
use crate::ompi::collective::{Error, Kind};

impl Builder<'_> {
    pub(super) fn gather(&mut self, root: usize) -> Result<(), Error> {
        let (ours, count) = (self.input(), self.count);
        let total = checked_len(ours.len, self.size)?;
        if self.rank == root {
            self.result(total);
        }
        if !self.is_sent(ours) {
            return Ok(());
        }
        if let Some(levels) = self.han_for(Kind::Gather) {
            return self.han_gather(levels, root);
        }
        if self.rank == root {
            self.lay_out(|_| count)?;
        }
        match self.begin(Kind::Gather, ours.len) {
            Algorithm::Tree(Tree::LowBinomial) => self.gather_up_tree(root),
            Algorithm::Invited => self.gather_by_invitation(root),
            _ => self.gather_linearly(root),
        }
        Ok(())
    }

    pub(super) fn gatherv(&mut self, counts: &[usize], root: usize) -> Result<(), Error> {
        if self.rank == root {
            let total = self.lay_out_counts(counts)?;
            self.expect_count(counts[root])?;
            self.result(total);
        }
        self.use_tag_of(Kind::Gatherv);
        self.gather_linearly(root);
        Ok(())
    }

    pub(super) fn scatter(&mut self, count: usize, root: usize) -> Result<(), Error> {
        let ours = self.result(checked_len(count, self.width)?);
        checked_len(ours.len, self.size)?;
        if self.rank == root {
            self.expect_count(count.checked_mul(self.size).ok_or(Error::TooLarge)?)?;
        }
        if !self.is_sent(ours) {
            return Ok(());
        }
        if let Some(levels) = self.han_for(Kind::Scatter) {
            return self.han_scatter(levels, count, root);
        }
        if self.rank == root {
            self.lay_out(|_| count)?;
        }
        match self.begin(Kind::Scatter, ours.len) {
            Algorithm::Tree(Tree::LowBinomial) => self.scatter_down_tree(ours, root),
            _ => self.scatter_linearly(ours, root),
        }
        Ok(())
    }

    pub(super) fn scatterv(
        &mut self,
        counts: &[usize],
        count: usize,
        root: usize,
    ) -> Result<(), Error> {
        let ours = self.result(checked_len(count, self.width)?);
        if self.rank == root {
            self.lay_out_counts(counts)?;
            self.expect_count(counts.iter().sum())?;
            expect_length(count, counts[root])?;
        }
        self.use_tag_of(Kind::Scatterv);
        self.scatter_linearly(ours, root);
        Ok(())
    }

    fn gather_linearly(&mut self, root: usize) {
        let ours = self.input();
        if self.rank == root {
            self.copy(ours, self.share(root));
            self.each_other_share(Self::start_receive);
        } else if self.is_sent(ours) {
            self.send(root, ours);
        }
    }

    /// Upstream sends a share in two parts, and by default the second is empty.
    fn gather_by_invitation(&mut self, root: usize) {
        if self.rank != root {
            self.receive(root, EMPTY);
            self.start_send(root, self.input());
            return self.send(root, EMPTY);
        }
        self.copy(self.input(), self.share(root));
        self.each_other_share(|builder, peer, share| {
            builder.start_receive(peer, share);
            builder.start_receive(peer, EMPTY);
            builder.start_send(peer, EMPTY);
        });
    }

    fn gather_up_tree(&mut self, root: usize) {
        let (ours, node) = (self.input(), self.node(root));
        let subtree = self.subtree_buffer(ours, root);
        self.copy(ours, subtree.part(0..ours.len));
        self.each_subtree(subtree, ours.len, root, Self::start_receive);
        if let Some(parent) = Tree::LowBinomial.parent(node) {
            self.send(self.rank_of(parent, root), subtree);
        } else {
            self.unrotate(subtree);
        }
    }

    pub(super) fn scatter_linearly(&mut self, ours: Region, root: usize) {
        if self.rank == root {
            self.each_other_share(Self::start_send);
            self.copy(self.share(root), ours);
        } else if self.is_sent(ours) {
            self.receive(root, ours);
        }
    }

    fn scatter_down_tree(&mut self, ours: Region, root: usize) {
        let subtree = self.subtree_buffer(ours, root);
        if let Some(parent) = Tree::LowBinomial.parent(self.node(root)) {
            self.receive(self.rank_of(parent, root), subtree);
        } else {
            for (shares, rotated) in self.rotation(subtree) {
                self.copy(shares, rotated);
            }
        }
        self.each_subtree(subtree, ours.len, root, Self::start_send);
        self.copy(subtree.part(0..ours.len), ours);
    }

    /// Where the shares of our subtree lie, ours first. A leaf and rank 0 as root need no copy.
    fn subtree_buffer(&mut self, ours: Region, root: usize) -> Region {
        match subtree_len(self.node(root), self.size) {
            1 => ours,
            _ if self.rank == 0 && root == 0 => self.shares(0..self.size),
            nodes => self.scratch(nodes * ours.len),
        }
    }

    /// Starts a transfer with each child, of its subtree's shares, and waits for them all.
    fn each_subtree(
        &mut self,
        subtree: Region,
        share_len: usize,
        root: usize,
        start: fn(&mut Self, usize, Region),
    ) {
        let (node, size) = (self.node(root), self.size);
        Tree::LowBinomial.each_child(node, size, |child| {
            let (first, nodes) = (child - node, subtree_len(child, size));
            let part = subtree.part(first * share_len..(first + nodes) * share_len);
            start(self, self.rank_of(child, root), part);
        });
        self.wait();
    }

    /// Starts a transfer of each other rank's share, and waits for them all.
    fn each_other_share(&mut self, start: fn(&mut Self, usize, Region)) {
        for peer in 0..self.size {
            if peer != self.rank && self.is_sent(self.share(peer)) {
                start(self, peer, self.share(peer));
            }
        }
        self.wait();
    }

    /// Puts shares that begin with ours, and go round the ring, into rank order among the values.
    pub(super) fn unrotate(&mut self, rotated: Region) {
        for (shares, rotated) in self.rotation(rotated) {
            self.copy(rotated, shares);
        }
    }

    /// The shares from ours on and those before it, each with its place in `rotated`.
    fn rotation(&self, rotated: Region) -> [(Region, Region); 2] {
        let (from_ours, earlier) = (self.shares(self.rank..self.size), self.shares(0..self.rank));
        let (front, back) = rotated.split_at(from_ours.len);
        [(from_ours, front), (earlier, back)]
    }
}
