//! `MPI_Allgather` and `MPI_Allgatherv`, after `coll_base_allgather.c` and `coll_base_allgatherv.c`.

use super::Region;
use super::builder::{Builder, checked_len};
use super::choice::Algorithm;
use super::tree::powers_below;
use crate::ompi::collective::{Error, Kind};

impl Builder<'_> {
    pub(super) fn allgather(&mut self) -> Result<(), Error> {
        let (count, total) = (self.count, checked_len(self.input().len, self.size)?);
        let all = self.result(total);
        if !self.is_sent(all) {
            return Ok(());
        }
        if let Some(levels) = self.han_for(Kind::Allgather) {
            return self.han_allgather(levels, all);
        }
        self.lay_out(|_| count)?;
        match self.begin(Kind::Allgather, self.input().len) {
            Algorithm::ThenBcast => {
                self.gather(0)?;
                self.bcast(all, count * self.size, 0);
            }
            algorithm => self.exchange_shares(algorithm, all),
        }
        Ok(())
    }

    pub(super) fn allgatherv(&mut self, counts: &[usize]) -> Result<(), Error> {
        let total = self.lay_out_counts(counts)?;
        self.expect_count(counts[self.rank])?;
        let all = self.result(total);
        if !self.is_sent(all) {
            return Ok(());
        }
        match self.begin(Kind::Allgatherv, total / self.size) {
            Algorithm::ThenBcast => {
                self.gatherv(counts, 0)?;
                // Upstream broadcasts one element, of a datatype that covers all the shares.
                self.bcast(all, 1, 0);
            }
            algorithm => self.exchange_shares(algorithm, all),
        }
        Ok(())
    }

    fn exchange_shares(&mut self, algorithm: Algorithm, all: Region) {
        let exchange = match algorithm {
            Algorithm::Doubling if self.size.is_power_of_two() => Self::allgather_by_doubling,
            Algorithm::Doubling | Algorithm::Bruck => return self.allgather_by_bruck(all),
            Algorithm::Neighbours if self.size.is_multiple_of(2) => Self::allgather_with_neighbours,
            Algorithm::Direct => Self::allgather_directly,
            _ => Self::allgather_round_ring,
        };
        self.copy(self.input(), self.share(self.rank));
        exchange(self);
    }

    fn allgather_directly(&mut self) {
        for distance in 1..self.size {
            self.start_receive(self.before(distance), self.share(self.before(distance)));
            self.start_send(self.after(distance), self.share(self.rank));
        }
        self.wait();
    }

    fn allgather_round_ring(&mut self) {
        for step in 0..self.size - 1 {
            let (given, got) = (self.share(self.before(step)), self.share(self.before(step + 1)));
            self.exchange((self.after(1), given), (self.before(1), got));
        }
    }

    fn allgather_by_doubling(&mut self) {
        for bit in powers_below(self.size) {
            let peer = self.rank ^ bit;
            let held_by = |rank: usize| self.shares(rank & !(bit - 1)..(rank | (bit - 1)) + 1);
            self.exchange((peer, held_by(self.rank)), (peer, held_by(peer)));
        }
    }

    /// Shares collect in the scratch area, beginning with ours and going round the ring.
    fn allgather_by_bruck(&mut self, all: Region) {
        let rotated = self.scratch(all.len);
        self.copy(self.input(), rotated.part(0..self.input().len));
        let len_of_first = |builder: &Self, shares: usize| {
            let end = builder.rank + shares;
            builder.shares(builder.rank..end.min(builder.size)).len
                + builder.shares(0..end.saturating_sub(builder.size)).len
        };
        for held in powers_below(self.size) {
            let shares = held.min(self.size - held);
            let given = rotated.part(0..len_of_first(self, shares));
            let got = rotated.part(len_of_first(self, held)..len_of_first(self, held + shares));
            self.exchange((self.before(held), given), (self.after(held), got));
        }
        self.unrotate(rotated);
    }

    /// Ranks pair up, and then pass pairs of shares to their two neighbours in turn.
    fn allgather_with_neighbours(&mut self) {
        let (rank, partner, pairs) = (self.rank, self.rank ^ 1, self.size / 2);
        self.exchange((partner, self.share(rank)), (partner, self.share(partner)));
        let other = if rank % 2 == 0 { self.before(1) } else { self.after(1) };
        let mut latest = rank / 2;
        for step in 1..pairs {
            let (peer, distance) = (if step % 2 == 1 { other } else { partner }, step.div_ceil(2));
            let offset = if peer == self.after(1) { distance } else { pairs - distance };
            let next = (rank / 2 + offset) % pairs;
            let pair = |pair: usize| self.shares(2 * pair..2 * pair + 2);
            self.exchange((peer, pair(latest)), (peer, pair(next)));
            latest = next;
        }
    }
}
