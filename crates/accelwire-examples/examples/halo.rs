//! Exchanges the edges of each rank's tile with its four neighbours: `mpirun -np 6 halo`.

use accelwire::ompi::{self, Grid, Op, Strided, Tag};

/// The side of a tile, with its halo.
const SIDE: usize = 66;

fn main() -> anyhow::Result<()> {
    let mut rank = ompi::join()?;
    let grid = Grid::new(rank.size(), &[0, 0], &[false, false])?;
    let cart = rank.world().cart(&grid)?.expect("the grid has every rank");
    let mut tile = vec![f64::from(cart.rank().0); SIDE * SIDE];
    // Rows, and then columns with their corners. An edge has `run` values in every `stride`.
    for (dimension, run, stride) in [(0, SIDE, SIDE * SIDE), (1, 1, SIDE)] {
        let (low, high) = grid.shift(cart.rank(), dimension, 1);
        let sends = [(low, 1), (high, SIDE - 2)].map(|(to, line)| {
            let edge = Strided::new(&tile[line * run..], run, stride);
            rank.start_send(cart.envelope(to, Tag(0)), edge)
        });
        for (from, line) in [(high, SIDE - 1), (low, 0)] {
            let halo = Strided::new_mut(&mut tile[line * run..], run, stride);
            rank.receive_strided(cart.pattern(Some(from), None), halo, None)?;
        }
        sends.into_iter().try_for_each(|send| rank.wait(send, None).map(drop))?;
    }
    let mut total: f64 = tile.iter().sum();
    rank.on(cart).allreduce(&mut total, Op::Sum)?;
    println!(
        "rank {}: the corners are {} and {} of {total}",
        cart.rank(),
        tile[0],
        tile[SIDE * SIDE - 1]
    );
    Ok(rank.finalize()?)
}
