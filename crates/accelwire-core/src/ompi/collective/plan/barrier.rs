//! `MPI_Barrier`, after `coll_base_barrier.c`. Every message is empty.

use super::builder::{Builder, EMPTY};
use super::choice::Algorithm;
use super::tree::{floor_power_of_two, powers_below};
use crate::ompi::collective::Kind;

impl Builder<'_> {
    pub(super) fn barrier(&mut self) {
        if self.size == 1 {
            return;
        }
        if let Some(levels) = self.han_for(Kind::Barrier) {
            return self.han_barrier(levels);
        }
        match self.begin(Kind::Barrier, 0) {
            Algorithm::Tree(tree) => {
                tree.each_child(self.rank, self.size, |child| self.start_receive(child, EMPTY));
                self.wait();
                if let Some(parent) = tree.parent(self.rank) {
                    self.exchange((parent, EMPTY), (parent, EMPTY));
                }
                tree.each_child(self.rank, self.size, |child| self.start_send(child, EMPTY));
                self.wait();
            }
            Algorithm::Dissemination => {
                for distance in powers_below(self.size) {
                    self.exchange((self.after(distance), EMPTY), (self.before(distance), EMPTY));
                }
            }
            _ => self.barrier_by_doubling(),
        }
    }

    /// Each rank beyond the largest power of two reports to one below it, and waits for its answer.
    fn barrier_by_doubling(&mut self) {
        let (rank, power) = (self.rank, floor_power_of_two(self.size));
        if rank >= power {
            return self.exchange((rank - power, EMPTY), (rank - power, EMPTY));
        }
        let extra = Some(rank + power).filter(|&extra| extra < self.size);
        if let Some(extra) = extra {
            self.receive(extra, EMPTY);
        }
        for bit in powers_below(power) {
            self.exchange((rank ^ bit, EMPTY), (rank ^ bit, EMPTY));
        }
        if let Some(extra) = extra {
            self.send(extra, EMPTY);
        }
    }
}
