//! Cartesian grids. Open MPI never reorders ranks for one, so a grid is only arithmetic.

use alloc::vec::Vec;

use crate::ompi::Rank;

/// Ranks laid out in a grid, with the last dimension running fastest.
///
/// ```
/// use accelwire_core::ompi::{Grid, Rank};
///
/// let grid = Grid::new(6, &[0, 0], &[true, false])?;
/// assert_eq!((grid.dims(), grid.coordinates(Rank(5))), (&[3, 2][..], Some(vec![2, 1])));
/// assert_eq!(grid.shift(Rank(5), 0, 1), (Rank(3), Rank(1)));
/// assert_eq!(grid.shift(Rank(5), 1, 1), (Rank(4), Rank::NULL));
/// # Ok::<(), accelwire_core::ompi::GridError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    dims: Vec<u32>,
    periodic: Vec<bool>,
}

/// Why the caller's arguments make no [`Grid`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GridError {
    /// The dimensions that are given do not multiply to the size, or to a divisor of it if one is 0.
    #[error(
        "{size} ranks do not fill a grid of {dims:?}; give 0 for a dimension that may be chosen"
    )]
    #[non_exhaustive]
    Size {
        /// How many ranks there are.
        size: u32,
        /// The dimensions.
        dims: Vec<u32>,
    },
    /// The two lists differ in length.
    #[error("say of each dimension whether it is periodic")]
    Periods,
}

impl Grid {
    /// A grid of `size` ranks. The dimensions that are 0 are chosen as Open MPI chooses them: about
    /// equal, and the largest first. A periodic dimension wraps round.
    #[doc(alias = "MPI_Dims_create")]
    pub fn new(size: u32, dims: &[u32], periodic: &[bool]) -> Result<Self, GridError> {
        if dims.len() != periodic.len() {
            return Err(GridError::Periods);
        }
        let mut free: Vec<u32> = dims.iter().filter(|&&dim| dim == 0).map(|_| 1).collect();
        let mut fixed = dims.iter().filter(|&&dim| dim > 0);
        let rest = fixed.try_fold(size, |rest, &dim| rest.is_multiple_of(dim).then(|| rest / dim));
        let Some(rest) = rest.filter(|&rest| rest == 1 || (rest > 1 && !free.is_empty())) else {
            return Err(GridError::Size { size, dims: dims.into() });
        };
        for factor in prime_factors(rest).into_iter().rev() {
            *free.iter_mut().min().expect("a dimension is free") *= factor;
        }
        free.sort_unstable();
        let dims = dims.iter().filter_map(|&dim| if dim == 0 { free.pop() } else { Some(dim) });
        Ok(Self { dims: dims.collect(), periodic: periodic.into() })
    }

    /// The length of each dimension.
    #[doc(alias = "MPI_Cart_get")]
    pub fn dims(&self) -> &[u32] {
        &self.dims
    }

    /// How many ranks it has.
    pub fn size(&self) -> u32 {
        self.dims.iter().product()
    }

    /// A rank's place, if it is in the grid.
    #[doc(alias = "MPI_Cart_coords")]
    pub fn coordinates(&self, rank: Rank) -> Option<Vec<u32>> {
        let places = (0..self.dims.len()).map(|at| rank.0 / self.stride(at) % self.dims[at]);
        (rank.0 < self.size()).then(|| places.collect())
    }

    /// The rank at a place. Beyond an edge that is not periodic, it is [`Rank::NULL`].
    ///
    /// # Panics
    ///
    /// Unless there is one coordinate for each dimension.
    #[doc(alias = "MPI_Cart_rank")]
    pub fn rank(&self, coordinates: &[i64]) -> Rank {
        assert_eq!(coordinates.len(), self.dims.len(), "give one coordinate for each dimension");
        let offsets = coordinates.iter().enumerate().map(|(at, &place)| self.offset(at, place));
        offsets.sum::<Option<u32>>().map_or(Rank::NULL, Rank)
    }

    /// Whom `rank` receives from and whom it sends to, when all pass data `distance` places up a
    /// dimension. Beyond an edge that is not periodic, and outside the grid, that is [`Rank::NULL`].
    ///
    /// # Panics
    ///
    /// If there is no such dimension.
    #[doc(alias = "MPI_Cart_shift")]
    pub fn shift(&self, rank: Rank, dimension: usize, distance: i32) -> (Rank, Rank) {
        let (stride, distance) = (self.stride(dimension), i64::from(distance));
        let place = rank.0 / stride % self.dims[dimension];
        let moved = |distance: i64| {
            let offset = self.offset(dimension, i64::from(place) + distance);
            let offset = offset.filter(|_| rank.0 < self.size());
            offset.map_or(Rank::NULL, |offset| Rank(rank.0 - place * stride + offset))
        };
        (moved(-distance), moved(distance))
    }

    /// The grid of the dimensions that are kept, and `rank`'s colour in the `split` that makes its
    /// communicator. Give that any one key.
    ///
    /// # Panics
    ///
    /// Unless `keep` has an entry for each dimension.
    #[doc(alias = "MPI_Cart_sub")]
    pub fn sub(&self, rank: Rank, keep: &[bool]) -> (Self, Option<u32>) {
        assert_eq!(keep.len(), self.dims.len(), "say of each dimension whether it is kept");
        let those = |kept: bool| (0..keep.len()).filter(move |&at| keep[at] == kept);
        let colour = self
            .coordinates(rank)
            .map(|places| those(false).fold(0, |colour, at| colour * self.dims[at] + places[at]));
        let (dims, periodic) = those(true).map(|at| (self.dims[at], self.periodic[at])).unzip();
        (Self { dims, periodic }, colour)
    }

    fn stride(&self, dimension: usize) -> u32 {
        self.dims[dimension + 1..].iter().product()
    }

    /// What a place in one dimension adds to the rank.
    fn offset(&self, dimension: usize, place: i64) -> Option<u32> {
        let wrapped = place.rem_euclid(self.dims[dimension].into());
        (wrapped == place || self.periodic[dimension])
            .then(|| wrapped as u32 * self.stride(dimension))
    }
}

/// In rising order.
fn prime_factors(mut number: u32) -> Vec<u32> {
    let (mut factors, mut candidate) = (Vec::new(), 2);
    while candidate <= number / candidate {
        if number.is_multiple_of(candidate) {
            factors.push(candidate);
            number /= candidate;
        } else {
            candidate += 1;
        }
    }
    factors.extend((number > 1).then_some(number));
    factors
}
