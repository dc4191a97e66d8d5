//! The steady temperature of a plate with one hot edge, by Jacobi iteration. Each rank has a band
//! of rows. `heat.c` is the same program, and any mix of the two prints the same bits:
//!
//!     mpirun -np 2 ./heat_c : -np 2 ./heat

use accelwire::ompi::{self, Endpoint, Envelope, Op, Rank, Tag};
use anyhow::Result;

const ROWS: usize = 8;
const COLUMNS: usize = 32;
const TOLERANCE: f64 = 0.01;

/// This rank's rows, with one more above and below for the neighbours' edges: the halo.
type Band = [[f64; COLUMNS]; ROWS + 2];

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let mut member = ompi::join()?;
    let is_first = member.rank() == Rank(0);
    let mut band: Band = [[0.0; COLUMNS]; ROWS + 2];
    if is_first {
        band[0] = [100.0; COLUMNS];
    }

    let (mut steps, mut residual) = (0, f64::INFINITY);
    while residual > TOLERANCE {
        exchange_halo(&mut member, &mut band)?;
        residual = relax(&mut band);
        member.world().allreduce(&mut residual, Op::Sum)?;
        steps += 1;
    }

    let mut middle_column: Vec<f64> = band[1..=ROWS].iter().map(|row| row[COLUMNS / 2]).collect();
    member.world().gather(&mut middle_column, Rank(0))?;
    if is_first {
        let centre = middle_column[middle_column.len() / 2];
        println!("{steps} steps, residual {residual:.20}, centre {centre:.17}");
    }
    Ok(member.finalize()?)
}

/// Rows are short enough to be sent before the neighbour receives them.
fn exchange_halo(endpoint: &mut Endpoint, band: &mut Band) -> Result<()> {
    let rank = endpoint.name().rank.0;
    let (above, below) = (rank.checked_sub(1), Some(rank + 1).filter(|&n| n < endpoint.size()));
    for (neighbour, edge, halo) in [(above, 1, 0), (below, ROWS, ROWS + 1)] {
        if let Some(neighbour) = neighbour.map(|n| Envelope::new(Rank(n), Tag(0))) {
            endpoint.send_slice(neighbour, &band[edge], None)?;
            endpoint.receive_into(neighbour.into(), &mut band[halo], None)?;
        }
    }
    Ok(())
}

/// Sets each inner point to the mean of its neighbours, and gives the total change.
fn relax(band: &mut Band) -> f64 {
    let (old, mut change) = (*band, 0.0);
    for i in 1..=ROWS {
        for j in 1..COLUMNS - 1 {
            band[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4.0;
            change += (band[i][j] - old[i][j]).abs();
        }
    }
    change
}
