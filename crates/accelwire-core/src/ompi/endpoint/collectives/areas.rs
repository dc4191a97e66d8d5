//! The memory of a plan, and the actions that need nothing else.

use core::mem;

use crate::ompi::collective::{Area, Combiner, Op, Region};

/// In the order of [`Area`].
pub(super) struct Areas<'a>(pub [&'a mut [u8]; 3]);

impl<'a> Areas<'a> {
    #[inline]
    pub(super) fn region(self, region: Region) -> &'a mut [u8] {
        let [values, scratch, setup] = self.0;
        let area = match region.area {
            Area::Values => values,
            Area::Scratch => scratch,
            Area::Setup => setup,
        };
        &mut area[region.range()]
    }

    #[inline]
    pub(super) fn copy(self, from: Region, into: Region) {
        if from.area == into.area {
            return self.0[from.area as usize].copy_within(from.range(), into.offset);
        }
        let (from, into) = self.disjoint(from, into);
        into.copy_from_slice(from);
    }

    #[inline]
    pub(super) fn combine(self, with: Option<Combiner>, from: Region, into: Region, swapped: bool) {
        let with = if into.area == Area::Setup { Op::Max.combiner::<i32>(false) } else { with };
        let (from, into) = self.disjoint(from, into);
        with.expect("it is a reduction").combine(from, into, swapped);
    }

    #[inline]
    fn disjoint(mut self, from: Region, into: Region) -> (&'a [u8], &'a mut [u8]) {
        let source = mem::take(&mut self.0[from.area as usize]);
        if from.area == into.area {
            let regions = source.get_disjoint_mut([from.range(), into.range()]);
            let [from, into] = regions.expect("a plan combines only regions that do not overlap");
            return (from, into);
        }
        (&source[from.range()], self.region(into))
    }
}
