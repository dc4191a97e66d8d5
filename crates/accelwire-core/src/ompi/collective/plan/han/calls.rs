//! The seven calls that `han` takes, after `coll_han_allreduce.c` and its neighbours.
//!
//! The low call runs on every host, and its root is the member in the root's place. The up call runs
//! only among those.

use super::super::builder::Builder;
use super::super::{Layer, Region};
use super::Levels;
use crate::ompi::collective::{Error, Kind};

/// `coll_han_bcast_segsize`, and the same for reduce and allreduce.
const SEGMENT_BYTES: usize = 64 << 10;

/// A message, cut between elements. The last segment has what remains.
#[derive(Clone, Copy)]
struct Segments {
    data: Region,
    len: usize,
    count: usize,
}

impl Builder<'_> {
    pub(in super::super) fn han_barrier(&mut self, levels: Levels<'_>) {
        self.on(levels.low()).barrier();
        if self.roots(levels, 0).1.is_some() {
            self.on(levels.up()).barrier();
        }
        self.on(levels.low()).barrier();
    }

    /// A real leader waits for a round's calls together, so we must keep to its rounds too.
    pub(in super::super) fn han_bcast(
        &mut self,
        levels: Levels<'_>,
        data: Region,
        count: usize,
        root: usize,
    ) {
        let (width, (low_root, up_root)) = (data.len / count, self.roots(levels, root));
        let segments = self.segments(data, width);
        for round in 0..=segments.count {
            if let Some((segment, up_root)) = segments.behind(round, 0).zip(up_root) {
                let mut up = self.on(levels.up());
                up.is_non_blocking = round > 0;
                up.bcast(segment, segment.len / width, up_root);
            }
            if let Some(segment) = segments.behind(round, 1) {
                self.on(levels.low()).bcast(segment, segment.len / width, low_root);
            }
        }
    }

    pub(in super::super) fn han_reduce(&mut self, levels: Levels<'_>, data: Region, root: usize) {
        let (segments, (low_root, up_root)) =
            (self.segments(data, self.width), self.roots(levels, root));
        // Only the root may change its values, so the other hosts' totals go to a copy.
        let copy = (up_root.is_some() && self.rank != root).then(|| self.scratch(segments.len));
        let outer_start = self.scratch_start;
        self.scratch_start.1 += copy.map_or(0, |copy| copy.len);
        for segment in (0..segments.count).filter_map(|round| segments.behind(round, 0)) {
            let work = copy.map_or(segment, |copy| copy.part(0..segment.len));
            self.copy(segment, work);
            self.on(levels.low()).reduce(work, low_root);
            if let Some(up_root) = up_root {
                self.start_on(levels.up()).reduce(work, up_root);
            }
        }
        self.scratch_start = outer_start;
    }

    pub(in super::super) fn han_allreduce(&mut self, levels: Levels<'_>, data: Region) {
        let (width, is_leader) = (self.width, self.roots(levels, 0).1.is_some());
        let segments = self.segments(data, width);
        for round in 0..segments.count + 3 {
            if let Some(segment) = segments.behind(round, 2).filter(|_| is_leader) {
                self.start_on(levels.up()).bcast(segment, segment.len / width, 0);
            }
            if let Some(segment) = segments.behind(round, 1).filter(|_| is_leader) {
                self.start_on(levels.up()).reduce(segment, 0);
            }
            if let Some(segment) = segments.behind(round, 0) {
                self.on(levels.low()).reduce(segment, 0);
            }
            if let Some(segment) = segments.behind(round, 3) {
                self.on(levels.low()).bcast(segment, segment.len / width, 0);
            }
        }
    }

    pub(in super::super) fn han_gather(
        &mut self,
        levels: Levels<'_>,
        root: usize,
    ) -> Result<(), Error> {
        let (ours, (low_root, up_root)) = (self.input(), self.roots(levels, root));
        check_order(levels, low_root, Kind::Gather)?;
        self.on(levels.low()).gather(low_root)?;
        let Some(up_root) = up_root else { return Ok(()) };
        let mut up = self.on(levels.up());
        up.count *= levels.hosts.low.len();
        up.gather(up_root)?;
        if self.rank == root {
            self.reorder(levels, ours.len, true);
        } else {
            self.copy(Region { offset: low_root * ours.len, ..ours }, ours);
        }
        Ok(())
    }

    pub(in super::super) fn han_scatter(
        &mut self,
        levels: Levels<'_>,
        count: usize,
        root: usize,
    ) -> Result<(), Error> {
        let (host_count, (low_root, up_root)) =
            (count * levels.hosts.low.len(), self.roots(levels, root));
        check_order(levels, low_root, Kind::Scatter)?;
        if self.rank == root {
            self.reorder(levels, count * self.width, false);
        }
        if let Some(up_root) = up_root {
            self.on(levels.up()).scatter(host_count, up_root)?;
        }
        let mut low = self.on(levels.low());
        low.count = host_count;
        low.scatter(count, low_root)
    }

    pub(in super::super) fn han_allgather(
        &mut self,
        levels: Levels<'_>,
        all: Region,
    ) -> Result<(), Error> {
        self.on(levels.low()).gather(0)?;
        if self.roots(levels, 0).1.is_some() {
            let mut up = self.on(levels.up());
            up.count *= levels.hosts.low.len();
            up.allgather()?;
            self.reorder(levels, self.input().len, true);
        }
        let count = self.count * self.size;
        self.on(levels.low()).bcast(all, count, 0);
        Ok(())
    }

    fn on<'b>(&'b mut self, (layer, members): (Layer, &'b [u32])) -> Builder<'b> {
        self.inner(layer, Some(members))
    }

    /// For a non-blocking call, which `han` makes in place.
    fn start_on<'b>(&'b mut self, level: (Layer, &'b [u32])) -> Builder<'b> {
        let mut inner = self.on(level);
        (inner.is_non_blocking, inner.is_in_place) = (true, true);
        inner
    }

    /// The root of the low call, and that of the up call if we take part in it.
    fn roots(&self, Levels { hosts, .. }: Levels<'_>, root: usize) -> (usize, Option<usize>) {
        (hosts.places[root] as usize, hosts.up.binary_search(&(root as u32)).ok())
    }

    /// Upstream rounds a segment to the nearest element, and does not cut at all if one is longer.
    fn segments(&mut self, data: Region, width: usize) -> Segments {
        let elements = SEGMENT_BYTES / width + usize::from(SEGMENT_BYTES % width > width / 2);
        let len = if width > SEGMENT_BYTES { data.len } else { data.len.min(elements * width) };
        Segments { data, len, count: self.allow_pieces(data.len.div_ceil(len)) }
    }

    /// Moves the shares among the values from the hosts' order to that of the ranks, or back.
    fn reorder(&mut self, Levels { hosts, .. }: Levels<'_>, len: usize, to_ranks: bool) {
        if !hosts.is_scattered {
            return;
        }
        let all = Region { len: len * self.size, ..self.input() };
        let (before, share) = (self.scratch(all.len), |at: usize| at * len..(at + 1) * len);
        self.copy(all, before);
        for (index, &rank) in hosts.order.iter().enumerate() {
            let (from, into) =
                if to_ranks { (index, rank as usize) } else { (rank as usize, index) };
            self.copy(before.part(share(from)), all.part(share(into)));
        }
    }
}

impl Segments {
    /// The one that is `lag` behind `round`, if there is one.
    fn behind(self, round: usize, lag: usize) -> Option<Region> {
        let start = round.checked_sub(lag).filter(|&at| at < self.count)? * self.len;
        Some(self.data.part(start..(start + self.len).min(self.data.len)))
    }
}

/// Upstream takes the shares of any up communicator to be in the leaders' order.
fn check_order(levels: Levels<'_>, place: usize, kind: Kind) -> Result<(), Error> {
    if levels.hosts.is_reordered[place] { Err(Error::HanMisplaces { kind }) } else { Ok(()) }
}
