//! `MPI_Scan` and `MPI_Exscan`, after `coll_base_scan.c` and `coll_base_exscan.c`. By default every
//! component passes the total along a chain.

use super::Region;
use super::builder::Builder;
use crate::ompi::collective::Kind;

impl Builder<'_> {
    pub(super) fn scan(&mut self, data: Region) {
        if self.is_trivial(data) {
            return;
        }
        self.use_tag_of(Kind::Scan);
        if self.rank > 0 {
            let earlier = self.scratch(data.len);
            self.receive(self.rank - 1, earlier);
            self.combine(earlier, data, false);
        }
        if self.rank + 1 < self.size {
            self.send(self.rank + 1, data);
        }
    }

    pub(super) fn exscan(&mut self, data: Region) {
        if !self.is_sent(data) {
            return;
        }
        self.use_tag_of(Kind::Exscan);
        if self.rank == 0 {
            return self.send(1, data);
        }
        if self.rank + 1 == self.size {
            return self.receive(self.rank - 1, data);
        }
        let total = self.scratch(data.len);
        self.copy(data, total);
        self.receive(self.rank - 1, data);
        self.combine(data, total, false);
        self.send(self.rank + 1, total);
    }
}
