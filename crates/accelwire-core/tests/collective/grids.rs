//! Cartesian grids.

use accelwire_core::ompi::{Grid, GridError, Rank};

fn dims(size: u32, dims: &[u32]) -> Result<Vec<u32>, GridError> {
    Grid::new(size, dims, &vec![false; dims.len()]).map(|grid| grid.dims().to_vec())
}

#[test]
fn free_dimensions_are_chosen_as_open_mpi_chooses_them() {
    assert_eq!(dims(72, &[0, 0]), Ok(vec![12, 6]));
    assert_eq!(dims(7, &[0, 0, 0]), Ok(vec![7, 1, 1]));
    assert_eq!(dims(60, &[0, 3, 0]), Ok(vec![5, 3, 4]));
    assert_eq!(dims(u32::MAX, &[0]), Ok(vec![u32::MAX]));
    assert_eq!(dims(1, &[]), Ok(vec![]));
    for (size, given) in [(7, &[0, 3][..]), (8, &[2, 2]), (0, &[0]), (4, &[u32::MAX; 3])] {
        assert!(matches!(dims(size, given), Err(GridError::Size { .. })), "{size}, {given:?}");
    }
    assert_eq!(Grid::new(4, &[0, 0], &[true]), Err(GridError::Periods));
}

#[test]
fn a_shift_is_a_step_in_the_coordinates_and_wraps_only_where_periodic() {
    let grid = Grid::new(24, &[2, 3, 4], &[true, false, true]).unwrap();
    for (rank, dimension) in (0..24).flat_map(|rank| (0..3).map(move |at| (Rank(rank), at))) {
        let moved = |distance: i32| {
            let places = grid.coordinates(rank).unwrap().into_iter();
            let mut places: Vec<i64> = places.map(i64::from).collect();
            places[dimension] += i64::from(distance);
            grid.rank(&places)
        };
        assert_eq!(moved(0), rank);
        for distance in [-5, 1, 2, i32::MAX] {
            assert_eq!(grid.shift(rank, dimension, distance), (moved(-distance), moved(distance)));
        }
    }
    assert_eq!([[-1, 2, 4], [0, 3, 0]].map(|at| grid.rank(&at)), [Rank(20), Rank::NULL]);
    assert_eq!(grid.shift(Rank(24), 0, 1), (Rank::NULL, Rank::NULL));
}

#[test]
fn a_sub_grid_has_one_colour_for_each_place_in_the_other_dimensions() {
    let grid = Grid::new(24, &[2, 3, 4], &[true, false, true]).unwrap();
    let (column, colour) = grid.sub(Rank(23), &[false, true, false]);
    assert_eq!((Ok(column), colour), (Grid::new(3, &[3], &[false]), Some(7)));
}
