//! `MPI_Alltoall` and `MPI_Alltoallv`, after `coll_base_alltoall.c` and `coll_base_alltoallv.c`.

use super::builder::{Builder, expect_length};
use super::choice::Algorithm;
use super::tree::powers_below;
use crate::ompi::collective::{Error, Kind};

impl Builder<'_> {
    pub(super) fn alltoall(&mut self) -> Result<(), Error> {
        let count = self.count.div_ceil(self.size);
        self.lay_out(|_| count)?;
        self.expect_count(count * self.size)?;
        if !self.is_sent(self.input()) {
            return Ok(());
        }
        match self.begin(Kind::Alltoall, count * self.width) {
            Algorithm::Bruck if !self.is_in_place => self.alltoall_by_bruck(count * self.width),
            _ => self.alltoall_directly(|_| count, false),
        }
        Ok(())
    }

    pub(super) fn alltoallv(&mut self, sent: &[usize], received: &[usize]) -> Result<(), Error> {
        self.lay_out_counts(sent)?;
        self.expect_count(sent.iter().sum())?;
        let total = self.lay_out_counts(received)?;
        expect_length(sent[self.rank], received[self.rank])?;
        self.result(total);
        let skips_since = match self.begin(Kind::Alltoallv, 0) {
            Algorithm::Pairwise => (5, 0, 3),
            _ => (4, 1, 6),
        };
        let has_empty = |peer: usize| peer != self.rank && (sent[peer] == 0 || received[peer] == 0);
        let skip_empty = match self.config.release.is_at_least(skips_since) {
            _ if self.is_in_place || self.is_non_blocking => true,
            None if (0..self.size).any(has_empty) => return Err(Error::UnknownRelease),
            skips => skips == Some(true),
        };
        self.alltoall_directly(|peer| sent[peer], skip_empty);
        Ok(())
    }

    /// The incoming shares are laid out. The outgoing ones move aside to make room for them.
    fn alltoall_directly(&mut self, count_for: impl Fn(usize) -> usize, skip_empty: bool) {
        let (rank, input) = (self.rank, self.input());
        let outgoing = self.scratch(input.len);
        let ours = (0..rank).map(&count_for).sum::<usize>() * self.width;
        let mut offset = ours + self.share(rank).len;
        for others in [0..ours, offset..input.len] {
            self.copy(input.part(others.clone()), outgoing.part(others));
        }
        self.copy(input.part(ours..offset), self.share(rank));
        for distance in 1..self.size {
            let peer = self.before(distance);
            if self.share(peer).len > 0 || !skip_empty {
                self.start_receive(peer, self.share(peer));
            }
        }
        // Each rank begins with the next, so that they do not all write to rank 0 at once.
        for distance in 1..self.size {
            let peer = self.after(distance);
            let start = if peer == 0 { 0 } else { offset };
            offset = start + count_for(peer) * self.width;
            if offset > start || !skip_empty {
                self.start_send(peer, outgoing.part(start..offset));
            }
        }
        self.wait();
    }

    /// Slot `i` begins with the share for the rank `i` after ours. It moves on by each set bit of
    /// `i`, and so ends with the share from the rank `i` before ours.
    fn alltoall_by_bruck(&mut self, len: usize) {
        let (size, total) = (self.size, self.input().len);
        let (slots, packed) = self.scratch(2 * total).split_at(total);
        let slot = |slot: usize| slots.part(slot * len..(slot + 1) * len);
        let (earlier, from_ours) = self.input().split_at(self.rank * len);
        let (front, back) = slots.split_at(from_ours.len);
        self.copy(from_ours, front);
        self.copy(earlier, back);
        for bit in powers_below(size) {
            // The slots with this bit come in runs. Each run is given with its packed place.
            let runs = (bit..size).step_by(2 * bit).enumerate().map(|(run, first)| {
                let from = slots.part(first * len..(first + bit).min(size) * len);
                (from, run * bit * len..run * bit * len + from.len)
            });
            let moved = runs.clone().map(|(run, _)| run.len).sum();
            let (given, got) = packed.part(0..2 * moved).split_at(moved);
            runs.clone().for_each(|(run, place)| self.copy(run, given.part(place)));
            self.exchange((self.after(bit), given), (self.before(bit), got));
            runs.for_each(|(run, place)| self.copy(got.part(place), run));
        }
        for distance in 0..size {
            self.copy(slot(distance), self.share(self.before(distance)));
        }
    }
}
