//! `MPI_Allreduce`, after `coll_base_allreduce.c`.

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::{Tree, floor_power_of_two, powers_below};
use crate::ompi::collective::Kind;

impl Builder<'_> {
    pub(super) fn allreduce(&mut self, data: Region) {
        if self.is_trivial(data) {
            return;
        }
        if let Some(levels) = self.han_for(Kind::Allreduce) {
            return self.han_allreduce(levels, data);
        }
        let count = data.len / self.width;
        match self.begin(Kind::Allreduce, data.len) {
            Algorithm::ThenBcast => {
                self.reduce(data, 0);
                self.bcast(data, count, 0);
            }
            Algorithm::Tree(Tree::LowBinomial) => {
                self.reduce_up(Tree::LowBinomial, data, 0);
                self.pass_down(Tree::HighBinomial, data, 0);
            }
            Algorithm::Ring if count >= self.size || self.is_non_blocking => {
                self.allreduce_round_ring(data, count);
            }
            Algorithm::Halving if count >= self.leaders() => self.allreduce_by_halving(data),
            Algorithm::Halving | Algorithm::Tree(_) => {
                self.use_tag_of(Kind::Reduce);
                self.reduce_linearly(data, 0);
                self.use_tag_of(Kind::Bcast);
                self.pass_down(Tree::Linear, data, 0);
            }
            _ => self.allreduce_by_doubling(data),
        }
    }

    /// The first half of Rabenseifner's algorithm, after which each leader has one window of the
    /// result. `incoming` holds half of `data`. It gives our number, if we are a leader.
    pub(super) fn reduce_and_scatter(&mut self, data: Region, incoming: Region) -> Option<usize> {
        let (rank, (left, right)) = (self.rank, self.halves(data));
        if self.is_paired() && rank % 2 == 1 {
            self.exchange_and_combine(rank - 1, left, right, incoming);
            self.send(rank - 1, right);
            return None;
        }
        if self.is_paired() {
            self.exchange_and_combine(rank + 1, right, left, incoming);
            self.receive(rank + 1, right);
        }
        let number = self.number_of(rank);
        for bit in powers_below(self.leaders()) {
            let (kept, given) = self.windows(data, number, bit);
            self.exchange_and_combine(self.leader(number ^ bit, 0), given, kept, incoming);
        }
        Some(number)
    }

    /// The left half has the fewer elements.
    pub(super) fn halves(&self, data: Region) -> (Region, Region) {
        data.split_at(data.len / self.width / 2 * self.width)
    }

    fn allreduce_by_doubling(&mut self, data: Region) {
        let (rank, incoming) = (self.rank, self.scratch(data.len));
        if self.is_paired() && rank % 2 == 0 {
            self.send(rank + 1, data);
            return self.receive(rank + 1, data);
        }
        if self.is_paired() {
            self.receive(rank - 1, incoming);
            self.combine(incoming, data, false);
        }
        for bit in powers_below(self.leaders()) {
            let peer = self.leader(self.number_of(rank) ^ bit, 1);
            self.exchange((peer, data), (peer, incoming));
            self.combine(incoming, data, rank < peer);
        }
        if self.is_paired() {
            self.send(rank - 1, data);
        }
    }

    fn allreduce_round_ring(&mut self, data: Region, count: usize) {
        let (size, width) = (self.size, self.width);
        let start = |block: usize| (block * (count / size) + block.min(count % size)) * width;
        // `libnbc` begins one block further on, and has our own values on the left.
        let (shift, swapped) = (usize::from(self.is_non_blocking), self.is_non_blocking);
        let block =
            |at: usize| data.part(start((at + shift) % size)..start((at + shift) % size + 1));
        let (next, previous, incoming) = (self.after(1), self.before(1), self.scratch(start(1)));
        for step in 0..size - 1 {
            let (given, kept) = (block(self.before(step)), block(self.before(step + 1)));
            let incoming = incoming.part(0..kept.len);
            self.exchange((next, given), (previous, incoming));
            self.combine(incoming, kept, swapped);
        }
        if size == 2 {
            self.mark_joint();
        }
        for step in 0..size - 1 {
            let missing = self.before(step);
            self.exchange((next, block(missing + 1)), (previous, block(missing)));
        }
    }

    fn allreduce_by_halving(&mut self, data: Region) {
        let incoming = self.scratch(self.halves(data).1.len);
        let Some(number) = self.reduce_and_scatter(data, incoming) else {
            return self.receive(self.rank - 1, data);
        };
        self.mark_joint();
        for bit in powers_below(self.leaders()).rev() {
            let (peer, (ours, theirs)) =
                (self.leader(number ^ bit, 0), self.windows(data, number, bit));
            self.exchange((peer, ours), (peer, theirs));
        }
        if self.is_paired() {
            self.send(self.rank + 1, data);
        }
    }

    /// The last four actions are an exchange and a combine, and the next exchange undoes the first.
    fn mark_joint(&mut self) {
        self.plan.joint = Some(self.plan.actions.len() - 4);
    }

    fn exchange_and_combine(&mut self, peer: usize, given: Region, kept: Region, incoming: Region) {
        let incoming = incoming.part(0..kept.len);
        self.exchange((peer, given), (peer, incoming));
        self.combine(incoming, kept, false);
    }

    /// The windows that leader `number` keeps and gives away when it meets `number ^ bit`.
    pub(super) fn windows(&self, data: Region, number: usize, bit: usize) -> (Region, Region) {
        powers_below(2 * bit).fold((data, data), |(kept, _), bit| {
            let (left, right) = self.halves(kept);
            if number & bit == 0 { (left, right) } else { (right, left) }
        })
    }

    /// Doubling and halving need a power of two of ranks, the *leaders*. To get there, the first
    /// ranks form pairs, in which one leads for both.
    pub(super) fn leaders(&self) -> usize {
        floor_power_of_two(self.size)
    }

    pub(super) fn pairs(&self) -> usize {
        self.size - self.leaders()
    }

    pub(super) fn is_paired(&self) -> bool {
        self.rank < 2 * self.pairs()
    }

    /// The number of a rank's leader.
    pub(super) fn number_of(&self, rank: usize) -> usize {
        if rank < 2 * self.pairs() { rank / 2 } else { rank - self.pairs() }
    }

    /// The rank of a leader, where each pair is led by its even (0) or odd (1) rank.
    pub(super) fn leader(&self, number: usize, parity: usize) -> usize {
        if number < self.pairs() { 2 * number + parity } else { number + self.pairs() }
    }
}
