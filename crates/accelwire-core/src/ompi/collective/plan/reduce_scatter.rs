//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`, after `coll_base_reduce_scatter.c` and
//! `coll_base_reduce_scatter_block.c`.

use core::ops::Range;

use super::Region;
use super::builder::Builder;
use super::choice::Algorithm;
use super::tree::powers_below;
use crate::ompi::collective::{Error, Kind};

impl Builder<'_> {
    pub(super) fn reduce_scatter(&mut self, counts: &[usize]) -> Result<(), Error> {
        self.lay_out_counts(counts)?;
        self.expect_count(counts.iter().sum())?;
        let (all, ours) = (self.input(), self.result(self.share(self.rank).len));
        if self.is_trivial(all) {
            return Ok(());
        }
        match self.begin(Kind::ReduceScatter, all.len) {
            Algorithm::ThenScatter => {
                self.reduce(all, 0);
                self.scatterv(counts, counts[self.rank], 0)?;
            }
            algorithm => self.finish_share(algorithm, ours),
        }
        Ok(())
    }

    pub(super) fn reduce_scatter_block(&mut self) -> Result<(), Error> {
        let count = self.count.div_ceil(self.size);
        self.lay_out(|_| count)?;
        self.expect_count(count * self.size)?;
        let (all, ours) = (self.input(), self.result(count * self.width));
        if self.is_trivial(all) {
            return Ok(());
        }
        match self.begin(Kind::ReduceScatterBlock, ours.len) {
            Algorithm::ThenScatter => {
                self.reduce(all, 0);
                self.scatter(count, 0)?;
            }
            Algorithm::Butterfly if self.size.is_power_of_two() => self.mirrored_butterfly(ours),
            algorithm => self.finish_share(algorithm, ours),
        }
        Ok(())
    }

    /// Finishes our share in its place among the values, and then moves it to `ours`.
    fn finish_share(&mut self, algorithm: Algorithm, ours: Region) {
        match algorithm {
            Algorithm::Tree(tree) => {
                self.reduce_up(tree, self.input(), 0);
                return self.scatter_linearly(ours, 0);
            }
            Algorithm::Ring => self.finish_share_round_ring(),
            Algorithm::Halving => self.finish_share_by_halving(),
            Algorithm::Butterfly => self.finish_share_by_butterfly(),
            _ => self.finish_share_by_doubling(),
        }
        self.copy(self.share(self.rank), ours);
    }

    fn finish_share_round_ring(&mut self) {
        for step in 1..self.size {
            let (given, kept) = (self.share(self.before(step)), self.share(self.before(step + 1)));
            let incoming = self.scratch(kept.len);
            self.exchange((self.after(1), given), (self.before(1), incoming));
            self.combine(incoming, kept, false);
        }
    }

    /// Empty messages are not sent.
    fn finish_share_by_halving(&mut self) {
        let (rank, has_share) = (self.rank, self.share(self.rank).len > 0);
        let Some(number) = self.pair_up() else {
            if has_share {
                self.receive(rank + 1, self.share(rank));
            }
            return;
        };
        let mut window = 0..self.leaders();
        for bit in powers_below(self.leaders()).rev() {
            let given = halve(&mut window, number & bit == 0);
            let (given, kept) = (self.led_by(given), self.led_by(window.clone()));
            let (peer, incoming) = (self.leader(number ^ bit, 1), self.scratch(kept.len));
            if kept.len > 0 {
                self.start_receive(peer, incoming);
            }
            if given.len > 0 {
                self.start_send(peer, given);
            }
            self.wait();
            self.combine(incoming, kept, false);
        }
        if self.is_paired() && self.share(rank - 1).len > 0 {
            self.send(rank - 1, self.share(rank - 1));
        }
    }

    /// Each leader ends with the shares of its mirror image, and sends them home.
    fn finish_share_by_butterfly(&mut self) {
        let (rank, number) = (self.rank, self.pair_up());
        if let Some(number) = number {
            self.butterfly(number, Self::led_by);
        }
        let mirror = self.mirror(self.number_of(rank));
        if self.leader(mirror, 1) != rank {
            self.start_receive(self.leader(mirror, 1), self.share(rank));
        }
        for owner in self.leader(mirror, 0)..=self.leader(mirror, 1) {
            if number.is_some() && owner != rank {
                self.start_send(owner, self.share(owner));
            }
        }
        self.wait();
    }

    /// With the shares laid out in mirrored order, each rank ends with its own.
    fn mirrored_butterfly(&mut self, ours: Region) {
        for rank in 0..self.size {
            let (mirror, spare) = (self.mirror(rank), self.scratch(ours.len));
            if rank < mirror {
                self.copy(self.share(rank), spare);
                self.copy(self.share(mirror), self.share(rank));
                self.copy(spare, self.share(mirror));
            }
        }
        self.butterfly(self.rank, Self::shares);
        self.copy(self.share(self.mirror(self.rank)), ours);
    }

    fn butterfly(&mut self, number: usize, place_of: fn(&Self, Range<usize>) -> Region) {
        let mut window = 0..self.leaders();
        for bit in powers_below(self.leaders()) {
            let given = halve(&mut window, number & bit == 0);
            let (given, kept) = (place_of(self, given), place_of(self, window.clone()));
            let (peer, incoming) = (self.leader(number ^ bit, 1), self.scratch(kept.len));
            self.exchange((peer, given), (peer, incoming));
            self.combine(incoming, kept, self.rank < peer);
        }
    }

    /// Groups of ranks that double in size exchange all shares but their own.
    fn finish_share_by_doubling(&mut self) {
        let (rank, size, len) = (self.rank, self.size, self.input().len);
        let (incoming, outgoing) = self.scratch(2 * len).split_at(len);
        let outside = |builder: &Self, first: usize, group_len: usize| {
            [builder.shares(0..first), builder.shares((first + group_len).min(size)..size)]
        };
        for group_len in powers_below(size) {
            let partner = rank ^ group_len;
            let (our_group, their_group) = (rank & !(group_len - 1), partner & !(group_len - 1));
            if their_group >= size {
                continue;
            }
            let [front, back] = outside(self, their_group, group_len);
            let incoming = incoming.part(0..front.len + back.len);
            if partner < size {
                let [front, back] = outside(self, our_group, group_len);
                let outgoing = outgoing.part(0..front.len + back.len);
                self.copy(front, outgoing.split_at(front.len).0);
                self.copy(back, outgoing.split_at(front.len).1);
                self.exchange((partner, outgoing), (partner, incoming));
            }
            if their_group + group_len > size {
                self.pass_to_unpartnered(incoming, group_len, size - their_group, 0);
            }
            self.combine(incoming.split_at(front.len).0, front, false);
            self.combine(incoming.split_at(front.len).1, back, false);
        }
    }

    /// The even rank of each pair gives all its values to the odd one. It gives our number, if we
    /// are then a leader.
    fn pair_up(&mut self) -> Option<usize> {
        let (rank, all) = (self.rank, self.input());
        if self.is_paired() && rank % 2 == 0 {
            self.send(rank + 1, all);
            return None;
        }
        if self.is_paired() {
            let incoming = self.scratch(all.len);
            self.receive(rank - 1, incoming);
            self.combine(incoming, all, false);
        }
        Some(self.number_of(rank))
    }

    /// The shares of these leaders, and of the ranks that they lead.
    fn led_by(&self, numbers: Range<usize>) -> Region {
        self.shares(self.leader(numbers.start, 0)..self.leader(numbers.end, 0))
    }

    /// A leader's number with its bits in reverse order.
    fn mirror(&self, number: usize) -> usize {
        number.reverse_bits() >> (usize::BITS - self.size.ilog2())
    }
}

/// Keeps one half of a window, and gives the other.
fn halve(window: &mut Range<usize>, keeps_lower: bool) -> Range<usize> {
    let middle = window.start + window.len() / 2;
    let (lower, upper) = (window.start..middle, middle..window.end);
    let given;
    (*window, given) = if keeps_lower { (lower, upper) } else { (upper, lower) };
    given
}
